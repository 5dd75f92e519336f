"""Turns an exported program into a function of `nn` ops."""

import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.utils._pytree as pytree
from numpy.typing import NDArray
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from qopt._native import Graph, GraphBuilder
from qopt.frontends.torch.constants import Constants
from qopt.frontends.torch.converters import (  # noqa: F401
    activations,
    elementwise,
    indexing,
    layers,
    movement,
    reductions,
    windows,
)
from qopt.frontends.torch.converters.builder import (
    Builder,
    Layer,
    add_constant,
    add_input,
    add_state,
)
from qopt.frontends.torch.converters.decompose import UnknownOp, decompose
from qopt.frontends.torch.converters.quantized import dequantizes_bytes, get_stored_results, is_qdq
from qopt.frontends.torch.converters.registry import bind_arguments, find_converter
from qopt.frontends.torch.export.aliases import find_written
from qopt.frontends.torch.fingerprint import fingerprint
from qopt.frontends.torch.origins import Origin, describe_place, find_origins
from qopt.frontends.torch.sizes import Like, Size, Symbols, Unsupported
from qopt.frontends.torch.values import Value
from qopt.runtime import Error
from qopt.runtime.signature import DType, Signature
from qopt.runtime.torch_tensors import describe_dtype, describe_structure, share_memory

aten = torch.ops.aten

_MAX_PLACES_SHOWN = 3
_ASSERTIONS = {aten._assert_async.default, aten._assert_async.msg}
_TRANSPOSES = {aten.t, aten.transpose, aten.permute, aten.numpy_T}


def _find_needed_nodes(program: ExportedProgram, outputs: list[Any]) -> list[Node]:
    """The calls that the outputs depend on, and those that may change a tensor or fail."""
    needed = {output for output in outputs if isinstance(output, Node)}
    for node in reversed(program.graph.nodes):
        writes = isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable
        has_effect = writes or node.target in _ASSERTIONS
        if node in needed or has_effect or isinstance(node.target, torch._ops.HigherOrderOperator):
            needed.update(node.all_input_nodes, [node])
    return [node for node in program.graph.nodes if node in needed and node.op == "call_function"]


class _Refusals:
    """Gathers all that cannot be imported, so that one error tells the user."""

    def __init__(self) -> None:
        self._places: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)

    def add(self, node: Node, error: Error) -> None:
        source = node.all_input_nodes[0] if node.target is operator.getitem else node
        self._places[str(source.target), str(error)][describe_place(node)] = None

    def check(self) -> None:
        unknown, others = [], []
        for (target, reason), places in self._places.items():
            more = len(places) - _MAX_PLACES_SHOWN
            shown = ", ".join(list(places)[:_MAX_PLACES_SHOWN])
            shown += f", and in {more} more" if more > 0 else ""
            if reason:
                others.append(f"cannot import {target} {shown}: {reason}")
            else:
                unknown.append(f"  {target} {shown}")
        heading = ["the model has ops that qopt does not support:"] if unknown else []
        if self._places:
            raise Error("\n".join(heading + unknown + others))


class Emitted(NamedTuple):
    """An op, and the node of the exported graph that it comes from."""

    layer: Layer
    node: Node
    # The argument of the node whose elements a value has, and their factor.
    arguments: dict[Value, tuple[Node, float]]


def _make_signature(
    program: ExportedProgram, inputs: dict[str, Any], outputs: list[Any]
) -> Signature:
    def describe(slot: Any) -> Any:
        return DType(describe_dtype(slot)) if isinstance(slot, torch.dtype) else slot

    top, (arguments, result) = program.module_call_graph[0].signature, program.call_spec
    return Signature(
        {name: describe(slot) for name, slot in inputs.items()},
        list(map(describe, outputs)),
        describe_structure(arguments),
        describe_structure(result),
        top.forward_arg_names if top else None,
        result,
    )


