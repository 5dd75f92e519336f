"""Compares the tokens and the speed of `generate` in qopt and in transformers."""

import argparse
import re
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

import qopt
import speech
import zoo
from metrics import median_ms

MODELS = [zoo.SMOLLM2, zoo.DISTILGPT2, "google/flan-t5-small", zoo.WHISPER]
TOKENS, CHECKED = 48, 4


def load(name: str) -> Any:
    config = transformers.AutoConfig.from_pretrained(name)
    kind = "Seq2SeqLM" if config.is_encoder_decoder else "CausalLM"
    return zoo.load(
        name, f"AutoModelFor{'SpeechSeq2Seq' if hasattr(config, 'num_mel_bins') else kind}"
    )


def compile_and_load(model: Any, recipe: str, threads: int) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        qopt.compile_generator(model, recipe).save(folder, "native")
        return qopt.load(folder, threads)


def measure_word_errors(model: Any, processor: Any, inputs: list[Any], texts: list[str]) -> float:
    outputs = (model.generate(**x, language="en", max_new_tokens=96)[0] for x in inputs)
    heard = (processor.decode(tokens, skip_special_tokens=True) for tokens in outputs)
    errors = sum(map(speech.count_word_errors, texts, heard))
    return errors / sum(len(speech.list_words(text)) for text in texts)


def compare(name: str, sentences: list[str], threads: int) -> None:
    model, processor = load(name), transformers.AutoProcessor.from_pretrained(name)
    is_speech = model.main_input_name == "input_features"
    read = partial(processor, return_tensors="pt")
    inputs = [
        read(speech.speak(x), sampling_rate=speech.SAMPLE_RATE) if is_speech else read(x)
        for x in sentences
    ]
    exact = compile_and_load(model, "fp32", threads)
    same = sum(
        torch.equal(*(x.generate(**given, max_new_tokens=TOKENS) for x in (model, exact)))
        for given in inputs[:CHECKED]
    )
    del exact
    fast = compile_and_load(model, "int8-dynamic", threads)
    settings = {**inputs[0], "min_new_tokens": TOKENS, "max_new_tokens": TOKENS}
    runs = {"qopt": fast, "transformers": model}
    ms = median_ms({key: partial(x.generate, **settings) for key, x in runs.items()}, 2, 1)
    print(
        f"{name}: in fp32, {same} of {CHECKED} texts are the same. In int8, {TOKENS} tokens take "
        f"{ms['qopt']:.0f} ms, and {ms['transformers']:.0f} in transformers: "
        f"{ms['transformers'] / ms['qopt']:.1f} times. {fast.nbytes / 1e6:.0f} MB.",
        flush=True,
    )
    if is_speech:
        for key, x in runs.items():
            print(
                f"  {key}: {measure_word_errors(x, processor, inputs, sentences):.1%} word errors"
            )


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a file of English")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--sentences", type=int, default=60, help="to transcribe")
    parser.add_argument("--threads", type=int, default=2)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    transformers.logging.set_verbosity_error()
    text = " ".join(arguments.text.read_text().split())
    sentences = re.findall(r"(?<=\. )[A-Z][a-z ,]{50,160}\.", text)[: arguments.sentences]
    if len(sentences) < CHECKED:
        parser.error(f"the text has fewer than {CHECKED} plain sentences")
    for name in arguments.models:
        compare(name, sentences, arguments.threads)


if __name__ == "__main__":
    main()
