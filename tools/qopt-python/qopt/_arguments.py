"""Turns the paths, text and flags that users give into what C++ takes."""

import os
import pathlib
from typing import Any

from qopt._native import Error, PartitionOptions

# The defaults of `scope` and the options beside it.
PARTITION_ALL = PartitionOptions("all", [], False, False)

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
