"""Converters for Fourier transforms, as products with matrices that stay in float."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from qopt.frontends.torch.converters.builder import Builder
from qopt.frontends.torch.converters.complex import converts_complex, multiply
from qopt.frontends.torch.values import Complex, Value
from qopt.runtime import Error

prims = torch.ops.prims

# Up to this length, one large GEMM is faster than two small ones and their transposes.
_MAX_DIRECT = 512
_MAX_PRIME = 4096

Signal = Value | Complex


def _map(apply: Callable[[Value], Value], x: Any) -> Any:
    return Complex(apply(x.real), apply(x.imag)) if isinstance(x, Complex) else apply(x)


def _get_shape(x: Signal) -> tuple[Any, ...]:
    return (x.real if isinstance(x, Complex) else x).shape


def _make_roots(b: Builder, rows: int, columns: int, length: int, sign: int) -> Complex:
    turns = torch.arange(rows)[:, None] * torch.arange(columns) % length
    angles = turns.double() * (sign * 2 * math.pi / length)
    # The quarter turns are exact, so that a part that should be 0 is.
    parts = (x.where(x.abs() > 1e-12, 0).float() for x in (angles.cos(), angles.sin()))
    return Complex(*map(b.constant, parts))


def _transform_rows(b: Builder, x: Signal, sign: int, kept: int) -> Complex:
    """The first `kept` frequencies of each row, by the method of Cooley and Tukey."""
    rows, length = _get_shape(x)
    first = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)
    if length <= _MAX_DIRECT or first == 1:
        if length > _MAX_PRIME:
            raise Error(f"a length with a prime factor above {_MAX_PRIME} is not supported; pad it")
        product = partial(b.op, "matmul", shape=(rows, kept), exact=True)
        return multiply(b, x, _make_roots(b, length, kept, length, sign), product)

    def transpose(z: Any, old: tuple[int, int], shape: Sequence[Any]) -> Any:
        return _map(lambda p: b.reshape(b.permute(b.reshape(p, (rows, *old)), [0, 2, 1]), shape), z)

    second = length // first
    z = _transform_rows(b, transpose(x, (first, second), (rows * second, first)), sign, first)
    z = _map(lambda part: b.reshape(part, (rows, second, first)), z)
    z = multiply(b, z, _make_roots(b, second, first, length, sign))
    z = _transform_rows(b, transpose(z, (second, first), (rows * first, second)), sign, second)
    z = transpose(z, (first, second), (rows, length))
    return Complex(b.slice(z.real, 1, 0, kept), b.slice(z.imag, 1, 0, kept))


def _transform(b: Builder, x: Signal, dim: int, sign: int, kept: int | None = None) -> Any:
    shape = _get_shape(x)
    if not isinstance(shape[dim], int):
        raise Error("its length must be fixed; only the other sizes may be dynamic")
    order = [*(i for i in range(len(shape)) if i != dim % len(shape)), dim % len(shape)]
    batch, kept = [shape[i] for i in order[:-1]], kept or shape[dim]
    rows = _map(lambda part: b.reshape(b.permute(part, order), (math.prod(batch), shape[dim])), x)
    back = sorted(range(len(order)), key=order.__getitem__)
    result = _transform_rows(b, rows, sign, kept)
    return _map(lambda part: b.permute(b.reshape(part, (*batch, kept)), back), result)


@converts_complex(prims.fft_c2c)
def _complex_to_complex(b: Builder, input: Any, dim: list[int], forward: bool) -> Any:
    for axis in dim:
        input = _transform(b, input, axis, -1 if forward else 1)
    return input


@converts_complex(prims.fft_r2c)
def _real_to_complex(b: Builder, input: Value, dim: list[int], **_: Any) -> Any:
    half = _transform(b, input, dim[-1], -1, b.shape[dim[-1]])
    return _complex_to_complex(b, half, dim[:-1], forward=True)


@converts_complex(prims.fft_c2r)
def _complex_to_real(b: Builder, input: Complex, dim: list[int], last_dim_size: int) -> Any:
    half = _complex_to_complex(b, input, dim[:-1], forward=False)
    # The frequencies that are left out are the conjugates of those below the middle.
    axis, places = dim[-1] % len(b.shape), torch.arange(last_dim_size)
    sources = b.constant(places.minimum(last_dim_size - places))
    whole = _map(lambda part: b.primitive("index", part, sources, axes=[axis]), half)
    signs = (last_dim_size - 2 * places).sign().float().view(-1, *[1] * (len(b.shape) - 1 - axis))
    whole = Complex(whole.real, b.combine("mul", whole.imag, b.constant(signs)))
    return _transform(b, whole, axis, 1).real
