"""Compiles one calibrated model again and again, with other qconfigs for some layers."""

import copy
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram

from qopt._native import Graph, Mode
from qopt.compiler.accuracy import make_report
from qopt.compiler.config import Config, copy_as_config
from qopt.compiler.prepared import PreparedModel
from qopt.compiler.stages import Conversion, read_backend, scratch_copy
from qopt.frontends.samples import Sample, run_next
from qopt.frontends.torch.checked_import import CheckedImport
from qopt.frontends.torch.origins import is_torch_layer
from qopt.runtime import CompiledModel, Error
from qopt.runtime.arguments import Path, read_threads
from qopt.runtime.signature import Call


class Place(NamedTuple):
    """What a rule of `module_name_object_type_order` picks a layer by."""

    module: str
    type: str
    position: int

    @classmethod
    def of_layer(cls, layer: Mapping[str, Any]) -> "Place":
        path, type_name, call, position = layer["origin"]
        if is_torch_layer(path, type_name):
            return cls(path.rpartition(".")[0], type_name, position)
        return cls(path, call, position)


Changes = Mapping[Place, str | None]


class Trials:
    """The arguments are those of `qopt.analyze`."""

    def __init__(
        self,
        model: torch.nn.Module | ExportedProgram,
        example_inputs: Any,
        recipe: Any,
        calibration: Iterable[Any] | None,
        dynamic_shapes: Any,
        threads: int | None,
        data: Iterable[Any] | None,
        backend: Path,
        conversion: Conversion,
    ) -> None:
        self._config, self._backend = copy_as_config(recipe), read_backend(backend)
        self.threads, self.conversion = read_threads(threads), conversion
        self._source = CheckedImport(model, example_inputs, dynamic_shapes, borrows=True)
        self._imported, signature = self._source.graph, self._source.signature
        graph = self._imported.copy()
        graph.prepare(self._config._rules, self._backend)
        if not graph.has_observers():
            raise Error(
                "the recipe quantizes nothing in this model, or the model is already quantized"
            )
        executable = graph.compile(Mode.AS_IT_STANDS, self.threads)
        self._source.check(executable, self.threads)
        self.prepared = PreparedModel(graph, signature, self.threads, self._source)
        self.prepared._calibrate_once(calibration)

        self.in_float = CompiledModel(executable, signature, make_report(graph, {}))
        if data is None and not self.prepared._samples:
            data = [example_inputs]
            if example_inputs is None and isinstance(model, ExportedProgram):
                data = [Call(*(model.example_inputs or ((), {})))]
        self.samples = self.prepared._samples if data is None else self._run_in_float(data)

    def _run_in_float(self, data: Iterable[Any]) -> list[Sample]:
        if isinstance(data, str | bytes) or not isinstance(
            data, Iterable | torch.utils.data.Dataset
        ):
            raise Error("data must be an iterable of inputs, each like example_inputs")
        samples, signature = [], self.prepared._signature
        for batch in iter(data):
            inputs = [array.copy() for array in signature.accept(*signature.unpack(batch))]
            samples.append(Sample(inputs, run_next(self.in_float._executable, inputs)))
        self.in_float.reset()
        if not samples:
            raise Error("data is empty; is it an iterator that has been used up?")
        return self._source.answer(samples, self.in_float._written, self.threads)

    def make_config(self, changes: Changes) -> Config:
        config = copy.copy(self._config)
        rules = [[*place, qconfig] for place, qconfig in changes.items()]
        added = copy_as_config({"module_name_object_type_order": rules})
        return config._adopt(config._rules.with_rules(added._rules))

    @contextmanager
    def convert(self, changes: Changes) -> Iterator[tuple[Graph, Graph]]:
        """Gives the quantized graph and its exact form."""
        with scratch_copy(self._imported) as graph:
            graph.prepare(self.make_config(changes)._rules, self._backend)
            yield graph, self.conversion.bind(graph, self.prepared)

    def compile(self, changes: Changes) -> CompiledModel:
        """Its report has the SQNR on the data."""
        with self.convert(changes) as (graph, _):
            return self.conversion.finish(
                graph, self.prepared._signature, self.samples, self.threads
            )

    def describe_layers(self, fast: CompiledModel) -> list[dict[str, Any]]:
        """The rows of the report of the plain recipe, with what the graph says of each layer."""
        rows = {row["name"]: row for row in fast.report.to_dict()["ops"]}
        with self.convert({}) as (graph, _):
            layers = json.loads(graph.layers_json())
        return [rows[layer["name"]] | layer for layer in layers if layer["name"] in rows]

    def time_layers(self, model: CompiledModel) -> dict[str, float]:
        """In milliseconds. A kernel of several ops counts for its last."""
        times: dict[str, float] = defaultdict(float)
        for name, *_, microseconds in model._executable.profile(self.samples[0].inputs, 5):
            times[name] += microseconds / 1000
        return times


def get_worst_db(fast: CompiledModel) -> float:
    if not (outputs := fast.report.to_dict()["outputs"]):
        raise Error("the model returns no floats, so it has no SQNR; return its scores too")
    return float(min(output["sqnr_db"] for output in outputs))


def is_quantized(layer: Mapping[str, Any]) -> bool:
    return bool(layer["computes"] and layer["precision"] != "fp32")
