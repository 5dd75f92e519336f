"""Accuracy and time, measured the same way by the demo, the benchmarks and the tests."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import torch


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
