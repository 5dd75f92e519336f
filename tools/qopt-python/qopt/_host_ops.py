"""Converters for elementwise ops that no rule speaks of. They become `linalg`, for the host."""

from collections.abc import Callable
from typing import Any

import torch

from qopt._builder import Builder, Operand
from qopt._converters import Converter, converts, with_in_place
from qopt._native import Error
from qopt._scalars import Body, Scalar
from qopt._sizes import Dim, Size
from qopt._values import Value

aten = torch.ops.aten
prims = torch.ops.prims


def _function_converter(compute: Callable[[Body, Scalar], Scalar]) -> Converter:
    def convert(b: Builder, input: Value, **_: Any) -> Value:
        if not b.dtype.is_floating_point:
            return input  # Only rounding gives integers.
        return b.generic([input], lambda s, x: compute(s, s.cast(x, b.dtype)))

    return convert


def _math_converter(name: str) -> Converter:
    return _function_converter(lambda s, x: s.op(f"math.{name}", x))


for _name in (
    *("ceil", "floor", "trunc", "sqrt", "erf", "erfc", "exp", "exp2", "expm1"),
    *("log", "log1p", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "asinh", "acosh", "atanh"),
):
    converts(*with_in_place(_name))(_math_converter(_name))
converts(aten.round.default, aten.round_.default)(_math_converter("roundeven"))
converts(*with_in_place("reciprocal"))(
    _function_converter(lambda s, x: s.op("arith.divf", s.number(1, x.dtype), x))
)


@converts(*with_in_place("sign", "sgn"))
def _sign(b: Builder, input: Value) -> Value:
    def compute(s: Body, x: Scalar) -> Scalar:
        zero = s.number(0, x.dtype)
        is_positive = s.cast(s.compare("gt", x, zero), b.dtype)
        return s.select(s.compare("lt", x, zero), s.number(-1, b.dtype), is_positive)

    return b.generic([input], compute)


@converts(aten.isnan)
def _is_nan(b: Builder, input: Value) -> Value:
    return b.generic([input], lambda s, x: s.compare("ne", x, x))


def apply_to_floats(b: Builder, op: str, x: Operand, y: Operand) -> Value:
    if not b.dtype.is_floating_point:
        raise Error("it is supported only for floats")
    return b.generic([x, y], lambda s, x, y: s.op(op, s.cast(x, b.dtype), s.cast(y, b.dtype)))


@converts(*with_in_place("atan2"))
def _atan2(b: Builder, input: Value, other: Value) -> Value:
    return apply_to_floats(b, "math.atan2", input, other)


def _divide(s: Body, x: Scalar, y: Scalar, floors: bool) -> tuple[Scalar, Scalar]:
    """The whole quotient, and the remainder."""
    zero, one, minus_one = (s.number(n, x.dtype) for n in (0, 1, -1))
    if x.dtype.is_floating_point:
        rest = s.op("arith.remf", x, y)
        if not floors:
            return s.op("math.trunc", s.op("arith.divf", x, y)), rest
        quotient = s.op("math.roundeven", s.op("arith.divf", s.op("arith.subf", x, rest), y))
        quotient = s.select(s.compare("eq", y, zero), s.op("arith.divf", x, y), quotient)
    else:
        # The processor traps on a division by 0, and on the least integer over -1.
        negates = s.compare("eq", y, minus_one)
        safe = s.select(s.either(negates, s.compare("eq", y, zero)), one, y)
        rest = s.op("arith.remsi", x, safe)
        quotient = s.select(negates, s.mul(x, minus_one), s.op("arith.divsi", x, safe))
    if not floors:
        return quotient, rest
    differ = s.compare("ne", s.compare("lt", rest, zero), s.compare("lt", y, zero))
    borrows = s.both(differ, s.compare("ne", rest, zero))
    lower = s.select(borrows, s.add(quotient, minus_one), quotient)
    return lower, s.select(borrows, s.add(rest, y), rest)


def _is_never_zero(divisor: Operand) -> bool:
    # A number may wrap around to 0 in a narrow type.
    return isinstance(divisor, int) and divisor % 256 != 0


def division_converter(floors: bool, gives_remainder: bool) -> Converter:
    def convert(b: Builder, input: Operand, other: Operand) -> Value:
        def compute(s: Body, x: Scalar, y: Scalar) -> Scalar:
            return _divide(s, s.cast(x, b.dtype), s.cast(y, b.dtype), floors)[gives_remainder]

        if not b.dtype.is_floating_point and 0 not in b.shape and not _is_never_zero(other):
            b.check(b.promote(other), "an integer is divided by zero")
        return b.generic([input, other], compute)

    return convert


converts(*with_in_place("floor_divide"))(division_converter(floors=True, gives_remainder=False))
converts(*with_in_place("remainder"))(division_converter(floors=True, gives_remainder=True))
converts(*with_in_place("fmod"))(division_converter(floors=False, gives_remainder=True))


def _get_common_type(*operands: Operand) -> torch.dtype:
    """A number, or a tensor of rank 0, takes the type of a tensor of its kind."""

    def make_example(x: Operand) -> Any:
        if isinstance(x, Size):
            return 0 if x.expression.is_integer else 0.0
        if isinstance(x, Value):
            return torch.empty((0,) * min(x.rank, 1), dtype=x.source_dtype or x.dtype)
        return x

    return torch.result_type(*map(make_example, operands))


