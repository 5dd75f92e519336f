"""Holds the imported model, in float, to the user's own."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import torch

from qopt.frontends.torch.source.model import Batch, ModelError, Source
from qopt.frontends.torch.source.watcher import find_typical_magnitude

# The share of a value that a float kernel may be off by, and that a step of 8 bits is.
FLOAT_NOISE, INT8_NOISE = 2e-6, 2**-7
_CLOSE, _MARGIN, _TRIALS = 2e-4, 8, 12

# For each call: the outputs, and then the written inputs.
Results = Sequence[Sequence[torch.Tensor]]


class Difference(NamedTuple):
    call: int
    result: int
    text: str


def _find_errors(wanted: torch.Tensor, got: torch.Tensor) -> torch.Tensor:
    """NaN may stand for infinity, since the order of a sum decides between them."""
    if not wanted.is_floating_point():
        return torch.where(wanted == got, 0, (wanted.double() - got.double()).abs().clamp(min=1))
    x, y = wanted.double(), got.double()
    is_same = (x == y) | (x.isnan() & ~y.isfinite()) | (y.isnan() & ~x.isfinite())
    return torch.where(is_same, 0, (x - y).abs().nan_to_num(torch.inf, torch.inf))


def describe_difference(wanted: torch.Tensor, got: torch.Tensor, slack: float = 0) -> str:
    """Empty if they are close, or within `slack`."""
    if wanted.shape != got.shape:
        return f"has the shape {list(got.shape)}, and not {list(wanted.shape)}"
    if wanted.numel() == 0:
        return ""
    tolerance = torch.full(wanted.shape, slack, dtype=torch.float64)
    if wanted.is_floating_point():
        share = max(_CLOSE, 2 * torch.finfo(wanted.dtype).eps)
        magnitudes = wanted.double().abs().nan_to_num(0, 0) + find_typical_magnitude(wanted)
        tolerance += share * magnitudes
    errors = _find_errors(wanted, got)
    if not (is_off := errors > tolerance).any():
        return ""
    worst = int(torch.where(is_off, errors, 0).argmax())
    x, y = (float(tensor.flatten()[worst]) for tensor in (got, wanted))
    return f"differs in {int(is_off.sum())} of {is_off.numel()} elements, as by {x:.6g} for {y:.6g}"


def find_difference(
    wanted: Results, got: Results, disturbed: Callable[[int], Results]
) -> Difference | None:
    """The first that rounding does not explain.

    `disturbed` runs the model with rounding errors drawn from a seed. It shows how far those can
    move each result, which is far indeed after a division by a small difference, or an `argmax`.
    """
    slack: dict[tuple[int, int], float] = {}
    for call, (ours, theirs) in enumerate(zip(got, wanted, strict=True)):
        if len(ours) != len(theirs):
            return Difference(call, 0, f"is one of {len(ours)} tensors, and not of {len(theirs)}")
        slack |= {(call, result): 0 for result in range(len(ours))}

    for seed in range(_TRIALS + 1):
        texts = {
            (i, j): describe_difference(wanted[i][j], got[i][j], _MARGIN * spread)
            for (i, j), spread in slack.items()
        }
        slack = {key: spread for key, spread in slack.items() if texts[key]}
        if not slack or seed == _TRIALS:
            break
        with suppress(ModelError):
            other = disturbed(seed)
            for i, j in list(slack):
                if wanted[i][j].shape != other[i][j].shape:
                    del slack[i, j]  # Rounding decides what is selected.
                elif wanted[i][j].numel():
                    spread = float(_find_errors(wanted[i][j], other[i][j]).max())
                    slack[i, j] = max(slack[i, j], spread)
    return next((Difference(*key, texts[key]) for key in slack), None)


def compare(
    source: Source,
    batches: Sequence[Batch],
    wanted: Results,
    got: Results,
    noise: float = FLOAT_NOISE,
) -> Difference | None:
    """`wanted` is what `source` gives for the batches, with the inputs after the outputs."""
    return find_difference(
        wanted, got, lambda seed: [x.select() for x in source.run(batches, noise, seed)]
    )
