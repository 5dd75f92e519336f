"""A model between `prepare` and `convert`, and what its observers see."""

import threading
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, Self

from tqdm.auto import tqdm

from qopt import _native
from qopt._accuracy import Sample, run_next
from qopt._compensation import Compensation
from qopt._imported import ImportedModel
from qopt._native import Error, Executable, Graph, Mode
from qopt._paths import Path, encode_path
from qopt._signature import Signature

# On how many batches a compile compares its result with the float model.
_SAMPLES = 4


class Statistics:
    """The ranges and histograms that calibration saw."""

    def __init__(self, data: _native.Statistics) -> None:
        self._data = data

    @classmethod
    def load(cls, *paths: Path) -> Self:
        """Reads and merges the files."""
        return cls(_native.Statistics.load(list(map(encode_path, paths))))

    def save(self, path: Path) -> None:
        self._data.save(encode_path(path))

    def merge(self, *others: "Statistics") -> "Statistics":
        """The statistics of all these batches together."""
        if not all(isinstance(other, Statistics) for other in others):
            raise Error("only statistics can be merged; read a file with Statistics.load")
        return Statistics(self._data.merged([other._data for other in others]))

    @property
    def batches(self) -> int:
        return self._data.batches


def _check_iterable(batches: Any) -> None:
    # Calling iter() would start a DataLoader's workers, and a Dataset only has __getitem__.
    is_iterable = hasattr(batches, "__iter__") or hasattr(batches, "__getitem__")
    if not is_iterable or isinstance(batches, str | bytes):
        raise Error(
            "a static recipe needs calibration data: pass calibration=, an iterable of "
            "typical inputs, each a tuple like example_inputs"
        )


class PreparedModel(ImportedModel):
    """A float model with observers. Each call runs it, and counts as a batch of calibration."""

    def __init__(self, graph: Graph, signature: Signature, threads: int) -> None:
        super().__init__(graph)
        self._signature = signature
        self._threads = threads
        self._executable: Executable | None = None
        self._final: Statistics | None = None
        self._compensation = Compensation(graph)
        self._samples: list[Sample] = []
        # The graph and its copies share an MLIR context.
        self._lock = threading.Lock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._signature.wrap(self._observe(args, kwargs, Executable.run).results)

    def _observe(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], run: Callable[..., Any]
    ) -> Sample:
        with self._lock:
            layers = self._compensation.layers
            if self._executable is None:
                graph = self._graph.copy()
                graph.return_inputs(layers)
                self._executable = graph.compile(Mode.CALIBRATE, self._threads)
            try:
                inputs = self._signature.accept(args, kwargs)
                results = run(self._executable, inputs)
            except Error as error:
                raise Error(f"calibration batch {self._executable.runs()}: {error}") from None
            count = len(results) - len(layers)
            self._compensation.observe(results[count:])
            return Sample(inputs, results[:count])

    def reset(self) -> None:
        """Returns the state, such as a KV cache, to what it was. The statistics stay."""
        if self._executable is not None:
            self._executable.reset()

    def _calibrate_once(self, batches: Any) -> None:
        """Reads as many batches as the recipe has a use for, and frees the float model."""
        if self._graph.needs_calibration():
            self._final = self.calibrate(batches).statistics
        elif batches is not None and self._graph.has_observers():
            _check_iterable(batches)
            self._read(batches if self._compensation.layers else islice(batches, _SAMPLES))
        self._executable = None

    def _read(self, batches: Iterable[Any]) -> int:
        count, keeps_samples = 0, not self._samples
        self.reset()
        with tqdm(batches, desc="Calibrating", unit="batch", leave=False) as progress:
            for batch in progress:
                inputs, results = self._observe(*self._signature.unpack(batch), run_next)
                if keeps_samples and count < _SAMPLES:
                    self._samples.append(Sample([x.copy() for x in inputs], results))
                count += 1
        return count

    def calibrate(self, batches: Iterable[Any]) -> Self:
        """Runs `batches`, which are like the example inputs, in order from the first state."""
        _check_iterable(batches)
        if self._read(batches) == 0:
            raise Error("calibration is empty; is it an iterator that has been used up?")
        return self

    @property
    def statistics(self) -> Statistics:
        """What the observers have seen so far."""
        if self._final is not None:
            return self._final
        if self._executable is None or self._executable.runs() == 0:
            raise Error(
                "the observers have seen no data, and a static recipe needs calibration data: "
                "call calibrate() with typical inputs"
            )
        return Statistics(self._executable.statistics())
