"""Chooses the next token from the model's scores."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qopt.runtime._native import Error


def _list_repeats(tokens: list[int], size: int) -> Iterator[int]:
    """Each token that would complete an n-gram of this size for the second time."""
    tail = tokens[len(tokens) - size + 1 :]
    ends = range(size - 1, len(tokens)) if size else ()
    return (tokens[end] for end in ends if tokens[end - size + 1 : end] == tail)


class Sampler:
    """For one text, whose prompt has `start` tokens, and which ends at `end` at the latest.

    Both count the `padding` before it, as transformers does.
    """

    def __init__(
        self, settings: Mapping[str, Any], random: Any, start: int, end: int, padding: int
    ) -> None:
        self._settings, self._random = settings, random
        self._start, self._end, self._padding = start, end, padding

    def _list_banned(self, tokens: list[int]) -> list[int]:
        settings = self._settings
        banned = list(_list_repeats(tokens, settings["no_repeat_ngram_size"]))
        for *before, last in settings["bad_words_ids"]:
            if not before or tokens[-len(before) :] == before:
                banned.append(last)
        least = settings["min_new_tokens"]
        least = settings["min_length"] if least is None else self._start + least
        ends: list[int] = settings["eos_token_id"]
        return banned + ends if len(tokens) + self._padding < least else banned

    def _restrict(self, scores: NDArray[Any], tokens: list[int]) -> None:
        settings, length = self._settings, len(tokens) + self._padding
        if (penalty := settings["repetition_penalty"]) != 1:
            seen = scores[tokens]
            scores[tokens] = np.where(seen < 0, seen * penalty, seen / penalty)
        scores[self._list_banned(tokens)] = -np.inf
        for place, name in ((1, "forced_bos_token_id"), (self._end - 1, "forced_eos_token_id")):
            if length == place and settings[name]:
                scores[:] = -np.inf
                scores[settings[name]] = 0
        scores[settings["suppress_tokens"]] = -np.inf
        if length == self._start + (self._start == 1 and bool(settings["forced_bos_token_id"])):
            scores[settings["begin_suppress_tokens"]] = -np.inf

    def _draw(self, scores: NDArray[Any]) -> int:
        settings = self._settings
        if 0 < (count := settings["top_k"] or 0) < len(scores):
            tokens = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
        else:
            tokens = np.arange(len(scores))
        kept = scores[tokens].astype(np.float64)
        odds = np.exp((kept - kept.max()) / settings["temperature"])
        if settings["top_p"] < 1:
            order = np.argsort(-odds, kind="stable")
            sums = odds[order].cumsum()
            odds[order[np.searchsorted(sums, settings["top_p"] * sums[-1]) + 1 :]] = 0
        odds[odds < settings["min_p"]] = 0
        return int(self._random.choice(tokens, p=odds / odds.sum()))

    def choose(self, scores: NDArray[Any], tokens: list[int]) -> int:
        """The token after `tokens`. It changes `scores`."""
        self._restrict(scores, tokens)
        best = int(scores.argmax())
        if scores[best] == -np.inf:
            raise Error("the settings rule out every token")
        if not np.isfinite(scores[best]):
            raise Error(f"the model gives a score of {scores[best]}")
        return self._draw(scores) if self._settings["do_sample"] else best
