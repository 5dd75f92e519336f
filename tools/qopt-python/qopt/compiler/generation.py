"""Compiles a language model of transformers, with its cache, into a generator."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch

from qopt.compiler import stages
from qopt.frontends.entries import Entry
from qopt.frontends.locks import using_torch
from qopt.frontends.torch.source.model import run_aside
from qopt.runtime import Error, Generator


def _take_first(prompt: Any, name: str) -> torch.Tensor:
    try:
        inputs = torch.as_tensor(prompt[name] if isinstance(prompt, Mapping) else prompt)[:1]
    except (KeyError, TypeError, ValueError, IndexError, RuntimeError):
        raise Error(f"each item of calibration must be {name}, as generate takes them") from None
    return inputs.long() if name == "input_ids" else inputs.float()


def _make_entries(layout: Mapping[str, Any], calls: list[Any]) -> dict[str, Entry]:
    """The first call of each is its example, with two tokens at least: export would fix a 1."""
    entries: dict[str, Entry] = {}
    for name, arguments in calls:
        if name in entries:
            continue
        if arguments[0].is_floating_point():
            entries[name] = Entry(arguments)
            continue
        limit = layout["chunk" if name == "decode" else "max_length"]
        size = {1: torch.export.Dim("tokens" if name == "decode" else "inputs", min=1, max=limit)}
        example = tuple(x.repeat(1, 2) if x.shape[1:] == (1,) else x for x in arguments)
        entries[name] = Entry(example, None, [size if x.dim() == 2 else None for x in example])
    return entries


def compile_generator(
    model: Any,
    recipe: Any = "int8-dynamic",
    calibration: Iterable[Any] | None = None,
    max_length: int | None = None,
    batch_size: int = 1,
    threads: int | None = None,
    **options: Any,
) -> Generator:
    """Compiles a causal or an encoder-decoder model of transformers, which is left as it is.

    Args:
        model: As `from_pretrained` gives it.
        calibration: Typical prompts or encoder inputs, each as `generate` takes them. Without
            any, the result is judged on text that the model writes itself.
        max_length: How many tokens the cache holds: by default the model's limit, or 2048 if
            that is less.
        batch_size: How many texts run at once. A greater batch runs in parts.

    The other arguments and the options are those of `compile`.
    """
    try:
        from qopt.frontends.transformers import cached, layout, rehearsal
    except ModuleNotFoundError as error:
        raise Error(f"compile_generator needs transformers 5: {error}") from None
    facts = layout.describe(model, max_length, batch_size)
    if isinstance(calibration, str | Mapping) or not isinstance(calibration, Iterable | None):
        raise Error("calibration must be a list of prompts, each as generate takes them")
    prompts = [] if calibration is None else list(calibration)
    if calibration is not None and not prompts:
        raise Error("calibration is empty; is it an iterator that has been used up?")
    source = None
    if facts["has_encoder"] and prompts:
        source = _take_first(prompts[0], facts["input"])
    elif facts["has_encoder"]:
        source = layout.make_source(model, facts, torch.Generator().manual_seed(0))
    start = {"input_ids": [[facts["config"].get("bos_token_id", 0)]], "attention_mask": [[1]]}

    @torch.no_grad()
    def prepare() -> tuple[torch.nn.Module, list[Any]]:
        batch = None if source is None else source.repeat_interleave(batch_size, 0)
        module = cached.CachedModel(model, facts["max_length"], batch_size, batch)
        rehearsal.check_cache(model, module, facts, source)
        own = [start if source is None else source]
        calls = rehearsal.rehearse(module, facts, prompts or own, bool(prompts))
        for buffer in module.kv_cache.buffers():
            buffer.zero_()
        return module, calls

    try:
        with using_torch():
            module, calls = run_aside(prepare)
    except Error:
        raise
    except Exception as error:
        raise Error(
            f"{type(model).__name__} does not run with a cache of keys and values of fixed size "
            f"({type(error).__name__}: {error}). Write its steps as methods, and compile those "
            "with qopt.Entry"
        ) from error
    fast = stages.compile(
        module, _make_entries(facts, calls), recipe, calls, None, threads, **options
    )
    return Generator(fast, facts)
