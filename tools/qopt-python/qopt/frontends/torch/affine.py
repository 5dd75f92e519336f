"""Turns PyTorch's symbolic sizes into MLIR's affine expressions."""

import math
from collections.abc import Mapping
from functools import reduce
from typing import Any

import sympy
from torch.utils._sympy.value_ranges import bound_sympy

from qopt.runtime import Error

_MAX_DENOMINATOR = 2**20
_ROUNDINGS = ("TruncToInt", "FloorToInt", "CeilToInt", "RoundToInt", "floor", "ceiling")


class Affine(tuple[Any, ...]):
    """An operation and its two operands, which C++ reads. The operators build more of them."""

    def __add__(self, other: Any) -> "Affine":
        return Affine(("add", self, other))

    def __mul__(self, other: Any) -> "Affine":
        return Affine(("mul", self, other))

    def __floordiv__(self, other: Any) -> "Affine":
        return Affine(("floordiv", self, other))

    def __mod__(self, other: Any) -> "Affine":
        return Affine(("mod", self, other))

    def __neg__(self) -> "Affine":
        return self * -1

    def __sub__(self, other: Any) -> "Affine":
        return self.__add__(-other)

    def __rsub__(self, other: Any) -> "Affine":
        return (-self).__add__(other)

    def __rfloordiv__(self, other: Any) -> "Affine":
        return Affine(("floordiv", other, self))

    def __rmod__(self, other: Any) -> "Affine":
        return Affine(("mod", other, self))

    __radd__, __rmul__ = __add__, __mul__


# A number or an `Affine`.
Expression = Any


def is_truth(expression: Any) -> bool:
    return bool(expression.is_Boolean or expression.is_Relational)


def _sign(x: Expression) -> Expression:
    """-1 where `x` is negative, and else 0. Affine expressions have no other way to choose."""
    return x // 2**40


def _is_zero(x: Expression) -> Expression:
    return 1 + _sign(x) + _sign(-x)


def _as_fraction(number: Any) -> tuple[Any, Any]:
    def make_exact(part: Any) -> Any:
        name = type(part).__name__
        if name in ("IntTrueDiv", "FloatTrueDiv"):
            return make_exact(part.args[0]) / make_exact(part.args[1])
        if name == "ToFloat":
            return part.args[0]
        if part.is_Float and sympy.Rational(part).q <= _MAX_DENOMINATOR:
            return sympy.Rational(part)
        return part.func(*map(make_exact, part.args)) if part.is_Add or part.is_Mul else part

    numerator, denominator = sympy.fraction(sympy.together(make_exact(number)))
    return numerator, denominator


class Translator:
    """`indices` numbers the symbols, and `ranges` bounds them."""

    def __init__(self, indices: Mapping[Any, int], ranges: Mapping[Any, Any]) -> None:
        self._indices, self._ranges = indices, ranges

    def _get_least(self, size: Any) -> Any:
        return bound_sympy(size, dict(self._ranges)).lower

    def size(self, size: Any) -> Expression:
        name = type(size).__name__
        if size.is_Integer:
            return int(size)
        if size in self._indices:
            return Affine(("symbol", self._indices[size], 0))
        if is_truth(size):
            return self._truth(size)
        if size.is_Add:
            return sum(map(self.size, size.as_ordered_terms()))
        if size.is_Mul:
            return math.prod(map(self.size, size.args))
        if name in ("Pow", "PowByNatural") and size.args[1] in range(1, 9):
            return math.prod([self.size(size.args[0])] * int(size.args[1]))
        if name in ("FloorDiv", "CleanDiv", "Mod", "PythonMod"):
            x, y = size.args
            if y.is_negative:  # MLIR divides only by positive numbers.
                quotient = self.size(-x) // self.size(-y)
                return quotient if name.endswith("Div") else self.size(x) - quotient * self.size(y)
            x, y = self.size(x), self.size(y)
            return x // y if name.endswith("Div") else x % y
        if name in _ROUNDINGS:
            return self._round(name, *_as_fraction(size.args[0]))
        if name == "Abs":
            x = self.size(size.args[0])
            return x + 2 * x * _sign(x)
        if name in ("Min", "Max"):

            def choose(x: Expression, y: Expression) -> Expression:
                return x + (x - y) * _sign(x - y if name == "Max" else y - x)

            return reduce(choose, map(self.size, size.args))
        raise Error(f"the dynamic size {size} is not supported")

    def _round(self, name: str, numerator: Any, denominator: Any) -> Expression:
        x, y = self.size(numerator), self.size(denominator)
        if name in ("CeilToInt", "ceiling"):
            return Affine(("ceildiv", x, y))
        if name == "RoundToInt":  # A tie goes to the even number.
            up = (2 * x + y) // (2 * y)
            return up - (up % 2) * _is_zero((2 * x + y) % (2 * y))
        if name == "TruncToInt" and self._get_least(numerator) < 0:
            return (x - (y - 1) * _sign(x)) // y
        return x // y

    def _gap(self, greater: Any, lesser: Any) -> Expression:
        """A whole number with the sign of the difference."""
        if (greater - lesser).is_integer:
            return self.size(greater - lesser)
        numerator, denominator = _as_fraction(greater - lesser)
        is_positive = self._get_least(denominator) > 0
        return self.size(numerator if is_positive else numerator * denominator)

    def _slack(self, guard: Any) -> Expression:
        if not isinstance(guard, sympy.Ge | sympy.Gt | sympy.Le | sympy.Lt):
            raise Error(f"the condition {guard} is not supported")
        return self._gap(guard.gts, guard.lts) - int(isinstance(guard, sympy.Gt | sympy.Lt))

    def _truth(self, guard: Any) -> Expression:
        """1 where `guard` holds, and else 0."""
        if isinstance(guard, sympy.And):
            return math.prod(map(self._truth, guard.args))
        if isinstance(guard, sympy.Or):
            return 1 - math.prod(1 - self._truth(part) for part in guard.args)
        if isinstance(guard, sympy.Not):
            return 1 - self._truth(guard.args[0])
        if isinstance(guard, sympy.Eq | sympy.Ne):
            are_equal = _is_zero(self._gap(*guard.args))
            return 1 - are_equal if isinstance(guard, sympy.Ne) else are_equal
        return 1 + _sign(self._slack(guard))

    def condition(self, guard: Any) -> tuple[Expression, bool]:
        """An expression, and whether it must be 0; else it must not be negative."""
        if isinstance(guard, sympy.Eq):
            return self._gap(*guard.args), True
        if isinstance(guard, sympy.And | sympy.Or | sympy.Not | sympy.Ne):
            return self._truth(guard) - 1, True
        return self._slack(guard), False
