"""The methods of a module that are compiled together."""

import functools
from collections.abc import Mapping
from typing import Any

import torch

from qopt.frontends.entries import Entry
from qopt.runtime import CompiledModel, Error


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
