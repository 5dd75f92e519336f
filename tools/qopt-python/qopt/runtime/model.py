"""The result of compiling."""

import json
from typing import Any

from qopt.runtime._native import Error, Session
from qopt.runtime.arguments import Path, encode_path, read_text, read_threads
from qopt.runtime.report import Report
from qopt.runtime.signature import Signature


class CompiledModel:
    """Takes and returns what the source model does. `qopt.compile` and `qopt.load` make one."""

    def __init__(self, executable: Session, signature: Signature, report: Report) -> None:
        self._executable = executable
        self._signature = signature
        self._written = executable.written_inputs()
        self.report = report

    @property
    def nbytes(self) -> int:
        """The size of the weights and the plan."""
        return self._executable.size()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._signature.call(self._executable.run, self._written, args, kwargs)

    def reset(self) -> None:
        """Returns the state, such as a KV cache, to what it was when the model was compiled."""
        self._executable.reset()

    def profile(self, inputs: Any, runs: int = 20) -> list[dict[str, Any]]:
        """The mean time of each step on `inputs`, which are like the example inputs.

        A row has the layer's `name`, the `op` that runs, its `engine`, whether it is `delegated`,
        and its `ms`.
        """
        if not isinstance(runs, int) or not 1 <= runs < 2**63:
            raise Error(f"runs must be a whole number above 0, not {runs!r}")
        rows = self._executable.profile(
            self._signature.accept(*self._signature.unpack(inputs)), runs
        )
        return [
            {"name": name, "op": op, "engine": engine, "delegated": delegated, "ms": time / 1000}
            for name, op, engine, delegated, time in rows
        ]

    def save(self, folder: Path, cpu: str = "x86-64-v3") -> None:
        """Makes `folder`, or replaces an earlier save in it.

        Args:
            cpu: The oldest processor to run on: "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4",
                or "native" for this one's level.
        """
        if not hasattr(self._executable, "save"):
            raise Error("a loaded model cannot be saved again; copy its folder")
        notes = {
            "signature": self._signature.dump(),
            "report": [repr(self.report), self.report._json],
        }
        self._executable.save(encode_path(folder), read_text(cpu), json.dumps(notes))


def load(folder: Path, threads: int | None = None) -> CompiledModel:
    """Opens a saved model. It holds native code, so it must be trusted as a shared library is."""
    executable = Session.load(encode_path(folder), read_threads(threads))
    notes = json.loads(executable.notes() or "{}")
    report = notes.get("report", ["qopt-compile saves no report", "{}"])
    signature = Signature.load(notes["signature"]) if notes else Signature.of_session(executable)
    return CompiledModel(executable, signature, Report(*report))
