"""Converters for ops on complex tensors, which the graph holds as two real ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.utils._pytree as pytree

from qopt.frontends.torch.converters.builder import Builder
from qopt.frontends.torch.converters.registry import Converter, converts, find_converter
from qopt.frontends.torch.sizes import Unsupported, broadcast
from qopt.frontends.torch.values import Complex, Value

aten = torch.ops.aten
prims = torch.ops.prims

_CONVERTERS: dict[Any, Converter] = {}
# These act on each part alone. The names are those of the arguments that have both.
_LINEAR = {
    getattr(aten, name): operands
    for operands, names in {
        ("input",): (
            "view reshape _unsafe_view flatten unflatten squeeze unsqueeze permute transpose t "
            "expand slice narrow select index index_select flip roll repeat unfold neg sum mean "
            "alias clone contiguous detach to _to_copy type_as split split_with_sizes chunk unbind"
        ),
        ("input", "other"): "add sub where",
        ("input", "src"): "copy slice_scatter select_scatter",
        ("tensors",): "cat stack",
        ("input", "value"): "pad constant_pad_nd",
        ("fill_value",): "zeros new_zeros zeros_like full",
    }.items()
    for name in names.split()
} | {prims.convert_element_type: ("a",)}
_BILINEAR = {aten.mul, aten.matmul, aten.mm, aten.bmm}


def converts_complex(*targets: Any) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        _CONVERTERS.update(dict.fromkeys(targets, converter))
        return converts(*(x for x in targets if not find_converter(x)))(converter)

    return register


def _split(x: Any) -> tuple[Any, Any]:
    """The imaginary part of a real tensor or number is None."""
    return (x.real, x.imag) if isinstance(x, Complex | complex) else (x, None)


def _map_parts(b: Builder, convert: Converter, arguments: dict[str, Any], names: Any) -> Any:
    def pick(part: int) -> dict[str, Any]:
        def get(x: Any) -> Any:
            if (found := _split(x)[part]) is not None or x is None:
                return found
            return b.filled(0, x.shape) if isinstance(x, Value) else 0

        return {k: pytree.tree_map(get, x) if k in names else x for k, x in arguments.items()}

    return pytree.tree_map(Complex, convert(b, **pick(0)), convert(b, **pick(1)))


def multiply(b: Builder, x: Any, y: Any, product: Callable[..., Any] | None = None) -> Complex:
    """One of the factors at least is complex. The `product` of parts is elementwise by default."""
    product = product or partial(b.combine, "mul")
    (p, q), (r, s) = _split(x), _split(y)
    if q is None:
        return Complex(product(p, r), product(p, s))
    if s is None:
        return Complex(product(p, r), product(q, r))
    real = b.combine("sub", product(p, r), product(q, s))
    return Complex(real, b.combine("add", product(p, s), product(q, r)))


def convert_complex(b: Builder, target: Any, arguments: dict[str, Any], is_complex: bool) -> Any:
    """Some argument is complex, or else the result `is_complex`. `b` is for one part of that."""
    packet, convert = getattr(target, "overloadpacket", None), find_converter(target)
    assert convert is not None
    if packet in _CONVERTERS:
        return _CONVERTERS[packet](b, **arguments)
    if packet is None:
        return convert(b, **arguments)
    if packet in _LINEAR and not isinstance(arguments.get("alpha"), complex):
        result = _map_parts(b, convert, arguments, _LINEAR[packet])
        if is_complex or b.dtype != torch.bool:
            return result if is_complex else result.real
    if packet in _BILINEAR:
        (first, x), (second, y) = arguments.items()
        return multiply(b, x, y, lambda p, q: convert(b, **{first: p, second: q}))
    raise Unsupported("it is not supported for complex numbers")


@converts_complex(aten.complex)
def _complex(b: Builder, real: Value, imag: Value) -> Complex:
    return Complex(*(b.op("expand", x, is_helper=True) for x in (real, imag)))


@converts_complex(aten.polar)
def _polar(b: Builder, abs: Value, angle: Value) -> Complex:
    parts = (b.primitive(kind, angle, shape=angle.shape) for kind in ("cos", "sin"))
    return multiply(b, abs, Complex(*parts))


@converts_complex(aten.exp)
def _exp(b: Builder, input: Complex) -> Any:
    return _polar(b, b.primitive("exp", input.real), input.imag)


@converts_complex(aten.real)
def _real(b: Builder, input: Value | Complex) -> Any:
    return _split(input)[0]


@converts_complex(aten.imag)
def _imag(b: Builder, input: Complex) -> Value:
    return input.imag


@converts_complex(aten.conj, aten._conj, aten.conj_physical, aten._conj_physical)
def _conjugate(b: Builder, input: Value | Complex) -> Value | Complex:
    if isinstance(input, Value):
        return input
    return Complex(input.real, b.op("neg", input.imag, shape=input.imag.shape))


@converts_complex(aten.resolve_conj, aten.resolve_neg)
def _resolve(b: Builder, input: Value | Complex) -> Value | Complex:
    return input


@converts_complex(aten.view_as_real)
def _view_as_real(b: Builder, input: Complex) -> Value:
    parts = (b.reshape(x, (*x.shape, 1)) for x in (input.real, input.imag))
    return b.op("cat", *parts, axis=input.real.rank)


@converts_complex(aten.view_as_complex)
def _view_as_complex(b: Builder, input: Value) -> Complex:
    return Complex(*(b.reshape(b.slice(input, -1, part, 1), b.shape) for part in (0, 1)))


def _square_magnitude(b: Builder, z: Complex) -> Value:
    return b.combine("add", b.combine("mul", z.real, z.real), b.combine("mul", z.imag, z.imag))


@converts_complex(aten.abs)
def _abs(b: Builder, input: Complex) -> Value:
    return b.primitive("sqrt", _square_magnitude(b, input))


@converts_complex(aten.angle)
def _angle(b: Builder, input: Value | Complex) -> Value:
    if isinstance(input, Complex):
        return b.primitive("atan2", input.imag, input.real)
    # Adding 0 turns -0, whose angle is 0, into +0.
    return b.primitive("atan2", b.filled(0), b.combine("add", b.promote(input), b.filled(0)))


@converts_complex(aten.div)
def _divide(b: Builder, input: Any, other: Any) -> Complex:
    def promote(x: Any) -> Any:
        return Complex(*map(b.promote, _split(x))) if _split(x)[1] is not None else b.promote(x)

    input, other = promote(input), promote(other)
    if isinstance(other, Complex):
        input = multiply(b, input, Complex(other.real, b.scale(other.imag, -1)))
        other = _square_magnitude(b, other)
    shape = broadcast(input.real.shape, other.shape)
    return Complex(*(b.op("div", x, other, shape=shape) for x in (input.real, input.imag)))
