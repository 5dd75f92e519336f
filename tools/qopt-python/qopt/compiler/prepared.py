"""A model between `prepare` and `convert`, and what its observers see."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any, Self

from tqdm.auto import tqdm

from qopt import _native
from qopt._native import Executable, Graph, Mode, Samples
from qopt.compiler.compensation import Compensation
from qopt.compiler.imported import ImportedModel
from qopt.frontends.entries import check_iterable
from qopt.frontends.locks import make_lock
from qopt.frontends.samples import Sample, run_next
from qopt.frontends.source import Source
from qopt.runtime import Error
from qopt.runtime._native import Session
from qopt.runtime.arguments import Path, encode_path
from qopt.runtime.entries import Entries
from qopt.runtime.signature import Signature

# The user's own model answers so many samples. The float model, which it has then checked, is
# faster, and answers the rest.
_SAMPLES_OF_SOURCE = 4
# A recipe that needs no calibration reads no more batches.
_MAX_OPTIONAL_BATCHES = 256
_NEEDS_DATA = "a static recipe needs calibration data: pass calibration=,"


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


def ask_source(source: Source, samples: Samples, executable: Session, threads: int) -> None:
    """Checks some of the samples against the user's model, and gives them its results."""
    stride = 1 if samples.is_sequence else max(len(samples) // _SAMPLES_OF_SOURCE, 1)
    chosen = range(0, len(samples), stride)[:_SAMPLES_OF_SOURCE]
    answered = source.answer([Sample(*samples.get(i)) for i in chosen], executable, threads)
    for index, sample in zip(chosen, answered, strict=True):
        samples.set_results(index, sample.results)


class PreparedModel(ImportedModel, Entries):
    """A float model with observers. Each call runs it, and counts as a batch of calibration."""

    def __init__(
        self,
        graph: Graph,
        signatures: Mapping[str, Signature],
        threads: int,
        source: Source | None = None,
    ) -> None:
        ImportedModel.__init__(self, graph)
        Entries.__init__(self, signatures)
        self._threads = threads
        self._source = source
        self._executable: Executable | None = None
        self._final: Statistics | None = None
        self._compensation = Compensation(graph)
        self._of_example: Statistics | None = None
        self._samples: Samples | None = None
        self._takes_samples = True
        # The graph and its copies share an MLIR context.
        self._lock = make_lock()

    def _call(self, entry: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with self._observing() as executable:
            run = partial(self._observe, executable.run, entry=entry)
            return self._signatures[entry].call(run, executable.written_inputs(entry), args, kwargs)

    @contextmanager
    def _observing(self) -> Iterator[Executable]:
        with self._lock:
            if self._executable is None:
                graph = self._graph.copy()
                graph.return_inputs(self._compensation.list_layers())
                self._executable = graph.compile(Mode.CALIBRATE, self._threads)
            try:
                yield self._executable
            except Error as error:
                raise Error(f"calibration batch {self._executable.runs()}: {error}") from None

    def _check_against(self, source: Source) -> None:
        """The model that will calibrate serves for this too, which saves a compile."""
        if not self._compensation.list_layers():
            # Observers refuse NaN, so only the plain float model can tell what is wrong.
            with suppress(Error), self._observing() as executable:
                try:
                    source.check(executable, self._threads)
                    if executable.runs() and not self._graph.needs_calibration():
                        self._of_example = Statistics(executable.statistics())
                    return None
                finally:
                    executable.restart()
        return source.check_graph(self._threads)

    def _observe(self, run: Callable[..., Any], inputs: list[Any], entry: int) -> list[Any]:
        """Returns the results, less the inputs of layers that compensation has asked for."""
        assert self._executable is not None
        results: list[Any] = run(inputs, entry)
        end = len(results) - len(self._executable.written_inputs(entry))
        layers = self._compensation.list_layers(self.entries[entry])
        probes = slice(end - len(layers), end)
        self._compensation.observe(layers, results[probes])
        del results[probes]
        if self._samples is None:
            self._samples = Samples(self._executable.has_state())
        if self._takes_samples:
            self._samples.offer(inputs, results, entry)
        return results

    def reset(self) -> None:
        """Returns the state, such as a KV cache, to what it was. The statistics stay."""
        if self._executable is not None:
            self._executable.reset()
        # The samples of a model with state are one sequence.
        if self._samples is not None and self._samples.is_sequence:
            self._takes_samples = False

    def _calibrate_once(self, batches: Any) -> None:
        """Reads as many batches as the recipe has a use for, and frees the float model."""
        if self._graph.needs_calibration():
            self._final = self.calibrate(batches).statistics
        elif batches is not None and self._graph.has_observers():
            check_iterable(batches, _NEEDS_DATA)
            compensates = bool(self._compensation.list_layers())
            self._read(batches if compensates else islice(batches, _MAX_OPTIONAL_BATCHES))
            self._final = self._find_statistics()
        self._executable = None

    def _read(self, batches: Iterable[Any]) -> int:
        count, is_first = 0, self._samples is None
        self.reset()
        with tqdm(batches, desc="Calibrating", unit="batch", leave=False) as progress:
            for batch in progress:
                with self._observing() as executable:
                    self._observe(partial(run_next, executable), *self._accept(batch))
                count += 1
        if is_first and self._source and self._samples and self._executable:
            ask_source(self._source, self._samples, self._executable, self._threads)
        return count

    def _find_samples(self) -> Samples:
        """Of the calibration data, or else of the example inputs."""
        if self._samples is not None:
            return self._samples
        examples = self._source.example_samples if self._source else []
        samples = Samples(len(examples) > 1 and bool(self._source and self._source.has_state))
        for sample in examples:
            samples.offer(*sample)
        return samples

    def _find_statistics(self) -> Statistics | None:
        """A dynamic conv makes do with those of the example inputs, or with none."""
        has_data = self._final is not None or (self._executable and self._executable.runs())
        if self._graph.needs_calibration() or (has_data and self._graph.uses_calibration()):
            return self.statistics
        return self._of_example if self._graph.uses_calibration() else None

    def calibrate(self, batches: Iterable[Any]) -> Self:
        """Runs `batches`, which are like the example inputs, in order from the first state."""
        check_iterable(batches, _NEEDS_DATA)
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
