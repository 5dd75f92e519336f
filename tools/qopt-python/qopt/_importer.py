"""Turns an exported program into a function of `nn` ops."""

import operator
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from qopt import _elementwise_ops, _host_ops, _layer_ops, _movement_ops  # noqa: F401
from qopt._builder import Builder, Layer, add_constant, add_input
from qopt._constants import Constants
from qopt._converters import bind_arguments, find_converter
from qopt._export import export
from qopt._native import Error, Graph
from qopt._origins import Origin, describe_place, find_module_types, find_origins
from qopt._quantized_ops import dequantizes_bytes, get_stored_results, is_cast
from qopt._signature import Signature, TensorSlot
from qopt._sizes import SYMBOLIC, get_example
from qopt._values import Value

aten = torch.ops.aten

_MAX_PLACES_SHOWN = 3
_TRANSPOSES = {aten.t, aten.transpose, aten.permute, aten.numpy_T}


def import_graph(
    model: torch.nn.Module | ExportedProgram, example_inputs: Any
) -> tuple[Graph, Signature]:
    program = export(model, example_inputs)
    check_shapes_are_static(program)
    importer = Importer(program, find_module_types(program.graph, model))
    if isinstance(model, ExportedProgram) and example_inputs is not None:
        try:
            importer.signature.accept(*importer.signature.unpack(example_inputs))
        except Error as error:
            raise Error(f"example_inputs do not fit the exported program: {error}") from None
    return importer.graph, importer.signature


def check_shapes_are_static(program: ExportedProgram) -> None:
    for node in program.graph.find_nodes(op="placeholder"):
        example = node.meta.get("val")
        if isinstance(example, SYMBOLIC):
            raise Error(f"input '{node.name}' is a dynamic number, which is not supported")
        if isinstance(example, torch.Tensor) and not all(isinstance(n, int) for n in example.shape):
            shape = list(example.shape)
            raise Error(f"input '{node.name}': shape {shape} is dynamic, which is not supported")


def _find_needed_nodes(program: ExportedProgram, outputs: list[Any]) -> list[Node]:
    """The calls that the outputs depend on, and those that may change a tensor that they do."""
    needed = {output for output in outputs if isinstance(output, Node)}
    for node in reversed(program.graph.nodes):
        writes = isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
        if node in needed or writes or isinstance(node.target, torch._ops.HigherOrderOperator):
            needed.update(node.all_input_nodes, [node])
    return [node for node in program.graph.nodes if node in needed and node.op == "call_function"]


def _check_ops_are_known(nodes: list[Node]) -> None:
    unknown: dict[str, dict[str, None]] = defaultdict(dict)
    for node in nodes:
        if find_converter(node.target) is None:
            unknown[str(node.target)][describe_place(node)] = None
    if not unknown:
        return
    lines = ["the model has ops that qopt does not support:"]
    for target, places in unknown.items():
        more = len(places) - _MAX_PLACES_SHOWN
        shown = ", ".join(list(places)[:_MAX_PLACES_SHOWN])
        lines.append(f"  {target} {shown}" + (f", and in {more} more" if more > 0 else ""))
    raise Error("\n".join(lines))


class Emitted(NamedTuple):
    """An op, and the node of the exported graph that it comes from."""

    layer: Layer
    node: Node
    # The argument of the node whose elements a value has, and their factor.
    arguments: dict[Value, tuple[Node, float]]


