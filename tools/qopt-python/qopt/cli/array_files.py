"""Reads and writes NumPy's files for the commands. It needs only the runtime."""

import tempfile
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qopt.runtime import Error


def read_arrays(path: Path, names: Collection[str]) -> Any:
    """An array; or those of an `.npz` file, in a tuple if they have no names. It runs no code.

    Of a file that has all `names`, no other member is read.
    """
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if not isinstance(loaded, Mapping):
        return loaded
    with loaded:  # type: ignore[attr-defined]
        if names and loaded.keys() >= set(names):
            return {name: loaded[name] for name in names}
        unnamed = [f"arr_{index}" for index in range(len(loaded))]
        return tuple(map(loaded.get, unnamed)) if set(unnamed) == set(loaded) else dict(loaded)


def change_width(array: NDArray[Any], dtype: Any, subject: str) -> NDArray[Any]:
    """The kind of the numbers may not change, nor the value of an integer."""
    is_float = np.dtype(dtype).kind == "f"
    if array.dtype.kind in ("f" if is_float else "biu"):
        converted = np.array(array, dtype, order="C")
        if is_float or np.array_equal(array, converted):
            return converted
    raise Error(f"{subject} holds {array.dtype.name}, but the model takes {dtype}")


def _write_archive(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    """NumPy's own `savez` would take some names for its options."""
    with path.open("wb") as output, zipfile.ZipFile(output, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array)


def write_arrays(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    """An earlier file stays as it was, unless the new one is whole."""
    try:
        if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
            return _write_archive(path, arrays)
        target = path.resolve()
        with tempfile.TemporaryDirectory(prefix=".qopt-", dir=target.parent) as folder:
            _write_archive(draft := Path(folder, "draft"), arrays)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    except OSError as error:
        raise Error(f"cannot write '{path}': {error.strerror}") from None
