"""Gets an exported program that can be read as if no op worked in place."""

import copy
import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import torch
import torch.utils._pytree as pytree
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from qopt._aliases import SAFE_FORMS, is_alias_read_after_write, list_aten_nodes, may_hide_a_view
from qopt._converters import bind_arguments
from qopt._native import Error
from qopt._origins import describe_place


def as_arguments(inputs: Any) -> tuple[Any, ...]:
    """Also accepts the list that a DataLoader gives, and a single input on its own."""
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)


def _split_arguments(model: torch.nn.Module, inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A mapping gives keywords if they fit `forward`, and is else its one argument."""
    if isinstance(inputs, Mapping):
        with suppress(TypeError):
            inspect.signature(model.forward).bind(**inputs)
            return (), dict(inputs)
    return as_arguments(inputs), {}


def export(
    model: torch.nn.Module | ExportedProgram, example_inputs: Any, dynamic_shapes: Any = None
) -> ExportedProgram:
    if not isinstance(model, ExportedProgram):
        program = trace(model, example_inputs, dynamic_shapes)
    elif dynamic_shapes is None:
        program = model
    else:
        raise Error("an exported program has its shapes; give dynamic_shapes to torch.export")
    program = _inline_regions(program)
    _check_eval_mode(program)
    if is_alias_read_after_write(program):
        # This takes seconds, so it is kept for the models that need it.
        program = _inline_regions(_functionalize(program))
    return program


def _functionalize(program: ExportedProgram) -> ExportedProgram:
    """PyTorch, too, sees only the views that a schema declares, so the others are spelt out."""
    graph, known = copy.deepcopy(program.graph), torch.export.default_decompositions()
    for node in graph.nodes:
        node.target = SAFE_FORMS.get(node.target, node.target)
    hiding = {node.target for node in graph.nodes if may_hide_a_view(node)}
    table = {op: known[op] for op in hiding if op in known}
    try:
        functional: ExportedProgram = _with_graph(program, graph).run_decompositions(table)
    except Exception as error:
        raise Error(
            f"the model writes in place through a view, which PyTorch cannot rewrite: {error}"
        ) from error
    return functional


def trace(model: torch.nn.Module, example_inputs: Any, dynamic_shapes: Any) -> ExportedProgram:
    if not isinstance(model, torch.nn.Module):
        raise Error(f"expected an nn.Module or an ExportedProgram, not {type(model).__name__}")
    if example_inputs is None:
        raise Error("an nn.Module needs example_inputs, a tuple of its arguments")
    given = _split_arguments(model, example_inputs)
    try:
        if isinstance(dynamic_shapes, torch.export.ShapesCollection):
            dynamic_shapes = dynamic_shapes.dynamic_shapes(model, *given)
        # Export takes one tensor that is passed twice for a single input.
        args, kwargs = pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, given)
        with torch.no_grad(), restoring_attributes(model):
            return torch.export.export(model, args, kwargs, dynamic_shapes=dynamic_shapes)
    except Exception as error:
        leaves = pytree.tree_leaves(given)
        shapes = [list(x.shape) if isinstance(x, torch.Tensor) else x for x in leaves]
        raise Error(
            f"torch.export cannot trace the model on example inputs {shapes}: {error}"
        ) from error


def _find_region(graph: torch.fx.Graph) -> Node | None:
    names = ("wrap_with_set_grad_enabled", "wrap_with_autocast")
    return next((node for node in graph.nodes if str(node.target) in names), None)


def _inline_regions(program: ExportedProgram) -> ExportedProgram:
    """Export outlines what runs under `no_grad` or `autocast`, neither of which matters here."""
    if _find_region(program.graph) is None:
        return program
    graph = copy.deepcopy(program.graph)
    owners: dict[Node, GraphModule] = {}
    while call := _find_region(graph):
        start = next(i for i, x in enumerate(call.args) if isinstance(x, Node))
        holder, *arguments = call.all_input_nodes[0], *call.args[start + 1 :]
        body = getattr(owners.get(holder, program.graph_module), str(holder.target))
        copies: dict[Node, Any] = dict(
            zip(body.graph.find_nodes(op="placeholder"), arguments, strict=True)
        )
        with graph.inserting_before(call):
            results: Any = graph.graph_copy(body.graph, copies)
        owners |= {new: body for old, new in copies.items() if old.op == "get_attr"}
        for item in list(call.users):
            item.replace_all_uses_with(results[item.args[1]])
            graph.erase_node(item)
        graph.erase_node(call)
        if not holder.users:
            graph.erase_node(holder)
    return _with_graph(program, graph)


def _with_graph(program: ExportedProgram, graph: torch.fx.Graph) -> ExportedProgram:
    changed = copy.copy(program)
    changed._graph_module = GraphModule(program.graph_module, graph)
    changed._graph_module.meta.update(program.graph_module.meta)
    return changed


@contextmanager
def restoring_attributes(model: torch.nn.Module) -> Iterator[None]:
    """Export leaves behind the fake tensors that `forward` stores in a module."""
    tables = [vars(module) for module in model.modules()]
    members = [item for table in tables for item in table.values() if type(item) in (dict, list)]
    saved = [(container, container.copy()) for container in tables + members]
    try:
        yield
    finally:
        for container, contents in saved:
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(contents)


def _check_eval_mode(program: ExportedProgram) -> None:
    for node in list_aten_nodes(program):
        arguments = bind_arguments(node)
        drops = arguments.get("train") and arguments.get("p") != 0
        learns = arguments.get("training") and arguments.get("running_mean") is not None
        if drops or learns:
            raise Error(
                f"the model is in training mode ({node.target} {describe_place(node)}); "
                "call model.eval() first"
            )
