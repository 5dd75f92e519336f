"""Converters for reductions, scans and sorting."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from qopt.frontends.torch.converters.builder import Builder
from qopt.frontends.torch.converters.registry import Converter, converts, with_in_place
from qopt.frontends.torch.sizes import is_static
from qopt.frontends.torch.values import Value

aten = torch.ops.aten
Axes = int | Sequence[int] | None


def _list_axes(input: Value, dim: Axes) -> list[int]:
    dims = [dim] if isinstance(dim, int) else dim or range(input.rank)
    return sorted(axis % input.rank for axis in dims) if input.rank else []


def _keep_dims(input: Value, axes: Sequence[int]) -> list[Any]:
    return [1 if axis in axes else size for axis, size in enumerate(input.shape)]


def _fold(b: Builder, kind: str, input: Value, dim: Axes, identity: int) -> Value:
    axes = _list_axes(input, dim)
    shape = _keep_dims(input, axes)
    if kind in ("any", "all"):
        input = b.convert(input, torch.bool)
    if not axes:
        return b.promote(input)
    if 0 in input.shape:
        result = b.filled(identity, shape)
    elif kind in ("any", "all"):
        result = b.promote(b.primitive(kind, input, shape=shape, dtype=torch.bool, axes=axes))
    elif kind == "sum":
        result = b.op(kind, b.promote(input), shape=shape, axes=axes, keep_dims=True)
    else:
        result = b.primitive(kind, b.promote(input), shape=shape, axes=axes)
    return b.reshape(result, b.shape)


def _sum_converter(kind: str) -> Converter:
    def convert(
        b: Builder, input: Value, dim: Axes = None, keepdim: bool = False, **_: Any
    ) -> Value:
        if input.rank == 0:
            return b.promote(input)
        if not b.dtype.is_floating_point:
            return _fold(b, "any" if b.dtype == torch.bool else "sum", input, dim, 0)
        return b.op(kind, b.promote(input), axes=_list_axes(input, dim), keep_dims=bool(keepdim))

    return convert


converts(aten.mean)(_sum_converter("mean"))
converts(aten.sum)(_sum_converter("sum"))


@converts(aten.prod)
def _product(b: Builder, input: Value, dim: Axes = None, **_: Any) -> Value:
    return _fold(b, "prod", input, dim, 1)


def _as_truth(b: Builder, input: Value) -> Value:
    """Of uint8, PyTorch gives 0 or 1 in that type."""
    return b.promote(b.convert(input, torch.bool))


@converts(aten.any)
def _any(b: Builder, input: Value, dim: Axes = None, **_: Any) -> Value:
    return _as_truth(b, input) if dim in ([], ()) else _fold(b, "any", input, dim, 0)


@converts(aten.all)
def _all(b: Builder, input: Value, dim: Axes = None, **_: Any) -> Value:
    return _as_truth(b, input) if dim in ([], ()) else _fold(b, "all", input, dim, 1)


def _at_least_zero(b: Builder, number: Any) -> Value:
    if is_static([number]):
        return b.filled(max(number, 0))
    bounded = b.scalars.maximum(b.scalars.double(number), b.scalars.double(0))
    return b.primitive("fill", bounded, shape=(), is_helper=True)


@converts(aten.var.correction, aten.var.dim, aten.var.default, aten.var_mean)
def _variance(
    b: Builder,
    input: Value,
    dim: Axes = None,
    correction: float | None = None,
    unbiased: bool = True,
    **_: Any,
) -> Any:
    axes = _list_axes(input, dim)
    kept = _keep_dims(input, axes)
    mean = b.op("mean", input, shape=kept, is_helper=True, axes=axes, keep_dims=True)
    centred = b.op("sub", input, mean, shape=input.shape, is_helper=True)
    squares = b.op("mul", centred, centred, shape=input.shape, is_helper=True)
    total = b.op("sum", squares, shape=kept, is_helper=True, axes=axes, keep_dims=True)
    count = math.prod(input.shape[axis] for axis in axes) - (
        int(unbiased) if correction is None else correction
    )
    variance = b.op("div", b.reshape(total, b.shape), _at_least_zero(b, count))
    return [variance, b.reshape(mean, b.shape)] if len(b.shapes()) == 2 else variance


def _extreme_converter(name: str, gives_value: bool, gives_place: bool) -> Converter:
    def convert(b: Builder, input: Value, dim: Axes = None, **_: Any) -> Value | list[Value]:
        if (gives_place and dim is None) or input.rank == 0:
            input, dim = b.reshape(input, [math.prod(input.shape)]), 0
        axes = _list_axes(input, dim)
        shape, results = _keep_dims(input, axes), []
        if gives_value:
            results += [b.primitive(f"a{name}", input, shape=shape, dtype=input.dtype, axes=axes)]
        if gives_place:
            results += [
                b.primitive(f"arg{name}", input, shape=shape, dtype=torch.int64, axis=axes[0])
            ]
        results = [b.reshape(result, b.shape) for result in results]
        return results if len(results) > 1 else results[0]

    return convert


for _name in ("max", "min"):
    _both = getattr(aten, _name)
    converts(getattr(aten, f"a{_name}"), _both.default)(_extreme_converter(_name, True, False))
    converts(getattr(aten, f"arg{_name}"))(_extreme_converter(_name, False, True))
    converts(_both.dim)(_extreme_converter(_name, True, True))


def _scan_converter(kind: str) -> Converter:
    def convert(b: Builder, input: Value, dim: int, **_: Any) -> Value:
        if input.rank == 0 or 0 in input.shape:
            return b.promote(input)
        return b.primitive(kind, b.promote(input), axis=dim % input.rank)

    return convert


for _name in ("cumsum", "cumprod"):
    converts(*with_in_place(_name))(_scan_converter(_name))


@converts(aten.topk)
def _top(b: Builder, input: Value, dim: int, largest: bool, **_: Any) -> list[Value]:
    if input.rank == 0:
        return [input, b.filled(0, (), torch.int64)]
    axis = dim % input.rank
    places = b.primitive("argsort", input, dtype=torch.int64, axis=axis, descending=bool(largest))
    return [b.primitive("gather", input, places, axis=axis), places]


@converts(aten.sort.default, aten.sort.stable)
def _sort(b: Builder, input: Value, dim: int, descending: bool, **_: Any) -> list[Value]:
    return _top(b, input, dim, descending)


@converts(aten.softmax, aten._softmax)
def _softmax(b: Builder, input: Value, dim: int, **_: Any) -> Value:
    rows = b.reshape(b.promote(input), b.shape or (1,))
    return b.reshape(b.op("softmax", rows, shape=rows.shape, axis=dim % rows.rank), b.shape)
