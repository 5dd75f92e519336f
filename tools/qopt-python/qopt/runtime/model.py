"""The result of compiling."""

import json
import pathlib
import tempfile
from collections.abc import Mapping
from functools import partial
from typing import Any

from qopt.runtime._native import Error, Session
from qopt.runtime.arguments import Path, encode_path, read_text
from qopt.runtime.entries import Entries
from qopt.runtime.report import Report
from qopt.runtime.signature import Signature


class CompiledModel(Entries):
    """Takes and returns what the source model does. `qopt.compile` and `qopt.load` make one."""

    def __init__(
        self, executable: Session, signatures: Mapping[str, Signature], report: Report
    ) -> None:
        super().__init__(signatures)
        self._executable = executable
        self._runs = [
            (partial(executable.run, entry=entry), executable.written_inputs(entry))
            for entry in range(len(signatures))
        ]
        self.report = report

    @property
    def nbytes(self) -> int:
        """The size of the weights and the plan."""
        return self._executable.size()

    def _call(self, entry: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        run, written = self._runs[entry]
        return self._signatures[entry].call(run, written, args, kwargs)

    def with_new_state(self) -> "CompiledModel":
        """The same model for another conversation or thread. It shares the weights."""
        return CompiledModel(self._executable.share(), self._name_signatures(), self.report)

    def __copy__(self) -> "CompiledModel":
        """It shares the weights, and goes on from this one's state."""
        twin = self.with_new_state()
        twin._executable.state = self._executable.state
        return twin

    def __deepcopy__(self, _: Any) -> "CompiledModel":
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        """The files of a save for this processor, and the state."""
        from qopt.runtime.loading import load_files  # That module imports this one.

        if not (files := self._executable.files()):
            with tempfile.TemporaryDirectory() as folder:
                self.save(folder, "native")
                files = {path.name: path.read_bytes() for path in pathlib.Path(folder).iterdir()}
        return load_files, (files, self._executable.threads(), self._executable.state)

    def reset(self) -> None:
        """Returns the state, such as a KV cache, to what it was when the model was compiled."""
        self._executable.reset()

    def profile(self, inputs: Any, runs: int = 20) -> list[dict[str, Any]]:
        """The mean time of each step on `inputs`, which are like a batch of calibration.

        A row has the layer's `name`, the `op` that runs, its `engine`, whether it is `delegated`,
        and its `ms`.
        """
        if not isinstance(runs, int) or not 1 <= runs < 2**63:
            raise Error(f"runs must be a whole number above 0, not {runs!r}")
        arrays, entry = self._accept(inputs)
        rows = self._executable.profile(arrays, runs, entry)
        return [
            {"name": name, "op": op, "engine": engine, "delegated": delegated, "ms": time / 1000}
            for name, op, engine, delegated, time in rows
        ]

    def save(self, folder: Path, cpu: str = "portable") -> None:
        """Makes `folder`, or replaces an earlier save in it.

        Args:
            cpu: The oldest processor to run on: "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4",
                "aarch64", "aarch64-dotprod" or "aarch64-i8mm". "native" is this one's level.
                "portable" is "x86-64-v3", and on an Arm machine "aarch64".
        """
        self._save(folder, cpu, {})

    def _save(self, folder: Path, cpu: str, notes: dict[str, Any]) -> None:
        if not hasattr(self._executable, "save"):
            raise Error("only the model that was compiled can be saved; copy a loaded one's folder")
        notes = notes | {
            "signatures": {name: x.dump() for name, x in self._name_signatures().items()},
            "report": [repr(self.report), self.report._json],
        }
        self._executable.save(encode_path(folder), read_text(cpu), json.dumps(notes))
