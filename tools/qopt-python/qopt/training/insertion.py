"""Puts fake quantization into the exported graph, where the passes put their q/dq pairs."""

import json
from collections import defaultdict
from typing import Any

import torch
import torch.utils._pytree as pytree
from torch.fx import GraphModule, Node

from qopt.frontends.torch.converters.registry import bind_arguments
from qopt.frontends.torch.importer import Importer
from qopt.frontends.torch.nodes import Emitted
from qopt.frontends.torch.values import Value
from qopt.runtime import Error
from qopt.training.fake_quantize import (
    Encoding,
    Observer,
    RoundFoldedWeight,
    RoundInBlocks,
    round_argument,
)

InsertionPoint = dict[str, Any]


class Inserter:
    """`importer` holds the prepared form of the graph of `module`."""

    def __init__(self, module: GraphModule, importer: Importer) -> None:
        self._graph, self._importer = module.graph, importer
        self._nodes = {node.name: node for node in module.graph.nodes}
        kept = {row["name"] for row in json.loads(importer.graph.report_json())["ops"]}
        self._folded_norms = {
            op.node.name
            for name, op in importer.ops.items()
            if op.layer.kind == "batch_norm" and name not in kept
        }
        self._modules = torch.nn.ModuleList()
        module.add_module("fake_quantization", self._modules)

    def run(self) -> None:
        points = json.loads(self._importer.graph.insertion_points_json())
        members: dict[str, list[str]] = defaultdict(list)
        for point in points:
            if point["name"]:
                members[point["observer"]].append(point["name"])

        targets: dict[str, str] = {}
        unseen = dict(members)
        for point in points:
            fields = point["is_half"], point["min"], point["max"], point["symmetric"]
            encoding = Encoding(*fields, point.get("min_scale", 0))
            if not point["name"]:
                for use in point["uses"]:
                    self._round_in_blocks(point, use, encoding)
                continue
            name, names = point["observer"], members[point["observer"]]
            if name not in targets:
                targets[name] = self._add(
                    Observer(encoding, point["method"], point["arguments"], names)
                )
            if self._observe(point, targets[name], names.index(point["name"])):
                unseen.pop(name, None)
        for names in unseen.values():
            raise Error(
                f"cannot train with '{names[0]}' rounded, since it lies within one of PyTorch's "
                "ops; write that op as several, or keep it in float"
            )

    def _add(self, module: torch.nn.Module) -> str:
        self._modules.append(module)
        return f"fake_quantization.{len(self._modules) - 1}"

    def _find_argument(self, op: Emitted, value: Value) -> tuple[Node, Node, float] | None:
        """The op's node, the argument behind `value`, and its factor. A number has none."""
        if value not in op.arguments:
            return None
        argument, factor = op.arguments[value]
        reader = self._nodes[op.node.name]
        position = pytree.tree_leaves((op.node.args, op.node.kwargs)).index(argument)
        return reader, pytree.tree_leaves((reader.args, reader.kwargs))[position], factor

    def _find_operand(self, use: dict[str, Any]) -> tuple[Emitted, Value] | None:
        op = self._importer.ops.get(use["layer"])
        if op is None:
            return None
        # The passes may have made a linear of an addmm, whose first operand is the bias.
        shift = op.layer.kind == "addmm" and use["kind"] == "linear"
        return op, op.layer.operands[use["operand"] + shift]

    def _round_for(self, readers: list[Node], argument: Node, target: str, *more: Any) -> None:
        with self._graph.inserting_before(min(readers)):
            rounding = self._graph.get_attr(target)
            rounded = self._graph.call_function(round_argument, (rounding, argument, *more))
        for reader in readers:
            reader.replace_input_with(argument, rounded)

    def _observe(self, point: InsertionPoint, target: str, member: int) -> bool:
        """Returns whether the graph has the value. One call serves all readers of an argument."""
        producer = self._importer.ops.get(point["name"].removesuffix(".out"))
        maker = self._importer.makers.get(producer.layer.result) if producer else None
        if maker and point["takes_all_uses"]:
            source = self._nodes[maker.name]
            self._round_for(list(source.users), source, target, 1, None, member)
            return True

        readers: dict[tuple[Node, float], list[Node]] = defaultdict(list)
        for operand in filter(None, map(self._find_operand, point["uses"])):
            if found := self._find_argument(*operand):
                readers[found[1:]].append(found[0])
        for (argument, factor), nodes in readers.items():
            self._round_for(nodes, argument, target, factor, None, member)
        return bool(readers)

    def _round_in_blocks(
        self, point: InsertionPoint, use: dict[str, Any], encoding: Encoding
    ) -> None:
        operand = self._find_operand(use)
        found = self._find_argument(*operand) if operand else None
        if operand is None or found is None:
            return
        (op, value), (reader, argument, factor), blocks = operand, found, point["blocks"]
        norm = next((user for user in reader.users if user.name in self._folded_norms), None)
        more: list[Any] = []
        rounding: torch.nn.Module
        if norm and use["channels"] and not blocks:
            rounding = RoundFoldedWeight(encoding, use["channels"])
            more = [bind_arguments(norm)[key] for key in ("weight", "running_var", "eps")]
        elif point["observer"] or not blocks:
            rounding = RoundInBlocks(
                encoding, blocks if op.layer.kind == use["kind"] else blocks[::-1]
            )
        else:
            rounding = RoundInBlocks(encoding, (), len(blocks) - 1 if use["kind"] == "conv" else 1)
        shape = value.shape if point["observer"] and blocks else None
        self._round_for([reader], argument, self._add(rounding), factor, shape, *more)
