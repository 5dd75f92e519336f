"""Passes a model's own arguments and results to and from the flat ones of an executable."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.utils._pytree as pytree
from numpy.typing import NDArray
from torch.export import ExportedProgram

from qopt._native import Error, Executable
from qopt._source import as_arguments
from qopt._structures import dump_structure, flatten_like, load_structure, name_leaves
from qopt._values import HALF_TYPES, describe_dtype

# On more elements PyTorch starts its threads, which hang in a forked process.
_SERIAL_ELEMENTS = 2**15
_MAX_OVERLAP_WORK: Any = 10_000  # NumPy's annotations know only -1 and 0.


def _view_bits(tensor: torch.Tensor) -> NDArray[Any]:
    """NumPy has no bfloat16."""
    tensor = tensor.detach().resolve_neg()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _convert(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """`tensor` is contiguous."""
    if tensor.dtype == dtype:
        return tensor
    result = torch.empty(tensor.shape, dtype=dtype)
    for to, part in zip(
        *(x.view(-1).split(_SERIAL_ELEMENTS) for x in (result, tensor)), strict=True
    ):
        to.copy_(part)
    return result


def to_array(tensor: torch.Tensor, widens: bool) -> NDArray[Any]:
    """In row-major order. With `widens`, floats of 16 bits get 32."""
    array = np.asarray(_view_bits(tensor), order="C")
    if widens and tensor.dtype in HALF_TYPES:
        return _convert(torch.from_numpy(array).view(tensor.dtype), torch.float32).numpy()
    return array


def share_memory(first: Any, second: Any) -> bool:
    for x in (first, second):
        if type(getattr(x, "data", None)) is not torch.Tensor or x.layout != torch.strided:
            return False
    if not (first.is_cpu and second.is_cpu):
        return False
    try:
        return bool(np.shares_memory(_view_bits(first), _view_bits(second), _MAX_OVERLAP_WORK))
    except np.exceptions.TooHardError:
        return True
    except TypeError:  # NumPy lacks the type, and so does qopt.
        return False


def _check_tensor(name: str, dtype: torch.dtype, given: Any) -> torch.Tensor:
    if not isinstance(given, torch.Tensor):
        raise Error(f"input '{name}' must be a tensor, not {type(given).__name__}")
    is_wrapper = type(given).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    if given.layout != torch.strided or not given.is_cpu or given.is_nested or is_wrapper:
        raise Error(f"input '{name}' must be a dense tensor on the CPU")
    if given.dtype != dtype:
        raise Error(
            f"input '{name}' has type {describe_dtype(given.dtype)}, "
            f"but the model was compiled for {describe_dtype(dtype)}"
        )
    return given


def _is_equal(given: Any, fixed: Any) -> bool:
    return type(given) is type(fixed) and bool(
        given == fixed or (given != given and fixed != fixed)
    )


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
        self._tensors = {name: x for name, x in inputs.items() if isinstance(x, torch.dtype)}
        self._in_spec, self._out_spec = specs
        positional, keywords = pytree.tree_unflatten(list(inputs), self._in_spec)
        self._num_positional = len(positional)
        self._usage = _format_call(positional, keywords)
        # The parameters that the example has, in its order.
        names = parameters or list(map(str, positional))
        self._names = [*names[: len(positional)], *keywords]
        self._is_flat = [*positional, *keywords.values()] == list(inputs)
        # The parameters that arguments without a name go to. An export does not record the order
        # of its keywords.
        self._order = self._names if len(keywords) < 2 else self._names[: len(positional)]
        self._defaults: dict[str, Any] = {}
        # Whether the executable computes in 32 bits what comes in 16.
        self._widens = True

    @classmethod
    def of_program(
        cls, program: ExportedProgram, inputs: dict[str, Any], outputs: list[Any]
    ) -> Self:
        top = program.module_call_graph[0].signature
        return cls(inputs, outputs, program.call_spec, top.forward_arg_names if top else None)

    def with_parameters_of(self, model: Any) -> Self:
        """Takes the order and the defaults from `forward`, if `model` is a module."""
        if not isinstance(model, torch.nn.Module):
            return self
        parameters = inspect.signature(model.forward).parameters.values()
        order = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
        self._order = self._names[: self._num_positional] + order[self._num_positional :]
        self._defaults = {
            x.name: x.default for x in parameters if isinstance(x.default, int | float | str | None)
        }
        return self

    @classmethod
    def load(cls, saved: dict[str, Any]) -> Self:
        inputs = {name: _load_slot(slot) for name, slot in saved["inputs"].items()}
        specs = [load_structure(saved[key]) for key in ("arguments", "result")]
        loaded = cls(inputs, list(map(_load_slot, saved["outputs"])), specs, saved["parameters"])
        loaded._order = saved.get("order", saved["parameters"])
        loaded._defaults = saved.get("defaults", {})
        return loaded

    @classmethod
    def of_executable(cls, executable: Executable) -> Self:
        """For a model that does not come from PyTorch."""
        inputs = {}
        for index, (name, dtype, _) in enumerate(executable.inputs()):
            while name in inputs:
                name += str(index)
            inputs[name] = getattr(torch, dtype)
        outputs = [getattr(torch, dtype) for _, dtype, _ in executable.outputs()]
        result = outputs[0] if len(outputs) == 1 else tuple(outputs)
        specs = [pytree.tree_structure(tree) for tree in ((tuple(inputs), {}), result)]
        signature = cls(inputs, outputs, specs, None)
        signature._widens = False
        return signature

    def dump(self) -> dict[str, Any]:
        return {
            "parameters": self._names,
            "order": self._order,
            "defaults": self._defaults,
            "inputs": {name: _dump_slot(slot) for name, slot in self._inputs.items()},
            "outputs": list(map(_dump_slot, self._outputs)),
            "arguments": dump_structure(self._in_spec),
            "result": dump_structure(self._out_spec),
        }

    def name_result(self, index: int) -> str:
        """The tensors among the outputs count first, and then those among the inputs."""
        leaves = zip(name_leaves(self._out_spec), self._outputs, strict=True)
        paths = [path for path, slot in leaves if isinstance(slot, torch.dtype)]
        names = [f"output {path or i!r}" for i, path in enumerate(paths)]
        return [*names, *(f"input '{name}'" for name in self._tensors), "the output"][index]

    def unpack(self, batch: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A mapping of the parameters' names gives keywords, and anything else positions."""
        if isinstance(batch, Call):
            return batch
        if isinstance(batch, Mapping) and set(batch) ^ set(self._names) <= self._defaults.keys():
            return (), dict(batch)
        return as_arguments(batch), {}

    def _accept_tensors(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[torch.Tensor]:
        tensors = []
        leaves = self._flatten(args, kwargs)
        for (name, slot), given in zip(self._inputs.items(), leaves, strict=True):
            if isinstance(slot, torch.dtype):
                tensors.append(_check_tensor(name, slot, given))
            elif not _is_equal(given, slot):
                raise Error(f"input '{name}' is {given!r}, but the model was compiled for {slot!r}")
        return tensors

    def accept(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[NDArray[Any]]:
        """Checks all of the arguments but their shapes, and returns the data of the tensors."""
        return [to_array(x, self._widens) for x in self._accept_tensors(args, kwargs)]

    def restore_types(self, arrays: Sequence[NDArray[Any]]) -> list[torch.Tensor]:
        """The tensors that `accept` would turn into `arrays`."""
        pairs = zip(arrays, self._tensors.values(), strict=True)
        return [_convert(torch.from_numpy(array), dtype) for array, dtype in pairs]

    def call(
        self, run: Any, written: Sequence[int], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """`run` is that of an executable which writes to these inputs."""
        tensors = self._accept_tensors(args, kwargs)
        for index in written:
            self._check_writable(tensors, index)
        results = run([to_array(x, self._widens) for x in tensors])
        for index in reversed(written):
            latest = _convert(torch.from_numpy(results.pop()), tensors[index].dtype)
            _view_bits(tensors[index])[...] = _view_bits(latest)
            torch.autograd.graph.increment_version(tensors[index])
        return self._wrap(results)

    def _check_writable(self, tensors: list[torch.Tensor], index: int) -> None:
        names, target = list(self._tensors), tensors[index]
        repeats = any(
            n > 1 and step == 0 for n, step in zip(target.shape, target.stride(), strict=True)
        )
        for other, tensor in enumerate(tensors):
            if repeats and target.numel() if other == index else share_memory(target, tensor):
                shared = "its own elements" if other == index else f"input '{names[other]}'"
                raise Error(
                    f"the model writes to input '{names[index]}', which shares memory with "
                    f"{shared}; pass a clone"
                )

    def _wrap(self, arrays: list[NDArray[Any]]) -> Any:
        """Gives the outputs of a run the model's own structure."""
        tensors = map(torch.from_numpy, arrays)
        results = [
            _convert(next(tensors), slot) if isinstance(slot, torch.dtype) else slot
            for slot in self._outputs
        ]
        return results[0] if self._out_spec.is_leaf() else self._out_spec.unflatten(results)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any] | None:
        """The value of each of the example's parameters, as `forward` would get it."""
        given = dict(zip(self._order, args, strict=False))
        if len(args) > len(self._order) or not given.keys().isdisjoint(kwargs):
            return None
        given |= kwargs
        for name in given.keys() ^ set(self._names):
            default = self._defaults.get(name, inspect.Parameter.empty)
            if name not in self._defaults or not _is_equal(
                given.setdefault(name, default), default
            ):
                return None
        return [given[name] for name in self._names]

    def _flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        if (values := self._bind(args, kwargs)) is not None:
            if self._is_flat:
                return values
            count = self._num_positional
            keywords = dict(zip(self._names[count:], values[count:], strict=True))
            with suppress(ValueError):
                return flatten_like(self._in_spec, (tuple(values[:count]), keywords))
        given = pytree.tree_map(lambda leaf: type(leaf).__name__, (args, kwargs))
        message = f"the model takes {self._usage}, but got {_format_call(*given)}"
        if (
            len(args) > self._num_positional
            and self._order[: len(args)] != self._names[: len(args)]
        ):
            message += (
                f"; without their names, arguments go to ({', '.join(self._order[: len(args)])})"
            )
        raise Error(message)


def _format_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    parts = [*map(str, args), *(f"{key}={value}" for key, value in kwargs.items())]
    return f"({', '.join(parts)})"
