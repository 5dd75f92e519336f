"""The guard, the refinements, and the comparison with float, on data that is new to them."""

import json
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qopt
from harness import Net, as_tuple, assert_close_db, column, draw, function, run_tool
from metrics import sqnr_db

pytestmark = pytest.mark.usefixtures("one_thread")


def measure(model, make_inputs, recipe="int8-static", batches=32, **options):
    """The compiled model, and the SQNR of its worst output."""
    torch.manual_seed(1)
    calibration, tests = [make_inputs() for _ in range(batches)], [make_inputs() for _ in range(8)]
    with warnings.catch_warnings(action="ignore"):
        fast = qopt.compile(model, tests[0], recipe, calibration, **options)
    expected, actual = (
        zip(*(as_tuple(run(*x)) for x in tests), strict=True) for run in (model, fast)
    )
    return fast, min(
        sqnr_db(torch.cat(x), torch.cat(y)) for x, y in zip(expected, actual, strict=True)
    )


def with_gains(layer, gains, dim=0):
    """Scales the output channels, or with `dim` 1 the input channels."""
    shape = [-1 if i == dim else 1 for i in range(layer.weight.dim())]
    layer.weight.mul_(gains.view(shape))
    if dim == 0 and layer.bias is not None:
        layer.bias.mul_(gains)
    return layer


UNEVEN = torch.logspace(-1.5, 1.5, 16)


def small_part_of_a_cat():
    def body(m, x):
        both = torch.cat([m.large(x), m.small(x)], 1)
        return both, both[:, 60:]

    large = with_gains(nn.Linear(8, 60), torch.tensor(500.0))
    return Net(body, large=large, small=nn.Linear(8, 2)), lambda: draw((16, 8))


def small_slice():
    gains = torch.tensor([900.0] * 30 + [1, 1])
    return Net(
        lambda m, x: m.fc(x)[:, 30:].tanh(), fc=with_gains(nn.Linear(8, 32), gains)
    ), lambda: draw((16, 8))


def distant_bound():
    return function(lambda x: (y := x.tanh(), y.clamp(min=100))), lambda: draw((16, 8))


def distant_padding():
    return function(lambda x: (y := x.tanh(), F.pad(y, (1, 0), value=100))), lambda: draw((16, 8))


def constant_mask():
    model = Net(lambda m, x: (m.fc(x) + m.mask).softmax(-1), fc=nn.Linear(8, 16))
    model.register_buffer("mask", torch.full((16, 16), -1e9).triu(1))
    return model, lambda: draw((16, 8))


def stream_with_outliers():
    def body(m, x):
        for branch in m.branches:
            x = x + branch(F.layer_norm(x[..., 1:], [31]))
        return x[..., 1:]

    def make_inputs():
        return (torch.randn(16, 32).index_fill(1, torch.tensor([0]), 400),)

    return Net(body, branches=nn.ModuleList(nn.Linear(31, 32) for _ in range(3))), make_inputs


def uneven_channels_of_a_conv():
    last = with_gains(nn.Conv2d(16, 8, 3), 1 / UNEVEN, dim=1)
    return nn.Sequential(with_gains(nn.Conv2d(4, 16, 1), UNEVEN), nn.SiLU(), last), lambda: draw(
        (2, 4, 9, 9)
    )


def uneven_input_of_a_linear():
    return with_gains(nn.Linear(16, 8), 1 / UNEVEN, dim=1), lambda: (torch.randn(32, 16) * UNEVEN,)


@pytest.mark.parametrize(
    "make",
    [
        small_part_of_a_cat,
        small_slice,
        distant_bound,
        distant_padding,
        constant_mask,
        stream_with_outliers,
        uneven_channels_of_a_conv,
        uneven_input_of_a_linear,
    ],
)
def test_the_guard_saves_what_8_bits_would_flatten(make):
    """S6"""
    model, make_inputs = make()
    (fast, guarded), (_, plain) = (
        measure(model, make_inputs, min_sqnr_db=-200),
        measure(model, make_inputs, guard=False),
    )
    assert guarded > 32
    assert plain < 22
    for op in fast.report.to_dict()["ops"]:
        if op["kind"] in ("conv", "linear"):
            assert op["precision"] in ("int8-static", "int8-dynamic")
            assert op["delegate"] is not None


