"""Accuracy and time, measured the same way by the demo, the benchmarks and the tests."""

import ctypes
import gc
import math
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import torch

_T = TypeVar("_T")


def sqnr_db(expected: torch.Tensor, actual: torch.Tensor) -> float:
    """The power of `expected` over that of the error, in decibels."""
    if expected.shape != actual.shape:
        raise ValueError(f"shapes differ: {expected.shape} and {actual.shape}")
    noise = (expected.double() - actual.double()).square().sum()
    return (
        math.inf if noise == 0 else float(10 * (expected.double().square().sum() / noise).log10())
    )


def time_in_turns(
    contenders: Mapping[str, Callable[[], Any]], rounds: int = 10, runs: int = 10
) -> dict[str, list[float]]:
    """In milliseconds. Taking turns lets a change in the machine's load hit all alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            time.sleep(0.05)  # The last one's idle threads spin for a while.
            run()
            for _ in range(runs):
                start = time.perf_counter()
                run()
                times[name].append(1000 * (time.perf_counter() - start))
    return times


def median_ms(
    contenders: Mapping[str, Callable[[], Any]], rounds: int = 10, runs: int = 10
) -> dict[str, float]:
    times = time_in_turns(contenders, rounds, runs)
    return {name: statistics.median(samples) for name, samples in times.items()}


def with_peak_megabytes(work: Callable[[], _T]) -> tuple[_T, float]:
    """The result of `work`, and by how much it raised the process's memory at its peak."""

    def read(key: str) -> float:
        return int(Path("/proc/self/status").read_text().split(key)[1].split()[0]) * 1024 / 1e6

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, result = read("VmRSS:"), work()
    return result, read("VmHWM:") - before


def measure_peak_multiply_adds(threads: int) -> float | None:
    """Of bytes, in a second; None if the processor's best instructions are not known here."""
    flags = Path("/proc/cpuinfo").read_text().split()
    best = next((x for x in ("avx512_vnni", "avx_vnni", "avx512bw", "avx2") if x in flags), None)
    if best not in ("avx512_vnni", "avx2"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_name("peak.c")
        subprocess.run(["cc", "-O2", "-shared", source, "-o", f"{folder}/peak.so"], check=True)
        multiply = ctypes.CDLL(f"{folder}/peak.so")[f"with_{best}"]
    multiply.restype, rates = ctypes.c_long, []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(5):
            start = time.perf_counter()
            rates.append(
                sum(pool.map(multiply, [20_000_000] * threads)) / (time.perf_counter() - start)
            )
    return float(max(rates))
