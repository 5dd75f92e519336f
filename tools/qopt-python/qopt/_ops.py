"""The `nn` ops for each ATen op. To support another, add a function with `@converts`."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Node

from qopt._builder import Attribute, Builder, Value
from qopt._native import Error

aten = torch.ops.aten

# A converter takes a builder and the op's arguments, by the names in the op's schema.
Converter = Callable[..., Value]
_CONVERTERS: dict[Any, Converter] = {}

_DROPOUTS = frozenset(
    getattr(aten, name + suffix)
    for name in ("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
    for suffix in ("", "_")
)
# These return their input itself and leave it as it is, whatever their schemas say.
UNDECLARED_ALIASES = _DROPOUTS | {aten.detach_, aten.type_as}


def converts(*targets: Any) -> Callable[[Converter], Converter]:
    """Registers a converter for single overloads, or for all those of an op."""

    def register(converter: Converter) -> Converter:
        _CONVERTERS.update(dict.fromkeys(targets, converter))
        return converter

    return register


def find_converter(target: Any) -> Converter | None:
    return _CONVERTERS.get(target) or _CONVERTERS.get(getattr(target, "overloadpacket", None))


def bind_arguments(node: Node) -> dict[str, Any]:
    """All the arguments of `node` by name, with `self` renamed to `input`."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return dict(zip(("input", "index"), node.args, strict=False))
    bound = {}
    for position, parameter in enumerate(node.target._schema.arguments):
        given = node.kwargs.get(parameter.name, parameter.default_value)
        name = "input" if parameter.name == "self" else parameter.name
        bound[name] = node.args[position] if position < len(node.args) else given
    return bound


# Convolutions and pools


def _per_dimension(values: int | Sequence[int], rank: int) -> list[int]:
    values = [values] if isinstance(values, int) else list(values)
    return values * rank if len(values) == 1 else values


def _batched(
    b: Builder, kind: str, rank: int, input: Value, *others: Value | None, **attributes: Any
) -> Value:
    """Emits an op on `rank` spatial dimensions, whose input PyTorch also takes without a batch."""
    if input.rank == rank + 2:
        return b.op(kind, input, *others, **attributes)
    input = b.op("reshape", input, shape=(1, *input.shape), is_helper=True)
    result = b.op(kind, input, *others, shape=(1, *b.shape), **attributes)
    return b.op("reshape", result, is_helper=True)


