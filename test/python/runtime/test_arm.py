"""Models that are compiled here, and run on emulated Arm processors."""

import subprocess

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import emulated
import qopt
from harness import (
    FLOAT_DB,
    ROOT,
    Net,
    Stages,
    assert_close_db,
    count_steps,
    draw,
    function,
    needs_arm,
    run_tool,
)
from op_cases import BODIES, CONVS, FLOAT, INT8, TRANSPOSED

pytestmark = needs_arm


def side_by_side(layers):
    return Net(
        lambda m, *xs: tuple(layer(x) for layer, x in zip(m.layers, xs, strict=True)),
        layers=nn.ModuleList(layers),
    )


@pytest.mark.parametrize("name", INT8)
def test_int8_is_within_one_step_of_the_reference(name, arms):
    model, shapes = INT8[name]()
    stages = Stages(model, [draw(*shapes) for _ in range(4)], guard=False)
    (scale, _), fast = stages.activation_qparams()[-1], stages.load()
    # Some of these saturate.
    inputs = [1.5 * x for x in draw(*shapes)]
    (expected,) = stages.reference(*inputs)
    for arm in arms:
        assert count_steps(expected, arm.take(fast)(*inputs), scale) <= 1


@pytest.mark.parametrize("name", FLOAT)
def test_float_matches_pytorch(name, arms):
    model, shapes = FLOAT[name]()
    inputs = draw(*shapes)
    fast = Stages(model, [inputs], "fp32").load()
    assert_close_db(model(*inputs), arms[0].take(fast)(*inputs), FLOAT_DB)


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize("name", list(BODIES)[::4])
def test_generated_code_matches_pytorch(name, arms):
    x = draw((2, 4, 9, 11))
    fast = qopt.compile(function(BODIES[name]), x, "fp32")
    for arm, cpu in zip(arms, ["aarch64", "aarch64-dotprod", "aarch64-i8mm"], strict=True):
        actual = arm.take(fast, cpu=cpu)(*x)
        torch.testing.assert_close(actual, BODIES[name](*x), rtol=2e-5, atol=2e-5, equal_nan=True)


@pytest.mark.parametrize(
    "recipe",
    [
        "int8-static",
        "int8-dynamic",
        "int4-dynamic",
        "int8-weight-only",
        "int4-weight-only",
        "fp16-dynamic",
    ],
)
def test_convs_and_linears_follow_the_reference(recipe, arms):
    linears = [(nn.Linear, (k, n), (m, k)) for m, k, n in ((1, 96, 45), (13, 17, 7), (7, 1101, 33))]
    # A dynamic conv in three dimensions rounds more finely than the reference.
    convs = [x for x in CONVS + TRANSPOSED if len(x[2]) < 5 or recipe[4:] != "-dynamic"]
    kinds, arguments, shapes = zip(*convs, *linears, strict=True)
    layers = (kind(*given) for kind, given in zip(kinds, arguments, strict=True))
    inputs = draw(*shapes)
    stages = Stages(side_by_side(layers), [inputs], recipe)
    expected, fast = stages.reference(*inputs), stages.load()
    for arm in arms:
        # Where the two round a tie differently, one product changes.
        assert_close_db(expected, arm.take(fast, threads=2)(*inputs), 70)


@pytest.mark.parametrize("size", [5, 7, (2, 15)])
def test_a_depthwise_conv_gives_the_bytes_of_x86(size, arms):
    model, x = nn.Conv2d(37, 37, size, padding=2, groups=37), draw((2, 37, 9, 21))
    fast = qopt.compile(nn.Sequential(model, nn.ReLU6()), x, calibration=[x], guard=False)
    for arm in arms:
        assert torch.equal(arm.take(fast)(3 * x[0]), fast(3 * x[0]))


@pytest.mark.parametrize(("queries", "keys", "depth"), [(1, 70, 64), (3, 5, 7), (37, 45, 24)])
def test_attention(queries, keys, depth, arms):
    inputs = *draw((2, 4, queries, depth), *[(2, 2, keys, depth)] * 2), torch.rand(keys) > 0.3
    model = function(lambda *x: F.scaled_dot_product_attention(*x[:3], x[3][None], enable_gqa=True))
    fast = qopt.compile(model, inputs, "fp32")
    assert_close_db(model(*inputs), arms[0].take(fast, threads=2)(*inputs), FLOAT_DB)


