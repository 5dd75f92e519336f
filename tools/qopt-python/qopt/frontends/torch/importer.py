"""Turns an exported program into a function of `nn` ops."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node

from qopt.frontends.torch.constants import Constants
from qopt.frontends.torch.converters.builder import add_input, add_state
from qopt.frontends.torch.export.aliases import find_written
from qopt.frontends.torch.fingerprint import fingerprint
from qopt.frontends.torch.nodes import NodeImporter, find_needed_nodes
from qopt.frontends.torch.sizes import Like, Size, Symbols
from qopt.frontends.torch.target import Target
from qopt.frontends.torch.values import Complex, Value
from qopt.runtime import Error
from qopt.runtime.signature import DType, Signature
from qopt.runtime.torch_tensors import describe_dtype, describe_structure, share_memory


def _make_signature(
    program: ExportedProgram, inputs: dict[str, Any], outputs: list[Any]
) -> Signature:
    def describe(slot: Any) -> Any:
        return DType(describe_dtype(slot)) if isinstance(slot, torch.dtype) else slot

    top, (arguments, result) = program.module_call_graph[0].signature, program.call_spec
    return Signature(
        {name: describe(slot) for name, slot in inputs.items()},
        list(map(describe, outputs)),
        describe_structure(arguments),
        describe_structure(result),
        top.forward_arg_names if top else None,
        result,
    )


class Importer:
    """Imports `program` with `sizes` for some symbols, and `tensors` in place of its own.

    It becomes the `entry` of this name in `target`, or else the only function of a new graph.
    With `returns_all`, the results are the values of the nodes in `returned`.
    """

    def __init__(
        self,
        program: ExportedProgram,
        module_types: Mapping[str, str],
        sizes: Mapping[Any, int] | None = None,
        tensors: Mapping[str, torch.Tensor] | None = None,
        target: Target | None = None,
        entry: str | None = None,
        returns_all: bool = False,
    ) -> None:
        self._target = target = target or Target()
        self.graph, self._builder = target.graph, target.builder
        self.symbols = Symbols(program, sizes, target.count_symbols())
        self._constants = Constants(
            program, {**program.state_dict, **program.constants, **(tensors or {})}
        )
        self._nodes = NodeImporter(target, self.symbols, self._constants, module_types)
        self.ops, self.makers = self._nodes.ops, self._nodes.makers
        self._builder.begin_entry(entry or "main", entry is not None)
        target.declare(self.symbols)

        returned = program.graph.output_node().args[0]
        assert isinstance(returned, tuple | list)
        specs = zip(returned, program.graph_signature.output_specs, strict=True)
        outputs = [output for output, spec in specs if spec.kind == OutputKind.USER_OUTPUT]
        self._inputs = self._import_inputs(program)
        written = find_written(program)
        state = {
            node: self._import_state(node)
            for node, name in list(self._constants.sources.items())
            if node in written or (node.users and name in target.state)
        }
        self.has_state = bool(state)
        nodes = find_needed_nodes(program.graph, [*outputs, *written.values()], self.symbols)
        weights = dict(self._constants.values)
        self._nodes.import_graph(program.graph_module, nodes)
        for node in (node for node in state if node in written):
            self._builder.store_state(state[node], self._nodes.get(written[node]).id)
        self.symbols.check_all_are_known()
        self.set_conditions()
        values = {node: x for node, x in self._nodes.values.items() if isinstance(x, Value)}
        self.returned = list(values)
        if returns_all:
            results = [(x.id, "", describe_dtype(x.dtype)) for x in values.values()]
            self._builder.finish(results, {})
        else:
            self._finish(program, outputs, {node.name: x for node, x in written.items()})
            target.add_fingerprint(fingerprint(program, nodes, weights))

    def set_conditions(self, added: Sequence[Any] = (), dropped: Sequence[Any] = ()) -> None:
        """Those of the export, with some guards more and some less."""
        guards = [guard for guard in self.symbols.guards if guard not in dropped]
        self._target.declare(self.symbols, [*added, *guards])

    def check_fits(self, inputs: Any) -> list[NDArray[Any]]:
        arrays = self.signature.accept(*self.signature.unpack(inputs))
        wanted = ((name, x) for name, x in self._inputs.items() if isinstance(x, Like))
        for (name, like), given in zip(wanted, arrays, strict=True):
            pairs = zip(like.shape, given.shape, strict=False)
            if len(like.shape) != given.ndim or any(n != m for n, m in pairs if isinstance(n, int)):
                shape = ", ".join(str(n) if isinstance(n, int) else "?" for n in like.shape)
                raise Error(f"input '{name}' has shape {list(given.shape)}, and not [{shape}]")
        return arrays

    def _import_inputs(self, program: ExportedProgram) -> dict[str, Any]:
        """Any input but a tensor is fixed to its example's value."""
        kinds = {spec.arg.name: spec.kind for spec in program.graph_signature.input_specs}
        inputs: dict[str, Any] = {}
        for node in program.graph.find_nodes(op="placeholder"):
            if kinds[node.name] != InputKind.USER_INPUT:
                self._constants.add_parameter(node)
                continue
            example = inputs[node.name] = self.symbols.resolve(node.meta.get("val"))
            try:
                is_tensor = isinstance(example, Like)
                self._nodes.values[node] = (
                    add_input(self._builder, example, node.name) if is_tensor else example
                )
            except Error as error:
                raise Error(f"input '{node.name}': {error}") from None
        return inputs

    def _import_state(self, node: Node) -> str:
        name, tensor = self._constants.sources.pop(node), self._constants.values.pop(node)
        for other, other_name in self._constants.sources.items():
            if other.users and share_memory(tensor, self._constants.values[other]):
                raise Error(
                    f"the model writes to '{name}', which shares memory with '{other_name}'; "
                    "keep only one of them, and take views of it within forward"
                )
        try:
            self._nodes.values[node] = add_state(self._builder, tensor, name)
        except Error as error:
            raise Error(f"'{name}': {error}") from None
        return name

    def _finish(
        self, program: ExportedProgram, outputs: list[Any], written: Mapping[str, Node]
    ) -> None:
        tensors = [name for name, x in self._inputs.items() if isinstance(x, Like)]
        results: list[tuple[int, str, str]] = []
        slots: list[Any] = []
        for name, output in zip(
            describe_structure(program.call_spec.out_spec).name_leaves(), outputs, strict=True
        ):
            result = self._nodes.get(output)
            is_tensor = isinstance(result, Value) and torch.is_tensor(output.meta["val"])
            if isinstance(result, Complex):
                raise Error(f"the result '{name}' is complex; return torch.view_as_real of it")
            if isinstance(result, Size | Value) and not is_tensor:
                raise Error(f"the result '{name}' is a dynamic number; return it as a tensor")
            if is_tensor:
                results.append((result.id, name, describe_dtype(result.dtype)))
            slots.append(output.meta["val"].dtype if is_tensor else result)
        latest = {i: self._nodes.get(written[x]).id for i, x in enumerate(tensors) if x in written}
        self._builder.finish(results, latest)
        inputs = {name: x.dtype if isinstance(x, Like) else x for name, x in self._inputs.items()}
        self.signature = _make_signature(program, inputs, slots)
