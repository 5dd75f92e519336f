"""Calls saved models from several threads at varying shapes, and watches answers and memory."""

import argparse
import hashlib
import random
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

import qopt
import zoo
from metrics import sqnr_db
from samples import load_samples

Inputs = dict[str, torch.Tensor]

# Far more than the layouts that a model keeps.
SHAPES_OF_MODEL = 150
MIN_SQNR_DB = 12
# Buffers grow until each caller has met the largest shapes.
WARM_SHARE = 0.25
MAX_GROWTH_MB = 8
SAMPLES = 40


@dataclass
class Request:
    model: Callable[..., Any]
    inputs: Inputs
    digest: bytes = b""

    def answer(self) -> bytes:
        digest = hashlib.sha256()
        for result in zoo.flatten(self.model(**self.inputs)):
            digest.update(result.numpy())
        return digest.digest()


def draw_photos(samples: list[torch.Tensor]) -> Inputs:
    photos = torch.cat(random.sample(samples, random.randint(1, 3)))
    return {"x": photos[..., : random.randint(96, 224), : random.randint(96, 224)].contiguous()}


def draw_tokens() -> Inputs:
    tokens = torch.randint(1000, 20_000, (random.randint(1, 4), random.randint(1, 160)))
    mask = torch.ones_like(tokens)
    mask[1:, random.randint(1, tokens.shape[1]) :] = 0
    return {"input_ids": tokens, "attention_mask": mask}


def make_requests(
    name: str, recipe: str, draw: Callable[[], Inputs], folder: Path, threads: int
) -> list[Request]:
    """Each has the answer of a lone caller, which is checked against the float model."""
    case = zoo.ZOO[name](False)
    qopt.compile(case.export(), None, recipe, [draw() for _ in range(16)]).save(folder / name)
    fast = qopt.load(folder / name, threads=threads)
    requests = [Request(fast, draw()) for _ in range(SHAPES_OF_MODEL)]
    for request in requests:
        expected, actual = (zoo.flatten(run(**request.inputs))[0] for run in (case.model, fast))
        if not (db := sqnr_db(expected, actual)) >= MIN_SQNR_DB:
            sys.exit(f"error: {name} has {db:.1f} dB for a result of {list(actual.shape)}")
        request.digest = request.answer()
    return requests


def call_until(stop: threading.Event, requests: list[Request]) -> tuple[int, int]:
    """Counts the calls, and the wrong answers."""
    calls = wrong = 0
    while not stop.is_set():
        request = random.choice(requests)
        calls += 1
        wrong += request.answer() != request.digest
    return calls, wrong


def read_resident_mb() -> float:
    return int(Path("/proc/self/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--callers", type=int, default=6)
    parser.add_argument("--threads", type=int, default=1, help="of each call")
    arguments = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)
    draw = partial(draw_photos, load_samples()[0])
    stop, sizes = threading.Event(), []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(arguments.callers) as pool:
        requests = [
            *make_requests("ResNet-18", "int8-static", draw, Path(folder), arguments.threads),
            *make_requests("MiniLM", "int8-dynamic", draw_tokens, Path(folder), arguments.threads),
        ]
        callers = [pool.submit(call_until, stop, requests) for _ in range(arguments.callers)]
        start = time.monotonic()
        try:
            for _ in range(SAMPLES):
                wait(callers, arguments.seconds / SAMPLES, "FIRST_EXCEPTION")
                sizes.append(read_resident_mb())
                print(f"{time.monotonic() - start:6.0f} s{sizes[-1]:8.1f} MB", flush=True)
        finally:
            stop.set()
    calls, wrong = map(sum, zip(*(caller.result() for caller in callers), strict=True))
    warm = round(SAMPLES * WARM_SHARE)
    before, after = max(sizes[:warm]), max(sizes[warm:])
    print(f"{calls} calls, {wrong} wrong; at most {before:.1f} MB at first, then {after:.1f} MB")
    if wrong or after > before + MAX_GROWTH_MB:
        sys.exit(f"error: {'answers differ' if wrong else 'the memory grows'}")


if __name__ == "__main__":
    main()
