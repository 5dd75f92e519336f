"""Each recipe on each layer: on XNNPACK, in the reference graph, and rounded by PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qopt
from harness import FLOAT_DB, Net, Stages, assert_close_db, column, count_steps, draw
from op_cases import INT8, layer, weighted

LAYERS = {name: INT8[name] for name in INT8 if name.startswith(("conv", "linear", "mm", "addmm"))}
WIDE = {
    "linear": layer(lambda: nn.Sequential(nn.Linear(96, 19), nn.ReLU()), (2, 5, 96)),
    "linear_one_group": layer(lambda: nn.Linear(32, 8), (3, 32)),
    "linear_one_output": layer(lambda: nn.Linear(64, 1), (30, 64)),
    "addmm": weighted(lambda x, w, b: torch.addmm(b, x, w), (64, 7), (7,), input=(5, 64)),
}


def check(make, recipe, floor, reference_floor):
    model, shapes = make()
    inputs = draw(*shapes)
    stages = Stages(model, [inputs], recipe, guard=False)
    assert_close_db(model(*inputs), stages.delegated(*inputs), floor)
    assert_close_db(stages.reference(*inputs), stages.delegated(*inputs), reference_floor)
    return {(op["precision"], op["delegate"]) for op in stages.report["ops"]}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    ("recipe", "floor", "reference_floor"),
    [("int8-dynamic", 36, 50), ("fp16-dynamic", 65, FLOAT_DB), ("int8-weight-only", 40, FLOAT_DB)],
)
def test_recipes_without_calibration(name, recipe, floor, reference_floor):
    """B3, S4, G1, G7"""
    # A half times alpha is no half.
    expected = "fp32" if (name, recipe) == ("addmm_scaled", "fp16-dynamic") else recipe
    assert check(LAYERS[name], recipe, floor, reference_floor) == {(expected, 0)}


@pytest.mark.parametrize("name", WIDE)
@pytest.mark.parametrize(
    ("recipe", "floor"), [("int4-dynamic", 50), ("int4-weight-only", FLOAT_DB)]
)
def test_four_bits_in_groups(name, recipe, floor):
    """B3, G3"""
    assert check(WIDE[name], recipe, 16, floor) == {(recipe, 0)}


@pytest.mark.parametrize("name", ["linear", "mm", "conv", "conv_transposed_grouped"])
@pytest.mark.parametrize("base", ["int4-dynamic", "int4-weight-only"])
def test_four_bits_by_channel_with_an_odd_width(name, base):
    recipe = qopt.Config({"base": base, "weight": {"granularity": "channel"}})
    assert check(LAYERS[name], recipe, 16, 50) == {(base, 0)}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "qconfig",
    [
        "int8-dynamic",
        "int4-dynamic",
        {"base": "int4-dynamic", "weight": {"granularity": "channel"}},
    ],
    ids=["int8", "int4 in groups", "int4 by channel"],
)
def test_a_row_has_the_same_result_among_any_number_of_others(qconfig, threads, monkeypatch):
    """The count runs through every remainder of a kernel's tile, which has up to 16 rows."""
    monkeypatch.setenv("QOPT_KERNELS", "xnnpack")
    model, x = nn.Linear(64, 70), draw((34, 64))[0] * torch.logspace(0, 2, 34)[:, None]
    shapes = ({0: torch.export.Dim("rows", min=1)},)
    fast = qopt.compile(model, (x,), qopt.Config(qconfig), None, shapes, threads)
    alone = torch.cat([fast(row) for row in x.split(1)])
    assert_close_db(model(x), alone, 16)
    for rows in range(2, len(x) + 1):
        assert_close_db(alone[:rows], fast(x[:rows]), FLOAT_DB)


def test_a_width_that_groups_do_not_fit_gets_int8():
    fast = qopt.compile(nn.Sequential(nn.Linear(40, 8)), draw((2, 40)), "int4-dynamic")
    assert column(fast, "precision") == {"0": "int8-dynamic"}
    assert "40, is no multiple of the group size, 32" in column(fast, "reason")["0"]


def test_groups_that_vanish_keep_usable_scales():
    """S5"""
    linear = nn.Linear(128, 8)
    linear.weight[0] = 0
    linear.weight[1, :64] *= 1e-38
    linear.weight[2] *= 1e-8
    assert check(lambda: (linear, [(9, 128)]), "int4-dynamic", 18, 50) == {("int4-dynamic", 0)}


def test_weights_are_stored_as_they_are_quantized():
    linear, inputs = nn.Linear(512, 512), draw((1, 512))
    bits = {"fp32": 32, "fp16-dynamic": 16, "int8-weight-only": 8, "int4-weight-only": 4.5}
    for recipe, expected in bits.items():
        size = qopt.compile(linear, inputs, recipe).nbytes
        assert size * 8 / linear.weight.numel() == pytest.approx(expected, abs=0.3)