def _comparison_converter(predicate: str) -> Converter:
    def convert(b: Builder, input: Value, other: Operand) -> Value:
        dtype = _get_common_type(input, other)
        return b.generic(
            [input, other],
            lambda s, x, y: s.compare(predicate, s.round_to(x, dtype), s.round_to(y, dtype)),
        )

    return convert


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    converts(getattr(aten, _name))(_comparison_converter(_name))


def _bitwise_converter(name: str, is_logical: bool) -> Converter:
    """Without another operand, it takes one with every bit set."""

    def convert(b: Builder, input: Value, other: Operand = -1) -> Value:
        dtype = torch.bool if is_logical else b.dtype
        return b.generic(
            [input, other], lambda s, x, y: s.op(name, s.cast(x, dtype), s.cast(y, dtype))
        )

    return convert


for _name, _op in [("and", "andi"), ("or", "ori"), ("xor", "xori"), ("not", "xori")]:
    converts(*with_in_place(f"logical_{_name}"))(_bitwise_converter(f"arith.{_op}", True))
    converts(*with_in_place(f"bitwise_{_name}", f"__{_name}__", f"__i{_name}__"))(
        _bitwise_converter(f"arith.{_op}", False)
    )


@converts(aten.where.self, aten.where.Scalar, aten.where.ScalarSelf, aten.where.ScalarOther)
def where(b: Builder, condition: Value, input: Operand, other: Operand) -> Value:
    return b.generic(
        [condition, input, other],
        lambda s, c, x, y: s.select(c, s.cast(x, b.dtype), s.cast(y, b.dtype)),
    )


@converts(*with_in_place("masked_fill"))
def _masked_fill(b: Builder, input: Value, mask: Value, value: Operand) -> Value:
    return where(b, mask, value, input)


@converts(aten.expand, aten.expand_as, aten.broadcast_to)
def expand(b: Builder, input: Value, **_: Any) -> Value:
    """Also converts the input to the node's type."""
    if input.dtype != b.dtype:
        return b.generic([input], lambda _, x: x)
    if input.shape == b.shape:
        return input
    repeats = [n for n in input.shape if n != 1] != [n for n in b.shape if n != 1]
    return b.op("expand" if repeats else "reshape", input)


@converts(prims.convert_element_type)
def _convert(b: Builder, a: Value, **_: Any) -> Value:
    return expand(b, a)


@converts(prims.broadcast_in_dim)
def _broadcast(b: Builder, a: Value, broadcast_dimensions: list[int], **_: Any) -> Value:
    sizes = dict(zip(broadcast_dimensions, a.shape, strict=True))
    return expand(b, b.reshape(a, [sizes.get(dim, 1) for dim in range(len(b.shape))]))


@converts(aten.copy, aten.copy_)
def _copy(b: Builder, src: Operand, **_: Any) -> Value:
    return expand(b, src) if isinstance(src, Value) else b.filled(src, b.shape)


@converts(aten.fill, aten.fill_, aten.zero, aten.zero_, aten.zeros, aten.zeros_like, aten.new_zeros)
@converts(aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided, aten.empty_permuted)
@converts(aten.full, aten.full_like, aten.new_full)
def _fill(b: Builder, value: Operand = 0, fill_value: Operand | None = None, **_: Any) -> Value:
    return _copy(b, value if fill_value is None else fill_value)


@converts(aten.ones, aten.ones_like, aten.new_ones)
def _ones(b: Builder, **_: Any) -> Value:
    return b.filled(1, b.shape)


@converts(aten.scalar_tensor)
def _scalar(b: Builder, s: float | Size, **_: Any) -> Value:
    return b.filled(s)


@converts(aten.arange, prims.iota)
def _arange(b: Builder, start: Dim = 0, step: Dim = 1, **_: Any) -> Value:
    def compute(s: Body) -> Scalar:
        dtype = torch.float64 if b.dtype.is_floating_point else torch.int64
        steps = s.mul(s.cast(s.position(0), dtype), s.number(step, dtype))
        return s.add(steps, s.number(start, dtype))

    return b.generic([], compute)


@converts(aten.one_hot)
def _one_hot(b: Builder, input: Value, **_: Any) -> Value:
    classes = b.reshape(input, (*input.shape, 1))
    result = b.generic([classes], lambda s, x: s.compare("eq", x, s.position(input.rank)))
    b.check_indices(input, result, input.rank)
    return result


def _triangle_converter(predicate: str) -> Converter:
    def convert(b: Builder, input: Value, diagonal: Dim) -> Value:
        def compute(s: Body, x: Scalar) -> Scalar:
            edge = s.add(s.position(input.rank - 2), s.integer(diagonal))
            inside = s.compare(predicate, s.position(input.rank - 1), edge)
            return s.select(inside, x, s.number(0, x.dtype))

        return b.generic([input], compute)

    return convert


converts(*with_in_place("tril"))(_triangle_converter("le"))
converts(*with_in_place("triu"))(_triangle_converter("ge"))
