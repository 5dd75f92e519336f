"""Reads what `torch.export.save` writes, and batches for it."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.utils._pytree as pytree
from torch.export import ExportedProgram

from qopt.cli.data_files import BatchReader, Input
from qopt.runtime import Error
from qopt.runtime.signature import Call


def load_program(path: Path) -> ExportedProgram:
    # It logs a traceback for a file that it cannot read.
    logging.getLogger("torch.export").setLevel(logging.ERROR)
    try:
        with path.open("rb") as file:
            return torch.export.load(file)
    except Exception as error:
        raise Error(f"'{path}' is not what torch.export.save writes: {error}") from None


def _describe(tensor: torch.Tensor) -> Input:
    size: Any = tensor.shape[0] if tensor.ndim else 1
    if isinstance(size, torch.SymInt):
        return Input(tensor.dtype, tensor.ndim, max(int(size.node.hint or 1), 1), is_dynamic=True)
    return Input(tensor.dtype, tensor.ndim, size, is_dynamic=False)


def _convert(array: Any, dtype: torch.dtype) -> torch.Tensor:
    if isinstance(array, np.ndarray):
        array = torch.from_numpy(np.array(array, array.dtype.newbyteorder("="), order="C"))
    tensor: torch.Tensor = array.detach()
    converted = tensor.to(dtype)
    if tensor.is_floating_point() != dtype.is_floating_point or not (
        dtype.is_floating_point or torch.equal(converted.to(tensor.dtype), tensor)
    ):
        raise Error(f"it holds {tensor.dtype}, but the model takes {dtype}")
    return converted


class ProgramReader(BatchReader):
    def __init__(self, program: ExportedProgram) -> None:
        self._spec = program.call_spec.in_spec
        nodes = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
        specs = program.graph_signature.input_specs
        names = [spec.arg.name for spec in specs if spec.kind.name == "USER_INPUT"]
        self._leaves = {name: nodes[name].meta.get("val") for name in names}
        tensors = {k: x for k, x in self._leaves.items() if isinstance(x, torch.Tensor)}
        super().__init__({name: _describe(x) for name, x in tensors.items()})

    def _make_call(self, arrays: Sequence[Any]) -> Call:
        pairs = zip(self._inputs.items(), arrays, strict=True)
        leaves = self._leaves | {name: _convert(x, like.dtype) for (name, like), x in pairs}
        return Call(*pytree.tree_unflatten(list(leaves.values()), self._spec))
