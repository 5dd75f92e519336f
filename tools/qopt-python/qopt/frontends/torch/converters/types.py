"""Lets converters take the types that the graph cannot compute in: uint8 and complex numbers."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
import torch.utils._pytree as pytree

from qopt.frontends.torch.converters.builder import Builder
from qopt.frontends.torch.converters.complex import convert_complex
from qopt.frontends.torch.converters.registry import MOVE_BYTES, find_converter
from qopt.frontends.torch.sizes import Like
from qopt.frontends.torch.values import Complex, Value


def as_value(tensor: torch.Tensor, add: Callable[[torch.Tensor], Value]) -> Value | Complex:
    if not tensor.is_complex():
        return add(tensor)
    plain = tensor.resolve_conj()
    return Complex(add(plain.real), add(plain.imag))


def get_computed_types(target: Any, results: Sequence[Any]) -> list[Any]:
    """The results as the converter is to make them."""
    types = {torch.complex64: torch.float32}
    if find_converter(target) not in MOVE_BYTES:
        types[torch.uint8] = torch.int32
    return [
        replace(x, dtype=types.get(x.dtype, x.dtype)) if isinstance(x, Like) else x for x in results
    ]


def _is_bytes(x: Any) -> bool:
    return isinstance(x, Value | Like) and x.dtype == torch.uint8


def _widen(b: Builder, arguments: dict[str, Any]) -> dict[str, Any]:
    # As an index, uint8 is a mask.
    wide = {
        name: pytree.tree_map_only(_is_bytes, lambda x: b.convert(x, torch.int32), given)
        for name, given in arguments.items()
        if name != "indices"
    }
    # PyTorch turns a number into the type of the tensor beside it.
    is_exact = _is_bytes(arguments.get("input")) and not b.dtype.is_floating_point
    if is_exact and type(wide.get("other")) is int:
        wide["other"] %= 256
    return arguments | wide


def convert(b: Builder, target: Any, arguments: dict[str, Any], results: Sequence[Any]) -> Any:
    """Calls the converter of `target`, whose `results` have PyTorch's types."""
    converter, leaves = find_converter(target), pytree.tree_leaves(arguments)
    assert converter is not None
    is_complex = results[0].dtype.is_complex
    if is_complex or any(isinstance(leaf, Complex) for leaf in leaves):
        return convert_complex(b, target, arguments, is_complex)
    if converter in MOVE_BYTES or not any(map(_is_bytes, (*leaves, *results))):
        return converter(b, **arguments)

    def narrow(value: Any, like: Like) -> Any:
        return b.convert(value, torch.uint8) if _is_bytes(like) else value

    made = converter(b, **_widen(b, arguments))
    return list(map(narrow, made, results)) if isinstance(made, list) else narrow(made, results[0])
