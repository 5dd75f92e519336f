"""Feeds a compiled language model, and remembers what its cache holds."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qopt.runtime._native import Error

# The encoder's inputs, which are known by their identity.
Source = tuple[NDArray[Any], ...]


def pad(rows: Sequence[Sequence[int]], filler: int, at_start: bool = False) -> NDArray[np.int64]:
    padded = np.full((len(rows), max(map(len, rows))), filler, np.int64)
    for line, row in zip(padded, rows, strict=True):
        line[slice(len(line) - len(row), None) if at_start else slice(len(row))] = row
    return padded


class Decoder:
    """`model` has the entries that `layout` describes."""

    def __init__(self, model: Any, layout: Mapping[str, Any]) -> None:
        self._model, self._layout = model, layout
        self._lock = threading.Lock()
        self._source: Source | None = None
        self._padding = np.zeros(0, np.int64)
        self._held = np.zeros((0, 0), np.int64)

    def _fill(self, rows: NDArray[Any]) -> NDArray[Any]:
        """The last row repeats until the batch has its size."""
        missing = self._layout["batch_size"] - len(rows)
        return np.concatenate([rows, rows[-1:].repeat(missing, 0)]) if missing else rows

    def score(self, source: Source | None, texts: Sequence[Sequence[int]]) -> NDArray[Any]:
        """The scores of the token after each text. What the cache holds is not read again."""
        tokens, size = self._fill(pad(texts, 0, at_start=True)), self._layout["max_length"]
        padding = self._fill(np.array([tokens.shape[1] - len(text) for text in texts], np.int64))
        if tokens.shape[1] > size:
            raise Error(
                f"the cache is full: it holds {size} tokens, and the text has {tokens.shape[1]}. "
                "Shorten the prompt, lower max_new_tokens, or compile with a greater max_length"
            )
        with self._lock:
            held, self._held = self._held, self._held[:, :0]
            if source is not self._source and source is not None:
                self._source, held = None, self._held
                self._model.encode(*map(self._fill, source))
                self._source = source
            known = held.shape[1]
            goes_on = known < tokens.shape[1] and np.array_equal(held, tokens[:, :known])
            start = known if goes_on and np.array_equal(padding, self._padding) else 0
            rest = [padding] * self._layout["takes_padding"]
            for position in range(start, tokens.shape[1], step := self._layout["chunk"]):
                part = tokens[:, position : position + step]
                scores: NDArray[Any] = self._model.decode(part, np.array(position, np.int64), *rest)
            self._held, self._padding = tokens, padding
        return scores
