"""Passes a model's own arguments and results to and from the flat ones of an executable."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
import torch.utils._pytree as pytree
from numpy.typing import NDArray
from torch.export import ExportedProgram

from qopt._builder import describe_dtype
from qopt._export import as_arguments
from qopt._native import Error, Executable


@dataclass(frozen=True)
class TensorSlot:
    shape: tuple[int, ...]
    dtype: torch.dtype

    def accept(self, name: str, given: Any) -> NDArray[Any]:
        if not isinstance(given, torch.Tensor):
            raise Error(f"input '{name}' must be a tensor, not {type(given).__name__}")
        if given.layout != torch.strided or not given.is_cpu or given.is_nested:
            raise Error(f"input '{name}' must be a dense tensor on the CPU")
        if given.shape != self.shape:
            raise Error(
                f"input '{name}' has shape {list(given.shape)}, "
                f"but the model was compiled for {list(self.shape)}"
            )
        if given.dtype != self.dtype:
            raise Error(
                f"input '{name}' has type {describe_dtype(given.dtype)}, "
                f"but the model was compiled for {describe_dtype(self.dtype)}"
            )
        return given.contiguous().numpy(force=True)


class Signature:
    def __init__(
        self, program: ExportedProgram, inputs: dict[str, Any], outputs: list[Any]
    ) -> None:
        """Each leaf of the arguments and of the result is a slot, or else a fixed value."""
        self._inputs, self._outputs = inputs, outputs
        self._in_spec, self._out_spec = program.call_spec
        positional, keywords = pytree.tree_unflatten(list(inputs), self._in_spec)
        self._num_positional = len(positional)
        self._usage = _format_call(positional, keywords)
        top = program.module_call_graph[0].signature
        names = (top and top.forward_arg_names) or list(map(str, positional))
        self._names = [*names[: len(positional)], *keywords]

    def unpack(self, batch: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A mapping of the parameters' names gives keywords, and anything else positions."""
        if isinstance(batch, Mapping) and set(batch) == set(self._names):
            return (), dict(batch)
        return as_arguments(batch), {}

    def accept(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[NDArray[Any]]:
        """Checks the arguments, and returns the data of those that are tensors."""
        arrays = []
        leaves = self._flatten(args, kwargs)
        for (name, slot), given in zip(self._inputs.items(), leaves, strict=True):
            if isinstance(slot, TensorSlot):
                arrays.append(slot.accept(name, given))
            elif type(given) is not type(slot) or given != slot:
                raise Error(f"input '{name}' is {given!r}, but the model was compiled for {slot!r}")
        return arrays

    def call(self, executable: Executable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arrays = self.accept(args, kwargs)
        results = [
            torch.empty(slot.shape, dtype=slot.dtype, device="cpu")
            if isinstance(slot, TensorSlot)
            else slot
            for slot in self._outputs
        ]
        executable.run(arrays, [r.numpy() for r in results if isinstance(r, torch.Tensor)])
        return pytree.tree_unflatten(results, self._out_spec)

    def _flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Each argument may come by position or by name, however it came in the export."""
        rest = self._names[len(args) :]
        if len(args) <= len(self._names) and set(kwargs) == set(rest):
            values, count = (*args, *(kwargs[name] for name in rest)), self._num_positional
            keywords = dict(zip(self._names[count:], values[count:], strict=True))
            with suppress(ValueError):
                return list(self._in_spec.flatten_up_to((values[:count], keywords)))
        given = pytree.tree_map(lambda leaf: type(leaf).__name__, (args, kwargs))
        raise Error(f"the model takes {self._usage}, but got {_format_call(*given)}")


def _format_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    parts = [*map(str, args), *(f"{key}={value}" for key, value in kwargs.items())]
    return f"({', '.join(parts)})"
