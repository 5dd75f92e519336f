"""Gets an exported program that can be read as if no op worked in place."""

import copy
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
import torch.fx.config
import torch.utils._pytree as pytree
from torch._library.fake_impl import FakeImplCtx
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from qopt.frontends.entries import Entry, are_entries
from qopt.frontends.torch.converters.registry import bind_arguments
from qopt.frontends.torch.export.aliases import (
    SAFE_FORMS,
    list_aten_nodes,
    may_hide_a_view,
    needs_functional_form,
)
from qopt.frontends.torch.export.effects import Effects, exposing_state, find_effects
from qopt.frontends.torch.export.entries import as_module, check_entries
from qopt.frontends.torch.export.failures import explain_failure
from qopt.frontends.torch.export.recurrent import OpaqueRecurrence, restore_recurrence
from qopt.frontends.torch.export.torchao import ExplicitQuantization
from qopt.frontends.torch.guards import list_all_nodes
from qopt.frontends.torch.origins import describe_place
from qopt.frontends.torch.source.model import Batch, Source, split_arguments
from qopt.frontends.torch.source.watcher import list_tensors
from qopt.runtime import Error


class Exported(NamedTuple):
    """The program of each entry, and the module that they come from if qopt has exported it."""

    programs: dict[str, ExportedProgram]
    source: Source | None
    examples: list[Batch]
    effects: Effects

    def check_runs(self) -> None:
        """This comes after the import, whose errors say more."""
        if failure := self.effects.failure:
            raise Error(
                f"the model fails on its example inputs: {type(failure).__name__}: {failure}"
            ) from failure


# The first is deprecated, and assumes a size of at least 2. torchvision's NMS uses it.
@patch.object(FakeImplCtx, "create_unbacked_symint", FakeImplCtx.new_dynamic_size)
def export(
    model: torch.nn.Module | ExportedProgram, example_inputs: Any, dynamic_shapes: Any = None
) -> Exported:
    if are_entries(example_inputs):
        check_entries(model, example_inputs, dynamic_shapes)
        exported = _trace(model, example_inputs)
    elif not isinstance(model, ExportedProgram):
        exported = _trace(model, {"forward": Entry(example_inputs, None, dynamic_shapes)})
    elif dynamic_shapes is None:
        exported = Exported({"forward": model}, None, [], Effects())
    else:
        raise Error("an exported program has its shapes; give dynamic_shapes to torch.export")
    return exported._replace(
        programs={name: _normalize(x) for name, x in exported.programs.items()}
    )


def _normalize(program: ExportedProgram) -> ExportedProgram:
    program = _inline_regions(program)
    _check_eval_mode(program)
    if needs_functional_form(program):
        # This takes seconds, so it is kept for the models that need it.
        program = _inline_regions(_functionalize(program))
    restore_recurrence(program)
    return program


def _functionalize(program: ExportedProgram) -> ExportedProgram:
    """PyTorch, too, sees only the views that a schema declares, so the others are spelt out."""
    graph, known = copy.deepcopy(program.graph), torch.export.default_decompositions()
    for node in graph.nodes:
        node.target = SAFE_FORMS.get(node.target, node.target)
    hiding = {node.target for node in graph.nodes if may_hide_a_view(node)}
    table = {op: known[op] for op in hiding if op in known}
    try:
        functional: ExportedProgram = _with_graph(program, graph).run_decompositions(table)
    except Exception as error:
        raise Error(
            f"the model writes in place through a view, which PyTorch cannot rewrite: {error}"
        ) from error
    functional._guards_code = program._guards_code
    return functional


def _trace(model: Any, entries: Mapping[str, Entry]) -> Exported:
    if not isinstance(model, torch.nn.Module):
        raise Error(f"expected an nn.Module or an ExportedProgram, not {type(model).__name__}")
    if any(entry.example_inputs is None for entry in entries.values()):
        raise Error("an nn.Module needs example_inputs, a tuple of its arguments")
    modules = {name: as_module(model, name) for name in entries}
    given = {name: split_arguments(modules[name], x.example_inputs) for name, x in entries.items()}
    source = Source.join((Source.of_module(modules[name], given[name]) for name in entries), model)
    examples = [Batch(list_tensors(x), entry) for entry, x in enumerate(given.values())]
    effects = find_effects(source, examples)
    if effects.refusal:
        raise Error(effects.refusal)
    programs = {}
    with exposing_state(model, effects) as tracing:
        for name, module in modules.items():
            with tracing(module):
                programs[name] = _trace_entry(module, given[name], entries[name].dynamic_shapes)
    return Exported(programs, source, examples, effects)


def _trace_entry(module: torch.nn.Module, given: Any, dynamic_shapes: Any) -> ExportedProgram:
    try:
        if isinstance(dynamic_shapes, torch.export.ShapesCollection):
            dynamic_shapes = dynamic_shapes.dynamic_shapes(module, *given)
        # Export takes one tensor that is passed twice for a single input.
        args, kwargs = pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, given)
        # Recording a stack trace for each node would take a sixth of the time.
        quick = patch.object(torch.fx.config, "do_not_emit_stack_traces", True)
        quiet = warnings.catch_warnings()
        with torch.no_grad(), OpaqueRecurrence(), ExplicitQuantization(), quick, quiet:
            # Every recurrent layer does that to its own weights.
            warnings.filterwarnings("ignore", "The tensor attributes .*_flat_weights")
            return torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)
    except Exception as error:
        raise Error(explain_failure(module, given, error)) from error


def _find_region(graph: torch.fx.Graph) -> Node | None:
    names = ("wrap_with_set_grad_enabled", "wrap_with_autocast")
    return next((node for node in graph.nodes if str(node.target) in names), None)


def _inline_regions(program: ExportedProgram) -> ExportedProgram:
    """Export outlines what runs under `no_grad` or `autocast`, neither of which matters here."""
    if _find_region(program.graph) is None:
        return program
    graph = copy.deepcopy(program.graph)
    owners: dict[Node, GraphModule] = {}
    while call := _find_region(graph):
        start = next(i for i, x in enumerate(call.args) if isinstance(x, Node))
        holder, *arguments = call.all_input_nodes[0], *call.args[start + 1 :]
        body = getattr(owners.get(holder, program.graph_module), str(holder.target))
        copies: dict[Node, Any] = dict(
            zip(body.graph.find_nodes(op="placeholder"), arguments, strict=True)
        )
        with graph.inserting_before(call):
            results: Any = graph.graph_copy(body.graph, copies)
        owners |= {new: body for old, new in copies.items() if old.op == "get_attr"}
        for item in list(call.users):
            item.replace_all_uses_with(results[item.args[1]])
            graph.erase_node(item)
        graph.erase_node(call)
        if not holder.users:
            graph.erase_node(holder)
    return _with_graph(program, graph)


def _with_graph(program: ExportedProgram, graph: torch.fx.Graph) -> ExportedProgram:
    changed = copy.copy(program)
    changed._graph_module = GraphModule(program.graph_module, graph)
    changed._graph_module.meta.update(program.graph_module.meta)
    return changed


def _check_eval_mode(program: ExportedProgram) -> None:
    for node in list_aten_nodes(list_all_nodes(program.graph_module)):
        arguments = bind_arguments(node)
        drops = arguments.get("train") and arguments.get("p") != 0
        learns = arguments.get("training") and arguments.get("running_mean") is not None
        if drops or learns:
            raise Error(
                f"the model is in training mode ({node.target} {describe_place(node)}); "
                "call model.eval() first"
            )
