"""Opens a saved model."""

import json
import pathlib
import tempfile
from typing import Any

from qopt.runtime._native import Session
from qopt.runtime.arguments import Path, encode_path, read_threads
from qopt.runtime.generation.generator import Generator
from qopt.runtime.model import CompiledModel
from qopt.runtime.report import Report
from qopt.runtime.signature import Signature


def load_model(folder: Path, threads: int | None) -> tuple[CompiledModel, Any]:
    """The model, and the settings of the generator that was saved around it, if any."""
    executable = Session.load(encode_path(folder), read_threads(threads))
    notes = json.loads(executable.notes() or "{}")
    if notes:
        # Version 1 has one entry.
        saved = notes.get("signatures") or {"forward": notes["signature"]}
        signatures = {name: Signature.load(x) for name, x in saved.items()}
    else:
        names = executable.entries() if executable.entries()[1:] else ["forward"]
        signatures = {name: Signature.of_session(executable, i) for i, name in enumerate(names)}
    report = Report(*notes.get("report", ["qopt-compile saves no report", "{}"]))
    return CompiledModel(executable, signatures, report), notes.get("generator")


def load(folder: Path, threads: int | None = None) -> Any:
    """Gives the `CompiledModel` or the `Generator` that was saved.

    A saved model holds native code, so it must be trusted as a shared library is.
    """
    model, settings = load_model(folder, threads)
    return model if settings is None else Generator(model, settings)


def load_files(files: dict[str, bytes], threads: int, state: bytes) -> CompiledModel:
    """Unpickles a model. What it has mapped stays when the folder is gone."""
    with tempfile.TemporaryDirectory() as folder:
        for name, contents in files.items():
            pathlib.Path(folder, name).write_bytes(contents)
        model, _ = load_model(folder, threads)
    model._executable.state = state
    return model
