"""Compares models that come as torch-mlir's linalg or TOSA with the same models from Python."""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
from torch.export import Dim

import lowered
import qopt
import zoo
from metrics import median_ms, sqnr_db
from samples import load_samples

# A model, batches to calibrate on, batches to test on, and its dynamic sizes.
Case = tuple[torch.nn.Module, list[lowered.Batch], list[lowered.Batch], Any]


def _text(name: str, text: str, is_dynamic: bool = True) -> Case:
    tokens = torch.cat(zoo.tokenize(name, text, 128, 24))
    batches: list[lowered.Batch] = [(x.clone(), torch.ones_like(x)) for x in tokens.split(2)]
    sizes = {0: Dim("batch", max=64), 1: Dim("length", max=512)}
    both = (sizes, sizes) if is_dynamic else None
    model = zoo.load(name)
    if name == zoo.DISTILGPT2:
        # torch-mlir's decomposition of attention gives strides that GPT-2 cannot view.
        model.set_attn_implementation("eager")
    return lowered.Encoder(model), batches[:8], batches[8:], both


def _image(make: Callable[[], torch.nn.Module], _: str) -> Case:
    photos, tests = load_samples()
    return make().eval(), [(x,) for x in photos], [(x,) for x in tests.values()], None


def _timm(name: str) -> Callable[[str], Case]:
    return partial(_image, partial(timm.create_model, name, pretrained=True))


CASES: dict[str, Callable[[str], Case]] = {
    "MiniLM": partial(_text, zoo.MINILM),
    "distilgpt2": partial(_text, zoo.DISTILGPT2, is_dynamic=False),
    "U-Net": partial(_image, lowered.UNet),
    "MobileNetV3": _timm("mobilenetv3_small_100.lamb_in1k"),
    "ResNet-18": _timm("resnet18.a1_in1k"),
    "EfficientNet-B0": _timm("efficientnet_b0.ra_in1k"),
    "DistilBERT": partial(_text, zoo.DISTILBERT),
    "DINOv2": partial(_image, lambda: zoo.FirstOutput(zoo.load("facebook/dinov2-small"))),
}


def compare(name: str, case: Case, dialect: str, threads: int) -> None:
    model, batches, tests, sizes = case
    sizes = sizes if dialect != "tosa" else None
    # The passes alone do not repair, so neither may the compile that they are held to.
    fast = qopt.compile(model, batches[0], "int8-static", batches, sizes, threads, min_sqnr_db=-200)
    models = {"Python": fast}
    with tempfile.TemporaryDirectory() as folder:
        text = lowered.lower(model, batches[0], dialect, sizes)
        models["plugin"] = lowered.load(lowered.quantize(Path(folder), text, batches), threads)
        times = median_ms({key: partial(run, *tests[0]) for key, run in models.items()}, 12, 4)
        runs: list[Callable[..., Any]] = [model, *models.values()]
        expected, direct, raised = (
            torch.cat([torch.as_tensor(run(*x)) for x in tests]) for run in runs
        )
    print(
        f"| {name} | {dialect} | {sqnr_db(expected, direct):.1f} | {sqnr_db(expected, raised):.1f} "
        f"| {times['plugin'] / times['Python']:.2f} |",
        flush=True,
    )


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a text to calibrate and test on")
    parser.add_argument("--models", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    print("| Model | IR | dB from Python | dB from IR | time from IR / from Python |")
    for name in options.models:
        torch.manual_seed(0)
        case = CASES[name](options.text.read_text())
        for dialect in ("linalg-on-tensors", "tosa"):
            compare(name, case, dialect, options.threads)


if __name__ == "__main__":
    main()
