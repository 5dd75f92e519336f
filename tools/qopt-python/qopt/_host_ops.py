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


def _bitwise_converter(name: str, is_logical: bool) -> Converter:
    """Without another operand, it takes one with every bit set."""

    def convert(b: Builder, input: Value, other: Value | float = -1) -> Value:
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


@converts(aten.copy, aten.copy_)
def _copy(b: Builder, src: Value | float, **_: Any) -> Value:
    return expand(b, src) if isinstance(src, Value) else b.filled(src, b.shape)


@converts(aten.fill, aten.fill_, aten.zero, aten.zero_)
def _fill(b: Builder, value: Value | float = 0, **_: Any) -> Value:
    return _copy(b, value)


def overlay(
    b: Builder, base: Value | float, part: Value, offsets: Sequence[int], steps: Sequence[int]
) -> Value:
    """`base`, with the elements of `part` from `offsets` on and `steps` apart."""

    def choose(s: Body, x: Scalar | float) -> Scalar:
        inside, place = s.number(1, torch.bool), []
        for dim, (size, offset, step) in enumerate(zip(part.shape, offsets, steps, strict=True)):
            zero, apart = s.number(0, torch.int64), s.number(step, torch.int64)
            distance = s.add(s.position(dim), s.number(-offset, torch.int64))
            place.append(s.op("arith.divsi", distance, apart))
            for holds in (
                s.compare("ge", distance, zero),
                s.compare("eq", s.op("arith.remsi", distance, apart), zero),
                s.compare("lt", place[-1], s.number(size, torch.int64)),
            ):
                inside = s.op("arith.andi", inside, holds)
        if math.prod(part.shape) == 0:
            return s.cast(x, b.dtype)
        return s.select(inside, s.cast(s.look_up(0, place), b.dtype), s.cast(x, b.dtype))

    return b.generic([base], choose, [part])


@converts(aten.slice_scatter)
def _slice_scatter(
    b: Builder, input: Value, src: Value, dim: int, start: int | None, step: int, **_: Any
) -> Value:
    offsets, steps = [0] * input.rank, [1] * input.rank
    offsets[dim], steps[dim] = slice(start, None).indices(input.shape[dim])[0], step
    return overlay(b, input, src, offsets, steps)


@converts(aten.select_scatter)
def _select_scatter(b: Builder, input: Value, src: Value, dim: int, index: int) -> Value:
    shape = list(input.shape)
    shape[dim] = 1
    return _slice_scatter(b, input, b.reshape(src, shape), dim, index, 1)


def _accumulate(b: Builder, input: Value, dim: int, is_helper: bool) -> Value:
    """Each round doubles the number of elements that a sum covers."""
    sums = b.promote(input)
    rounds = (max(input.shape[dim] if input.rank else 1, 1) - 1).bit_length()
    for level in range(rounds):

        def add_earlier(s: Body, x: Scalar, distance: int = 2**level) -> Scalar:
            place = [s.position(axis) for axis in range(input.rank)]
            place[dim] = s.add(place[dim], s.number(-distance, torch.int64))
            exists = s.compare("ge", place[dim], s.number(0, torch.int64))
            return s.select(exists, s.add(x, s.look_up(0, place)), x)

        sums = b.generic([sums], add_earlier, [sums], input.shape, is_helper or level < rounds - 1)
    return sums


@converts(aten.cumsum)
def _cumsum(b: Builder, input: Value, dim: int, **_: Any) -> Value:
    return _accumulate(b, input, dim, is_helper=False)


def sum_integers(b: Builder, input: Value, axes: Sequence[int]) -> Value:
    """Each sum is the last of the running ones."""
    if math.prod(input.shape) == 0:
        return b.filled(0, b.shape)
    for axis in axes:
        input = _accumulate(b, input, axis, is_helper=True)

    def get_last(s: Body) -> Scalar:
        sizes = enumerate(input.shape)
        return s.look_up(
            0, [s.number(n - 1, torch.int64) if d in axes else s.position(d) for d, n in sizes]
        )

    shape = [1 if dim in axes else size for dim, size in enumerate(input.shape)]
    return b.reshape(b.generic([], get_last, [input], shape), b.shape)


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
    if input.rank == 0:
        b.check_indices(index, 0, 0)
        return input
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
        # Which of PyTorch's kernels runs, and so how it rounds, depends on all the sizes.
        image = (
            places.float().view(-1, *[1] * (input.rank - 1 - dim)).expand(1, 1, *input.shape[2:])
        )
        resize = getattr(aten, f"upsample_nearest{input.rank - 2}d").vec
        picks: torch.Tensor = resize(
            image.contiguous(), None if scale_factors else b.shape[2:], scale_factors
        )
        return picks.movedim(dim, 0).flatten(1)[:, 0]

    return rearrange(b, input, move)
