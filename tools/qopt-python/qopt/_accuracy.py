"""Compares a compiled model with the float one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qopt._native import Error, Executable

# What equal results count as, since JSON has no infinity.
EXACT_DB = 200.0


class Sample(NamedTuple):
    """The flat inputs of one batch, and the float model's results after the batches before it."""

    inputs: list[NDArray[Any]]
    results: list[NDArray[Any]]


@dataclass
class Powers:
    """Of the exact values and of the errors, over any number of batches."""

    signal: float = 0
    noise: float = 0

    def add(self, exact: NDArray[Any], rounded: NDArray[Any]) -> None:
        """What is not finite in `exact`, such as a mask, is left out."""
        if not (finite := np.isfinite(exact)).all():
            exact, rounded = exact[finite], rounded[finite]
        self.signal += float(np.square(exact, dtype=np.float64).sum())
        self.noise += float(np.square(np.subtract(exact, rounded, dtype=np.float64)).sum())

    @property
    def decibels(self) -> float:
        if self.noise == 0:
            return EXACT_DB
        ratio = self.signal / self.noise
        return max(-EXACT_DB, min(10 * math.log10(ratio), EXACT_DB)) if ratio > 0 else -EXACT_DB


def run_next(executable: Executable, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Carries the state on, but starts afresh where that fails, as when a KV cache is full."""
    try:
        return executable.run(inputs)
    except Error:
        executable.reset()
        return executable.run(inputs)


def measure_outputs(executable: Executable, samples: Sequence[Sample]) -> dict[str, float]:
    """The SQNR of each output of floats, by its name."""
    outputs = executable.outputs()
    powers = {i: Powers() for i, (_, dtype, _) in enumerate(outputs) if dtype.startswith("float")}
    for inputs, expected in samples:
        actual = run_next(executable, inputs)
        for index, power in powers.items():
            power.add(expected[index], actual[index])
    executable.reset()
    return {outputs[index][0]: power.decibels for index, power in powers.items()}