def test_other_architectures_and_features_are_refused_by_name(arms, tmp_path):
    x, (oldest, middle, _) = draw((3, 8)), arms
    for model in (nn.LayerNorm(8), nn.Linear(8, 8)):
        fast = qopt.compile(model, x, "fp32")
        with pytest.raises(qopt.Error, match=r"needs an x86-64.* and this one is aarch64;"):
            oldest.take(fast, cpu="x86-64-v3")
        fast.save(tmp_path, "aarch64")
        with pytest.raises(qopt.Error, match="needs an aarch64 processor, and this one is x86-64"):
            qopt.load(tmp_path)
    fast = qopt.compile(nn.LayerNorm(8), x, "fp32")
    with pytest.raises(qopt.Error, match="needs an aarch64-dotprod processor"):
        oldest.take(fast, cpu="aarch64-dotprod")
    with pytest.raises(qopt.Error, match=r"needs an aarch64-i8mm .* is aarch64-dotprod"):
        middle.take(fast, cpu="aarch64-i8mm")
    with pytest.raises(qopt.Error, match="needs an x86-64"):
        oldest.load(ROOT / "test/Pipeline/Inputs/v1/int4/saved")


def test_qopt_compile(arms, tmp_path):
    model, x = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8)), draw((3, 8))
    qopt.import_model(model, x).save(tmp_path / "model.mlir")
    options = "--recipe=int8-dynamic", "--cpu=aarch64", "-o", tmp_path / "saved"
    run_tool("qopt-compile", tmp_path / "model.mlir", *options)
    arms[0].load(tmp_path / "saved")
    assert_close_db(model(*x), torch.from_numpy(*arms[0].run([x[0].numpy()])), 30)


def test_the_installed_runtime_needs_only_the_systems_libraries():
    needed = subprocess.check_output(
        ["llvm-readelf-22", "--needed-libs", emulated.RUNTIME / "lib/libQoptRuntime.so"], text=True
    )
    system = {"libc.so.6", "libm.so.6", "libstdc++.so.6", "libgcc_s.so.1", "ld-linux-aarch64.so.1"}
    assert set(needed.split()[2:-1]) - system == {"libcpuinfo.so.0"}
    assert (emulated.RUNTIME / "lib/libcpuinfo.so.0").exists()


@pytest.fixture(scope="module")
def linears():
    recipes, x = ["int8-static", "int8-dynamic", "int4-dynamic"], draw((16, 256)) * 3
    config = {"module_name": {f"layers.{i}": recipe for i, recipe in enumerate(recipes)}}
    return qopt.compile(side_by_side(nn.Linear(256, 128) for _ in recipes), x, config, [x])


@pytest.mark.parametrize(
    ("processor", "wanted"), zip(emulated.PROCESSORS, ["smlal", "sdot", "smmla"], strict=True)
)
def test_each_processor_multiplies_with_its_best_instruction(processor, wanted, linears):
    blocks = emulated.find_hot_blocks(processor, linears)
    used = {line.split()[0] for _, block in blocks for line in block}
    assert used & {"smlal", "sdot", "smmla"} == {wanted}


def test_no_hot_loop_is_scalar():
    attend = F.scaled_dot_product_attention
    cases = [
        (nn.Sequential(nn.Linear(16, 128), nn.GELU(), nn.Linear(128, 16)), (48, 16), "int8-static"),
        (nn.Conv2d(32, 32, 3, padding=1, groups=32), (1, 32, 16, 32), "int8-static"),
        (nn.Conv2d(16, 16, 7, padding=3, groups=16), (1, 16, 16, 24), "fp32"),
        *(
            (nn.Linear(256, 48), (12, 256), recipe)
            for recipe in ("int8-weight-only", "int4-weight-only", "fp16-dynamic")
        ),
        (function(lambda x: attend(x, x, x)), (1, 1, 48, 48), "fp32"),
        (function(lambda x: attend(x[:, :, :1], x, x)), (1, 2, 256, 64), "fp32"),
        (nn.LayerNorm(384), (64, 384), "fp32"),
        (function(torch.sin), (32, 384), "fp32"),
    ]
    layers, shapes, recipes = zip(*cases, strict=True)
    config = {"module_name": {f"layers.{i}": recipe for i, recipe in enumerate(recipes)}}
    fast = qopt.compile(side_by_side(layers), x := draw(*shapes), config, [x])
    blocks = emulated.find_hot_blocks("max", fast, least=0.015)
    assert sum(share for share, _ in blocks) > 0.5
    assert [x for _, x in blocks if 3 * emulated.count_vector_instructions(x) < len(x)] == []
