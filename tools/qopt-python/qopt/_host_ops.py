"""Converters for ops that no rule speaks of. They become `linalg`, and run on the host."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from qopt._builder import Builder
from qopt._converters import Converter, converts, with_in_place
from qopt._native import Error
from qopt._scalars import Body, Scalar
from qopt._values import Value

aten = torch.ops.aten


def _function_converter(compute: Callable[[Body, Scalar], Scalar]) -> Converter:
    def convert(b: Builder, input: Value, **_: Any) -> Value:
        if not b.dtype.is_floating_point:
            raise Error("it is supported only for floats")
        return b.generic([input], lambda s, x: compute(s, s.cast(x, b.dtype)))

    return convert


def _math_converter(name: str) -> Converter:
    return _function_converter(lambda s, x: s.op(f"math.{name}", x))


for _name in (
    "ceil",
    "cos",
    "erf",
    "exp",
    "expm1",
    "floor",
    "log",
    "log1p",
    "rsqrt",
    "sin",
    "sqrt",
):
    converts(*with_in_place(_name))(_math_converter(_name))
converts(*with_in_place("reciprocal"))(
    _function_converter(lambda s, x: s.op("arith.divf", s.number(1, x.dtype), x))
)


def _get_common_type(*operands: Value | float) -> torch.dtype:
    first, second = (
        torch.empty((1,) * min(x.rank, 1), dtype=x.dtype) if isinstance(x, Value) else x
        for x in operands
    )
    dtype = torch.result_type(first, second)
    # A number that the tensor's type cannot hold still compares by its value.
    return dtype if dtype.is_floating_point else torch.int64


def _comparison_converter(predicate: str) -> Converter:
    def convert(b: Builder, input: Value, other: Value | float) -> Value:
        dtype = _get_common_type(input, other)
        return b.generic(
            [input, other], lambda s, x, y: s.compare(predicate, s.cast(x, dtype), s.cast(y, dtype))
        )

    return convert


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    converts(getattr(aten, _name))(_comparison_converter(_name))


def _bitwise_converter(name: str) -> Converter:
    def convert(b: Builder, input: Value, other: Value | float = -1) -> Value:
        return b.generic(
            [input, other], lambda s, x, y: s.op(name, s.cast(x, b.dtype), s.cast(y, b.dtype))
        )

    return convert


for _name in ("and", "or", "xor"):
    converts(*with_in_place(f"logical_{_name}", f"bitwise_{_name}"), getattr(aten, f"__{_name}__"))(
        _bitwise_converter(f"arith.{_name}i")
    )
converts(*with_in_place("logical_not", "bitwise_not"))(_bitwise_converter("arith.xori"))


@converts(aten.where.self, aten.where.Scalar, aten.where.ScalarSelf, aten.where.ScalarOther)
def _where(b: Builder, condition: Value, input: Value | float, other: Value | float) -> Value:
    return b.generic(
        [condition, input, other],
        lambda s, c, x, y: s.select(c, s.cast(x, b.dtype), s.cast(y, b.dtype)),
    )


@converts(*with_in_place("masked_fill"))
def _masked_fill(b: Builder, input: Value, mask: Value, value: Value | float) -> Value:
    return _where(b, mask, value, input)


@converts(aten.expand, aten.expand_as, aten.broadcast_to)
def expand(b: Builder, input: Value, **_: Any) -> Value:
    """Also converts the input to the node's type."""
    if input.dtype == b.dtype and math.prod(input.shape) == math.prod(b.shape):
        return input if input.shape == b.shape else b.op("reshape", input)
    return b.generic([input], lambda _, x: x)


@converts(aten.cumsum)
def _cumsum(b: Builder, input: Value, dim: int, **_: Any) -> Value:
    """Each round doubles the number of elements that a sum covers."""
    sums = b.promote(input)
    rounds = (max(input.shape[dim] if input.rank else 1, 1) - 1).bit_length()
    for level in range(rounds):

        def add_earlier(s: Body, x: Scalar, distance: int = 2**level) -> Scalar:
            place = [s.position(axis) for axis in range(input.rank)]
            place[dim] = s.add(place[dim], s.number(-distance, torch.int64))
            exists = s.compare("ge", place[dim], s.number(0, torch.int64))
            return s.select(exists, s.add(x, s.look_up(0, place)), x)

        sums = b.generic([sums], add_earlier, [sums], is_helper=level < rounds - 1)
    return sums


@converts(aten.index.Tensor)
def _index(b: Builder, input: Value, indices: Sequence[Value | None], wraps: bool = True) -> Value:
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if any(index.dtype == torch.bool for index in given.values()):
        raise Error("indexing with a mask is not supported")
    for dim, index in given.items():
        b.check_indices(index, -input.shape[dim] * wraps, input.shape[dim] - 1)

    # The dimensions of the indices replace adjacent indexed ones, and otherwise come first.
    count = max(index.rank for index in given.values())
    first = min(given) if max(given) - min(given) == len(given) - 1 else 0
    others = [dim for dim in range(len(b.shape)) if not first <= dim < first + count]
    trailing = (1,) * (len(b.shape) - first - count)

    def look_up(s: Body, *chosen: Scalar) -> Scalar:
        positions, picks = map(s.position, others), iter(chosen)

        def pick(size: int) -> Scalar:
            index = s.cast(next(picks), torch.int64)
            is_negative = s.compare("lt", index, s.number(0, torch.int64))
            return s.select(is_negative, s.add(index, s.number(size, torch.int64)), index)

        sizes = enumerate(input.shape)
        return s.look_up(
            0, [pick(size) if dim in given else next(positions) for dim, size in sizes]
        )

    aligned = [b.reshape(index, index.shape + trailing) for index in given.values()]
    return b.generic(aligned, look_up, [input])


@converts(aten.index_select)
def _index_select(b: Builder, input: Value, dim: int, index: Value) -> Value:
    index = b.reshape(index, [math.prod(index.shape)])
    return _index(b, input, [*[None] * (dim % input.rank), index], wraps=False)


def rearrange(b: Builder, input: Value, move: Callable[[int, torch.Tensor], torch.Tensor]) -> Value:
    """For an op that picks along each dimension on its own. `move` applies it to positions."""
    picks = [move(dim, torch.arange(size)).long() for dim, size in enumerate(input.shape)]
    aligned = [
        b.constant(pick.view(-1, *[1] * (input.rank - 1 - dim))) for dim, pick in enumerate(picks)
    ]
    return b.generic(aligned, lambda s, *place: s.look_up(0, place), [input])


@converts(aten.flip)
def _flip(b: Builder, input: Value, dims: list[int]) -> Value:
    flipped = {dim % max(input.rank, 1) for dim in dims}
    return rearrange(b, input, lambda dim, places: places.flip(0) if dim in flipped else places)


@converts(aten.upsample_nearest1d.vec, aten.upsample_nearest2d.vec, aten.upsample_nearest3d.vec)
def _upsample_nearest(
    b: Builder, input: Value, scale_factors: list[float] | None, **_: Any
) -> Value:
    def move(dim: int, places: torch.Tensor) -> torch.Tensor:
        if dim < 2:
            return places
        factor = scale_factors[dim - 2] if scale_factors else None
        row: torch.Tensor = aten.upsample_nearest1d(
            places.float()[None, None], [b.shape[dim]], factor
        )
        return row

    return rearrange(b, input, move)
