"""Export fixes a model in eval mode. This lets its batch norms and dropouts train again."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
import torch.utils._pytree as pytree
from torch.fx import GraphModule, Node

from qopt._converters import bind_arguments
from qopt._export import restoring_attributes
from qopt._origins import get_module_path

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


class _FlagRecorder(torch.overrides.TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.flags: list[bool] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if "training" in (kwargs or {}):
            self.flags.append(bool(kwargs["training"]))
        return func(*args, **(kwargs or {}))


def find_training_flags(model: Any, inputs: tuple[Any, ...]) -> list[bool] | None:
    """The `training` argument of each call that has one, while the model trains."""
    if not isinstance(model, torch.nn.Module):
        return None
    buffers = {name: buffer.clone() for name, buffer in model.named_buffers()}
    inputs = pytree.tree_map_only(torch.Tensor, torch.clone, inputs)
    # The example may be too small to train on.
    with (
        suppress(Exception),
        in_mode(model, True),
        torch.no_grad(),
        torch.random.fork_rng(devices=[]),
    ):
        with restoring_attributes(model), _FlagRecorder() as recorder:
            torch.func.functional_call(model, buffers, inputs)
        return list(recorder.flags)
    return None


def _batch_norm(*arguments: Any) -> tuple[torch.Tensor]:
    return (torch.batch_norm(*arguments),)


def _find_flag(node: Node) -> str | None:
    given = bind_arguments(node) if isinstance(node.target, torch._ops.OpOverload) else {}
    return next(filter(given.__contains__, ("training", "train")), None)


def follow_modes(module: GraphModule, flags: list[bool] | None) -> None:
    """Each op follows the mode of the module that it is in, unless its flag is off in training."""
    is_fixed_norm = aten._native_batch_norm_legit_no_training.default
    nodes = [
        node for node in module.graph.nodes if _find_flag(node) or node.target is is_fixed_norm
    ]
    if flags is None or len(flags) != len(nodes):
        flags = [True] * len(nodes)
    for node in (node for node, trains in zip(nodes, flags, strict=True) if trains):
        target = f"{get_module_path(node)}.is_training".lstrip(".")
        module.add_submodule(target, _IsTraining())
        with module.graph.inserting_before(node):
            mode = module.graph.call_module(target)
        given = bind_arguments(node)
        if given.get("momentum") == 0:  # A cumulative average has no momentum in eval mode.
            given["momentum"] = _DEFAULT_MOMENTUM
        if flag := _find_flag(node):
            node.args, node.kwargs = tuple((given | {flag: mode}).values()), {}
        else:
            *tensors, momentum, epsilon = given.values()
            node.target, node.args = _batch_norm, (*tensors, mode, momentum, epsilon, False)
