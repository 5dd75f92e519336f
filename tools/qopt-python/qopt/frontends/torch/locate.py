"""Finds where the imported model first leaves the user's, to say so in an error."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from qopt._native import Mode, PartitionOptions
from qopt.frontends.samples import run_next
from qopt.frontends.torch.export.aliases import list_state
from qopt.frontends.torch.importer import Importer
from qopt.frontends.torch.origins import describe_place
from qopt.frontends.torch.source.agreement import describe_difference
from qopt.frontends.torch.source.model import Batch, Source
from qopt.frontends.torch.source.watcher import find_typical_magnitude, list_tensors
from qopt.frontends.torch.target import Target
from qopt.runtime.torch_tensors import to_array

# Errors add up along a model, so a value counts as different only if it is off by this share.
_SHARES = (0.1, 0.01, 0.0)


def _differs(wanted: torch.Tensor, got: torch.Tensor, share: float) -> bool:
    slack = share * find_typical_magnitude(wanted) if wanted.is_floating_point() else 0
    return bool(describe_difference(wanted, got, slack))


def _record_nodes(
    programs: Sequence[ExportedProgram], batches: Sequence[Batch]
) -> dict[Node, torch.Tensor]:
    """Their values in the last call."""
    values: dict[Node, torch.Tensor] = {}

    def record(node: Node, value: Any) -> None:
        if node.prev.op == "root":
            values.clear()
        if node.op == "call_function" and torch.is_tensor(value):
            values[node] = value.clone()

    Source.join(Source.of_program(x, record) for x in programs).run(batches)
    return values


def locate_in_export(
    source: Source, programs: Sequence[ExportedProgram], batches: Sequence[Batch]
) -> str | None:
    """The first submodule with a result that no op of the exported one gives, if there is one."""
    results: list[tuple[str, torch.Tensor]] = []

    def record(path: str, _: Any, __: Any, output: Any) -> None:
        results.extend((path, tensor.clone()) for tensor in list_tensors(output)[:1])

    with ExitStack() as hooks:
        hooks.enter_context(source.owner.register_forward_pre_hook(lambda *_: results.clear()))
        for path, module in list(source.owner.named_modules())[1:]:
            hooks.enter_context(module.register_forward_hook(partial(record, path)))
        source.run(batches)

    within: dict[str, list[torch.Tensor]] = {}
    for node, value in _record_nodes(programs, batches).items():
        for path, _ in node.meta.get("nn_module_stack", {}).values():
            within.setdefault(path, []).append(value)
    return next(
        (
            path
            for share in _SHARES
            for path, result in results
            if path in within and all(_differs(result, value, share) for value in within[path])
        ),
        None,
    )


def locate_in_import(
    programs: Sequence[ExportedProgram], batches: Sequence[Batch], threads: int
) -> str | None:
    """The first op for which qopt's result is not PyTorch's, if there is one."""
    target = Target(True, [name for program in programs for name in list_state(program)])
    importers = [
        Importer(program, {}, target=target, entry=f"entry{number}", returns_all=True)
        for number, program in enumerate(programs)
    ]
    target.graph.partition(PartitionOptions())
    executable = target.graph.compile(Mode.AS_IT_STANDS, threads)
    for inputs, entry in batches:
        results = run_next(executable, [to_array(x, widens=True) for x in inputs], entry)
    ours = dict(zip(importers[entry].returned, map(torch.from_numpy, results), strict=False))
    values = _record_nodes(programs, batches)
    return next(
        (
            f"{node.target} {describe_place(node)}"
            for share in _SHARES
            for node, value in values.items()
            if node in ours and _differs(value, ours[node], share)
        ),
        None,
    )
