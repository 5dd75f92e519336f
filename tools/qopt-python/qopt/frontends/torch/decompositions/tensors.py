"""Ops that pick, count and order elements."""

from typing import Any

import torch
from torch import Tensor

from qopt.frontends.torch.decompositions.registry import decomposes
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
    x, mask = torch.broadcast_tensors(x, mask)  # type: ignore[no-untyped-call]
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
