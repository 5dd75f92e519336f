"""Runs saved models on Arm processors that qemu emulates, and counts the code that they run."""

import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

import qopt

# Plain NEON, the dot product, and i8mm.
PROCESSORS = ["cortex-a53", "cortex-a76", "max"]
# `utils/setup --runtime aarch64` makes these.
BUILD = Path(__file__).parents[2] / "build"
RUNTIME, SERVER = BUILD / "runtime-aarch64", BUILD / "cross-aarch64/bin/qopt-serve"

_LOAD, _RESET, _RUN = range(3)


def emulate(processor: str) -> list[str]:
    return ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", processor]


class Emulator:
    """A C program on `processor`, which holds one model at a time."""

    def __init__(self, processor: str) -> None:
        pipe = subprocess.PIPE
        self._process: Any = subprocess.Popen(
            [*emulate(processor), SERVER], stdin=pipe, stdout=pipe
        )

    def __enter__(self) -> "Emulator":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def _read_number(self) -> int:
        if not (read := self._process.stdout.read(8)):
            raise RuntimeError(f"the emulated program ended with status {self._process.wait()}")
        return int.from_bytes(read, "little")

    def _read_bytes(self) -> bytes:
        return bytes(self._process.stdout.read(self._read_number()))

    def _ask(self, *request: int | bytes) -> None:
        for x in request:
            number, rest = (x, b"") if isinstance(x, int) else (len(x), x)
            self._process.stdin.write(number.to_bytes(8, "little") + rest)
        self._process.stdin.flush()
        if error := self._read_bytes():
            raise qopt.Error(error.decode())

    def load(self, folder: Path, threads: int = 1) -> None:
        self._ask(_LOAD, bytes(folder), threads)

    def reset(self) -> None:
        self._ask(_RESET)

    def run(self, inputs: Sequence[NDArray[Any]], entry: int = 0) -> list[NDArray[Any]]:
        parts = (part for x in inputs for part in (np.array(x.shape, np.int64), x))
        self._ask(_RUN, entry, *(part.tobytes() for part in parts))
        results = []
        for _ in range(self._read_number()):
            kind, shape, elements = (self._read_bytes() for _ in range(3))
            flat = np.frombuffer(elements, kind.decode()).copy()
            results.append(flat.reshape(np.frombuffer(shape, np.int64)))
        return results

    def take(self, model: qopt.CompiledModel, threads: int = 1, cpu: str = "aarch64") -> Any:
        """Saves and loads `model`. The result is called as it is."""
        with tempfile.TemporaryDirectory() as folder:
            model._executable.save(folder.encode(), cpu, "")  # type: ignore[attr-defined]
            self.load(Path(folder), threads)
        self.written_inputs = model._executable.written_inputs
        return qopt.CompiledModel(cast(Any, self), model._name_signatures(), model.report)


def _count_blocks(processor: str, folder: Path, runs: int) -> Counter[str]:
    """A block is its machine code, in hexadecimal."""
    trace = ["-d", "in_asm,exec,nochain", "-D", "/dev/stderr"]
    program = [RUNTIME / "bin/qopt-time", folder, "--threads=1", f"--runs={runs}"]
    command = [*emulate(processor), *trace, *map(str, program)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    code = {
        int(block[: block.index(":")], 16): "".join(re.findall(r":  (\w{8})", block))
        for block in re.findall(r"^IN: .*\n((?:0x.*\n)+)", log, re.MULTILINE)
    }
    counts = Counter[str]()
    for address, count in Counter(re.findall(r" \[\w+/(\w+)/", log)).items():
        counts[code[int(address, 16)]] += count
    return counts


def _disassemble(block: str) -> list[str]:
    text = " ".join(map(hex, np.frombuffer(bytes.fromhex(block), ">u4").astype("<u4").tobytes()))
    command = ["llvm-mc-22", "--disassemble", "--triple=aarch64", "--mattr=+all"]
    printed = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    return [" ".join(line.partition("//")[0].split()) for line in printed.splitlines()]


def count_vector_instructions(block: Sequence[str]) -> int:
    return sum(bool(re.search(r"\b[vq]\d", instruction)) for instruction in block)


def find_hot_blocks(
    processor: str, model: qopt.CompiledModel, least: float = 0.02
) -> list[tuple[float, list[str]]]:
    """The basic blocks with at least that share of the instructions of one run, hottest first."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder, "aarch64")
        # The difference leaves out loading.
        more, fewer = (_count_blocks(processor, Path(folder), runs) for runs in (2, 1))
    work = Counter({block: count * len(block) for block, count in (more - fewer).items()})
    shares = ((count / work.total(), block) for block, count in work.most_common())
    return [(share, _disassemble(block)) for share, block in shares if share >= least]
