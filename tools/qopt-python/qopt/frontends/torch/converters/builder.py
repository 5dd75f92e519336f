"""Adds values and ops to the graph that C++ holds."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from qopt._native import GraphBuilder
from qopt.frontends.torch.converters.scalars import Scalar, Scalars
from qopt.frontends.torch.origins import Origin
from qopt.frontends.torch.sizes import Dim, Like, Shape, Size, is_static
from qopt.frontends.torch.values import Value, get_stored_type, tensor_type
from qopt.runtime import Error
from qopt.runtime.torch_tensors import describe_dtype

Attribute = bool | int | float | Sequence[int] | Sequence[float] | tuple[str, int, int]
Operand = Value | Size | float

# The ops that also take integers.
_EXACT_KINDS = {
    "add",
    "sub",
    "mul",
    "maximum",
    "minimum",
    "cat",
    "embedding",
    "expand",
    "permute",
    "reshape",
    "slice",
    "sum",
}


class Layer(NamedTuple):
    """An op that a builder has emitted, under the name that the report gives it."""

    name: str
    kind: str
    operands: Sequence[Value]
    result: Value


def add_input(graph: GraphBuilder, like: Like, name: str) -> Value:
    dtype = get_stored_type(like)
    id = graph.add_input(tensor_type(like.shape, dtype), name, dtype == torch.bool)
    return Value(id, like.shape, dtype)


def _store(tensor: torch.Tensor) -> torch.Tensor:
    is_dense = tensor.is_cpu and tensor.layout == torch.strided
    return tensor.detach().to(get_stored_type(Like((), tensor.dtype, is_dense))).contiguous()


def add_constant(
    graph: GraphBuilder, tensor: torch.Tensor, name: str, borrows: bool = False
) -> Value:
    """With `borrows`, the graph reads the tensor's own memory for as long as it lives."""
    stored = _store(tensor)
    type, data = tensor_type(stored.shape, stored.dtype), stored.numpy(force=True)
    return Value(graph.add_constant(type, data, name, borrows), tuple(stored.shape), stored.dtype)


def add_state(graph: GraphBuilder, initial: torch.Tensor, name: str) -> Value:
    stored = _store(initial)
    data = stored.numpy(force=True).ravel()
    data = data if data.view("uint8").any() else data[:0]
    id = graph.add_state(tensor_type(stored.shape, stored.dtype), data, name)
    return Value(id, tuple(stored.shape), stored.dtype)


def _check_static(attributes: dict[str, Attribute]) -> None:
    for value in attributes.values():
        for number in value if isinstance(value, Sequence) else [value]:
            float(number)  # A dynamic number raises `Unsupported`.


