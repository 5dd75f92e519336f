"""Reads batches of inputs from the files that NumPy and PyTorch write."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.utils._pytree as pytree
from torch.export import ExportedProgram

from qopt.runtime import Error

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


def _load(path: Path) -> Any:
    """Neither kind of file may run code."""
    if path.suffix.lower() in (".pt", ".pth"):
        return torch.load(path, map_location="cpu", weights_only=True)
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if not isinstance(loaded, Mapping):
        return loaded
    with loaded:  # type: ignore[attr-defined]
        unnamed = [f"arr_{index}" for index in range(len(loaded))]
        return tuple(map(loaded.get, unnamed)) if set(unnamed) == set(loaded) else dict(loaded)


def _convert(array: Any, dtype: torch.dtype) -> torch.Tensor:
    """Changes the width of numbers, but never their kind."""
    if isinstance(array, np.ndarray):
        array = torch.from_numpy(np.array(array, array.dtype.newbyteorder("="), order="C"))
    tensor: torch.Tensor = array.detach()
    converted = tensor.to(dtype)
    if tensor.is_floating_point() != dtype.is_floating_point or not (
        dtype.is_floating_point or torch.equal(converted.to(tensor.dtype), tensor)
    ):
        raise Error(f"it holds {tensor.dtype}, but the model takes {dtype}")
    return converted


class BatchReader:
    """A file holds a batch or a list of them, or many along the first dimension of its arrays."""

    def __init__(self, program: ExportedProgram) -> None:
        self._spec = program.call_spec.in_spec
        nodes = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
        specs = program.graph_signature.input_specs
        names = [spec.arg.name for spec in specs if spec.kind.name == "USER_INPUT"]
        self._leaves = {name: nodes[name].meta.get("val") for name in names}
        self._tensors = {k: x for k, x in self._leaves.items() if isinstance(x, torch.Tensor)}

    def read(self, files: Sequence[Path]) -> Iterator[tuple[tuple[Any, ...], dict[str, Any]]]:
        """Gives the positional and the keyword arguments of each batch."""
        for path in files:
            try:
                for arrays in self._find_arrays(_load(path)):
                    for tensors in self._split(arrays):
                        leaves = self._leaves | dict(zip(self._tensors, tensors, strict=True))
                        yield pytree.tree_unflatten(list(leaves.values()), self._spec)
            except Exception as error:  # Each loader has errors of its own.
                raise Error(f"cannot use '{path}': {error}") from None

    def _find_arrays(self, contents: Any) -> Iterator[list[Any]]:
        count = len(self._tensors)
        if isinstance(contents, Mapping) and self._tensors.keys() <= contents.keys():
            yield [contents[name] for name in self._tensors]
        elif len(leaves := pytree.tree_leaves(contents)) == count and (
            count == 1 or not isinstance(contents, Mapping)
        ):
            yield leaves
        elif isinstance(contents, list):
            yield from itertools.chain.from_iterable(map(self._find_arrays, contents))
        else:
            raise Error(f"it must hold an array for each of the inputs {', '.join(self._tensors)}")

    def _split(self, arrays: list[Any]) -> Iterator[list[torch.Tensor]]:
        if not all(isinstance(array, np.ndarray | torch.Tensor) for array in arrays):
            raise Error("it must hold arrays or tensors")
        parts = list(map(_split_array, arrays, self._tensors.values()))
        if len({len(some) for some in parts}) > 1:
            raise Error("its arrays hold different numbers of batches")
        for batch in zip(*parts, strict=True):
            yield [
                _convert(x, like.dtype)
                for x, like in zip(batch, self._tensors.values(), strict=True)
            ]


def _split_array(array: Any, like: torch.Tensor) -> list[Any]:
    if array.ndim == like.ndim + 1:
        return [array[index, ...] for index in range(len(array))]
    if array.ndim == like.ndim - 1:
        return [array[None]]
    if array.ndim != like.ndim or like.ndim == 0:
        return [array]
    size: Any = like.shape[0]
    if isinstance(size, torch.SymInt):
        size = max(int(size.node.hint or 1), 1)
    elif size == 0 or len(array) % size != 0:
        return [array]
    # The last batch overlaps the one before, since a shorter one may be out of range.
    last = max(len(array) - size, 0)
    return [array[start : start + size] for start in (*range(0, last, size), last)]