@converts(aten.conv1d, aten.conv2d, aten.conv3d, aten.convolution)
def _conv(
    b: Builder,
    input: Value,
    weight: Value,
    bias: Value | None,
    stride: list[int],
    padding: list[int] | str,
    dilation: list[int],
    groups: int,
    transposed: bool = False,
    **_: Any,
) -> Value:
    if transposed:
        raise Error("transposed convolutions are not supported")
    rank = weight.rank - 2
    dilations = _per_dimension(dilation, rank)
    if isinstance(padding, str):
        gaps = [d * (size - 1) for d, size in zip(dilations, weight.shape[2:], strict=True)]
        totals = gaps if padding == "same" else [0] * rank
    else:
        totals = [2 * size for size in _per_dimension(padding, rank)]
    attributes: dict[str, Attribute] = {
        "strides": _per_dimension(stride, rank),
        "dilations": dilations,
        "pad_begin": [total // 2 for total in totals],
        "pad_end": [total - total // 2 for total in totals],
        "groups": groups,
    }
    return _batched(b, "conv", rank, input, weight, bias, **attributes)


def _pool_converter(kind: str, rank: int) -> Converter:
    def convert(b: Builder, input: Value, **given: Any) -> Value:
        if given.get("divisor_override") is not None:
            raise Error("divisor_override is not supported")
        attributes: dict[str, Attribute] = {}
        if "kernel_size" in given:
            attributes = {
                "kernel": _per_dimension(given["kernel_size"], rank),
                "strides": _per_dimension(given["stride"] or given["kernel_size"], rank),
                "padding": _per_dimension(given["padding"], rank),
                "ceil_mode": bool(given["ceil_mode"]),
                "count_include_pad": bool(given.get("count_include_pad")),
            }
        if "dilation" in given:
            attributes["dilations"] = _per_dimension(given["dilation"], rank)
        return _batched(b, kind, rank, input, **attributes)

    return convert


for _rank in (1, 2, 3):
    for _kind in ("max_pool", "avg_pool", "adaptive_avg_pool"):
        converts(getattr(aten, f"{_kind}{_rank}d"))(_pool_converter(_kind, _rank))
    converts(getattr(aten, f"max_pool{_rank}d_with_indices"))(_pool_converter("max_pool", _rank))
converts(aten._adaptive_avg_pool2d)(_pool_converter("adaptive_avg_pool", 2))


@converts(aten.mean)
def _mean(
    b: Builder, input: Value, dim: list[int] | None = None, keepdim: bool = False, **_: Any
) -> Value:
    if input.rank == 0:
        return _identity(b, input)
    axes = sorted(axis % input.rank for axis in dim or range(input.rank))
    return b.op("mean", input, axes=axes, keep_dims=bool(keepdim))


# Other layers


@converts(aten.linear)
def _linear(b: Builder, input: Value, weight: Value, bias: Value | None, **_: Any) -> Value:
    return b.op("linear", input, weight, bias)


@converts(aten.batch_norm, aten._native_batch_norm_legit_no_training)
def _batch_norm(
    b: Builder,
    input: Value,
    weight: Value | None,
    bias: Value | None,
    running_mean: Value | None,
    running_var: Value | None,
    eps: float,
    **_: Any,
) -> Value:
    if running_mean is None:
        raise Error("a batch norm without running statistics is not supported")
    weight = weight or b.filled(1, running_mean.shape)
    bias = bias or b.filled(0, running_mean.shape)
    return b.op("batch_norm", input, running_mean, running_var, weight, bias, epsilon=float(eps))


# Elementwise ops


@converts(aten.relu, aten.relu_)
def _relu(b: Builder, input: Value, **_: Any) -> Value:
    return b.op("relu", input)


@converts(aten.hardtanh, aten.hardtanh_, aten.relu6, aten.relu6_)
def _hardtanh(b: Builder, input: Value, min_val: float = 0, max_val: float = 6, **_: Any) -> Value:
    return b.op("hardtanh", input, min=float(min_val), max=float(max_val))


@converts(aten.clamp.default, aten.clamp_.default, aten.clip.default, aten.clip_.default)
def _clamp(b: Builder, input: Value, min: float | None, max: float | None) -> Value:
    low, high = -math.inf if min is None else min, math.inf if max is None else max
    return _hardtanh(b, input, low if low <= high else high, high)


def _binary_converter(kind: str, reverse: bool = False) -> Converter:
    def convert(
        b: Builder, input: Value | float, other: Value | float, alpha: float = 1, **_: Any
    ) -> Value:
        lhs, rhs = (other, input) if reverse else (input, other)
        if not isinstance(rhs, Value):
            rhs = b.filled(rhs * alpha)
        elif alpha != 1:
            rhs = b.op("mul", rhs, b.filled(alpha), shape=rhs.shape, is_helper=True)
        return b.op(kind, lhs if isinstance(lhs, Value) else b.filled(lhs), rhs)

    return convert


for _kind in ("add", "sub", "mul"):
    converts(getattr(aten, _kind), getattr(aten, _kind + "_"))(_binary_converter(_kind))
converts(aten.rsub)(_binary_converter("sub", reverse=True))


# Data movement


@converts(aten.view.default, aten.view_as, aten._unsafe_view, aten.reshape, aten.reshape_as)
@converts(
    aten.flatten, aten.unflatten, aten.squeeze, aten.squeeze_, aten.unsqueeze, aten.unsqueeze_
)
def _reshape(b: Builder, input: Value, **_: Any) -> Value:
    return b.op("reshape", input)


@converts(aten.permute)
def _permute(b: Builder, input: Value, dims: list[int]) -> Value:
    if input.rank < 2:
        return input
    return b.op("permute", input, permutation=[dim % input.rank for dim in dims])


@converts(aten.numpy_T)
def _reverse_dimensions(b: Builder, input: Value) -> Value:
    return _permute(b, input, list(reversed(range(input.rank))))


@converts(aten.transpose, aten.transpose_, aten.t, aten.t_)
def _transpose(b: Builder, input: Value, dim0: int = 0, dim1: int = -1) -> Value:
    dims = list(range(max(input.rank, 1)))
    dims[dim0], dims[dim1] = dims[dim1], dims[dim0]
    return _permute(b, input, dims)


@converts(aten.alias, aten.clone, aten.contiguous, aten.detach, *UNDECLARED_ALIASES)
@converts(aten.lift_fresh_copy, aten.to, aten._to_copy)
def _identity(b: Builder, input: Value, **_: Any) -> Value:
    if input.dtype != b.dtype:
        raise Error("changing a tensor's type is not supported")
    return input


@converts(operator.getitem)
def _getitem(b: Builder, input: Value, index: int) -> Value:
    """The converter of an op with several results gives only the first."""
    if index != 0:
        raise Error(f"result {index} of the op before it is not supported")
    return input
