"""The sizes of an exported graph, which may be symbolic, at those of some inputs."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.utils._pytree as pytree
from torch._subclasses import FakeTensor
from torch.fx import Node

from qopt._native import Error

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


def get_example(node: Node, sizes: Mapping[Any, int]) -> Any:
    """The node's result, with `sizes` for the symbols. Its tensors have no data."""

    def fix(value: Any) -> Any:
        if isinstance(value, SYMBOLIC):
            number = value.node.expr.subs(sizes)
            if number.free_symbols:
                raise Error("a size or a number that depends on the data is not supported")
            return value.node.pytype(number)
        if isinstance(value, FakeTensor) and any(isinstance(n, SYMBOLIC) for n in value.shape):
            return torch.empty((), dtype=value.dtype).expand(list(map(fix, value.shape)))
        return value

    return pytree.tree_map(fix, node.meta.get("val"))
