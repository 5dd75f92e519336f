"""The kind of array that a call gives and gets back: NumPy's, unless it gives PyTorch's."""

import sys
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qopt.runtime._native import Error

_MAX_OVERLAP_WORK: Any = 10_000  # NumPy's annotations know only -1 and 0.


def overlap(first: NDArray[Any], second: NDArray[Any]) -> bool:
    try:
        return bool(np.shares_memory(first, second, _MAX_OVERLAP_WORK))
    except np.exceptions.TooHardError:
        return True


class Arrays:
    """NumPy's. `torch_tensors.Tensors` does the same for PyTorch's."""

    noun = "a NumPy array"

    def holds(self, given: Any) -> bool:
        return isinstance(given, np.ndarray | np.generic)

    def get_type(self, name: str, given: Any) -> str:
        """Refuses an array that is more than its elements."""
        if hasattr(given, "mask"):
            raise Error(f"input '{name}' is a masked array; fill it first")
        return str(given.dtype.name)

    def view(self, given: Any) -> NDArray[Any]:
        """The same memory."""
        return np.asarray(given)

    def to_array(self, given: Any, widens: bool) -> NDArray[Any]:
        """In row-major order. With `widens`, floats of 16 bits get 32."""
        name = given.dtype.name
        is_widened = widens and name in ("float16", "bfloat16")
        return np.require(given, "float32" if is_widened else name, ["C", "A", "E"])

    def from_array(self, array: NDArray[Any], dtype: str) -> Any:
        """NumPy has no bfloat16, so that stays in 32 bits."""
        return array if dtype == "bfloat16" else array.astype(dtype, copy=False)

    def overwrite(self, given: Any, array: NDArray[Any]) -> None:
        given[...] = array

    def load_classes(self, saved: str | None) -> Any:
        """What builds a result of the model's own classes; None if this process lacks them."""
        return None


ARRAYS = Arrays()


@cache
def _import_torch_tensors() -> Any:
    return import_module("qopt.runtime.torch_tensors")


def find_torch_tensors() -> Any:
    """That module, or None in a program without PyTorch, which takes seconds to import."""
    return _import_torch_tensors() if sys.modules.get("torch") else None


def find_kind(given: list[Any]) -> Arrays:
    """That of the first. Without any, PyTorch's if the program has imported it."""
    adapter = None if given and ARRAYS.holds(given[0]) else find_torch_tensors()
    return adapter.TENSORS if adapter else ARRAYS
