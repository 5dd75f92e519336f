"""Adds values and ops to the graph that C++ holds."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from qopt._native import Error, Graph
from qopt._origins import Origin

_ELEMENT_TYPES = {torch.float32: "f32", torch.int8: "i8", torch.int32: "i32", torch.int64: "i64"}

Attribute = bool | int | float | Sequence[int]


@dataclass(frozen=True)
class Value:
    """A tensor in the graph."""

    id: int
    shape: tuple[int, ...]
    dtype: torch.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)


def describe_dtype(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _get_type(tensor: torch.Tensor) -> tuple[str, tuple[int, ...]]:
    if tensor.dtype not in _ELEMENT_TYPES:
        remedy = "; convert it with .float()" if tensor.dtype.is_floating_point else ""
        raise Error(f"type {describe_dtype(tensor.dtype)} is not supported{remedy}")
    if tensor.device.type != "cpu" or tensor.layout != torch.strided:
        raise Error("only dense tensors on the CPU are supported")
    if not all(isinstance(size, int) for size in tensor.shape):
        raise Error(f"shape {list(tensor.shape)} is dynamic, which is not supported")
    return _ELEMENT_TYPES[tensor.dtype], tuple(tensor.shape)


def add_input(graph: Graph, like: torch.Tensor, name: str) -> Value:
    element, shape = _get_type(like)
    return Value(graph.add_input(element, shape, name), shape, like.dtype)


def add_constant(graph: Graph, tensor: torch.Tensor, name: str) -> Value:
    element, shape = _get_type(tensor)
    data = tensor.contiguous().numpy(force=True)
    return Value(graph.add_constant(element, shape, data, name), shape, tensor.dtype)


class Builder:
    """Emits the ops for one node of the exported graph, whose result is like `result`."""

    def __init__(self, graph: Graph, origin: Origin, result: torch.Tensor) -> None:
        self._graph = graph
        self._origin = origin
        self._element, self.shape = _get_type(result)
        self.dtype = result.dtype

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
        for operand in present:
            if operand.dtype != self.dtype:
                raise Error(
                    f"converting {describe_dtype(operand.dtype)} to "
                    f"{describe_dtype(self.dtype)} is not supported"
                )
        shape = self.shape if shape is None else tuple(shape)
        origin = self._origin
        if is_helper:
            origin = origin._replace(name=f"{origin.name}.{kind}")
        ids = [operand.id for operand in present]
        result = self._graph.add_op(f"nn.{kind}", ids, attributes, self._element, shape, origin)
        return Value(result, shape, self.dtype)

    def filled(self, value: float, shape: Sequence[int] = ()) -> Value:
        """A constant of the node's type, which wraps around or overflows as in PyTorch."""
        if not self.dtype.is_floating_point and not -(2**63) <= value < 2**63:
            raise Error(f"{value} does not fit 64 bits")
        exact = torch.float64 if self.dtype.is_floating_point else torch.int64
        tensor = torch.full(tuple(shape), value, dtype=exact).to(self.dtype)
        return add_constant(self._graph, tensor, self._origin.name)
