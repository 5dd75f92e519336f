"""Makes a module to train with fake quantization, and imports it again afterwards."""

import copy
import operator
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn, Self

import torch
import torch.utils._pytree as pytree
from torch.export import ExportedProgram
from torch.fx import GraphModule

from qopt import _native
from qopt._native import Backend, Graph
from qopt.frontends.entries import are_entries
from qopt.frontends.locks import using_torch
from qopt.frontends.torch.checked_import import CheckedImport
from qopt.frontends.torch.converters.control_flow import CONTROL_FLOW
from qopt.frontends.torch.converters.quantized import is_qdq
from qopt.frontends.torch.export.program import export
from qopt.frontends.torch.importer import Importer
from qopt.frontends.torch.origins import find_module_types
from qopt.frontends.torch.sizes import Symbols
from qopt.runtime import Error
from qopt.runtime.arguments import as_arguments
from qopt.runtime.signature import Signature
from qopt.training.fake_quantize import Observer
from qopt.training.insertion import Inserter
from qopt.training.modes import follow_modes, in_mode, record_training


@dataclass(frozen=True)
class _Source:
    """What `convert` imports again, with the trained tensors."""

    program: ExportedProgram
    sizes: Mapping[Any, int]
    module_types: Mapping[str, str]
    config: _native.Config
    backend: Backend
    signature: Signature

    def __deepcopy__(self, _: Any) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise Error(
            "this module cannot be pickled; save its state_dict(), and prepare again to load it"
        )

    def prepare(self, tensors: Mapping[str, torch.Tensor] | None = None) -> Importer:
        importer = Importer(self.program, self.module_types, self.sizes, tensors)
        importer.graph.prepare(self.config, self.backend, for_training=True)
        return importer


@using_torch()
def make_trainable(
    model: torch.nn.Module | ExportedProgram,
    example_inputs: Any,
    config: _native.Config,
    backend: Backend,
) -> torch.nn.Module:
    if are_entries(example_inputs):
        raise Error("a model with entries cannot be trained; calibrate it")
    # Export takes a size of 1 for a constant, and a batch norm cannot train on it.
    grown = pytree.tree_map_only(
        torch.Tensor,
        lambda x: torch.cat([x, x]) if x.shape[:1] == (1,) else x,
        as_arguments(example_inputs),
    )
    with in_mode(model, training=False):
        checked = CheckedImport(model, example_inputs, borrows=True)
        checked.check_graph(torch.get_num_threads())
        (program,) = checked.programs
        if any(str(node.target) in CONTROL_FLOW for node in program.graph.nodes):
            raise Error(
                "a model with torch.cond, while_loop or scan cannot be trained; calibrate it"
            )
        if Symbols(program).examples:
            raise Error("a program with dynamic shapes cannot be trained; pass the module")
        if any(map(is_qdq, program.graph.nodes)):
            raise Error("the model is already quantized; training needs the float model")
        program, sizes = _export_for_any_batch(model, grown, program)
    types = find_module_types(program.graph, model)
    source = _Source(program, sizes, types, config, backend, checked.signatures["forward"])

    # The exported module shares the model's tensors, and cannot change its mode.
    exported = copy.deepcopy(program.module(check_guards=False))
    module = GraphModule(exported, exported.graph, "TrainableModel")
    Inserter(module, source.prepare()).run()
    follow_modes(module, model, record_training(model, grown))
    module.recompile()
    module.meta["qopt"] = source
    return module.train()


def _export_for_any_batch(
    model: Any, inputs: tuple[Any, ...], fixed: ExportedProgram
) -> tuple[ExportedProgram, dict[Any, int]]:
    """A program with a symbolic batch size, and the sizes at which it is like `fixed`."""
    if isinstance(model, ExportedProgram):
        return fixed, {}

    def get_shapes(program: ExportedProgram, sizes: dict[Any, int]) -> list[Any]:
        ends = [
            *program.graph.find_nodes(op="placeholder"),
            *program.graph.output_node().all_input_nodes,
        ]
        symbols = Symbols(program, sizes)
        return [getattr(symbols.resolve(node.meta.get("val")), "shape", None) for node in ends]

    dynamic = torch.export.ShapesCollection()
    for leaf in pytree.tree_leaves(inputs):
        if isinstance(leaf, torch.Tensor) and leaf.dim() > 0:
            dynamic[leaf] = {0: torch.export.Dim.AUTO}

    with suppress(Error):
        program, sizes = export(model, inputs, dynamic).programs["forward"], {}
        for new, old in zip(
            *(p.graph.find_nodes(op="placeholder") for p in (program, fixed)), strict=False
        ):
            first = getattr(new.meta.get("val"), "shape", ())[:1]
            if first and isinstance(first[0], torch.SymInt):
                sizes[first[0].node.expr] = old.meta["val"].shape[0]
        if sizes and get_shapes(program, sizes) == get_shapes(fixed, {}):
            return program, sizes
    warnings.warn(
        "the model fixes its batch size, so it trains only on the example's", stacklevel=4
    )
    return fixed, {}


@using_torch()
def import_trained(module: Any) -> tuple[Graph, Signature, _native.Statistics]:
    source = module.meta.get("qopt") if isinstance(module, GraphModule) else None
    if source is None:
        raise Error(
            f"expected the result of qopt.prepare or qopt.prepare_qat, not {type(module).__name__}"
        )
    tensors = {}
    for name in (*source.program.state_dict, *source.program.constants):
        with suppress(AttributeError):  # The graph has only what it reads.
            tensors[name] = operator.attrgetter(name)(module).detach().cpu()

    ranges: dict[str, tuple[float, float]] = {}
    for observer in module.modules():
        if isinstance(observer, Observer) and not observer.encoding.is_half:
            low, high = observer.get_range()
            if low > high:
                raise Error(f"'{observer.names[0]}' has seen no data; train the model first")
            if not (low.isfinite() and high.isfinite()):
                raise Error(f"'{observer.names[0]}' held NaN or infinity in training")
            ranges |= dict.fromkeys(observer.names, (float(low), float(high)))
    importer = source.prepare(tensors)
    return importer.graph, source.signature, _native.Statistics.of_ranges(ranges)
