"""One compile for all sizes."""

import random
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import qopt
from harness import FLOAT_DB, Net, Stages, assert_close_db, column, draw, function, run_ir
from op_cases import ALL

BATCH = Dim("batch", min=1, max=8)


def grow(size, extra):
    """Export leaves fixed what the op ties to a fixed size."""
    if isinstance(size, int):
        return size
    return size.node.hint + (0 if size.node.expr.is_number else extra)


@pytest.mark.parametrize("name", ALL)
def test_each_op_at_any_batch_size(name):
    model, shapes = ALL[name]()
    automatic = tuple({0: Dim.AUTO} if shape else None for shape in shapes)
    program = torch.export.export(
        Net(lambda m, *inputs: m.inner(*inputs), inner=model),
        draw(*shapes),
        dynamic_shapes=(automatic,),
    )
    fast = qopt.compile(program, recipe="fp32")
    nodes = [n for n in program.graph.nodes if n.name in program.graph_signature.user_inputs]
    for extra in (3, 0, 1):
        grown = [[grow(size, extra) for size in x.meta["val"].shape] for x in nodes]
        inputs = draw(*grown)
        assert_close_db(model(*inputs), fast(*inputs), FLOAT_DB)


def make_network():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, 2, 1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(8, 8, 3, padding=1, groups=8),
        nn.ConvTranspose2d(8, 8, 4, 2, 1),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(8, 32),
        nn.Linear(32, 5),
    ).eval()


def count_columns(x):
    return torch.arange(x.shape[-1], dtype=torch.float32)


POSITIONAL = {
    "nearest": lambda x: F.interpolate(x, scale_factor=2),
    "nearest_exact": lambda x: F.interpolate(x, scale_factor=2, mode="nearest-exact"),
    "bicubic": lambda x: F.interpolate(x, scale_factor=2, mode="bicubic"),
    "waves": lambda x: x * (count_columns(x) * 0.7 + 1).sin(),
    "offsets": lambda x: x + count_columns(x),
    "every_other": lambda x: x[..., (count_columns(x) * 0.5).long()],
    "causal_mask": lambda x: (x + torch.full_like(x, -torch.inf).triu(1)).softmax(-1),
}


@pytest.mark.parametrize("name", POSITIONAL)
def test_positions_stay_exact_beyond_the_calibrated_sizes(name):
    model = Net(lambda m, x: POSITIONAL[name](m.conv(x)), conv=nn.Conv2d(3, 4, 1))
    batches, sizes = draw(*[(1, 3, 9, 11)] * 16), (({2: Dim.DYNAMIC, 3: Dim.DYNAMIC},),)
    fast = qopt.compile(model, batches[:1], calibration=batches, dynamic_shapes=sizes)
    assert column(fast, "precision")["conv"] == "int8-static"
    for x in draw((1, 3, 9, 11), (1, 3, 20, 300)):
        assert_close_db(model(x), fast(x), 25)


@pytest.mark.parametrize("recipe", ["int8-static", "int8-dynamic", "int4-dynamic", "fp16-dynamic"])
def test_any_order_of_sizes_gives_what_a_compile_for_each_does(recipe):
    model, sizes = make_network(), ({0: BATCH, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC},)
    batches = [draw((2, 3, 16, 20)), draw((1, 3, 31, 12))]
    prepared = qopt.prepare(model, batches[0], recipe, batches, sizes)
    fast = qopt.convert(prepared, refine=False)  # Refining depends on the example's size.
    # XNNPACK crashes if one of its runtimes is given a larger batch.
    for shape in [(1, 3, 12, 12), (8, 3, 33, 17), (3, 3, 12, 40), (1, 3, 12, 12)]:
        inputs = draw(shape)
        fixed = qopt.convert(
            qopt.prepare(model, inputs, recipe),
            statistics=prepared.statistics,
            refine=False,
            min_sqnr_db=-200,
        )
        assert_close_db(fixed(*inputs), fast(*inputs), FLOAT_DB)
    if recipe == "int8-static":
        assert {(op["delegate"], op["reason"]) for op in fast.report.to_dict()["ops"]} == {
            (0, None)
        }


