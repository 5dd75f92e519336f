"""Reads batches of inputs from the files that NumPy and PyTorch write."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qopt.cli.array_files import change_width, read_arrays
from qopt.frontends import onnx
from qopt.frontends.source import import_with_torch
from qopt.runtime import Error
from qopt.runtime.signature import Call

_SUFFIXES = (".npy", ".npz", ".pt", ".pth")


def list_files(paths: Iterable[Path]) -> list[Path]:
    files = []
    for path in paths:
        if not path.exists():
            raise Error(f"'{path}' does not exist")
        found = (
            sorted(x for x in path.rglob("*") if _is_data_file(x, path))
            if path.is_dir()
            else [path]
        )
        if not found:
            raise Error(f"'{path}' holds no .npy, .npz or .pt files")
        files += found
    return files


def _is_data_file(path: Path, folder: Path) -> bool:
    is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
    return path.suffix.lower() in _SUFFIXES and path.is_file() and not is_hidden


def _load(path: Path, names: Collection[str]) -> Any:
    """Neither kind of file may run code."""
    if path.suffix.lower() in (".pt", ".pth"):
        torch = import_with_torch("torch", "such a file")
        return torch.load(path, map_location="cpu", weights_only=True)
    return read_arrays(path, names)


def _list_leaves(tree: Any) -> list[Any]:
    children = tree.values() if isinstance(tree, Mapping) else tree
    is_leaf = not isinstance(tree, Mapping | tuple | list)
    return [tree] if is_leaf else [leaf for child in children for leaf in _list_leaves(child)]


class Input(NamedTuple):
    """What the model takes. The rank is None if it is not known."""

    dtype: Any
    rank: int | None
    batch_size: int
    is_dynamic: bool

    def split(self, array: Any) -> list[Any]:
        if self.rank is None:
            return [array]
        if array.ndim == self.rank + 1:
            return [array[index, ...] for index in range(len(array))]
        if array.ndim == self.rank - 1:
            return [array[None]]
        size = self.batch_size
        if array.ndim != self.rank or self.rank == 0:
            return [array]
        if not self.is_dynamic and (size == 0 or len(array) % size != 0):
            return [array]
        # The last batch overlaps the one before, since a shorter one may be out of range.
        last = max(len(array) - size, 0)
        return [array[start : start + size] for start in (*range(0, last, size), last)]


class BatchReader:
    """A file holds a batch or a list of them, or many along the first dimension of its arrays."""

    def __init__(self, inputs: dict[str, Input]) -> None:
        self._inputs = inputs

    def read(self, files: Sequence[Path]) -> Iterator[Call]:
        for path in files:
            try:
                for arrays in self._find_arrays(_load(path, self._inputs)):
                    if not all(hasattr(array, "ndim") for array in arrays):
                        raise Error("it must hold arrays or tensors")
                    yield from map(self._make_call, self._split(arrays))
            except Exception as error:  # Each loader has errors of its own.
                raise Error(f"cannot use '{path}': {error}") from None

    def _make_call(self, arrays: Sequence[Any]) -> Call:
        """It may change the width of numbers, but never their kind."""
        raise NotImplementedError

    def _find_arrays(self, contents: Any) -> Iterator[list[Any]]:
        count = len(self._inputs)
        if isinstance(contents, Mapping) and self._inputs.keys() <= contents.keys():
            yield [contents[name] for name in self._inputs]
        elif len(leaves := _list_leaves(contents)) == count and (
            count == 1 or not isinstance(contents, Mapping)
        ):
            yield leaves
        elif isinstance(contents, list):
            yield from itertools.chain.from_iterable(map(self._find_arrays, contents))
        else:
            raise Error(f"it must hold an array for each of the inputs {', '.join(self._inputs)}")

    def _split(self, arrays: list[Any]) -> Iterable[Sequence[Any]]:
        parts = list(map(Input.split, self._inputs.values(), arrays))
        if len({len(some) for some in parts}) > 1:
            raise Error("its arrays hold different numbers of batches")
        return zip(*parts, strict=True)


class OnnxReader(BatchReader):
    def __init__(self, path: Path) -> None:
        inputs = {}
        for name, dtype, shape in onnx.list_inputs(path):
            first = shape[0] if shape else 1
            inputs[name] = Input(
                dtype, None if shape is None else len(shape), first or 1, not first
            )
        super().__init__(inputs)

    def _split(self, arrays: list[Any]) -> Iterable[Sequence[Any]]:
        """An input need not have the batch first, so arrays that do not split alike are one."""
        try:
            return super()._split(arrays)
        except Error:
            return [arrays]

    def _make_call(self, arrays: Sequence[Any]) -> Call:
        converted = []
        for given, like in zip(arrays, self._inputs.values(), strict=True):
            array = np.asarray(given if isinstance(given, np.ndarray) else given.detach())
            converted.append(change_width(array, like.dtype, "it"))
        return Call(tuple(converted), {})
