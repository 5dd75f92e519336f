"""Measures real models on their tasks, on data that the compile did not see."""

import argparse
import math
import tempfile
import time
from pathlib import Path

import torch

import qopt
from contenders import CONTENDERS, count_bytes
from tasks import TASKS, Task, Tensors


def describe(task: Task, expected: Tensors, actual: Tensors) -> str:
    # All the logits of a language model at once would take many gigabytes.
    signal = sum(float(x.double().square().sum()) for x in expected)
    noise = sum(
        float((x.double() - y).square().sum()) for x, y in zip(expected, actual, strict=True)
    )
    decibels = 10 * math.log10(signal / noise) if noise else math.inf
    return f"{task.compare(expected, actual)}, {decibels:.1f} dB"


def count_saved_bits(fast: qopt.CompiledModel) -> int:
    with tempfile.TemporaryDirectory() as folder:
        fast.save(folder)
        return 8 * count_bytes(Path(folder))


def measure_qopt(task: Task, recipe: str, expected: Tensors) -> None:
    program = torch.export.export(task.model, task.calibration[0])
    calibration = task.calibration if recipe.endswith(("static", "+")) else None
    start = time.perf_counter()
    fast = qopt.compile(program, None, recipe.rstrip("+"), calibration)
    seconds = time.perf_counter() - start
    actual = [fast(*inputs) for inputs in task.tests]
    print(f"  {recipe}: {describe(task, expected, actual)}; compiled in {seconds:.1f} s")
    weights = sum(weight.numel() for weight in task.model.parameters())
    print(f"    {count_saved_bits(fast) / weights:.2f} bits a weight in the saved model")
    for line in str(fast.report).splitlines():
        if line.startswith(("  in ", "  from ", "Repaired", "SQNR")):
            print(f"    {line.strip()}", flush=True)


def measure_peer(task: Task, peer: str, recipe: str, expected: Tensors) -> None:
    program = torch.export.export(task.model, task.calibration[0])
    calibration = task.calibration if recipe == "int8-static" else []
    with tempfile.TemporaryDirectory() as folder:
        try:
            model = CONTENDERS[peer](program, calibration, Path(folder)).load(1)
            result = describe(task, expected, [model(*inputs) for inputs in task.tests])
        except Exception as error:  # Each peer has its own.
            result = f"fails with {type(error).__name__}: {str(error)[:100]}"
    print(f"  {recipe} in {peer}: {result}", flush=True)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder: 32 calibrate, the others test")
    parser.add_argument("text", type=Path, help="a file of English, of 100 kB or more")
    parser.add_argument("--models", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--peers", nargs="+", choices=sorted({*CONTENDERS} - {"qopt"}), default=[])
    parser.add_argument("--tests", type=int, default=500, help="at most this many inputs")
    arguments = parser.parse_args()
    for name in arguments.models:
        print(name, flush=True)
        load, recipes = TASKS[name]
        task = load(arguments)
        expected = [task.model(*inputs) for inputs in task.tests]
        for recipe in recipes:
            measure_qopt(task, recipe, expected)
            for peer in arguments.peers if recipe.startswith("int8") else []:
                measure_peer(task, peer, recipe, expected)


if __name__ == "__main__":
    main()
