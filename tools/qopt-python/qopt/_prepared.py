"""A model between `prepare` and `convert`, and what its observers see."""

import os
import threading
from collections.abc import Iterable
from typing import Any, Self

from tqdm.auto import tqdm

from qopt import _native
from qopt._config import Path
from qopt._model import ImportedModel
from qopt._native import Error, Executable, Graph, Mode
from qopt._signature import Signature


class Statistics:
    """The ranges and histograms that calibration saw."""

    def __init__(self, data: _native.Statistics) -> None:
        self._data = data

    @classmethod
    def load(cls, *paths: Path) -> Self:
        """Reads and merges the files."""
        return cls(_native.Statistics.load(list(map(os.fsencode, paths))))

    def save(self, path: Path) -> None:
        self._data.save(os.fsencode(path))

    def merge(self, *others: "Statistics") -> "Statistics":
        """The statistics of all these batches together."""
        if not all(isinstance(other, Statistics) for other in others):
            raise Error("only statistics can be merged; read a file with Statistics.load")
        return Statistics(self._data.merged([other._data for other in others]))

    @property
    def batches(self) -> int:
        return self._data.batches


class PreparedModel(ImportedModel):
    """A float model with observers. Each call runs it, and counts as a batch of calibration."""

    def __init__(self, graph: Graph, signature: Signature, threads: int) -> None:
        super().__init__(graph)
        self._signature = signature
        self._threads = threads
        self._executable: Executable | None = None
        self._final: Statistics | None = None
        # The graph and its copies share an MLIR context.
        self._lock = threading.Lock()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            if self._executable is None:
                self._executable = self._graph.compile(Mode.CALIBRATE, self._threads)
        try:
            return self._signature.call(self._executable, args, kwargs)
        except Error as error:
            raise Error(f"calibration batch {self._executable.runs()}: {error}") from None

    def reset(self) -> None:
        """Returns the state, such as a KV cache, to what it was. The statistics stay."""
        if self._executable is not None:
            self._executable.reset()

    def _end_calibration(self) -> None:
        """Frees the float model's packed weights."""
        self._final, self._executable = self.statistics, None

    def calibrate(self, batches: Iterable[Any]) -> Self:
        """Calls the model on each of `batches`, each like the example inputs, from its first state."""
        # Calling iter() would start a DataLoader's workers, and a Dataset only has __getitem__.
        is_iterable = hasattr(batches, "__iter__") or hasattr(batches, "__getitem__")
        if not is_iterable or isinstance(batches, str | bytes):
            raise Error(
                "a static recipe needs calibration data: pass calibration=, an iterable of "
                "typical inputs, each a tuple like example_inputs"
            )
        is_empty = True
        with tqdm(batches, desc="Calibrating", unit="batch", leave=False) as progress:
            for batch in progress:
                args, kwargs = self._signature.unpack(batch)
                self.reset()
                self(*args, **kwargs)
                is_empty = False
        if is_empty:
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