class Importer:
    """Imports `program` with `sizes` for some symbols, and `tensors` in place of its own.

    With `returns_all`, the graph's results are the values of the nodes in `returned`.
    """

    def __init__(
        self,
        program: ExportedProgram,
        module_types: Mapping[str, str],
        sizes: Mapping[Any, int] | None = None,
        tensors: Mapping[str, torch.Tensor] | None = None,
        borrows: bool = False,
        returns_all: bool = False,
    ) -> None:
        self.graph = Graph()
        self._builder = GraphBuilder(self.graph)
        self.ops: dict[str, Emitted] = {}
        # The first node whose result has the elements of each value.
        self.makers: dict[Value, Node] = {}
        self.symbols = Symbols(program, sizes)
        self._module_types, self._borrows = module_types, borrows
        self._origins = find_origins(program.graph)
        self._constants = Constants(
            program, {**program.state_dict, **program.constants, **(tensors or {})}
        )
        self._values: dict[Node, Any] = {}
        if self.symbols.declarations:
            self._builder.set_symbols(self.symbols.declarations)

        returned = program.graph.output_node().args[0]
        assert isinstance(returned, tuple | list)
        specs = zip(returned, program.graph_signature.output_specs, strict=True)
        outputs = [output for output, spec in specs if spec.kind == OutputKind.USER_OUTPUT]
        self._inputs = self._import_inputs(program)
        written = find_written(program)
        state = {node: latest for node, latest in written.items() if node.name not in self._inputs}
        self.has_state = bool(state)
        names = [self._import_state(node) for node in state]
        nodes = _find_needed_nodes(program, [*outputs, *written.values()])
        weights = dict(self._constants.values)
        self._import_nodes(nodes)
        for name, latest in zip(names, state.values(), strict=True):
            self._builder.store_state(name, self._get(latest).id)
        self.symbols.check_all_are_known()
        self.set_conditions()
        self.returned = [node for node, x in self._values.items() if isinstance(x, Value)]
        if returns_all:
            self._builder.finish([(self._values[x].id, "", False) for x in self.returned], {})
        else:
            self._finish(program, outputs, {node.name: x for node, x in written.items()})
            self._builder.set_source(fingerprint(program, nodes, weights))

    def set_conditions(self, added: Sequence[Any] = (), dropped: Sequence[Any] = ()) -> None:
        """Those of the export, with some guards more and some less."""
        if self.symbols.declarations:
            guards = [guard for guard in self.symbols.guards if guard not in dropped]
            self._builder.set_conditions(self.symbols.list_conditions([*added, *guards]))

    def check_fits(self, inputs: Any) -> list[NDArray[Any]]:
        arrays = self.signature.accept(*self.signature.unpack(inputs))
        wanted = ((name, x) for name, x in self._inputs.items() if isinstance(x, Like))
        for (name, like), given in zip(wanted, arrays, strict=True):
            pairs = zip(like.shape, given.shape, strict=False)
            if len(like.shape) != given.ndim or any(n != m for n, m in pairs if isinstance(n, int)):
                shape = ", ".join(str(n) if isinstance(n, int) else "?" for n in like.shape)
                raise Error(f"input '{name}' has shape {list(given.shape)}, and not [{shape}]")
        return arrays

    def _import_inputs(self, program: ExportedProgram) -> dict[str, Any]:
        """Any input but a tensor is fixed to its example's value."""
        kinds = {spec.arg.name: spec.kind for spec in program.graph_signature.input_specs}
        inputs: dict[str, Any] = {}
        for node in program.graph.find_nodes(op="placeholder"):
            if kinds[node.name] != InputKind.USER_INPUT:
                self._constants.add_parameter(node)
                continue
            example = inputs[node.name] = self.symbols.resolve(node.meta.get("val"))
            try:
                is_tensor = isinstance(example, Like)
                self._values[node] = (
                    add_input(self._builder, example, node.name) if is_tensor else example
                )
            except Error as error:
                raise Error(f"input '{node.name}': {error}") from None
        return inputs

    def _import_state(self, node: Node) -> str:
        name, tensor = self._constants.sources.pop(node), self._constants.values[node]
        for other, other_name in self._constants.sources.items():
            if other.users and share_memory(tensor, self._constants.values[other]):
                raise Error(
                    f"the model writes to '{name}', which shares memory with '{other_name}'; "
                    "keep only one of them, and take views of it within forward"
                )
        try:
            self._values[node] = add_state(self._builder, self._constants.values.pop(node), name)
        except Error as error:
            raise Error(f"'{name}': {error}") from None
        return name

    def _import_nodes(self, nodes: list[Node]) -> None:
        for node in nodes:
            if not dequantizes_bytes(node):
                self._constants.fold(node, self.symbols)
        refusals, lost = _Refusals(), set[Node]()
        for node in (node for node in nodes if node not in self._constants.values):
            try:
                if lost.isdisjoint(node.all_input_nodes):
                    self._import_node(node)
                    continue
            except Error as error:
                refusals.add(node, error)
            except Exception as error:
                refusals.add(node, Error(f"this form of it is not supported ({error!r})"))
            # An input stands in for the result, so that the ops after it are tried too.
            lost.add(node)
            with suppress(Error):
                if isinstance(like := self.symbols.resolve(node.meta.get("val")), Like):
                    self._values[node] = add_input(self._builder, like, "")
                    lost.remove(node)
        refusals.check()

    def _finish(
        self, program: ExportedProgram, outputs: list[Any], written: Mapping[str, Node]
    ) -> None:
        tensors = [name for name, x in self._inputs.items() if isinstance(x, Like)]
        results: dict[int, tuple[str, Value]] = {}
        slots: list[Any] = []
        for name, output in zip(
            describe_structure(program.call_spec.out_spec).name_leaves(), outputs, strict=True
        ):
            result = self._get(output) if isinstance(output, Node) else output
            if isinstance(result, Size):
                raise Error(f"the result '{name}' is a dynamic number; return it as a tensor")
            if isinstance(result, Value):
                results[len(slots)] = name, result
            slots.append(output.meta["val"].dtype if isinstance(result, Value) else result)
        self._builder.finish(
            [(value.id, name, value.dtype == torch.bool) for name, value in results.values()],
            {i: self._get(written[name]).id for i, name in enumerate(tensors) if name in written},
        )
        inputs = {name: x.dtype if isinstance(x, Like) else x for name, x in self._inputs.items()}
        self.signature = _make_signature(program, inputs, slots)

    def _get(self, node: Node, reader: str | None = None) -> Any:
        """A constant enters the graph at its first use, so unused ones never do."""
        if getattr(node.target, "overloadpacket", None) in _TRANSPOSES and node not in self._values:
            # The passes tell a linear layer by its transposed weight, and need no copy of it.
            self._import_node(node, reader)
        if node not in self._values:
            if node not in self._constants.values:
                raise UnknownOp
            name = self._constants.sources.get(node, node.name)
            tensor = self._constants.values[node]
            if isinstance(tensor, int | float | Size):
                return tensor
            try:
                if not isinstance(tensor, torch.Tensor):
                    raise Error("only tensors are supported")
                self._values[node] = add_constant(self._builder, tensor, name, self._borrows)
            except Error as error:
                raise Error(f"'{name}': {error}") from None

        value = self._values[node]
        if reader is not None and (owner := self._constants.find_other_owner(node, reader)):
            origin = Origin(
                self._constants.sources[node], owner, self._module_types.get(owner, ""), "", 0
            )
            return replace(value, id=self._builder.set_owner(value.id, origin))
        return value

    def _emit(
        self,
        node: Node,
        read: dict[Value, tuple[Node, float]],
        target: Any,
        arguments: dict[str, Any],
        example: Any,
    ) -> Any:
        """Converts `node` itself, or one op of its decomposition."""
        converter, results = find_converter(target), self.symbols.resolve(example)
        assert converter is not None
        results = results if isinstance(results, tuple | list) else [results]
        if not isinstance(results[0], Like):
            raise Error("a number that depends on the data is not supported")
        builder = Builder(self._builder, self._origins[node], get_stored_results(node, results))
        if not is_qdq(node):
            arguments = pytree.tree_map_only(torch.Tensor, builder.constant, arguments)
        result = converter(builder, **arguments)

        for value, (first, factor) in builder.sources.items():
            if first in read:
                read[value] = read[first][0], factor
        self.ops |= {layer.name: Emitted(layer, node, read) for layer in builder.layers}
        if example is node.meta["val"] and isinstance(example, torch.Tensor):
            assert isinstance(result, Value)
            self.makers.setdefault(result, node)
            if result in builder.sources and result not in read:
                self.makers.setdefault(builder.sources[result][0], node)
        return result

    def _import_node(self, node: Node, reader: str | None = None) -> None:
        read: dict[Value, tuple[Node, float]] = {}

        def get(argument: Node) -> Any:
            if is_qdq(node) and argument in self._constants.values:
                return self._constants.values[argument]
            value = self._get(argument, self._origins[node].module if reader is None else reader)
            if isinstance(value, Value):
                read[value] = argument, 1
                value = replace(value, source_dtype=getattr(argument.meta["val"], "dtype", None))
            return value

        if node.target in _ASSERTIONS:
            builder = Builder(self._builder, self._origins[node], [Like((), torch.float32)])
            builder.check(get(node.all_input_nodes[0]), str((*node.args, "an assertion fails")[1]))
            return
        emit = partial(self._emit, node, read)
        refusal: Error = UnknownOp()
        if find_converter(node.target) is not None:
            arguments: Any = torch.fx.map_arg(bind_arguments(node), get)
            try:
                self._values[node] = emit(node.target, dict(arguments), node.meta.get("val"))
            except Unsupported as error:
                refusal = error
        if node not in self._values:
            try:
                result = self._values[node] = decompose(node, get, emit, self.symbols)
            except UnknownOp:
                raise refusal from None
            if isinstance(result, Value):
                self.makers.setdefault(result, node)
