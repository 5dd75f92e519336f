"""Converters for convolutions, pools and resizing."""

import re
from collections.abc import Sequence
from typing import Any

import sympy
import torch
from torch.fx import Node

from qopt.frontends.torch.converters.builder import Attribute, Builder
from qopt.frontends.torch.converters.registry import Converter, converts
from qopt.frontends.torch.sizes import Dim, Size, Symbols, Unsupported
from qopt.frontends.torch.values import Value

aten = torch.ops.aten


def _per_dimension(values: int | Sequence[int], rank: int) -> list[int]:
    values = [values] if isinstance(values, int) else list(values)
    return values * rank if len(values) == 1 else values


def _batched(
    b: Builder, kind: str, rank: int, input: Value, *others: Value | None, **attributes: Any
) -> Value:
    """Emits an op on `rank` spatial dimensions, whose input PyTorch also takes without a batch."""
    if input.rank == rank + 2:
        return b.op(kind, input, *others, **attributes)
    input = b.reshape(input, (1, *input.shape))
    return b.reshape(b.op(kind, input, *others, shape=(1, *b.shape), **attributes), b.shape)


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
    output_padding: Sequence[int] = (0,),
) -> Value:
    rank = weight.rank - 2
    dilations = _per_dimension(dilation, rank)
    if isinstance(padding, str):
        gaps = [d * (size - 1) for d, size in zip(dilations, weight.shape[2:], strict=True)]
        totals = gaps if padding == "same" else [0] * rank
    else:
        totals = [2 * size for size in _per_dimension(padding, rank)]
    extras = _per_dimension(output_padding if transposed else 0, rank)
    attributes: dict[str, Attribute] = {
        "strides": _per_dimension(stride, rank),
        "dilations": dilations,
        "pad_begin": [total // 2 for total in totals],
        "pad_end": [
            total - total // 2 - extra for total, extra in zip(totals, extras, strict=True)
        ],
        "transposed": transposed,
        "groups": groups,
    }
    return _batched(b, "conv", rank, input, weight, bias, **attributes)


@converts(aten.conv_transpose1d, aten.conv_transpose2d, aten.conv_transpose3d)
def _conv_transpose(b: Builder, **given: Any) -> Value:
    return _conv(b, transposed=True, **given)


def _pool_converter(kind: str, rank: int, gives_places: bool = False) -> Converter:
    def convert(b: Builder, input: Value, **given: Any) -> Value:
        if given.get("divisor_override") is not None:
            raise Unsupported("divisor_override is not supported")
        if gives_places and b.needs_all_results:
            raise Unsupported("its indices are not supported")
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
    converts(getattr(aten, f"max_pool{_rank}d_with_indices"))(
        _pool_converter("max_pool", _rank, True)
    )
converts(aten._adaptive_avg_pool2d)(_pool_converter("adaptive_avg_pool", 2))


@converts(aten.adaptive_max_pool1d, aten.adaptive_max_pool2d, aten.adaptive_max_pool3d)
def _adaptive_max_pool(b: Builder, input: Value, output_size: list[int]) -> Value:
    if all(size == 1 for size in output_size) or 0 in output_size or b.needs_all_results:
        # These decompose into reductions, which also give the indices.
        raise Unsupported("it is not supported at this size")
    return _batched(b, "adaptive_max_pool", len(output_size), input)


def _get_used_factor(old: Dim, new: Dim, factor: float, shortcuts: Sequence[int] = (1,)) -> float:
    """PyTorch's kernels ignore the factor where the new size is one of these multiples."""
    for multiple in shortcuts:
        if old * multiple == new:
            return float(multiple)
        if isinstance(old, Size) and multiple < factor < multiple + 1:
            is_other = sympy.Ne(old.expression * multiple, getattr(new, "expression", new))
            old.symbols.assume(is_other | sympy.Eq(old.expression, 1))
    return factor


def spare_unchanged_dimensions(node: Node, args: Sequence[Any], symbols: Symbols) -> Sequence[Any]:
    """Gives the decomposition of a resize the factors that PyTorch's kernel would use."""
    name = getattr(node.target, "__name__", "")
    if not re.fullmatch(r"upsample_((bi|tri)?linear|nearest)\dd\.vec", name) or not args[-1]:
        return args
    old, new = (symbols.resolve(x).shape[2:] for x in (args[0], node.meta["val"]))
    shortcuts = (1, 2) if "nearest" in name else (1,)
    sizes = zip(old, new, args[-1], strict=True)
    return [*args[:-1], [_get_used_factor(*size, shortcuts) for size in sizes]]


@converts(aten.upsample_bilinear2d.vec)
def _resize_bilinear(
    b: Builder, input: Value, align_corners: bool, scale_factors: list[float] | None, **_: Any
) -> Value:
    attributes: dict[str, Attribute] = {"align_corners": bool(align_corners)}
    sizes = [
        (old, new, _get_used_factor(old, new, factor))
        for old, new, factor in zip(input.shape[2:], b.shape[2:], scale_factors or (), strict=False)
    ]
    if any(old * (int(x) if x == int(x) else x) != new for old, new, x in sizes):
        attributes["steps"] = [1 / factor for _, _, factor in sizes]
    return _batched(b, "resize_bilinear", 2, input, **attributes)
