"""Reads from a model's configs what its generator needs to know."""

import json
from typing import Any

import torch
from transformers import PreTrainedModel
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from qopt.runtime import Error

_DEFAULT_LENGTH = 2048
# A longer prompt is read in parts, which bounds the memory.
_MAX_CHUNK = 512
MIN_LENGTH = 8


def _read_config(model: Any, is_speech: bool) -> dict[str, Any]:
    config = json.loads(json.dumps(model.generation_config.to_dict(), default=repr))
    if is_speech:
        config["language_codes"] = dict(TO_LANGUAGE_CODE)
        if config.get("forced_decoder_ids") is None:
            config["forced_decoder_ids"] = getattr(model.config, "forced_decoder_ids", None)
    return {name: value for name, value in config.items() if value is not None}


def describe(model: Any, max_length: Any, batch_size: Any) -> dict[str, Any]:
    """This is saved with the generator."""
    if not isinstance(model, PreTrainedModel) or not model.can_generate():
        raise Error(
            f"expected a model of transformers that can generate, not {type(model).__name__}; "
            "load it with AutoModelForCausalLM, AutoModelForSeq2SeqLM or AutoModelForSpeechSeq2Seq"
        )
    if model.training:
        raise Error("the model is in training mode; call model.eval() first")
    text = model.config.get_text_config(decoder=True)
    limits = (getattr(text, x, None) for x in ("max_target_positions", "max_position_embeddings"))
    positions = next((limit for limit in limits if limit and limit > 0), None)
    if max_length is None:
        max_length = min(positions or _DEFAULT_LENGTH, _DEFAULT_LENGTH)
    if type(max_length) is not int or not MIN_LENGTH <= max_length <= (positions or 2**20):
        raise Error(
            f"max_length must be a whole number from {MIN_LENGTH} to {positions or 2**20}, "
            f"not {max_length!r}"
        )
    if type(batch_size) is not int or not 1 <= batch_size <= 1024:
        raise Error(f"batch_size must be a whole number from 1 to 1024, not {batch_size!r}")
    has_encoder, is_speech = (
        bool(model.config.is_encoder_decoder),
        hasattr(model, "detect_language"),
    )
    name = model.main_input_name if has_encoder else "input_ids"
    return {
        "input": name,
        "has_encoder": has_encoder,
        "is_speech": is_speech and has_encoder,
        "takes_padding": batch_size > 1 and not has_encoder,
        "batch_size": batch_size,
        "max_length": max_length,
        "chunk": min(_MAX_CHUNK, max_length - 1),
        "positions": positions,
        "vocabulary": text.vocab_size,
        "input_vocabulary": name == "input_ids" and len(model.get_input_embeddings().weight),
        "config": _read_config(model, is_speech),
    }


def make_source(model: Any, layout: dict[str, Any], random: torch.Generator) -> torch.Tensor:
    """An input for the encoder, for want of a real one."""
    config = getattr(model.config, "encoder", model.config)
    if layout["input"] == "input_ids":
        count = min(16, layout["chunk"])
        return torch.randint(layout["input_vocabulary"], (1, count), generator=random)
    if layout["is_speech"]:
        # The encoder's convolutions halve the frames.
        shape = [config.num_mel_bins, 2 * config.max_source_positions]
    elif isinstance(size := getattr(config, "image_size", None), int):
        shape = [config.num_channels, size, size]
    else:
        raise Error(f"the size of {layout['input']} is unknown; pass some as calibration")
    return torch.rand(1, *shape, generator=random) * 2 - 1
