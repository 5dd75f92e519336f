"""Turns an exported program into a function of `nn` ops."""

import operator
from collections import defaultdict
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from qopt._builder import Builder, Value, add_constant, add_input
from qopt._export import export
from qopt._native import Error, Graph
from qopt._ops import bind_arguments, find_converter
from qopt._origins import describe_place, find_origins
from qopt._signature import Signature, TensorSlot

_MAX_PLACES_SHOWN = 3


def import_graph(
    model: torch.nn.Module | ExportedProgram, example_inputs: Any
) -> tuple[Graph, Signature]:
    graph, signature = _import_program(export(model, example_inputs))
    if isinstance(model, ExportedProgram) and example_inputs is not None:
        try:
            signature.accept(*signature.unpack(example_inputs))
        except Error as error:
            raise Error(f"example_inputs do not fit the exported program: {error}") from None
    return graph, signature


def _import_program(program: ExportedProgram) -> tuple[Graph, Signature]:
    returned = program.graph.output_node().args[0]
    assert isinstance(returned, tuple | list)
    outputs = [
        output
        for output, spec in zip(returned, program.graph_signature.output_specs, strict=True)
        if spec.kind == OutputKind.USER_OUTPUT
    ]
    nodes = _find_needed_nodes(program, outputs)
    _check_ops_are_known(nodes)

    importer = _Importer(program)
    inputs = importer.import_inputs()
    for node in nodes:
        importer.import_node(node)
    results = [importer.get(output) if isinstance(output, Node) else output for output in outputs]
    importer.graph.finish([result.id for result in results if isinstance(result, Value)])

    slots = [TensorSlot(r.shape, r.dtype) if isinstance(r, Value) else r for r in results]
    return importer.graph, Signature(program, inputs, slots)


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


class _Importer:
    def __init__(self, program: ExportedProgram) -> None:
        self.graph = Graph()
        self._program = program
        self._origins = find_origins(program.graph)
        self._specs = {spec.arg.name: spec for spec in program.graph_signature.input_specs}
        self._tensors = program.state_dict | program.constants
        self._values: dict[Node, Any] = {}

    def import_inputs(self) -> dict[str, Any]:
        """Returns a slot for each tensor; any other input is fixed to its example's value."""
        inputs: dict[str, Any] = {}
        for node in self._program.graph.find_nodes(op="placeholder"):
            if self._specs[node.name].kind != InputKind.USER_INPUT:
                continue
            example = node.meta.get("val")
            if isinstance(example, torch.SymInt | torch.SymFloat | torch.SymBool):
                raise Error(f"input '{node.name}' is a dynamic number, which is not supported")
            if not isinstance(example, torch.Tensor):
                inputs[node.name] = self._values[node] = example
                continue
            try:
                value = self._values[node] = add_input(self.graph, example, node.name)
            except Error as error:
                raise Error(f"input '{node.name}': {error}") from None
            inputs[node.name] = TensorSlot(value.shape, value.dtype)
        return inputs

    def get(self, node: Node) -> Any:
        """A parameter enters the graph at its first use, so unused ones never do."""
        if node not in self._values:
            name = self._specs[node.name].target or node.name
            tensor = self._tensors.get(name)
            try:
                if not isinstance(tensor, torch.Tensor):
                    raise Error("only tensors are supported")
                self._values[node] = add_constant(self.graph, tensor, name)
            except Error as error:
                raise Error(f"'{name}': {error}") from None
        return self._values[node]

    def import_node(self, node: Node) -> None:
        converter = find_converter(node.target)
        assert converter is not None
        result = node.meta["val"]
        if isinstance(result, tuple | list):
            result = result[0]
        try:
            arguments = torch.fx.map_arg(bind_arguments(node), self.get)
            builder = Builder(self.graph, self._origins[node], result)
            self._values[node] = converter(builder, **arguments)
        except Error as error:
            source = node.all_input_nodes[0] if node.target is operator.getitem else node
            raise Error(f"cannot import {source.target} {describe_place(node)}: {error}") from None
