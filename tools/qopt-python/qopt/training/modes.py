"""Export fixes a model in eval mode. This lets its batch norms and dropouts train again."""

import operator
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import GraphModule, Node

from qopt.frontends.torch.converters.registry import bind_arguments
from qopt.frontends.torch.origins import get_module_path
from qopt.frontends.torch.source.model import Batch, ModelError, Source
from qopt.frontends.torch.source.watcher import list_tensors

aten = torch.ops.aten
_DEFAULT_MOMENTUM = 0.1


class _IsTraining(torch.nn.Module):
    def forward(self) -> bool:
        return self.training


@contextmanager
def in_mode(model: Any, training: bool) -> Iterator[None]:
    modes = {m: m.training for m in model.modules()} if isinstance(model, torch.nn.Module) else {}
    try:
        for module in modes:
            module.training = training
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode


class Recorder(torch.overrides.TorchFunctionMode):
    """The `training` argument of each call that has one, and the dropout of each attention."""

    def __init__(self) -> None:
        super().__init__()
        self.flags: list[bool] = []
        self.dropouts: list[float] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is F.scaled_dot_product_attention:
            self.dropouts.append(args[4] if len(args) > 4 else kwargs.get("dropout_p", 0))
        elif "training" in kwargs and func is not F.multi_head_attention_forward:
            self.flags.append(bool(kwargs["training"]))
        return func(*args, **kwargs)


def record_training(model: Any, inputs: tuple[Any, ...]) -> Recorder | None:
    """What the model does while it trains."""
    if not isinstance(model, torch.nn.Module):
        return None
    recorder = Recorder()
    # The example may be too small to train on.
    with suppress(ModelError), in_mode(model, True):
        Source.of_module(model, (inputs, {}), recorder).run([Batch(list_tensors(inputs))])
        return recorder
    return None


def _batch_norm(*arguments: Any) -> tuple[torch.Tensor]:
    return (torch.batch_norm(*arguments),)


def _find_flag(node: Node) -> str | None:
    given = bind_arguments(node) if isinstance(node.target, torch._ops.OpOverload) else {}
    return next(filter(given.__contains__, ("training", "train")), None)


def _get_mode(module: GraphModule, node: Node) -> Node:
    """A node before `node` that tells whether its module trains."""
    target = f"{get_module_path(node)}.is_training".lstrip(".")
    module.add_submodule(target, _IsTraining())
    with module.graph.inserting_before(node):
        return module.graph.call_module(target)


def _follow_attentions(module: GraphModule, model: Any, recorded: list[float]) -> None:
    """In eval mode, the dropout of attention leaves no trace in the graph."""
    layers = dict(model.named_modules()) if isinstance(model, torch.nn.Module) else {}
    dropouts, direct = {}, []
    for node in module.graph.nodes:
        layer = layers.get(get_module_path(node))
        is_attention = node.target is aten.scaled_dot_product_attention.default
        if isinstance(layer, torch.nn.MultiheadAttention):
            if is_attention or node.target is aten.softmax.int:
                dropouts[node] = layer.dropout
        elif is_attention:
            direct.append(node)
    if len(direct) == len(recorded):
        dropouts |= dict(zip(direct, recorded, strict=True))
    elif layers and direct:
        warnings.warn("cannot tell the dropout of the model's attention; it has none", stacklevel=5)

    for node, share in ((node, share) for node, share in dropouts.items() if share):
        mode, users = _get_mode(module, node), list(node.users)
        if node.target is aten.softmax.int:
            with module.graph.inserting_after(node):
                dropped = module.graph.call_function(aten.dropout.default, (node, share, mode))
            for user in users:
                user.replace_input_with(node, dropped)
        else:
            with module.graph.inserting_before(node):
                share = module.graph.call_function(operator.mul, (mode, share))
            node.args, node.kwargs = (), bind_arguments(node) | {"dropout_p": share}


def follow_modes(module: GraphModule, model: Any, recorded: Recorder | None) -> None:
    """Each op follows the mode of the module that it is in, unless its flag is off in training."""
    flags = recorded.flags if recorded else None
    is_fixed_norm = aten._native_batch_norm_legit_no_training.default
    nodes = [
        node for node in module.graph.nodes if _find_flag(node) or node.target is is_fixed_norm
    ]
    if flags is None or len(flags) != len(nodes):
        flags = [True] * len(nodes)
    for node in (node for node, trains in zip(nodes, flags, strict=True) if trains):
        mode, given = _get_mode(module, node), bind_arguments(node)
        if given.get("momentum") == 0:  # A cumulative average has no momentum in eval mode.
            given["momentum"] = _DEFAULT_MOMENTUM
        if flag := _find_flag(node):
            node.args, node.kwargs = tuple((given | {flag: mode}).values()), {}
        else:
            *tensors, momentum, epsilon = given.values()
            node.target, node.args = _batch_norm, (*tensors, mode, momentum, epsilon, False)
    _follow_attentions(module, model, recorded.dropouts if recorded else [])
