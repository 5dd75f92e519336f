"""Computes what depends on parameters alone, with PyTorch's own kernels."""

import operator
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import torch
import torch.utils._pytree as pytree
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Node

from qopt.frontends.torch.converters.registry import UNDECLARED_ALIASES
from qopt.frontends.torch.origins import describe_place, is_torch_layer
from qopt.frontends.torch.sizes import SYMBOLIC, Size, Symbols, is_static
from qopt.runtime import Error

aten = torch.ops.aten

# These read only the shape and the type of their input.
_LIKE_OPS = {
    aten.zeros_like,
    aten.ones_like,
    aten.full_like,
    aten.new_zeros,
    aten.new_ones,
    aten.new_full,
    aten.empty_like,
    aten.new_empty,
}
ITEMS = {aten.item.default, aten._local_scalar_dense.default}
_UNINITIALIZED = {aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided}


class Constants:
    """The value of each node that no input reaches, and the parameter that it comes from."""

    def __init__(self, program: ExportedProgram, tensors: Mapping[str, Any]) -> None:
        specs = program.graph_signature.input_specs
        self._names = {s.arg.name: s.target for s in specs if s.kind != InputKind.USER_INPUT}
        self._tensors = tensors
        self.values: dict[Node, Any] = {}
        self.sources: dict[Node, str] = {}
        # Tied parameters have several owners, and export keeps any one of their names.
        self._owners: dict[int, list[str]] = defaultdict(list)
        for name, tensor in tensors.items():
            if isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided:
                self._owners[tensor.data_ptr()].append(_get_module_path(name))

    def add_parameter(self, node: Node) -> None:
        name = self._names[node.name] or node.name
        self.values[node], self.sources[node] = self._tensors.get(name), name

    def pass_on(self, node: Node, parameter: Node) -> None:
        """To a region."""
        self.values[parameter] = self.values[node]
        if node in self.sources:
            self.sources[parameter] = self.sources[node]

    def forget(self, node: Node) -> None:
        self.values.pop(node, None)
        self.sources.pop(node, None)

    def find_layer(self, node: Node, module_types: Mapping[str, str]) -> str | None:
        """The path of the first of PyTorch's own layers whose parameter `node` reads."""
        paths = (_get_module_path(self.sources.get(x, "")) for x in node.all_input_nodes)
        return next((x for x in paths if is_torch_layer(x, module_types.get(x, ""))), None)

    def fold(self, node: Node, symbols: Symbols) -> None:
        """Adds the value of `node` if it is constant."""
        example = node.meta.get("val")
        if isinstance(example, int | float) or (
            isinstance(example, SYMBOLIC) and node.target not in ITEMS
        ):
            with suppress(Error):  # The node is then refused as an op.
                self.values[node] = symbols.resolve(node.meta["val"])
            return
        packet = getattr(node.target, "overloadpacket", None)
        inputs = node.all_input_nodes
        known = {input: self.values[input] for input in inputs if input in self.values}
        if packet in _LIKE_OPS and inputs[0] not in known:
            like = symbols.resolve(inputs[0].meta["val"])
            if is_static(symbols.resolve(node.meta["val"]).shape):
                shape = like.shape if is_static(like.shape) else ()
                known[inputs[0]] = torch.empty(shape, dtype=like.dtype)
        is_dynamic = any(isinstance(value, Size) for value in known.values())
        if len(known) < len(inputs) or is_dynamic or not _is_repeatable(node.target):
            return

        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), known.__getitem__)
        if isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable:
            args, kwargs = pytree.tree_map_only(torch.Tensor, torch.clone, (args, kwargs))
        assert callable(node.target)
        try:
            with torch.no_grad():
                self.values[node] = node.target(*args, **kwargs)
                if packet in _UNINITIALIZED:
                    self.values[node].zero_()
        except Exception as error:
            raise Error(f"cannot compute {node.target} {describe_place(node)}: {error}") from error
        symbols.fix(example, self.values[node])
        if source := next(filter(None, map(self.sources.get, inputs)), None):
            self.sources[node] = source

    def find_other_owner(self, node: Node, reader: str) -> str | None:
        """The path of the first module whose parameter `node` is, unless `reader` is one."""
        if node not in self.sources:
            return None
        owners = self._owners[self._tensors[self.sources[node]].data_ptr()]
        return None if reader in owners else owners[0]


def _get_module_path(parameter: str) -> str:
    if parameter.startswith("parametrizations."):
        return ""
    return parameter.rpartition(".")[0].partition(".parametrizations.")[0]


def _is_repeatable(target: Any) -> bool:
    if not isinstance(target, torch._ops.OpOverload):
        return target is operator.getitem
    is_random = torch.Tag.nondeterministic_seeded in target.tags
    return not is_random or target.overloadpacket in UNDECLARED_ALIASES
