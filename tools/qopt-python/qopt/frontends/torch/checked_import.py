"""Imports a model, and checks that the result gives the model's own answers."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.export import ExportedProgram

from qopt._native import Graph, Mode, PartitionOptions
from qopt.frontends.samples import Sample, run_next
from qopt.frontends.torch.converters.quantized import is_qdq
from qopt.frontends.torch.export.program import Exported, export
from qopt.frontends.torch.importer import Importer
from qopt.frontends.torch.locate import locate_in_export, locate_in_import
from qopt.frontends.torch.origins import find_module_types
from qopt.frontends.torch.sizes import Symbols
from qopt.frontends.torch.small_sizes import find_needed_guards
from qopt.frontends.torch.source.agreement import (
    FLOAT_NOISE,
    INT8_NOISE,
    Difference,
    Results,
    compare,
)
from qopt.frontends.torch.source.model import Answer, Inputs, ModelError, Source
from qopt.frontends.torch.source.snapshot import Snapshot
from qopt.runtime._native import Error, Session
from qopt.runtime.signature import Call, Signature
from qopt.runtime.torch_tensors import TENSORS, to_array

_MAX_NAMES_SHOWN = 3


def _adopt(sample: Sample, answer: Answer, written: Sequence[int]) -> Sample:
    """`sample` with the results of `answer`, in the runtime's types."""
    pairs = zip(answer.select(written), sample.results, strict=True)
    return Sample(sample.inputs, [to_array(x, widens=True).astype(own.dtype) for x, own in pairs])


