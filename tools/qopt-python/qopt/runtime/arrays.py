"""The kind of array that a call gives and gets back: NumPy's, PyTorch's, or any with DLPack."""

import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qopt.runtime._native import Error

_MAX_OVERLAP_WORK: Any = 10_000  # NumPy's annotations know only -1 and 0.
_DLPACK_ERRORS = (BufferError, RuntimeError, TypeError, ValueError)
# The usual types that are never widened.
_PLAIN_TYPES = {name: np.dtype(name) for name in ("float32", "int64", "int32", "uint8", "bool")}


def overlap(first: NDArray[Any], second: NDArray[Any]) -> bool:
    try:
        return bool(np.shares_memory(first, second, _MAX_OVERLAP_WORK))
    except np.exceptions.TooHardError:
        return True


@cache
def _name_type(dtype: np.dtype[Any]) -> str:
    """NumPy takes microseconds to spell it, which a small model would notice."""
    return dtype.name


class Arrays:
    """NumPy's. `torch_tensors.Tensors` does the same for PyTorch's."""

    noun = "a NumPy array"
    # Whether results come in the model's own classes, which are made for PyTorch's tensors.
    takes_classes = False

    def holds(self, given: Any) -> bool:
        return isinstance(given, np.ndarray | np.generic)

    def view_as_is(self, given: Any, dtype: str) -> NDArray[Any] | None:
        """The same memory, if a run can take it as `dtype` right away. Most calls need no more."""
        if type(given) is np.ndarray and given.dtype is _PLAIN_TYPES.get(dtype):
            flags = given.flags
            if flags.c_contiguous and flags.aligned:
                return given
        return None

    def get_type(self, name: str, given: Any) -> str:
        """Refuses an array that is more than its elements."""
        if hasattr(given, "mask"):
            raise Error(f"input '{name}' is a masked array; fill it first")
        return _name_type(given.dtype)

    def view(self, given: Any) -> NDArray[Any]:
        """The same memory."""
        return np.asarray(given)

    def to_array(self, given: Any, widens: bool) -> NDArray[Any]:
        """In row-major order. With `widens`, floats of 16 bits get 32."""
        name = _name_type(given.dtype)
        is_widened = widens and name in ("float16", "bfloat16")
        array = np.asarray(given, "float32" if is_widened else name, "C")
        return array if array.flags.aligned else array.copy()

    def from_array(self, array: NDArray[Any], dtype: str) -> Any:
        """NumPy has no bfloat16, so that stays in 32 bits."""
        return array if dtype == "bfloat16" else array.astype(dtype, copy=False)

    def overwrite(self, given: Any, array: NDArray[Any]) -> None:
        given[...] = array

    def load_classes(self, saved: str | None) -> Any:
        """What builds a result of the model's own classes; None if this process lacks them."""
        return None


ARRAYS = Arrays()
# By the exact class, which is quick to look up.
KINDS: dict[type, Arrays] = {np.ndarray: ARRAYS}


class _Foreign(Arrays):
    """Those of the library that `example` is from."""

    noun = "an array with DLPack"

    def __init__(self, example: Any) -> None:
        package = sys.modules.get(type(example).__module__.partition(".")[0])
        self._library: Any = getattr(example, "__array_namespace__", lambda: package)()

    def holds(self, given: Any) -> bool:
        return hasattr(given, "__dlpack__")

    def view_as_is(self, given: Any, dtype: str) -> NDArray[Any] | None:
        with suppress(AttributeError, *_DLPACK_ERRORS):
            return super().view_as_is(self.view(given), dtype)
        return None

    def get_type(self, name: str, given: Any) -> str:
        try:
            return str(self.view(given).dtype.name)
        except _DLPACK_ERRORS as error:
            raise Error(
                f"input '{name}' must be on the CPU, in a type of NumPy's: {error}"
            ) from None

    def view(self, given: Any) -> NDArray[Any]:
        return np.from_dlpack(given)

    def to_array(self, given: Any, widens: bool) -> NDArray[Any]:
        return super().to_array(self.view(given), widens)

    def from_array(self, array: NDArray[Any], dtype: str) -> Any:
        """It stays NumPy's if the library can only export."""
        array = super().from_array(array, dtype)
        return self._library.from_dlpack(array) if hasattr(self._library, "from_dlpack") else array

    def overwrite(self, given: Any, array: NDArray[Any]) -> None:
        self.view(given)[...] = array


@cache
def _import_torch_tensors() -> Any:
    return import_module("qopt.runtime.torch_tensors")


def find_torch_tensors() -> Any:
    """That module, or None in a program without PyTorch, which takes seconds to import."""
    return _import_torch_tensors() if sys.modules.get("torch") else None


def find_kind(given: list[Any]) -> Arrays:
    """That of the first. Without any, PyTorch's if the program has imported it."""
    first = given[0] if given else None
    if kind := KINDS.get(type(first)):
        return kind
    if ARRAYS.holds(first):
        return ARRAYS
    own: Arrays = adapter.TENSORS if (adapter := find_torch_tensors()) else ARRAYS
    return own if own.holds(first) or not hasattr(first, "__dlpack__") else _Foreign(first)
