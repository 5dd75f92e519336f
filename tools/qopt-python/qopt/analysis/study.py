"""A calibrated model with its data, which `analyze` and `tune` compile again and again."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from qopt._native import Mode, Samples
from qopt.compiler.conversion import Conversion, make_judge
from qopt.compiler.prepared import ask_source
from qopt.compiler.stages import import_and_prepare
from qopt.frontends.entries import check_iterable, find_calibration
from qopt.frontends.samples import run_next
from qopt.frontends.source import Model, find_example
from qopt.runtime import Error
from qopt.runtime.arguments import Path


class Study:
    """The arguments are those of `qopt.analyze`."""

    def __init__(
        self,
        model: Model,
        example_inputs: Any,
        recipe: Any,
        calibration: Iterable[Any] | None,
        dynamic_shapes: Any,
        threads: int | None,
        data: Iterable[Any] | None,
        backend: Path,
        conversion: Conversion,
    ) -> None:
        example_inputs, calibration = find_example(model, example_inputs, calibration)
        prepared, self._source = import_and_prepare(
            model, example_inputs, recipe, dynamic_shapes, threads, backend, borrows=True
        )
        if not prepared._graph.has_observers():
            raise Error(
                "the recipe quantizes nothing in this model, or the model is already quantized"
            )
        self.signatures, self.threads = prepared._name_signatures(), prepared._threads
        self._accept = prepared._accept
        self.partition = conversion.partition
        prepared._check_against(self._source)
        prepared._calibrate_once(find_calibration(example_inputs, calibration))
        self.in_float = prepared._graph.compile(Mode.AS_IT_STANDS, self.threads)
        self.samples = prepared._find_samples() if data is None else self._run_in_float(data)
        if not self.samples:
            raise Error("there is nothing to measure on; pass data=, an iterable of inputs")
        self.trials = conversion.start(prepared, self.threads)
        self.judge = make_judge(prepared, self.samples)

    def pick_batches(self, count: int) -> list[tuple[list[NDArray[Any]], int]]:
        """The inputs and the entry of the first samples of each entry, in their order."""
        seen, batches = Counter[int](), []
        for inputs, _, entry in map(self.samples.get, range(len(self.samples))):
            seen[entry] += 1
            if seen[entry] <= count:
                batches.append((inputs, entry))
        return batches

    def _run_in_float(self, data: Iterable[Any]) -> Samples:
        check_iterable(data, "data must be")
        samples = Samples(self.in_float.has_state(), keeps_all=True)
        for batch in iter(data):
            inputs, entry = self._accept(batch)
            samples.offer(inputs, run_next(self.in_float, inputs, entry), entry)
        self.in_float.reset()
        if not samples:
            raise Error("data is empty; is it an iterator that has been used up?")
        ask_source(self._source, samples, self.in_float, self.threads)
        return samples
