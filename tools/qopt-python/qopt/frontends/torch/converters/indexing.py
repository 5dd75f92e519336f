"""Converters for ops that read or write at computed places."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from qopt.frontends.torch.converters.builder import Builder, Operand
from qopt.frontends.torch.converters.elementwise import where
from qopt.frontends.torch.converters.registry import converts, with_in_place
from qopt.frontends.torch.sizes import Dim, Size, Unsupported, is_static
from qopt.frontends.torch.values import Value
from qopt.runtime import Error

aten = torch.ops.aten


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


def _check_indices(
    b: Builder, input: Value, indices: Sequence[Value | None], wraps: bool
) -> dict[int, Value]:
    """Returns the tensors of indices by their dimension."""
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if any(index.dtype == torch.bool for index in given.values()):
        raise Error("indexing with a mask is not supported, since the shape would vary")
    for dim, index in given.items():
        b.check_indices(index, input, dim, wraps)
    return given


@converts(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(b: Builder, input: Value, indices: Sequence[Value | None], wraps: bool = True) -> Value:
    given = _check_indices(b, input, indices, wraps)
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
    given = _check_indices(b, input, indices, wraps)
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


@converts(aten.flip)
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
