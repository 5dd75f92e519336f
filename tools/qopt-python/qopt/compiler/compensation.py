"""Rounds 4-bit weights so that their errors cancel on inputs like those of calibration.

The method is GPTQ (Frantar et al., 2022). Its result lies on a grid of 4 bits, which
`--quant-convert` finds and keeps.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm.auto import tqdm

from qopt._native import Graph

_LEAST, _GREATEST = -8, 7
# How many steps the greatest magnitude of a group may take.
_REACHES = (6.5, 7, 7.3, 7.6, 8, 8.4, 8.8, 9.4)
_COLUMNS_AT_A_TIME = 32
# The Gram matrix of so many inputs takes 4 GB. A wider layer is rounded to the nearest.
_MAX_WIDTH = 2**15

Floats = NDArray[np.float32]


def _round_to_bfloat16(numbers: Floats) -> Floats:
    bits = numbers.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).view(np.float32)


def _search_scales(groups: Floats, importance: Floats) -> Floats:
    greatest = np.abs(groups).max(-1, keepdims=True).clip(1e-30)
    best, least = greatest, np.full_like(greatest, np.inf)
    for reach in _REACHES:
        scales = _round_to_bfloat16(greatest / reach)
        errors = (np.rint(groups / scales).clip(_LEAST, _GREATEST) * scales - groups) / greatest
        error = np.einsum("rgk,rgk,gk->rg", errors, errors, importance)[..., None]
        best, least = np.where(error < least, scales, best), np.minimum(error, least)
    return np.asarray(best)


def _invert_upper(matrix: Floats) -> Floats:
    """NumPy has no solver for a triangular matrix, and the general one takes thrice as long."""
    half, inverse = len(matrix) // 2, np.zeros(matrix.shape, np.float32)
    if half < _COLUMNS_AT_A_TIME:
        inverse[:] = np.linalg.inv(matrix)
        return inverse
    first, last = _invert_upper(matrix[:half, :half]), _invert_upper(matrix[half:, half:])
    inverse[:half, :half], inverse[half:, half:] = first, last
    inverse[:half, half:] = -first @ matrix[:half, half:] @ last
    return inverse


def _compensate(weight: Floats, gram: Floats, count: int, group_size: int) -> Floats:
    """`gram` sums the outer products of `count` inputs."""
    width = len(gram)
    powers = gram.diagonal() / gram.diagonal().mean()
    # Few inputs show correlations by chance, so only the share above that level counts.
    norms = np.sqrt(gram.diagonal()).clip(1e-18)
    correlations = gram / norms / norms[:, None]
    np.fill_diagonal(correlations, 0)
    found = max(float(np.square(correlations).sum()), 1e-30)
    hessian = gram / gram.diagonal().mean() * max(1 - width * (width - 1) / count / found, 0)
    np.fill_diagonal(hessian, powers * 1.01 + 0.01 * np.median(powers) + 1e-6)
    importance = hessian.diagonal().reshape(-1, group_size).copy()
    # A few rows at a time stay in the cache.
    parts = np.array_split(weight.reshape(len(weight), -1, group_size), 1 + (weight.size >> 16))
    steps = np.concatenate([_search_scales(part, importance) for part in parts])[..., 0].T.copy()

    # The inputs that matter most go first, while many others can still make up for them.
    order = np.argsort(-powers, kind="stable")
    lower = np.linalg.cholesky(hessian[np.ix_(order[::-1], order[::-1])].astype(np.float64))
    spread = _invert_upper(lower[::-1, ::-1].astype(np.float32))
    spread /= spread.diagonal()[:, None].copy()
    columns = np.ascontiguousarray(weight.T[order])
    errors = np.zeros_like(columns)
    for first in range(0, width, _COLUMNS_AT_A_TIME):
        end = min(first + _COLUMNS_AT_A_TIME, width)
        columns[first:end] -= spread[:first, first:end].T @ errors[:first]
        for i in range(first, end):
            wanted = columns[i] - spread[first:i, i] @ errors[first:i]
            step = steps[order[i] // group_size]
            columns[i] = np.rint(wanted / step).clip(_LEAST, _GREATEST) * step
            errors[i] = wanted - columns[i]
    return columns[order.argsort()].T


def _find_layers(graph: Graph) -> list[dict[str, Any]]:
    return [layer for layer in json.loads(graph.layers_json()) if layer["group_size"]]


class Compensation:
    """Gathers what the 4-bit layers of a prepared graph read, in memory that does not grow."""

    def __init__(self, graph: Graph) -> None:
        siblings = defaultdict(list)
        self._entries: dict[str, str] = {}
        for layer in _find_layers(graph):
            name = layer["name"]
            siblings[tuple(layer["inputs"]) or name, layer["group_size"]].append(name)
            self._entries[name] = layer["entry"]
        self._siblings = {names[0]: (names, size) for (_, size), names in siblings.items()}
        self._grams: dict[str, tuple[Floats, int]] = {}
        self._weights: dict[str, NDArray[Any]] = {}

    def list_layers(self, entry: str | None = None) -> list[str]:
        """Those whose inputs `observe` takes, by default of all entries."""
        return [name for name in self._siblings if entry in (None, self._entries[name])]

    def observe(self, layers: Sequence[str], inputs: Sequence[NDArray[Any]]) -> None:
        self._weights.clear()
        for name, array in zip(layers, inputs, strict=True):
            if array.shape[-1] > _MAX_WIDTH:
                continue
            rows = array.reshape(-1, array.shape[-1])
            gram, count = self._grams.get(name) or (np.zeros(2 * rows.shape[1:], np.float32), 0)
            with np.errstate(over="ignore", invalid="ignore"):
                gram += rows.T @ rows
            self._grams[name] = gram, count + len(rows)

    def apply(self, graph: Graph) -> None:
        """`graph` is of the same model, and may have fewer layers in 4 bits."""
        if not self._grams:
            return
        wanted = {layer["name"] for layer in _find_layers(graph)}
        missing = [
            key
            for key, (names, _) in self._siblings.items()
            if key in self._grams and wanted & {*names} - {*self._weights}
        ]
        for key in tqdm(missing, desc="Rounding", unit="layer", leave=False, delay=1):
            (names, group_size), (gram, count) = self._siblings[key], self._grams[key]
            weights = list(map(graph.get_weight, names))
            rows = np.concatenate(weights)
            # Converting names a weight that is not finite.
            if np.isfinite(gram).all() and gram.any() and np.isfinite(rows).all():
                rows = _compensate(rows, gram, count, group_size)
            ends = np.cumsum(list(map(len, weights)))
            for name, part in zip(names, np.split(rows, ends[:-1]), strict=True):
                self._weights[name] = np.ascontiguousarray(part)
        for name, weight in self._weights.items():
            if name in wanted:
                graph.set_weight(name, weight)
