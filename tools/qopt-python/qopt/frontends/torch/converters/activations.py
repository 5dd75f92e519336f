"""Converters for activations and arithmetic."""

import math
from typing import Any

import torch

from qopt.frontends.torch.converters.builder import Builder, Operand
from qopt.frontends.torch.converters.elementwise import division_converter
from qopt.frontends.torch.converters.registry import Converter, converts, with_in_place
from qopt.frontends.torch.sizes import Unsupported, broadcast, is_static
from qopt.frontends.torch.values import Value

aten = torch.ops.aten


def _unary_converter(kind: str) -> Converter:
    return lambda b, input: b.op(kind, b.promote(input))


for _kind in ("hardsigmoid", "hardswish", "rsqrt", "sigmoid", "silu", "tanh"):
    converts(*with_in_place(_kind))(_unary_converter(_kind))


@converts(*with_in_place("neg"))
def _neg(b: Builder, input: Value) -> Value:
    return b.op("neg", input) if b.dtype.is_floating_point else b.op("sub", b.filled(0), input)


@converts(*with_in_place("abs"))
def _abs(b: Builder, input: Value) -> Value:
    if b.dtype.is_floating_point:
        return b.op("abs", input)
    return b.op("maximum", input, b.op("sub", b.filled(0), input, is_helper=True))


@converts(*with_in_place("relu"))
def _relu(b: Builder, input: Value) -> Value:
    return b.op("relu", input) if b.dtype.is_floating_point else _clamp(b, input, 0, None)


@converts(*with_in_place("gelu"))
def _gelu(b: Builder, input: Value, approximate: str) -> Value:
    return b.op("gelu", input, approximate=approximate == "tanh")


@converts(*with_in_place("leaky_relu"))
def _leaky_relu(b: Builder, input: Value, negative_slope: float) -> Value:
    return b.op("leaky_relu", input, slope=float(negative_slope))


@converts(*with_in_place("elu"))
def _elu(b: Builder, input: Value, alpha: float, scale: float, input_scale: float) -> Value:
    if (scale, input_scale) != (1, 1):
        raise Unsupported("a scaled elu is not supported")
    return b.op("elu", input, alpha=float(alpha))


@converts(aten.hardtanh, aten.hardtanh_, aten.relu6, aten.relu6_)
def _hardtanh(b: Builder, input: Value, min_val: float = 0, max_val: float = 6, **_: Any) -> Value:
    input = b.promote(input)
    if b.dtype.is_floating_point and is_static([min_val, max_val]):
        return b.op("hardtanh", input, min=float(min_val), max=float(max_val))
    for kind, bound in (("maximum", min_val), ("minimum", max_val)):
        if bound not in (-math.inf, math.inf):
            if isinstance(bound, int) and not b.dtype.is_floating_point and b.dtype != torch.bool:
                bound = max(torch.iinfo(b.dtype).min, min(bound, torch.iinfo(b.dtype).max))
            input = b.op(kind, input, b.filled(bound))
    return input


@converts(aten.clamp.default, aten.clamp_.default, aten.clip.default, aten.clip_.default)
def _clamp(b: Builder, input: Value, min: float | None, max: float | None) -> Value:
    low, high = -math.inf if min is None else min, math.inf if max is None else max
    return _hardtanh(b, input, high if is_static([low, high]) and low > high else low, high)


@converts(aten.clamp.Tensor, aten.clamp_min.Tensor, aten.clamp_max.Tensor)
def _clamp_between_tensors(
    b: Builder, input: Value, min: Value | None = None, max: Value | None = None
) -> Value:
    input = b.promote(input)
    for kind, bound in (("maximum", min), ("minimum", max)):
        if bound:
            input = b.op(kind, input, b.promote(bound), shape=broadcast(input.shape, bound.shape))
    return input


@converts(aten.clamp_min.default, aten.clamp_min_.default)
def _clamp_min(b: Builder, input: Value, min: float) -> Value:
    return _clamp(b, input, min, None)


@converts(aten.clamp_max.default, aten.clamp_max_.default)
def _clamp_max(b: Builder, input: Value, max: float) -> Value:
    return _clamp(b, input, None, max)


def _binary_converter(kind: str, reverse: bool = False) -> Converter:
    def convert(
        b: Builder,
        input: Operand,
        other: Operand,
        alpha: float = 1,
        rounding_mode: str | None = None,
    ) -> Any:
        if rounding_mode is not None:
            return division_converter(rounding_mode == "floor", False)(b, input, other)
        lhs, rhs = (other, input) if reverse else (input, other)
        if not isinstance(rhs, Value):
            rhs = b.filled(rhs * alpha)
        elif alpha != 1:
            rhs = b.scale(b.promote(rhs), alpha)
        is_or = kind == "add" and b.dtype == torch.bool
        return b.op("maximum" if is_or else kind, b.promote(lhs), b.promote(rhs))

    return convert


for _kind in ("add", "sub", "mul", "div", "maximum", "minimum"):
    converts(*with_in_place(_kind))(_binary_converter(_kind))
converts(aten.rsub)(_binary_converter("sub", reverse=True))
converts(aten.max.other)(_binary_converter("maximum"))
converts(aten.min.other)(_binary_converter("minimum"))


@converts(*with_in_place("square", "pow"))
def _power(b: Builder, input: Operand, exponent: Operand = 2) -> Value:
    if exponent in (1, 2, 3, 4):
        result = base = b.promote(input)
        for remaining in reversed(range(round(exponent) - 1)):
            result = b.op("mul", result, base, is_helper=remaining > 0)
        return result
    if exponent == -0.5:
        return b.op("rsqrt", b.promote(input))
    if exponent == 0.5:
        return b.primitive("sqrt", b.promote(input))
    return b.primitive("pow", b.promote(input), b.promote(exponent))