class Importer:
    """Imports `program` with `sizes` for its symbols, and `tensors` in place of its own."""

    def __init__(
        self,
        program: ExportedProgram,
        module_types: Mapping[str, str],
        sizes: Mapping[Any, int] | None = None,
        tensors: Mapping[str, torch.Tensor] | None = None,
    ) -> None:
        self.graph = Graph()
        self.ops: dict[str, Emitted] = {}
        # The first node whose result has the elements of each value.
        self.makers: dict[Value, Node] = {}
        self._sizes = sizes or {}
        self._module_types = module_types
        self._origins = find_origins(program.graph)
        self._constants = Constants(
            program, {**program.state_dict, **program.constants, **(tensors or {})}
        )
        self._values: dict[Node, Any] = {}

        returned = program.graph.output_node().args[0]
        assert isinstance(returned, tuple | list)
        specs = zip(returned, program.graph_signature.output_specs, strict=True)
        outputs = [output for output, spec in specs if spec.kind == OutputKind.USER_OUTPUT]
        inputs = self._import_inputs(program)
        nodes = _find_needed_nodes(program, outputs)
        for node in nodes:
            if not dequantizes_bytes(node):
                self._constants.fold(node, self._sizes)
        nodes = [node for node in nodes if node not in self._constants.values]
        _check_ops_are_known(nodes)
        for node in nodes:
            self._import_node(node)

        results = [self._get(output) if isinstance(output, Node) else output for output in outputs]
        self.graph.finish([result.id for result in results if isinstance(result, Value)])
        slots = [TensorSlot(r.shape, r.dtype) if isinstance(r, Value) else r for r in results]
        self.signature = Signature(program, inputs, slots)

    def _import_inputs(self, program: ExportedProgram) -> dict[str, Any]:
        """Returns a slot for each tensor; any other input is fixed to its example's value."""
        kinds = {spec.arg.name: spec.kind for spec in program.graph_signature.input_specs}
        inputs: dict[str, Any] = {}
        for node in program.graph.find_nodes(op="placeholder"):
            example = get_example(node, self._sizes)
            if kinds[node.name] != InputKind.USER_INPUT:
                self._constants.add_parameter(node)
            elif not isinstance(example, torch.Tensor):
                inputs[node.name] = self._values[node] = example
            else:
                try:
                    value = self._values[node] = add_input(self.graph, example, node.name)
                except Error as error:
                    raise Error(f"input '{node.name}': {error}") from None
                inputs[node.name] = TensorSlot(value.shape, value.dtype)
        return inputs

    def _get(self, node: Node, reader: str | None = None) -> Any:
        """A constant enters the graph at its first use, so unused ones never do."""
        if getattr(node.target, "overloadpacket", None) in _TRANSPOSES and node not in self._values:
            # The passes tell a linear layer by its transposed weight, and need no copy of it.
            self._import_node(node, reader)
        if node not in self._values:
            name, tensor = (
                self._constants.sources.get(node, node.name),
                self._constants.values[node],
            )
            if isinstance(tensor, int | float):
                return tensor
            try:
                if not isinstance(tensor, torch.Tensor):
                    raise Error("only tensors are supported")
                self._values[node] = add_constant(self.graph, tensor, name)
            except Error as error:
                raise Error(f"'{name}': {error}") from None

        value = self._values[node]
        if reader is not None and (owner := self._constants.find_other_owner(node, reader)):
            origin = Origin(
                self._constants.sources[node], owner, self._module_types.get(owner, ""), "", 0
            )
            return replace(value, id=self.graph.set_owner(value.id, origin))
        return value

    def _import_node(self, node: Node, reader: str | None = None) -> None:
        converter = find_converter(node.target)
        assert converter is not None
        origin = self._origins[node]
        read: dict[Value, tuple[Node, float]] = {}

        def get(argument: Node) -> Any:
            if is_cast(node) and argument in self._constants.values:
                return self._constants.values[argument]
            value = self._get(argument, origin.module if reader is None else reader)
            if isinstance(value, Value):
                read[value] = argument, 1
            return value

        try:
            arguments = torch.fx.map_arg(bind_arguments(node), get)
            results = get_example(node, self._sizes)
            if not isinstance(results, tuple | list):
                results = [results]
            if not isinstance(results[0], torch.Tensor):
                raise Error("a number that depends on the data is not supported")
            builder = Builder(self.graph, origin, get_stored_results(node, results))
            self._values[node] = converter(builder, **arguments)
        except Error as error:
            source = node.all_input_nodes[0] if node.target is operator.getitem else node
            raise Error(f"cannot import {source.target} {describe_place(node)}: {error}") from None
        for value, (first, factor) in builder.sources.items():
            if first in read:
                read[value] = read[first][0], factor
        self.ops |= {layer.name: Emitted(layer, node, read) for layer in builder.layers}
        if isinstance(result := self._values[node], Value) and isinstance(
            node.meta["val"], torch.Tensor
        ):
            self.makers.setdefault(result, node)
            if result in builder.sources and result not in read:
                self.makers.setdefault(builder.sources[result][0], node)
