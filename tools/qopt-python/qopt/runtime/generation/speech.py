"""The prompt that tells a model of Whisper's kind its language and its task."""

from collections.abc import Callable, Mapping
from typing import Any

from numpy.typing import NDArray

from qopt.runtime._native import Error


def _look_up(settings: Mapping[str, Any], name: str, table: str) -> int:
    tokens, given = settings.get(table) or {}, settings[name]
    if not tokens:
        raise Error(f"the model's generation config has no {table}, so it takes no {name}")
    key = str(given).lower()
    key = settings["language_codes"].get(key, key)
    if (token := tokens.get(key, tokens.get(f"<|{key}|>"))) is None:
        raise Error(f"the model has no {name} {given!r}")
    return int(token)


def make_speech_prompts(
    settings: Mapping[str, Any], count: int, score: Callable[[list[int]], NDArray[Any]]
) -> list[list[int]]:
    """For `count` recordings. `score` gives, for each, the scores after some tokens."""
    start, language, task = settings["decoder_start_token_id"], None, None
    rest = []
    if settings["language"] is None and settings["task"] is None:
        language, *rest = [token for _, token in settings["forced_decoder_ids"] or [(1, None)]]
    if settings["language"] is not None:
        language = _look_up(settings, "language", "lang_to_id")
        task = (settings.get("task_to_id") or {}).get("transcribe")
    if settings["task"] is not None:
        task = _look_up(settings, "task", "task_to_id")
    languages = [language] * count
    if language is None and (known := list((settings.get("lang_to_id") or {}).values())):
        languages = [known[best] for best in score(start)[:count, known].argmax(1)]
    last = settings.get("no_timestamps_token_id")
    prompts = ([*start, first, *rest, task] for first in languages)
    return [
        [x for x in (*tokens, None if last in tokens else last) if x is not None]
        for tokens in prompts
    ]
