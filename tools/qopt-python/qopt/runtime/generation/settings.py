"""The settings of one call of `generate`, which have the names that transformers gives them."""

import math
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

from qopt.runtime._native import Error

# With its default, and for a number the least value.
_COUNTS = {
    "max_length": (None, 1),
    "max_new_tokens": (None, 1),
    "min_length": (0, 0),
    "min_new_tokens": (None, 0),
    "top_k": (50, 0),
    "no_repeat_ngram_size": (0, 0),
    "seed": (None, 0),
}
# With its default and the greatest value.
_FACTORS = {
    "temperature": (1.0, math.inf),
    "top_p": (1.0, 1),
    "min_p": (0.0, 1),
    "repetition_penalty": (1.0, math.inf),
}
_TOKENS = (
    *("eos_token_id", "pad_token_id", "bos_token_id", "decoder_start_token_id"),
    *("forced_bos_token_id", "forced_eos_token_id", "suppress_tokens", "begin_suppress_tokens"),
)
_OTHERS = ("do_sample", "bad_words_ids", "language", "task", "forced_decoder_ids")
# Each is refused unless it is None, or has this value, at which it does nothing.
_UNSUPPORTED: dict[str, Any] = {
    **dict.fromkeys(("num_beams", "num_beam_groups", "num_return_sequences", "typical_p"), 1),
    **dict.fromkeys(("encoder_repetition_penalty", "guidance_scale"), 1),
    **dict.fromkeys(("epsilon_cutoff", "eta_cutoff", "encoder_no_repeat_ngram_size"), 0),
    **dict.fromkeys(("penalty_alpha", "token_healing", "remove_invalid_values"), 0),
    **dict.fromkeys(("return_dict_in_generate", "return_timestamps", "return_token_timestamps"), 0),
    **dict.fromkeys(("max_time", "stop_strings", "top_h", "sequence_bias", "dola_layers")),
    **dict.fromkeys(("exponential_decay_length_penalty", "watermarking_config", "constraints")),
    **dict.fromkeys(("force_words_ids", "no_speech_threshold", "logprob_threshold")),
    "compression_ratio_threshold": None,
}
# These change no token, or matter only to what is refused.
_WITHOUT_EFFECT = ("use_cache", "early_stopping", "length_penalty", "renormalize_logits")


def _read_tokens(name: str, given: Any, vocabulary: int) -> list[int]:
    given = given.tolist() if hasattr(given, "tolist") else given
    tokens = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(token, Integral) for token in tokens):
        raise Error(f"{name} must be a token or a list of tokens, not {given!r}")
    # The model never gives a token that it lacks, but padding may be one.
    return [int(x) for x in tokens if 0 <= x < vocabulary or name == "pad_token_id"]


def read_settings(
    config: Mapping[str, Any], given: Mapping[str, Any], vocabulary: int
) -> dict[str, Any]:
    """`given` overrides the model's generation `config`. A setting of tokens becomes a list."""
    known = {*_COUNTS, *_FACTORS, *_TOKENS, *_OTHERS, *_UNSUPPORTED, *_WITHOUT_EFFECT}
    if unknown := sorted(given.keys() - known):
        raise Error(f"generate has no setting '{unknown[0]}'")
    settings = dict.fromkeys(known) | {**config, **given}
    for name, neutral in _UNSUPPORTED.items():
        if (value := settings[name]) is not None and (neutral is None or value != neutral):
            asker = "the call" if name in given else "the model's generation config"
            raise Error(
                f"{asker} has {name}={value!r}, which qopt cannot do; pass {name}={neutral}"
            )
    for name, (default, least) in _COUNTS.items():
        if (value := settings[name]) is None:
            settings[name] = None if name == "top_k" and name in given else default
        elif not isinstance(value, Integral) or value < least:
            raise Error(f"{name} must be a whole number from {least} on, not {value!r}")
    for name, (factor, greatest) in _FACTORS.items():
        # Greedy decoding reads only the penalty, and a temperature of 0 often goes with it.
        is_read = settings["do_sample"] or name == "repetition_penalty"
        if (value := settings[name]) is None or not is_read:
            settings[name] = factor
        elif (
            not isinstance(value, Real)
            or not 0 <= float(value) <= greatest
            or not math.isfinite(value)
        ):
            raise Error(f"{name} must be a number from 0 to {greatest}, not {value!r}")
        elif value == 0 and greatest > 1:
            raise Error(f"{name} must be above 0; for the likeliest tokens, pass do_sample=False")
    settings |= {name: _read_tokens(name, settings[name], vocabulary) for name in _TOKENS}
    words, ends = settings["bad_words_ids"] or [], settings["eos_token_id"] or []
    if not isinstance(words, list) or not all(isinstance(word, list) for word in words):
        raise Error("bad_words_ids must be a list of lists of tokens")
    settings["bad_words_ids"] = [
        word
        for word in words
        if word
        and word == _read_tokens("bad_words_ids", word, vocabulary)
        and (word[1:] or word[0] not in ends)
    ]
    return settings


def make_plain(config: Mapping[str, Any]) -> dict[str, Any]:
    """Without what is refused, and with greedy decoding."""
    return {name: x for name, x in config.items() if name not in (*_UNSUPPORTED, "do_sample")}
