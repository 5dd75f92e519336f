"""The paths that users give."""

import os
import pathlib

from qopt._native import Error

Path = str | os.PathLike[str]


def encode_path(path: Path) -> bytes:
    """For C++, to which a path need not be UTF-8, and a NUL would end it."""
    if not isinstance(path, str | bytes | os.PathLike) or b"\0" in os.fsencode(path):
        raise Error(f"expected a path, not {path!r}")
    return os.fsencode(path)


def get_suffix(path: Path) -> str:
    return pathlib.Path(os.fsdecode(encode_path(path))).suffix
