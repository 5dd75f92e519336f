"""Batches with the results that a model must give for them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from numpy.typing import NDArray

from qopt._native import Graph, Mode, PartitionOptions
from qopt.runtime._native import Error, Session


class Sample(NamedTuple):
    """The flat inputs of one batch, and the float model's results after the batches before it.

    The results are its outputs, and then the inputs that it writes to.
    """

    inputs: list[NDArray[Any]]
    results: list[NDArray[Any]]
    entry: int = 0


@contextmanager
def compile_in_float(graph: Graph, threads: int) -> Iterator[Session]:
    """Compiles a copy of `graph`, and afterwards frees the constants which that made."""
    copy = graph.copy()
    if not copy.has_observers():
        copy.partition(PartitionOptions())
    yield copy.compile(Mode.AS_IT_STANDS, threads)
    copy.free_new_constants()


def run_next(
    executable: Session, inputs: Sequence[NDArray[Any]], entry: int = 0
) -> list[NDArray[Any]]:
    """Carries the state on, but starts afresh where that fails, as when a KV cache is full."""
    try:
        return executable.run(inputs, entry)
    except Error:
        executable.reset()
        return executable.run(inputs, entry)
