"""Ops that pick, count and order elements."""

from typing import Any

import torch
from torch import Tensor

from qopt.frontends.torch.decompositions.registry import computing_now, decomposes
from qopt.runtime import Error

aten = torch.ops.aten


def _index_diagonal(x: Tensor, offset: int) -> list[Tensor | None]:
    """Of the last two dimensions."""
    top, left = max(-offset, 0), max(offset, 0)
    length = torch.sym_max(torch.sym_min(x.shape[-2] - top, x.shape[-1] - left), 0)
    return [*[None] * (x.dim() - 2), torch.arange(length) + top, torch.arange(length) + left]


@decomposes(aten.diagonal.default)
def _diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    x = x.movedim((dim1, dim2), (-2, -1))
    return aten.index(x, _index_diagonal(x, offset))


@decomposes(aten.diagonal_scatter.default)
def _diagonal_scatter(x: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    x = x.movedim((dim1, dim2), (-2, -1))
    return aten.index_put(x, _index_diagonal(x, offset), src).movedim((-2, -1), (dim1, dim2))


@decomposes(aten.take.default)
def _take(x: Tensor, index: Tensor) -> Any:
    return aten.index(x.flatten(), [index])


def _pick_in_order(x: Tensor, dim: int, keepdim: bool, find_rank: Any) -> tuple[Tensor, Tensor]:
    """`find_rank` takes the length of a row and its count of NaN, which comes last."""
    if x.dim() == 0:
        return x, torch.zeros((), dtype=torch.int64)
    values, places = x.sort(dim=dim, stable=True)
    rank = find_rank(x.shape[dim], x.isnan().sum(dim, keepdim=True))
    values, places = values.gather(dim, rank), places.gather(dim, rank)
    return (values, places) if keepdim else (values.squeeze(dim), places.squeeze(dim))


@decomposes(aten.kthvalue.default)
def _kth_value(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return _pick_in_order(x, dim, keepdim, lambda _, nans: torch.full_like(nans, k - 1))


@decomposes(aten.median.dim)
def _median(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return _pick_in_order(x, dim, keepdim, lambda n, nans: (n - nans).where(nans > 0, (n - 1) // 2))


@decomposes(aten.nanmedian.dim)
def _nan_median(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    return _pick_in_order(x, dim, keepdim, lambda n, nans: (n - 1 - nans).clamp(min=0) // 2)


decomposes(aten.median.default)(lambda x: _median(x.flatten(), 0)[0])
decomposes(aten.nanmedian.default)(lambda x: _nan_median(x.flatten(), 0)[0])


@decomposes(aten.histc.default)
def _histogram(x: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    values = x.flatten().float()
    low, high = (values.min(), values.max()) if min == max else (min, max)
    if torch.is_tensor(low) and torch.is_tensor(high):
        low, high = low - (low == high).float(), high + (low == high).float()
    is_inside = (values >= low) & (values <= high)
    places = ((values - low) * bins / (high - low)).where(is_inside, 0).long().clamp(max=bins - 1)
    return torch.zeros(bins, dtype=torch.int64).index_add(0, places, is_inside.long()).to(x.dtype)


@decomposes(aten.masked_scatter.default)
def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = torch.broadcast_tensors(x, mask)
    places = mask.flatten().cumsum(0) * mask.flatten()
    # A first element that nothing keeps lets the source be empty.
    padded = torch.cat([source.new_zeros(1), source.flatten()])
    return torch.where(mask, padded.index_select(0, places).view(x.shape), x)


@decomposes(aten.embedding_bag.default, aten.embedding_bag.padding_idx)
def _embedding_bag(
    weight: Tensor,
    indices: Tensor,
    offsets: Tensor,
    _scales_gradient: bool = False,
    mode: int = 0,
    _is_sparse: bool = False,
    factors: Tensor | None = None,
    has_last_offset: bool = False,
    padding_idx: int | None = None,
) -> tuple[Tensor]:
    if indices.dim() != 1:
        raise Error("its indices must have one dimension")
    rows, count = torch.embedding(weight, indices), offsets.shape[0] - has_last_offset
    if factors is not None:
        rows = rows * factors[:, None]
    # What belongs to no bag goes into one more.
    places = torch.arange(indices.shape[0], dtype=offsets.dtype)
    bags = torch.searchsorted(offsets, places, right=True) - 1
    if padding_idx is not None:
        bags = bags.where(indices != padding_idx % weight.shape[0], count)
    empty = rows.new_zeros(count + 1, weight.shape[1])
    if mode == 0:
        return (empty.index_add(0, bags, rows)[:count],)
    reduce = "mean" if mode == 1 else "amax"
    return (aten.index_reduce(empty, 0, bags, rows, reduce, include_self=False)[:count],)


@decomposes(aten.as_strided.default)
def _as_strided(x: Tensor, size: list[int], stride: list[int], offset: int | None = None) -> Any:
    if not x.is_contiguous() or x.storage_offset() or x.untyped_storage().nbytes() != x.nbytes:
        raise Error("it needs a contiguous tensor that is no part of another; clone it first")
    with computing_now(*size, *stride, offset or 0):
        places = torch.full((), offset or 0)
        for count, step in zip(size, stride, strict=True):
            places = places.unsqueeze(-1) + torch.arange(count) * step
    return aten.index(x.flatten(), [places])


@decomposes(aten.nonzero_static.default)
def _nonzero_static(x: Tensor, size: int, fill_value: int = -1) -> Tensor:
    counts = (x.flatten() != 0).cumsum(0)
    places = torch.searchsorted(counts, torch.arange(size), right=True)[:, None]
    with computing_now(*x.shape):
        sizes = torch.tensor(x.shape, dtype=torch.int64)
        steps = sizes.flip(0).cumprod(0).flip(0) // sizes
    return (places // steps % sizes).where(places < x.numel(), fill_value)


@decomposes(aten.signbit.default)
def _sign_bit(x: Tensor) -> Tensor:
    """NaN counts as positive."""
    return (x < 0) | (1 / x < 0)


@decomposes(aten.copysign.Tensor, aten.copysign.Scalar)
def _copy_sign(x: Tensor, sign: Any) -> Tensor:
    magnitude = x.abs() * 1.0
    return torch.where(_sign_bit(torch.ones(()) * sign), -magnitude, magnitude)


@decomposes(aten.hypot.default)
def _hypotenuse(x: Tensor, y: Tensor) -> Tensor:
    """The squares themselves may overflow."""
    long, short = x.abs().maximum(y.abs()), x.abs().minimum(y.abs())
    ratio = (short / long).where(short != long, 1)
    return (long * (1 + ratio * ratio).sqrt()).masked_fill(x.isinf() | y.isinf(), torch.inf)


decomposes(aten.fmax.default)(lambda x, y: x.where(y.isnan() | (x > y), y))
decomposes(aten.fmin.default)(lambda x, y: x.where(y.isnan() | (x < y), y))
