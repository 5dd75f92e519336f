"""Converters for ops that search, and whose results may have a size that depends on the data."""

import math
from typing import Any

import numpy as np
import torch

from qopt.frontends.torch.converters.builder import Builder, Operand
from qopt.frontends.torch.converters.elementwise import compare, count_up
from qopt.frontends.torch.converters.registry import converts
from qopt.frontends.torch.sizes import Dim, Shape, broadcast
from qopt.frontends.torch.values import Value

aten = torch.ops.aten


def _flatten(b: Builder, value: Value) -> Value:
    return b.reshape(value, [math.prod(value.shape)])


def _add_up(b: Builder, numbers: Value) -> Value:
    wide = b.convert(numbers, torch.int64)
    return b.op("sum", wide, shape=(), is_helper=True, axes=[0], keep_dims=False)


def _find_integers(b: Builder, kind: str, shape: Shape, *operands: Value, **given: Any) -> Value:
    return b.primitive(kind, *operands, shape=shape, dtype=torch.int64, is_helper=True, **given)


def find_places(b: Builder, mask: Value, count: Dim) -> Value:
    """Where the flattened `mask` is not zero. It sets the size `count` to how often that is."""
    flags = b.convert(_flatten(b, mask), torch.bool)
    b.set_size(count, _add_up(b, flags))
    return _find_integers(b, "nonzero", (count,), flags)


def unravel(b: Builder, places: Value, shape: Shape) -> list[Value]:
    """The index along each dimension, for places in the flattened tensor."""
    indices = []
    for size in reversed(shape[1:]):
        divisor = b.filled(size, (), torch.int64)
        indices.append(_find_integers(b, "remainder", places.shape, places, divisor))
        places = _find_integers(b, "quotient", places.shape, places, divisor)
    return [places, *reversed(indices)]


@converts(aten.nonzero_numpy, aten.where.default)
def _nonzero_by_dimension(b: Builder, **given: Value) -> list[Value]:
    (mask,) = given.values()
    return unravel(b, find_places(b, mask, b.shape[0]), mask.shape)


@converts(aten.nonzero, aten.argwhere)
def _nonzero(b: Builder, input: Value) -> Value:
    columns = [b.reshape(x, (*x.shape, 1)) for x in _nonzero_by_dimension(b, input=input)]
    return b.op("cat", *columns, axis=1) if input.rank else b.filled(0, b.shape)


@converts(aten.masked_select)
def _masked_select(b: Builder, input: Value, mask: Value) -> Value:
    shape = broadcast(input.shape, mask.shape)
    input, mask = (
        x if x.shape == shape else b.op("expand", x, shape=shape, is_helper=True)
        for x in (input, mask)
    )
    return b.primitive("index", _flatten(b, input), find_places(b, mask, b.shape[0]), axes=[0])


@converts(aten.searchsorted)
def _search_sorted(
    b: Builder,
    sorted_sequence: Value,
    input: Operand,
    right: bool,
    side: str | None = None,
    sorter: Value | None = None,
    **_: Any,
) -> Value:
    if sorter:
        axis, dtype = sorter.rank - 1, sorted_sequence.dtype
        b.check_indices(sorter, sorted_sequence, axis)
        sorted_sequence = b.primitive(
            "gather", sorted_sequence, sorter, shape=sorter.shape, dtype=dtype, axis=axis
        )
    like: Any = torch.empty(0, dtype=input.dtype) if isinstance(input, Value) else input
    dtype = torch.result_type(torch.empty(0, dtype=sorted_sequence.dtype), like)
    operands = b.convert(sorted_sequence, dtype), b.convert(input, dtype)
    is_right = bool(right) or side == "right"
    return b.promote(b.primitive("search_sorted", *operands, dtype=torch.int64, right=is_right))


@converts(aten.bucketize)
def _bucketize(b: Builder, input: Operand, boundaries: Value, right: bool, **_: Any) -> Value:
    return _search_sorted(b, boundaries, input, right)


