"""The methods of a module that are compiled together."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import repeat, zip_longest
from typing import Any

import torch

from qopt.runtime import CompiledModel, Error


@dataclass(frozen=True)
class Entry:
    """One of several methods that share weights and state. The fields are as in `qopt.compile`."""

    example_inputs: Any
    calibration: Iterable[Any] | None = None
    dynamic_shapes: Any = None


def are_entries(example_inputs: Any) -> bool:
    given = example_inputs.values() if isinstance(example_inputs, Mapping) else [example_inputs]
    return any(isinstance(entry, Entry) for entry in given)


def find_calibration(example_inputs: Any, calibration: Any) -> Any:
    """That of the entries, which take turns, or else the one that is given."""
    entries = example_inputs if are_entries(example_inputs) else {}
    own = {name: x.calibration for name, x in entries.items() if x.calibration is not None}
    if own and calibration is not None:
        raise Error("give calibration either to each qopt.Entry or to the whole model")
    if not own or list(entries) == ["forward"]:
        return own.get("forward", calibration)
    for name, batches in own.items():
        check_iterable(batches, f"the calibration of '{name}' must be")
    rounds = zip_longest(*(zip(repeat(name), batches) for name, batches in own.items()))
    return (turn for turns in rounds for turn in turns if turn)


def check_iterable(batches: Any, what: str) -> None:
    # Calling iter() would start a DataLoader's workers, and a Dataset only has __getitem__.
    is_iterable = hasattr(batches, "__iter__") or hasattr(batches, "__getitem__")
    if not is_iterable or isinstance(batches, str | bytes):
        raise Error(f"{what} an iterable of typical inputs, each a tuple like example_inputs")


def check_entries(model: Any, entries: Any, dynamic_shapes: Any) -> None:
    if not isinstance(entries, Mapping) or not all(isinstance(x, Entry) for x in entries.values()):
        raise Error("entries must be a dictionary with a qopt.Entry for the name of each method")
    if not isinstance(model, torch.nn.Module):
        raise Error(f"entries are methods of an nn.Module, and not of {type(model).__name__}")
    if dynamic_shapes is not None:
        raise Error("each qopt.Entry has its own dynamic_shapes")
    for name in entries:
        if not isinstance(name, str) or not callable(getattr(model, name, None)):
            raise Error(f"the model has no method {name!r}")
        if hasattr(CompiledModel, name) or name in ("report", "calibrate", "statistics"):
            raise Error(f"a compiled model has its own '{name}'; give the method another name")


def as_module(model: torch.nn.Module, name: str) -> torch.nn.Module:
    """A module that has the tensors and children of `model`, and calls that method."""
    if name == "forward":
        return model
    method, module = getattr(model, name), torch.nn.Module()
    for table in ("_parameters", "_buffers", "_modules", "_non_persistent_buffers_set"):
        vars(module)[table] = vars(model)[table]

    @functools.wraps(method.forward if isinstance(method, torch.nn.Module) else method)
    def forward(*args: Any, **kwargs: Any) -> Any:
        return method(*args, **kwargs)

    vars(module)["forward"] = forward
    return module
