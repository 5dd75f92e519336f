"""A bicubic resize as two passes of four taps, where PyTorch's decomposition has sixteen."""

from collections.abc import Sequence

import torch
from torch import Tensor

# The parameter of Keys's cubic kernel that PyTorch uses.
_A = -0.75


def _weigh(distance: Tensor, is_near: bool) -> Tensor:
    if is_near:
        return ((_A + 2) * distance - (_A + 3)) * distance * distance + 1
    return ((_A * distance - 5 * _A) * distance + 8 * _A) * distance - 4 * _A


def _resize_along(x: Tensor, dim: int, size: int, aligns: bool, factor: float | None) -> Tensor:
    old, places = x.shape[dim], torch.arange(size, dtype=torch.float32)
    if aligns:
        places = places * ((old - 1) / torch.sym_max(size - 1, 1))
    else:
        places = (places + 0.5) * (1 / factor if factor else old / size) - 0.5
    first = places.floor()
    fraction = (places - first).reshape(size, *[1] * (-1 - dim))

    def take(tap: int) -> Tensor:
        indices = (first.long() + tap).clamp(0, old - 1)
        taken: Tensor = torch.ops.aten._unsafe_index(x, [*[None] * (x.dim() + dim), indices])
        return taken * _weigh((fraction - tap).abs(), is_near=tap in (0, 1))

    return take(-1) + take(0) + take(1) + take(2)


def resize_bicubic(
    input: Tensor,
    output_size: Sequence[int],
    align_corners: bool,
    scales_h: float | None = None,
    scales_w: float | None = None,
) -> Tensor:
    rows = _resize_along(input, -1, output_size[1], align_corners, scales_w)
    return _resize_along(rows, -2, output_size[0], align_corners, scales_h)


def resize_bicubic_by(
    input: Tensor,
    output_size: Sequence[int] | None,
    align_corners: bool,
    scale_factors: Sequence[float] | None,
) -> Tensor:
    factors = scale_factors or ()
    sizes = output_size or [
        old * int(x) if x == int(x) else torch.sym_int(old * x)
        for old, x in zip(input.shape[2:], factors, strict=True)
    ]
    return resize_bicubic(input, sizes, align_corners, *factors)
