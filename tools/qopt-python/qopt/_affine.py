"""Writes PyTorch's symbolic sizes as MLIR's affine expressions."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import sympy
from torch.utils._sympy.value_ranges import bound_sympy

from qopt._native import Error

_MAX_DENOMINATOR = 2**20
_ROUNDINGS = ("TruncToInt", "FloorToInt", "CeilToInt", "RoundToInt", "floor", "ceiling")


def _sign(x: str) -> str:
    """-1 where `x` is negative, and else 0. Affine expressions have no other way to choose."""
    return f"(({x}) floordiv {2**40})"


def _is_zero(x: str) -> str:
    return f"(1 + {_sign(x)} + {_sign(f'0 - ({x})')})"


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


class _Writer:
    """`indices` numbers the symbols, and `ranges` bounds them."""

    def __init__(self, indices: Mapping[Any, int], ranges: Mapping[Any, Any]) -> None:
        self._indices, self._ranges = indices, dict(ranges)

    def _get_least(self, size: Any) -> Any:
        return bound_sympy(size, self._ranges).lower

    def operand(self, size: Any) -> str:
        return f"({self.size(size)})"

    def size(self, size: Any) -> str:
        name = type(size).__name__
        if size.is_Integer:
            return str(size)
        if size in self._indices:
            return f"s{self._indices[size]}"
        if size.is_Add:
            return " + ".join(map(self.operand, size.as_ordered_terms()))
        if size.is_Mul:
            return " * ".join(map(self.operand, size.args))
        if name in ("Pow", "PowByNatural") and size.args[1] in range(1, 9):
            return " * ".join([self.operand(size.args[0])] * int(size.args[1]))
        if name in ("FloorDiv", "CleanDiv", "Mod", "PythonMod"):
            x, y = size.args
            if y.is_negative:  # MLIR divides only by positive numbers.
                quotient = f"({self.operand(-x)} floordiv {self.operand(-y)})"
                rest = f"{self.operand(x)} - {quotient} * {self.operand(y)}"
                return quotient if name.endswith("Div") else rest
            return (" floordiv " if name.endswith("Div") else " mod ").join(
                map(self.operand, (x, y))
            )
        if name in _ROUNDINGS:
            return self._round(name, *_as_fraction(size.args[0]))
        if name == "Abs":
            x = self.operand(size.args[0])
            return f"{x} + 2 * {x} * {_sign(x)}"
        if name in ("Min", "Max"):

            def choose(x: str, y: str) -> str:
                gap = f"({x} - {y})" if name == "Max" else f"({y} - {x})"
                return f"({x} + ({x} - {y}) * {_sign(gap)})"

            return reduce(choose, map(self.operand, size.args))
        raise Error(f"the dynamic size {size} is not supported")

    def _round(self, name: str, numerator: Any, denominator: Any) -> str:
        x, y = self.operand(numerator), self.operand(denominator)
        if name in ("CeilToInt", "ceiling"):
            return f"{x} ceildiv {y}"
        if name == "RoundToInt":  # A tie goes to the even number.
            up = f"((2 * {x} + {y}) floordiv (2 * {y}))"
            return f"{up} - ({up} mod 2) * {_is_zero(f'(2 * {x} + {y}) mod (2 * {y})')}"
        if name == "TruncToInt" and self._get_least(numerator) < 0:
            return f"({x} - ({y} - 1) * {_sign(x)}) floordiv {y}"
        return f"{x} floordiv {y}"

    def _gap(self, greater: Any, lesser: Any) -> str:
        """A whole number with the sign of the difference."""
        if (greater - lesser).is_integer:
            return self.size(greater - lesser)
        numerator, denominator = _as_fraction(greater - lesser)
        is_positive = self._get_least(denominator) > 0
        return self.size(numerator if is_positive else numerator * denominator)

    def _slack(self, guard: Any) -> str:
        if not isinstance(guard, sympy.Ge | sympy.Gt | sympy.Le | sympy.Lt):
            raise Error(f"the condition {guard} is not supported")
        return self._gap(guard.gts, guard.lts) + " - 1" * isinstance(guard, sympy.Gt | sympy.Lt)

    def _truth(self, guard: Any) -> str:
        """1 where `guard` holds, and else 0."""
        if isinstance(guard, sympy.And):
            return " * ".join(f"({self._truth(part)})" for part in guard.args)
        if isinstance(guard, sympy.Or):
            return "1 - " + " * ".join(f"(1 - ({self._truth(part)}))" for part in guard.args)
        if isinstance(guard, sympy.Not):
            return f"1 - ({self._truth(guard.args[0])})"
        if isinstance(guard, sympy.Eq | sympy.Ne):
            return "1 - " * isinstance(guard, sympy.Ne) + _is_zero(self._gap(*guard.args))
        return f"1 + {_sign(self._slack(guard))}"

    def condition(self, guard: Any) -> str:
        if isinstance(guard, sympy.Eq):
            return f"{self._gap(*guard.args)} == 0"
        if isinstance(guard, sympy.And | sympy.Or | sympy.Not | sympy.Ne):
            return f"{self._truth(guard)} - 1 == 0"
        return f"{self._slack(guard)} >= 0"


def write_expression(size: Any, indices: Mapping[Any, int], ranges: Mapping[Any, Any]) -> str:
    return _Writer(indices, ranges).size(size)


def write_condition(guard: Any, indices: Mapping[Any, int], ranges: Mapping[Any, Any]) -> str:
    return _Writer(indices, ranges).condition(guard)
