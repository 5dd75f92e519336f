"""The result of compiling."""

import json
from typing import Any

from qopt._native import Executable, Graph
from qopt._signature import Signature


class Report:
    """What became of each op. Print it for a summary."""

    def __init__(self, graph: Graph) -> None:
        self._text = graph.report_text()
        self._json = graph.report_json()

    def to_dict(self) -> dict[str, Any]:
        """The number of `delegates`, and a row for each of the `ops`, in the order they run."""
        result: dict[str, Any] = json.loads(self._json)
        return result

    def __repr__(self) -> str:
        return self._text


class CompiledModel:
    """Takes and returns what the source model does. `qopt.compile` makes one."""

    def __init__(self, executable: Executable, signature: Signature, report: Report) -> None:
        self._executable = executable
        self._signature = signature
        self.report = report

    @property
    def nbytes(self) -> int:
        """The size of the weights and the plan."""
        return self._executable.size()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._signature.call(self._executable, args, kwargs)
