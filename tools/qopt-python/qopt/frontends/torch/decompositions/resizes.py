"""Bicubic and antialiased resizes, as one filter along each dimension."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from qopt.frontends.torch.converters.builder import Builder
from qopt.frontends.torch.converters.registry import converts
from qopt.frontends.torch.decompositions.registry import computing_now, decomposes
from qopt.frontends.torch.values import Value
from qopt.runtime import Error

aten = torch.ops.aten

# Takes the old size, the new one, and a step between new pixels. Gives the arguments of `resample`.
MakeFilter = Callable[[int, int, Any], tuple[Tensor, Tensor]]

torch.library.define(
    "qopt::resample", "(Tensor self, Tensor starts, Tensor weights, int dim) -> Tensor"
)


@torch.library.register_fake("qopt::resample")  # type: ignore[untyped-decorator]
def _describe_resample(x: Tensor, starts: Tensor, _: Tensor, dim: int) -> Tensor:
    return x.new_empty((*x.shape[:dim], starts.shape[0], *x.shape[dim + 1 :]))


@converts("qopt.resample")
def _resample(b: Builder, input: Value, starts: Value, weights: Value, dim: int) -> Value:
    return b.primitive("resample", input, starts, weights, axis=dim)


def _cubic(distance: Tensor, a: float) -> Tensor:
    """Keys's kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return torch.where(distance < 1, near, torch.where(distance < 2, far, 0))


def _triangle(distance: Tensor) -> Tensor:
    return (1 - distance).clamp(min=0)


def _make_bicubic(aligns: bool, _: int, size: int, step: Any) -> tuple[Tensor, Tensor]:
    places = torch.arange(size, dtype=torch.float32)
    places = places * step if aligns else (places + 0.5) * step - 0.5
    first = places.floor()
    distances = (places - first)[:, None] - torch.arange(-1, 3)
    return first.long() - 1, _cubic(distances.abs(), -0.75)


def _make_antialiased(
    kernel: Callable[[Tensor], Tensor],
    reach: int,
    dtype: torch.dtype,
    old: int,
    size: int,
    step: Any,
) -> tuple[Tensor, Tensor]:
    """To shrink, it widens `kernel`, which is 0 from `reach` on."""
    width = torch.sym_max(step, 1.0)
    centres = (torch.arange(size, dtype=dtype)[:, None] + 0.5) * step
    starts = (centres - reach * width + 0.5).long().clamp(min=0)
    places = starts + torch.arange(2 * reach * (old // torch.sym_max(size - 1, 1) + 1) + 1)
    is_inside = places < (centres + reach * width + 0.5).long().clamp(max=old)
    weights = kernel(((places - centres + 0.5) / width).abs()) * is_inside
    total = weights.sum(1, keepdim=True)
    if all(type(x) is int for x in (old, size)):
        weights = weights[:, : max(int(is_inside.sum(1).max()), 1)]
    return starts[:, 0], weights / torch.where(total == 0, 1, total)


def _resample_bytes(x: Tensor, starts: Tensor, weights: Tensor, dim: int) -> Tensor:
    """PyTorch gives the weights 16 bits, and rounds after each dimension."""
    with computing_now():
        greatest = float(weights.max())
        bits = next((n for n in range(22) if int(0.5 + greatest * 2 ** (n + 1)) >= 2**15), 22)
        weights = (weights * 2**bits + weights.sign() / 2).int()
    sums: Tensor = torch.ops.qopt.resample(x.int(), starts, weights, dim)
    return ((sums + (1 << bits - 1)) >> bits).clamp(0, 255).to(torch.uint8)


def _resize(
    make_filter: MakeFilter,
    x: Tensor,
    sizes: Sequence[int],
    aligns: bool,
    factors: Sequence[float | None],
    skips_same_size: bool,
) -> Tensor:
    dtype = x.dtype
    for dim, size, factor in ((3, sizes[1], factors[1]), (2, sizes[0], factors[0])):
        old = x.shape[dim]
        is_static = type(old) is type(size) is int
        if skips_same_size and is_static and old == size:
            continue
        step: Any = 1 / factor if factor else old / size
        if aligns:
            step = (old - 1) * torch.sym_min(size - 1, 1) / torch.sym_max(size - 1, 1)
        with computing_now(old, size):
            starts, weights = make_filter(old, size, step)
        if dtype != torch.uint8:
            x = torch.ops.qopt.resample(x.float(), starts, weights, dim)
        elif is_static and skips_same_size:
            x = _resample_bytes(x, starts, weights, dim)
        else:
            raise Error("on uint8 it needs antialias=True and fixed sizes; else convert to float")
    return x.to(dtype)


@decomposes(aten.upsample_bicubic2d.default)
def _resize_bicubic(
    x: Tensor, sizes: Sequence[int], aligns: bool, *factors: float | None
) -> Tensor:
    return _resize(partial(_make_bicubic, aligns), x, sizes, aligns, (*factors, None, None), False)


def _resize_antialiased(
    kernel: Any, reach: int, x: Tensor, sizes: Sequence[int], aligns: bool, *factors: float | None
) -> Tensor:
    dtype = torch.float64 if x.dtype == torch.uint8 else torch.float32
    make_filter = partial(_make_antialiased, kernel, reach, dtype)
    return _resize(make_filter, x, sizes, aligns, (*factors, None, None), True)


def _resize_by(
    resize: Any, x: Tensor, sizes: Sequence[int] | None, aligns: bool, factors: Any
) -> Any:
    sizes = sizes or [
        old * int(factor) if factor == int(factor) else torch.sym_int(old * factor)
        for old, factor in zip(x.shape[2:], factors, strict=True)
    ]
    return resize(x, sizes, aligns, *(factors or ()))


decomposes(aten.upsample_bicubic2d.vec)(partial(_resize_by, _resize_bicubic))
for _op, _kernel, _reach in [
    (aten._upsample_bilinear2d_aa, _triangle, 1),
    (aten._upsample_bicubic2d_aa, partial(_cubic, a=-0.5), 2),
]:
    _function = decomposes(_op.default)(partial(_resize_antialiased, _kernel, _reach))
    decomposes(_op.vec)(partial(_resize_by, _function))
