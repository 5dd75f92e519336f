"""Keeps export from running a recurrent layer step by step, which would fix its length."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram

from qopt.frontends.torch.converters.recurrent import KINDS
from qopt.frontends.torch.guards import list_all_nodes


def _describe_results(input: torch.Tensor, hx: Any, *others: Any) -> tuple[torch.Tensor, ...]:
    states = hx if isinstance(hx, Sequence) else [hx]
    *_, bidirectional, batch_first = others
    width = states[0].shape[2] * (1 + bidirectional)
    # PyTorch computes with the time outermost.
    steps = input.transpose(0, 1) if batch_first else input
    output = input.new_empty(*steps.shape[:2], width)
    return output.transpose(0, 1) if batch_first else output, *(
        x.new_empty(x.shape) for x in states
    )


_LIBRARY = torch.library.Library("qopt", "FRAGMENT")
# For each of PyTorch's functions, an op with the same schema that export cannot look into.
_STAND_INS: dict[Any, Any] = {}
_ORIGINALS: dict[Any, Any] = {}
for _name in KINDS:
    _original = getattr(torch.ops.aten, _name).input
    _schema = str(_original._schema).replace(f"aten::{_name}.input", _name)
    _LIBRARY.define(_schema)
    torch.library.register_fake(f"qopt::{_name}", _describe_results, lib=_LIBRARY)
    _stand_in = _STAND_INS[getattr(torch, _name)] = getattr(torch.ops.qopt, _name).default
    _ORIGINALS[_stand_in] = _original


class OpaqueRecurrence(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        # For a packed sequence, the weights come one place later.
        if func in _STAND_INS and len(args) > 3 and isinstance(args[3], bool):
            func = _STAND_INS[func]
        return func(*args, **(kwargs or {}))


def restore_recurrence(program: ExportedProgram) -> None:
    nodes = [node for node in list_all_nodes(program.graph_module) if node.target in _ORIGINALS]
    for node in nodes:
        node.target = _ORIGINALS[node.target]
    for module in {node.graph.owning_module for node in nodes}:
        assert module is not None
        module.recompile()
