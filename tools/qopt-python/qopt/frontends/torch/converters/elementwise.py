"""Converters for the elementwise primitives, and for tensors that are made from numbers."""

from typing import Any

import torch

from qopt.frontends.torch.converters.builder import Builder, Operand
from qopt.frontends.torch.converters.registry import Converter, converts, moves_bytes, with_in_place
from qopt.frontends.torch.sizes import Dim, Size, broadcast
from qopt.frontends.torch.values import Value
from qopt.runtime import Error
from qopt.runtime.torch_tensors import HALF_TYPES

aten = torch.ops.aten
prims = torch.ops.prims


def _math_converter(kind: str) -> Converter:
    def convert(b: Builder, input: Value, **_: Any) -> Value:
        if not b.dtype.is_floating_point:
            return input  # Only rounding gives integers.
        return b.primitive(kind, b.promote(input))

    return convert


for _name in (
    *("ceil", "floor", "trunc", "sqrt", "erf", "erfc", "exp", "exp2", "expm1", "reciprocal"),
    *("log", "log1p", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "asinh", "acosh", "atanh"),
):
    converts(*with_in_place(_name))(_math_converter(_name))
converts(aten.round.default, aten.round_.default)(_math_converter("round"))


@converts(*with_in_place("sign", "sgn"))
def _sign(b: Builder, input: Value) -> Value:
    return b.primitive("sign", input)


@converts(aten.isnan)
def _is_nan(b: Builder, input: Value) -> Value:
    return b.primitive("ne", input, input)


def apply_to_floats(b: Builder, kind: str, x: Operand, y: Operand) -> Value:
    if not b.dtype.is_floating_point:
        raise Error("it is supported only for floats")
    return b.primitive(kind, b.promote(x), b.promote(y))


@converts(*with_in_place("atan2"))
def _atan2(b: Builder, input: Value, other: Value) -> Value:
    return apply_to_floats(b, "atan2", input, other)


def _is_never_zero(divisor: Operand) -> bool:
    # A number may wrap around to 0 in a narrow type.
    return isinstance(divisor, int) and divisor % 256 != 0


def division_converter(floors: bool, gives_remainder: bool) -> Converter:
    def convert(b: Builder, input: Operand, other: Operand) -> Value:
        divisor = b.promote(other)
        if not b.dtype.is_floating_point and 0 not in b.shape and not _is_never_zero(other):
            b.check(divisor, "an integer is divided by zero")
        kind = "remainder" if gives_remainder else "quotient"
        return b.primitive(kind, b.promote(input), divisor, floor=floors)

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


def _round_to(b: Builder, x: Operand, dtype: torch.dtype) -> Value:
    """As `Builder.convert`, but a float of 16 bits is held in 32."""
    if dtype == torch.uint8:
        return b.convert(b.convert(x, dtype), torch.int32)
    if dtype not in HALF_TYPES:
        return b.convert(x, dtype)
    x, is_bfloat = b.convert(x, torch.float32), dtype == torch.bfloat16
    return b.primitive(
        "round_to_half", x, shape=x.shape, dtype=x.dtype, is_helper=True, bfloat=is_bfloat
    )


def _comparison_converter(kind: str) -> Converter:
    def convert(b: Builder, input: Value, other: Operand) -> Value:
        dtype = _get_common_type(input, other)
        return b.primitive(kind, _round_to(b, input, dtype), _round_to(b, other, dtype))

    return convert


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    converts(getattr(aten, _name))(_comparison_converter(_name))


def _bitwise_converter(kind: str, is_logical: bool) -> Converter:
    """Without another operand, it takes one with every bit set."""

    def convert(b: Builder, input: Value, other: Operand = -1) -> Value:
        dtype = torch.bool if is_logical else b.dtype
        x, y = b.convert(input, dtype), b.convert(other, dtype)
        # In place, a logical op keeps the type of its input.
        is_helper = dtype != b.dtype
        result = b.primitive(kind, x, y, dtype=dtype, is_helper=is_helper)
        return expand(b, result)

    return convert


