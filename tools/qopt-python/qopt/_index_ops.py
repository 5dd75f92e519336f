"""Converters for ops that read or write at computed places. They run on the host."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from qopt._builder import Builder, Operand
from qopt._converters import converts, with_in_place
from qopt._host_ops import where
from qopt._native import Error
from qopt._scalars import Body, Loops, Scalar
from qopt._sizes import Dim, Shape, Size, Unsupported, is_static
from qopt._values import Value

aten = torch.ops.aten


def pick(
    b: Builder,
    input: Value,
    move: Callable[[Body, int, Scalar], Scalar],
    shape: Sequence[Dim] | None = None,
) -> Value:
    """`move` turns a position along a dimension of the result into one of the input."""

    def read(s: Body) -> Scalar:
        return s.look_up(0, [move(s, dim, s.position(dim)) for dim in range(input.rank)])

    return b.generic([], read, [input], shape)


def find_start(start: Dim | None, size: Dim) -> Dim:
    """Where a slice starts. One that is out of range at a dynamic size has no elements."""
    if is_static([start, size]):
        return slice(start, None).indices(size)[0]
    if start is None:
        return 0
    return start + size if start < 0 else start


def overlay(
    b: Builder, base: Operand, part: Value, offsets: Sequence[Dim], steps: Sequence[int]
) -> Value:
    """`base`, with the elements of `part` from `offsets` on and `steps` apart."""

    def choose(s: Body, x: Scalar | float) -> Scalar:
        inside, place = s.number(1, torch.bool), []
        for dim, (size, offset, step) in enumerate(zip(part.shape, offsets, steps, strict=True)):
            distance = s.add(s.position(dim), s.integer(-offset))
            place.append(s.op("arith.divsi", distance, s.integer(step)))
            inside = s.both(
                inside,
                s.compare("ge", distance, s.integer(0)),
                s.compare("eq", s.op("arith.remsi", distance, s.integer(step)), s.integer(0)),
                s.compare("lt", place[-1], s.integer(size)),
            )
        if 0 in part.shape:
            return s.cast(x, b.dtype)
        return s.select(inside, s.cast(s.look_up(0, place), b.dtype), s.cast(x, b.dtype))

    return b.generic([base], choose, [part])


@converts(aten.slice_scatter)
def _slice_scatter(
    b: Builder, input: Value, src: Value, dim: int, start: Dim | None, step: int, **_: Any
) -> Value:
    if src.shape == input.shape:
        return b.promote(src)
    offsets, steps = [0] * input.rank, [1] * input.rank
    offsets[dim], steps[dim] = find_start(start, input.shape[dim]), step
    return overlay(b, input, src, offsets, steps)


@converts(aten.select_scatter)
def _select_scatter(b: Builder, input: Value, src: Value, dim: int, index: int) -> Value:
    shape = list(input.shape)
    shape[dim] = 1
    return _slice_scatter(b, input, b.reshape(src, shape), dim, index, 1)


class _Indexing:
    """Indexing with tensors, as in NumPy. `shape` is that of the elements that it names."""

    def __init__(self, input: Value, indices: Sequence[Value | None]) -> None:
        self.input = input
        self.given = {dim: index for dim, index in enumerate(indices) if index is not None}
        if any(index.dtype == torch.bool for index in self.given.values()):
            raise Error("indexing with a mask is not supported, since the shape would vary")
        # The dimensions of the indices replace adjacent indexed ones, and otherwise come first.
        block = broadcast(*(index.shape for index in self.given.values()))
        are_adjacent = max(self.given) - min(self.given) == len(self.given) - 1
        first = min(self.given) if are_adjacent else 0
        others = [size for dim, size in enumerate(input.shape) if dim not in self.given]
        self.block = range(first, first + len(block))
        self.shape = (*others[:first], *block, *others[first:])

    def check(self, b: Builder, wraps: bool) -> None:
        for dim, index in self.given.items():
            b.check_indices(index, self.input, dim, wraps)

    def locate(self, s: Body, place: Sequence[Scalar]) -> list[Scalar]:
        """Where in the input the element at `place` lies. The indices are the first tables."""
        others = (position for dim, position in enumerate(place) if dim not in self.block)
        block = [place[dim] for dim in self.block]
        chosen: Mapping[int, Scalar] = {
            dim: s.wrap(_read_broadcast(s, table, index, block), self.input.shape[dim])
            for table, (dim, index) in enumerate(self.given.items())
        }
        return [chosen[dim] if dim in chosen else next(others) for dim in range(self.input.rank)]


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    return tuple(next((size for size in column if size != 1), 1) for column in columns)


def _read_broadcast(s: Body, table: int, like: Value, place: Sequence[Scalar]) -> Scalar:
    """A position beyond a dimension of size 1 reads its one element."""
    extra = [s.integer(0)] * (like.rank - len(place))
    return s.look_up(table, [*extra, *place][max(len(place) - like.rank, 0) :])


@converts(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(b: Builder, input: Value, indices: Sequence[Value | None], wraps: bool = True) -> Value:
    indexing = _Indexing(input, indices)
    indexing.check(b, wraps)

    def read(s: Body) -> Scalar:
        place = list(map(s.position, range(len(b.shape))))
        return s.look_up(len(indexing.given), indexing.locate(s, place))

    return b.generic([], read, [*indexing.given.values(), input])


@converts(aten.index_select)
def _index_select(b: Builder, input: Value, dim: int, index: Value) -> Value:
    if input.rank == 0:
        b.check_indices(index, input, 0)
        return input
    index = b.reshape(index, [math.prod(index.shape)])
    return _index(b, input, [*[None] * (dim % input.rank), index], wraps=False)


@converts(aten.gather)
def _gather(b: Builder, input: Value, dim: int, index: Value, **_: Any) -> Value:
    input = b.reshape(input, input.shape or (1,))
    dim %= input.rank
    b.check_indices(index, input, dim)
    return gather(b, input, dim, index)


def gather(b: Builder, input: Value, dim: int, index: Value) -> Value:
    def read(s: Body, chosen: Scalar) -> Scalar:
        return s.look_up(0, [chosen if d == dim else s.position(d) for d in range(input.rank)])

    return b.generic([index], read, [input], index.shape, dtype=input.dtype)


def _write(s: Loops, x: Scalar, place: Sequence[Scalar], accumulates: bool) -> None:
    if accumulates:
        old = s.load(place)
        x = (s.either if old.dtype == torch.bool else s.add)(old, s.cast(x, old.dtype))
    s.store(x, place)


@converts(*with_in_place("index_put"), aten._unsafe_index_put)
def _index_put(
    b: Builder,
    input: Value,
    indices: Sequence[Value | None],
    values: Value,
    accumulate: bool,
    wraps: bool = True,
) -> Value:
    mask = indices[-1]
    is_one_mask = mask is not None and mask.dtype == torch.bool and not any(indices[:-1])
    if mask is not None and is_one_mask and math.prod(values.shape) == 1 and not accumulate:
        trailing = (1,) * (input.rank - len(indices) + 1 - mask.rank)
        return where(b, b.reshape(mask, mask.shape + trailing), b.reshape(values, ()), input)
    indexing = _Indexing(input, indices)
    indexing.check(b, wraps)

    def build(s: Loops) -> None:
        with s.over(*indexing.shape) as place:
            x = _read_broadcast(s, len(indexing.given), values, place)
            _write(s, x, indexing.locate(s, place), accumulate)

    return b.update(input, [*indexing.given.values(), values], build)


@converts(*with_in_place("index_copy", "index_add"))
def _index_copy(
    b: Builder, input: Value, dim: int, index: Value, source: Value, alpha: float | None = None
) -> Value:
    if input.rank == 0:
        raise Unsupported("it is not supported on a tensor of rank 0")
    indices = [*[None] * (dim % input.rank), b.reshape(index, index.shape or (1,))]
    source = source if alpha in (None, 1) else b.scale(source, alpha or 0)
    # PyTorch decomposes index_fill into this op, but only the former takes a negative index.
    wraps = b.call == "index_fill"
    return _index_put(b, input, indices, source, accumulate=alpha is not None, wraps=wraps)


@converts(aten.scatter.src, aten.scatter.value, aten.scatter_.src, aten.scatter_.value)
def _scatter(
    b: Builder,
    input: Value,
    dim: int,
    index: Value,
    src: Value | None = None,
    value: float | Size = 0,
    accumulates: bool = False,
) -> Value:
    if 0 in (input.rank, index.rank):
        raise Error("it is not supported on a tensor of rank 0")
    dim, source = dim % input.rank, src or b.filled(value)
    b.check_indices(index, input, dim)

    def build(s: Loops) -> None:
        with s.over(*index.shape) as place:
            target = [*place[:dim], s.look_up(0, place), *place[dim + 1 :]]
            _write(s, _read_broadcast(s, 1, source, place), target, accumulates)

    return b.update(input, [index, source], build)


@converts(*with_in_place("scatter_add"))
def _scatter_add(b: Builder, **given: Any) -> Value:
    return _scatter(b, accumulates=True, **given)


@converts(aten.flip)
def _flip(b: Builder, input: Value, dims: list[int]) -> Value:
    flipped = {dim % max(input.rank, 1) for dim in dims}

    def move(s: Body, dim: int, i: Scalar) -> Scalar:
        return s.op("arith.subi", s.integer(input.shape[dim] - 1), i) if dim in flipped else i

    return pick(b, input, move)


@converts(aten.repeat)
def _repeat(b: Builder, input: Value, **_: Any) -> Value:
    input = b.reshape(input, (1,) * (len(b.shape) - input.rank) + input.shape)

    def move(s: Body, dim: int, i: Scalar) -> Scalar:
        size = input.shape[dim]
        return i if size == b.shape[dim] else s.op("arith.remui", i, s.integer(size))

    return pick(b, input, move)


@converts(aten.unfold)
def _unfold(b: Builder, input: Value, dimension: int, size: int, step: int) -> Value:
    def read(s: Body) -> Scalar:
        place = list(map(s.position, range(input.rank)))
        if place:
            place[dimension] = s.add(
                s.mul(place[dimension], s.integer(step)), s.position(input.rank)
            )
        return s.look_up(0, place)

    return b.generic([], read, [input])


def pad_with_own_elements(b: Builder, input: Value, before: Sequence[Dim], mode: str) -> Value:
    def move(s: Body, dim: int, i: Scalar) -> Scalar:
        size, i = input.shape[dim], s.add(i, s.integer(-before[dim]))
        if mode == "circular":
            # Negative padding crops first, and what is left wraps around.
            first = s.op("arith.maxsi", s.integer(-before[dim]), s.integer(0))
            end = s.op("arith.minsi", s.integer(b.shape[dim] - before[dim]), s.integer(size))
            length = s.op("arith.maxsi", s.op("arith.subi", end, first), s.integer(1))
            shifted = s.add(s.op("arith.subi", i, first), length)
            return s.add(first, s.op("arith.remsi", shifted, length))
        if mode == "reflect":
            i = s.op("math.absi", i)
            return s.op("arith.minsi", i, s.op("arith.subi", s.integer(2 * size - 2), i))
        return i  # A look-up outside the tensor reads the nearest element.

    return pick(b, input, move)


@converts(aten.upsample_nearest1d.vec, aten.upsample_nearest2d.vec, aten.upsample_nearest3d.vec)
def _upsample_nearest(
    b: Builder, input: Value, scale_factors: list[float] | None, **_: Any
) -> Value:
    if not is_static(input.shape[2:] + b.shape[2:]):
        raise Unsupported("it is not supported with this dynamic size")

    def find_sources(dim: int) -> Value:
        # Which of PyTorch's kernels runs, and so how it rounds, depends on all the sizes.
        places = torch.arange(input.shape[dim]).float().view(-1, *[1] * (input.rank - 1 - dim))
        resize = getattr(aten, f"upsample_nearest{input.rank - 2}d").vec
        image = places.expand(1, 1, *input.shape[2:]).contiguous()
        picks = resize(image, None if scale_factors else b.shape[2:], scale_factors)
        picks = picks.movedim(dim, 0).flatten(1)[:, 0].long()
        return b.constant(picks.view(-1, *[1] * (input.rank - 1 - dim)))

    return b.generic(
        [find_sources(dim) for dim in range(2, input.rank)],
        lambda s, *place: s.look_up(0, [s.position(0), s.position(1), *place]),
        [input],
    )
