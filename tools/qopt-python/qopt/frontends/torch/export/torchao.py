"""Shows export the layers of torchao's int8 configs as quantize and dequantize ops.

Left alone, it would record the integer arithmetic that torchao runs, which hides the layer.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F


def _is_int8_tensor(x: Any) -> bool:
    return type(x).__name__ == "Int8Tensor" and type(x).__module__.startswith("torchao.")


def _linear(input: torch.Tensor, weight: Any, bias: torch.Tensor | None = None) -> torch.Tensor:
    if weight.act_pre_scale is not None:
        input = input * weight.act_pre_scale
    if (how := weight.act_quant_kwargs) is not None:
        input = weight.from_hp(
            input,
            how.granularity,
            how.mapping_type,
            weight.act_quant_scale,
            weight.act_quant_zero_point,
            reduce_range=how.reduce_range,
        ).dequantize()
    return F.linear(input, weight.dequantize(input.dtype), bias)


class ExplicitQuantization(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func is F.linear and len(args) > 1 and _is_int8_tensor(args[1]):
            func = _linear
        return func(*args, **(kwargs or {}))
