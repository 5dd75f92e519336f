"""Reads the qconfigs and mappings of `torch.ao.quantization`, without importing PyTorch."""

from typing import Any

from qopt.runtime import Error

_TYPES = {
    "torch.float32": "f32",
    "torch.float16": "f16",
    "torch.qint8": "i8",
    "torch.int8": "i8",
    "torch.quint8": "u8",
    "torch.uint8": "u8",
    "torch.quint4x2": "u8",
}
_OBSERVERS = {
    "HistogramObserver": "histogram",
    "MovingAverageMinMaxObserver": "moving_average",
    "MovingAveragePerChannelMinMaxObserver": "moving_average",
    "MinMaxObserver": "min_max",
    "PerChannelMinMaxObserver": "min_max",
    "PlaceholderObserver": "min_max",
    "FixedQParamsObserver": "fixed",
}
_DEFAULT_EPS = 2.0**-23
_SYMMETRIC = ("torch.per_tensor_symmetric", "torch.per_channel_symmetric")
_PER_TENSOR = ("torch.per_tensor_symmetric", "torch.per_tensor_affine", "None")


def is_mapping(value: Any) -> bool:
    return hasattr(value, "module_name_object_type_order_qconfigs")


def is_qconfig(value: Any) -> bool:
    return getattr(value, "_fields", None) == ("activation", "weight")


def reuses_input(qconfig: Any) -> bool:
    """Such a qconfig only says that an op shares its observer, which the backend knows."""
    return (
        is_qconfig(qconfig) and type(_create(qconfig.activation)).__name__ == "ReuseInputObserver"
    )


def read_qconfig(qconfig: Any) -> dict[str, Any]:
    activation = _read_observer(_create(qconfig.activation), is_weight=False)
    return {
        "activation": activation,
        "weight": _read_observer(_create(qconfig.weight), is_weight=True),
    }


def _create(factory: Any) -> Any:
    """The observer that `factory` makes, on its own or within a fake quantization."""
    made = factory() if factory is not None else None
    return getattr(made, "activation_post_process", made)


def _read_observer(observer: Any, is_weight: bool) -> dict[str, Any]:
    if observer is None or type(observer).__name__ == "Identity":
        return {"type": "f32"}
    name = type(observer).__name__
    if str(observer.dtype) not in _TYPES:
        raise Error(f"{name} has the type {observer.dtype}; qopt has 8 bits or fewer, and float16")
    is_dynamic = bool(getattr(observer, "is_dynamic", False)) and not is_weight
    spec: dict[str, Any] = {"type": _TYPES[str(observer.dtype)], "dynamic": is_dynamic}
    if observer.dtype.is_floating_point:
        return spec

    bases = (base.__name__ for base in type(observer).__mro__)
    method = next(filter(None, map(_OBSERVERS.get, bases)), None)
    if method is None:
        raise Error(f"qopt has no observer like {name}; it knows {', '.join(_OBSERVERS)}")
    owners = (
        next(base for base in type(observer).__mro__ if function in vars(base))
        for function in ("calculate_qparams", "_calculate_qparams")
        if hasattr(observer, function)
    )
    if not all(owner.__module__.startswith(("torch.", "torchao.")) for owner in owners):
        raise Error(f"{name} computes its parameters in a way of its own, which qopt cannot follow")
    low, high = (-128, 127) if spec["type"] == "i8" else (0, 255)
    if observer.quant_min is not None and observer.quant_max is not None:
        low, high = observer.quant_min, observer.quant_max
    if str(observer.dtype) == "torch.quint4x2":
        high = min(high, 15)
    spec |= {
        "range": [low, high],
        "symmetric": str(observer.qscheme) in _SYMMETRIC,
        "observer": method,
    }
    spec["granularity"] = "tensor" if str(observer.qscheme) in _PER_TENSOR else "channel"
    # For a transposed conv too, the default stands for the output channels.
    if spec["granularity"] == "channel" and is_weight and observer.ch_axis != 0:
        spec["axis"] = observer.ch_axis
    if not is_dynamic and (eps := float(getattr(observer, "eps", 0) or 0)) > _DEFAULT_EPS:
        spec["min_scale"] = eps

    if method == "fixed":
        scale, zero = float(observer.scale), int(observer.zero_point)
        spec |= {"limits": [(low - zero) * scale, (high - zero) * scale], "symmetric": False}
    elif is_dynamic or (is_weight and method == "moving_average"):
        spec["observer"] = "min_max"
    elif method == "moving_average":
        spec["averaging_constant"] = observer.averaging_constant
    return spec
