"""A recipe rounds only where that pays."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.ops import FrozenBatchNorm2d

import qopt
from harness import Net, assert_close_db, column, draw, trained


def compile_unrepaired(model, batches, recipe="int8-static", **options):
    return qopt.compile(model, batches[0], recipe, batches, min_sqnr_db=-200, **options)


def make_residual():
    def body(m, x):
        y = m.first(x).relu()
        return m.last(F.max_pool2d(y + m.second(y), 2)) + 100

    convs = {name: nn.Conv2d(8, 8, 3, padding=1) for name in ("first", "second", "last")}
    return Net(body, **convs), [draw((2, 8, 8, 8)) for _ in range(8)]


def test_cheap_ops_between_layers_are_in_int8_and_the_output_is_not():
    """S6"""
    model, batches = make_residual()
    fast = compile_unrepaired(model, batches)
    assert set(column(fast, "precision").values()) == {"int8-static"}
    assert_close_db(model(*batches[0]) - 100, fast(*batches[0]) - 100, 30)


@pytest.mark.parametrize(
    "options",
    [
        {"guard": False},
        {"recipe": qopt.Config({"activation": {"observer": "min_max"}})},
        {"recipe": qopt.Config({"activation": {"type": "u8"}}), "backend": "executorch"},
    ],
)
def test_what_is_spelled_out_rounds_the_output_too(options):
    model, batches = nn.Conv2d(8, 8, 3), [draw((2, 8, 12, 12))]
    assert compile_unrepaired(model, batches, **options)(*batches[0]).unique().numel() <= 256
    assert compile_unrepaired(model, batches)(*batches[0]).unique().numel() > 1000


def test_a_rule_that_names_a_cheap_op_is_followed():
    model, batches = Net(lambda m, x: m.fc(x) + x, fc=nn.Linear(8, 8)), [draw((16, 8))]
    named = qopt.Config("int8-static").set_object_type(torch.add, "int8-static")
    assert column(compile_unrepaired(model, batches), "precision")["add"] == "fp32"
    assert column(compile_unrepaired(model, batches, named), "precision")["add"] == "int8-static"


def test_a_mask_of_infinities_may_be_an_input():
    def make_inputs():
        return torch.randn(8, 16), torch.full((8, 16), -torch.inf).triu(5)

    model = Net(
        lambda m, x, mask: m.last((m.first(x) + mask).softmax(-1)),
        first=nn.Linear(16, 16),
        last=nn.Linear(16, 4),
    )
    batches = [make_inputs() for _ in range(8)]
    assert_close_db(model(*batches[0]), compile_unrepaired(model, batches)(*batches[0]), 35)


def test_a_rare_large_value_is_not_clipped():
    model, batches = nn.Conv2d(4, 4, 3), [(torch.randn(1, 4, 256, 256),) for _ in range(4)]
    (x,) = batches[0]
    x[0, 0, 9, 9] = 40
    fast = compile_unrepaired(model, batches)
    assert_close_db(model(x)[..., 7:10, 7:10], fast(x)[..., 7:10, 7:10], 30)


def make_frozen_norm():
    norm = FrozenBatchNorm2d(8)
    for buffer in norm.buffers():
        buffer.uniform_(0.3, 2)
    return norm


AFFINE = {
    "frozen batch norm": (lambda: nn.Conv2d(8, 8, 3), make_frozen_norm),
    "scale after a norm": (
        lambda: nn.Conv2d(8, 8, 3),
        lambda: Net(lambda m, x: m.norm(x) * -2, norm=trained(nn.BatchNorm2d(8))),
    ),
    "layer scale": (
        lambda: nn.Linear(8, 8),
        lambda: Net(lambda m, x: m.gamma * x, gamma=nn.Parameter(torch.randn(8))),
    ),
    "transposed": (
        lambda: nn.ConvTranspose2d(8, 4, 2, groups=2, bias=False),
        lambda: Net(lambda m, x: (1 - x) / m.units, units=nn.Parameter(torch.rand(4, 1, 1) + 1)),
    ),
}


@pytest.mark.parametrize(("recipe", "floor"), [("fp32", 100), ("int8-static", 30)])
@pytest.mark.parametrize("name", AFFINE)
def test_factors_and_offsets_fold_into_their_layer(name, recipe, floor):
    """M5"""
    model = nn.Sequential(*(make() for make in AFFINE[name]), nn.ReLU()).eval()
    batches = [draw((2, 8, 8, 8))]
    fast = compile_unrepaired(model, batches, recipe)
    assert len(column(fast, "kind")) == 2
    assert_close_db(model(*batches[0]), fast(*batches[0]), floor)


def test_a_shared_weight_is_not_copied_for_a_factor():
    model = Net(lambda m, x: m.fc(m.fc(x) * 3) * 5, fc=nn.Linear(8, 8))
    fast = qopt.compile(model, draw((4, 8)), "fp32")
    assert list(column(fast, "kind").values()) == ["linear", "mul"] * 2


@pytest.mark.parametrize("recipe", ["int8-static", "int8-dynamic"])
@pytest.mark.parametrize("activation", [nn.GELU, nn.Hardswish, nn.ReLU6, nn.Tanh])
def test_channels_are_evened_out_across_any_activation(activation, recipe):
    gains = torch.logspace(-2.5, 0, 16)
    first, last = nn.Conv1d(4, 16, 3, bias=False), nn.Conv1d(16, 8, 3)
    first.weight *= gains[:, None, None]
    last.weight /= gains[:, None]
    model = nn.Sequential(first, activation(), last)
    *batches, (x,) = [(torch.randn(2, 4, 200),) for _ in range(9)]
    fast = compile_unrepaired(model, batches, recipe)
    assert column(fast, "precision")["2"] == recipe
    assert_close_db(model(x), fast(x), 28)


def test_the_rounding_errors_of_a_kernel_cancel_on_a_smooth_image():
    model = nn.Conv2d(3, 32, 5, bias=False)
    x = F.interpolate(torch.randn(8, 3, 3, 3), 48, mode="bicubic")
    coarse = qopt.Config({"weight": {"range": [-7, 7]}})
    refined, plain = (
        (compile_unrepaired(model, [(x,)], coarse, refine=refine)(x) - model(x)).norm()
        for refine in (True, False)
    )
    assert refined < 0.7 * plain
