"""Gets an exported program that can be read as if no op worked in place."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from qopt._converters import UNDECLARED_ALIASES, bind_arguments
from qopt._native import Error
from qopt._origins import describe_place


def as_arguments(inputs: Any) -> tuple[Any, ...]:
    """Also accepts the list that a DataLoader gives, and a single input on its own."""
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)


def export(
    model: torch.nn.Module | ExportedProgram, example_inputs: Any, any_batch: bool = False
) -> ExportedProgram:
    """With `any_batch`, the first dimension of each tensor is dynamic if the model allows it."""
    program = (
        model if isinstance(model, ExportedProgram) else _trace(model, example_inputs, any_batch)
    )
    _check_eval_mode(program)
    if _is_alias_read_after_write(program):
        # This takes seconds, so it is kept for the models that need it.
        program = program.run_decompositions({})
    for spec in program.graph_signature.output_specs:
        if spec.kind not in (OutputKind.USER_OUTPUT, OutputKind.USER_INPUT_MUTATION):
            raise _changes_state(spec.target)
    return program


def _trace(model: torch.nn.Module, example_inputs: Any, any_batch: bool) -> ExportedProgram:
    if not isinstance(model, torch.nn.Module):
        raise Error(f"expected an nn.Module or an ExportedProgram, not {type(model).__name__}")
    if example_inputs is None:
        raise Error("an nn.Module needs example_inputs, a tuple of its arguments")
    # Export takes one tensor that is passed twice for a single input.
    arguments = torch.utils._pytree.tree_map_only(
        torch.Tensor, torch.Tensor.detach, as_arguments(example_inputs)
    )
    dynamic = torch.export.ShapesCollection()
    for leaf in torch.utils._pytree.tree_leaves(arguments):
        if isinstance(leaf, torch.Tensor) and leaf.dim() > 0:
            dynamic[leaf] = {0: torch.export.Dim.AUTO}
    try:
        with torch.no_grad(), restoring_attributes(model):
            return torch.export.export(
                model, arguments, dynamic_shapes=dynamic if any_batch else None
            )
    except Exception as error:
        shapes = [list(x.shape) if isinstance(x, torch.Tensor) else x for x in arguments]
        raise Error(
            f"torch.export cannot trace the model on example inputs {shapes}: {error}"
        ) from error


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


def _changes_state(name: str | None) -> Error:
    return Error(f"the model changes '{name}' as it runs; mutable state is not supported")


def _is_alias_read_after_write(program: ExportedProgram) -> bool:
    """Whether some op reads a tensor that an in-place op has changed through another name."""
    state = {
        spec.arg.name: spec.target
        for spec in program.graph_signature.input_specs
        if spec.kind != InputKind.USER_INPUT
    }
    aliases: dict[Node, list[Node]] = {}
    stale: set[Node] = set()
    found = False
    for node in program.graph.nodes:
        found |= not stale.isdisjoint(node.all_input_nodes)
        written, viewed = _get_effects(node)
        for tensor in written:
            stale.update(aliases[tensor])
            if aliases[tensor][0].name in state:
                raise _changes_state(state[aliases[tensor][0].name])
        aliases[node] = aliases[viewed] if viewed else []
        aliases[node].append(node)
    return found


def _get_effects(node: Node) -> tuple[list[Node], Node | None]:
    """The tensors that `node` writes to, and one whose memory its result may share."""
    if not isinstance(node.target, torch._ops.OpOverload):
        # getitem picks one of the views that an op such as split returns.
        return [], next(iter(node.all_input_nodes), None)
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
