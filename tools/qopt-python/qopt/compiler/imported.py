"""Hands a PyTorch model to qopt's command-line tools."""

from typing import Any

import torch
from torch.export import ExportedProgram

from qopt._native import Graph
from qopt.frontends.torch.checked_import import CheckedImport
from qopt.runtime import Error
from qopt.runtime.arguments import Path, encode_path, get_suffix


class ImportedModel:
    """A float model in the `nn` dialect. Print it to see the IR without its weights."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def save(self, path: Path) -> None:
        """Writes text to a `.mlir` file, or bytecode to a `.mlirbc` file."""
        suffix = get_suffix(path)
        if suffix not in (".mlir", ".mlirbc"):
            raise Error(f"cannot tell the format of '{path}'; end it in .mlir or .mlirbc")
        self._graph.save(encode_path(path), suffix == ".mlirbc")

    def __str__(self) -> str:
        return self._graph.summarize_ir()


def import_model(
    model: torch.nn.Module | ExportedProgram, example_inputs: Any = None, dynamic_shapes: Any = None
) -> ImportedModel:
    """Converts `model` to MLIR. The arguments are those of `qopt.compile`."""
    source = CheckedImport(model, example_inputs, dynamic_shapes)
    source.check_graph(torch.get_num_threads())
    return ImportedModel(source.graph)