def test_the_tools_guard_as_python_does(tmp_path):
    model, make_inputs = uneven_channels_of_a_conv()
    prepared = qopt.prepare(model, make_inputs(), calibration=[make_inputs() for _ in range(8)])
    prepared.save(tmp_path / "prepared.mlir")
    prepared.statistics.save(tmp_path / "seen.json")
    passes = ["--xnn-partition", "--cse", f"--quant-convert=statistics={{{tmp_path}/seen.json}}"]
    run_tool("qopt-opt", tmp_path / "prepared.mlir", *passes, "-o", tmp_path / "q.mlir")
    run_tool("qopt-compile", tmp_path / "q.mlir", "--cpu=native", "-o", tmp_path / "saved")
    inputs = make_inputs()
    assert torch.equal(qopt.load(tmp_path / "saved")(*inputs), qopt.convert(prepared)(*inputs))


def through_relu_and_a_pool():
    last = with_gains(nn.Conv2d(16, 16, 3, groups=16), 1 / UNEVEN)
    first = with_gains(nn.Conv2d(4, 16, 3), UNEVEN)
    last.bias.zero_()
    return nn.Sequential(first, nn.ReLU(), nn.MaxPool2d(2), last), lambda: draw((2, 4, 12, 12))


def through_a_residual_add():
    def body(m, x):
        return m.fc(F.adaptive_avg_pool2d((m.a(x) + m.b(x)).relu(), 1).flatten(1))

    a, b = (with_gains(nn.Conv2d(4, 16, 1), UNEVEN) for _ in range(2))
    return Net(body, a=a, b=b, fc=with_gains(nn.Linear(16, 8), 1 / UNEVEN, dim=1)), lambda: draw(
        (16, 4, 2, 2)
    )


def from_a_norm():
    def body(m, x):
        rows = m.norm(x)
        return m.fc(rows), torch.addmm(m.offset, rows, m.matrix)

    matrix, fc = (
        nn.Parameter(torch.randn(16, 5) / UNEVEN[:, None]),
        with_gains(nn.Linear(16, 8), 1 / UNEVEN, dim=1),
    )
    norm = with_gains(nn.LayerNorm(16), UNEVEN)
    return Net(
        body, norm=norm, fc=fc, matrix=matrix, offset=nn.Parameter(torch.rand(5))
    ), lambda: draw((32, 16))


@pytest.mark.parametrize("make", [through_relu_and_a_pool, through_a_residual_add, from_a_norm])
def test_equalized_channels_stay_static(make):
    model, make_inputs = make()
    fast, refined = measure(model, make_inputs)
    assert refined > 32
    assert measure(model, make_inputs, guard=False, refine=False)[1] < 22
    assert {
        op["precision"] for op in fast.report.to_dict()["ops"] if op["kind"] != "layer_norm"
    } == {"int8-static"}


def test_a_value_that_is_read_elsewhere_is_not_equalized():
    def body(m, x):
        hidden = m.first(x).relu()
        return m.second(hidden), hidden

    gains = UNEVEN**0.3
    first, second = (
        with_gains(nn.Linear(8, 16), gains),
        with_gains(nn.Linear(16, 8), 1 / gains, dim=1),
    )
    assert measure(Net(body, first=first, second=second), lambda: draw((32, 8)))[1] > 30


def test_a_channel_that_calibration_hardly_saw_is_not_clipped():
    model = nn.Sequential(nn.Linear(16, 16, bias=False), nn.ReLU(), nn.Linear(16, 16))
    model[0].weight.copy_(torch.eye(16))
    common = torch.tensor([1.0] * 4 + [0.02] * 12)
    fast = qopt.compile(
        model, draw((8, 16)), calibration=[torch.rand(8, 16) * common for _ in range(32)]
    )
    x = torch.rand(8, 16) * common.roll(7)
    assert_close_db(model(x), fast(x), 20)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Conv2d(32, 16, 3, padding=2, groups=2, bias=False), (4, 32, 4, 4)),
        (lambda: nn.Linear(64, 16), (64, 64)),
        (
            lambda: Net(
                lambda m, x: torch.addmm(m.b, x, m.w, alpha=2, beta=-3),
                w=nn.Parameter(torch.randn(64, 16)),
                b=nn.Parameter(torch.randn(16)),
            ),
            (64, 64),
        ),
    ],
)
def test_the_bias_takes_out_the_mean_error_of_the_weight(make, shape):
    model, (x,) = make(), (torch.rand(shape) + 2,)
    coarse = qopt.Config({"weight": {"range": [-15, 15]}})

    def get_mean_error(refine):
        error = qopt.compile(model, (x,), coarse, [x], refine=refine)(x) - model(x)
        return error.transpose(0, 1).flatten(1).mean(1).norm()

    assert get_mean_error(True) < get_mean_error(False) / 5


