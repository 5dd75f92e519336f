"""Runs the user's own model in PyTorch, and leaves it as it was."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, NamedTuple, Self, TypeVar

import torch
import torch.utils._pytree as pytree
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Interpreter, Node

from qopt.frontends.torch.source.snapshot import Snapshot, get_storage_id
from qopt.frontends.torch.source.watcher import Watcher, list_tensors
from qopt.runtime import Error
from qopt.runtime.arguments import as_arguments

_T = TypeVar("_T")
# The tensors among the arguments of one call, in the order of their leaves.
Inputs = Sequence[torch.Tensor]
Visit = Callable[[Node, Any], None]


class Batch(NamedTuple):
    """The inputs of a call, and the number of the entry that takes them."""

    inputs: Inputs
    entry: int = 0


class Answer(NamedTuple):
    """The tensors that a call returns, and its inputs as it leaves them."""

    outputs: list[torch.Tensor]
    inputs: list[torch.Tensor]

    def select(self, written: Sequence[int] | None = None) -> list[torch.Tensor]:
        """In the order of an executable that writes to these inputs, by default to all."""
        inputs = self.inputs if written is None else (self.inputs[index] for index in written)
        return [*self.outputs, *inputs]


def split_arguments(model: torch.nn.Module, inputs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A mapping gives keywords if they fit `forward`, and is else its one argument."""
    if isinstance(inputs, Mapping):
        with suppress(TypeError, ValueError):
            inspect.signature(model.forward).bind(**inputs)
            return (), dict(inputs)
    return as_arguments(inputs), {}


class _Visitor(Interpreter):
    def __init__(self, program: ExportedProgram, visit: Visit | None) -> None:
        super().__init__(program.graph_module)
        self.extra_traceback, self._visit = False, visit

    def run_node(self, n: Node) -> Any:
        result = super().run_node(n)
        if self._visit:
            self._visit(n, result)
        return result


def _call_program(program: ExportedProgram, given: Inputs, visit: Visit | None) -> list[Any]:
    signature, tensors = program.graph_signature, iter(given)
    own = {**program.state_dict, **program.constants}
    values = {}
    nodes = program.graph.find_nodes(op="placeholder")
    for spec, node in zip(signature.input_specs, nodes, strict=True):
        if spec.kind != InputKind.USER_INPUT:
            values[spec.target, node.name] = own[str(spec.target)]
        else:
            example = node.meta.get("val")
            values[None, node.name] = next(tensors) if torch.is_tensor(example) else example
    results = _Visitor(program, visit).run(*values.values(), enable_io_processing=False)
    by_name = {target or name: value for (target, name), value in values.items()}
    results = pytree.tree_map_only(torch.Tensor, torch.clone, list(results))
    outputs = []
    for output, result in zip(signature.output_specs, results, strict=True):
        if output.kind == OutputKind.USER_OUTPUT:
            outputs.append(result)
        else:
            by_name[str(output.target)].copy_(result)
    return outputs


class _WithoutFastPaths(torch.overrides.BaseTorchFunctionMode):
    """Under any such mode, PyTorch's transformer layers compute their padding as export does."""


class Source:
    """Each entry of a model as a function of its input tensors. `owner` holds what they change."""

    def __init__(self, calls: Sequence[Callable[[Inputs], Any]], owner: Any = None) -> None:
        self._calls, self.owner = calls, owner

    @classmethod
    def join(cls, sources: Iterable[Self], owner: Any = None) -> Self:
        return cls([call for source in sources for call in source._calls], owner)

    def select(self, entry: int) -> "Source":
        return Source([self._calls[entry]], self.owner)

    @classmethod
    def of_module(cls, model: torch.nn.Module, arguments: Any, mode: Any = None) -> Self:
        """All but the tensors of the `arguments` and keywords stay the same in each call.

        The calls are made within `mode`, if there is one.
        """
        leaves, spec = pytree.tree_flatten(arguments)
        fixed = {i: leaf for i, leaf in enumerate(leaves) if not torch.is_tensor(leaf)}

        def call(given: Inputs) -> Any:
            tensors = iter(given)
            args, kwargs = spec.unflatten(
                [fixed[i] if i in fixed else next(tensors) for i in range(spec.num_leaves)]
            )
            others = Snapshot(list(fixed.values()))
            try:
                with mode or nullcontext():
                    return model(*args, **kwargs)
            finally:
                others.restore()

        return cls([call], model)

    @classmethod
    def of_program(cls, program: ExportedProgram, visit: Visit | None = None) -> Self:
        """`visit` sees each node with its value."""
        return cls([lambda given: _call_program(program, given, visit)])

    @contextmanager
    def session(self, watcher: Watcher) -> Iterator[Snapshot]:
        """Afterwards the model is as it was."""
        snapshot = Snapshot(self.owner)
        try:
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                yield snapshot
        finally:
            watcher.undo()
            snapshot.restore()

    def call(self, watcher: Watcher, batch: Batch) -> Answer:
        """Within a session."""
        inputs = [x.detach().clone() for x in batch.inputs]
        watcher.begin_call(inputs)
        with _WithoutFastPaths(), watcher:
            outputs = list_tensors(self._calls[batch.entry](inputs))
        watcher.read.update(map(get_storage_id, outputs))
        return Answer([x.detach().clone() for x in outputs], [x.clone() for x in inputs])

    def run(self, batches: Sequence[Batch], noise: float = 0, seed: int = 0) -> list[Answer]:
        """In order, from the first state. It starts afresh where a batch does not fit.

        Raises:
            ModelError: If the model fails on a batch even then.
        """

        def work() -> list[Answer]:
            answers: list[Answer] = []
            while (start := len(answers)) < len(batches):
                with self.session(watcher := Watcher(noise, seed)):
                    try:
                        for batch in batches[start:]:
                            answers.append(self.call(watcher, batch))
                    except Exception as error:
                        if len(answers) == start:
                            raise ModelError(f"{type(error).__name__}: {error}") from error
            return answers

        return run_aside(work)


class ModelError(Error):
    """The user's model has raised an exception."""


def run_aside(work: Callable[[], _T]) -> _T:
    """Runs `work` on a thread of its own.

    Once a thread has used PyTorch's pool, PyTorch hangs in any process that this thread forks.
    """
    is_inference = torch.is_inference_mode_enabled()

    def run() -> _T:
        with torch.inference_mode(is_inference):
            return work()

    with ThreadPoolExecutor(1) as pool:
        try:
            result = pool.submit(run)
        except RuntimeError as error:
            raise Error(f"cannot run the model in PyTorch: {error}") from None
        return result.result()
