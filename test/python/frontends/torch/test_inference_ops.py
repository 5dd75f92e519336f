"""The rest of ordinary inference code, at fixed and at dynamic sizes, against PyTorch."""

import pytest
import torch
from torch import nn
from torch._decomp import decomposition_table
from torch.export import Dim

import qopt
from harness import Net, draw, function
from op_cases import BODIES

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")


def assert_same(expected, actual):
    torch.testing.assert_close(actual, expected, rtol=2e-5, atol=2e-5, equal_nan=True)


@pytest.mark.parametrize("name", BODIES)
def test_at_fixed_sizes(name):
    (x,) = draw((2, 4, 9, 11))
    assert_same(BODIES[name](x), qopt.compile(function(BODIES[name]), (x,), "fp32")(x))


@pytest.mark.parametrize("name", BODIES)
def test_at_dynamic_sizes(name):
    sizes = dict.fromkeys((0, 2, 3), Dim.DYNAMIC)
    model = function(BODIES[name])
    fast = qopt.compile(model, draw((2, 4, 9, 11)), "fp32", dynamic_shapes=((sizes,),))
    for shape in [(3, 4, 13, 8), (1, 4, 7, 20), (2, 4, 9, 11)]:
        (x,) = draw(shape)
        assert_same(model(x), fast(x))


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
        lambda: Net(lambda m, x: m.inner(x, x, x), inner=nn.MultiheadAttention(8, 2)),
        lambda: nn.BatchNorm1d(6, track_running_stats=False),
        lambda: nn.AvgPool2d(2, divisor_override=3),
        lambda: nn.LSTM(8, 5),
        lambda: nn.GRU(8, 5, batch_first=True),
        lambda: nn.Sequential(nn.GroupNorm(2, 6), nn.PReLU(6), nn.LayerNorm([6, 8]), nn.RMSNorm(8)),
    ],
)
def test_pytorchs_layers(make):
    model, (x,) = make().eval(), draw((3, 6, 8))
    for parameter in model.parameters():
        parameter.data.uniform_(-0.5, 0.5)
    assert_same(model(x), qopt.compile(model, (x,), "fp32")(x))


def test_an_embedding_with_a_greatest_norm():
    model = nn.Embedding(9, 8, max_norm=2.8)
    fast = qopt.compile(model, (torch.tensor([[1, 2, 3]]),), "fp32")
    for ids in torch.randint(9, (4, 1, 3)):
        assert_same(model(ids), fast(ids))


def test_nan_is_the_greatest_and_ties_go_to_the_first():
    def body(x):
        return x.argmax(1), x.argmin(1), x.amax(1), *x.sort(stable=True), x.topk(2).values

    x = torch.tensor([[1, torch.nan, 3, torch.nan], [2, 5, 5, 2], [-torch.inf] * 4])
    assert_same(body(x), qopt.compile(function(body), (x,), "fp32")(x))


def test_an_op_whose_decomposition_declines_is_unsupported(monkeypatch):
    monkeypatch.setitem(decomposition_table, torch.ops.aten.mish.default, lambda _: NotImplemented)
    with pytest.raises(qopt.Error, match=r"does not support:\n  aten\.mish"):
        qopt.compile(nn.Mish(), draw((4,)), "fp32")


def test_one_error_lists_all_that_is_unsupported():
    inner = Net(lambda _, x: torch.lgamma(x) + torch.rand_like(x))
    model = Net(lambda m, x: m.inner(x).digamma(), inner=inner)
    with pytest.raises(qopt.Error) as error:
        qopt.compile(model, draw((1, 2, 4, 4)), "fp32")
    assert str(error.value).splitlines() == [
        "the model has ops that qopt does not support:",
        "  aten.lgamma.default in module 'inner'",
        "  aten.rand_like.default in module 'inner'",
        "  aten.digamma.default in the top module",
    ]
