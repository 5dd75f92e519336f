"""Rounding as `quantize` and `dequantize` do it, with gradients that pass straight through."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

# How much the latest batch counts, for the observers that cannot follow a changing model.
_DEFAULT_RATE = 0.01


@dataclass(frozen=True)
class Encoding:
    is_half: bool
    min: int
    max: int
    symmetric: bool
    min_scale: float = 0

    def choose(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """The scale and the zero point that `choose_qparams` gives."""
        low, high = low.clamp(max=0), high.clamp(min=0)
        middle = -((self.min + self.max) // -2)
        if self.symmetric:
            scale = torch.maximum(-low, high) / (self.max - middle)
        else:
            scale = high / (self.max - self.min) - low / (self.max - self.min)
        scale = torch.where(low == high, 2.0**-23, scale.clamp(min=2.0**-126)).clamp(
            min=self.min_scale
        )
        zero = (self.min - (low / scale).round()).clamp(self.min, self.max)
        return scale, torch.full_like(zero, middle) if self.symmetric else zero


class RoundInBlocks(torch.nn.Module):
    """For weights and dynamic activations, whose range is taken anew in each call."""

    def __init__(self, encoding: Encoding, blocks: Sequence[int] = (), token_rank: int = 0) -> None:
        """Each of the `blocks` has a scale, or else each token of the last dimensions does."""
        super().__init__()
        self.encoding, self.blocks, self.token_rank = encoding, tuple(blocks), token_rank

    def forward(self, x: Tensor) -> Tensor:
        with torch.no_grad():
            rounded = x.half().float() if self.encoding.is_half else self._round(x)
        return x + (rounded - x).detach()

    def _round(self, x: Tensor) -> Tensor:
        blocks = self.blocks or (1,) * x.dim()
        if self.token_rank:
            blocks = (*x.shape[: -self.token_rank], *(1,) * self.token_rank)
        sizes = [
            n for size, count in zip(x.shape, blocks, strict=True) for n in (count, size // count)
        ]
        split, within = x.reshape(sizes), list(range(1, len(sizes), 2))
        scale, zero = self.encoding.choose(split.amin(within, True), split.amax(within, True))
        has_groups = any(1 < n < size for n, size in zip(self.blocks, x.shape, strict=False))
        # XNNPACK holds the scales of groups in bfloat16, but takes only symmetric ones.
        if x.dim() == 2 and has_groups and self.encoding.symmetric:
            scale = ((scale.view(torch.int32) + 0xFFFF) & -0x10000).view(torch.float32)
        stored = ((split / scale).round() + zero).clamp(self.encoding.min, self.encoding.max)
        return ((stored - zero) * scale).reshape(x.shape)


class RoundFoldedWeight(torch.nn.Module):
    """Rounds a weight with one scale as it will be once its batch norm is folded in."""

    def __init__(self, encoding: Encoding, channels: Sequence[int]) -> None:
        """`channels` splits the weight into its output channels."""
        super().__init__()
        self.round, self.channels = RoundInBlocks(encoding), tuple(channels)

    def forward(self, x: Tensor, gain: Tensor | None, variance: Tensor, epsilon: float) -> Tensor:
        factors = (torch.rsqrt(variance + epsilon) * (1 if gain is None else gain)).detach()
        factors = torch.where(factors == 0, 2.0**-60, factors).view(self.channels)
        factors = factors.repeat_interleave(x.shape[0] // self.channels[0], 0)
        return self.round.forward(x * factors) / factors


class Observer(torch.nn.Module):
    """Tracks the range of each value that shares it while it trains, and rounds to their union."""

    ranges: Tensor

    def __init__(
        self, encoding: Encoding, method: str, arguments: Sequence[float], names: Sequence[str]
    ) -> None:
        super().__init__()
        self.encoding, self.method, self.names = encoding, method, list(names)
        self.rate = arguments[0] if method == "moving_average" else _DEFAULT_RATE
        unseen = arguments if method == "fixed" else [torch.inf, -torch.inf]
        self.register_buffer("ranges", torch.tensor([unseen] * len(names)))

    def get_range(self) -> tuple[Tensor, Tensor]:
        return self.ranges[:, 0].min(), self.ranges[:, 1].max()

    def forward(self, x: Tensor, member: int) -> Tensor:
        if self.encoding.is_half:
            return x + (x.half().float() - x).detach()
        with torch.no_grad():
            known = self.ranges[member]
            is_new = bool(known[0] > known[1])
            if is_new or (self.training and self.method != "fixed"):
                low, high = x.aminmax()
                if self.method == "min_max" or is_new:
                    known.copy_(torch.stack([known[0].minimum(low), known[1].maximum(high)]))
                else:
                    known.lerp_(torch.stack([low, high]), self.rate)
            scale, zero = self.encoding.choose(*self.get_range())
        limits = self.encoding.min, self.encoding.max
        return torch.fake_quantize_per_tensor_affine(x, scale, zero.int(), *limits)


def round_argument(
    rounding: torch.nn.Module, x: Tensor, factor: float, shape: Sequence[int] | None, *more: Any
) -> Tensor:
    """Rounds an argument that its op may first convert, multiply or reshape."""
    if factor == 1 and shape is None:
        return cast(Tensor, rounding(x.float(), *more))
    rounded: Tensor = rounding(x.float().reshape(shape or x.shape) * factor, *more)
    return rounded.reshape(x.shape) / factor if factor else x
