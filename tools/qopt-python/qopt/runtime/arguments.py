"""Turns the paths, text and flags that users give into what C++ takes."""

import math
import os
import pathlib
import sys
from numbers import Real
from typing import Any

from qopt.runtime._native import Error, count_processors

_MAX_THREADS = 1024

Path = str | os.PathLike[str]


def encode_path(path: Path) -> bytes:
    """For C++, to which a path need not be UTF-8, and a NUL would end it."""
    if not isinstance(path, str | bytes | os.PathLike) or b"\0" in os.fsencode(path):
        raise Error(f"expected a path, not {path!r}")
    return os.fsencode(path)


def get_suffix(path: Path) -> str:
    return pathlib.Path(os.fsdecode(encode_path(path))).suffix


def read_text(value: Any) -> str:
    try:
        return str(value).encode().decode()
    except UnicodeError:
        raise Error(f"{value!r} is no valid Unicode") from None


def read_flag(name: str, value: Any) -> bool:
    try:
        return bool(value)
    except (RuntimeError, ValueError):
        raise Error(f"{name} must be True or False, not {type(value).__name__}") from None


def read_number(name: str, value: Any, allows_nan: bool = False) -> float:
    """Also takes a tensor of one element."""
    if hasattr(value, "item") and math.prod(getattr(value, "shape", ())) == 1:
        value = value.item()
    if not isinstance(value, Real) or (math.isnan(value) and not allows_nan):
        raise Error(f"{name} must be a number, not {value!r}")
    return float(value)


def as_arguments(inputs: Any) -> tuple[Any, ...]:
    """Also accepts the list that a DataLoader gives, and a single input on its own."""
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)


def read_threads(threads: int | None) -> int:
    """By default as many as PyTorch uses, if the program has imported it and may use so many."""
    if threads is None:
        torch = sys.modules.get("torch")
        return min(torch.get_num_threads() if torch else _MAX_THREADS, count_processors())
    if not isinstance(threads, int) or not 1 <= threads <= _MAX_THREADS:
        raise Error(f"threads must be a whole number from 1 to {_MAX_THREADS}, not {threads!r}")
    return int(threads)
