"""Compares a compiled model with the float one."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qopt._native import Executable, Graph
from qopt.frontends.samples import Sample, run_next
from qopt.runtime import Report

# What equal results count as, since JSON has no infinity.
EXACT_DB = 200.0
_MAX_OUTPUTS_SHOWN = 4


def _subtract_row_means(x: NDArray[Any], counted: NDArray[np.bool_]) -> NDArray[Any]:
    sums = x.sum(-1, np.float64, keepdims=True, where=counted)
    means = sums / np.maximum(counted.sum(-1, keepdims=True), 1)
    return np.asarray(np.subtract(x, means, dtype=np.float32))


@dataclass
class Powers:
    """Of the exact values and of the errors, over any number of batches."""

    # A row of such a length scores tokens. Softmax ignores its mean, which may dwarf the rest.
    vocabulary_sizes: Sequence[int]
    signal: float = 0
    noise: float = 0

    def add(self, exact: NDArray[Any], rounded: NDArray[Any]) -> None:
        """What is not finite in `exact`, such as a mask, is left out."""
        finite = np.isfinite(exact)
        if exact.ndim and exact.shape[-1] in self.vocabulary_sizes:
            exact, rounded = (_subtract_row_means(x, finite) for x in (exact, rounded))
        if not finite.all():
            exact, rounded = exact[finite], rounded[finite]
        self.signal += float(np.square(exact, dtype=np.float64).sum())
        self.noise += float(np.square(np.subtract(exact, rounded, dtype=np.float64)).sum())

    @property
    def decibels(self) -> float:
        if self.noise == 0:
            return EXACT_DB
        ratio = self.signal / self.noise
        return max(-EXACT_DB, min(10 * math.log10(ratio), EXACT_DB)) if ratio > 0 else -EXACT_DB


def measure_outputs(
    executable: Executable, samples: Sequence[Sample], vocabulary_sizes: Sequence[int]
) -> dict[str, float]:
    """The SQNR of each output of floats, by its name."""
    inputs = executable.inputs()
    outputs = executable.outputs() + [inputs[index] for index in executable.written_inputs()]
    powers = {
        i: Powers(vocabulary_sizes)
        for i, (_, dtype, _) in enumerate(outputs)
        if dtype.startswith("float")
    }
    for given, expected in samples:
        actual = run_next(executable, given)
        for index, power in powers.items():
            power.add(expected[index], actual[index])
    executable.reset()
    return {outputs[index][0]: power.decibels for index, power in powers.items()}


def make_report(graph: Graph, decibels: Mapping[str, float]) -> Report:
    """`decibels` has the SQNR of each output that was measured."""
    rows = [{"name": name, "sqnr_db": round(value, 1)} for name, value in decibels.items()]
    text = graph.report_text()
    if rows:
        worst = sorted(decibels, key=decibels.__getitem__)[:_MAX_OUTPUTS_SHOWN]
        shown = [f"{decibels[name]:.1f} dB" + f" in {name}" * (len(rows) > 1) for name in worst]
        text += "\nSQNR against float: " + ", ".join(shown + ["..."] * (len(rows) > len(worst)))
    return Report(text, json.dumps(json.loads(graph.report_json()) | {"outputs": rows}))
