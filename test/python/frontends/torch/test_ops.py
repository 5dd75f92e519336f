"""Each op three ways: on XNNPACK, in the reference graph on the host, and in PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qopt
from harness import FLOAT_DB, Net, Stages, assert_close_db, count_steps, draw, function
from op_cases import ALL, FLOAT, HOST, INT8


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
    stages = Stages(model, [draw(*shapes) for _ in range(32)], guard=False)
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
    stages = Stages(model, [draw(*shapes) for _ in range(8)], guard=False, refine=False)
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
    stages = Stages(model, [draw(*shapes) for _ in range(16)], guard=False)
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
