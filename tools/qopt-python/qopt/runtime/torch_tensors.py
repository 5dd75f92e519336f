"""PyTorch's tensors and classes, in the calls of a program that has imported it."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import torch
import torch.utils._pytree as pytree
from numpy.typing import NDArray

from qopt.runtime._native import Error
from qopt.runtime.arrays import KINDS, Arrays, overlap
from qopt.runtime.structures import LEAF, Structure, get_class_name

HALF_TYPES = (torch.float16, torch.bfloat16)
# On more elements PyTorch starts its threads, which hang in a forked process.
_SERIAL_ELEMENTS = 2**15


def _view_bits(tensor: torch.Tensor) -> NDArray[Any]:
    """NumPy has no bfloat16."""
    if tensor.requires_grad or tensor.is_neg() or type(tensor) is not torch.Tensor:
        tensor = tensor.detach().resolve_neg()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _convert(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """`tensor` is contiguous."""
    if tensor.dtype == dtype:
        return tensor
    result = torch.empty(tensor.shape, dtype=dtype)
    for to, part in zip(
        *(x.view(-1).split(_SERIAL_ELEMENTS) for x in (result, tensor)), strict=True
    ):
        to.copy_(part)
    return result


def to_array(tensor: torch.Tensor, widens: bool) -> NDArray[Any]:
    """In row-major order. With `widens`, floats of 16 bits get 32."""
    array = np.asarray(_view_bits(tensor), order="C")
    if widens and tensor.dtype in HALF_TYPES:
        return _convert(torch.from_numpy(array).view(tensor.dtype), torch.float32).numpy()
    return array


@cache
def describe_dtype(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def share_memory(first: Any, second: Any) -> bool:
    for x in (first, second):
        if type(getattr(x, "data", None)) is not torch.Tensor or x.layout != torch.strided:
            return False
    if not (first.is_cpu and second.is_cpu):
        return False
    try:
        return overlap(_view_bits(first), _view_bits(second))
    except TypeError:  # NumPy lacks the type, and so does qopt.
        return False


class Tensors(Arrays):
    noun = "a tensor"
    takes_classes = True

    def holds(self, given: Any) -> bool:
        return isinstance(given, torch.Tensor)

    def view_as_is(self, given: Any, dtype: str) -> NDArray[Any] | None:
        try:
            return super().view_as_is(given.numpy(), dtype) if type(given) is torch.Tensor else None
        except (RuntimeError, TypeError):  # It is sparse, or needs a gradient, or the like.
            return None

    def get_type(self, name: str, given: Any) -> str:
        is_wrapper = type(given).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        if given.layout != torch.strided or not given.is_cpu or given.is_nested or is_wrapper:
            raise Error(f"input '{name}' must be a dense tensor on the CPU")
        return describe_dtype(given.dtype)

    def view(self, given: Any) -> NDArray[Any]:
        return _view_bits(given)

    def to_array(self, given: Any, widens: bool) -> NDArray[Any]:
        return to_array(given, widens)

    def from_array(self, array: NDArray[Any], dtype: str) -> Any:
        return _convert(torch.from_numpy(array), getattr(torch, dtype))

    def overwrite(self, given: Any, array: NDArray[Any]) -> None:
        _view_bits(given)[...] = _view_bits(_convert(torch.from_numpy(array), given.dtype))
        torch.autograd.graph.increment_version(given)

    def load_classes(self, saved: str | None) -> Any:
        with suppress(NotImplementedError, KeyError):
            return saved and pytree.treespec_loads(saved)
        return None


TENSORS = KINDS[torch.Tensor] = Tensors()


def _find_keys(spec: Any) -> Sequence[Any] | None:
    keys = getattr(spec.context, "_fields", spec.context)
    if spec.type is dict:
        return list(keys)
    if isinstance(keys, list | tuple) and keys and isinstance(keys[0], list):
        keys = keys[0]  # A dataclass also lists the fields that are None.
    fits = isinstance(keys, list | tuple) and len(keys) == spec.num_children
    return keys if fits and all(isinstance(key, str | int) for key in keys) else None


def describe_structure(spec: Any) -> Structure:
    """`spec` is a `TreeSpec`."""
    if spec.is_leaf():
        return LEAF
    children, keys = list(map(describe_structure, spec.children())), _find_keys(spec)
    if keys is None:
        kind = "list" if spec.type is list else "tuple"
        return Structure(kind, children, name=get_class_name(spec.type))
    if hasattr(spec.context, "_fields"):
        return Structure("named tuple", children, keys, spec.context.__name__)
    fields = dataclasses.fields(spec.type) if dataclasses.is_dataclass(spec.type) else ()
    absent = [field.name for field in fields if field.name not in keys]
    return Structure("dict" if spec.type is dict else "record", children, keys, absent=absent)


def split_node(node: Any) -> tuple[Sequence[Any] | None, Sequence[Any]] | None:
    """The keys and the children of `node`, if PyTorch knows its class."""
    children, spec = pytree.tree_flatten(node, is_leaf=lambda other: other is not node)
    return None if spec.is_leaf() else (_find_keys(spec), children)


def dump_classes(spec: Any) -> str | None:
    """For `Tensors.load_classes`; None if PyTorch has no name for one of them."""
    with suppress(NotImplementedError, TypeError, RuntimeError):
        return pytree.treespec_dumps(spec)
    return None
