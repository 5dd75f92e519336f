"""Measures how fast a saved model loads, and the memory that compiling a large one takes."""

import argparse
import tempfile
from functools import partial

import torch

import qopt
from measure import with_peak_megabytes
from metrics import median_ms, sqnr_db
from samples import load_samples
from vision import load_resnet

WIDTH = 4096


def time_loading(folder: str) -> None:
    model, (photos, _) = load_resnet(18), load_samples()
    fast = qopt.compile(model, photos[0], calibration=photos)
    fast.save(folder)
    ms = median_ms({"load": partial(qopt.load, folder), "run": partial(fast, photos[0])}, runs=2)
    print(
        f"ResNet-18 has {fast.nbytes / 1e6:.1f} MB, "
        f"and loads in {ms['load']:.0f} ms: {ms['load'] / ms['run']:.1f} runs"
    )


def measure_memory(layers: int, recipe: str, folder: str) -> None:
    model = torch.nn.Sequential(*(torch.nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(layers)))
    for weight in model.parameters():
        weight.mul_(3**0.5)  # Keeps the size of the values from layer to layer.
    x = torch.randn(2, WIDTH)

    def compile_save_and_run() -> float:
        qopt.compile(model, (x,), recipe, [(x,)] if recipe == "int8-static" else None).save(folder)
        return sqnr_db(model(x), qopt.load(folder)(x))

    decibels, peak = with_peak_megabytes(compile_save_and_run)
    size = 4 * layers * WIDTH**2 / 1e6
    print(
        f"{size:.0f} MB of weights in {recipe}: {decibels:.0f} dB, "
        f"with {peak / size:.2f} times as much memory on top"
    )


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=34, help="of 64 MiB each")
    parser.add_argument("--recipes", nargs="+", default=["int8-dynamic", "int8-static"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        time_loading(folder)
        for recipe in arguments.recipes:
            measure_memory(arguments.layers, recipe, folder)


if __name__ == "__main__":
    main()
