"""Puts fake quantization into the exported graph, where the passes put their pairs."""

import copy
import json
import operator
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.utils._pytree as pytree
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from qopt import _native
from qopt._converters import bind_arguments
from qopt._export import as_arguments, export
from qopt._fake_quantize import Encoding, IsTraining, Observer, RoundFoldedWeight, RoundInBlocks
from qopt._importer import Importer, check_shapes_are_static
from qopt._native import Backend, Error, Graph
from qopt._origins import find_module_types
from qopt._prepared import Statistics
from qopt._signature import Signature

aten = torch.ops.aten


@dataclass(frozen=True)
class _Source:
    """What `convert` imports again, with the trained tensors."""

    program: ExportedProgram
    module_types: Mapping[str, str]
    config: _native.Config
    backend: Backend

    def __deepcopy__(self, _: Any) -> Self:
        return self

    def prepare(
        self, program: ExportedProgram, tensors: Mapping[str, torch.Tensor] | None = None
    ) -> Importer:
        importer = Importer(program, self.module_types, tensors)
        importer.graph.prepare(self.config, self.backend)
        return importer


def make_trainable(
    model: torch.nn.Module | ExportedProgram,
    example_inputs: Any,
    config: _native.Config,
    backend: Backend,
) -> torch.nn.Module:
    with _evaluating(model):
        program = export(model, example_inputs)
        check_shapes_are_static(program)
        flexible = _export_for_any_batch(model, example_inputs) or program
    source = _Source(program, find_module_types(program.graph, model), config, backend)
    importer = source.prepare(flexible)

    # The exported module shares the model's tensors, and cannot change its mode.
    exported = copy.deepcopy(flexible.module(check_guards=False))
    module = GraphModule(exported, exported.graph, "TrainableModel")
    _Inserter(module, importer).run()
    module.meta["qopt"] = source
    return module.train()


def import_trained(module: Any) -> tuple[Graph, Signature, Statistics]:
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
    importer = source.prepare(source.program, tensors)
    return importer.graph, importer.signature, Statistics(_native.Statistics.of_ranges(ranges))


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    modes = {m: m.training for m in model.modules()} if isinstance(model, torch.nn.Module) else {}
    try:
        for module in modes:
            module.training = False
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


def _export_for_any_batch(model: Any, example_inputs: Any) -> ExportedProgram | None:
    if isinstance(model, ExportedProgram):
        return None

    # Export takes a size of 1 for a constant.
    def grow(x: torch.Tensor) -> torch.Tensor:
        return torch.cat([x, x]) if x.shape[:1] == (1,) else x

    inputs = pytree.tree_map_only(torch.Tensor, grow, as_arguments(example_inputs))
    with suppress(Error):
        program = export(model, inputs, any_batch=True)
        if program.range_constraints:
            return program
    warnings.warn(
        "the model fixes its batch size, so it trains only on the example's", stacklevel=4
    )
    return None


class _Inserter:
    def __init__(self, module: GraphModule, importer: Importer) -> None:
        self._module = module
        self._layers = importer.layers
        self._sites = json.loads(importer.graph.sites_json())
        kept = {row["name"] for row in json.loads(importer.graph.report_json())["ops"]}
        self._folded_norms = {
            node.name
            for layer, node, _ in self._layers.values()
            if layer.kind == "batch_norm" and layer.name not in kept
        }
        self._nodes = {node.name: node for node in module.graph.nodes}
        self._rounding = torch.nn.ModuleList()
        module.add_module("fake_quantization", self._rounding)

    def run(self) -> None:
        members: dict[str, list[str]] = defaultdict(list)
        for site in self._sites:
            if site["name"]:
                members[site["observer"]].append(site["name"])
        observers: dict[str, str] = {}
        for site in self._sites:
            encoding = Encoding(site["is_half"], site["min"], site["max"], site["symmetric"])
            if not site["name"]:
                self._round_in_blocks(site, encoding)
                continue
            names = members[site["observer"]]
            if site["observer"] not in observers:
                observer = Observer(encoding, site["method"], site["arguments"], names)
                observers[site["observer"]] = self._add(observer)
            self._observe(site, observers[site["observer"]], names.index(site["name"]))
        self._follow_training_mode()
        self._module.recompile()

    def _add(self, module: torch.nn.Module) -> str:
        self._rounding.append(module)
        return f"fake_quantization.{len(self._rounding) - 1}"

    def _find_readers(self, site: dict[str, Any]) -> Iterator[tuple[Node, Node, dict[str, Any]]]:
        """Each node that reads the site, with its argument. A number is no argument."""
        for use in site["uses"]:
            layer, node, arguments = self._layers[use["layer"]]
            # The passes may have made a linear of an addmm, whose first operand is the bias.
            index = use["operand"] + (layer.kind == "addmm" and use["kind"] == "linear")
            if argument := arguments.get(layer.operands[index]):
                reader = self._nodes[node.name]
                position = pytree.tree_leaves((node.args, node.kwargs)).index(argument)
                current = pytree.tree_leaves((reader.args, reader.kwargs))[position]
                yield reader, current, use | {"was_transposed": layer.kind != use["kind"]}

    def _insert_before(self, reader: Node, target: str, argument: Node, *more: Any) -> None:
        with self._module.graph.inserting_before(reader):
            rounded = self._module.graph.call_module(target, (argument, *more))
        reader.replace_input_with(argument, rounded)

    def _observe(self, site: dict[str, Any], target: str, member: int) -> None:
        """One call serves all readers, so that a batch counts once in the average."""
        producer = self._layers.get(site["name"].removesuffix(".out"))
        if producer and site["takes_all_uses"]:
            source = self._nodes[producer[1].name]
            readers = list(source.users)
        elif found := list(self._find_readers(site)):
            source, readers = found[0][1], [reader for reader, _, _ in found]
        else:
            return
        if isinstance(source.meta.get("val"), list | tuple):
            # The parts of a split only repeat what the observer has seen.
            if producer and producer[0].kind in ("slice", "reshape"):
                return
            source = next(iter(source.users))
            readers = list(source.users)
        with self._module.graph.inserting_after(source):
            rounded = self._module.graph.call_module(target, (source, member))
        for reader in readers:
            reader.replace_input_with(source, rounded)

    def _round_in_blocks(self, site: dict[str, Any], encoding: Encoding) -> None:
        for reader, argument, use in self._find_readers(site):
            blocks = site["blocks"][::-1] if use["was_transposed"] else site["blocks"]
            norm = self._find_folded_norm(reader) if use["channels"] and not blocks else None
            if norm:
                given = bind_arguments(norm)

                target = self._add(RoundFoldedWeight(encoding, use["channels"]))
                self._insert_before(
                    reader, target, argument, given["weight"], given["running_var"], given["eps"]
                )
            elif site["observer"] or not blocks:
                self._insert_before(reader, self._add(RoundInBlocks(encoding, blocks)), argument)
            else:
                rank = len(blocks) - 1 if use["kind"] == "conv" else 1
                self._insert_before(reader, self._add(RoundInBlocks(encoding, (), rank)), argument)

    def _find_folded_norm(self, node: Node) -> Node | None:
        return next((user for user in node.users if user.name in self._folded_norms), None)

    def _follow_training_mode(self) -> None:
        mode = self._add(IsTraining())
        for node in list(self._module.graph.nodes):
            given = bind_arguments(node) if isinstance(node.target, torch._ops.OpOverload) else {}
            flag = next(filter(given.__contains__, ("training", "train")), None)
            if flag is None:
                continue
            with self._module.graph.inserting_before(node):
                node.update_arg(list(given).index(flag), self._module.graph.call_module(mode))
