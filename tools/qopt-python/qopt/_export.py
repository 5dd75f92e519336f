"""Gets an exported program that can be read as if no op worked in place."""

import copy
import inspect
import itertools
import operator
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import torch
import torch.utils._pytree as pytree
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule, Node

from qopt._converters import UNDECLARED_ALIASES, bind_arguments, find_converter
from qopt._native import Error
from qopt._origins import describe_place

aten = torch.ops.aten
_RENAMINGS = {aten.alias, aten.contiguous, aten.detach, aten.to, aten.type_as}
_SAFE_FORMS = {
    aten.unsafe_chunk.default: aten.chunk.default,
    aten.unsafe_split.Tensor: aten.split.Tensor,
    aten.unsafe_split_with_sizes.default: aten.split_with_sizes.default,
}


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
    if _is_alias_read_after_write(program):
        # This takes seconds, so it is kept for the models that need it.
        program = _inline_regions(_functionalize(program))
    return program


def _functionalize(program: ExportedProgram) -> ExportedProgram:
    """PyTorch, too, sees only the views that a schema declares, so the others are spelt out."""
    graph, known = copy.deepcopy(program.graph), torch.export.default_decompositions()
    for node in graph.nodes:
        node.target = _SAFE_FORMS.get(node.target, node.target)
    hiding = {node.target for node in graph.nodes if _may_hide_a_view(node)}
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


def _aten_nodes(program: ExportedProgram) -> Iterator[Node]:
    return (node for node in program.graph.nodes if isinstance(node.target, torch._ops.OpOverload))


def _check_eval_mode(program: ExportedProgram) -> None:
    for node in _aten_nodes(program):
        arguments = bind_arguments(node)
        drops = arguments.get("train") and arguments.get("p") != 0
        learns = arguments.get("training") and arguments.get("running_mean") is not None
        if drops or learns:
            raise Error(
                f"the model is in training mode ({node.target} {describe_place(node)}); "
                "call model.eval() first"
            )


def _find_buffers(program: ExportedProgram) -> dict[Node, str]:
    """The placeholders that belong to the model, and their names there."""
    specs = program.graph_signature.input_specs
    placeholders = program.graph.find_nodes(op="placeholder")
    return {
        node: spec.target or node.name
        for node, spec in zip(placeholders, specs, strict=True)
        if spec.kind != InputKind.USER_INPUT
    }


def find_state(program: ExportedProgram) -> dict[Node, Node]:
    """The placeholder of each tensor that the model changes, and the node of its last value."""
    buffers = _find_buffers(program)
    owners = {node: node for node in buffers}
    state: dict[Node, Node] = {}
    for node in _aten_nodes(program):
        written, viewed = _get_effects(node)
        state |= {owners[tensor]: node for tensor in written if tensor in owners}
        if viewed in owners and (written or _is_all_of(node, viewed)):
            owners[node] = owners[viewed]

    by_name = {name: node for node, name in buffers.items()}
    returned: Any = program.graph.output_node().args[0]
    for output, spec in zip(returned, program.graph_signature.output_specs, strict=True):
        if spec.kind not in (OutputKind.USER_OUTPUT, OutputKind.USER_INPUT_MUTATION):
            if spec.target not in by_name:
                raise Error(f"a result of the kind {spec.kind.name} is not supported")
            state[by_name[spec.target]] = output
    return {node: state[node] for node in buffers if node in state}


def _is_all_of(node: Node, source: Node) -> bool:
    """Whether `node` only gives `source` another name, as `to` does for the same type."""
    if getattr(node.target, "overloadpacket", None) not in _RENAMINGS:
        return False
    result, given = node.meta["val"], source.meta["val"]
    return not bind_arguments(node).get("copy") and bool(
        result.dtype == given.dtype and str(result.stride()) == str(given.stride())
    )


def _may_hide_a_view(node: Node) -> bool:
    """An op that is made of others, such as `einsum`, may give a view that its schema omits."""
    op = node.target
    if not isinstance(op, torch._ops.OpOverload) or find_converter(op) is not None:
        return False
    return op in _SAFE_FORMS or bool(op._can_decompose())


def _is_alias_read_after_write(program: ExportedProgram) -> bool:
    """Whether some op reads a tensor that an in-place op has changed through another name.

    The next run reads all of the model's own tensors.
    """
    buffers = _find_buffers(program)
    aliases: dict[Node, list[Node]] = {}
    whole, stale = set(buffers), set[Node]()
    for node in program.graph.nodes:
        if not stale.isdisjoint(node.all_input_nodes):
            return True
        written, viewed = _get_effects(node)
        for tensor in written:
            is_state = not buffers.keys().isdisjoint(aliases[tensor])
            if is_state and (tensor not in whole or tensor is not viewed):
                return True
            stale.update(aliases[tensor])
            whole.add(node)
        if viewed in whole and _is_all_of(node, viewed):
            whole.add(node)
        aliases[node] = aliases[viewed] if viewed else []
        aliases[node].append(node)
        if _may_hide_a_view(node):
            groups = (aliases[source] for source in (*node.all_input_nodes, node))
            merged = list(dict.fromkeys(itertools.chain.from_iterable(groups)))
            aliases |= dict.fromkeys(merged, merged)
    return False


def _get_effects(node: Node) -> tuple[list[Node], Node | None]:
    """The tensors that `node` writes to, and one whose memory its result may share."""
    if not isinstance(node.target, torch._ops.OpOverload):
        # getitem picks one of the views that an op such as split returns.
        return [], node.all_input_nodes[0] if node.target is operator.getitem else None
    written: list[Node] = []
    viewed = None
    arguments = bind_arguments(node).values()
    for parameter, argument in zip(node.target._schema.arguments, arguments, strict=True):
        if parameter.alias_info is None:
            continue
        tensors: list[Node] = []
        torch.fx.map_arg(argument, tensors.append)
        viewed = next(iter(tensors), viewed)
        if parameter.alias_info.is_write:
            written += tensors
    if node.target.overloadpacket in UNDECLARED_ALIASES:
        return [], node.all_input_nodes[0]
    return written, viewed