class CheckedImport:
    """The arguments are those of `qopt.compile`.

    With `borrows`, the weights are not copied, and must not change while the graph lives.
    """

    def __init__(
        self,
        model: torch.nn.Module | ExportedProgram,
        example_inputs: Any,
        dynamic_shapes: Any = None,
        borrows: bool = False,
    ) -> None:
        self._exported: Exported = export(model, example_inputs, dynamic_shapes)
        self.program = program = self._exported.program
        module = self._exported.source
        self._source = module or Source.of_program(program)
        self._noise = INT8_NOISE if any(map(is_qdq, program.graph.nodes)) else FLOAT_NOISE
        importer = Importer(program, find_module_types(program.graph, model), borrows=borrows)
        self.graph: Graph = importer.graph
        self.signature: Signature = importer.signature
        if isinstance(model, torch.nn.Module):
            self.signature.adopt_parameters(model.forward)
        self._exported.check_runs()

        self._example, self._answers = self._exported.example, self._exported.effects.answers
        if module is None:
            self._run_program(importer, example_inputs)
        if importer.symbols.declarations:
            example = self._example or Symbols(program).make_inputs()
            importer.set_conditions(*find_needed_guards(program, module, example, self._noise))
        # The example inputs with the model's own results, once `check` has passed.
        self.example_samples: list[Sample] = []
        self._snapshot = Snapshot(self._source.owner)
        self._versions = self._get_versions()

    def _run_program(self, importer: Importer, example_inputs: Any) -> None:
        program = self.program
        if example_inputs is not None:
            try:
                arrays = importer.check_fits(example_inputs)
            except Error as error:
                raise Error(f"example_inputs do not fit the exported program: {error}") from None
            self._example = self.signature.restore_types(arrays, TENSORS)
        elif program.example_inputs is not None:
            # Export itself never reads its example, which may have no data.
            with suppress(Error):
                arrays = importer.check_fits(Call(*program.example_inputs))
                self._example = self.signature.restore_types(arrays, TENSORS)
        if self._example is not None:
            try:
                self._answers = self._source.run([self._example] * (1 + importer.has_state))
            except ModelError as error:
                if example_inputs is not None:
                    raise Error(f"the model fails on its example inputs: {error}") from error

    def _get_versions(self) -> list[int]:
        tensors = [*self.program.state_dict.values(), *(x for _, x in self._snapshot.tensors)]
        return [x._version for x in tensors if not x.is_inference()]

    def check_graph(self, threads: int) -> None:
        """Compiles the graph as it stands, which must be in float, for `check`."""
        if self._answers:
            graph = self.graph.copy()
            if not graph.has_observers():
                graph.partition(PartitionOptions())
            self.check(graph.compile(Mode.AS_IT_STANDS, threads), threads)
            graph.free_new_constants()

    def check(self, executable: Session, threads: int) -> None:
        """Holds the float model to the user's own on the example inputs."""
        if not self._answers or self._example is None:
            return
        batches, written = [self._example] * len(self._answers), executable.written_inputs()
        arrays = [to_array(x, widens=True) for x in self._example]
        try:
            got = [run_next(executable, arrays) for _ in batches]
        except Error as error:
            # To refuse NaN is to agree with a model that gives it, as on an example of zeros.
            results = (x for answer in self._answers for x in answer.select(written))
            if "cannot compute with" in str(error) and not all(x.isfinite().all() for x in results):
                return
            raise Error(f"on the example inputs, {error}") from None
        finally:
            executable.reset()
        self._compare(batches, self._answers, got, written, "the example inputs", threads)
        self.example_samples = [
            _adopt(Sample([x.copy() for x in arrays], results), answer, written)
            for results, answer in zip(got, self._answers, strict=True)
        ][: None if executable.has_state() else 1]

    def answer(self, samples: list[Sample], written: Sequence[int], threads: int) -> list[Sample]:
        """Checks the float model's `samples`, and puts the user's model's results in their place.

        They stay if that model has changed since it was imported.
        """
        if self._snapshot.find_changes() or self._snapshot.find_moved_tensors():
            return samples
        if self._versions != self._get_versions():
            return samples
        batches = [self.signature.restore_types(sample.inputs, TENSORS) for sample in samples]
        try:
            answers = self._source.run(batches)
        except ModelError as error:
            raise Error(f"the model fails on its data: {error}") from error
        got = [sample.results for sample in samples]
        self._compare(batches, answers, got, written, "its data", threads)
        return [
            _adopt(sample, answer, written) for sample, answer in zip(samples, answers, strict=True)
        ]

    def _compare(
        self,
        batches: Sequence[Inputs],
        answers: Sequence[Answer],
        arrays: Sequence[Sequence[Any]],
        written: Sequence[int],
        what: str,
        threads: int,
    ) -> None:
        # An input that only the user's model changes is a difference too.
        every = range(len(batches[0]))
        wanted, got = [answer.select(every) for answer in answers], []
        for inputs, results in zip(batches, arrays, strict=True):
            tensors = list(map(torch.from_numpy, results))
            count = len(tensors) - len(written)
            changed = dict(zip(written, tensors[count:], strict=True))
            got.append([*tensors[:count], *(changed.get(i, inputs[i]) for i in every)])
        difference = compare(self._source, batches, wanted, got, every, self._noise)
        if difference is None:
            return
        call, result, text = difference
        name = self.signature.name_result(result)
        raise Error(
            f"qopt's float model does not give the model's own results on {what}: "
            f"{f'in call {call + 1}, ' * (len(batches) > 1)}{name} {text}. "
            + self._explain(batches[: call + 1], wanted[: call + 1], difference, threads)
        )

    def _explain(
        self, batches: Sequence[Inputs], wanted: Results, difference: Difference, threads: int
    ) -> str:
        program, every = self.program, range(len(batches[0]))
        traced = [answer.select(every) for answer in Source.of_program(program).run(batches)]
        if not compare(self._source, batches, wanted, traced, every, self._noise):
            place = locate_in_import(program, batches, threads)
            return (
                f"It begins at {place or 'ops that qopt has fused'}, where qopt is at fault; "
                "writing that in another way avoids it"
            )
        path = locate_in_export(self._source, program, batches)
        begins = f"It begins in module '{path}'" if path else "It begins in the top module"
        changed = self._exported.effects.changed[:_MAX_NAMES_SHOWN]
        if difference.call > 0 and changed:
            return (
                f"{begins}. A call changes {', '.join(map(repr, changed))}; keep what the next "
                "call depends on in a buffer, and take the same path in each call"
            )
        return (
            f"{begins}, which torch.export traces otherwise than it runs. Look for "
            "torch.compiler.is_exporting(), for global state, and for values that leave PyTorch"
        )
