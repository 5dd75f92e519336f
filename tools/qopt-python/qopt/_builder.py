"""Adds values and ops to the graph that C++ holds."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from qopt._native import Error, Graph
from qopt._origins import Origin
from qopt._scalars import Scalar, write_generic
from qopt._values import ELEMENT_TYPES, Value

Attribute = bool | int | float | Sequence[int] | Sequence[float]


# The ops that also take integers.
_EXACT_KINDS = {
    "add",
    "sub",
    "mul",
    "maximum",
    "minimum",
    "cat",
    "embedding",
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


def describe_dtype(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _get_type(tensor: torch.Tensor) -> tuple[str, tuple[int, ...]]:
    if tensor.dtype not in ELEMENT_TYPES:
        remedy = "; convert it with .float()" if tensor.dtype.is_floating_point else ""
        raise Error(f"type {describe_dtype(tensor.dtype)} is not supported{remedy}")
    if tensor.device.type != "cpu" or tensor.layout != torch.strided:
        raise Error("only dense tensors on the CPU are supported")
    return ELEMENT_TYPES[tensor.dtype], tuple(tensor.shape)


def add_input(graph: Graph, like: torch.Tensor, name: str) -> Value:
    element, shape = _get_type(like)
    return Value(graph.add_input(element, shape, name), shape, like.dtype)


def add_constant(graph: Graph, tensor: torch.Tensor, name: str) -> Value:
    element, shape = _get_type(tensor)
    data = tensor.contiguous().numpy(force=True)
    return Value(graph.add_constant(element, shape, data, name), shape, tensor.dtype)


class Builder:
    """Emits the ops for one node of the exported graph, whose results are like `results`."""

    def __init__(self, graph: Graph, origin: Origin, results: Sequence[torch.Tensor]) -> None:
        self._graph = graph
        self._origin = origin
        self._results = results
        self.shape = _get_type(results[0])[1]
        self.dtype = results[0].dtype
        self.layers: list[Layer] = []
        # For a helper's result: the value whose elements it has, and their factor.
        self.sources: dict[Value, tuple[Value, float]] = {}

    def shapes(self) -> list[tuple[int, ...]]:
        return [_get_type(result)[1] for result in self._results]

    def _name(self, helper: str | None) -> Origin:
        name = f"{self._origin.name}.{helper}" if helper else self._origin.name
        return self._origin._replace(name=self._graph.claim_name(name))

    def op(
        self,
        kind: str,
        *operands: Value | None,
        shape: Sequence[int] | None = None,
        is_helper: bool = False,
        **attributes: Attribute,
    ) -> Value:
        """Adds an `nn` op, by default with the node's shape. A helper gets a name of its own."""
        present = [operand for operand in operands if operand is not None]
        shape = self.shape if shape is None else tuple(shape)
        origin, dtype = self._name(kind if is_helper else None), present[0].dtype
        if kind not in _EXACT_KINDS and not dtype.is_floating_point:
            raise Error(f"it is supported only for floats, not for {describe_dtype(dtype)}")
        ids = [operand.id for operand in present]
        id = self._graph.add_op(f"nn.{kind}", ids, attributes, ELEMENT_TYPES[dtype], shape, origin)
        self.layers.append(Layer(origin.name, kind, present, Value(id, shape, dtype)))
        return self.layers[-1].result

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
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

    def filled(self, value: float, shape: Sequence[int] = ()) -> Value:
        """A constant of the node's type, which wraps around or overflows as in PyTorch."""
        if not self.dtype.is_floating_point and not -(2**63) <= value < 2**63:
            raise Error(f"{value} does not fit 64 bits")
        exact = torch.float64 if self.dtype.is_floating_point else torch.int64
        return self.constant(torch.full(tuple(shape), value, dtype=exact).to(self.dtype))

    def promote(self, value: Value | float) -> Value:
        """A tensor or a number, in the node's type."""
        if not isinstance(value, Value):
            return self.filled(value)
        if value.dtype == self.dtype:
            return value
        return self._derive(
            self.generic([value], lambda _, x: x, shape=value.shape, is_helper=True), value
        )

    def check_indices(self, indices: Value, least: int, greatest: int) -> None:
        self._graph.check_indices(self._origin.name, indices.id, least, greatest)

    def inline(self, function: str, *operands: Value) -> int:
        """Adds the ops of a function in MLIR's text. Its results have ids from the one returned."""
        return self._graph.add_function(function, [x.id for x in operands], None)

    def generic(
        self,
        operands: Sequence[Value | float],
        compute: Callable[..., Scalar],
        tables: Sequence[Value] = (),
        shape: Sequence[int] | None = None,
        is_helper: bool = False,
    ) -> Value:
        """Adds a `linalg.generic` for the host, with a result of the node's type.

        `compute` gets a `Body`, and an element of each operand; those broadcast, and numbers stay
        as they are. It may look up any element of the `tables`. A helper has no row in the report.
        """
        shape = self.shape if shape is None else tuple(shape)
        if math.prod(shape) == 0:
            return self.filled(0, shape)
        values = [operand for operand in (*operands, *tables) if isinstance(operand, Value)]
        text = write_generic(operands, tables, compute, shape, self.dtype)
        origin = None if is_helper else self._name(None)
        added = Value(
            self._graph.add_function(text, [x.id for x in values], origin), shape, self.dtype
        )
        if origin:
            self.layers.append(Layer(origin.name, origin.call, values, added))
        return added
