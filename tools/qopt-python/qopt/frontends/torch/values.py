"""The tensors of the graph that C++ holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from qopt.frontends.torch.sizes import Dim, Like, Shape, to_affine
from qopt.runtime import Error
from qopt.runtime.torch_tensors import HALF_TYPES, describe_dtype

# A boolean is a byte that holds 0 or 1, as it is in PyTorch.
ELEMENT_TYPES = {
    torch.float32: "f32",
    torch.bool: "i8",
    torch.int8: "i8",
    torch.uint8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
}


@dataclass(frozen=True)
class Value:
    id: int
    shape: Shape
    dtype: torch.dtype
    # As an argument of an op: its type in PyTorch, which may have only 16 bits.
    source_dtype: torch.dtype | None = field(default=None, compare=False)

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass(frozen=True)
class Complex:
    """A complex tensor, as two real ones."""

    real: Value
    imag: Value


def get_stored_type(like: Like) -> torch.dtype:
    """A model in 16 bits computes in 32."""
    dtype = torch.float32 if like.dtype in HALF_TYPES else like.dtype
    if dtype not in ELEMENT_TYPES:
        remedy = "; convert it with .float()" if dtype.is_floating_point else ""
        if dtype == torch.complex64:
            remedy = " here; pass its parts, as torch.view_as_real gives them"
        raise Error(f"type {describe_dtype(dtype)} is not supported{remedy}")
    if not like.is_dense_on_cpu:
        raise Error("only dense tensors on the CPU are supported")
    return dtype


def tensor_type(shape: Sequence[Dim], dtype: torch.dtype) -> tuple[list[Any], str]:
    return list(map(to_affine, shape)), ELEMENT_TYPES[dtype]
