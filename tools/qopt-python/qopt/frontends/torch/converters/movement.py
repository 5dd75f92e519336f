"""Converters for ops that only move data."""

import itertools
import math
import operator
from typing import Any

import sympy
import torch

from qopt.frontends.torch.converters.builder import Builder
from qopt.frontends.torch.converters.elementwise import count_up, expand
from qopt.frontends.torch.converters.indexing import find_start, is_negative, overlay
from qopt.frontends.torch.converters.registry import UNDECLARED_ALIASES, converts, moves_bytes
from qopt.frontends.torch.sizes import Dim, is_static
from qopt.frontends.torch.values import Value
from qopt.runtime import Error

aten = torch.ops.aten


@converts(aten.view.default, aten.view_as, aten._unsafe_view, aten.reshape, aten.reshape_as)
@converts(
    aten.flatten, aten.unflatten, aten.squeeze, aten.squeeze_, aten.unsqueeze, aten.unsqueeze_
)
@moves_bytes
def _reshape(b: Builder, input: Value, **_: Any) -> Value:
    return b.op("reshape", input)


@converts(aten.permute)
@moves_bytes
def _permute(b: Builder, input: Value, dims: list[int]) -> Value:
    if input.rank < 2:
        return input
    return b.op("permute", input, permutation=[dim % input.rank for dim in dims])


@converts(aten.numpy_T)
@moves_bytes
def _reverse_dimensions(b: Builder, input: Value) -> Value:
    return _permute(b, input, list(reversed(range(input.rank))))


@converts(aten.transpose, aten.transpose_, aten.t, aten.t_)
@moves_bytes
def _transpose(b: Builder, input: Value, dim0: int = 0, dim1: int = -1) -> Value:
    dims = list(range(max(input.rank, 1)))
    dims[dim0], dims[dim1] = dims[dim1], dims[dim0]
    return _permute(b, input, dims)


@converts(aten.alias, aten.clone, aten.contiguous, aten.detach, *UNDECLARED_ALIASES)
@converts(aten.lift_fresh_copy, aten.to, aten._to_copy)
@moves_bytes
def _identity(b: Builder, input: Value, **_: Any) -> Value:
    return expand(b, input)


def _spell(size: Dim) -> Any:
    return getattr(size, "expression", size)


def _clamp_place(b: Builder, place: Dim, length: Dim) -> Dim:
    """An end of a slice, as Python reads it."""
    if isinstance(place, int) and place >= 2**31:
        return length
    place = _spell(place + length * is_negative(place))
    return b.symbols.make(sympy.Min(sympy.Max(place, 0), _spell(length)))


def _slice_along(b: Builder, input: Value, dim: int, start: Dim, size: Dim, step: int = 1) -> Value:
    shape, offsets, strides = list(input.shape), [0] * input.rank, [1] * input.rank
    shape[dim], offsets[dim], strides[dim] = size, start, 1 if size == 1 else step
    if is_static([start, step]):
        return b.op("slice", input, shape=shape, offsets=offsets, strides=strides)
    numbers = map(b.scalars.index, [*offsets, *strides])
    return b.primitive("dynamic_slice", input, *numbers, shape=shape)


