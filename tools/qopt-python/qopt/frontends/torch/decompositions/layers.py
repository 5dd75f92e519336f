"""Layers that are rare enough to be made of other ops."""

import itertools
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from qopt.frontends.torch.decompositions.registry import computing_now, decomposes
from qopt.runtime import Error

aten = torch.ops.aten


@decomposes(aten.bilinear.default)
def _bilinear(x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    products = F.linear(y, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    result: Tensor = (products * x.unsqueeze(-2)).sum(-1)
    return result if bias is None else result + bias


@decomposes(aten.rrelu.default)
def _rrelu(
    x: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, *_: Any
) -> Tensor:
    if training:
        raise Error("it is in training mode; call model.eval() first")
    return F.leaky_relu(x, (lower + upper) / 2)


@decomposes(aten.batch_norm.default)
def _normalize_by_batch(x: Tensor, weight: Any, bias: Any, *others: Any) -> Tensor:
    """A batch norm without running statistics takes those of its input."""
    eps, dims = others[4], [0, *range(2, x.dim())]
    centered, shape = x - x.mean(dims, keepdim=True), [-1, *[1] * (x.dim() - 2)]
    result = centered * (centered.square().mean(dims, keepdim=True) + eps).rsqrt()
    scaled: Tensor = result if weight is None else result * weight.view(shape)
    return scaled if bias is None else scaled + bias.view(shape)


@decomposes(aten.embedding_renorm.default)
def _limit_rows(table: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    """An embedding with `max_norm` shortens the rows that it reads, within its table."""
    places = indices.flatten().long()
    rows = table[places]
    norms = torch.linalg.vector_norm(rows, norm_type, -1, keepdim=True)
    return table.index_put(
        (places,), rows * torch.where(norms > max_norm, max_norm / (norms + 1e-7), 1)
    )


def _measure(differences: Tensor, p: float) -> Tensor:
    norms: Tensor = torch.linalg.vector_norm(differences, p, -1)
    return norms


@decomposes(aten.cdist.default, aten._cdist_forward.default)
def _distances(x: Tensor, y: Tensor, p: float = 2, mode: int | None = None) -> Tensor:
    # PyTorch, too, gives up some precision for a GEMM beyond 25 rows, unless `mode` is 2.
    is_large = any(type(n) is not int or n > 25 for n in (x.shape[-2], y.shape[-2]))
    if p != 2 or mode == 2 or not (is_large or mode == 1):
        return _measure(x.unsqueeze(-2) - y.unsqueeze(-3), p)
    squares = x.square().sum(-1).unsqueeze(-1) + y.square().sum(-1).unsqueeze(-2)
    return (squares - 2 * (x @ y.mT)).clamp(min=0).sqrt()


@decomposes(aten.pdist.default)
def _distances_within(x: Tensor, p: float = 2) -> Tensor:
    with computing_now(x.shape[0]):
        first, second = torch.triu_indices(x.shape[0], x.shape[0], 1)
    return _measure(x.index_select(0, first) - x.index_select(0, second), p)


def _find_coordinates(grid: Tensor, size: int, padding: int, aligns_corners: bool) -> Tensor:
    """In pixels. `padding` is 0 for zeros, 1 for the border and 2 for reflection."""
    span, low = (size - 1, 0.0) if aligns_corners else (size, -0.5)
    places = (grid + 1) / 2 * span if aligns_corners else ((grid + 1) * span - 1) / 2
    if padding == 2 and span:
        places = span - ((places - low).abs() % (2 * span) - span).abs() + low
    return places.clamp(0, size - 1) if padding else places


@decomposes(aten.grid_sampler_3d.default)
def _sample_volume(x: Tensor, grid: Tensor, mode: int, padding: int, aligns: bool) -> Tensor:
    """`mode` is 0 for linear and 1 for the nearest."""
    taps = []
    for size, along in zip(x.shape[2:], grid.unbind(-1)[::-1], strict=True):
        places = _find_coordinates(along, size, padding, aligns).flatten(1).unsqueeze(1)
        below = places.round() if mode else places.floor()
        shares = [torch.ones_like(places)] if mode else [below + 1 - places, places - below]
        taps.append([(below + i, share, size) for i, share in enumerate(shares)])

    def read(corner: Any) -> Tensor:
        index: Any = 0
        for place, _, size in corner:
            index = index * size + place.clamp(0, size - 1).nan_to_num().long()
        share = math.prod(part.where((at >= 0) & (at < size), 0) for at, part, size in corner)
        return x.flatten(2).gather(2, index.expand(-1, x.shape[1], -1)) * share

    corners = map(read, itertools.product(*taps))
    return sum(corners, next(corners)).reshape(*x.shape[:2], *grid.shape[1:4])
