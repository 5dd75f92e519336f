"""Adds values and ops to the graph that C++ holds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from qopt._native import GraphBuilder
from qopt.frontends.torch.converters.scalars import Scalar, Scalars
from qopt.frontends.torch.origins import Origin
from qopt.frontends.torch.sizes import (
    Dim,
    Like,
    Shape,
    Size,
    Symbols,
    broadcast,
    is_static,
    to_affine,
)
from qopt.frontends.torch.values import Value, get_stored_type, tensor_type
from qopt.runtime import Error
from qopt.runtime.torch_tensors import describe_dtype

Attribute = bool | int | float | str | Sequence[int] | Sequence[float] | tuple[str, int, int]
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
    id = graph.add_input(tensor_type(like.shape, dtype), name, describe_dtype(dtype))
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


def _get_ids(values: Sequence[Value]) -> list[int]:
    return [value.id for value in values]


def _wrap(ids: Sequence[int], likes: Sequence[Like | Value]) -> list[Value]:
    return [Value(id, like.shape, like.dtype) for id, like in zip(ids, likes, strict=True)]


def _check_static(attributes: dict[str, Attribute]) -> None:
    for value in attributes.values():
        for number in value if isinstance(value, Sequence) else [value]:
            if not isinstance(number, str):
                float(number)  # A dynamic number raises `Unsupported`.


class Builder:
    """Emits the ops for one node of the exported graph, whose results are like `results`."""

    def __init__(
        self, graph: GraphBuilder, symbols: Symbols, origin: Origin, results: Sequence[Like]
    ) -> None:
        self._graph = graph
        self.symbols = symbols
        # Whether the model reads any result but the first.
        self.needs_all_results = True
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
        role: str | None = None,
        **attributes: Attribute,
    ) -> Value:
        """Adds a layer, by default with the node's shape. A helper's name ends in its kind."""
        present = [operand for operand in operands if operand is not None]
        shape = self.shape if shape is None else tuple(shape)
        dtype = present[0].dtype
        if kind not in _EXACT_KINDS and not dtype.is_floating_point:
            raise Error(f"it is supported only for floats, not for {describe_dtype(dtype)}")
        _check_static(attributes)
        origin = self._name(kind if is_helper else role)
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

    def recurrent_op(
        self,
        kind: str,
        operands: Sequence[Value],
        shapes: Sequence[Shape],
        role: str | None,
        attributes: dict[str, Attribute],
    ) -> tuple[str, list[Value]]:
        """Adds an op with several results of floats. Returns its name too."""
        origin, types = self._name(role), [tensor_type(x, torch.float32) for x in shapes]
        ids = self._graph.add_op(f"nn.{kind}", _get_ids(operands), attributes, types, origin)
        return origin.name, [Value(*x, torch.float32) for x in zip(ids, shapes, strict=True)]

    def branch(
        self, condition: Value, results: Sequence[Like], *sides: Callable[[], Sequence[Value]]
    ) -> list[Value]:
        """The first of two `sides` runs if `condition` holds."""
        types = [tensor_type(like.shape, like.dtype) for like in results]
        self._graph.begin_if(self._as_condition(condition).id, types)
        ids = [self._graph.end_region(_get_ids(side())) for side in sides][-1]
        return _wrap(ids, results)

    def repeat(
        self, count: Dim, carried: Sequence[Value], body: Callable[..., Sequence[Value]]
    ) -> list[Value]:
        """`body` gets the number of the iteration, and then what is carried."""
        number, *ids = self._graph.begin_for(to_affine(count), _get_ids(carried))
        results = body(Value(number, (), torch.int64), *_wrap(ids, carried))
        return _wrap(self._graph.end_region(_get_ids(results)), carried)

    def repeat_while(
        self,
        carried: Sequence[Value],
        test: Callable[..., Value],
        body: Callable[..., Sequence[Value]],
    ) -> list[Value]:
        goes_on = test(*_wrap(self._graph.begin_while(_get_ids(carried)), carried))
        ids = self._graph.end_region([self._as_condition(goes_on).id])
        return _wrap(self._graph.end_region(_get_ids(body(*_wrap(ids, carried)))), carried)

    def _as_condition(self, value: Value) -> Value:
        return self.convert(self.reshape(value, ()), torch.bool)

    def set_size(self, size: Dim, count: Value, again: bool = False) -> None:
        """Gives a symbol its value. Any other size, and a symbol that has one, must equal it."""
        count, symbol = self.convert(count, torch.int64), getattr(size, "expression", None)
        if self.symbols.is_unset(size) or again:
            self.symbols.unset.discard(symbol)
            self._graph.set_size(self._origin.name, self.symbols.indices[symbol], count.id)
            return
        known = self.filled(size, (), torch.int64)
        is_equal = self.primitive("eq", count, known, shape=(), dtype=torch.bool, is_helper=True)
        self.check(is_equal, "a size that depends on the data is not the one that the model needs")

    def quant_op(
        self, name: str, operands: Sequence[Value], results: Sequence[Like], **attributes: Attribute
    ) -> list[Value]:
        """Adds an op of `quant_pattern`."""
        types = [tensor_type(like.shape, like.dtype) for like in results]
        ids = [operand.id for operand in operands]
        ids = self._graph.add_op(f"quant_pattern.{name}", ids, attributes, types, None)
        return _wrap(ids, results)

    def reshape(self, value: Value, shape: Sequence[Dim]) -> Value:
        """A helper that is left out where it would change nothing."""
        if value.shape == tuple(shape):
            return value
        return self._derive(self.op("reshape", value, shape=shape, is_helper=True), value)

    def permute(self, value: Value, order: Sequence[int]) -> Value:
        """A helper that is left out where it would change nothing."""
        if list(order) == sorted(order):
            return value
        shape = [value.shape[dim] for dim in order]
        return self.op("permute", value, shape=shape, is_helper=True, permutation=order)

    def slice(self, value: Value, dim: int, start: int, size: Dim) -> Value:
        """A helper."""
        shape, offsets, strides = list(value.shape), [0] * value.rank, [1] * value.rank
        shape[dim], offsets[dim] = size, start
        return self.op(
            "slice", value, shape=shape, is_helper=True, offsets=offsets, strides=strides
        )

    def combine(self, kind: str, x: Value, y: Value) -> Value:
        """A helper for arithmetic."""
        return self.op(kind, x, y, shape=broadcast(x.shape, y.shape), is_helper=True)

    def take(self, table: Value, places: Value) -> Value:
        """A helper that reads along the first dimension, at places that are within it."""
        shape = places.shape + table.shape[1:]
        return self.primitive(
            "index", table, places, shape=shape, dtype=table.dtype, is_helper=True, axes=[0]
        )

    def put(self, table: Value, places: Value, rows: Value) -> Value:
        """A helper that writes where `take` reads."""
        shape, dtype = table.shape, table.dtype
        return self.primitive(
            "index_put", table, rows, places, shape=shape, dtype=dtype, is_helper=True, axes=[0]
        )

    def restate(self, value: Value, shape: Shape) -> Value:
        """A helper that writes the same sizes in other symbols."""
        if value.shape == shape:
            return value
        numbers = map(self.scalars.index, [0] * value.rank + [1] * value.rank)
        return self.primitive(
            "dynamic_slice", value, *numbers, shape=shape, dtype=value.dtype, is_helper=True
        )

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
            return self.fill(value, shape, kind)
        if not kind.is_floating_point and not -(2**63) <= value < 2**63:
            raise Error(f"{value} does not fit 64 bits")
        exact = torch.float64 if kind.is_floating_point else torch.int64
        if kind == torch.bool:
            value = bool(value)
        if not is_static(shape):
            return self.fill(torch.tensor(value, dtype=exact).to(kind).item(), shape, kind)
        return self.constant(torch.full(tuple(shape), value, dtype=exact).to(kind))

    def fill(self, value: float | Size, shape: Sequence[Dim], dtype: torch.dtype) -> Value:
        """As `filled`, but never a constant."""
        if isinstance(value, Size) and dtype == torch.bool:
            return self.convert(self.fill(value, shape, torch.float32), dtype)
        number = (self.scalars.double if dtype.is_floating_point else self.scalars.integer)(value)
        return self.primitive("fill", number, shape=shape, dtype=dtype, is_helper=True)

    def convert(self, value: Operand, dtype: torch.dtype) -> Value:
        """A tensor or a number, in `dtype`."""
        if not isinstance(value, Value):
            return self.filled(value, (), dtype)
        if value.dtype == dtype:
            return value
        return self._derive(self.cast(value, value.shape, dtype, is_helper=True), value)

    def cast(self, value: Value, shape: Shape, dtype: torch.dtype, is_helper: bool) -> Value:
        # The graph's bytes have a sign, so a float above 127 would not fit.
        if dtype == torch.uint8 and value.dtype.is_floating_point:
            value = self.convert(value, torch.int32)
        flags = {"boolean": dtype == torch.bool, "is_unsigned": value.dtype == torch.uint8}
        return self.primitive(
            "convert", value, shape=shape, dtype=dtype, is_helper=is_helper, **flags
        )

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