@converts(aten.slice.Tensor)
@moves_bytes
def _slice(
    b: Builder, input: Value, dim: int, start: Dim | None, end: Dim | None, step: int
) -> Value:
    size, length = b.shape[dim], input.shape[dim]
    first = find_start(start, length)
    if b.symbols.is_unset(size):
        last = length if end is None else _clamp_place(b, end, length)
        first = _clamp_place(b, start or 0, length)
        count = sympy.Max(_spell((last - first + step - 1) // step), 0)
        b.set_size(size, b.filled(b.symbols.make(count), (), torch.int64))
    return _slice_along(b, input, dim, first, size, 1 if size == 0 else step)


@converts(aten.narrow.default)
@moves_bytes
def _narrow(b: Builder, input: Value, dim: int, start: int, length: int) -> Value:
    return _slice(b, input, dim, start, start + length, 1)


@converts(aten.select.int)
@moves_bytes
def _select(b: Builder, input: Value, dim: int, index: Dim) -> Value:
    first = find_start(index, input.shape[dim])
    if any(b.symbols.depends_on_data(_spell(x)) for x in (index, input.shape[dim])):
        b.check_indices(b.filled(index, (), torch.int64), input, dim % input.rank, wraps=True)
    return b.reshape(_slice_along(b, input, dim, first, 1), b.shape)


@converts(aten.unbind.int)
@moves_bytes
def _unbind(b: Builder, input: Value, dim: int) -> list[Value]:
    return [_select(b, input, dim, index) for index in range(input.shape[dim])]


@converts(aten.split, aten.split_with_sizes, aten.chunk)
@moves_bytes
def _split(b: Builder, input: Value, dim: int, **_: Any) -> list[Value]:
    sizes = [shape[dim] for shape in b.shapes()]
    starts = itertools.accumulate(sizes, initial=0)
    return [_slice_along(b, input, dim, *part) for part in zip(starts, sizes, strict=False)]


@converts(aten.cat, aten.concat, aten.concatenate)
@moves_bytes
def _cat(b: Builder, tensors: list[Value], dim: int) -> Value:
    parts = [b.promote(tensor) for tensor in tensors if 0 not in tensor.shape]
    return b.op("cat", *parts, axis=dim % len(b.shape)) if parts else b.filled(0, b.shape)


@converts(aten.stack)
@moves_bytes
def _stack(b: Builder, tensors: list[Value], dim: int) -> Value:
    shape = list(b.shape)
    shape[dim] = 1
    return _cat(b, [b.reshape(tensor, shape) for tensor in tensors], dim)


@converts(aten.roll)
@moves_bytes
def _roll(b: Builder, input: Value, shifts: list[Dim], dims: list[int]) -> Value:
    if not dims or input.rank == 0:
        input, dims = b.reshape(input, [math.prod(input.shape)]), [0]
    for shift, dim in zip(shifts, dims, strict=True):
        size, dim = input.shape[dim], dim % input.rank
        if not is_static([shift, size]):
            sources = b.primitive(
                "remainder",
                count_up(b, (size,), -shift),
                b.filled(size, (), torch.int64),
                shape=(size,),
                dtype=torch.int64,
                is_helper=True,
                floor=True,
            )
            input = b.primitive("index", input, sources, shape=input.shape, axes=[dim])
        elif size and (cut := -shift % size):
            parts = b.slice(input, dim, cut, size - cut), b.slice(input, dim, 0, cut)
            input = b.op("cat", *parts, shape=input.shape, axis=dim)
    return b.reshape(input, b.shape)


@converts(aten.pad, aten.constant_pad_nd)
@moves_bytes
def _pad(
    b: Builder, input: Value, pad: list[int], mode: str = "constant", value: float | None = None
) -> Value:
    # PyTorch lists the last dimension first.
    pad = [*pad, *[0] * (2 * input.rank - len(pad))]
    before, after = pad[-2::-2], pad[::-2]
    if mode != "constant":
        return b.primitive(f"pad_{mode}", input, *map(b.scalars.index, before))
    if not b.dtype.is_floating_point or not is_static(pad):
        return overlay(b, value or 0, input, before, [1] * input.rank)
    if min(pad, default=0) < 0:
        kept = [
            n + min(x, 0) + min(y, 0) for n, x, y in zip(input.shape, before, after, strict=True)
        ]
        offsets, strides = [max(-x, 0) for x in before], [1] * input.rank
        input = b.op("slice", input, shape=kept, is_helper=True, offsets=offsets, strides=strides)
    if input.shape == b.shape:
        return input
    before, after = ([max(x, 0) for x in sizes] for sizes in (before, after))
    return b.op("pad", input, pad_begin=before, pad_end=after, value=float(value or 0))


@converts(operator.getitem)
@moves_bytes
def _getitem(b: Builder, input: Value | list[Value], index: int) -> Value:
    """The converter of an op with several results may give only the first."""
    results = input if isinstance(input, list) else [input]
    if index >= len(results):
        raise Error(f"result {index} of the op before it is not supported")
    return results[index]