def test_half_weights_round_as_pytorchs_do():
    linear = nn.Linear(4096, 1, bias=False)
    linear.weight.mul_(2.0 ** torch.randint(-24, 20, (4096,)))
    linear.weight[0, :3] = torch.tensor([1 + 2**-11, 1 + 3 * 2**-11, 2**-25])  # Ties.
    eye = torch.eye(4096)
    assert torch.equal(
        qopt.compile(linear, (eye,), "fp16-dynamic")(eye), linear.weight.half().float().T
    )


def test_weights_beyond_half_precision_do_not_overflow():
    linear, (x,) = nn.Linear(8, 8), draw((2, 8))
    linear.weight.mul_(1e7)
    assert_close_db(linear(x), qopt.compile(linear, (x,), "fp16-dynamic")(x), 65)


@pytest.mark.parametrize(("make", "shape"), [(nn.Linear, (2, 5, 6)), (nn.Conv1d, (4, 6, 9))])
def test_a_loud_token_or_image_leaves_the_others_fine(make, shape):
    """B3"""
    model = make(6, 8) if make is nn.Linear else make(6, 8, 3, padding=1)
    (x,) = draw(shape)
    loud = (slice(None), 0) if make is nn.Linear else (0,)
    x[loud] *= 1000
    expected, actual = model(x), qopt.compile(model, (x,), "int8-dynamic")(x)
    expected[loud] = actual[loud] = 0
    assert_close_db(expected, actual, 38)


def test_a_dynamic_chain_is_copied_into_each_delegate():
    """G7"""
    model = Net(
        lambda m, x: m.late(x) + m.early(x).cumsum(-1), early=nn.Linear(8, 8), late=nn.Linear(8, 8)
    )
    inputs = draw((5, 8))
    fast = qopt.compile(model, inputs, "int8-dynamic", scope="gemm")
    assert column(fast, "delegate") == {"late": 0, "early": 1, "cumsum": None, "add": None}
    assert_close_db(model(*inputs), fast(*inputs), 38)


@pytest.mark.parametrize(
    ("recipe", "precision", "floor"),
    [
        ("int8-static", "int8-weight-only", 30),
        ("int8-dynamic", "int8-weight-only", 36),
        ("int4-dynamic", "int4-weight-only", 14),
        ("fp16-dynamic", "fp16-dynamic", 65),
    ],
)
def test_a_table_that_is_also_a_weight(recipe, precision, floor):
    """B3"""
    model = nn.Sequential(nn.Embedding(50, 64), nn.Linear(64, 50))
    model[1].weight = model[0].weight
    batches = [(torch.randint(50, (2, 7)),) for _ in range(16)]
    fast = qopt.compile(model, batches[0], recipe, batches)
    assert column(fast, "precision") == {"0": precision, "1": recipe}
    assert_close_db(model(*batches[0]), fast(*batches[0]), floor)


@pytest.mark.parametrize("name", INT8)
@pytest.mark.parametrize(
    "activation",
    [{"type": "u8"}, {"type": "u8", "range": [0, 127]}, {"range": [-31, 31], "symmetric": True}],
    ids=["u8", "reduced", "symmetric"],
)
def test_other_activations_run_in_int8_too(name, activation):
    """G12, C1"""
    model, shapes = INT8[name]()
    stages = Stages(
        model, [draw(*shapes) for _ in range(8)], qopt.Config({"activation": activation})
    )
    assert {(op["precision"], op["delegate"]) for op in stages.report["ops"]} == {
        ("int8-static", 0)
    }
    inputs = tuple(2 * x for x in draw(*shapes))
    scale, _ = stages.activation_qparams()[-1]
    assert count_steps(*stages.reference(*inputs), *stages.delegated(*inputs), scale) <= 1


def test_narrow_weights_do_not_coarsen_the_bias():
    """S5"""
    linear, batches = nn.Linear(8, 64), [draw((50, 8)) for _ in range(4)]
    linear.weight[0] *= 1e-12
    config = qopt.Config({"activation": {"range": [-8, 7]}, "weight": {"range": [-8, 7]}})
    stages = Stages(linear, batches, config)
    assert stages.report["ops"][0]["precision"] == "int8-static"
    (reference,), (delegated,) = stages.reference(*batches[0]), stages.delegated(*batches[0])
    assert (reference != delegated).float().mean() < 0.004


def test_recipes_mix_within_a_model():
    names = ["int8-static", "int8-dynamic", "fp16-dynamic", "fp32", "int8-static", "int4-dynamic"]
    layers = nn.ModuleList(nn.Linear(32, 32) for _ in names)

    def body(m, x):
        for linear in m.layers:
            x = F.gelu(linear(x)) + x
        return x

    config = qopt.Config("int8-static")
    for index, name in enumerate(names):
        config.set_module_name(f"layers.{index}", name)
    model, batches = Net(body, layers=layers), [draw((6, 32)) for _ in range(16)]
    fast = qopt.compile(model, batches[0], config, batches)
    assert [column(fast, "precision")[f"layers.{i}"] for i in range(len(names))] == names
    assert set(column(fast, "delegate").values()) == {0}
    assert_close_db(model(*batches[0]), fast(*batches[0]), 27)
