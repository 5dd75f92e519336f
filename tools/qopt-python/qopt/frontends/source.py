"""A user's model once it is imported, whichever front end has read it."""

import os
from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from itertools import chain, islice
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from qopt._native import Graph
from qopt.frontends.entries import check_iterable
from qopt.frontends.onnx import OnnxImport
from qopt.frontends.samples import Sample
from qopt.runtime._native import Error, Session
from qopt.runtime.signature import Labelled, Signature

if TYPE_CHECKING:
    import torch

Model: TypeAlias = "torch.nn.Module | torch.export.ExportedProgram | str | os.PathLike[str]"


class Source(Protocol):
    graph: Graph
    signatures: dict[str, Signature]
    has_state: bool
    # The example inputs with the model's results, once `check` has passed.
    example_samples: list[Sample]

    def check(self, executable: Session, threads: int) -> None:
        """Runs the float model on the example inputs."""

    def check_graph(self, threads: int) -> None:
        """Compiles the graph as it stands, which must be in float, for `check`."""

    def answer(self, samples: list[Sample], executable: Session, threads: int) -> list[Sample]:
        """The float model's `samples`, with the results that the source gives for them."""


def is_onnx(model: Any) -> bool:
    return isinstance(model, str | os.PathLike)


def import_with_torch(name: str, purpose: str) -> ModuleType:
    """A module of qopt that imports PyTorch. A program that has ONNX files needs none of them."""
    if find_spec("torch") is None:
        raise Error(f"{purpose} needs PyTorch, which is not installed")
    return import_module(name)


def import_source(model: Model, example_inputs: Any, dynamic_shapes: Any, borrows: bool) -> Source:
    """With `borrows`, the weights are not copied, and must not change while the graph lives."""
    if isinstance(model, str | os.PathLike):
        return OnnxImport(model, example_inputs, dynamic_shapes, borrows)
    purpose = "a model that is not the path of an ONNX file"
    frontend = import_with_torch("qopt.frontends.torch.checked_import", purpose)
    source: Source = frontend.CheckedImport(model, example_inputs, dynamic_shapes, borrows)
    return source


def find_example(
    model: Model, example_inputs: Any, calibration: Iterable[Any] | None
) -> tuple[Any, Iterable[Any] | None]:
    """An ONNX file has no example of its own, so the first batch of calibration serves."""
    if not is_onnx(model) or example_inputs is not None or calibration is None:
        return example_inputs, calibration
    check_iterable(calibration, "calibration must be")
    rest = iter(calibration)
    first = list(islice(rest, 1))
    return Labelled(first[0]) if first else None, chain(first, rest)