def _list_repeats(b: Builder, repeats: Value, count: Dim) -> Value:
    """Each place of `repeats`, as often as that says."""
    repeats = b.convert(repeats, torch.int64)
    zero = b.filled(0, (), torch.int64)
    is_sound = b.primitive(
        "ge", repeats, zero, shape=repeats.shape, dtype=torch.bool, is_helper=True
    )
    b.check(is_sound, "a count of repeats is negative")
    b.set_size(count, _add_up(b, repeats))
    ends = _find_integers(b, "cumsum", repeats.shape, repeats, axis=0)
    return _find_integers(b, "search_sorted", (count,), ends, count_up(b, (count,)), right=True)


@converts(aten.repeat_interleave.Tensor)
def _repeat_places(b: Builder, repeats: Value, **_: Any) -> Value:
    return b.promote(_list_repeats(b, repeats, b.shape[0]))


@converts(aten.repeat_interleave.self_Tensor)
def _repeat_interleave(
    b: Builder, input: Value, repeats: Value, dim: int | None, **_: Any
) -> Value:
    input, dim = (_flatten(b, input), 0) if dim is None else (input, dim % input.rank)
    if repeats.shape != (input.shape[dim],):
        repeats = b.op("expand", repeats, shape=(input.shape[dim],), is_helper=True)
    return b.primitive("index", input, _list_repeats(b, repeats, b.shape[dim]), axes=[dim])


@converts(aten.bincount)
def _bincount(b: Builder, input: Value, weights: Value | None, minlength: int) -> Value:
    places = b.convert(input, torch.int64)
    least, shape = b.filled(minlength - 1, (1,), places.dtype), (places.shape[0] + 1,)
    joined = b.op("cat", places, least, shape=shape, is_helper=True, axis=0)
    greatest = b.reshape(_find_integers(b, "amax", (1,), joined, axes=[0]), ())
    b.set_size(b.shape[0], b.combine("add", greatest, b.filled(1, (), places.dtype)))
    b.check_indices(places, zeros := b.fill(0, b.shape, b.dtype), 0)
    updates = b.promote(weights or 1)
    return b.primitive("index_put", zeros, updates, places, axes=[0], accumulate=True)


@converts(aten._unique2)
def _unique(b: Builder, input: Value, return_inverse: bool, return_counts: bool, **_: Any) -> Any:
    flat = _flatten(b, input)
    (length,), count = flat.shape, b.shape[0]
    ordered = b.take(flat, _find_integers(b, "argsort", flat.shape, flat, axis=0))
    # An element is the first of its kind if a search for it ends there.
    firsts = _find_integers(b, "search_sorted", flat.shape, ordered, ordered)
    starts = find_places(b, compare(b, "eq", firsts, count_up(b, (length,))), count)
    values, nothing = b.take(ordered, starts), b.filled(0, (0,), torch.int64)
    inverse = _find_integers(b, "search_sorted", input.shape, values, input)
    ends = _find_integers(b, "search_sorted", (count,), ordered, values, right=True)
    counts = b.combine("sub", ends, starts)
    return [values, inverse if return_inverse else nothing, counts if return_counts else nothing]


@converts("torchvision.nms")
def _nms(b: Builder, dets: Value, scores: Value, iou_threshold: float) -> Value:
    order = _find_integers(b, "argsort", scores.shape, scores, axis=0, descending=True)
    # The overlap is a float, and the threshold a double.
    threshold = np.float32(iou_threshold)
    if float(threshold) > iou_threshold:
        threshold = np.nextafter(threshold, np.float32(-np.inf))
    kept = b.primitive(
        "nms", b.take(dets, order), shape=scores.shape, dtype=torch.bool, threshold=float(threshold)
    )
    return b.take(order, find_places(b, kept, b.shape[0]))


@converts("torchvision.roi_align")
def _roi_align(
    b: Builder,
    input: Value,
    rois: Value,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool,
    **_: Any,
) -> Value:
    b.check_indices(b.convert(b.slice(rois, 1, 0, 1), torch.int64), input, 0)
    return b.primitive(
        "roi_align",
        input,
        rois,
        scale=float(spatial_scale),
        samples=sampling_ratio,
        aligned=aligned,
    )
