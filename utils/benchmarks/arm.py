"""Runs real models on emulated Arm processors, and estimates the speed of the hot loops there."""

import argparse
import copy
import re
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
import transformers
from torch import nn
from torch.export import Dim

import qopt
import zoo
from emulated import PROCESSORS, Emulator, find_hot_blocks
from metrics import sqnr_db
from samples import load_samples

# A model, and what runs it on the test data.
Trial = tuple[str, Any, qopt.CompiledModel, Callable[[Any], torch.Tensor]]

CLASSIFIERS = ["timm/resnet18.a1_in1k", "timm/mobilenetv3_small_100.lamb_in1k"]
# Those of Raspberry Pi 3 and 4, and of Graviton 2 and 4. The third is nearly that of the Pi 5.
CORES = ["cortex-a53", "cortex-a72", "neoverse-n1", "neoverse-v2"]


def try_classifier(name: str, _: str) -> Iterator[Trial]:
    model = timm.create_model(f"hf_hub:{name}", pretrained=True).eval()
    photos, tests = load_samples()
    fast = qopt.compile(model, (photos[0],), calibration=[(x,) for x in photos])
    yield name, model, fast, lambda run: torch.cat([run(x) for x in [*tests.values()][::3]])


def try_encoder(name: str, text: str) -> Iterator[Trial]:
    def call(length: int, run: Any) -> torch.Tensor:
        return torch.cat([run(x) for x in zoo.tokenize(name, text, length, 2)])

    model, (example,) = zoo.FirstOutput(zoo.load(name)), zoo.tokenize(name, text, 16, 1)
    sizes = (({1: Dim("length", max=512)},),)
    fast = qopt.compile(model, (example,), "int8-dynamic", dynamic_shapes=sizes)
    for length in (7, 64, 200):
        yield f"{name}, {length} tokens", model, fast, partial(call, length)


def try_decoder(name: str, text: str, prompt: int = 24, steps: int = 24) -> Iterator[Trial]:
    def call(run: Any) -> torch.Tensor:
        """The logits after the prompt, and after each further token."""
        if run is model:
            return torch.as_tensor(model(tokens).logits[0, prompt - 1 :])
        run.reset()
        parts = [(0, prompt), *((i, i + 1) for i in range(prompt, prompt + steps))]
        return torch.cat([run.decode(tokens[:, a:b], torch.tensor(a)) for a, b in parts])

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    tokens, *calibration = zoo.tokenize(name, text, prompt + steps, 9)
    fast = qopt.compile_generator(copy.deepcopy(model), "int4-dynamic", calibration, 64)
    yield f"{name} in int4", model, fast.model, call


def compare_accuracy(
    models: dict[Callable[[str, str], Iterator[Trial]], list[str]], text: str
) -> None:
    print("SQNR against float, in dB: here,", ", ".join(PROCESSORS))
    trials = (x for make, names in models.items() for name in names for x in make(name, text))
    for name, model, fast, call in trials:
        expected = call(model)
        scores = [sqnr_db(expected, call(fast))]
        for processor in PROCESSORS:
            with Emulator(processor) as arm:
                scores.append(sqnr_db(expected, call(arm.take(fast, threads=2))))
        print(f"{name}:", ", ".join(f"{x:.1f}" for x in scores), flush=True)


class Attention(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return F.scaled_dot_product_attention(x, x, x)


def estimate_cycles(loop: list[str], core: str) -> float:
    command = ["llvm-mca-22", "--mtriple=aarch64", f"--mcpu={core}", "--iterations=100"]
    done = subprocess.run(
        command, input="\n".join(loop), capture_output=True, text=True, check=True
    )
    return int(re.findall(r"Total Cycles: +(\d+)", done.stdout)[0]) / 100


def estimate_loops() -> None:
    """Only the hottest block counts, with its data in the first cache."""
    linear, depthwise = partial(nn.Linear, 512, 48), partial(nn.Conv2d, 16, 16, groups=16)
    layers = {
        "attention": (Attention(), (1, 1, 96, 64), "fp32"),
        "int8 weights, 6 rows": (linear(), (12, 512), "int8-weight-only"),
        "int8 weights, 1 row": (linear(), (1, 512), "int8-weight-only"),
        "4-bit weights, 6 rows": (linear(), (12, 512), "int4-weight-only"),
        "f16 weights, 6 rows": (linear(), (12, 512), "fp16-dynamic"),
        "depthwise 3 x 3, int8 input": (depthwise(3), (1, 16, 18, 66), "int8-static"),
        "depthwise 7 x 7, float": (depthwise(7), (1, 16, 14, 70), "fp32"),
    }
    print("Multiply-adds in a cycle:", ", ".join(CORES))
    for name, (layer, shape, recipe) in layers.items():
        x = (torch.rand(shape),)
        fast = qopt.compile(layer, x, recipe, [x] if recipe == "int8-static" else None)
        _, loop = find_hot_blocks("cortex-a53", fast)[0]
        products = 4 * sum(line.startswith("fmla") for line in loop)
        print(f"{name}:", ", ".join(f"{products / estimate_cycles(loop, x):.1f}" for x in CORES))


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a file of English")
    parser.add_argument("--classifiers", nargs="*", default=CLASSIFIERS)
    parser.add_argument("--encoders", nargs="*", default=[zoo.MINILM])
    parser.add_argument("--decoders", nargs="*", default=[zoo.SMOLLM2])
    given = parser.parse_args()
    estimate_loops()
    compare_accuracy(
        {
            try_classifier: given.classifiers,
            try_encoder: given.encoders,
            try_decoder: given.decoders,
        },
        given.text.read_text(),
    )


if __name__ == "__main__":
    main()
