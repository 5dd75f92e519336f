"""The main job: from a float model to a callable, quantized one."""

import json
from collections.abc import Iterable
from typing import Any

import torch
from torch.export import ExportedProgram
from tqdm.auto import tqdm

from qopt._importer import import_graph
from qopt._native import Error, Executable, Graph, Mode, check_recipe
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


def compile(
    model: torch.nn.Module | ExportedProgram,
    example_inputs: Any = None,
    recipe: str = "int8-static",
    calibration: Iterable[Any] | None = None,
    dynamic_shapes: Any = None,
    threads: int | None = None,
) -> CompiledModel:
    """Quantizes `model`, and compiles it for this processor. The model is left as it is.

    Args:
        model: A module in eval mode, or the result of `torch.export.export`.
        example_inputs: A tuple of arguments for the module. They fix the shapes.
        recipe: "int8-static" or "fp32".
        calibration: Typical inputs, each like `example_inputs`. "int8-static" needs some.
        dynamic_shapes: Must be None, since all shapes are static.
        threads: How many to run on; by default as many as PyTorch uses.

    Raises:
        qopt.Error: With the cause, for anything that qopt refuses.
    """
    if not isinstance(recipe, str):
        raise Error(f"recipe must be a name, such as 'int8-static', not {type(recipe).__name__}")
    check_recipe(recipe)
    if dynamic_shapes is not None:
        raise Error("dynamic shapes are not supported; compile the model once for each shape")
    if threads is None:
        threads = torch.get_num_threads()
    if not isinstance(threads, int) or not 1 <= threads <= 1024:
        raise Error(f"threads must be a whole number from 1 to 1024, not {threads!r}")

    graph, signature = import_graph(model, example_inputs)
    graph.prepare(recipe)
    graph.convert_and_partition(
        _calibrate(graph, signature, calibration, threads) if graph.needs_calibration() else None
    )
    return CompiledModel(graph.compile(Mode.AS_IT_STANDS, threads), signature, Report(graph))


def _calibrate(
    graph: Graph, signature: Signature, batches: Iterable[Any] | None, threads: int
) -> Executable:
    """Returns the float model, with the statistics of `batches` in its observers."""
    if batches is None or isinstance(batches, str | bytes) or not _is_iterable(batches):
        raise Error(
            "a static recipe needs calibration data: pass calibration=, an iterable of "
            "typical inputs, each a tuple like example_inputs"
        )
    executable = graph.compile(Mode.CALIBRATE, threads)
    count = 0
    with tqdm(batches, desc="Calibrating", unit="batch", leave=False) as progress:
        for batch in progress:
            try:
                signature.call(executable, *signature.unpack(batch))
            except Error as error:
                raise Error(f"calibration batch {count}: {error}") from None
            count += 1
    if count == 0:
        raise Error("calibration is empty; is it an iterator that has been used up?")
    return executable


def _is_iterable(value: Any) -> bool:
    # Calling iter() would start a DataLoader's workers, and a Dataset only has __getitem__.
    return hasattr(value, "__iter__") or hasattr(value, "__getitem__")
