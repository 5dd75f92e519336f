"""Whole graphs: fan-out, sharing, in-place ops, extreme scales, and the host between delegates."""

import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import prune

import qopt
from harness import FLOAT_DB, Net, Stages, assert_close_db, draw, function, trained

IMAGE = (1, 4, 8, 8)


def check(model, shapes, int8_db=30):
    """Returns the int8 report, after holding both recipes to PyTorch."""
    inputs = draw(*shapes)
    expected = model(*(x.clone() for x in inputs))
    assert_close_db(expected, qopt.compile(model, inputs, "fp32")(*inputs), FLOAT_DB)
    fast = qopt.compile(model, inputs, calibration=[inputs, *(draw(*shapes) for _ in range(15))])
    assert_close_db(expected, fast(*inputs), int8_db)
    return fast.report.to_dict()


def on_host(x):
    """The identity, as an op that XNNPACK refuses."""
    return F.max_pool2d(x, 1)


def test_folding_a_norm_leaves_a_shared_conv_alone():
    """M5"""
    model = Net(
        lambda m, x: (m.left(m.conv(x)), m.right(m.conv(x)), m.conv(x)),
        conv=nn.Conv2d(4, 8, 3),
        left=trained(nn.BatchNorm2d(8)),
        right=trained(nn.BatchNorm2d(8)),
    )
    assert [op["name"] for op in check(model, [IMAGE])["ops"]] == ["conv", "conv@1", "conv@2"]


def test_a_norm_after_a_linear_on_sequences_is_not_folded():
    # Its channels are dimension 1, and here as many as the linear's.
    model = nn.Sequential(nn.Linear(5, 6), trained(nn.BatchNorm1d(6))).eval()
    assert [op["kind"] for op in check(model, [(2, 6, 5)])["ops"]] == ["linear", "batch_norm"]


def test_a_value_with_other_uses_is_not_clamped():
    """M4"""

    def body(m, x):
        y, z = m.conv(x), m.conv(x * 2)
        return y + y.relu(), z, z.relu()

    check(Net(body, conv=nn.Conv2d(4, 8, 3)), [IMAGE])


def test_results_may_repeat_or_be_inputs_or_constants():
    """G10"""

    def body(m, x):
        y = m.linear(x)
        return y, x, y, m.linear.bias

    model = Net(body, linear=nn.Linear(8, 8))
    check(model, [IMAGE])
    (x,) = draw(IMAGE)
    _, same, _, bias = qopt.compile(model, (x,), calibration=[(x,)])(x)
    assert torch.equal(same, x)
    assert torch.equal(bias, model.linear.bias)


def test_a_skip_around_the_host_makes_no_cycle():
    """G10"""

    def body(m, x):
        y = m.first(x)
        return y + m.second(on_host(y))

    model = Net(body, first=nn.Conv2d(4, 4, 1), second=nn.Conv2d(4, 4, 1))
    assert [op["delegate"] for op in check(model, [IMAGE])["ops"]] == [0, None, 1, 1]


def test_writes_in_place_reach_every_view():
    def body(m, x):
        y = m.conv(x)
        flat = F.dropout(y, training=False).view(-1)
        y.relu_()
        flat += 1
        return flat, y

    check(Net(body, conv=nn.Conv2d(4, 8, 3)), [IMAGE])


@pytest.mark.parametrize(
    "view", [lambda y: torch.einsum("nchw->nhwc", y), lambda y: y.unsafe_chunk(2, 1)[0]]
)
def test_a_write_through_an_unknown_view_is_not_dropped(view):
    def body(x):
        y = x * 2
        view(y).relu_()
        return y

    (x,) = draw(IMAGE)
    assert torch.equal(body(x), qopt.compile(function(body), (x,), "fp32")(x))


def test_data_movement_in_place():
    def body(x):
        y = x + 1
        same = y.type_as(x)
        y.squeeze_(0).transpose_(0, 1).unsqueeze_(0).relu_()
        return same, (x * 2).flatten(1).T

    check(function(body), [IMAGE])


def test_one_tensor_as_two_examples_gives_two_inputs():
    x, y = draw(IMAGE, IMAGE)
    assert torch.equal(qopt.compile(function(torch.sub), (x, x), "fp32")(x, y), x - y)


def test_a_weight_that_is_a_view_of_a_parameter_is_quantized():
    """M5"""
    model = Net(lambda m, x: F.linear(x, m.w.view(8, 6).t()), w=nn.Parameter(torch.randn(48)))
    assert [op["precision"] for op in check(model, [IMAGE])["ops"]] == ["int8-static"]


def test_arithmetic_on_parameters_is_folded():
    """M5"""
    pruned = prune.l1_unstructured(nn.Conv2d(4, 8, 3), "weight", 0.5)
    scaled = Net(
        lambda m, x: F.conv2d(x, (1 - m.gain) * m.conv.weight.clamp(-0.1, 0.1) + m.shift),
        conv=nn.Conv2d(4, 8, 3),
        gain=nn.Parameter(torch.rand(8, 1, 1, 1)),
        shift=nn.Parameter(torch.rand(3, 1) / 10),
    )
    for model in (pruned, scaled):
        assert [op["precision"] for op in check(model, [IMAGE])["ops"]] == ["int8-static"]


@pytest.mark.parametrize("axes", [(1, 2), (0, 1)])
def test_a_long_mean_keeps_its_precision(axes):
    x = torch.rand((2, 4096, 4096) if axes == (1, 2) else (4096, 4096, 2)) + 1
    stages = Stages(function(lambda x: x.mean(axes)), [(x,)], "fp32")
    expected = x.double().mean(axes).float()
    assert_close_db(expected, stages.reference(x), FLOAT_DB)
    assert_close_db(expected, stages.delegated(x), FLOAT_DB)


