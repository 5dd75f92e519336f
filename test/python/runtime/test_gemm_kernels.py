"""The runtime's own kernels for products, against those of XNNPACK and the reference graph."""

import itertools
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.export import Dim

import qopt
from harness import Net, Stages, assert_close_db, count_steps, draw
from op_cases import CONVS, TRANSPOSED

PLAIN = {"guard": False, "refine": False}
FLAGS = Path("/proc/cpuinfo").read_text().split()


@pytest.fixture(params=["avx2", "avx512_vnni"])
def kernels(request):
    if request.param not in FLAGS:
        pytest.skip(f"the processor lacks {request.param}")
    return request.param


@pytest.fixture
def compile_both(monkeypatch, kernels):
    def compile_both(*args, make=qopt.compile, **kwargs):
        for choice in ("xnnpack", kernels):
            monkeypatch.setenv("QOPT_KERNELS", choice)
            yield make(*args, **kwargs)

    return compile_both


@pytest.mark.parametrize(("threads", "relu"), [(1, False), (3, True)])
@pytest.mark.parametrize(("kind", "arguments", "shape"), CONVS)
def test_a_conv_has_the_same_bits(compile_both, kind, arguments, shape, threads, relu):
    model = nn.Sequential(kind(*arguments, bias=relu), nn.ReLU6() if relu else nn.Identity())
    (x,) = draw(shape)
    # Float kernels differ in the last bit, and so would their statistics.
    prepared = qopt.prepare(model, (x,), calibration=[(x,)], threads=threads)
    theirs, ours = compile_both(prepared, make=qopt.convert, **PLAIN)
    for given in (x, 3 * x):
        assert torch.equal(theirs(given), ours(given))


@pytest.mark.parametrize("choice", ["xnnpack", "avx2", "avx512_vnni"])
@pytest.mark.parametrize(
    ("kind", "arguments", "shape"), [*CONVS, *TRANSPOSED, (nn.Linear, (70, 19), (2, 9, 70))]
)
def test_a_float_result_is_that_of_the_reference(monkeypatch, choice, kind, arguments, shape):
    if choice not in ["xnnpack", *FLAGS]:
        pytest.skip(f"the processor lacks {choice}")
    monkeypatch.setenv("QOPT_KERNELS", choice)
    model = nn.Sequential(kind(*arguments), nn.Hardtanh(-0.3, 2))
    (x,) = draw(shape)
    stages = Stages(model, [(x,)], threads=3)
    assert stages.report["ops"][0]["precision"] == "int8-static"
    assert_close_db(model(x), stages.reference(x)[0], 25)
    # Where the two round a tie differently, one product changes.
    for given in (x, 3 * x):
        assert_close_db(stages.reference(given), stages.delegated(given), 70)


@pytest.mark.parametrize(("kind", "shape"), [(nn.Conv1d, (2, 33, 7)), (nn.Conv2d, (3, 33, 5, 4))])
def test_a_dynamic_pointwise_conv_quantizes_each_pixel(compile_both, kind, shape):
    model, x = kind(33, 20, 1, bias=False), torch.randn(shape)
    x[..., 0] *= 1000
    for fast in compile_both(model, (x,), "int8-dynamic", refine=False):
        assert fast.report.to_dict()["ops"][0]["precision"] == "int8-dynamic"
        assert_close_db(model(x)[..., 1:], fast(x)[..., 1:], 35)


# Winograd's method has room for the sums of the first, and not of the second.
@pytest.mark.parametrize("channels", [112, 128, 1856])
def test_the_greatest_sums_do_not_overflow(compile_both, channels):
    model = nn.Conv2d(channels, 2, 3, bias=False)
    model.weight[0], model.weight[1] = 1, -1
    x = torch.ones(1, channels, 10, 10)
    config = qopt.Config({"activation": {"observer": "min_max"}})
    _, ours = compile_both(model, (x,), config, [(x,)], **PLAIN)
    assert_close_db(model(x), ours(x), 45)


@pytest.mark.parametrize("channels", [96, 128])
def test_the_greatest_sums_of_a_wide_conv_have_the_same_bits(compile_both, channels):
    model = nn.Conv2d(channels, 64, 3, padding=1, bias=False)
    model.weight[:] = torch.randint(2, model.weight.shape) * 2 - 1
    model.weight[0], model.weight[1] = 1, -1
    x = torch.cat([torch.ones(1, channels, 16, 16), torch.randint(2, (1, channels, 16, 16))])
    config = qopt.Config({"activation": {"observer": "min_max"}})
    theirs, ours = compile_both(model, (x,), config, [(x,)], **PLAIN)
    assert torch.equal(theirs(x), ours(x))


