"""Finds which tensors of an exported graph share memory, and what is written to them."""

import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import Graph, GraphModule, Node

from qopt.frontends.torch.converters.registry import (
    UNDECLARED_ALIASES,
    bind_arguments,
    find_converter,
    has_out,
)
from qopt.frontends.torch.origins import describe_place
from qopt.runtime import Error

aten = torch.ops.aten
_RENAMINGS = {aten.alias, aten.contiguous, aten.detach, aten.to, aten.type_as}
SAFE_FORMS = {
    aten.unsafe_chunk.default: aten.chunk.default,
    aten.unsafe_split.Tensor: aten.split.Tensor,
    aten.unsafe_split_with_sizes.default: aten.split_with_sizes.default,
}


def list_aten_nodes(nodes: Iterable[Node]) -> Iterator[Node]:
    return (node for node in nodes if isinstance(node.target, torch._ops.OpOverload))


def _name_placeholders(program: ExportedProgram) -> dict[Node, str]:
    """The names that the model has for its own tensors, and the graph for the inputs."""
    specs = program.graph_signature.input_specs
    placeholders = program.graph.find_nodes(op="placeholder")
    return {node: spec.target or node.name for node, spec in zip(placeholders, specs, strict=True)}


def find_written(program: ExportedProgram) -> dict[Node, Node]:
    """The placeholder of each buffer or input that the model changes, and its last value."""
    names = _name_placeholders(program)
    owners = {node: node for node in names}
    latest: dict[Node, Node] = {}
    for node in list_aten_nodes(program.graph.nodes):
        written, viewed = _get_effects(node)
        for owner in (owners[tensor] for tensor in written if tensor in owners):
            if torch.Tag.inplace_view in node.target.tags:  # type: ignore[union-attr]
                raise Error(
                    f"{node.target} {describe_place(node)} changes the shape of '{names[owner]}' "
                    "in place; use its form without the underscore"
                )
            latest[owner] = node
        if viewed in owners and (written or _is_all_of(node, viewed)):
            owners[node] = owners[viewed]

    returned: Any = program.graph.output_node().args[0]
    for output, spec in zip(returned, program.graph_signature.output_specs, strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            continue
        is_input = spec.kind == OutputKind.USER_INPUT_MUTATION
        by_name = {node.name if is_input else name: node for node, name in names.items()}
        if spec.target not in by_name:
            raise Error(f"a result of the kind {spec.kind.name} is not supported")
        latest[by_name[spec.target]] = output
    return {node: latest[node] for node in names if node in latest}


def list_state(program: ExportedProgram) -> list[str]:
    """The names of the model's own tensors that it writes to."""
    names, inputs = _name_placeholders(program), program.graph_signature.user_inputs
    return [names[node] for node in find_written(program) if node.name not in inputs]


def writes_to_arguments(graph: Graph) -> bool:
    given = set(graph.find_nodes(op="placeholder"))
    for node in graph.nodes:
        written, viewed = _get_effects(node)
        if not given.isdisjoint(written):
            return True
        if viewed in given:
            given.add(node)
    return False


def _is_all_of(node: Node, source: Node) -> bool:
    """Whether `node` only gives `source` another name, as `to` does for the same type."""
    if getattr(node.target, "overloadpacket", None) not in _RENAMINGS:
        return False
    result, given = node.meta["val"], source.meta["val"]
    return not bind_arguments(node).get("copy") and bool(
        result.dtype == given.dtype and str(result.stride()) == str(given.stride())
    )


def may_hide_a_view(node: Node) -> bool:
    """An op that is made of others, such as `einsum`, may give a view that its schema omits."""
    op = node.target
    if not isinstance(op, torch._ops.OpOverload) or find_converter(op) is not None:
        return False
    return op in SAFE_FORMS or bool(op._can_decompose())


def needs_functional_form(program: ExportedProgram) -> bool:
    """Whether some op has `out=`, or reads a tensor that was changed through another name.

    The next run reads all of the model's own tensors, and the caller all inputs.
    """
    modules = program.graph_module.modules()
    return any(_needs_functional_form(x.graph) for x in modules if isinstance(x, GraphModule))


def _needs_functional_form(graph: Graph) -> bool:
    buffers = set(graph.find_nodes(op="placeholder"))
    aliases: dict[Node, list[Node]] = {}
    whole, stale = set(buffers), set[Node]()
    for node in graph.nodes:
        if has_out(node.target) or not stale.isdisjoint(node.all_input_nodes):
            return True
        written, viewed = _get_effects(node)
        for tensor in written:
            is_state = not buffers.isdisjoint(aliases[tensor])
            if is_state and (tensor not in whole or tensor is not viewed):
                return True
            stale.update(aliases[tensor])
            whole.add(node)
        if viewed and viewed in whole and _is_all_of(node, viewed):
            whole.add(node)
        aliases[node] = aliases[viewed] if viewed else []
        aliases[node].append(node)
        if may_hide_a_view(node):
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
