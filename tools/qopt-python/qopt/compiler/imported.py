"""Hands a model to qopt's command-line tools."""

from typing import Any

from qopt._native import Graph
from qopt.frontends.source import Model, import_source
from qopt.runtime import Error
from qopt.runtime.arguments import Path, encode_path, get_suffix, read_threads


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
    model: Model, example_inputs: Any = None, dynamic_shapes: Any = None
) -> ImportedModel:
    """Converts `model` to MLIR. The arguments are those of `qopt.compile`."""
    source = import_source(model, example_inputs, dynamic_shapes, borrows=False)
    source.check_graph(read_threads(None))
    return ImportedModel(source.graph)