@pytest.mark.parametrize("shape", [(3, 5, 7, 9), (1, 5, 40, 40)])
def test_the_statistics_of_channels_are_pytorchs(shape, tmp_path):
    model, batches = (
        nn.Sequential(nn.Conv2d(5, 19, 1), nn.ReLU(), nn.Conv2d(19, 2, 1)),
        draw(*[shape] * 3),
    )
    shards = [
        qopt.prepare(model, batches[0], calibration=part).statistics
        for part in (batches[:1], batches[1:])
    ]
    shards[0].merge(shards[1]).save(tmp_path / "seen.json")
    seen, x = json.loads((tmp_path / "seen.json").read_text())["values"], torch.cat(batches)
    for name, value in {"input0": x, "1.out": model[:2](x)}.items():
        rows = value.transpose(0, 1).flatten(1)
        expected = [rows.amin(1).clamp_max(0), rows.amax(1), rows.mean(1), rows.square().mean(1)]
        actual = torch.tensor(seen[name]["channels"])
        actual[:, 2:] /= seen[name]["channel_count"]
        torch.testing.assert_close(actual, torch.stack(expected, 1))


def test_4_bit_scales_are_searched_and_a_grid_is_kept():
    layer, eye = nn.Linear(128, 128, bias=False), torch.eye(128)
    layer.weight.normal_()

    def round_weight(**options):
        return qopt.compile(layer, (eye,), "int4-weight-only", **options)(eye).T

    assert (
        sqnr_db(layer.weight, round_weight())
        > sqnr_db(layer.weight, round_weight(refine=False)) + 0.4
    )
    rows = torch.arange(128)[:, None]
    steps = torch.randint(-8, 8, (128, 128)).clamp_(-1 - rows % 8, rows % 7)
    layer.weight.copy_(steps * torch.rand(128, 4).bfloat16().float().repeat_interleave(32, 1))
    assert torch.equal(round_weight(), layer.weight)


@pytest.mark.parametrize(("rank", "batches", "least_gain"), [(8, 32, 6), (128, 1, -0.5)])
def test_4_bit_errors_cancel_on_data_like_that_of_calibration(rank, batches, least_gain):
    mix = torch.randn(rank, 128) if rank < 128 else torch.eye(128)
    parts = {"fc": nn.Linear(128, 48), "matrix": nn.Parameter(torch.randn(128, 40))}
    model = Net(lambda m, x: (m.fc(y := x.relu() - (-x).relu()), y @ m.matrix), **parts)
    before = model.fc.weight.clone()

    def make_inputs():
        return (torch.randn(32, rank) @ mix,)

    compensated, plain = (
        measure(model, make_inputs, "int4-dynamic", count)[1] for count in (batches, 0)
    )
    assert compensated > plain + least_gain
    assert torch.equal(model.fc.weight, before)


def test_a_layer_that_returns_to_float_keeps_its_weight():
    model, batches = nn.Sequential(nn.Linear(64, 8)), draw(*[(32, 64)] * 4)
    prepared = qopt.prepare(model, batches[0], "int4-dynamic", batches)
    assert sqnr_db(model(batches[0]), qopt.convert(prepared)(batches[0])) < 40
    exact = qopt.convert(prepared, qopt.Config("int4-dynamic").set_module_name("0", None))
    assert_close_db(model(batches[0]), exact(batches[0]), 100)


