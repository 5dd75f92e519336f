"""Generates with the model in PyTorch, to check its cache and to get typical calls."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from qopt.frontends.torch.source.agreement import describe_difference
from qopt.frontends.torch.source.watcher import find_typical_magnitude
from qopt.frontends.transformers.cached import CachedModel
from qopt.runtime import Error
from qopt.runtime.generation.decoder import Decoder
from qopt.runtime.generation.generator import Generator
from qopt.runtime.generation.settings import make_plain

# The name of an entry, and its arguments.
Call = tuple[str, tuple[torch.Tensor, ...]]

_OWN_TEXT, _ANSWER = 32, 12


class _Recorder:
    """Stands in for the compiled model."""

    def __init__(self, module: CachedModel) -> None:
        self._module = module
        self.calls: list[Call] = []

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def call(*arrays: NDArray[Any]) -> Any:
            self.calls.append((name, tuple(map(torch.tensor, arrays))))
            result = getattr(self._module, name)(*self.calls[-1][1])
            return None if result is None else result.numpy()

        return call


def rehearse(
    module: CachedModel, layout: Mapping[str, Any], prompts: Sequence[Any], is_real: bool
) -> list[Call]:
    """The calls that answer `prompts`. Unless those are real, the model writes its own."""
    recorder: Any = _Recorder(module)
    plain, room = {**layout, "config": make_plain(layout["config"])}, layout["max_length"] - 1
    if not is_real and layout["input"] == "input_ids":
        count = min(_OWN_TEXT, room // 2)
        lengths = {"min_new_tokens": count, "max_new_tokens": count}
        # A generator of its own: the same one would go on from its cache, and not read the text.
        text = Generator(recorder, plain).generate(prompts[0], do_sample=True, seed=0, **lengths)
        prompts = [{"input_ids": text, "attention_mask": np.ones(text.shape)}]
        recorder.calls.clear()
    generator = Generator(recorder, plain)
    for prompt in prompts:
        given = prompt[layout["input"]] if isinstance(prompt, Mapping) else prompt
        # A speech model's prompt has up to four tokens.
        used = 4 if layout["has_encoder"] else np.shape(given)[-1]
        count = max(min(_ANSWER, room - used), 1)
        generator.generate(prompt, max_new_tokens=count, min_new_tokens=None if is_real else count)
    calls: list[Call] = recorder.calls
    return calls


def check_cache(
    model: Any, module: CachedModel, layout: Mapping[str, Any], source: torch.Tensor | None
) -> None:
    """A text that is read in parts, after padding, must score as it does whole, without a cache."""
    random = np.random.default_rng(0)
    text = random.integers(layout["vocabulary"], size=min(layout["max_length"] - 1, 9)).tolist()
    given: dict[str, Any] = {"input_ids": torch.tensor([text])}
    if source is not None:
        inputs = source.to(model.dtype) if source.is_floating_point() else source
        given = {"decoder_input_ids": given["input_ids"], layout["input"]: inputs}
    wanted = model(**given, use_cache=False, return_dict=True).logits[0, -1]

    decoder = Decoder(_Recorder(module), layout)
    arrays = None if source is None else (source.numpy(),)
    for end in (3, 4, len(text)):
        longer = [[0, *text[:end]]] * layout["takes_padding"]
        got = torch.from_numpy(decoder.score(arrays, [text[:end], *longer])[0])
    slack = 16 * max(torch.finfo(wanted.dtype).eps, 1e-4) * find_typical_magnitude(wanted)
    if difference := describe_difference(wanted, got, slack):
        raise Error(
            f"{type(model).__name__} gives other results with a cache of fixed size: its logits "
            f"tensor {difference}. Write its steps as methods, and compile those with qopt.Entry"
        )
