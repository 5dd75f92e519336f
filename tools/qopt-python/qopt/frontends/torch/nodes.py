"""Imports the nodes of an exported graph one by one, and those of its regions."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.utils._pytree as pytree
from torch._ops import HigherOrderOperator
from torch.fx import GraphModule, Node

from qopt.frontends.torch.constants import ITEMS, Constants
from qopt.frontends.torch.converters import (  # noqa: F401
    activations,
    elementwise,
    experts,
    fourier,
    indexing,
    layers,
    movement,
    recurrent,
    reductions,
    selection,
    windows,
)
from qopt.frontends.torch.converters.builder import Builder, Layer, add_input
from qopt.frontends.torch.converters.control_flow import CONTROL_FLOW
from qopt.frontends.torch.converters.quantized import dequantizes_bytes, get_stored_results, is_qdq
from qopt.frontends.torch.converters.registry import READ_CONSTANTS, bind_arguments, find_converter
from qopt.frontends.torch.converters.types import as_value, convert, get_computed_types
from qopt.frontends.torch.decompositions.tracer import UnknownOp, decompose
from qopt.frontends.torch.export.aliases import writes_to_arguments
from qopt.frontends.torch.origins import Origin, find_origins
from qopt.frontends.torch.refusals import Refusals
from qopt.frontends.torch.sizes import SYMBOLIC, Like, Size, Symbols, Unsupported
from qopt.frontends.torch.target import Target
from qopt.frontends.torch.values import Value
from qopt.runtime import Error

aten = torch.ops.aten

_ASSERTIONS = {aten._assert_async.default, aten._assert_async.msg}
_TRANSPOSES = {aten.t, aten.transpose, aten.permute, aten.numpy_T}


def find_needed_nodes(
    graph: torch.fx.Graph, outputs: Iterable[Any], symbols: Symbols
) -> list[Node]:
    """The calls that the outputs depend on, and those that may fail."""

    def checks_data(node: Node) -> bool:
        conditions = (x.meta.get("val") for x in node.all_input_nodes)
        return any(symbols.find_unset(x) for x in conditions)

    needed = {output for output in outputs if isinstance(output, Node)}
    for node in reversed(graph.nodes):
        if (
            node in needed
            or node.target in _ASSERTIONS
            or isinstance(node.target, HigherOrderOperator)
        ):
            needed.update(node.all_input_nodes, [node])
        elif node.target is aten._assert_scalar.default and checks_data(node):
            needed.update(node.all_input_nodes)
    return [node for node in graph.nodes if node in needed and node.op == "call_function"]


class Emitted(NamedTuple):
    """An op, and the node of the exported graph that it comes from."""

    layer: Layer
    node: Node
    # The argument of the node whose elements a value has, and their factor.
    arguments: dict[Value, tuple[Node, float]]


class _LostError(Exception):
    """A value is missing because of a refusal that has been noted."""


class NodeImporter:
    """The caller gives each placeholder its value in `values` or in `constants`."""

    def __init__(
        self,
        target: Target,
        symbols: Symbols,
        constants: Constants,
        module_types: Mapping[str, str],
    ) -> None:
        self._target, self._symbols, self._constants = target, symbols, constants
        self._module_types = module_types
        self.values: dict[Node, Any] = {}
        self.ops: dict[str, Emitted] = {}
        # The first node whose result has the elements of each value.
        self.makers: dict[Value, Node] = {}
        self._origins: dict[Node, Origin] = {}
        self._refusals, self._lost = Refusals(), set[Node]()

    def import_graph(self, module: GraphModule, nodes: Sequence[Node]) -> None:
        self._origins |= find_origins(module.graph)
        self._import_nodes(module, nodes)
        self._refusals.check()

    def import_region(self, holder: Node, arguments: Sequence[Any]) -> list[Any]:
        module = self._constants.values[holder]
        if writes_to_arguments(module.graph):
            raise Error("one of its functions writes to a tensor from outside; return a new one")
        parameters = module.graph.find_nodes(op="placeholder")
        for parameter, argument in zip(parameters, arguments, strict=True):
            self._bind(parameter, argument)
        caller = self._origins[next(iter(holder.users))]
        self._origins |= find_origins(module.graph, partial(self._guess_module, caller))
        outputs = pytree.tree_leaves(module.graph.output_node().args)
        self._import_nodes(module, find_needed_nodes(module.graph, outputs, self._symbols))
        results = list(map(self.get, outputs))
        for node in module.graph.nodes:
            self.values.pop(node, None)
            self._constants.forget(node)
        return results

    def _bind(self, parameter: Node, argument: Any) -> None:
        """A constant stays one, so that a layer within the region has its weight at hand."""
        if isinstance(argument, Node) and argument in self._constants.values:
            self._constants.pass_on(argument, parameter)
        elif isinstance(argument, Value) and isinstance(parameter.meta.get("val"), SYMBOLIC):
            size = self._constants.values[parameter] = self._symbols.resolve(parameter.meta["val"])
            self._make_builder(None).set_size(size, argument, again=True)
        elif isinstance(argument, Node | Value):
            self.values[parameter] = self.get(argument)
        else:
            self._constants.values[parameter] = argument

    def _guess_module(self, caller: Origin, node: Node) -> tuple[str, str]:
        """Export does not say which module a region calls, but a weight belongs to one."""
        path = self._constants.find_layer(node, self._module_types)
        return (path, self._module_types[path]) if path else (caller.module, caller.type)

    def _import_nodes(self, module: GraphModule, nodes: Sequence[Node]) -> None:
        for node in module.graph.find_nodes(op="get_attr"):
            self._constants.values[node] = operator.attrgetter(node.target)(module)
        for node in nodes:
            if not dequantizes_bytes(node):
                self._constants.fold(node, self._symbols)
            if node in self._constants.values:
                continue
            try:
                if not self._lost.isdisjoint(node.all_input_nodes):
                    raise _LostError
                self._import_node(node)
                if self._symbols.find_unset(node.meta.get("val")):
                    raise Error("a size of its result depends on the data")
            except Exception as error:
                if not isinstance(error, _LostError):
                    self._refusals.add(node, error)
                self._stand_in(node)

    def _stand_in(self, node: Node) -> None:
        """An input takes the place of the result, so that the ops after it are tried too."""
        self._symbols.unset -= self._symbols.find_unset(node.meta.get("val"))
        self._lost.add(node)
        with suppress(Error):
            if isinstance(like := self._symbols.resolve(node.meta.get("val")), Like):
                self.values[node] = add_input(self._target.builder, like, "")
                self._lost.remove(node)

    def get(self, argument: Any, reader: str | None = None) -> Any:
        """A constant enters the graph at its first use, so unused ones never do."""
        if not isinstance(node := argument, Node):
            return argument
        if node in self._lost:
            raise _LostError
        if getattr(node.target, "overloadpacket", None) in _TRANSPOSES and node not in self.values:
            # The passes tell a linear layer by its transposed weight, and need no copy of it.
            self._import_node(node, reader)
        if node not in self.values:
            if node not in self._constants.values:
                raise UnknownOp
            name = self._constants.sources.get(node, node.name)
            tensor = self._constants.values[node]
            if isinstance(tensor, int | float | Size):
                return tensor
            try:
                if not isinstance(tensor, torch.Tensor):
                    raise Error("only tensors are supported")
                self.values[node] = as_value(tensor, lambda x: self._target.add_constant(x, name))
            except Error as error:
                raise Error(f"'{name}': {error}") from None

        value = self.values[node]
        is_read = reader is not None and isinstance(value, Value)
        if is_read and (owner := self._constants.find_other_owner(node, str(reader))):
            origin = Origin(
                self._constants.sources[node], owner, self._module_types.get(owner, ""), "", 0
            )
            return replace(value, id=self._target.builder.set_owner(value.id, origin))
        return value

    def _make_builder(self, node: Node | None, results: Sequence[Like] = ()) -> Builder:
        origin = self._origins[node] if node else Origin("", "", "", "", 0)
        likes = results or [Like((), torch.float32)]
        return Builder(self._target.builder, self._symbols, origin, likes)

    def _import_item(self, builder: Builder, tensor: Value, example: Any) -> Any:
        """A float stays a tensor, and any other number becomes a symbol."""
        scalar = builder.reshape(tensor, ())
        if isinstance(example, torch.SymFloat):
            return scalar
        number, unset = self._symbols.resolve(example), self._symbols.find_unset(example)
        is_truth = isinstance(example, torch.SymBool) and unset
        builder.set_size(self._symbols.make(unset.pop()) if is_truth else number, scalar)
        return number

    def _emit(
        self,
        node: Node,
        read: dict[Value, tuple[Node, float]],
        target: Any,
        arguments: dict[str, Any],
        example: Any,
    ) -> Any:
        """Converts `node` itself, or one op of its decomposition."""
        results = self._symbols.resolve(example)
        results = results if isinstance(results, tuple | list) else [results]
        if not isinstance(results[0], Like):
            raise Error("a number that depends on the data is not supported")
        results = get_stored_results(node, results)
        builder = self._make_builder(node, get_computed_types(target, results))
        if example is node.meta["val"]:
            builder.needs_all_results = any(x.users and x.args[1:] != (0,) for x in node.users)
        if not _reads_constants(node, target):
            to_value = partial(as_value, add=builder.constant)
            arguments = pytree.tree_map_only(torch.Tensor, to_value, arguments)
        result = convert(builder, target, arguments, results)

        for value, (first, factor) in builder.sources.items():
            if first in read:
                read[value] = read[first][0], factor
        self.ops |= {layer.name: Emitted(layer, node, read) for layer in builder.layers}
        is_whole = example is node.meta["val"] and isinstance(example, torch.Tensor)
        if is_whole and isinstance(result, Value):
            self.makers.setdefault(result, node)
            if result in builder.sources and result not in read:
                self.makers.setdefault(builder.sources[result][0], node)
        return result

    def _import_node(self, node: Node, reader: str | None = None) -> None:
        example = node.meta.get("val")
        if node.target in _ASSERTIONS:
            message = str((*node.args, "an assertion fails")[1])
            self._make_builder(node).check(self.get(node.args[0]), message)
        elif node.target in ITEMS:
            tensor = self.get(node.args[0])
            self.values[node] = self._import_item(self._make_builder(node), tensor, example)
        elif isinstance(node.target, HigherOrderOperator) and str(node.target) in CONTROL_FLOW:
            builder, results = self._make_builder(node), self._symbols.resolve(example)
            self.values[node] = CONTROL_FLOW[str(node.target)](builder, self, results, *node.args)
        else:
            self._import_op(node, self._origins[node].module if reader is None else reader)

    def _import_op(self, node: Node, reader: str) -> None:
        read: dict[Value, tuple[Node, float]] = {}

        def get(argument: Node) -> Any:
            if _reads_constants(node, node.target) and argument in self._constants.values:
                return self._constants.values[argument]
            value = self.get(argument, reader)
            if isinstance(value, Value):
                read[value] = argument, 1
                value = replace(value, source_dtype=getattr(argument.meta["val"], "dtype", None))
            return value

        emit = partial(self._emit, node, read)
        refusal: Error = UnknownOp()
        if find_converter(node.target) is not None:
            arguments: Any = torch.fx.map_arg(bind_arguments(node), get)
            try:
                self.values[node] = emit(node.target, dict(arguments), node.meta.get("val"))
                return
            except Unsupported as error:
                refusal = error
        try:
            result = self.values[node] = decompose(node, get, emit, self._symbols)
        except UnknownOp:
            raise refusal from None
        if isinstance(result, Value):
            self.makers.setdefault(result, node)


def _reads_constants(node: Node, target: Any) -> bool:
    return is_qdq(node) or find_converter(target) in READ_CONSTANTS
