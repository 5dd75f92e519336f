"""Passes a model's own arguments and results to and from the flat ones of an executable."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Self

import torch
import torch.utils._pytree as pytree
from numpy.typing import NDArray
from torch.export import ExportedProgram

from qopt._export import as_arguments
from qopt._native import Error, Executable
from qopt._values import HALF_TYPES, describe_dtype


def _accept_tensor(name: str, dtype: torch.dtype, given: Any) -> NDArray[Any]:
    if not isinstance(given, torch.Tensor):
        raise Error(f"input '{name}' must be a tensor, not {type(given).__name__}")
    if given.layout != torch.strided or not given.is_cpu or given.is_nested:
        raise Error(f"input '{name}' must be a dense tensor on the CPU")
    if given.dtype != dtype:
        raise Error(
            f"input '{name}' has type {describe_dtype(given.dtype)}, "
            f"but the model was compiled for {describe_dtype(dtype)}"
        )
    return (given.float() if dtype in HALF_TYPES else given).contiguous().numpy(force=True)


def name_outputs(program: ExportedProgram) -> list[str]:
    """For each leaf of the result, its path there; empty where that has no name in it."""

    def visit(spec: Any, path: tuple[Any, ...]) -> list[str]:
        if spec.is_leaf():
            return [".".join(map(str, path)) if any(isinstance(key, str) for key in path) else ""]
        keys = _find_keys(spec) or range(spec.num_children)
        children = zip(keys, spec.children(), strict=True)
        return [name for key, child in children for name in visit(child, (*path, key))]

    return visit(program.call_spec.out_spec, ())


def _find_keys(spec: Any) -> list[Any] | None:
    keys = getattr(spec.context, "_fields", spec.context)
    fits = isinstance(keys, list | tuple) and len(keys) == spec.num_children
    return list(keys) if fits and all(isinstance(key, str | int) for key in keys) else None


def _make_plain(spec: Any) -> Any:
    """The same structure of only tuples, lists and dicts."""
    if spec.is_leaf():
        return 0
    children, keys = list(map(_make_plain, spec.children())), _find_keys(spec)
    if keys is not None and not hasattr(spec.context, "_fields"):
        return dict(zip(keys, children, strict=True))
    return children if spec.type is list else tuple(children)


def _dump_structure(spec: Any) -> list[str]:
    """The forms to try when loading, where the model's own classes may be missing."""
    plain = pytree.treespec_dumps(pytree.tree_structure(_make_plain(spec)))
    with suppress(NotImplementedError, TypeError):
        return [pytree.treespec_dumps(spec), plain]
    return [plain]


def _load_structure(forms: list[str]) -> Any:
    with suppress(NotImplementedError, KeyError):
        return pytree.treespec_loads(forms[0])
    return pytree.treespec_loads(forms[-1])


def _dump_slot(slot: Any) -> dict[str, Any]:
    return {"dtype": describe_dtype(slot)} if isinstance(slot, torch.dtype) else {"value": slot}


def _load_slot(slot: dict[str, Any]) -> Any:
    return getattr(torch, slot["dtype"]) if "dtype" in slot else slot["value"]


class Call(NamedTuple):
    """A batch with both kinds of arguments."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Signature:
    """Each leaf of the arguments and of the result is a tensor's type, or else a fixed value."""

    def __init__(
        self, inputs: dict[str, Any], outputs: list[Any], specs: Any, parameters: list[str] | None
    ) -> None:
        self._inputs, self._outputs = inputs, outputs
        self._in_spec, self._out_spec = specs
        positional, keywords = pytree.tree_unflatten(list(inputs), self._in_spec)
        self._num_positional = len(positional)
        self._usage = _format_call(positional, keywords)
        names = parameters or list(map(str, positional))
        self._names = [*names[: len(positional)], *keywords]
        self._is_flat = [*positional, *keywords.values()] == list(inputs)

    @classmethod
    def of_program(
        cls, program: ExportedProgram, inputs: dict[str, Any], outputs: list[Any]
    ) -> Self:
        top = program.module_call_graph[0].signature
        return cls(inputs, outputs, program.call_spec, top.forward_arg_names if top else None)

    @classmethod
    def load(cls, saved: dict[str, Any]) -> Self:
        inputs = {name: _load_slot(slot) for name, slot in saved["inputs"].items()}
        specs = [_load_structure(saved[key]) for key in ("arguments", "result")]
        return cls(inputs, list(map(_load_slot, saved["outputs"])), specs, saved["parameters"])

    @classmethod
    def of_executable(cls, executable: Executable) -> Self:
        """For a model that does not come from PyTorch."""
        inputs = {}
        for index, (name, dtype, _) in enumerate(executable.inputs()):
            inputs[f"{name}{index}" if name in inputs else name] = getattr(torch, dtype)
        outputs = [getattr(torch, dtype) for _, dtype, _ in executable.outputs()]
        result = outputs[0] if len(outputs) == 1 else tuple(outputs)
        specs = [pytree.tree_structure(tree) for tree in ((tuple(inputs), {}), result)]
        return cls(inputs, outputs, specs, None)

    def dump(self) -> dict[str, Any]:
        return {
            "parameters": self._names,
            "inputs": {name: _dump_slot(slot) for name, slot in self._inputs.items()},
            "outputs": list(map(_dump_slot, self._outputs)),
            "arguments": _dump_structure(self._in_spec),
            "result": _dump_structure(self._out_spec),
        }

    def unpack(self, batch: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A mapping of the parameters' names gives keywords, and anything else positions."""
        if isinstance(batch, Call):
            return batch
        if isinstance(batch, Mapping) and set(batch) == set(self._names):
            return (), dict(batch)
        return as_arguments(batch), {}

    def accept(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[NDArray[Any]]:
        """Checks all of the arguments but their shapes, and returns the data of the tensors."""
        arrays = []
        leaves = self._flatten(args, kwargs)
        for (name, slot), given in zip(self._inputs.items(), leaves, strict=True):
            if isinstance(slot, torch.dtype):
                arrays.append(_accept_tensor(name, slot, given))
            elif type(given) is not type(slot) or given != slot:
                raise Error(f"input '{name}' is {given!r}, but the model was compiled for {slot!r}")
        return arrays

    def call(self, executable: Executable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.wrap(executable.run(self.accept(args, kwargs)))

    def wrap(self, arrays: list[NDArray[Any]]) -> Any:
        """Gives the results of a run the model's own structure."""
        tensors = map(torch.from_numpy, arrays)
        results = [
            (next(tensors).to(slot) if slot in HALF_TYPES else next(tensors))
            if isinstance(slot, torch.dtype)
            else slot
            for slot in self._outputs
        ]
        return results[0] if self._out_spec.is_leaf() else self._out_spec.unflatten(results)

    def _flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Each argument may come by position or by name, however it came in the export."""
        rest = self._names[len(args) :]
        if len(args) <= len(self._names) and kwargs.keys() == set(rest):
            values, count = (*args, *(kwargs[name] for name in rest)), self._num_positional
            if self._is_flat:
                return values
            keywords = dict(zip(self._names[count:], values[count:], strict=True))
            with suppress(ValueError):
                return self._in_spec.flatten_up_to((values[:count], keywords))
        given = pytree.tree_map(lambda leaf: type(leaf).__name__, (args, kwargs))
        raise Error(f"the model takes {self._usage}, but got {_format_call(*given)}")


def _format_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    parts = [*map(str, args), *(f"{key}={value}" for key, value in kwargs.items())]
    return f"({', '.join(parts)})"
