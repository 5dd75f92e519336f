"""The result of compiling."""

import json
from collections.abc import Mapping
from typing import Any, Self

import torch

from qopt._arguments import Path, encode_path, read_text
from qopt._native import Error, Executable, Graph
from qopt._signature import Signature

_MAX_OUTPUTS_SHOWN = 4


class Report:
    """What became of each op. Print it for a summary."""

    def __init__(self, text: str, data: str) -> None:
        self._text, self._json = text, data

    @classmethod
    def _of_graph(cls, graph: Graph, decibels: Mapping[str, float]) -> Self:
        """`decibels` has the SQNR of each output that was measured."""
        rows = [{"name": name, "sqnr_db": round(value, 1)} for name, value in decibels.items()]
        text = graph.report_text()
        if rows:
            worst = sorted(decibels, key=decibels.__getitem__)[:_MAX_OUTPUTS_SHOWN]
            shown = [f"{decibels[name]:.1f} dB" + f" in {name}" * (len(rows) > 1) for name in worst]
            text += "\nSQNR against float: " + ", ".join(shown + ["..."] * (len(rows) > len(worst)))
        return cls(text, json.dumps(json.loads(graph.report_json()) | {"outputs": rows}))

    def to_dict(self) -> dict[str, Any]:
        """The number of `delegates`, a row for each of the `ops`, and the SQNR of the `outputs`."""
        result: dict[str, Any] = json.loads(self._json)
        return result

    def __repr__(self) -> str:
        return self._text


class CompiledModel:
    """Takes and returns what the source model does. `qopt.compile` and `qopt.load` make one."""

    def __init__(self, executable: Executable, signature: Signature, report: Report) -> None:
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

        A row has the layer's `name`, the `op` that runs, whether it is `delegated`, and its `ms`.
        """
        if not isinstance(runs, int) or not 1 <= runs < 2**63:
            raise Error(f"runs must be a whole number above 0, not {runs!r}")
        rows = self._executable.profile(
            self._signature.accept(*self._signature.unpack(inputs)), runs
        )
        return [
            {"name": name, "op": op, "delegated": delegated, "ms": time / 1000}
            for name, op, delegated, time in rows
        ]

    def save(self, folder: Path, cpu: str = "x86-64-v3") -> None:
        """Makes `folder`, or replaces an earlier save in it.

        Args:
            cpu: The oldest processor to run on: "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4",
                or "native" for this one's level.
        """
        notes = {
            "signature": self._signature.dump(),
            "report": [repr(self.report), self.report._json],
        }
        self._executable.save(encode_path(folder), read_text(cpu), json.dumps(notes))


def load(folder: Path, threads: int | None = None) -> CompiledModel:
    """Opens a saved model. It holds native code, so it must be trusted as a shared library is."""
    executable = Executable.load(encode_path(folder), read_threads(threads))
    notes = json.loads(executable.notes() or "{}")
    report = notes.get("report", ["qopt-compile saves no report", "{}"])
    signature = Signature.load(notes["signature"]) if notes else Signature.of_executable(executable)
    return CompiledModel(executable, signature, Report(*report))


def read_threads(threads: int | None) -> int:
    if threads is None:
        return torch.get_num_threads()
    if not isinstance(threads, int) or not 1 <= threads <= 1024:
        raise Error(f"threads must be a whole number from 1 to 1024, not {threads!r}")
    return int(threads)
