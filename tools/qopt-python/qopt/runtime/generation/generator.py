"""The result of compiling a language model."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qopt.runtime._native import Error
from qopt.runtime.arguments import Path
from qopt.runtime.arrays import ARRAYS, Arrays, find_kind
from qopt.runtime.generation.decoder import Decoder, Source, pad
from qopt.runtime.generation.sampling import Sampler
from qopt.runtime.generation.settings import read_settings
from qopt.runtime.generation.speech import make_speech_prompts
from qopt.runtime.model import CompiledModel
from qopt.runtime.report import Report

_DEFAULT_NEW_TOKENS = 20


class _Request(NamedTuple):
    # As they were given, and for text each row without its padding.
    inputs: NDArray[Any]
    rows: list[Any]
    settings: dict[str, Any]
    kind: Arrays
    random: Any


def _read_array(name: str, given: Any) -> NDArray[Any]:
    kind = find_kind([given])
    try:
        array = kind.to_array(given, True) if kind.holds(given) else np.asarray(given)
    except (TypeError, ValueError):
        raise Error(f"{name} must be a tensor, an array, or lists of equal length") from None
    if array.dtype.kind not in "biuf":
        raise Error(f"{name} must hold numbers; a tokenizer turns text into them")
    return array


class Generator:
    """A language model with its cache. `qopt.compile_generator` and `qopt.load` make one."""

    def __init__(self, model: CompiledModel, layout: Mapping[str, Any]) -> None:
        # Its entries are `decode`, and `encode` if it has an encoder.
        self.model = model
        self._layout, self._decoder = layout, Decoder(model, layout)

    @property
    def report(self) -> Report:
        return self.model.report

    @property
    def nbytes(self) -> int:
        """The size of the weights and the plan."""
        return self.model.nbytes

    @property
    def max_length(self) -> int:
        """How many tokens the cache holds."""
        return int(self._layout["max_length"])

    def with_new_state(self) -> "Generator":
        """The same model for another conversation or thread. It shares the weights."""
        return Generator(self.model.with_new_state(), self._layout)

    def __copy__(self) -> "Generator":
        """The cache only spares work, so a copy starts without it."""
        return self.with_new_state()

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.model, self._layout)

    def save(self, folder: Path, cpu: str = "portable") -> None:
        """As `CompiledModel.save`, with the generation config."""
        self.model._save(folder, cpu, {"generator": self._layout})

    def generate(self, inputs: Any = None, streamer: Any = None, **settings: Any) -> Any:
        """Takes and returns what the `generate` of transformers does, as tensors or arrays.

        Args:
            inputs: A batch of prompts, or of what the encoder takes. It may also be passed by the
                model's name for it, such as `input_ids`, along with an `attention_mask`.
            streamer: Its `put` gets the prompt and then each token, and `end` is called at last.
            settings: Those of a generation config, in place of the model's, and a `seed`.

        Raises:
            qopt.Error: For a setting that qopt cannot honour, or if the cache is full.
        """
        request, size = self._read(inputs, settings), self._layout["batch_size"]
        if streamer is not None and len(request.rows) > size:
            raise Error(f"a streamer takes at most the batch_size that was compiled, {size}")
        first = self._make_start(request)
        filler = [*request.settings["pad_token_id"], *request.settings["eos_token_id"], 0][0]
        texts: list[list[int]] = []
        try:
            if streamer is not None:
                streamer.put(request.kind.from_array(first, "int64"))
            for start in range(0, len(request.rows), size):
                rows = request.rows[start : start + size]
                group: list[list[int]] = [[] for _ in rows]
                for step in self._run(request, rows):
                    for row, token in step.items():
                        group[row].append(token)
                    if streamer is not None:
                        tokens = np.array([step.get(row, filler) for row in range(len(rows))])
                        streamer.put(request.kind.from_array(tokens, "int64"))
                texts += group
        finally:
            # Another thread may be waiting on it.
            if streamer is not None:
                streamer.end()
        if self._layout["is_speech"]:
            ends = request.settings["eos_token_id"]
            texts = [[token for token in text if token not in ends] for text in texts]
        return request.kind.from_array(np.hstack([first, pad(texts, filler)]), "int64")

    def stream(self, inputs: Any = None, **settings: Any) -> Iterator[int]:
        """The new tokens for one prompt as they come, without the one that ends the text."""
        request = self._read(inputs, settings)
        if len(request.rows) != 1:
            raise Error(f"stream takes one prompt, not {len(request.rows)}")
        steps = self._run(request, request.rows)
        return (step[0] for step in steps if step[0] not in request.settings["eos_token_id"])

    def _read(self, inputs: Any, given: dict[str, Any]) -> _Request:
        name, layout = self._layout["input"], self._layout
        if isinstance(inputs, Mapping):
            inputs, given = None, {**inputs, **given}
        if (inputs is None) == (name not in given):
            raise Error(f"generate takes {name} once, as its first argument or by that name")
        inputs, mask = given.pop(name, inputs), given.pop("attention_mask", None)
        kind = kind if (kind := find_kind([inputs])).holds(inputs) else ARRAYS
        settings = read_settings(layout["config"], given, layout["vocabulary"])
        if not layout["is_speech"] and (extra := sorted(given.keys() & {"language", "task"})):
            raise Error(f"only a speech model takes a {extra[0]}")
        array = _read_array(name, inputs)
        if 0 in array.shape or array.ndim < 2:
            raise Error(f"{name} must be a batch that is not empty, but has shape {[*array.shape]}")
        if name == "input_ids":
            rows: list[Any] = self._strip_padding(array, mask, settings)
        else:
            rows = list(array.astype(np.float32, copy=False))
        return _Request(array, rows, settings, kind, np.random.default_rng(settings["seed"]))

    def _strip_padding(self, tokens: NDArray[Any], mask: Any, settings: Any) -> list[list[int]]:
        if tokens.dtype.kind not in "iu" or tokens.ndim != 2:
            raise Error("input_ids must be whole numbers, with a row for each prompt")
        # Without a mask, padding can be told only if it is not the end token too.
        padding = [x for x in settings["pad_token_id"] if x not in settings["eos_token_id"]]
        kept = (
            ~np.isin(tokens, padding) if mask is None else _read_array("attention_mask", mask) != 0
        )
        if kept.shape != tokens.shape:
            raise Error(f"attention_mask has shape {[*kept.shape]}, and not {[*tokens.shape]}")
        if not kept.any(1).all():
            raise Error("a prompt has nothing but padding")
        if len(
            wrong := tokens[kept & ((tokens < 0) | (tokens >= self._layout["input_vocabulary"]))]
        ):
            raise Error(f"the model has no token {wrong[0]}")
        return [row[some].tolist() for row, some in zip(tokens, kept, strict=True)]

    def _make_start(self, request: _Request) -> NDArray[np.int64]:
        """What the result has before the new tokens."""
        if not self._layout["has_encoder"]:
            return request.inputs.astype(np.int64)
        settings = request.settings
        if not (first := settings["decoder_start_token_id"] or settings["bos_token_id"]):
            raise Error("the generation config has no decoder_start_token_id; pass one")
        return pad([[] if self._layout["is_speech"] else first[:1]] * len(request.rows), 0)

    def _make_source(self, rows: list[Any]) -> Source:
        if self._layout["input"] != "input_ids":
            return (np.stack(rows),)
        mask = pad([[1] * len(row) for row in rows], 0)
        if mask.shape[1] > self.max_length:
            raise Error(
                f"the input has {mask.shape[1]} tokens, but the cache holds {self.max_length}; "
                "shorten it, or compile with a greater max_length"
            )
        return (pad(rows, 0), mask)[: 1 + (self._layout["batch_size"] > 1)]

    def _find_end(self, settings: Mapping[str, Any], start: int) -> int:
        """The length at which a text ends at the latest."""
        if settings["max_new_tokens"] is not None:
            return int(start + settings["max_new_tokens"])
        length = settings["max_length"]
        if length is None or self._layout["is_speech"]:
            length = start + (length or _DEFAULT_NEW_TOKENS)
            length = max(min(length, self._layout["positions"] or length), start + 1)
        if length <= start:
            raise Error(
                f"the prompt has {start} tokens, but max_length is {length}; pass max_new_tokens"
            )
        return int(length)

    def _run(self, request: _Request, rows: list[Any]) -> Iterator[dict[int, int]]:
        """At each step, the new token for each row that has not ended."""
        settings, decoder, count = request.settings, self._decoder, len(rows)
        source = self._make_source(rows) if self._layout["has_encoder"] else None
        if self._layout["is_speech"]:
            texts = make_speech_prompts(settings, count, lambda x: decoder.score(source, [x]))
        else:
            texts = self._make_start(request)[:count].tolist() if source else list(map(list, rows))
        start = len(texts[0]) if source else request.inputs.shape[1]
        end = self._find_end(settings, start)
        samplers = {
            row: Sampler(settings, request.random, start, end, start - len(text))
            for row, text in enumerate(texts)
        }
        for _ in range(start, end):
            scores = decoder.score(source, texts)
            step = {row: x.choose(scores[row], texts[row]) for row, x in samplers.items()}
            for row, text in enumerate(texts):
                text.append(step.get(row, text[-1]))
            yield step
            samplers = {
                i: x for i, x in samplers.items() if step[i] not in settings["eos_token_id"]
            }
            if not samplers:
                return
