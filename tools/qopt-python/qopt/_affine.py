"""Writes PyTorch's symbolic sizes as MLIR's affine expressions."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import sympy

from qopt._native import Error

_MAX_DENOMINATOR = 2**20


def _sign(x: str) -> str:
    """-1 where `x` is negative, and else 0. Affine expressions have no other way to choose."""
    return f"(({x}) floordiv {2**40})"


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


def write_expression(size: Any, indices: Mapping[Any, int]) -> str:
    def write(part: Any) -> str:
        return f"({write_expression(part, indices)})"

    name = type(size).__name__
    if size.is_Integer:
        return str(size)
    if size in indices:
        return f"s{indices[size]}"
    if size.is_Add or size.is_Mul:
        return (" + " if size.is_Add else " * ").join(
            map(write, size.as_ordered_terms() if size.is_Add else size.args)
        )
    if name in ("Pow", "PowByNatural") and size.args[1] in range(1, 9):
        return " * ".join([write(size.args[0])] * int(size.args[1]))
    if name in ("FloorDiv", "CleanDiv", "Mod", "PythonMod"):
        return (" floordiv " if name.endswith("Div") else " mod ").join(map(write, size.args))
    if name in ("TruncToInt", "FloorToInt", "CeilToInt", "floor", "ceiling"):
        division = " ceildiv " if name in ("CeilToInt", "ceiling") else " floordiv "
        return division.join(map(write, _as_fraction(size.args[0])))
    if name in ("Min", "Max"):

        def choose(x: str, y: str) -> str:
            gap = f"({x} - {y})" if name == "Max" else f"({y} - {x})"
            return f"({x} + ({x} - {y}) * {_sign(gap)})"

        return reduce(choose, map(write, size.args))
    raise Error(f"the dynamic size {size} is not supported")


def _write_truth(guard: Any, indices: Mapping[Any, int]) -> str:
    """1 where `guard` holds, and else 0."""
    if isinstance(guard, sympy.And):
        return " * ".join(f"({_write_truth(part, indices)})" for part in guard.args)
    if isinstance(guard, sympy.Or | sympy.Ne):
        opposite = sympy.And(*map(sympy.Not, guard.args)) if isinstance(guard, sympy.Or) else ~guard
        return f"1 - ({_write_truth(opposite, indices)})"
    if isinstance(guard, sympy.Eq):
        gap = write_expression(guard.lhs - guard.rhs, indices)
        return f"1 + {_sign(gap)} + {_sign(f'0 - ({gap})')}"
    return f"1 + {_sign(_write_slack(guard, indices))}"


def _write_slack(guard: Any, indices: Mapping[Any, int]) -> str:
    if not isinstance(guard, sympy.Ge | sympy.Gt | sympy.Le | sympy.Lt):
        raise Error(f"the condition {guard} is not supported")
    is_strict = isinstance(guard, sympy.Gt | sympy.Lt)
    return write_expression(guard.gts - guard.lts - int(is_strict), indices)


def write_condition(guard: Any, indices: Mapping[Any, int]) -> str:
    if isinstance(guard, sympy.Eq):
        return f"{write_expression(guard.lhs - guard.rhs, indices)} == 0"
    if isinstance(guard, sympy.And | sympy.Or | sympy.Ne):
        return f"{_write_truth(guard, indices)} - 1 == 0"
    return f"{_write_slack(guard, indices)} >= 0"
