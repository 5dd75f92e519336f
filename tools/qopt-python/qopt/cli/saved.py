"""The commands that read a saved model. They need only the runtime."""

import argparse
import json
import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qopt.cli.array_files import change_width, read_arrays, write_arrays
from qopt.runtime._native import Error, Session
from qopt.runtime.loading import load_model

# A dynamic size with this maximum or more has none that anybody chose.
_UNBOUNDED = 2**31 - 1


def _show(label: str, text: str) -> None:
    print(f"{label:14}{text}")


def _describe(name: str, dtype: str, shape: Sequence[int]) -> str:
    sizes = ", ".join("?" if size < 0 else str(size) for size in shape)
    return f"{name}{': ' * bool(name)}{dtype}[{sizes}]"


def inspect(arguments: argparse.Namespace) -> None:
    model, _ = load_model(arguments.model, threads=1)
    session = model._executable
    _show("target", session.target())
    _show("size", f"{model.nbytes:,} bytes")
    _show("state", "kept between calls" if session.has_state() else "none")
    config = model.report.to_dict().get("config")
    _show("recipe", json.dumps(config, ensure_ascii=False) if config else "not recorded")
    for entry, name in enumerate(model.entries):
        _show("entry", name)
        for tensor in session.inputs(entry):
            _show("  input", _describe(*tensor))
        for tensor in session.outputs(entry):
            _show("  output", _describe(*tensor))
        for size, low, high in session.dynamic_sizes(entry):
            _show("  size", f"{size}: {low} " + (f"to {high}" if high < _UNBOUNDED else "or more"))
    print(f"\n{model.report}")


def _invent_inputs(session: Session, entry: int) -> list[NDArray[Any]]:
    """Zeros would not do: attention skips all that a mask of them hides."""
    random = np.random.default_rng(0)
    return [
        np.asarray(random.random(shape) if "float" in dtype else np.ones(shape), dtype)
        for (_, dtype, _), shape in zip(
            session.inputs(entry), session.example_shapes(entry), strict=True
        )
    ]


def _read_arrays(path: Path, names: list[str]) -> list[NDArray[Any]]:
    """Those of an `.npz` file are by name if it has all `names`, and else in order."""
    try:
        loaded = read_arrays(path, names)
        if not isinstance(loaded, dict):
            return list(loaded) if isinstance(loaded, tuple) else [loaded]
        if len(loaded) > 1 and list(loaded) != names:
            raise Error(f"it has {', '.join(loaded)}, but the model takes {', '.join(names)}")
        return list(loaded.values())
    except Exception as error:  # Each format has errors of its own.
        raise Error(f"cannot use '{path}': {error}") from None


def _read_inputs(session: Session, entry: int, paths: Sequence[Path]) -> list[NDArray[Any]]:
    wanted = session.inputs(entry)
    names = [name for name, _, _ in wanted]
    arrays = [array for path in paths for array in _read_arrays(path, names)]
    if len(arrays) != len(wanted):
        raise Error(f"the model takes {', '.join(names)}, but got {len(arrays)} array(s)")
    return [
        change_width(array, dtype, f"input '{name}'")
        for array, (name, dtype, _) in zip(arrays, wanted, strict=True)
    ]


def run(arguments: argparse.Namespace) -> None:
    if arguments.runs < 1:
        raise Error("--runs must be 1 or more")
    start = time.perf_counter()
    model, _ = load_model(arguments.model, arguments.threads)
    times = [time.perf_counter() - start]
    session = model._executable
    entry = 0 if arguments.entry is None else model._find_entry(arguments.entry)
    inputs = (
        _read_inputs(session, entry, arguments.inputs)
        if arguments.inputs
        else _invent_inputs(session, entry)
    )
    for _ in range(1 + arguments.runs):
        session.reset()
        start = time.perf_counter()
        results = session.run(inputs, entry)
        times.append(time.perf_counter() - start)

    names = [name for name, _, _ in session.outputs(entry)]
    if not all(names) or len(set(names)) < len(names):
        names = [f"arr_{index}" for index in range(len(names))]
    outputs = dict(zip(names, results, strict=False))
    if arguments.output:
        write_arrays(arguments.output, outputs)
    _show("threads", str(session.threads()))
    loading, first, *later = times
    for label, seconds in (
        ("loading", loading),
        ("first run", first),
        ("median run", statistics.median(later)),
        ("fastest run", min(later)),
    ):
        _show(label, f"{1000 * seconds:.3f} ms")
    for name, array in outputs.items():
        _show("output", _describe(name, array.dtype.name, array.shape))
    if arguments.profile:
        for layer, op, engine, _, micros in session.profile(inputs, arguments.runs, entry):
            print(f"{micros / 1000:10.3f} ms  {engine:9}{op:22}{layer}")
