"""Compares the result of each layer with its exact form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from qopt._native import Graph, Mode
from qopt.analysis.study import Study
from qopt.frontends.samples import run_next
from qopt.runtime._native import Session

Layer = dict[str, Any]

# What equal results count as, since JSON has no infinity.
EXACT_DB = 200.0
_BINS, _MAX_BATCHES = 64, 4


def _subtract_row_means(x: NDArray[Any], counted: NDArray[np.bool_]) -> NDArray[Any]:
    sums = x.sum(-1, np.float64, keepdims=True, where=counted)
    means = sums / np.maximum(counted.sum(-1, keepdims=True), 1)
    return np.asarray(np.subtract(x, means, dtype=np.float32))


@dataclass
class _Powers:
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


def measure_values(study: Study, isolated: Graph, in_float: Graph, layers: list[Layer]) -> None:
    """Adds to each layer its errors, and the histogram of its exact result.

    It changes the two graphs, which are the converted model and its exact form.
    """
    whole, vocabulary_sizes = isolated.copy(), isolated.vocabulary_sizes()
    for graph in (isolated, whole, in_float):
        graph.return_results([layer["name"] for layer in layers], graph is isolated)
    for graph in (isolated, whole):
        graph.partition(study.partition)
    exact, *rounded = (
        x.compile(Mode.AS_IT_STANDS, study.threads) for x in (in_float, isolated, whole)
    )

    batches = study.pick_batches(_MAX_BATCHES)
    # The places among `layers` of each entry's.
    places = [[i for i, x in enumerate(layers) if x["entry"] == name] for name in study.signatures]

    def probe(session: Session, inputs: list[NDArray[Any]], entry: int) -> dict[int, NDArray[Any]]:
        results = run_next(session, inputs, entry)[len(study.in_float.outputs(entry)) :]
        return dict(zip(places[entry], results, strict=False))

    powers = [(_Powers(vocabulary_sizes), _Powers(vocabulary_sizes)) for _ in layers]
    limits = [list(layer["range"] or (0, 0)) for layer in layers]
    for inputs, entry in tqdm(batches, desc="Comparing", unit="batch", leave=False):
        values = probe(exact, inputs, entry)
        for which, given in enumerate(([*inputs, *values.values()], inputs)):
            for i, y in probe(rounded[which], given, entry).items():
                powers[i][which].add(values[i], y)
        for i, x in values.items():
            ends, finite = limits[i], np.isfinite(x)
            ends[:] = (
                float(x.min(initial=ends[0], where=finite)),
                float(x.max(initial=ends[1], where=finite)),
            )

    exact.reset()
    counts, clipped = np.zeros((len(layers), _BINS), np.int64), np.zeros(len(layers))
    for batch in batches:
        for i, x in probe(exact, *batch).items():
            finite = x[np.isfinite(x)].astype(np.float64)
            counts[i] += np.histogram(finite, _BINS, (limits[i][0], limits[i][1]))[0]
            low, high = layers[i]["range"] or (-np.inf, np.inf)
            # Half a step beyond the range still rounds into it.
            slack = (high - low) / 510
            clipped[i] += np.count_nonzero((x < low - slack) | (x > high + slack))
    for i, layer in enumerate(layers):
        layer["local_db"], layer["accumulated_db"] = (round(x.decibels, 1) for x in powers[i])
        layer["histogram"] = {"limits": limits[i], "counts": counts[i].tolist()}
        layer["clipped"] = float(clipped[i] / max(counts[i].sum(), 1)) if layer["range"] else None
