"""Converters for GEMMs, embeddings, norms and attention."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from qopt.frontends.torch.converters.builder import Builder
from qopt.frontends.torch.converters.registry import converts
from qopt.frontends.torch.sizes import Unsupported, broadcast, is_static
from qopt.frontends.torch.values import Value
from qopt.runtime import Error

aten = torch.ops.aten


@converts(aten.linear)
def _linear(b: Builder, input: Value, weight: Value, bias: Value | None, **_: Any) -> Value:
    if weight.rank == 2 and (bias is None or bias.shape == weight.shape[:1]):
        return b.op("linear", input, weight, bias)
    matrix = b.reshape(weight, (1, *weight.shape)[-2:])
    product = b.reshape(
        b.op("linear", input, matrix, shape=(*input.shape[:-1], matrix.shape[0])), b.shape
    )
    return product if bias is None else b.op("add", product, bias, is_helper=True)


@converts(aten.matmul, aten.mm, aten.bmm, aten.mv, aten.dot)
def _matmul(b: Builder, input: Value, **given: Value) -> Value:
    (other,) = given.values()
    if other.rank == 1:
        other = b.reshape(other, (*other.shape, 1))
    if other.rank == 2:
        product = b.op("mm", input, other, shape=(*input.shape[:-1], other.shape[1]))
        return b.reshape(product, b.shape)
    if input.rank == 1:
        input = b.reshape(input, (1, *input.shape))
    batch = broadcast(input.shape[:-2], other.shape[:-2])
    product = b.op("matmul", input, other, shape=(*batch, input.shape[-2], other.shape[-1]))
    return b.reshape(product, b.shape)


@converts(aten.addmm)
def _addmm(b: Builder, input: Value, mat1: Value, mat2: Value, beta: float, alpha: float) -> Value:
    if input.rank > 0 and math.prod(input.shape) == input.shape[-1] == b.shape[1]:
        bias = b.reshape(input, b.shape[1:])
        return b.op("addmm", bias, mat1, mat2, alpha=float(alpha), beta=float(beta))

    # This bias does not have one value for each column, so it is added on its own.
    product = b.op("addmm", b.filled(0, b.shape[1:]), mat1, mat2, alpha=float(alpha), beta=0.0)
    if beta not in (0, 1):
        input = b.scale(input, beta)
    return b.op("add", product, input, is_helper=True) if beta != 0 else product


@converts(aten.embedding)
def _embedding(b: Builder, weight: Value, indices: Value, **_: Any) -> Value:
    b.check_indices(indices, weight, 0)
    return b.op("embedding", weight, indices)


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
        raise Unsupported("a batch norm without running statistics is not supported")
    weight = weight or b.filled(1, running_mean.shape)
    bias = bias or b.filled(0, running_mean.shape)
    return b.op("batch_norm", input, running_mean, running_var, weight, bias, epsilon=float(eps))


def _normalize_rows(
    b: Builder, kind: str, input: Value, rank: int, parameters: Sequence[Value], eps: float
) -> Value:
    """A row is made of the last `rank` dimensions."""
    width = math.prod(input.shape[-rank:])
    rows = b.reshape(input, (*input.shape[:-rank], width))
    flat = (b.reshape(parameter, (width,)) for parameter in parameters)
    return b.reshape(b.op(kind, rows, *flat, shape=rows.shape, epsilon=float(eps)), input.shape)


@converts(aten.layer_norm, aten.native_layer_norm)
def _layer_norm(
    b: Builder,
    input: Value,
    normalized_shape: list[int],
    weight: Value | None,
    bias: Value | None,
    eps: float,
    **_: Any,
) -> Value:
    if bias and not weight:
        weight = b.filled(1, bias.shape)
    parameters = [parameter for parameter in (weight, bias) if parameter]
    return _normalize_rows(b, "layer_norm", input, len(normalized_shape), parameters, eps)


@converts(aten.rms_norm)
def _rms_norm(
    b: Builder, input: Value, normalized_shape: list[int], weight: Value | None, eps: float | None
) -> Value:
    eps = torch.finfo(torch.float32).eps if eps is None else eps
    parameters = [weight] if weight else []
    return _normalize_rows(b, "rms_norm", input, len(normalized_shape), parameters, eps)


@converts(aten.group_norm, aten.native_group_norm)
def _group_norm(
    b: Builder, input: Value, weight: Value | None, bias: Value | None, eps: float, **given: Any
) -> Value:
    groups = given.get("num_groups") or given["group"]
    width = input.shape[1] // groups * math.prod(input.shape[2:])
    rows = b.reshape(input, (input.shape[0], groups, width))
    result = b.reshape(_normalize_rows(b, "layer_norm", rows, 1, [], eps), b.shape)
    for kind, parameter in (("mul", weight), ("add", bias)):
        if parameter:
            aligned = b.reshape(parameter, (*parameter.shape, *[1] * (input.rank - 2)))
            result = b.op(kind, result, aligned, is_helper=True)
    return result


@converts(aten.instance_norm)
def _instance_norm(b: Builder, input: Value, use_input_stats: bool, **given: Any) -> Value:
    if not use_input_stats:
        return _batch_norm(b, input, **given)
    if given["running_mean"] is not None:
        raise Error("it is in training mode; call model.eval() first")
    return _group_norm(b, input, num_groups=input.shape[1], **given)


@converts(aten.scaled_dot_product_attention, aten._scaled_dot_product_flash_attention_for_cpu)
def _attention(
    b: Builder,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    **_: Any,
) -> Value:
    if dropout_p != 0:
        raise Error("it drops weights at random; call model.eval() first")
    full = (1,) * (4 - len(b.shape)) + b.shape

    def arrange(x: Value, heads: Any, may_broadcast: bool = False) -> Value:
        """Gives a tensor one dimension for the batch, and one for the heads."""
        x = b.reshape(x, (1,) * (len(full) - x.rank) + x.shape)
        wanted = (*full[:-3], heads, *x.shape[-2:])
        if x.shape != wanted and not (may_broadcast and x.rank == 4):
            x = b.op("expand", x, shape=wanted, is_helper=True)
        return b.reshape(x, (math.prod(x.shape[:-3]), *x.shape[-3:]))

    groups = broadcast(key.shape[-3:-2], value.shape[-3:-2], (1,))[0]
    operands = [arrange(query, full[-3]), arrange(key, groups), arrange(value, groups)]
    if attn_mask:
        operands.append(arrange(attn_mask, full[-3], may_broadcast=True))
    shape = (math.prod(full[:-3]), *full[-3:])
    if not is_static([groups, full[-3]]):
        # Without static heads, each is a batch of its own.
        if groups != full[-3]:
            raise Unsupported("it is not supported with a dynamic number of groups")
        if attn_mask:
            operands[3] = arrange(attn_mask, full[-3])
        shape = (shape[0] * shape[1], 1, *shape[2:])
        operands = [b.reshape(x, (shape[0], 1, *x.shape[2:])) for x in operands]
    scale = float(query.shape[-1]) ** -0.5 if scale is None else float(scale)
    result = b.op("attention", *operands, shape=shape, scale=scale, causal=bool(is_causal))
    return b.reshape(result, b.shape)
