"""Passes a model's own arguments and results to and from the flat ones of an executable."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from numpy.typing import NDArray

from qopt.runtime._native import Error, Session
from qopt.runtime.arguments import as_arguments
from qopt.runtime.arrays import Arrays, find_kind, find_torch_tensors, overlap
from qopt.runtime.structures import LEAF, Structure, sketch

_LABELS = {"label", "labels"}


class DType(NamedTuple):
    """The element type of a tensor, as NumPy and PyTorch both name it."""

    name: str


def _is_equal(given: Any, fixed: Any) -> bool:
    return type(given) is type(fixed) and bool(
        given == fixed or (given != given and fixed != fixed)
    )


def _dump_slot(slot: Any) -> dict[str, Any]:
    return {"dtype": slot.name} if isinstance(slot, DType) else {"value": slot}


def _load_slot(slot: dict[str, Any]) -> Any:
    return DType(slot["dtype"]) if "dtype" in slot else slot["value"]


class Call(NamedTuple):
    """A batch with both kinds of arguments."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Labelled(NamedTuple):
    """A batch of data, which may hold labels after the inputs, as a DataLoader's does."""

    batch: Any


class Signature:
    """Each leaf of the arguments and of the result is a tensor's type, or else a fixed value."""

    def __init__(
        self,
        inputs: dict[str, Any],
        outputs: list[Any],
        arguments: Structure,
        result: Structure,
        parameters: list[str] | None,
        classes: Any = None,
    ) -> None:
        """`classes` is PyTorch's `TreeSpec` of the result, which builds the model's own classes."""
        self._inputs, self._outputs = inputs, outputs
        self._tensors = {name: x.name for name, x in inputs.items() if isinstance(x, DType)}
        self._arguments, self._result = arguments, result
        self._classes = classes
        self._saved_classes: str | None = None
        positional, keywords = arguments.build(iter(inputs))
        self._num_positional = len(positional)
        self._usage = _format_call(positional, keywords)
        # The parameters that the example has, in its order.
        names = parameters or list(map(str, positional))
        self._names = [*names[: len(positional)], *keywords]
        self._is_flat = [*positional, *keywords.values()] == list(inputs)
        self._is_plain = self._is_flat and 0 < len(positional) == len(self._tensors) == len(inputs)
        # The parameters that arguments without a name go to. An export does not record the order
        # of its keywords.
        self._order = self._names if len(keywords) < 2 else self._names[: len(positional)]
        self._defaults: dict[str, Any] = {}
        # Whether the executable computes in 32 bits what comes in 16.
        self._widens = True

    def adopt_parameters(self, forward: Callable[..., Any]) -> None:
        """Takes their order and their defaults from `forward`."""
        parameters = inspect.signature(forward).parameters.values()
        order = [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]
        self._order = self._names[: self._num_positional] + order[self._num_positional :]
        self._defaults = {
            x.name: x.default for x in parameters if isinstance(x.default, int | float | str | None)
        }

    @classmethod
    def load(cls, saved: dict[str, Any]) -> Self:
        inputs = {name: _load_slot(slot) for name, slot in saved["inputs"].items()}
        outputs = list(map(_load_slot, saved["outputs"]))
        is_version_1 = isinstance(saved["result"], list)
        read = Structure.of_version_1 if is_version_1 else Structure.load
        loaded = cls(
            inputs, outputs, read(saved["arguments"]), read(saved["result"]), saved["parameters"]
        )
        loaded._saved_classes = saved["result"][0] if is_version_1 else saved["classes"]
        loaded._order = saved.get("order", saved["parameters"])
        loaded._defaults = saved.get("defaults", {})
        return loaded

    @classmethod
    def of_tensors(
        cls, inputs: Mapping[str, str], outputs: Sequence[str], names: Sequence[str] | None = None
    ) -> Self:
        """For a model that has only tensors, of these types. `names` are those of the outputs."""
        positional, keywords = Structure("tuple", [LEAF] * len(inputs)), Structure("dict", [], [])
        several = Structure("outputs" if names else "tuple", [LEAF] * len(outputs), names)
        return cls(
            {name: DType(dtype) for name, dtype in inputs.items()},
            list(map(DType, outputs)),
            Structure("tuple", [positional, keywords]),
            LEAF if len(outputs) == 1 else several,
            None,
        )

    @classmethod
    def of_session(cls, session: Session, entry: int = 0) -> Self:
        """For a model that the tools have saved."""
        inputs = {}
        for index, (name, dtype, _) in enumerate(session.inputs(entry)):
            while name in inputs:
                name += str(index)
            inputs[name] = dtype
        # Results in IR need not have names.
        signature = cls.of_tensors(inputs, [dtype for _, dtype, _ in session.outputs(entry)])
        signature._widens = False
        return signature

    def dump(self) -> dict[str, Any]:
        return {
            "parameters": self._names,
            "order": self._order,
            "defaults": self._defaults,
            "inputs": {name: _dump_slot(slot) for name, slot in self._inputs.items()},
            "outputs": list(map(_dump_slot, self._outputs)),
            "arguments": self._arguments.dump(),
            "result": self._result.dump(),
            "classes": self._classes and find_torch_tensors().dump_classes(self._classes),
        }

    def name_result(self, index: int) -> str:
        """The tensors among the outputs count first, and then those among the inputs."""
        leaves = zip(self._result.name_leaves(), self._outputs, strict=True)
        paths = [path for path, slot in leaves if isinstance(slot, DType)]
        names = [f"output {path or i!r}" for i, path in enumerate(paths)]
        return [*names, *(f"input '{name}'" for name in self._tensors), "the output"][index]

    def unpack(self, batch: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A mapping of the parameters' names gives keywords, and anything else positions."""
        if isinstance(batch, Labelled):
            batch = self._drop_labels(batch.batch)
        if isinstance(batch, Call):
            return batch
        if isinstance(batch, Mapping) and set(batch) ^ set(self._names) <= self._defaults.keys():
            return (), dict(batch)
        return as_arguments(batch), {}

    def _drop_labels(self, batch: Any) -> Any:
        names = self._names
        if isinstance(batch, Mapping) and batch.keys() >= set(names):
            known = {*self._order, *self._defaults} - _LABELS | set(names)
            return {name: x for name, x in batch.items() if name in known}
        if type(batch) not in (tuple, list) or len(batch) < 2:
            return batch
        if self._is_flat and isinstance(batch[0], Mapping | tuple | list):
            return self._drop_labels(batch[0])
        # A DataLoader gives lists. What a tuple has in excess is likelier to be an input, if it
        # holds floats or the model has a parameter for it.
        has_floats = any("float" in str(getattr(x, "dtype", "")) for x in batch[len(names) :])
        has_parameter = not _LABELS.issuperset(self._order[len(names) :][:1])
        is_input = type(batch) is tuple and (has_floats or has_parameter)
        return batch if is_input else batch[: len(names)]

    def _accept_tensors(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        # The usual call, which a small model would spend most of its time on.
        if (
            self._is_plain
            and len(args) == len(self._tensors)
            and not kwargs
            and not isinstance(args[0], dict)
        ):
            return list(args)
        tensors = []
        leaves = self._flatten(args, kwargs)
        for (name, slot), given in zip(self._inputs.items(), leaves, strict=True):
            if isinstance(slot, DType):
                tensors.append(given)
            elif not _is_equal(given, slot):
                raise Error(f"input '{name}' is {given!r}, but the model was compiled for {slot!r}")
        return tensors

    def _read(self, tensors: list[Any], kind: Arrays) -> list[NDArray[Any]]:
        arrays = []
        for (name, dtype), given in zip(self._tensors.items(), tensors, strict=True):
            array = kind.view_as_is(given, dtype)
            arrays.append(self._convert(name, given, kind) if array is None else array)
        return arrays

    def _convert(self, name: str, given: Any, kind: Arrays) -> NDArray[Any]:
        if not kind.holds(given):
            raise Error(f"input '{name}' must be {kind.noun}, not {type(given).__name__}")
        if (found := kind.get_type(name, given)) != (dtype := self._tensors[name]):
            raise Error(f"input '{name}' has type {found}, but the model was compiled for {dtype}")
        return kind.to_array(given, self._widens)

    def accept(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[NDArray[Any]]:
        """Checks all of the arguments but their shapes, and returns the data of the tensors."""
        tensors = self._accept_tensors(args, kwargs)
        return self._read(tensors, find_kind(tensors))

    def restore_types(self, arrays: Sequence[NDArray[Any]], kind: Arrays) -> list[Any]:
        """The tensors that `accept` would turn into `arrays`."""
        return list(map(kind.from_array, arrays, self._tensors.values()))

    def call(
        self, run: Any, written: Sequence[int], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """`run` is that of a session which writes to these inputs."""
        tensors = self._accept_tensors(args, kwargs)
        kind = find_kind(tensors)
        arrays = self._read(tensors, kind)
        for index in written:
            self._check_writable(list(map(kind.view, tensors)), index)
        results = run(arrays)
        for index in reversed(written):
            kind.overwrite(tensors[index], results.pop())
        return self._wrap(results, kind)

    def _check_writable(self, views: list[NDArray[Any]], index: int) -> None:
        names, target = list(self._tensors), views[index]
        writes = f"the model writes to input '{names[index]}', which"
        repeats = any(
            n > 1 and step == 0 for n, step in zip(target.shape, target.strides, strict=True)
        )
        for other, view in enumerate(views):
            if repeats and target.size if other == index else overlap(target, view):
                shared = "its own elements" if other == index else f"input '{names[other]}'"
                raise Error(f"{writes} shares memory with {shared}; pass a clone")
        if not target.flags.writeable:
            raise Error(f"{writes} is read-only; pass a copy")

    def _wrap(self, arrays: list[NDArray[Any]], kind: Arrays) -> Any:
        """Gives the outputs of a run the model's own structure."""
        if self._result.kind == "leaf" and isinstance(only := self._outputs[0], DType):
            return kind.from_array(arrays[0], only.name)
        remaining = iter(arrays)
        leaves = [
            kind.from_array(next(remaining), slot.name) if isinstance(slot, DType) else slot
            for slot in self._outputs
        ]
        if kind.takes_classes and (saved := self._saved_classes):
            self._classes, self._saved_classes = kind.load_classes(saved), None
        if not (kind.takes_classes and self._classes):
            return self._result.build(iter(leaves))
        return self._classes.unflatten(leaves)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any] | None:
        """The value of each of the example's parameters, as `forward` would get it."""
        # ONNX Runtime takes its inputs so.
        if self._is_flat and len(args) == 1 and isinstance(args[0], dict) and not kwargs:
            kwargs, args = args[0], ()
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
                return self._arguments.flatten((tuple(values[:count]), keywords))
        given = sketch((args, kwargs), lambda leaf: type(leaf).__name__)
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
