"""Max pools with their indices, and average pools with a divisor of the user's."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch._meta_registrations import pooling_output_shape

from qopt.frontends.torch.decompositions.registry import computing_now, decomposes

aten = torch.ops.aten


def _pick_maxima(
    x: Tensor, rank: int, list_windows: Callable[[int], Tensor]
) -> tuple[Tensor, Tensor]:
    """`list_windows` gives the places of each window along a spatial dimension.

    From the last dimension to the first, this finds the first maximum in row-major order.
    """
    first = x.dim() - rank
    places = torch.arange(math.prod(x.shape[first:])).view(x.shape[first:]).expand(x.shape)
    for dim in reversed(range(first, x.dim())):
        windows = [*[None] * dim, list_windows(dim - first)]
        x, places = aten._unsafe_index(x, windows), aten._unsafe_index(places, windows)
        best = x.argmax(dim + 1, keepdim=True)
        x, places = (y.gather(dim + 1, best).squeeze(dim + 1) for y in (x, places))
    return x, places


def _get(values: int | Sequence[int], dim: int) -> int:
    return values if isinstance(values, int) else values[dim % len(values)]


def _max_pool(
    rank: int,
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
) -> tuple[Tensor, Tensor]:
    def list_windows(dim: int) -> Tensor:
        size, gap, step = x.shape[dim - rank], _get(dilation, dim), _get(stride or kernel, dim)
        count = pooling_output_shape(
            size, _get(kernel, dim), _get(padding, dim), step, gap, ceil_mode
        )
        with computing_now(size, count):
            starts = torch.arange(count)[:, None] * step - _get(padding, dim)
            places = starts + torch.arange(_get(kernel, dim)) * gap
            # The window's first real place stands in for the padding.
            first = torch.where(starts < 0, starts % gap, starts).clamp(max=size - 1)
            return torch.where((places >= 0) & (places < size), places, first)

    return _pick_maxima(x, rank, list_windows)


def _adaptive_max_pool(rank: int, x: Tensor, counts: Sequence[int]) -> tuple[Tensor, Tensor]:
    if 0 in counts:
        shape = (*x.shape[:-rank], *counts)
        return x.new_zeros(shape), x.new_zeros(shape, dtype=torch.int64)

    def list_windows(dim: int) -> Tensor:
        size, count = x.shape[dim - rank], counts[dim]
        with computing_now(size, count):
            numbers = torch.arange(count)[:, None]
            places = numbers * size // count + torch.arange((size + count - 1) // count + 1)
            return places.minimum(((numbers + 1) * size - 1) // count)

    return _pick_maxima(x, rank, list_windows)


def _average_pool(
    rank: int,
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    ceil_mode: bool,
    _: bool,
    divisor: int,
) -> Tensor:
    pool = getattr(aten, f"avg_pool{rank}d")
    means: Tensor = pool(x, kernel, stride, padding, ceil_mode, False)
    for dim in range(rank):
        size, count = x.shape[dim - rank], means.shape[dim - rank]
        with computing_now(size, count):
            starts = torch.arange(count) * _get(stride or kernel, dim) - _get(padding, dim)
            inside = (starts + _get(kernel, dim)).clamp(max=size) - starts.clamp(min=0)
            inside = inside.float().view(-1, *[1] * (rank - 1 - dim))
        means = means * inside
    return (means / divisor).to(x.dtype)


for _rank in (1, 2, 3):
    decomposes(getattr(aten, f"max_pool{_rank}d_with_indices").default)(partial(_max_pool, _rank))
    decomposes(getattr(aten, f"adaptive_max_pool{_rank}d").default)(
        partial(_adaptive_max_pool, _rank)
    )
for _rank in (2, 3):
    decomposes(getattr(aten, f"avg_pool{_rank}d").default)(partial(_average_pool, _rank))