def test_the_reference_graph_takes_any_size():
    model = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 4)).eval()
    sizes = ({0: BATCH, 1: Dim("length")},)
    program = torch.export.export(model, draw((2, 3, 8)), dynamic_shapes=sizes)
    stages, inputs = Stages(program, [draw((2, 3, 8))], "int8-dynamic"), draw((5, 7, 8))
    assert_close_db(stages.reference(*inputs), stages.delegated(*inputs), 45)


def test_a_constant_batched_product_is_right_at_each_new_size():
    weight = nn.Parameter(torch.rand(3, 4, 20))
    model = Net(lambda m, x: x @ m.weight, weight=weight)
    fast = qopt.compile(model, draw((3, 2, 4)), "fp32", dynamic_shapes=(({1: BATCH},),))
    for rows in (2, 7, 1):
        assert_close_db(model(*(x := draw((3, rows, 4)))), fast(*x), FLOAT_DB)


def test_sizes_outside_the_declared_ones_are_errors():
    half = Dim("half", min=2, max=6)
    model = function(lambda x, y: (x.reshape(x.shape[0], -1, 2).sum(-1) + 1) * y)
    sizes = (({0: BATCH, 1: 2 * half}, {0: BATCH}),)
    fast = qopt.compile(model, draw((2, 6), (2, 1)), "fp32", dynamic_shapes=sizes)
    for shapes, message in [
        (((9, 6), (9, 1)), r"\[9, 6\], .* for \[batch, half \* 2\], with batch from 1 to 8"),
        (((0, 6), (0, 1)), "with batch from 1 to 8"),
        (((2, 14), (2, 1)), "with half from 2 to 6"),
        (((2, 2), (2, 1)), "with half from 2 to 6"),
        (((2, 7), (2, 1)), "this call has batch = 2, half = 3"),
        (((2, 6), (3, 1)), r"has shape \[3, 1\], .* for \[batch, 1\], and this call has batch = 2"),
    ]:
        with pytest.raises(qopt.Error, match=message):
            fast(*draw(*shapes))
    assert_close_db(model(*(x := draw((8, 12), (8, 1)))), fast(*x), FLOAT_DB)


@pytest.mark.parametrize("through_a_file", [False, True])
def test_what_tracing_assumed_is_checked(through_a_file, tmp_path):
    model = function(lambda x: x * 2 if x.shape[0] % 3 == 0 else x * 5)
    program = torch.export.export(model, draw((6,)), dynamic_shapes=(({0: Dim.AUTO},),))
    if through_a_file:
        torch.export.save(program, tmp_path / "model.pt2")
        program = torch.export.load(tmp_path / "model.pt2")
    fast = qopt.compile(program, recipe="fp32")
    assert torch.equal(model(*(x := draw((9,)))), fast(*x))
    with pytest.raises(qopt.Error, match=r"needs .*shape\[0\] % 3 == 0, but this call has .* = 7"):
        fast(*draw((7,)))


def test_a_result_may_be_empty():
    model = Net(lambda m, x: m.fc(x[1:]), fc=nn.Linear(3, 2))
    fast = qopt.compile(model, draw((4, 3)), "fp32", dynamic_shapes=(({0: Dim.AUTO},),))
    assert fast(*draw((3, 3))).shape == (2, 2)


def test_saved_ir_keeps_its_sizes(tmp_path):
    model = make_network()
    qopt.import_model(model, draw((2, 3, 16, 16)), ({0: BATCH},)).save(tmp_path / "float.mlir")
    inputs = draw((5, 3, 16, 16))
    assert_close_db(
        model(*inputs), run_ir(tmp_path, (tmp_path / "float.mlir").read_text(), inputs), FLOAT_DB
    )


