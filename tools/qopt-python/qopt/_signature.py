"""Passes a model's own arguments and results to and from the flat ones of an executable."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.utils._pytree as pytree
from numpy.typing import NDArray

from qopt._builder import describe_dtype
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


@dataclass(frozen=True)
class Signature:
    """The leaves of the arguments and of the result: each a slot, or else a fixed value."""

    inputs: dict[str, Any]
    in_spec: pytree.TreeSpec
    outputs: list[Any]
    out_spec: pytree.TreeSpec

    def call(self, executable: Executable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        arrays = []
        for (name, slot), given in zip(
            self.inputs.items(), self._flatten(args, kwargs), strict=True
        ):
            if isinstance(slot, TensorSlot):
                arrays.append(slot.accept(name, given))
            elif type(given) is not type(slot) or given != slot:
                raise Error(f"input '{name}' is {given!r}, but the model was compiled for {slot!r}")

        results = [
            torch.empty(slot.shape, dtype=slot.dtype, device="cpu")
            if isinstance(slot, TensorSlot)
            else slot
            for slot in self.outputs
        ]
        executable.run(arrays, [r.numpy() for r in results if isinstance(r, torch.Tensor)])
        return pytree.tree_unflatten(results, self.out_spec)

    def _flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        try:
            return self.in_spec.flatten_up_to((args, kwargs))
        except ValueError:
            expected = pytree.tree_unflatten(list(self.inputs), self.in_spec)
            given = pytree.tree_map(lambda leaf: type(leaf).__name__, (args, kwargs))
            raise Error(
                f"the model takes {_format_call(*expected)}, but got {_format_call(*given)}"
            ) from None


def _format_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    parts = [*map(str, args), *(f"{key}={value}" for key, value in kwargs.items())]
    return f"({', '.join(parts)})"
