"""Batches with the results that a model must give for them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from qopt.runtime._native import Error, Session


class Sample(NamedTuple):
    """The flat inputs of one batch, and the float model's results after the batches before it.

    The results are its outputs, and then the inputs that it writes to.
    """

    inputs: list[NDArray[Any]]
    results: list[NDArray[Any]]
    entry: int = 0


def run_next(
    executable: Session, inputs: Sequence[NDArray[Any]], entry: int = 0
) -> list[NDArray[Any]]:
    """Carries the state on, but starts afresh where that fails, as when a KV cache is full."""
    try:
        return executable.run(inputs, entry)
    except Error:
        executable.reset()
        return executable.run(inputs, entry)