@pytest.mark.unsanitized  # It measures memory.
def test_memory_does_not_grow_over_10000_calls_of_varying_shapes():
    model = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True).eval()
    sizes = ({0: BATCH, 1: Dim("length", min=1, max=64)},)
    fast = qopt.compile(model, draw((2, 5, 32)), "int8-dynamic", dynamic_shapes=sizes, threads=1)
    choose, (x,) = random.Random(0).randint, draw((8, 64, 32))

    def call_and_count_pages(calls):
        for _ in range(calls):
            fast(x[: choose(1, 8), : choose(1, 64)])
        return int(Path("/proc/self/statm").read_text().split()[1])

    fast(x)
    settled = call_and_count_pages(500)
    assert call_and_count_pages(10_000) - settled < 256


def test_a_size_that_tracing_took_to_be_1_broadcasts():
    model = Net(lambda m, x: m.conv(x) + x, conv=nn.Conv1d(2, 2, 3, stride=2))
    fast = qopt.compile(model, draw((2, 2, 3)), "fp32", dynamic_shapes=(({2: Dim.AUTO},),))
    for x in draw((2, 2, 3), (2, 2, 4)):
        assert_close_db(model(x), fast(x), FLOAT_DB)
    with pytest.raises(qopt.Error, match="the model needs"):
        fast(*draw((2, 2, 5)))


CONVS = {
    "strided": (lambda: nn.Conv2d(4, 6, 3, 2, 1), (8, 8)),
    "depthwise": (lambda: nn.Conv2d(4, 4, 3, groups=4), (8, 8)),
    "transposed": (lambda: nn.ConvTranspose2d(4, 6, 3, 2, groups=2), (5, 5)),
    "1d": (lambda: nn.Conv1d(4, 6, 3), (9,)),
}


@pytest.mark.parametrize("recipe", ["fp32", "int8-static", "int8-dynamic"])
@pytest.mark.parametrize("name", CONVS)
def test_a_conv_takes_channels_that_only_a_condition_fixes(name, recipe):
    make, plane = CONVS[name]
    model = Net(lambda m, x: m.conv(x[:, 1::2]), conv=make())
    batches, sizes = draw(*[(2, 8, *plane)] * 16), (({1: Dim.AUTO},),)
    calibration = batches if recipe == "int8-static" else None
    fast = qopt.compile(model, batches[:1], recipe, calibration, dynamic_shapes=sizes)
    assert column(fast, "delegate")["conv"] is not None
    for x in draw((2, 8, *plane), (2, 9, *plane)):
        assert_close_db(model(x), fast(x), FLOAT_DB if recipe == "fp32" else 30)
    with pytest.raises(qopt.Error, match="the model needs"):
        fast(*draw((2, 10, *plane)))


FOLLOWERS = {
    "gelu": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
    "hardsigmoid": F.hardsigmoid,
    "clamp": lambda x: F.gelu(x).clamp(-0.1, 2),
    "softmax": lambda x: x.softmax(1) + F.gelu(x).softmax(-1),
    "broadcast": lambda x: F.gelu(x) * x.mT,
    "cat": lambda x: torch.cat([F.gelu(x), x], 1),
    "host": lambda x: F.gelu(x).cos() + x.sin(),
}


@pytest.mark.parametrize("recipe", ["fp32", "int8-static"])
@pytest.mark.parametrize("name", FOLLOWERS)
def test_an_op_may_give_as_1_what_it_takes_as_dynamic(name, recipe):
    def body(m, x):
        return FOLLOWERS[name](F.max_pool1d(m.conv(x), 3, 2, ceil_mode=True))

    # With no other size above 1, tracing assumes only that the pooled size is below 2.
    model = Net(body, conv=nn.Conv1d(4, 1, 4, 3))
    batches, sizes = draw(*[(1, 4, 9)] * 32, *[(1, 4, 7)] * 32), (({2: Dim.AUTO},),)
    calibration = batches if recipe == "int8-static" else None
    fast = qopt.compile(model, batches[:1], recipe, calibration, dynamic_shapes=sizes)
    expected, actual = (torch.cat([run(x) for x in batches]) for run in (model, fast))
    assert_close_db(expected, actual, FLOAT_DB if recipe == "fp32" else 30)
