"""The tensors of the graph that C++ holds."""

from dataclasses import dataclass

import torch

# A boolean is a byte that holds 0 or 1, as it is in PyTorch.
ELEMENT_TYPES = {
    torch.float32: "f32",
    torch.bool: "i8",
    torch.int8: "i8",
    torch.int32: "i32",
    torch.int64: "i64",
}


@dataclass(frozen=True)
class Value:
    id: int
    shape: tuple[int, ...]
    dtype: torch.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)
