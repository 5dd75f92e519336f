"""Imports a model, and checks that the result gives the model's own answers."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.export import ExportedProgram

from qopt._native import Graph
from qopt.frontends.locks import using_torch
from qopt.frontends.samples import Sample, compile_in_float, run_next
from qopt.frontends.torch.converters.quantized import is_qdq
from qopt.frontends.torch.export.aliases import list_state
from qopt.frontends.torch.export.entries import as_module
from qopt.frontends.torch.export.program import export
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
from qopt.frontends.torch.source.model import Answer, Batch, ModelError, Source
from qopt.frontends.torch.source.snapshot import Snapshot
from qopt.frontends.torch.target import Target
from qopt.runtime._native import Error, Session
from qopt.runtime.signature import Call, Signature
from qopt.runtime.torch_tensors import TENSORS, to_array

_MAX_NAMES_SHOWN = 3


def _adopt(sample: Sample, answer: Answer, executable: Session) -> Sample:
    """`sample` with the results of `answer`, in the runtime's types."""
    pairs = zip(answer.select(executable.written_inputs(sample.entry)), sample.results, strict=True)
    return sample._replace(results=[to_array(x, widens=True).astype(own.dtype) for x, own in pairs])


class CheckedImport:
    """A `Source`, which PyTorch itself runs. The arguments are those of `import_source`."""

    @using_torch()
    def __init__(
        self,
        model: torch.nn.Module | ExportedProgram,
        example_inputs: Any,
        dynamic_shapes: Any = None,
        borrows: bool = False,
    ) -> None:
        self._exported = exported = export(model, example_inputs, dynamic_shapes)
        self.programs = programs = list(exported.programs.values())
        self._source = exported.source or Source.of_program(programs[0])
        is_quantized = any(is_qdq(node) for program in programs for node in program.graph.nodes)
        self._noise = INT8_NOISE if is_quantized else FLOAT_NOISE
        target = Target(borrows, [name for program in programs for name in list_state(program)])
        self.graph: Graph = target.graph
        self.signatures: dict[str, Signature] = {}
        importers = [self._import(model, name, target) for name in exported.programs]
        exported.check_runs()
        self.has_state = bool(target.state)

        self._examples, self._answers = exported.examples, exported.effects.answers
        if exported.source is None:
            self._run_program(importers[0], example_inputs)
        for entry, (program, importer) in enumerate(zip(programs, importers, strict=True)):
            if importer.symbols.examples:
                given = self._examples and self._examples[entry].inputs
                module = exported.source and exported.source.select(entry)
                example = given or Symbols(program).make_inputs()
                importer.set_conditions(*find_needed_guards(program, module, example, self._noise))
        self.example_samples: list[Sample] = []
        self._snapshot = Snapshot(self._source.owner)
        self._versions = self._get_versions()

    def _import(self, model: Any, name: str, target: Target) -> Importer:
        program, is_alone = self._exported.programs[name], [*self._exported.programs] == ["forward"]
        types = find_module_types(program.graph, model)
        importer = Importer(program, types, target=target, entry=None if is_alone else name)
        self.signatures[name] = importer.signature
        if isinstance(model, torch.nn.Module):
            importer.signature.adopt_parameters(as_module(model, name).forward)
        return importer

    def _run_program(self, importer: Importer, example_inputs: Any) -> None:
        (program,), arrays = self.programs, None
        if example_inputs is not None:
            try:
                arrays = importer.check_fits(example_inputs)
            except Error as error:
                raise Error(f"example_inputs do not fit the exported program: {error}") from None
        elif program.example_inputs is not None:
            # Export itself never reads its example, which may have no data.
            with suppress(Error):
                arrays = importer.check_fits(Call(*program.example_inputs))
        if arrays is not None:
            self._examples = [Batch(importer.signature.restore_types(arrays, TENSORS))]
            try:
                self._answers = self._source.run(self._examples * (1 + importer.has_state))
            except ModelError as error:
                if example_inputs is not None:
                    raise Error(f"the model fails on its example inputs: {error}") from error

    def _get_versions(self) -> list[int]:
        tensors = [x for program in self.programs for x in program.state_dict.values()]
        tensors += (x for _, x in self._snapshot.tensors)
        return [x._version for x in tensors if not x.is_inference()]

    def check_graph(self, threads: int) -> None:
        if self._answers:
            with compile_in_float(self.graph, threads) as executable:
                self.check(executable, threads)

    def check(self, executable: Session, threads: int) -> None:
        """Holds the float model to the user's own on the example inputs."""
        if not self._answers:
            return
        batches, samples = (self._examples * 2)[: len(self._answers)], []
        try:
            for inputs, entry in batches:
                arrays = [to_array(x, widens=True).copy() for x in inputs]
                samples.append(Sample(arrays, run_next(executable, arrays, entry), entry))
        except Error as error:
            # To refuse NaN is to agree with a model that gives it, as on an example of zeros.
            results = (
                x
                for answer, batch in zip(self._answers, batches, strict=True)
                for x in answer.select(executable.written_inputs(batch.entry))
            )
            if "cannot compute with" in str(error) and not all(x.isfinite().all() for x in results):
                return
            raise Error(f"on the example inputs, {error}") from None
        finally:
            executable.reset()
        what, count = "the example inputs", None if executable.has_state() else len(self._examples)
        answered = self._compare(batches, self._answers, samples, executable, what, threads)
        self.example_samples = answered[:count]

    @using_torch()
    def answer(self, samples: list[Sample], executable: Session, threads: int) -> list[Sample]:
        """Checks the float model's `samples`, and puts the user's model's results in their place.

        They stay if that model has changed since it was imported.
        """
        if self._snapshot.find_changes() or self._snapshot.find_moved_tensors():
            return samples
        if self._versions != self._get_versions():
            return samples
        signatures = list(self.signatures.values())
        batches = [
            Batch(signatures[x.entry].restore_types(x.inputs, TENSORS), x.entry) for x in samples
        ]
        try:
            answers = self._source.run(batches)
        except ModelError as error:
            raise Error(f"the model fails on its data: {error}") from error
        return self._compare(batches, answers, samples, executable, "its data", threads)

    @using_torch()
    def _compare(
        self,
        batches: Sequence[Batch],
        answers: Sequence[Answer],
        samples: Sequence[Sample],
        executable: Session,
        what: str,
        threads: int,
    ) -> list[Sample]:
        """Returns the samples with the results of `answers`."""
        # An input that only the user's model changes is a difference too.
        wanted, got = [answer.select() for answer in answers], []
        for (inputs, entry), sample in zip(batches, samples, strict=True):
            written = executable.written_inputs(entry)
            tensors = list(map(torch.from_numpy, sample.results))
            count = len(tensors) - len(written)
            changed = dict(zip(written, tensors[count:], strict=True))
            got.append([*tensors[:count], *(changed.get(i, x) for i, x in enumerate(inputs))])
        difference = compare(self._source, batches, wanted, got, self._noise)
        if difference is None:
            return [_adopt(*pair, executable) for pair in zip(samples, answers, strict=True)]
        call, result, text = difference
        method, signature = list(self.signatures.items())[batches[call].entry]
        name = signature.name_result(result) + f" of '{method}'" * (len(self.signatures) > 1)
        raise Error(
            f"qopt's float model does not give the model's own results on {what}: "
            f"{f'in call {call + 1}, ' * (len(batches) > 1)}{name} {text}. "
            + self._explain(batches[: call + 1], wanted[: call + 1], difference, threads)
        )

    def _explain(
        self, batches: Sequence[Batch], wanted: Results, difference: Difference, threads: int
    ) -> str:
        answers = Source.join(map(Source.of_program, self.programs)).run(batches)
        if not compare(self._source, batches, wanted, [x.select() for x in answers], self._noise):
            place = locate_in_import(self.programs, batches, threads)
            return (
                f"It begins at {place or 'ops that qopt has fused'}, where qopt is at fault; "
                "writing that in another way avoids it"
            )
        path = locate_in_export(self._source, self.programs, batches)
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
