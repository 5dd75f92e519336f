"""Adds the numbers that primitives take, which may depend on the dynamic sizes."""

from functools import reduce
from typing import NamedTuple

from qopt._native import GraphBuilder
from qopt.frontends.torch.affine import is_truth
from qopt.frontends.torch.sizes import Dim, Size, to_affine
from qopt.runtime import Error

# By the name of SymPy's function.
_FLOAT_OPS = {
    "Add": "arith.addf",
    "Mul": "arith.mulf",
    "IntTrueDiv": "arith.divf",
    "FloatTrueDiv": "arith.divf",
    "Pow": "math.powf",
    "FloatPow": "math.powf",
    "Max": "arith.maximumf",
    "Min": "arith.minimumf",
}


class Scalar(NamedTuple):
    id: int


class Scalars:
    """As in Python, a number is computed in 64 bits."""

    def __init__(self, graph: GraphBuilder) -> None:
        self._graph = graph

    def _op(self, name: str, *operands: Scalar, type: str = "f64") -> Scalar:
        ids = [operand.id for operand in operands]
        return Scalar(*self._graph.add_op(name, ids, {}, [(None, type)], None))

    def index(self, size: Dim) -> Scalar:
        return Scalar(self._graph.add_size(to_affine(size)))

    def integer(self, value: Dim) -> Scalar:
        if not isinstance(value, Size):
            return Scalar(self._graph.add_integer(int(value)))
        if value.expression.is_integer or is_truth(value.expression):
            return self._op("arith.index_cast", self.index(value), type="i64")
        return self._op("arith.fptosi", self.double(value), type="i64")

    def double(self, value: float | Size) -> Scalar:
        if not isinstance(value, Size):
            return Scalar(self._graph.add_double(float(value)))
        expression, name = value.expression, type(value.expression).__name__
        if expression.is_integer or is_truth(expression):
            return self._op("arith.sitofp", self.integer(value))
        parts = [self.double(value.symbols.make(x)) for x in expression.args]
        if name in _FLOAT_OPS:
            return reduce(lambda x, y: self._op(_FLOAT_OPS[name], x, y), parts)
        if name in ("OpaqueUnaryFn_sqrt", "OpaqueUnaryFn_log"):
            return self._op(f"math.{name.partition('_')[2]}", *parts)
        if name == "ToFloat":
            return parts[0]
        raise Error(f"the dynamic number {expression} is not supported")

    def maximum(self, x: Scalar, y: Scalar) -> Scalar:
        return self._op("arith.maximumf", x, y)