def make_chains(rows, depth, length):
    """Integers whose chains of `length` are safe, most of them with no room to spare."""
    blocks = -(-depth // (2 * length))
    shares = torch.rand(rows, blocks, 2, length) + 0.3
    units = 2 ** torch.randint(1 + length // 4, (rows, blocks, 2, 1))
    steps = (shares / shares.sum(-1, keepdim=True) * 128).floor()
    steps[..., 0] += 128 - steps.sum(-1)
    signs = torch.randint(2, (rows, blocks, 2, 1)) * 2 - 1
    chains = torch.minimum(steps, 127 // units) * units * signs
    weights = chains.unflatten(-1, (-1, 2)).transpose(2, 3).flatten(1)[:, :depth].clone()
    # This gives each row a scale of 1.
    weights[:, : 2 * length] = 0
    weights[:, 0] = 127
    return weights


@pytest.mark.parametrize("recipe", ["int8-static", "int8-dynamic"])
@pytest.mark.parametrize("length", [2, 4, 6])
@pytest.mark.parametrize(("depth", "width"), [(25, 3), (45, 8), (64, 27), (1601, 40)])
def test_full_chains_are_exact_on_the_greatest_inputs(compile_both, recipe, length, depth, width):
    model = Net(lambda m, x: m.second(m.first(x)) + m.third(x).sum(-1, keepdim=True))
    model.first, model.third = (nn.Linear(depth, width) for _ in range(2))
    model.second = nn.Linear(width, 1)
    for layer in (model.first, model.third):
        layer.weight.copy_(make_chains(width, depth, length))
    x = torch.cat([torch.ones(3, depth), torch.randint(2, (58, depth)), torch.rand(70, depth)])
    sizes = (({0: Dim("rows", min=1)},),)
    theirs, ours = compile_both(model, (x,), recipe, [(x,)], sizes, 2, **PLAIN)
    for rows in (1, 2, 3, 5, 131):
        assert_close_db(theirs(x[:rows]), ours(x[:rows]), 110)


@pytest.mark.parametrize(
    "recipe", ["int4-dynamic", "int8-weight-only", "int4-weight-only", "fp16-dynamic"]
)
@pytest.mark.parametrize(("depth", "width"), [(1, 1), (17, 7), (32, 16), (96, 45), (1101, 33)])
def test_narrow_weights_follow_the_reference(monkeypatch, kernels, recipe, depth, width):
    monkeypatch.setenv("QOPT_KERNELS", kernels)
    model = nn.Sequential(nn.Linear(depth, width), nn.Hardtanh(-900, 1000))
    model[0].weight[0] = -model[0].weight.abs().max()
    for rows in (1, 3, 13, 150):
        x = draw((rows, depth))[0] * torch.randn(rows, 1) * 100
        x[0] = x[0].abs().max()
        stages = Stages(model, [(x,)], recipe)
        assert_close_db(stages.reference(x), stages.delegated(x), 70 if "4-dyn" in recipe else 110)
    rows = qopt.compile(model, (x,), recipe, guard=False).profile((x,))
    assert {row["engine"] for row in rows if row["op"] == "FullyConnected"} == {"qopt"}


@pytest.mark.parametrize(("depth", "width"), [(1101, 33), (3, 11003), (257, 129)])
@pytest.mark.parametrize("rows", [2, 5, 13, 20])
def test_a_float_linear_with_few_rows(monkeypatch, kernels, rows, depth, width):
    monkeypatch.setenv("QOPT_KERNELS", kernels)
    last = nn.GELU() if rows % 2 else nn.Hardtanh(-1e11, 2e11)
    model = nn.Sequential(nn.Linear(depth, width, bias=rows != 5), last)
    (x,) = draw((rows, depth))
    x[0] *= 1e12
    fast = qopt.compile(model, (x,), "fp32", threads=3)
    assert_close_db(tuple(model(x).double()), tuple(fast(x).double()), 110)
    assert {row["engine"] for row in fast.profile((x,)) if row["op"] == "FullyConnected"} == {
        "qopt"
    }


@pytest.mark.parametrize("recipe", ["fp32", "fp16-dynamic", "int8-weight-only", "int4-weight-only"])
@pytest.mark.parametrize("size", [7, (3, 9)])
def test_a_float_depthwise_conv_takes_any_weights(compile_both, recipe, size):
    model, x = nn.Conv2d(21, 21, size, padding=2, groups=21), draw((2, 21, 9, 30))
    theirs, ours = compile_both(model, x, recipe)
    assert_close_db(theirs(*x), ours(*x), 120)
    assert {row["engine"] for row in ours.profile(x) if row["op"] == "Convolution"} == {"qopt"}


@pytest.mark.parametrize(
    "arguments",
    [
        (3, 1, 7, 1, 3),
        (5, 16, (2, 4), (3, 1), (4, 5), (2, 3)),
        (70, 9, 1),
        (32, 32, 3, 1, 1, 1, 4),
        (6, 39, 3, 2, 1, 1, 3),
        (20, 10, 5, 1, 0, 1, 10),
    ],
)
def test_a_float_conv_with_few_channels_in_a_group(monkeypatch, kernels, arguments):
    monkeypatch.setenv("QOPT_KERNELS", kernels)
    model = nn.Sequential(nn.Conv2d(*arguments), nn.Hardtanh(-0.3, 0.5))
    x = draw((2, arguments[0], 23, 31))
    fast = qopt.compile(model, x, "fp32", threads=3)
    assert_close_db(model(*x), fast(*x), 115)
    assert {row["engine"] for row in fast.profile(x) if row["op"] == "Convolution"} == {"qopt"}


@pytest.mark.parametrize(("kind", "arguments", "shape"), CONVS)
def test_a_dynamic_conv_agrees(compile_both, kind, arguments, shape):
    """A depthwise one reads floats, and the others quantize each image."""
    x = draw(shape)[0]
    x[0] *= 50
    model = nn.Sequential(kind(*arguments), nn.ReLU())
    theirs, ours = compile_both(model, (x,), "int8-dynamic", threads=2)
    assert_close_db(tuple(theirs(x)), tuple(ours(x)), 100)


@pytest.mark.parametrize("recipe", ["int8-static", "int8-dynamic"])
@pytest.mark.parametrize(("depth", "width"), [(1, 1), (17, 7), (64, 44), (1100, 67), (70, 190)])
def test_a_linear_agrees_at_any_number_of_rows(compile_both, recipe, depth, width):
    model = nn.Sequential(nn.Linear(depth, width), nn.Hardtanh(-0.5, 1))
    example = draw((8, depth))
    theirs, ours = compile_both(model, example, recipe, [example], ({0: Dim("rows", min=1)},), 2)
    for rows in (*range(1, 9), 133, 500):
        x = draw((rows, depth))[0] * torch.randn(rows, 1).round()
        torch.testing.assert_close(ours(x), theirs(x), rtol=1e-6, atol=1e-6)


def test_they_run_only_where_they_are_chosen(compile_both):
    x = draw((4, 8))
    theirs, ours = compile_both(nn.Linear(8, 8), x, "int8-dynamic")
    assert [row["op"] for row in theirs.profile(x)] == ["CheckRange", "Convert", "FullyConnected"]
    assert [row["op"] for row in ours.profile(x)] == ["CheckRange", "FullyConnected"]


def test_a_wrong_choice_is_an_error(monkeypatch):
    monkeypatch.setenv("QOPT_KERNELS", "neon")
    with pytest.raises(qopt.Error, match="QOPT_KERNELS is 'neon'; expected xnnpack, avx2 or"):
        qopt.compile(nn.Linear(8, 8), draw((4, 8)), "int8-dynamic")


@pytest.mark.parametrize(
    "recipes", list(itertools.product(["int4-dynamic", "int8-dynamic"], repeat=3))
)
def test_layers_on_both_sides_share_a_dynamic_input(compile_both, recipes):
    layers = nn.ModuleList(nn.Linear(32, 32) for _ in recipes)
    model = Net(lambda m, x: (m.layers[0](x) + m.layers[1](x)) * m.layers[2](x), layers=layers)
    config = qopt.Config("fp32")
    for index, recipe in enumerate(recipes):
        config.set_module_name(f"layers.{index}", recipe)
    x = draw((5, 32))
    theirs, ours = compile_both(model, x, config)
    assert_close_db(theirs(*x), ours(*x), 120)


def test_a_residual_block_follows_the_reference(monkeypatch, kernels):
    def body(m, x):
        y = m.first(x).relu()
        return y + m.third(m.depthwise(m.second(y))), y

    monkeypatch.setenv("QOPT_KERNELS", kernels)
    convs = {name: nn.Conv2d(16, 16, 3, padding=1) for name in ("first", "second", "third")}
    model = Net(body, depthwise=nn.Conv2d(16, 16, 3, padding=1, groups=16), **convs)
    x = draw((2, 16, 9, 9))
    stages = Stages(model, [x])
    step = max(scale for scale, _ in stages.activation_qparams())
    for expected, actual in zip(stages.reference(*x), stages.delegated(*x), strict=True):
        assert count_steps(expected, actual, step) <= 2


def test_a_profile_has_one_row_for_a_clamped_sum():
    model = Net(lambda m, x: (m.layer(x) + x).relu().tanh(), layer=nn.Linear(8, 8))
    x = draw((4, 8))
    rows = qopt.compile(model, x, "fp32").profile(x)
    assert [row["op"] for row in rows] == ["CheckRange", "FullyConnected", "Add", "Tanh"]


@pytest.mark.parametrize("recipe", ["int4-dynamic", "int8-weight-only"])
def test_loads_with_other_kernels_share_no_packed_weights(monkeypatch, tmp_path, kernels, recipe):
    x = draw((2, 512))
    fast = qopt.compile(nn.Linear(512, 512), x, recipe, guard=False)
    fast.save(tmp_path)
    first = qopt.load(tmp_path)
    monkeypatch.setenv("QOPT_KERNELS", kernels)
    for loaded in (first, qopt.load(tmp_path)):
        assert_close_db(fast(*x), loaded(*x), 100)