for _name, _kind in [("and", "and"), ("or", "or"), ("xor", "xor"), ("not", "xor")]:
    converts(*with_in_place(f"logical_{_name}"))(_bitwise_converter(_kind, True))
    converts(*with_in_place(f"bitwise_{_name}", f"__{_name}__", f"__i{_name}__"))(
        _bitwise_converter(_kind, False)
    )


def _shift_converter(kind: str) -> Converter:
    return lambda b, input, other: b.primitive(kind, b.promote(input), b.promote(other))


for _name in ("left", "right"):
    _names = f"bitwise_{_name}_shift", f"__{_name[0]}shift__", f"__i{_name[0]}shift__"
    converts(*with_in_place(*_names))(_shift_converter(f"shift_{_name}"))


@converts(aten.where.self, aten.where.Scalar, aten.where.ScalarSelf, aten.where.ScalarOther)
def where(b: Builder, condition: Value, input: Operand, other: Operand) -> Value:
    return b.primitive(
        "where", b.convert(condition, torch.bool), b.promote(input), b.promote(other)
    )


@converts(*with_in_place("masked_fill"))
def _masked_fill(b: Builder, input: Value, mask: Value, value: Operand) -> Value:
    return where(b, mask, value, input)


@converts(aten.expand, aten.expand_as, aten.broadcast_to)
@moves_bytes
def expand(b: Builder, input: Value, **_: Any) -> Value:
    """Also converts the input to the node's type."""
    if input.dtype != b.dtype:
        return b.cast(input, b.shape, b.dtype, is_helper=False)
    if input.shape == b.shape:
        return input
    repeats = [n for n in input.shape if n != 1] != [n for n in b.shape if n != 1]
    return b.op("expand" if repeats else "reshape", input)


@converts(prims.convert_element_type)
@moves_bytes
def _convert(b: Builder, a: Value, **_: Any) -> Value:
    return expand(b, a)


@converts(prims.broadcast_in_dim)
def _broadcast(b: Builder, a: Value, broadcast_dimensions: list[int], **_: Any) -> Value:
    sizes = dict(zip(broadcast_dimensions, a.shape, strict=True))
    return expand(b, b.reshape(a, [sizes.get(dim, 1) for dim in range(len(b.shape))]))


@converts(aten.copy, aten.copy_)
@moves_bytes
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
    number = b.scalars.double if b.dtype.is_floating_point else b.scalars.integer
    return b.primitive("iota", number(start), number(step), axis=0)


def count_up(b: Builder, shape: tuple[Dim, ...], start: Dim = 0) -> Value:
    """Whole numbers along the first dimension."""
    numbers = b.scalars.integer(start), b.scalars.integer(1)
    return b.primitive("iota", *numbers, shape=shape, dtype=torch.int64, is_helper=True, axis=0)


def compare(b: Builder, kind: str, x: Value, y: Value) -> Value:
    shape = broadcast(x.shape, y.shape)
    return b.primitive(kind, x, y, shape=shape, dtype=torch.bool, is_helper=True)


@converts(aten.one_hot)
def _one_hot(b: Builder, input: Value, **_: Any) -> Value:
    classes = b.convert(b.reshape(input, (*input.shape, 1)), torch.int64)
    result = expand(b, compare(b, "eq", classes, count_up(b, b.shape[-1:])))
    b.check_indices(input, result, input.rank)
    return result


def _triangle_converter(kind: str) -> Converter:
    def convert(b: Builder, input: Value, diagonal: Dim) -> Value:
        rows, columns = input.shape[-2:]
        edge = count_up(b, (rows, 1), diagonal)
        return where(b, compare(b, kind, count_up(b, (columns,)), edge), input, 0)

    return convert


converts(*with_in_place("tril"))(_triangle_converter("le"))
converts(*with_in_place("triu"))(_triangle_converter("ge"))
