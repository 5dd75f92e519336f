"""Measures how many tokens a second SmolLM2 decodes and prefills, in qopt and in llama.cpp."""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path

import torch

import llama_cpp
import qopt
import zoo
from metrics import median_ms

CACHE_LENGTH, TOKENS, PROMPT, ROUNDS = 256, 64, 128, 3


def measure_tokens_a_second(decoder: qopt.Generator, prompt: torch.Tensor) -> tuple[float, float]:
    """Of decoding and of prefill."""

    def run(given: torch.Tensor, count: int) -> None:
        decoder.generate(given, min_new_tokens=count, max_new_tokens=count)

    runs = {"decode": partial(run, prompt[:, :1], TOKENS), "prefill": partial(run, prompt, 1)}
    ms = median_ms(runs, 1, 2)
    return 1000 * TOKENS / ms["decode"], 1000 * PROMPT / ms["prefill"]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a file of English")
    parser.add_argument("llama_bench", type=Path, help="llama.cpp's, built for this processor")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    model = zoo.load(zoo.SMOLLM2, "AutoModelForCausalLM")
    (prompt,) = zoo.tokenize(zoo.SMOLLM2, arguments.text.read_text(), PROMPT, 1)
    for bits in (8, 4):
        with tempfile.TemporaryDirectory() as folder:
            saved, gguf = Path(folder) / "qopt", Path(folder) / "model.gguf"
            recipe = f"int{bits}-dynamic"
            qopt.compile_generator(model, recipe, [prompt], CACHE_LENGTH).save(saved, "native")
            llama_cpp.write_model(model, gguf, bits)
            for threads in arguments.threads:
                decoder, peer = qopt.load(saved, threads), (arguments.llama_bench, gguf)
                rounds = [
                    measure_tokens_a_second(decoder, prompt)
                    + llama_cpp.measure_tokens_a_second(*peer, TOKENS, PROMPT, threads)
                    for _ in range(ROUNDS)
                ]
                rates = [statistics.median(column) for column in zip(*rounds, strict=True)]
                for task, ours, theirs in zip(
                    ("decode", "prefill"), rates, rates[2:], strict=False
                ):
                    print(
                        f"{bits} bits, {threads} thread(s), {task}: {ours:.0f} tokens/s, "
                        f"llama.cpp {theirs:.0f}, ratio {ours / theirs:.2f}",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
