"""Converters for ops that read or write at computed places."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate as add_up
from typing import Any

import sympy
import torch

from qopt.frontends.torch.converters.builder import Builder, Operand
from qopt.frontends.torch.converters.elementwise import where
from qopt.frontends.torch.converters.registry import converts, moves_bytes, with_in_place
from qopt.frontends.torch.converters.selection import find_places, unravel
from qopt.frontends.torch.sizes import Dim, Shape, Size, Unsupported, is_static
from qopt.frontends.torch.values import Value
from qopt.runtime import Error

aten = torch.ops.aten


def is_negative(number: Dim) -> Dim:
    """1 or 0."""
    try:
        return int(number < 0)
    except Unsupported:
        return number.symbols.make(sympy.Min(sympy.Max(-number.expression, 0), 1))


def find_start(start: Dim | None, size: Dim) -> Dim:
    """Where a slice starts. One that is out of range at a dynamic size has no elements."""
    if is_static([start, size]):
        return slice(start, None).indices(size)[0]
    if start is None:
        return 0
    return start + size * is_negative(start)


def overlay(
    b: Builder, base: Operand, part: Value, offsets: Sequence[Dim], steps: Sequence[int]
) -> Value:
    """`base`, with the elements of `part` from `offsets` on and `steps` apart."""
    numbers = map(b.scalars.index, [*offsets, *steps])
    return b.primitive("update_slice", b.promote(base), b.promote(part), *numbers)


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


def _is_mask(index: Value) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


def _check_indices(
    b: Builder, input: Value, indices: Sequence[Value | None], wraps: bool, elements: Shape
) -> dict[int, Value]:
    """Returns the indices by their dimension. `elements` broadcasts to what they pick."""
    starts = add_up((x.rank if x and _is_mask(x) else 1 for x in indices), initial=0)
    present = {dim: x for dim, x in zip(starts, indices, strict=False) if x is not None}
    dims = [dim + i for dim, x in present.items() for i in range(x.rank if _is_mask(x) else 1)]
    given: dict[int, Value] = {}
    for dim, index in present.items():
        if not _is_mask(index):
            b.check_indices(index, input, dim, wraps)
            given[dim] = b.convert(index, torch.int64) if index.dtype == torch.int16 else index
            continue
        if index.rank == 0:
            raise Error("indexing with a single boolean is not supported; use torch.where")
        # The dimension that counts what the mask picks has this many after it.
        after = input.rank - len(dims) - (dims[0] if dims[-1] - dims[0] < len(dims) else 0)
        count = elements[-1 - after] if len(elements) > after else 1
        places = find_places(b, index, b.symbols.make_data_size() if count == 1 else count)
        given |= enumerate(unravel(b, places, index.shape), dim)
    return given


@converts(aten.index.Tensor, aten._unsafe_index.Tensor)
@moves_bytes
def _index(b: Builder, input: Value, indices: Sequence[Value | None], wraps: bool = True) -> Value:
    given = _check_indices(b, input, indices, wraps, b.shape)
    return b.primitive("index", input, *given.values(), axes=list(given))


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
    if index.rank == 0:
        return b.primitive("index", input, index, axes=[0])
    return b.primitive("gather", input, index, axis=dim)


def _write(
    b: Builder,
    kind: str,
    input: Value,
    updates: Value,
    indices: Sequence[Value],
    accumulate: bool,
    **attributes: Any,
) -> Value:
    if any(0 in value.shape for value in (input, updates, *indices)):
        return input
    # A sum of booleans is true however many of them are.
    counts = accumulate and input.dtype == torch.bool
    dtype = torch.int64 if counts else input.dtype
    operands = b.convert(input, dtype), b.convert(b.convert(updates, input.dtype), dtype), *indices
    result = b.primitive(
        kind, *operands, shape=input.shape, dtype=dtype, accumulate=accumulate, **attributes
    )
    return b.convert(result, input.dtype)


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
    given = _check_indices(b, input, indices, wraps, values.shape)
    axes, tensors = list(given), list(given.values())
    return _write(b, "index_put", input, values, tensors, accumulate, axes=axes)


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
    return _write(b, "scatter", input, source, [index], accumulates, axis=dim)


@converts(*with_in_place("scatter_add"))
def _scatter_add(b: Builder, **given: Any) -> Value:
    return _scatter(b, accumulates=True, **given)


def _get_identity(reduce: str, dtype: torch.dtype) -> float:
    if reduce in ("sum", "mean", "prod"):
        return int(reduce == "prod")
    if dtype.is_floating_point:
        return math.inf if reduce == "amin" else -math.inf
    if dtype == torch.bool:
        return reduce == "amin"
    return torch.iinfo(dtype).max if reduce == "amin" else torch.iinfo(dtype).min


def _reduce_into(
    b: Builder, write: Callable[..., Value], input: Value, src: Value, reduce: str, keeps: bool
) -> Value:
    """`write` takes a tensor, its updates, and how they combine. With `keeps`, the input counts."""
    if not keeps:
        input = write(input, b.filled(_get_identity(reduce, input.dtype)), accumulate=False)
    if reduce not in ("sum", "mean"):
        return write(input, src, accumulate=False, reduce=reduce)
    total = write(input, src, accumulate=True)
    if reduce == "sum":
        return total
    counts = write(b.filled(int(keeps), input.shape), b.filled(1), accumulate=True)
    counts = b.combine("maximum", counts, b.filled(1))
    if b.dtype.is_floating_point:
        return b.combine("div", total, counts)
    return b.primitive("quotient", total, counts, shape=input.shape, floor=True)


@converts(*with_in_place("scatter_reduce"), aten.scatter.reduce, aten.scatter.value_reduce)
@converts(aten.scatter_.reduce, aten.scatter_.value_reduce)
def _scatter_reduce(
    b: Builder,
    input: Value,
    dim: int,
    index: Value,
    reduce: str,
    src: Value | None = None,
    value: float = 0,
    include_self: bool = True,
) -> Value:
    input, index, src = (
        b.reshape(x, x.shape or (1,)) for x in (input, index, src or b.filled(value))
    )
    if 0 in index.shape:
        return b.reshape(input, b.shape)
    dim %= input.rank
    b.check_indices(index, input, dim)

    def write(x: Value, updates: Value, **how: Any) -> Value:
        updates = b.reshape(updates, ()) if updates.shape == (1,) else updates
        return _write(b, "scatter", x, updates, [index], axis=dim, **how)

    reduce = {"add": "sum", "multiply": "prod"}.get(reduce, reduce)
    return b.reshape(_reduce_into(b, write, input, src, reduce, include_self), b.shape)


@converts(*with_in_place("index_reduce"))
def _index_reduce(
    b: Builder, input: Value, dim: int, index: Value, source: Value, reduce: str, include_self: bool
) -> Value:
    input, index = (b.reshape(x, x.shape or (1,)) for x in (input, index))
    dim %= input.rank
    b.check_indices(index, input, dim)

    def write(x: Value, updates: Value, **how: Any) -> Value:
        return _write(b, "index_put", x, updates, [index], axes=[dim], **how)

    return b.reshape(_reduce_into(b, write, input, source, reduce, include_self), b.shape)


@converts(aten.flip)
@moves_bytes
def _flip(b: Builder, input: Value, dims: list[int]) -> Value:
    return b.primitive(
        "reverse", input, axes=sorted(dim % input.rank for dim in dims if input.rank)
    )


@converts(aten.repeat)
def _repeat(b: Builder, input: Value, **_: Any) -> Value:
    input = b.reshape(input, (1,) * (len(b.shape) - input.rank) + input.shape)
    return b.primitive("tile", input)


@converts(aten.unfold)
def _unfold(b: Builder, input: Value, dimension: int, size: int, step: int) -> Value:
    if input.rank == 0:
        return b.primitive("convert", input)
    return b.primitive("unfold", input, axis=dimension % input.rank, stride=step)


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

    axes = list(range(2, input.rank))
    return b.primitive("index", input, *map(find_sources, axes), axes=axes)
