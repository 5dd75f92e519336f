"""Works out where in the source model each node of an exported graph comes from."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from qopt.runtime.structures import get_class_name


class Origin(NamedTuple):
    """The fields of `#nn.origin`."""

    name: str
    module: str
    type: str
    call: str
    position: int


def _get_module(node: Node) -> tuple[str, str, str]:
    """The path and type of the innermost module, and a key that tells its calls apart."""
    stack = node.meta.get("nn_module_stack") or {"": ("", "")}
    key, (path, type_name) = next(reversed(stack.items()))
    return path, _get_plain_type(str(type_name)), key


def _get_plain_type(name: str) -> str:
    """A parametrization, such as weight norm, gives its module a subclass."""
    prefix = "torch.nn.utils.parametrize.Parametrized"
    if not name.startswith(prefix):
        return name
    plain = name.removeprefix(prefix)
    return get_class_name(getattr(torch.nn, plain)) if hasattr(torch.nn, plain) else plain


def find_module_types(graph: Graph, model: Any) -> dict[str, str]:
    """By path. An exported program knows only the modules that it calls."""
    if isinstance(model, torch.nn.Module):
        modules = model.named_modules(remove_duplicate=False)
        return {path: _get_plain_type(get_class_name(type(module))) for path, module in modules}
    return dict(_get_module(node)[:2] for node in graph.nodes)


def _get_call(node: Node) -> tuple[str, str]:
    """The function that the source called, and a key that tells its calls apart."""
    packet = getattr(node.target, "overloadpacket", node.target)
    key, function = node.meta.get("torch_fn") or (node.name, getattr(packet, "__name__", ""))
    if function.startswith("OpOverload"):
        function = getattr(packet, "__name__", "")
    return function.rpartition(".")[2].strip("_"), f"{function}:{key}"


def get_module_path(node: Node) -> str:
    return _get_module(node)[0]


def describe_place(node: Node) -> str:
    path = get_module_path(node)
    return f"in module '{path}'" if path else "in the top module"


def is_torch_layer(path: str, type_name: str) -> bool:
    """One of PyTorch's own layers counts as a single call, made by its parent."""
    return bool(path) and type_name.startswith("torch.nn.") and ".container." not in type_name


def find_origins(
    graph: Graph, guess: Callable[[Node], tuple[str, str]] | None = None
) -> dict[Node, Origin]:
    """`guess` gives the path and the type of the module for a node that names none."""
    # For each module and type or function, the position of each of its calls there.
    calls: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    origins = {}
    for node in graph.nodes:
        if node.op != "call_function":
            continue
        path, type_name, module_key = _get_module(node)
        if guess and not node.meta.get("nn_module_stack"):
            path, type_name, module_key = *guess(node), node.name
        call, call_key = _get_call(node)
        if is_torch_layer(path, type_name):
            name, seen, key = path, calls[path.rpartition(".")[0], type_name], module_key
        else:
            name = f"{path}.{call}" if path else call
            seen, key = calls[path, call], f"{module_key}:{call_key}"
        origins[node] = Origin(name, path, type_name, call, seen.setdefault(key, len(seen)))
    return origins