class Builder:
    """Emits the ops for one node of the exported graph, whose results are like `results`."""

    def __init__(self, graph: GraphBuilder, origin: Origin, results: Sequence[Like]) -> None:
        self._graph = graph
        self._origin = origin
        self.scalars = Scalars(graph)
        # The function that the model called, which may decompose into the op at hand.
        self.call = origin.call
        self._results = results
        self.shape = results[0].shape
        self.dtype = get_stored_type(results[0])
        self.layers: list[Layer] = []
        # For a helper's result: the value whose elements it has, and their factor.
        self.sources: dict[Value, tuple[Value, float]] = {}

    def shapes(self) -> list[Shape]:
        return [result.shape for result in self._results]

    def _name(self, helper: str | None) -> Origin:
        name = f"{self._origin.name}.{helper}" if helper else self._origin.name
        return self._origin._replace(name=self._graph.claim_name(name))

    def op(
        self,
        kind: str,
        *operands: Value | None,
        shape: Sequence[Dim] | None = None,
        is_helper: bool = False,
        **attributes: Attribute,
    ) -> Value:
        """Adds a layer, by default with the node's shape. A helper gets a name of its own."""
        present = [operand for operand in operands if operand is not None]
        shape = self.shape if shape is None else tuple(shape)
        dtype = present[0].dtype
        if kind not in _EXACT_KINDS and not dtype.is_floating_point:
            raise Error(f"it is supported only for floats, not for {describe_dtype(dtype)}")
        _check_static(attributes)
        origin = self._name(kind if is_helper else None)
        ids, types = [operand.id for operand in present], [tensor_type(shape, dtype)]
        (id,) = self._graph.add_op(f"nn.{kind}", ids, attributes, types, origin)
        self.layers.append(Layer(origin.name, kind, present, Value(id, shape, dtype)))
        return self.layers[-1].result

    def primitive(
        self,
        kind: str,
        *operands: Value | Scalar,
        shape: Sequence[Dim] | None = None,
        dtype: torch.dtype | None = None,
        is_helper: bool = False,
        **attributes: Attribute,
    ) -> Value:
        """Adds a primitive, by default with a result like the node's. A helper has no name."""
        shape, dtype = self.shape if shape is None else tuple(shape), dtype or self.dtype
        if 0 in shape and is_static(shape):
            return self.filled(0, shape, dtype)
        _check_static(attributes)
        origin = None if is_helper else self._name(None)
        ids, types = [operand.id for operand in operands], [tensor_type(shape, dtype)]
        (id,) = self._graph.add_op(f"nn.{kind}", ids, attributes, types, origin)
        result = Value(id, shape, dtype)
        if origin:
            tensors = [operand for operand in operands if isinstance(operand, Value)]
            self.layers.append(Layer(origin.name, origin.call, tensors, result))
        return result

    def quant_op(
        self, name: str, operands: Sequence[Value], results: Sequence[Like], **attributes: Attribute
    ) -> list[Value]:
        """Adds an op of `quant_pattern`."""
        types = [tensor_type(like.shape, like.dtype) for like in results]
        ids = [operand.id for operand in operands]
        ids = self._graph.add_op(f"quant_pattern.{name}", ids, attributes, types, None)
        return [Value(id, like.shape, like.dtype) for id, like in zip(ids, results, strict=True)]

    def reshape(self, value: Value, shape: Sequence[Dim]) -> Value:
        """A helper that is left out where it would change nothing."""
        if value.shape == tuple(shape):
            return value
        return self._derive(self.op("reshape", value, shape=shape, is_helper=True), value)

    def scale(self, value: Value, factor: float) -> Value:
        product = self.op("mul", value, self.filled(factor), shape=value.shape, is_helper=True)
        return self._derive(product, value, factor)

    def _derive(self, result: Value, source: Value, factor: float = 1) -> Value:
        first, earlier = self.sources.get(source, (source, 1))
        self.sources[result] = first, earlier * factor
        return result

    def constant(self, tensor: torch.Tensor) -> Value:
        return add_constant(self._graph, tensor, self._origin.name)

    def filled(
        self, value: float | Size, shape: Sequence[Dim] = (), dtype: torch.dtype | None = None
    ) -> Value:
        """By default of the node's type, in which it wraps around or overflows as in PyTorch."""
        kind = dtype or self.dtype
        if isinstance(value, Size):
            return self._fill(value, shape, kind)
        if not kind.is_floating_point and not -(2**63) <= value < 2**63:
            raise Error(f"{value} does not fit 64 bits")
        exact = torch.float64 if kind.is_floating_point else torch.int64
        if kind == torch.bool:
            value = bool(value)
        if not is_static(shape):
            return self._fill(torch.tensor(value, dtype=exact).to(kind).item(), shape, kind)
        return self.constant(torch.full(tuple(shape), value, dtype=exact).to(kind))

    def _fill(self, value: float | Size, shape: Sequence[Dim], dtype: torch.dtype) -> Value:
        if isinstance(value, Size) and dtype == torch.bool:
            return self.convert(self._fill(value, shape, torch.float32), dtype)
        number = (self.scalars.double if dtype.is_floating_point else self.scalars.integer)(value)
        return self.primitive("fill", number, shape=shape, dtype=dtype, is_helper=True)

    def convert(self, value: Operand, dtype: torch.dtype) -> Value:
        """A tensor or a number, in `dtype`."""
        if not isinstance(value, Value):
            return self.filled(value, (), dtype)
        if value.dtype == dtype:
            return value
        is_test = dtype == torch.bool
        converted = self.primitive(
            "convert", value, shape=value.shape, dtype=dtype, is_helper=True, boolean=is_test
        )
        return self._derive(converted, value)

    def promote(self, value: Operand) -> Value:
        """A tensor or a number, in the node's type."""
        return self.convert(value, self.dtype)

    def check_indices(self, indices: Value, table: Value, dim: int, wraps: bool = False) -> None:
        """They must lie within a dimension of `table`."""
        self._graph.check_indices(self._origin.name, indices.id, table.id, dim, wraps)

    def check(self, tested: Value, message: str) -> None:
        """A run fails with `message` if an element is 0."""
        truth = self.convert(self.convert(tested, torch.bool), torch.float32)
        self._graph.check_holds(self._origin.name, truth.id, message)
