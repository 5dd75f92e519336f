"""Measures what the guard, the refinements, `analyze` and `tune` do for real models."""

import argparse
import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

import qopt
import zoo
from decoder import SMOLLM2
from metrics import sqnr_db
from vision import load_folder, load_resnet, split_evenly

Tensors = list[torch.Tensor]
TOKENS, TEXTS = 256, 32


def load_photos(arguments: argparse.Namespace) -> tuple[Tensors, Tensors]:
    photos = load_folder(arguments.photos)
    calibration, tests = (
        [photos[name] for name in names] for names in split_evenly(list(photos), 32)
    )
    return calibration, tests[:: max(len(tests) // arguments.tests, 1)][: arguments.tests]


def run_all(model: Callable[..., Any], inputs: Sequence[torch.Tensor]) -> torch.Tensor:
    return torch.cat([model(x) for x in inputs])


def print_classifier(
    label: str, fast: qopt.CompiledModel, tests: Tensors, expected: torch.Tensor
) -> None:
    actual = run_all(fast, tests)
    agreement = (actual.argmax(-1) == expected.argmax(-1)).float().mean()
    decibels = sqnr_db(expected, actual)
    print(f"  {label}: {decibels:.1f} dB, the same top class for {agreement:.1%} of {len(tests)}")
    for line in str(fast.report).splitlines():
        if line.startswith("  in "):
            print(f"  {line}", flush=True)


def measure_resnet(depth: int, arguments: argparse.Namespace) -> None:
    model, (calibration, tests) = load_resnet(depth), load_photos(arguments)
    prepared, expected = (
        qopt.prepare(model, tests[0], calibration=calibration),
        run_all(model, tests),
    )
    print_classifier("refine=False", qopt.convert(prepared, refine=False), tests, expected)
    print_classifier("default", qopt.convert(prepared), tests, expected)


def measure_vit(arguments: argparse.Namespace) -> None:
    calibration, tests = (list(map(zoo.for_vit, photos)) for photos in load_photos(arguments))
    program = torch.export.export(zoo.load_vit(), (tests[0],))
    prepared, expected = (
        qopt.prepare(program, calibration=calibration),
        run_all(program.module(), tests),
    )
    print_classifier("guard=False", qopt.convert(prepared, guard=False), tests, expected)
    print_classifier("default", qopt.convert(prepared), tests, expected)

    start = time.perf_counter()
    print(qopt.analyze(program, calibration=calibration, guard=False))
    print(f"  analyzed in {time.perf_counter() - start:.0f} s")
    start = time.perf_counter()
    tuned, _ = qopt.tune(
        program, calibration=calibration, data=calibration[::4], min_sqnr_db=20, guard=False
    )
    print_classifier(
        f"tuned to 20 dB in {time.perf_counter() - start:.0f} s", tuned, tests, expected
    )


def get_perplexity(model: Callable[..., Any], texts: Tensors) -> float:
    return math.exp(
        sum(float(F.cross_entropy(model(x)[0, :-1], x[0, 1:])) for x in texts) / len(texts)
    )


def measure_language_model(name: str, arguments: argparse.Namespace) -> None:
    texts = zoo.tokenize(name, arguments.text.read_text(), TOKENS, 2 * TEXTS)
    calibration, tests = texts[:TEXTS], texts[TEXTS:]
    model = zoo.FirstOutput(zoo.load(name, "AutoModelForCausalLM"))
    program, exact = torch.export.export(model, (tests[0],)), get_perplexity(model, tests)
    print(f"  float: perplexity {exact:.1f}")
    forced = qopt.Config("int8-dynamic").set_module_name("model.lm_head", "int8-dynamic")
    variants: dict[str, dict[str, Any]] = {
        "int8-dynamic": {"recipe": "int8-dynamic"},
        "with the head in int8-dynamic": {"recipe": forced},
        "int4-dynamic, refine=False": {"recipe": "int4-dynamic", "refine": False},
        "int4-dynamic": {"recipe": "int4-dynamic"},
        "int4-dynamic, calibrated": {"recipe": "int4-dynamic", "calibration": calibration},
    }
    for label, options in variants.items():
        start = time.perf_counter()
        fast = qopt.compile(program, **options)
        seconds, perplexity = time.perf_counter() - start, get_perplexity(fast, tests)
        bits = 8 * fast.nbytes / sum(weight.numel() for weight in model.parameters())
        print(
            f"  {label}: {perplexity:.1f} ({perplexity / exact - 1:+.1%}), "
            f"{bits:.2f} bits a weight, {seconds:.0f} s",
            flush=True,
        )
    if name == zoo.DISTILGPT2:
        print(qopt.analyze(program, recipe=forced, data=calibration[:1]))


MODELS = {
    "ResNet-18": partial(measure_resnet, 18),
    "ResNet-50": partial(measure_resnet, 50),
    "ViT": measure_vit,
    "distilgpt2": partial(measure_language_model, zoo.DISTILGPT2),
    "SmolLM2": partial(measure_language_model, SMOLLM2),
}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder: 32 calibrate, the others test")
    parser.add_argument("text", type=Path, help="a file of English, of 100 kB or more")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--tests", type=int, default=500, help="at most this many photos")
    arguments = parser.parse_args()
    for name in arguments.models:
        print(name)
        MODELS[name](arguments)  # type: ignore[operator]


if __name__ == "__main__":
    main()
