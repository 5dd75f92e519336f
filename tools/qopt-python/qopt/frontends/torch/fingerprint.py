"""Tells one source model from another, so that statistics serve only their own.

The fingerprint covers the exported graph's wiring, its ops' arguments and the weights. It leaves
out sizes, so that statistics serve another batch size, and does not depend on how ops are imported.
"""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from qopt._native import digest
from qopt.frontends.torch.constants import ITEMS
from qopt.frontends.torch.converters.registry import bind_arguments
from qopt.frontends.torch.sizes import SYMBOLIC

aten = torch.ops.aten

# Whether export records these, and which of them, depends on sizes and strides.
_KEEP_ELEMENTS = {
    *(aten.view, aten._unsafe_view, aten.reshape, aten.flatten, aten.squeeze, aten.unsqueeze),
    *(aten.alias, aten.clone, aten.contiguous, aten.detach, aten.expand),
}
_SIZES = {"size", "sizes", "shape", "end", "length", "N", "HxW"}
_PLACEMENT = {"device", "layout", "memory_format", "pin_memory"}


def _digest_tensor(tensor: Any) -> Any:
    if not isinstance(tensor, torch.Tensor):
        return None
    if is_traceable_wrapper_subclass(tensor):
        return [_digest_tensor(getattr(tensor, name)) for name in tensor.__tensor_flatten__()[0]]
    elements = tensor.detach().to_dense().resolve_conj().flatten().contiguous()
    return digest(elements.view(torch.uint8).numpy(force=True)) if elements.numel() else 0


def _get_shape(node: Node) -> list[str]:
    """As text, since comparing dynamic sizes would add guards."""
    return list(map(str, node.meta["val"].shape))


def _describe_call(node: Node, digests: Mapping[Node, str]) -> Any:
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        return str(node.target), torch.fx.map_arg(node.args, digests.__getitem__)
    packet, arguments = getattr(node.target, "overloadpacket", None), bind_arguments(node)
    if packet == aten.slice:
        start, length = arguments["start"], node.meta["val"].shape[arguments["dim"]]
        whole = arguments["input"].meta["val"].shape[arguments["dim"]]
        if _get_shape(node) == _get_shape(arguments["input"]):
            return digests[arguments["input"]]
        # A slice that reaches the end starts at an offset that follows the size.
        if all(type(x) is int for x in (start, length, whole)) and start + length == whole:
            arguments["start"] = -1
    if packet in _KEEP_ELEMENTS:
        return digests[arguments["input"]]
    kept = {name: x for name, x in arguments.items() if name not in _SIZES | _PLACEMENT}
    return str(packet or node.target), torch.fx.map_arg(kept, digests.__getitem__)


def _hash(description: Any) -> str:
    return hashlib.blake2b(repr(description).encode(), digest_size=8).hexdigest()


def _digest_call(node: Node, digests: Mapping[Node, str]) -> str:
    is_size = isinstance(node.meta.get("val"), SYMBOLIC) and node.target not in ITEMS
    description = "size" if is_size else _describe_call(node, digests)
    return description if isinstance(description, str) else _hash(description)


def _describe_region(module: Any) -> Any:
    digests: dict[Node, str] = {}
    for position, node in enumerate(module.graph.nodes):
        if node.op == "call_function":
            digests[node] = _digest_call(node, digests)
        elif node.op == "get_attr":
            digests[node] = _hash(_describe_region(getattr(module, node.target)))
        else:
            digests[node] = _hash(position)
    return torch.fx.map_arg(module.graph.output_node().args, digests.__getitem__)


def fingerprint(
    program: ExportedProgram, calls: Sequence[Node], weights: Mapping[Node, Any]
) -> str:
    """`calls` are the nodes that matter, in order. State is no part of `weights`."""
    digests: dict[Node, str] = {}
    read = {
        source for node in [*calls, program.graph.output_node()] for source in node.all_input_nodes
    }
    placeholders = program.graph.find_nodes(op="placeholder")
    for position, node in enumerate(x for x in placeholders if x not in weights):
        digests[node] = _hash(position)
    for node in read - digests.keys() - set(calls):
        is_region = node.op == "get_attr"
        digests[node] = _hash(
            _describe_region(getattr(program.graph_module, str(node.target)))
            if is_region
            else _digest_tensor(weights.get(node))
        )
    for node in calls:
        digests[node] = _digest_call(node, digests)
    # A call that nothing reads writes to a tensor.
    ends = [digests[node] for node in calls if not node.users]
    return _hash((torch.fx.map_arg(program.graph.output_node().args, digests.__getitem__), ends))
