"""Adds values and ops to the graph that C++ holds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from qopt._native import Error, Graph
from qopt._origins import Origin
from qopt._scalars import Loops, Scalar, write_generic, write_loops
from qopt._sizes import Dim, Like, Shape, Size, is_static
from qopt._values import Value, describe_dtype, get_stored_type, tensor_type

Attribute = bool | int | float | Sequence[int] | Sequence[float]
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
}


class Layer(NamedTuple):
    """An op that a builder has emitted, under the name that the report gives it."""

    name: str
    kind: str
    operands: Sequence[Value]
    result: Value


def add_input(graph: Graph, like: Like, name: str) -> Value:
    dtype = get_stored_type(like)
    id = graph.add_input(tensor_type(like.shape, dtype), name, dtype == torch.bool)
    return Value(id, like.shape, dtype)


def _store(tensor: torch.Tensor) -> torch.Tensor:
    is_dense = tensor.is_cpu and tensor.layout == torch.strided
    return tensor.detach().to(get_stored_type(Like((), tensor.dtype, is_dense))).contiguous()


def add_constant(graph: Graph, tensor: torch.Tensor, name: str, borrows: bool = False) -> Value:
    """With `borrows`, the graph reads the tensor's own memory for as long as it lives."""
    stored = _store(tensor)
    type, data = tensor_type(stored.shape, stored.dtype), stored.numpy(force=True)
    return Value(graph.add_constant(type, data, name, borrows), tuple(stored.shape), stored.dtype)


def add_state(graph: Graph, initial: torch.Tensor, name: str) -> Value:
    stored = _store(initial)
    data = stored.numpy(force=True).ravel()
    data = data if data.view("uint8").any() else data[:0]
    id = graph.add_state(tensor_type(stored.shape, stored.dtype), data, name)
    return Value(id, tuple(stored.shape), stored.dtype)


class Builder:
    """Emits the ops for one node of the exported graph, whose results are like `results`."""

    def __init__(self, graph: Graph, origin: Origin, results: Sequence[Like]) -> None:
        self._graph = graph
        self._origin = origin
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
        """Adds an `nn` op, by default with the node's shape. A helper gets a name of its own."""
        present = [operand for operand in operands if operand is not None]
        shape = self.shape if shape is None else tuple(shape)
        dtype = present[0].dtype
        if kind not in _EXACT_KINDS and not dtype.is_floating_point:
            raise Error(f"it is supported only for floats, not for {describe_dtype(dtype)}")
        for value in attributes.values():
            for number in value if isinstance(value, Sequence) else [value]:
                float(number)  # It must not be dynamic.
        origin = self._name(kind if is_helper else None)
        ids = [operand.id for operand in present]
        id = self._graph.add_op(f"nn.{kind}", ids, attributes, tensor_type(shape, dtype), origin)
        self.layers.append(Layer(origin.name, kind, present, Value(id, shape, dtype)))
        return self.layers[-1].result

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
        if isinstance(value, Size) or not is_static(shape):
            return self.generic([], lambda s: s.number(value, kind), (), shape, True, kind)
        if not kind.is_floating_point and not -(2**63) <= value < 2**63:
            raise Error(f"{value} does not fit 64 bits")
        exact = torch.float64 if kind.is_floating_point else torch.int64
        return self.constant(torch.full(tuple(shape), value, dtype=exact).to(kind))

    def promote(self, value: Operand) -> Value:
        """A tensor or a number, in the node's type."""
        if not isinstance(value, Value):
            return self.filled(value)
        if value.dtype == self.dtype:
            return value
        return self._derive(
            self.generic([value], lambda _, x: x, shape=value.shape, is_helper=True), value
        )

    def check_indices(self, indices: Value, table: Value, dim: int, wraps: bool = False) -> None:
        """They must lie within a dimension of `table`."""
        self._graph.check_indices(self._origin.name, indices.id, table.id, dim, wraps)

    def check(self, tested: Value, message: str) -> None:
        """A run fails with `message` if an element is 0."""
        truth = self.generic(
            [tested], lambda s, x: s.cast(x, torch.bool), (), tested.shape, True, torch.float32
        )
        self._graph.check_holds(self._origin.name, truth.id, message)

    def inline(self, function: str, *operands: Value) -> int:
        """Adds the ops of a function in MLIR's text. Its results have ids from the one returned."""
        return self._graph.add_function(function, [x.id for x in operands], None)

    def _add_host_op(
        self, text: str, operands: Sequence[Operand], like: Like, is_helper: bool
    ) -> Value:
        values = [operand for operand in operands if isinstance(operand, Value)]
        origin = None if is_helper else self._name(None)
        id = self._graph.add_function(text, [x.id for x in values], origin)
        added = Value(id, like.shape, like.dtype)
        if origin:
            self.layers.append(Layer(origin.name, origin.call, values, added))
        return added

    def generic(
        self,
        operands: Sequence[Operand],
        compute: Callable[..., Scalar],
        tables: Sequence[Value] = (),
        shape: Sequence[Dim] | None = None,
        is_helper: bool = False,
        dtype: torch.dtype | None = None,
    ) -> Value:
        """Adds a `linalg.generic` for the host, by default with a result like the node's.

        `compute` gets a `Body`, and an element of each operand; those broadcast, and numbers stay
        as they are. It may look up any element of the `tables`. A helper has no row in the report.
        """
        like = Like(self.shape if shape is None else tuple(shape), dtype or self.dtype)
        if 0 in like.shape and is_static(like.shape):
            return self.filled(0, like.shape, like.dtype)
        text = write_generic(operands, tables, compute, like.shape, like.dtype)
        return self._add_host_op(text, [*operands, *tables], like, is_helper)

    def reduce(
        self,
        operands: Sequence[Value],
        axes: Sequence[int],
        initial: float,
        combine: Callable[..., Scalar],
        dtype: torch.dtype,
    ) -> Value:
        """Like `generic`, but `combine` also gets the result so far. The axes stay, with size 1."""
        shape = tuple(1 if d in axes else n for d, n in enumerate(operands[0].shape))
        if 0 in operands[0].shape:
            return self.filled(initial, shape, dtype)
        text = write_generic(operands, (), combine, shape, dtype, initial)
        return self._add_host_op(text, operands, Like(shape, dtype), is_helper=False)

    def update(self, base: Value, tables: Sequence[Value], build: Callable[[Loops], None]) -> Value:
        """`base` after the loops that `build` writes. They work in place where that is safe."""
        if any(0 in value.shape for value in (base, *tables)):
            return base
        text, like = write_loops(base, tables, build), Like(base.shape, base.dtype)
        return self._add_host_op(text, [base, *tables], like, is_helper=False)
