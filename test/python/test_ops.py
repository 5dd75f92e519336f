"""Each op three ways: on XNNPACK, in the reference graph on the host, and in PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from harness import FLOAT_DB, Net, Stages, assert_close_db, count_steps, draw, function, trained

IMAGE = (2, 6, 9, 11)


def layer(make, *shapes):
    return lambda: (make().eval(), shapes or (IMAGE,))


def call(body, *shapes):
    return lambda: (function(body), shapes or (IMAGE,))


def shared(body, *shapes):
    """For an op that is quantized only after another. Multiplying by 1 loses nothing."""
    return call(lambda x: body((x * 1).reshape(x.shape[0], -1).reshape(x.shape)), *shapes)


# XNNPACK runs these in int8.
INT8 = {
    "conv": layer(lambda: nn.Conv2d(6, 8, 3, padding=1)),
    "conv_1x1_no_bias": layer(lambda: nn.Conv2d(6, 17, 1, bias=False)),
    "conv_uneven": layer(lambda: nn.Conv2d(6, 5, (2, 3), (2, 1), (0, 2), (1, 2))),
    "conv_same_even_kernel": layer(lambda: nn.Conv2d(6, 4, (4, 2), padding="same")),
    "conv_grouped": layer(lambda: nn.Conv2d(6, 9, 3, groups=3)),
    "conv_depthwise": layer(lambda: nn.Conv2d(6, 6, 3, 2, 1, groups=6)),
    "conv_depthwise_7x7": layer(lambda: nn.Conv2d(6, 6, 7, padding=3, groups=6)),
    "conv_depthwise_1x1": layer(lambda: nn.Conv2d(6, 6, 1, groups=6)),
    "conv_depthwise_multiplier": layer(lambda: nn.Conv2d(6, 12, 3, groups=6)),
    "conv_1d": layer(lambda: nn.Conv1d(3, 5, 4, 2, 3), (2, 3, 17)),
    "conv_norm": layer(lambda: nn.Sequential(nn.Conv2d(6, 8, 3), trained(nn.BatchNorm2d(8)))),
    "conv_relu": layer(lambda: nn.Sequential(nn.Conv2d(6, 8, 3, padding=1), nn.ReLU(True))),
    "conv_relu6": layer(lambda: nn.Sequential(nn.Conv2d(6, 8, 3, padding=1), nn.ReLU6())),
    "conv_hardtanh": layer(lambda: nn.Sequential(nn.Conv2d(6, 8, 3), nn.Hardtanh(0.2, 0.5))),
    "linear": layer(lambda: nn.Linear(33, 7), (5, 33)),
    "linear_rank_1": layer(lambda: nn.Linear(33, 70, bias=False), (33,)),
    "linear_rank_4": layer(lambda: nn.Sequential(nn.Linear(11, 7), nn.ReLU())),
    "linear_norm": layer(
        lambda: nn.Sequential(nn.Linear(9, 7), trained(nn.BatchNorm1d(7))), (5, 9)
    ),
    "add": call(torch.add, IMAGE, IMAGE),
    "add_relu": call(lambda x, y: (x + y).relu(), IMAGE, IMAGE),
    "add_clamp": call(lambda x, y: (x + y).clamp(0.5, 2), IMAGE, IMAGE),
    "add_broadcast": call(torch.add, (6, 1, 11), (2, 1, 9, 1)),
    "add_scalar": call(lambda x: x + 3),
    "add_itself": call(lambda x: x + x),
    "sub": call(torch.sub, (11,), IMAGE),
    "sub_from_scalar": call(lambda x: 1 - x),
    "mul": call(torch.mul, IMAGE, (6, 1, 1)),
    "global_avg_pool": layer(lambda: nn.AdaptiveAvgPool2d(1)),
    "mean_inner": call(lambda x: x.mean((-1, -2))),
    "mean_outer": call(lambda x: x.mean((0, 2), keepdim=True)),
    "relu": shared(F.relu),
    "relu6": shared(lambda x: F.relu6(x).clamp(max=1.5)),
    "max_pool": shared(lambda x: F.max_pool2d(x, 3, 2, 1)),
    "max_pool_ceil": shared(lambda x: F.max_pool2d(x, 2, ceil_mode=True)),
    "max_pool_dilated": shared(lambda x: F.max_pool2d(x, (2, 3), 1, dilation=2)),
    "max_pool_1d": shared(lambda x: F.max_pool1d(x, 3, 2, 1), (2, 3, 17)),
    "flatten": shared(lambda x: x.flatten(1)),
    "permute": shared(lambda x: x.permute(2, 0, 3, 1)),
}

# XNNPACK runs these, but only in float.
FLOAT = {
    "norm": layer(lambda: trained(nn.BatchNorm2d(6))),
    "norm_not_affine": layer(lambda: trained(nn.BatchNorm1d(6, affine=False)), (4, 6)),
    "avg_pool": layer(lambda: nn.AvgPool2d(2)),
    "avg_pool_counts_padding": layer(lambda: nn.AvgPool2d(3, 2, 1, ceil_mode=True)),
    "avg_pool_skips_padding": layer(lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False)),
    "avg_pool_1d": layer(lambda: nn.AvgPool1d(4, 3, 2), (2, 3, 17)),
    "avg_pool_unbatched": layer(lambda: nn.AvgPool2d(2), (6, 9, 11)),
    "adaptive_avg_pool": layer(lambda: nn.AdaptiveAvgPool2d((3, 1))),
}

# XNNPACK cannot run these; the value is part of the reason.
HOST = {
    "conv_3d": (layer(lambda: nn.Conv3d(2, 4, 2, padding=1), (1, 2, 4, 5, 6)), "3 dimensions"),
    "linear_rank_7": (layer(lambda: nn.Linear(6, 4), (2, 1, 2, 1, 2, 3, 6)), "rank 7"),
    "linear_of_inputs": (call(F.linear, (4, 8), (5, 8)), "constant weight"),
    "norm_of_inputs": (
        call(lambda x, m: F.batch_norm(x, m, m * m), IMAGE, (6,)),
        "not constants",
    ),
    "max_pool_sparse": (layer(lambda: nn.MaxPool2d(2, 3)), "stride, 3, above"),
    "max_pool_1x1": (layer(lambda: nn.MaxPool2d(1)), "1 x 1"),
    "max_pool_dilated_padded": (layer(lambda: nn.MaxPool2d(3, 2, 1, 2)), "cannot pad"),
    "avg_pool_3d": (layer(lambda: nn.AvgPool3d(2, 1, 1), (1, 2, 4, 5, 6)), "3 dimensions"),
    "adaptive_avg_pool_uneven": (layer(lambda: nn.AdaptiveAvgPool2d((4, 13))), "does not divide"),
    "clamp_to_a_point": (call(lambda x: x.clamp(1, 0.5)), "cannot clamp"),
    "only_data_movement": (call(lambda x: x.transpose(1, 3).flatten(2)), "only moves data"),
}

ALL = INT8 | FLOAT | {name: case for name, (case, _) in HOST.items()}


@pytest.mark.parametrize("name", ALL)
def test_float_matches_pytorch(name):
    model, shapes = ALL[name]()
    inputs = draw(*shapes)
    stages = Stages(model, [inputs], "fp32")
    assert_close_db(model(*inputs), stages.reference(*inputs), FLOAT_DB)
    assert_close_db(model(*inputs), stages.delegated(*inputs), FLOAT_DB)

    last = stages.report["ops"][-1]
    if name in HOST:
        assert last["delegate"] is None
        assert HOST[name][1] in last["reason"]
    else:
        assert last["delegate"] == 0


@pytest.mark.parametrize("name", INT8)
def test_int8_is_within_one_step_of_the_reference(name):
    """B3"""
    model, shapes = INT8[name]()
    stages = Stages(model, [draw(*shapes) for _ in range(32)])
    assert {(op["precision"], op["delegate"]) for op in stages.report["ops"]} == {
        ("int8-static", 0)
    }

    scale, _ = stages.activation_qparams()[-1]
    inputs = draw(*shapes)
    # The larger inputs saturate.
    for given in (inputs, tuple(3 * x for x in inputs)):
        assert count_steps(*stages.reference(*given), *stages.delegated(*given), scale) <= 1
    assert_close_db(model(*inputs), stages.reference(*inputs), 30)


@pytest.mark.parametrize("name", ["conv_uneven", "conv_depthwise", "conv_1d", "linear"])
def test_reference_matches_pytorchs_fake_quantization(name):
    model, shapes = INT8[name]()
    stages = Stages(model, [draw(*shapes) for _ in range(8)])
    before, after = stages.activation_qparams()

    scales = model.weight.abs().flatten(1).amax(1) / 127
    zeros = torch.zeros_like(scales, dtype=torch.int32)
    weight = torch.fake_quantize_per_channel_affine(model.weight, scales, zeros, 0, -127, 127)
    (x,) = draw(*shapes)
    rounded = torch.fake_quantize_per_tensor_affine(x, *before, -128, 127)
    exact = torch.func.functional_call(model, {"weight": weight}, rounded)
    expected = torch.fake_quantize_per_tensor_affine(exact, *after, -128, 127)

    (actual,) = stages.reference(x)
    assert count_steps(expected, actual, after[0]) <= 1
    # Only a sum that lands on a tie may round the other way.
    assert (expected != actual).float().mean() < 0.005


@pytest.mark.parametrize("name", [*FLOAT, *HOST])
def test_ops_that_xnnpack_lacks_in_int8_are_right_and_explained(name):
    inner, shapes = ALL[name]()
    model = Net(lambda m, *inputs: m.inner(*(x * 1 for x in inputs)), inner=inner)
    if name == "norm_of_inputs":  # A variance near zero would magnify the rounding.
        model = Net(lambda m, x, mean: m.inner(x * 1, mean + 2), inner=inner)
    stages = Stages(model, [draw(*shapes) for _ in range(16)])
    inputs = draw(*shapes)
    assert_close_db(model(*inputs), stages.delegated(*inputs), 30)
    for op in stages.report["ops"]:
        assert (op["reason"] is None) == (op["precision"] == "int8-static")


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64])
def test_integers_stay_exact(dtype):
    """B7"""
    model = function(lambda x, y: torch.sub(x * y + 2, y, alpha=3).t().reshape(-1))
    limit = torch.iinfo(dtype).max
    inputs = tuple(torch.randint(-limit, limit, shape, dtype=dtype) for shape in [(3, 4), (4,)])
    assert torch.equal(*Stages(model, [inputs]).delegated(*inputs), model(*inputs))
