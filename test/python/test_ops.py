"""Each op three ways: on XNNPACK, in the reference graph on the host, and in PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qopt
from harness import FLOAT_DB, Net, Stages, assert_close_db, count_steps, draw, function, trained

IMAGE = (2, 6, 9, 11)


def layer(make, *shapes):
    return lambda: (make().eval(), shapes or (IMAGE,))


def call(body, *shapes):
    return lambda: (function(body), shapes or (IMAGE,))


def weighted(body, *shapes, input=IMAGE):
    """`body` gets the input, and then a parameter of each shape."""

    def make():
        weights = nn.ParameterList(torch.rand(shape) - 0.5 for shape in shapes)
        return Net(lambda m, x: body(x, *m.weights), weights=weights), (input,)

    return make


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
    "conv_transposed": layer(lambda: nn.ConvTranspose2d(6, 6, 3, 2, 1, output_padding=1)),
    "conv_transposed_grouped": layer(lambda: nn.ConvTranspose2d(6, 9, (2, 3), groups=3)),
    "conv_transposed_1d": layer(lambda: nn.ConvTranspose1d(3, 5, 4, 3, bias=False), (2, 3, 17)),
    "conv_transposed_norm_relu": layer(
        lambda: nn.Sequential(
            nn.ConvTranspose2d(6, 4, 2, 2, groups=2), trained(nn.BatchNorm2d(4)), nn.ReLU()
        )
    ),
    "mm": weighted(lambda x, w: x @ w, (11, 7)),
    "mm_transposed": weighted(lambda x, w: (x @ w.t()).relu(), (7, 11)),
    "addmm": weighted(lambda x, w, b: torch.addmm(b, x, w), (11, 7), (1, 7), input=(5, 11)),
    "addmm_scaled": weighted(
        lambda x, w, b: torch.addmm(b, x, w.t(), alpha=-2, beta=0.5), (7, 11), (7,), input=(5, 11)
    ),
    "addmm_without_bias": weighted(
        lambda x, w, b: torch.addmm(b * torch.nan, x, w, beta=0), (11, 7), (7,), input=(5, 11)
    ),
    "addmm_between_reshapes": weighted(
        lambda x, w, b: torch.addmm(b, x.view(-1, 11), w).view(2, 6, 9, 7), (11, 7), (7,)
    ),
    "sigmoid": call(torch.sigmoid),
    "tanh": call(torch.tanh),
    "gelu": call(F.gelu),
    "gelu_tanh": call(lambda x: F.gelu(x, approximate="tanh")),
    "silu": call(F.silu),
    "hardswish": call(F.hardswish),
    "hardsigmoid": call(F.hardsigmoid),
    "leaky_relu": call(lambda x: F.leaky_relu(x, 0.2)),
    "elu": call(lambda x: F.elu(x, 0.7)),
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
    "adaptive_max_pool": shared(lambda x: F.adaptive_max_pool2d(x, (3, 1))),
    "adaptive_max_pool_1d": shared(lambda x: F.adaptive_max_pool1d(x, 4), (2, 3, 16)),
    "cat": shared(lambda x: torch.cat([x, x.relu(), x], 1)),
    "cat_of_many": shared(lambda x: torch.cat(x.split(1, -1)[::-1], 2)),
    "stack": shared(lambda x: torch.stack(x.unbind(1), -1)),
    "pad": shared(lambda x: F.pad(x, (1, 2, 0, 3), value=0.5)),
    "pad_and_crop": shared(lambda x: F.pad(x, (-1, 2, 0, -3, 1, 0))),
    "slice": shared(lambda x: x[1:, -4:, :100, 3]),
    "resize": shared(lambda x: F.interpolate(x, scale_factor=2, mode="bilinear")),
    "resize_down": shared(lambda x: F.interpolate(x, (4, 1), mode="bilinear")),
    "resize_corners": shared(
        lambda x: F.interpolate(x, (13, 5), mode="bilinear", align_corners=True)
    ),
    "flatten": shared(lambda x: x.flatten(1)),
    "permute": shared(lambda x: x.permute(2, 0, 3, 1)),
}

# XNNPACK runs these, but only in float.
FLOAT = {
    "norm": layer(lambda: trained(nn.BatchNorm2d(6))),
    "norm_not_affine": layer(lambda: trained(nn.BatchNorm1d(6, affine=False)), (4, 6)),
    "div": call(lambda x, y: (x / (y + 3)).relu(), IMAGE, (11,)),
    "maximum": call(torch.maximum, IMAGE, (6, 1, 1)),
    "minimum": call(torch.min, IMAGE, IMAGE),
    "abs_neg": call(lambda x: -x.abs()),
    "sum": call(lambda x: x.sum((0, 2))),
    "softmax": call(lambda x: x.softmax(-1)),
    "softmax_of_channels": call(lambda x: x.softmax(1)),
    "matmul": call(torch.matmul, (2, 1, 5, 8), (3, 8, 7)),
    "matmul_of_a_vector": call(torch.matmul, (8,), (3, 8, 7)),
    "matmul_with_a_constant": weighted(torch.matmul, (6, 11, 4)),
    "matmul_of_a_constant": weighted(lambda x, w: w @ x, (4, 9)),
    "linear_of_a_vector": weighted(F.linear, (11,), ()),
    "linear_with_a_full_bias": weighted(F.linear, (7, 11), (5, 7), input=(5, 11)),
    "mm_of_inputs": call(lambda x, y: (x @ y).relu(), (2, 5, 8), (8, 7)),
    "addmm_with_a_full_bias": call(
        lambda b, x: torch.addmm(b, x, torch.eye(8, 7), beta=2), (5, 7), (5, 8)
    ),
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
    "linear_of_inputs": (call(F.linear, (4, 8), (5, 8)), "weight depends on input 1"),
    "conv_transposed_3d": (layer(lambda: nn.ConvTranspose3d(2, 4, 2, 2), (1, 2, 4, 5, 6)), "3 dim"),
    "conv_transposed_extended": (
        layer(lambda: nn.ConvTranspose2d(6, 4, 3, dilation=2, output_padding=1)),
        "output padding below the stride",
    ),
    "conv_transposed_tiny": (
        layer(lambda: nn.ConvTranspose2d(4, 8, 3, 3, 1), (2, 4, 1, 6)),
        "a result of at least the stride's size",
    ),
    "resize_nearest_doubled": (
        call(lambda x: F.interpolate(x, scale_factor=2.2), (1, 2, 4, 4)),
        "delegate",
    ),
    "sum_of_nothing": (call(lambda x: x[:, :0].sum(1).exp()), "does not delegate"),
    "slice_with_a_step": (call(lambda x: x[:, 1::2, ::3]), "with a step"),
    "resize_by_an_uneven_factor": (
        call(lambda x: F.interpolate(x, scale_factor=1.5, mode="bilinear")),
        "not the ratio of the sizes",
    ),
    "resize_nearest": (call(lambda x: F.interpolate(x, scale_factor=1.7)), "does not delegate"),
    "pad_reflect": (call(lambda x: F.pad(x, (1, 2, 3, 0), "reflect")), "does not delegate pad"),
    "flip": (call(lambda x: x.flip(1, -1)), "does not delegate flip"),
    "cumsum": (call(lambda x: x.cumsum(2)), "does not delegate cumsum"),
    "functions": (
        call(lambda x: x.exp().sqrt().log1p().sin().exp().erf().pow(1.5)),
        "does not delegate",
    ),
    "expand": (call(lambda x: x.expand(2, 3, 4), (3, 1)), "XNNPACK has no expand"),
    "index": (call(lambda x: x[:, [0, -1], :, torch.tensor([[1], [2], [5]])]), "does not delegate"),
    "index_select": (call(lambda x: x.index_select(2, torch.tensor([3, 1]))), "does not delegate"),
    "norm_of_inputs": (
        call(lambda x, m: F.batch_norm(x, m, m * m), IMAGE, (6,)),
        "not constants",
    ),
    "max_pool_sparse": (layer(lambda: nn.MaxPool2d(2, 3)), "stride, 3, above"),
    "max_pool_1x1": (layer(lambda: nn.MaxPool2d(1)), "1 x 1"),
    "max_pool_dilated_padded": (layer(lambda: nn.MaxPool2d(3, 2, 1, 2)), "cannot pad"),
    "avg_pool_3d": (layer(lambda: nn.AvgPool3d(2, 1, 1), (1, 2, 4, 5, 6)), "3 dimensions"),
    "adaptive_avg_pool_uneven": (layer(lambda: nn.AdaptiveAvgPool2d((4, 13))), "does not divide"),
    "adaptive_max_pool_uneven": (layer(lambda: nn.AdaptiveMaxPool2d((4, 13))), "does not divide"),
    "adaptive_max_pool_3d": (layer(lambda: nn.AdaptiveMaxPool3d(2), (1, 2, 4, 6, 2)), "3 dim"),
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
    stages = Stages(model, [draw(*shapes) for _ in range(8)], plain=True)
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
    if name in ("linear_of_inputs", "linear_rank_7"):
        model = inner
    if name == "norm_of_inputs":  # A variance near zero would magnify the rounding.
        model = Net(lambda m, x, mean: m.inner(x * 1, mean + 2), inner=inner)
    stages = Stages(model, [draw(*shapes) for _ in range(16)])
    inputs = draw(*shapes)
    assert_close_db(model(*inputs), stages.delegated(*inputs), 30)
    for op in stages.report["ops"]:
        assert (op["reason"] is None) == (op["precision"] == "int8-static")


def test_integers_in_the_ops_of_floats():
    def body(i):
        padded = F.pad(i, (1, -1, 2, 0), value=7)
        counts = (i > 0).sum(1), i.sum(), i.sum((0, 1), keepdim=True)
        logic = (i + 0).logical_not_(), (i + 0).logical_and_(i + 1), i.float().logical_not_()
        return (
            padded,
            i.clamp(max=2),
            i.relu(),
            -i.abs(),
            *counts,
            *logic,
            i.sum().index_select(0, i[0, :1] * 0),
        )

    i = torch.randint(-3, 4, (5, 7))
    assert_close_db(body(i), qopt.compile(function(body), (i,), "fp32")(i), FLOAT_DB)


def test_writes_to_parts_of_a_tensor():
    def body(x):
        y, mask = x * 2, x > 0
        y[:, 1::2] += 1
        y[0].relu_()
        y[:, -1] = 0
        y.chunk(2, 1)[1].sigmoid_().square_()
        mask &= x < 1
        return y, mask

    (x,) = draw((3, 6))
    assert_close_db(body(x), qopt.compile(function(body), (x,), "fp32")(x), FLOAT_DB)


def test_comparisons_and_masks():
    def body(x, counts):
        mask = (x > 0.5) & ~(counts == 2) | (x <= counts)
        picked = torch.where(mask, x, counts).masked_fill(counts != 1, -7)
        return mask, picked, mask.cumsum(0), mask.long() + counts, x.int(), mask + (x < 0)

    x, counts = draw((9, 5))[0], torch.randint(4, (5,))
    fast = qopt.compile(function(body), (x, counts), "fp32")
    assert all(map(torch.equal, fast(x, counts), body(x, counts)))


@pytest.mark.parametrize("name", ["sigmoid", "tanh", "gelu", "gelu_tanh", "silu", "elu", "softmax"])
def test_functions_far_from_zero(name):
    model, _ = ALL[name]()
    x = torch.tensor([[-1e35, -1e12, -200, -88, -20, -1e-20, 0, 1e-6, 9, 90, 1e12, 1e30]] * 2)
    stages = Stages(model, [(x,)], "fp32")
    for (result,) in (stages.reference(x), stages.delegated(x)):
        torch.testing.assert_close(result, model(x), rtol=1e-5, atol=1e-6)


def test_softmax_of_masked_rows_is_pytorchs():
    x = torch.tensor([[-torch.inf] * 3, [-torch.inf, 0, 1], [-3.4e38] * 3])
    stages = Stages(function(lambda x: x.softmax(-1)), [(x,)], "fp32")
    for (result,) in (stages.reference(x), stages.delegated(x)):
        torch.testing.assert_close(result, x.softmax(-1), equal_nan=True)


@pytest.mark.parametrize("index", [-1, 9])
def test_an_index_outside_the_table_is_an_error(index):
    model = nn.Sequential(nn.Embedding(9, 4))
    fast = qopt.compile(model, (torch.tensor([0, 8]),), "fp32")
    with pytest.raises(qopt.Error, match=f"'0' got the index {index}, outside .* from 0 to 8"):
        fast(torch.tensor([3, index]))
    assert torch.equal(fast(torch.tensor([8, 0])), model(torch.tensor([8, 0])))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64])
def test_integers_stay_exact(dtype):
    """B7"""
    model = function(lambda x, y: torch.sub(x * y + 2, y, alpha=3).t().reshape(-1))
    limit = torch.iinfo(dtype).max
    inputs = tuple(torch.randint(-limit, limit, shape, dtype=dtype) for shape in [(3, 4), (4,)])
    assert torch.equal(*Stages(model, [inputs]).delegated(*inputs), model(*inputs))
