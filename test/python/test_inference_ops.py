"""The rest of ordinary inference code, at fixed and at dynamic sizes, against PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._decomp import decomposition_table
from torch.export import Dim

import qopt
from harness import Net, draw, function

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")

# Each takes an image.
BODIES = {
    "cumsum": lambda x: (x.cumsum(2), (x > 0).cumsum(0), x.cumprod(-1)),
    "topk": lambda x: (*x.topk(3), *x.topk(2, 1, largest=False)),
    "sort": lambda x: (*x.sort(2), *x.round().sort(dim=-1, descending=True, stable=True)),
    "argmax": lambda x: (x.argmax(), x.round().argmax(2), x.argmin(-1, keepdim=True), *x.max(1)),
    "extremes": lambda x: (x.amax((1, 3)), x.min(), (x > 1.9).any(2), (x > -0.9).all(), x.prod(1)),
    "variance": lambda x: (x.var(2), x.std((1, 2), correction=0), *torch.var_mean(x, -1)),
    "no_freedom": lambda x: (x[:, :1].var(1), x.var(1, correction=5), x.var(0, correction=3)),
    "norms": lambda x: (F.normalize(x), x.norm(dim=-1), x.logsumexp(2), x.log_softmax(1)),
    "layer_norm": lambda x: (F.layer_norm(x, x.shape[2:]), F.rms_norm(x, x.shape[-1:])),
    "group_norm": lambda x: (F.group_norm(x, 2), F.instance_norm(x)),
    "gather": lambda x: (x.gather(2, x.argmax(2, keepdim=True)), x[:, x[0, :, 0, 0].argsort()]),
    "scatter": lambda x: (
        x.scatter(1, x.argmax(1, keepdim=True), 7.0),
        x.scatter_add(3, x.argmin(3, keepdim=True), x),
        x.index_add(1, torch.tensor([0, 0]), x[:, :2], alpha=2),
    ),
    "index_put": lambda x: (
        x.index_put((torch.tensor([0]), torch.tensor([-1])), x[0, 0]),
        x.index_put((x > 1,), torch.tensor(3.0)),
    ),
    "one_hot": lambda x: F.one_hot(x.argmax(1), 4),
    "ends": lambda x: (x[:, :, -1], x[..., -2:], x[:, :, 1:-1:2], x[..., : x.shape[3] // 2]),
    "sizes": lambda x: (x / x.shape[2], x * x.shape[3] ** -0.5, x + torch.arange(x.shape[3])),
    "made": lambda x: (x.new_ones(x.shape[2], 2), torch.full_like(x, 3), torch.eye(x.shape[2])),
    "triangles": lambda x: (x.tril(), x.triu(1)),
    "moves": lambda x: (x.flip(2), x.repeat(1, 2, 1, 2), x.unfold(3, 3, 2), x.roll(1, 1)),
    "reshapes": lambda x: (x.flatten(2).mT.reshape(-1, 4) * 2, torch.cat([x, -x, x], 3).relu()),
    "shuffle": lambda x: (F.pixel_shuffle(x, 2), x.repeat_interleave(2, 1), x.movedim(1, -1)),
    "pads": lambda x: [
        F.pad(x, (1, 2, 2, 1), m) for m in ("constant", "reflect", "replicate", "circular")
    ],
    "crops": lambda x: [F.pad(x, (-1, 1, 2, -2), m) for m in ("reflect", "replicate", "circular")],
    "nearest": lambda x: (F.interpolate(x, scale_factor=2), F.interpolate(x, (5, 4))),
    "bilinear": lambda x: (
        F.interpolate(x, scale_factor=2, mode="bilinear"),
        F.interpolate(x, (5, 4), mode="bilinear", align_corners=True),
    ),
    "bicubic": lambda x: F.interpolate(x, (7, 13), mode="bicubic"),
    "pools": lambda x: (
        F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(x, 3, 2, 1),
        F.avg_pool2d(x, 2, ceil_mode=True),
        F.adaptive_avg_pool2d(x, (3, 2)),
        F.adaptive_avg_pool2d(x, 1),
        F.adaptive_max_pool2d(x, (3, 2)),
        F.adaptive_max_pool2d(x, 1),
    ),
    "inverses": lambda x: (x.asinh(), (x + 2).acosh(), (x / 3).atanh(), (x / 3).asin()),
    "waves": lambda x: ((x * 4096).sin(), (x * 4096).cos(), x.atan(), (x / 4).tan(), x.cosh()),
    "powers": lambda x: (x**3, x**5, (x + 2) ** -1.5, 2**x, (x + 2) ** x, (x + 2).log2()),
    "rounding": lambda x: (x.round(), x.trunc(), x.sign(), x % 0.75, x // 0.375, x.fmod(-0.5)),
    "integers": lambda x: [(x * 9).long() // -4, (x * 9).int() % 4, (x * 9).long() ** 2],
    "activations": lambda x: (F.softplus(x), F.mish(x), F.selu(x), F.glu(x, 1), F.logsigmoid(x)),
    "tests": lambda x: (x.log().isnan(), (1 / x.round()).isinf(), x.log().nan_to_num().round()),
    "mixes": lambda x: (x.clamp(-x.abs() / 2, x.flip(1)), x.lerp(-x, 0.25), x.addcmul(x, x)),
    "einsum": lambda x: torch.einsum("bchw,bdhw->bcd", x, x),
    "in_place": lambda x: (x + 1).lerp_(x, 0.5).addcmul_(x, x),
}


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
    model = Net(lambda m, x: F.avg_pool2d(m.inner(x).digamma(), 2, divisor_override=3), inner=inner)
    with pytest.raises(qopt.Error) as error:
        qopt.compile(model, draw((1, 2, 4, 4)), "fp32")
    assert str(error.value).splitlines() == [
        "the model has ops that qopt does not support:",
        "  aten.lgamma.default in module 'inner'",
        "  aten.rand_like.default in module 'inner'",
        "  aten.digamma.default in the top module",
        "cannot import aten.avg_pool2d.default in the top module: "
        "divisor_override is not supported",
    ]
