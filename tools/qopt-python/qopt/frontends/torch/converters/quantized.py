"""Converters for the quantize, dequantize and choose_qparams ops of PyTorch and torchao.

Each becomes its `quant_pattern` op, in which the shape of the scale is the granularity. They get
their constant arguments as tensors, since those come in types that the graph does not have.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from qopt.frontends.torch.converters.builder import Builder
from qopt.frontends.torch.converters.registry import converts
from qopt.frontends.torch.sizes import Like
from qopt.frontends.torch.values import Value
from qopt.runtime import Error
from qopt.runtime.torch_tensors import describe_dtype

Operand = Value | torch.Tensor
Parameter = Operand | float

_STORAGES = {torch.int8: "i8", torch.uint8: "u8"}


def _name_ops(verb: str) -> set[str]:
    forms = ("tensor", "channel", "token", "channel_group")
    return {f"torchao.{verb}_affine", *(f"quantized_decomposed.{verb}_per_{f}" for f in forms)}


_QUANTIZES, _DEQUANTIZES = _name_ops("quantize"), _name_ops("dequantize")


def _get_name(node: Node) -> str:
    return str(getattr(node.target, "overloadpacket", None))


def is_qdq(node: Node) -> bool:
    return _get_name(node) in _QUANTIZES | _DEQUANTIZES


def dequantizes_bytes(node: Node) -> bool:
    """Such a weight must not be folded to float. A bias in 32 bits may: it rounds back the same."""
    return (
        _get_name(node) in _DEQUANTIZES and node.all_input_nodes[0].meta["val"].dtype in _STORAGES
    )


def _chooses(node: Node) -> bool:
    source = node.all_input_nodes[0] if node.target is operator.getitem else node
    library, _, name = _get_name(source).partition(".")
    return library in ("quantized_decomposed", "torchao") and "choose_qparams" in name


def get_stored_results(node: Node, results: Sequence[Like]) -> Sequence[Like]:
    """The results as the graph holds them. Only q/dq ops can read one whose type has changed."""
    if _chooses(node):
        what, dtype = "a scale or zero point that is chosen in each run", torch.float32
    elif _get_name(node) in _QUANTIZES and results[0].dtype == torch.uint8:
        what, dtype = "a uint8 tensor", torch.int8
    elif _get_name(node) in _QUANTIZES and results[0].dtype != torch.int8:
        raise _refuse_storage(results[0].dtype)
    else:
        return results
    for user in node.users:
        # Export adds assertions that nothing reads, and those are not imported.
        if not (is_qdq(user) or _chooses(user)) and (user.users or user.op == "output"):
            reader = "the model's result" if user.op == "output" else user.target
            raise Error(f"{what} can only go to a quantize or dequantize, not to {reader}")
    return [Like(result.shape, dtype) for result in results]


def _refuse_storage(dtype: torch.dtype) -> Error:
    return Error(f"only int8 and uint8 can hold quantized values, not {describe_dtype(dtype)}")


def _get_range(dtype: torch.dtype, least: Any, greatest: Any) -> tuple[int, int]:
    if dtype not in _STORAGES:
        raise _refuse_storage(dtype)
    if isinstance(least, Value) or isinstance(greatest, Value):
        raise Error("its range is not constant")
    full = torch.iinfo(dtype)
    return (
        full.min if least is None else int(least),
        full.max if greatest is None else int(greatest),
    )


def _fit(b: Builder, parameter: Parameter, blocks: Sequence[int], dtype: torch.dtype) -> Value:
    """Gives a scale or a zero point the shape `blocks`."""
    what = "scale" if dtype.is_floating_point else "zero point"
    if isinstance(parameter, Value):
        if parameter.dtype != dtype:
            raise Error(f"a {what} that varies must be in {describe_dtype(dtype)}")
        return b.reshape(parameter, blocks)
    exact = torch.as_tensor(parameter, dtype=torch.float64)
    if exact.numel() not in (1, math.prod(blocks)):
        raise Error(f"it needs {math.prod(blocks)} {what}s, but has {exact.numel()}")
    stored = exact.to(dtype)
    if dtype.is_floating_point:
        if not (stored.isfinite() & (stored >= torch.finfo(dtype).tiny)).all():
            raise Error("each scale must be a positive, normal number in float32")
    elif not torch.equal(stored.double(), exact):
        raise Error("each zero point must be a whole number")
    return b.constant(stored.flatten().expand(math.prod(blocks)).reshape(tuple(blocks)))


def _convert(
    b: Builder,
    input: Operand,
    scale: Parameter,
    zero_point: Parameter | None,
    blocks: Sequence[int],
    dtype: torch.dtype,
    quant_min: Any,
    quant_max: Any,
) -> Value:
    """Quantizes floats, and dequantizes integers."""
    quantizes = not b.dtype.is_floating_point
    bounds = _get_range(dtype, quant_min, quant_max)
    if isinstance(input, torch.Tensor):
        if not quantizes and not torch.equal(input, input.clamp(*bounds)):
            # PyTorch does not hold a weight to the range that it declares.
            bounds = _get_range(dtype, None, None)
        input = b.constant(input if quantizes else input.view(torch.int8))
    operands = (
        input,
        _fit(b, scale, blocks, torch.float32),
        _fit(b, 0 if zero_point is None else zero_point, blocks, torch.int32),
    )
    name, storage = "quantize" if quantizes else "dequantize", (_STORAGES[dtype], *bounds)
    return b.quant_op(name, operands, [Like(input.shape, b.dtype)], storage=storage)[0]


def _choose(
    b: Builder,
    input: Value,
    blocks: Sequence[int],
    dtype: torch.dtype,
    symmetric: bool,
    quant_min: Any = None,
    quant_max: Any = None,
) -> list[Value]:
    bounds = _get_range(dtype, quant_min, quant_max)
    results = [Like(tuple(blocks), torch.float32), Like(tuple(blocks), torch.int32)]
    storage = (_STORAGES[dtype], *bounds)
    return b.quant_op("choose_qparams", [input], results, storage=storage, symmetric=symmetric)


def _split_into_tokens(input: Operand) -> list[int]:
    return [*input.shape[:-1], 1][: len(input.shape)]


def _split_into_blocks(input: Operand, block_size: Sequence[int]) -> list[int]:
    counts = [size // block for size, block in zip(input.shape, block_size, strict=True)]
    return [] if all(count == 1 for count in counts) else counts


def _both(form: str) -> list[str]:
    return [f"quantized_decomposed.{verb}_{form}" for verb in ("quantize", "dequantize")]


@converts(*_both("per_tensor"))
def _per_tensor(
    b: Builder,
    input: Operand,
    scale: Parameter,
    zero_point: Parameter,
    quant_min: Any,
    quant_max: Any,
    dtype: torch.dtype,
    **_: Any,
) -> Value:
    return _convert(b, input, scale, zero_point, (), dtype, quant_min, quant_max)


@converts(*_both("per_channel"), *_both("per_token"), *_both("per_channel_group"))
def _per_part(
    b: Builder,
    input: Operand,
    scales: Operand,
    zero_points: Operand | None,
    quant_min: int,
    quant_max: int,
    dtype: torch.dtype,
    axis: int | None = None,
    group_size: int | None = None,
    **_: Any,
) -> Value:
    blocks = _split_into_tokens(input)
    if axis is not None:
        blocks = [1] * len(blocks)
        blocks[axis] = input.shape[axis]
    elif group_size is not None:
        blocks[-1] = max(input.shape[-1] // group_size, 1)
    return _convert(b, input, scales, zero_points, blocks, dtype, quant_min, quant_max)


@converts("torchao.quantize_affine", "torchao.dequantize_affine")
def _affine(
    b: Builder,
    input: Operand,
    block_size: list[int],
    scale: Operand,
    zero_point: Operand | None,
    output_dtype: torch.dtype,
    quant_min: Any,
    quant_max: Any,
    input_dtype: torch.dtype | None = None,
) -> Value:
    blocks, dtype = _split_into_blocks(input, block_size), input_dtype or output_dtype
    return _convert(b, input, scale, zero_point, blocks, dtype, quant_min, quant_max)


@converts("quantized_decomposed.choose_qparams")
def _choose_per_tensor(
    b: Builder, input: Value, quant_min: int, quant_max: int, eps: float, dtype: torch.dtype
) -> list[Value]:
    return _choose(b, input, (), dtype, False, quant_min, quant_max)


@converts("quantized_decomposed.choose_qparams_symmetric")
def _choose_per_tensor_symmetric(
    b: Builder, input: Value, quant_min: int, quant_max: int, eps: float, dtype: torch.dtype
) -> list[Value]:
    return _choose(b, input, (), dtype, True, quant_min, quant_max)


@converts("quantized_decomposed.choose_qparams_per_token")
def _choose_per_token_symmetric(b: Builder, input: Value, dtype: torch.dtype) -> list[Value]:
    return _choose(b, input, _split_into_tokens(input), dtype, True)


@converts(
    "quantized_decomposed.choose_qparams_per_token_asymmetric",
    "quantized_decomposed._choose_qparams_per_token_asymmetric_impl",
)
def _choose_per_token(b: Builder, input: Value, dtype: torch.dtype) -> list[Value]:
    # PyTorch chooses for int8, whatever `dtype` is.
    return _choose(b, input, _split_into_tokens(input), torch.int8, False)


@converts("torchao.choose_qparams_affine")
def _choose_affine(
    b: Builder,
    input: Value,
    mapping_type: str,
    block_size: list[int],
    target_dtype: torch.dtype,
    quant_min: Any,
    quant_max: Any,
    **_: Any,
) -> list[Value]:
    blocks, symmetric = _split_into_blocks(input, block_size), mapping_type != "ASYMMETRIC"
    return _choose(b, input, blocks, target_dtype, symmetric, quant_min, quant_max)
