"""Watches PyTorch run a model: what it reads and writes, and how much rounding matters."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import torch
import torch.utils._pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from qopt.frontends.torch.decompositions import tensors  # noqa: F401
from qopt.frontends.torch.decompositions.registry import DECOMPOSITIONS
from qopt.frontends.torch.source.snapshot import get_geometry, get_storage_id

aten = torch.ops.aten
_UNINITIALIZED = {aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided}
# A greater magnitude is that of a mask, and says nothing about the values beside it.
_MASK = 1e8
# PyTorch leaves open which of several equal elements these find.
_RANKS = {aten.kthvalue.default, aten.median.dim, aten.nanmedian.dim}
# These come so close to a whole number that rounding decides whether they reach it.
_SATURATING = {
    getattr(aten, name + suffix)
    for name in ("elu", "erf", "expm1", "gelu", "sigmoid", "silu", "tanh")
    for suffix in ("", "_")
}
_NUMBERS = {bool, int, float, type(None)}


def list_tensors(tree: Any) -> list[torch.Tensor]:
    """It runs for each op, so the usual cases go before PyTorch's slower search."""
    if isinstance(tree, torch.Tensor):
        return [tree]
    if type(tree) in (tuple, list):
        return [x for item in tree if type(item) not in _NUMBERS for x in list_tensors(item)]
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def find_typical_magnitude(x: torch.Tensor) -> float:
    magnitudes = x.abs().double().nan_to_num(_MASK).flatten()
    magnitudes = magnitudes[magnitudes < _MASK]
    return float(magnitudes.square().mean().sqrt()) if magnitudes.numel() else 0.0


@cache
def _list_arguments(op: Any) -> dict[str, bool]:
    """Whether the op declares a write to each. Empty if it surely writes to none."""
    schema = getattr(op, "_schema", None)
    if schema is None or not (schema.is_mutable or "batch_norm" in schema.name):
        return {}
    return {x.name: bool(x.alias_info and x.alias_info.is_write) for x in schema.arguments}


def _find_written(op: Any, args: Any, kwargs: Any) -> list[torch.Tensor]:
    arguments = _list_arguments(op)
    given = dict(zip(arguments, args, strict=False)) | kwargs
    # A batch norm that trains does not declare that it writes to its statistics.
    return list_tensors(
        [
            given.get(name)
            for name, is_written in arguments.items()
            if is_written or (given.get("training") and name.startswith("running_"))
        ]
    )


def _top(x: torch.Tensor, k: int, dim: int = -1, largest: bool = True, *_: Any) -> Any:
    """PyTorch leaves open in which order equal elements come, and qopt keeps theirs."""
    ordered = x.sort(dim=dim, descending=largest, stable=True)
    return tuple(part.narrow(dim, 0, k).contiguous() for part in ordered)


class Watcher(TorchDispatchMode):
    """Tensors are known by their storage. `undo` takes back the writes to older ones.

    With `noise`, each float that follows from an input is off by about that share.
    """

    supports_higher_order_operators = True

    def __init__(self, noise: float = 0, seed: int = 0) -> None:
        super().__init__()
        self.read: set[int] = set()
        self.written: set[int] = set()
        self.from_inputs: set[int] = set()
        self._made: set[int] = set()
        self._journal: dict[tuple[Any, ...], tuple[torch.Tensor, torch.Tensor]] = {}
        self._noise, self._generator = noise, torch.Generator().manual_seed(seed)

    def begin_call(self, inputs: Iterable[torch.Tensor]) -> None:
        """The inputs are copies, whose changes need not be undone."""
        self.read, self.written = set(), set()
        storages = set(map(get_storage_id, inputs))
        self._made |= storages
        self.from_inputs |= storages

    def is_new(self, tensor: torch.Tensor) -> bool:
        return get_storage_id(tensor) in self._made

    def list_written_before(self) -> list[torch.Tensor]:
        """The tensors that were there before the first call, and have been written to."""
        return [tensor for tensor, _ in self._journal.values()]

    def undo(self) -> None:
        while self._journal:
            tensor, elements = self._journal.popitem()[1]
            with torch.inference_mode(tensor.is_inference()):
                tensor.copy_(elements)

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        written = _find_written(op, args, kwargs)
        for tensor in written:
            self.written.add(get_storage_id(tensor))
            if not self.is_new(tensor) and get_geometry(tensor) not in self._journal:
                self._journal[get_geometry(tensor)] = tensor.data, tensor.clone()
        given = set(map(get_storage_id, list_tensors((*args, *kwargs.values()))))
        self.read |= given
        from_inputs = not self.from_inputs.isdisjoint(given)

        result = op(*args, **kwargs)
        if op is aten.topk.default and args[0].dim():
            result = _top(*args)
        elif op is aten.sort.default or op is aten.sort.stable:
            order = dict(zip(("dim", "descending"), args[1:], strict=False))
            result = aten.sort.stable(args[0], **order | kwargs | {"stable": True})
        elif op in _RANKS:
            result = result[0], DECOMPOSITIONS[op](*args, **kwargs)[1]
        is_new = op is aten.lift_fresh.default
        for tensor in list_tensors(result):
            storage = get_storage_id(tensor)
            if is_new or storage not in given:
                self._made.add(storage)
                self.from_inputs.discard(storage)
                if getattr(op, "overloadpacket", None) in _UNINITIALIZED:
                    tensor.zero_()
            elif not written:
                continue  # It is a view.
            if from_inputs:
                self.from_inputs.add(storage)
                self._disturb(tensor, getattr(op, "overloadpacket", None) in _SATURATING)
        return result

    def _disturb(self, x: torch.Tensor, saturates: bool) -> None:
        if not self._noise or not x.is_floating_point() or x.layout != torch.strided:
            return
        share = max(self._noise, torch.finfo(x.dtype).eps)
        # The error of a sum follows its terms, and that of an activation has a floor.
        errors = share * (x.abs().float() + find_typical_magnitude(x)) + 1e-7
        errors *= torch.randn(x.shape, generator=self._generator)
        # Whole numbers, such as those of masks and counts, come out exact.
        x.copy_(x + errors if saturates else torch.where(x == x.round(), x, x + errors))
