"""Imports an ONNX file. C++ does all of that, and this gives it the example inputs."""

from typing import Any

from qopt._native import Graph, OnnxModel
from qopt.frontends.samples import Sample, compile_in_float
from qopt.runtime._native import Error, Session
from qopt.runtime.arguments import Path, encode_path
from qopt.runtime.signature import Signature


def list_inputs(path: Path) -> list[tuple[str, str, list[int | None] | None]]:
    """The name, the type and the declared shape of each."""
    return OnnxModel(Graph(), encode_path(path), True).inputs()


class OnnxImport:
    """A `Source`. The file cannot be run but by qopt, so the float model is its measure."""

    has_state = False

    def __init__(self, path: Path, example_inputs: Any, dynamic_shapes: Any, borrows: bool) -> None:
        if dynamic_shapes is not None:
            raise Error("an ONNX file says itself which sizes vary, so it takes no dynamic_shapes")
        self.graph = Graph()
        model = OnnxModel(self.graph, encode_path(path), borrows)
        inputs = {name: dtype for name, dtype, _ in model.inputs()}
        self._example = None
        if example_inputs is not None:
            taker = Signature.of_tensors(inputs, [])
            try:
                self._example = [x.copy() for x in taker.accept(*taker.unpack(example_inputs))]
            except Error as error:
                raise Error(f"example_inputs do not fit the model: {error}") from None
        outputs = model.import_into(self.graph, self._example or [])
        names, types = [name for name, _ in outputs], [dtype for _, dtype in outputs]
        self.signatures = {"forward": Signature.of_tensors(inputs, types, names)}
        self.example_samples: list[Sample] = []

    def check(self, executable: Session, threads: int) -> None:
        if self._example is not None:
            try:
                self.example_samples = [Sample(self._example, executable.run(self._example, 0))]
            except Error as error:
                raise Error(f"on the example inputs, {error}") from None

    def check_graph(self, threads: int) -> None:
        if self._example is not None:
            with compile_in_float(self.graph, threads) as executable:
                self.check(executable, threads)

    def answer(self, samples: list[Sample], executable: Session, threads: int) -> list[Sample]:
        return samples