@pytest.mark.parametrize("reduce", [torch.mean, torch.sum])
@pytest.mark.parametrize("terms", [2048, 2049, 7000, 65536])
def test_nearly_equal_terms_keep_their_precision(reduce, terms):
    x = torch.randn(terms, 40) * 1e-5 + torch.linspace(0.5, 1, 40)
    fast = qopt.compile(function(lambda x: reduce(x, 0)), (x,), "fp32")
    rtol = 4e-5 if terms <= 2048 else 1e-6
    torch.testing.assert_close(fast(x), reduce(x.double(), 0).float(), rtol=rtol, atol=0)


def test_a_long_average_pool_keeps_its_precision():
    pool, x = nn.AdaptiveAvgPool1d(1), torch.randn(1, 2, 3 * 10**6) * 1e-4 + 0.9
    stages, expected = Stages(pool, [(x,)], "fp32"), pool(x.double()).float()
    assert_close_db(expected, stages.reference(x), FLOAT_DB)
    assert_close_db(expected, stages.delegated(x), FLOAT_DB)


@pytest.mark.parametrize("weight", [0, 1e-7, 1e-30])
@pytest.mark.parametrize("bias", [0, 5])
def test_vanishing_channels_keep_their_bias_in_int8(weight, bias):
    """S5"""
    conv = nn.Conv2d(4, 4, 3)
    conv.weight[:2] *= weight
    conv.bias[:2] = bias
    assert check(conv, [IMAGE], 35)["ops"][0]["precision"] == "int8-static"


def test_activations_of_zeros_get_a_usable_scale():
    """S5"""
    model = nn.Sequential(nn.Linear(8, 8, bias=False), nn.ReLU(), nn.Linear(8, 8)).eval()
    zeros = torch.zeros(3, 8)
    assert_close_db(model(zeros), qopt.compile(model, (zeros,), calibration=[zeros])(zeros), 35)


def test_scales_beyond_xnnpacks_limits_fall_back_with_a_reason():
    """G12"""
    model, inputs = function(lambda x, y: x + y * 1e5), draw(IMAGE, IMAGE)
    fast = qopt.compile(model, inputs, calibration=[inputs], guard=False)
    assert_close_db(model(*inputs), fast(*inputs), 30)
    add = fast.report.to_dict()["ops"][-1]
    assert (add["precision"], add["delegate"]) == ("fp32", 0)
    assert "outside XNNPACK's [2^-10, 2^8)" in add["reason"]


def test_a_sum_that_could_overflow_runs_in_float():
    """G12"""
    linear = nn.Linear(70_000, 2)
    linear.weight.fill_(1)
    x = torch.ones(1, 70_000)
    fast = qopt.compile(linear, (x,), calibration=[x])
    assert_close_db(linear(x), fast(x), 40)
    assert "may overflow 32 bits" in fast.report.to_dict()["ops"][0]["reason"]


def test_empty_tensors_run_on_the_host():
    x = torch.zeros(0, 4, 8, 8)
    model = nn.Sequential(nn.Conv2d(4, 2, 3), nn.ReLU(), nn.Flatten()).eval()
    assert qopt.compile(model, (x,), calibration=[x])(x).shape == (0, 72)


class RandomGraph(nn.Module):
    """Each step reads one or two earlier values, all of one shape."""

    def __init__(self, rng):
        super().__init__()
        self.layers = nn.ModuleList()
        self.steps = [
            (self._pick(rng), rng.randint(max(0, count - 3), count), rng.randint(0, count))
            for count in range(rng.randint(2, 12))
        ]
        self.results = [-1, *rng.choices(range(len(self.steps)), k=rng.randint(0, 2))]

    def _pick(self, rng):
        if rng.random() < 0.4:
            self.layers.append(
                rng.choice(
                    [
                        nn.Conv2d(4, 4, 3, padding=1),
                        nn.Conv2d(4, 4, 3, padding=1, groups=4),
                        nn.Linear(4, 4),
                        trained(nn.BatchNorm2d(4)),
                    ]
                )
            )
            index = len(self.layers) - 1
            return lambda x, _: self.layers[index](x)
        return rng.choice(
            [
                torch.add,
                torch.add,
                lambda x, y: x * y.mean((2, 3), keepdim=True) + 0.5,
                lambda x, _: F.relu(x + 0.5),
                lambda x, _: F.max_pool2d(x, 3, 1, 1),
                lambda x, _: F.avg_pool2d(x, 3, 1, 1),
                lambda x, _: x.permute(0, 2, 3, 1),
                lambda x, y: (x.flatten(1) + y.flatten(1)).view_as(x),
                lambda x, _: on_host(x),
                lambda x, _: on_host(x),
            ]
        )

    def forward(self, x):
        values = [x]
        for step, first, second in self.steps:
            values.append(step(values[first], values[second]))
        return tuple(values[index] for index in self.results)


@pytest.mark.parametrize("seed", range(40))
def test_random_graph(seed):
    """G10"""
    model = RandomGraph(random.Random(seed)).eval()
    batches = [draw((2, 4, 4, 4)) for _ in range(4)]
    expected = model(*batches[0])
    assert_close_db(expected, Stages(model, batches, "fp32").delegated(*batches[0]), FLOAT_DB)

    stages = Stages(model, batches)
    delegated = stages.delegated(*batches[0])
    assert_close_db(stages.reference(*batches[0]), delegated, 35)
    assert_close_db(expected, delegated, 20)
