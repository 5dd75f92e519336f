"""Converters for reductions, scans and sorting."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from qopt._builder import Builder
from qopt._converters import Converter, converts, with_in_place
from qopt._index_ops import gather
from qopt._scalars import Body, Loops, Scalar
from qopt._sizes import Dim, is_static
from qopt._values import Value

aten = torch.ops.aten
Axes = int | Sequence[int] | None


def _list_axes(input: Value, dim: Axes) -> list[int]:
    dims = [dim] if isinstance(dim, int) else dim or range(input.rank)
    return sorted(axis % input.rank for axis in dims) if input.rank else []


def _fold(
    b: Builder, input: Value, dim: Axes, initial: float, combine: Callable[..., Scalar]
) -> Value:
    def step(s: Body, x: Scalar, so_far: Scalar) -> Scalar:
        return combine(s, s.cast(x, b.dtype), so_far)

    return b.reshape(b.reduce([input], _list_axes(input, dim), initial, step, b.dtype), b.shape)


def _sum_converter(kind: str) -> Converter:
    def convert(
        b: Builder, input: Value, dim: Axes = None, keepdim: bool = False, **_: Any
    ) -> Value:
        if input.rank == 0:
            return b.promote(input)
        if not b.dtype.is_floating_point:
            return _fold(b, input, dim, 0, Body.either if b.dtype == torch.bool else Body.add)
        return b.op(kind, b.promote(input), axes=_list_axes(input, dim), keep_dims=bool(keepdim))

    return convert


converts(aten.mean)(_sum_converter("mean"))
converts(aten.sum)(_sum_converter("sum"))


@converts(aten.prod)
def _product(b: Builder, input: Value, dim: Axes = None, **_: Any) -> Value:
    return _fold(b, input, dim, 1, Body.mul)


@converts(aten.any)
def _any(b: Builder, input: Value, dim: Axes = None, **_: Any) -> Value:
    return b.promote(input) if dim in ([], ()) else _fold(b, input, dim, 0, Body.either)


@converts(aten.all)
def _all(b: Builder, input: Value, dim: Axes = None, **_: Any) -> Value:
    return b.promote(input) if dim in ([], ()) else _fold(b, input, dim, 1, Body.both)


def _at_least_zero(b: Builder, number: Any) -> Value:
    if is_static([number]):
        return b.filled(max(number, 0))

    def compute(s: Body) -> Scalar:
        return s.op("arith.maximumf", s.number(number, b.dtype), s.number(0, b.dtype))

    return b.generic([], compute, shape=(), is_helper=True)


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
    kept = [1 if axis in axes else size for axis, size in enumerate(input.shape)]
    mean = b.op("mean", input, shape=kept, is_helper=True, axes=axes, keep_dims=True)
    centred = b.op("sub", input, mean, shape=input.shape, is_helper=True)
    squares = b.op("mul", centred, centred, shape=input.shape, is_helper=True)
    total = b.op("sum", squares, shape=kept, is_helper=True, axes=axes, keep_dims=True)
    count = math.prod(input.shape[axis] for axis in axes) - (
        int(unbiased) if correction is None else correction
    )
    variance = b.op("div", b.reshape(total, b.shape), _at_least_zero(b, count))
    return [variance, b.reshape(mean, b.shape)] if len(b.shapes()) == 2 else variance


def _find_extreme(b: Builder, input: Value, axes: Sequence[int], largest: bool) -> Value:
    if input.dtype.is_floating_point:
        initial, op = (-math.inf, "maximumf") if largest else (math.inf, "minimumf")
    else:
        limits = torch.iinfo(torch.int8 if input.dtype == torch.bool else input.dtype)
        initial, op = (limits.min, "maxsi") if largest else (limits.max, "minsi")
        initial = not largest if input.dtype == torch.bool else initial
    return b.reduce([input], axes, initial, lambda s, x, y: s.op(f"arith.{op}", x, y), input.dtype)


def _find_place(b: Builder, input: Value, axis: int, extreme: Value) -> Value:
    """The first position that holds `extreme`. That is NaN if any element is."""

    def step(s: Body, x: Scalar, wanted: Scalar, first: Scalar) -> Scalar:
        matches = s.either(s.compare("eq", x, wanted), s.compare("ne", x, x))
        return s.op("arith.minsi", first, s.select(matches, s.position(axis), s.integer(2**62)))

    return b.reduce([input, extreme], [axis], 2**62, step, torch.int64)


def _extreme_converter(largest: bool, gives_value: bool, gives_place: bool) -> Converter:
    def convert(b: Builder, input: Value, dim: Axes = None, **_: Any) -> Value | list[Value]:
        if gives_place and (dim is None or input.rank == 0):
            input, dim = b.reshape(input, [math.prod(input.shape)]), 0
        axes = _list_axes(input, dim)
        extreme = _find_extreme(b, input, axes, largest)
        results = [extreme] if gives_value else []
        results += [_find_place(b, input, axes[0], extreme)] if gives_place else []
        results = [b.reshape(result, b.shape) for result in results]
        return results if len(results) > 1 else results[0]

    return convert


for _name, _largest in (("max", True), ("min", False)):
    _both = getattr(aten, _name)
    converts(getattr(aten, f"a{_name}"), _both.default)(_extreme_converter(_largest, True, False))
    converts(getattr(aten, f"arg{_name}"))(_extreme_converter(_largest, False, True))
    converts(_both.dim)(_extreme_converter(_largest, True, True))


def _with(place: Sequence[Scalar], dim: int, position: Scalar) -> list[Scalar]:
    return [*place[:dim], position, *place[dim + 1 :]]


def _scan_converter(combine: Callable[[Body, Scalar, Scalar], Scalar], neutral: int) -> Converter:
    def convert(b: Builder, input: Value, dim: int, **_: Any) -> Value:
        if input.rank == 0:
            return b.promote(input)
        dim %= input.rank

        def build(s: Loops) -> None:
            # PyTorch carries a float in 64 bits, and rounds only what it stores.
            dtype = torch.float64 if b.dtype.is_floating_point else b.dtype

            def step(index: Scalar, so_far: Scalar) -> Scalar:
                here = _with(row, dim, index)
                so_far = combine(s, so_far, s.cast(s.load(here), dtype))
                s.store(so_far, here)
                return so_far

            with s.over(*(1 if d == dim else n for d, n in enumerate(input.shape))) as row:
                s.scan(input.shape[dim], s.number(neutral, dtype), step)

        return b.update(b.promote(input), [], build)

    return convert


converts(*with_in_place("cumsum"))(_scan_converter(Body.add, 0))
converts(*with_in_place("cumprod"))(_scan_converter(Body.mul, 1))


@converts(aten.topk)
def _top(b: Builder, input: Value, dim: int, largest: bool, **_: Any) -> list[Value]:
    """Inserts each element into the sorted list of the best so far. Equal ones keep their order."""
    if input.rank == 0:
        return [input, b.filled(0, (), torch.int64)]
    dim %= input.rank
    count: Dim = b.shape[dim]

    def build(s: Loops) -> None:
        with s.over(*(1 if d == dim else n for d, n in enumerate(input.shape))) as row:  # noqa: SIM117
            with s.over(input.shape[dim]) as (new,):
                _insert(s, row, dim, new, count, largest)

    indices = b.update(b.filled(0, b.shape, torch.int64), [input], build)
    return [gather(b, input, dim, indices), indices]


def _insert(s: Loops, row: list[Scalar], dim: int, new: Scalar, count: Dim, largest: bool) -> None:
    zero, one = s.integer(0), s.integer(1)

    def beats(index: Scalar) -> Scalar:
        """NaN counts as the greatest."""
        x, y = (
            s.look_up(0, _with(row, dim, i)) for i in ((new, index) if largest else (index, new))
        )
        only_x_is_nan = s.both(s.compare("ne", x, x), s.compare("eq", y, y))
        return s.either(s.compare("gt", x, y), only_x_is_nan)

    last = s.op("arith.minsi", new, s.integer(count - 1))
    enters = s.either(s.compare("eq", last, new), beats(s.load(_with(row, dim, last))))
    with s.over(s.select(enters, s.add(last, one), zero)) as (step,):
        here = s.op("arith.subi", last, step)
        old, before = (s.load(_with(row, dim, i)) for i in (here, s.op("arith.subi", here, one)))
        is_free = s.either(s.compare("eq", step, zero), beats(old))
        moves = s.both(s.compare("gt", here, zero), beats(before))
        s.store(s.select(moves, before, s.select(is_free, new, old)), _with(row, dim, here))


@converts(aten.sort.default, aten.sort.stable)
def _sort(b: Builder, input: Value, dim: int, descending: bool, **_: Any) -> list[Value]:
    return _top(b, input, dim, descending)


@converts(aten.softmax, aten._softmax)
def _softmax(b: Builder, input: Value, dim: int, **_: Any) -> Value:
    rows = b.reshape(b.promote(input), b.shape or (1,))
    return b.reshape(b.op("softmax", rows, shape=rows.shape, axis=dim % rows.rank), b.shape)