@pytest.mark.parametrize("recipe", ["int8-static", "int8-dynamic"])
def test_the_report_has_the_sqnr_of_each_output(recipe):
    """S7"""
    model = Net(
        lambda m, x: {"scores": (y := m.fc(x)), "best": y.argmax(1), "odds": y.exp()},
        fc=nn.Linear(8, 8),
    )
    batches = draw(*[(16, 8)] * 9)
    with warnings.catch_warnings(action="error", category=UserWarning):
        fast = qopt.compile(model, batches[0], recipe, iter(batches))
    outputs = {row["name"]: row["sqnr_db"] for row in fast.report.to_dict()["outputs"]}
    assert list(outputs) == ["scores", "best", "odds"]
    for name in ("scores", "odds"):
        expected, actual = (torch.cat([run(x)[name] for x in batches]) for run in (model, fast))
        assert outputs[name] == pytest.approx(sqnr_db(expected, actual), abs=0.06)
        assert f"{outputs[name]:.1f} dB (score" in str(fast.report)


POLES = {
    "div": lambda x: x / (x.abs() + 1),
    "rsqrt": lambda x: (x * x + 1).rsqrt(),
    "log": lambda x: (x.abs() + 1).log(),
    "reciprocal": lambda x: (x.abs() + 1).flatten().reciprocal(),
    "power": lambda x: (x.abs() + 1) ** -0.25,
    "root": lambda x: x / (x * x + 1).sqrt(),
}


RECIPES = pytest.mark.parametrize(
    "recipe", ["int8-static", qopt.Config({"activation": {"type": "u8"}})], ids=["plain", "u8"]
)


@RECIPES
@pytest.mark.parametrize("name", POLES)
def test_a_divisor_is_not_rounded_to_zero(name, recipe):
    model, batches = function(POLES[name]), [(torch.randn(4, 64) * 300,) for _ in range(8)]
    with warnings.catch_warnings(action="ignore"):
        guarded, plain = (
            qopt.compile(model, batches[0], recipe, batches, guard=x, min_sqnr_db=-200)
            for x in (True, False)
        )
    x = torch.zeros(4, 64)
    assert not plain(x).isfinite().any()
    assert torch.equal(guarded(x), model(x))


def draw_image_and_integers(*shapes):
    """Floats could bring NaN to the sampler, and would stay in float for that reason alone."""
    return torch.rand(1, 3, 96, 96) - 0.5, *(torch.randint(-500, 500, shape) for shape in shapes)


def sampled_along_a_flow():
    def body(m, image, grid, flow):
        return F.grid_sample(m.conv(image), grid * 1e-3 + flow * 5e-5, align_corners=False)

    shape = (1, 8, 8, 2)
    return Net(body, conv=nn.Conv2d(3, 4, 1)), lambda: draw_image_and_integers(shape, shape)


def sampled_on_an_affine_grid():
    def body(m, image, theta):
        grid = F.affine_grid(theta / 1024, (1, 4, 8, 8), align_corners=True)
        return F.grid_sample(m.conv(image), grid, mode="nearest", align_corners=True)

    return Net(body, conv=nn.Conv2d(3, 4, 1)), lambda: draw_image_and_integers((1, 2, 3))


def looked_up_by_whole_floats():
    def body(m, image, row, column):
        return m.conv(image).flatten(2)[..., (row * 6 + column).long()]

    return Net(body, conv=nn.Conv2d(3, 4, 1)), lambda: (
        torch.randn(1, 3, 6, 6),
        *torch.randint(5, (2, 32)).float(),
    )


@pytest.mark.parametrize(
    "make", [sampled_along_a_flow, sampled_on_an_affine_grid, looked_up_by_whole_floats]
)
@RECIPES
def test_coordinates_stay_in_float_and_their_image_does_not(make, recipe):
    model, make_inputs = make()
    fast, decibels = measure(model, make_inputs, recipe, min_sqnr_db=-200)
    assert decibels > 35 > 20 > measure(model, make_inputs, guard=False)[1]
    assert column(fast, "precision")["conv"] == "int8-static"


MASKS = {
    "filled": lambda x: x.masked_fill(x > 1.5, -torch.inf) * 0.5 + x,
    "added": lambda x: x + torch.where(x > 1.5, -torch.inf, 0.0).t().t(),
    "padded": lambda x: F.pad(x, (0, 2), value=-torch.inf) - 1,
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_of_infinities_stays_in_float_up_to_its_softmax(name):
    def body(m, x):
        return m.last(MASKS[name](x).softmax(-1)[:, :16] + x)

    fast, decibels = measure(Net(body, last=nn.Linear(16, 4)), lambda: draw((8, 16)))
    assert (column(fast, "precision")["last"], decibels > 30) == ("int8-static", True)
    assert "it brings in NaN or infinity" in str(fast.report)
