"""Peak memory, and the processor's peak rate of MACs."""

import ctypes
import gc
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

_T = TypeVar("_T")


def with_peak_megabytes(work: Callable[[], _T]) -> tuple[_T, float]:
    """The result of `work`, and by how much it raised the process's memory at its peak."""

    def read(key: str) -> float:
        return int(Path("/proc/self/status").read_text().split(key)[1].split()[0]) * 1024 / 1e6

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, result = read("VmRSS:"), work()
    return result, read("VmHWM:") - before


def measure_peak_macs(threads: int) -> float | None:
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
