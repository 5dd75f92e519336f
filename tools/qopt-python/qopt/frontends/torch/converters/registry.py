"""The converter of each ATen op. To support another, add a function with `@converts`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch.fx import Node

from qopt.frontends.torch.values import Complex, Value

aten = torch.ops.aten

# A converter takes a builder and the op's arguments, by the names in the op's schema.
Converter = Callable[..., Value | Complex | list[Value]]
_CONVERTERS: dict[Any, Converter] = {}

_DROPOUTS = frozenset(
    getattr(aten, name + suffix)
    for name in ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
    for suffix in ("", "_")
)
# These return their input itself and leave it as it is, whatever their schemas say.
UNDECLARED_ALIASES = _DROPOUTS | {aten.detach_, aten.type_as}


# The converters that take uint8 as it is. Any other gets it as int32.
MOVE_BYTES: set[Converter] = set()
# The converters that get their constant arguments as tensors.
READ_CONSTANTS: set[Converter] = set()

_C = TypeVar("_C", bound=Converter)


def converts(*targets: Any) -> Callable[[_C], _C]:
    """Registers a converter for single overloads, or for all those of an op."""

    def register(converter: _C) -> _C:
        _CONVERTERS.update(dict.fromkeys(targets, converter))
        return converter

    return register


def moves_bytes(converter: _C) -> _C:
    MOVE_BYTES.add(converter)
    return converter


def reads_constants(converter: _C) -> _C:
    READ_CONSTANTS.add(converter)
    return converter


def with_in_place(*names: str) -> list[Any]:
    """The ATen ops of these names, and their in-place forms."""
    forms = (name + suffix for name in names for suffix in ("", "_"))
    return [getattr(aten, form) for form in forms if hasattr(aten, form)]


def has_out(target: Any) -> bool:
    is_op = isinstance(target, torch._ops.OpOverload)
    return is_op and any(parameter.is_out for parameter in target._schema.arguments)


def find_converter(target: Any) -> Converter | None:
    if has_out(target):
        return None
    packet = getattr(target, "overloadpacket", None)
    # The ops of a library that qopt does not import are registered by name.
    return _CONVERTERS.get(target) or _CONVERTERS.get(packet) or _CONVERTERS.get(str(packet))


def bind_arguments(node: Node) -> dict[str, Any]:
    """All the arguments of `node` by name, with `self` renamed to `input`."""
    return bind(node.target, node.args, node.kwargs)


def bind(target: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(target, torch._ops.OpOverload):
        return dict(zip(("input", "index"), args, strict=False))
    bound = {}
    for position, parameter in enumerate(target._schema.arguments):
        given = kwargs.get(parameter.name, parameter.default_value)
        name = "input" if parameter.name == "self" else parameter.name
        bound[name] = args[position] if position < len(args) else given
    return bound
