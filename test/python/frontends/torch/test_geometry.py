"""Seeded random windows and shapes, down to the smallest, against PyTorch."""

import itertools
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qopt
from harness import FLOAT_DB, Net, Stages, assert_close_db, count_steps, draw, function, run_tool


def pick_conv(rng, rank):
    groups = rng.choice([1, 1, 2, 5])
    channels = groups * rng.choice([1, 1, 2, 3]), groups * rng.choice([1, 1, 2, 9])
    kernel, stride, padding, dilation = (
        [rng.randint(low, high) for _ in range(rank)]
        for low, high in [(1, 5), (1, 3), (0, 4), (1, 2)]
    )
    make = (nn.Conv1d, nn.Conv2d)[rank - 1]
    return make(*channels, kernel, stride, padding, dilation, groups, rng.random() < 0.7), channels[
        0
    ]


def pick_transposed(rng, rank):
    groups = rng.choice([1, 1, 2, 5])
    channels = groups * rng.choice([1, 2, 3]), groups * rng.choice([1, 2, 9, 35])
    kernel, stride, padding = (
        [rng.randint(low, high) for _ in range(rank)] for low, high in [(1, 5), (1, 3), (0, 3)]
    )
    extra = [rng.randrange(step) for step in stride]
    dilation = [rng.choice([1, 1, 1, 2]) for _ in range(rank)]
    make = (nn.ConvTranspose1d, nn.ConvTranspose2d)[rank - 1]
    layer = make(*channels, kernel, stride, padding, extra, groups, rng.random() < 0.7, dilation)
    return layer, channels[0]


def pick_resize(rng, _):
    size = rng.randint(1, 12), rng.randint(1, 12)
    return nn.Upsample(size, mode="bilinear", align_corners=rng.random() < 0.5), rng.choice(
        [1, 3, 17]
    )


def pick_pool(rng, rank):
    kernel = [rng.randint(1, 5) for _ in range(rank)]
    stride = [rng.randint(1, size + (rng.random() < 0.2)) for size in kernel]
    padding = [rng.randint(0, size // 2) for size in kernel]
    ceil_mode = rng.random() < 0.5
    options = [
        (nn.MaxPool1d, nn.MaxPool2d)[rank - 1](
            kernel, stride, padding, [rng.choice([1, 1, 2]) for _ in kernel], ceil_mode=ceil_mode
        ),
        (nn.AvgPool1d, nn.AvgPool2d)[rank - 1](
            kernel, stride, padding, ceil_mode, rng.random() < 0.5
        ),
        (nn.AdaptiveAvgPool1d, nn.AdaptiveAvgPool2d)[rank - 1](stride),
    ]
    return rng.choices(options, [2, 2, 1])[0], rng.choice([1, 3, 17])


def pick_windowed(rng, makers=(pick_conv, pick_pool)):
    while True:
        rank = rng.choice([1, 2, 2])
        layer, channels = rng.choice(makers)(rng, rank)
        shape = (rng.randint(1, 2), channels, *(rng.randint(1, 9) for _ in range(rank)))
        try:
            result = layer(torch.zeros(shape))
            if result.numel() and result.isfinite().all():
                return layer, [shape]
        except (RuntimeError, ValueError):
            continue  # The window does not fit.


def pick_upsampling(rng):
    return pick_windowed(rng, (pick_transposed, pick_transposed, pick_resize))


def pick_moved(rng):
    shape = [rng.choice([1, 2, 3, 5]) for _ in range(rng.randint(1, 6))]
    axis, pads = rng.randrange(len(shape)), [rng.choice([0, 0, 1, 3]) for _ in shape * 2]
    starts = [rng.randrange(size) for size in shape]
    box = tuple(slice(n, rng.randint(n + 1, size)) for n, size in zip(starts, shape, strict=True))
    count = rng.randint(2, 7)
    bodies = [
        lambda x: F.pad(x, pads, value=0.25),
        lambda x: x[box],
        lambda x: torch.cat([x, x.narrow(axis, starts[axis], 1)] * count, axis),
    ]
    return function(rng.choice(bodies)), [shape]


def pick_shaped(rng):
    shape = [rng.choice([1, 1, 2, 3, 5]) for _ in range(rng.randint(0, 6))]
    other = [size if rng.random() < 0.6 else 1 for size in shape[rng.randint(0, len(shape)) :]]
    axes = rng.sample(range(len(shape)), rng.randint(min(1, len(shape)), len(shape)))
    order = rng.sample(range(len(shape)), len(shape))
    keep, binary = rng.random() < 0.5, rng.choice([torch.add, torch.sub, torch.mul])
    return rng.choice(
        [
            (function(binary), rng.sample([shape, other], 2)),
            (function(lambda x: x.mean(axes, keepdim=keep)), [shape]),
            (function(lambda x: x.permute(order)), [shape]),
            (function(lambda x: x.permute(order).mean(axes, keepdim=keep)), [shape]),
        ]
    )


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("pick", [pick_windowed, pick_upsampling, pick_shaped, pick_moved])
def test_random_op(pick, seed):
    inner, shapes = pick(random.Random(seed))
    # The product is exact in int8 too, and lets pools and permutes be quantized.
    model = Net(lambda m, *inputs: m.inner(*(x * 1 for x in inputs)), inner=inner)
    inputs = draw(*shapes)
    expected = model(*inputs)

    stages = Stages(model, [inputs], "fp32")
    assert_close_db(expected, stages.reference(*inputs), FLOAT_DB)
    assert_close_db(expected, stages.delegated(*inputs), FLOAT_DB)

    stages = Stages(model, [inputs, *(draw(*shapes) for _ in range(4))], guard=False)
    (reference,), (delegated,) = stages.reference(*inputs), stages.delegated(*inputs)
    assert count_steps(reference, delegated, stages.activation_qparams()[-1][0]) <= 1
    assert (delegated - expected).abs().max() < 0.1

    # With the guard, a layer gives floats.
    stages = Stages(model, [inputs])
    assert_close_db(stages.reference(*inputs), stages.delegated(*inputs), 45)


@pytest.mark.parametrize("seed", range(60))
def test_random_dynamic_convolution(seed):
    model, shapes = pick_windowed(random.Random(seed), (pick_conv, pick_transposed))
    inputs = draw(*shapes)
    stages = Stages(model, [inputs], "int8-dynamic", guard=False)
    assert stages.report["ops"][0]["precision"] == "int8-dynamic"
    assert_close_db(stages.reference(*inputs), stages.delegated(*inputs), 50)


@pytest.mark.parametrize("size", [1, 2, 3, 5])
@pytest.mark.parametrize("pool", [F.avg_pool2d, F.max_pool2d])
def test_every_small_pool(pool, size):
    """Windows as large as the input or larger, which can be padded on both sides at once."""
    windows = [
        {"kernel_size": kernel, "stride": stride, "padding": padding, "ceil_mode": ceil_mode}
        for kernel, stride, padding, ceil_mode in itertools.product(
            range(2, 8), range(1, 4), range(4), (False, True)
        )
        if padding <= kernel // 2 and kernel <= size + 2 * padding
    ]
    model = function(lambda x: tuple(pool(x, **window) for window in windows))
    inputs = draw((2, 3, size, size))
    assert_close_db(model(*inputs), Stages(model, [inputs], "fp32").delegated(*inputs), FLOAT_DB)


@pytest.mark.parametrize("recipe", ["int8-static", "int8-dynamic"])
@pytest.mark.parametrize(
    ("kernel", "stride", "padding"), [(7, 2, 3), (3, 2, 1), (4, 4, 0), (5, 2, 4), (4, 2, 1)]
)
def test_widened_channels_give_the_same_bits(recipe, kernel, stride, padding, tmp_path):
    conv, batches = (
        nn.Conv2d(3, 5, kernel, stride, padding),
        [draw((2, 3, 13, 24)) for _ in range(4)],
    )
    # A dynamic width is not widened.
    sizes = ({3: torch.export.Dim.DYNAMIC},)
    wide, plain = (qopt.prepare(conv, batches[0], recipe, batches, x) for x in (None, sizes))
    # Nor are weights that are fitted to chains.
    assert torch.equal(*(qopt.convert(x, refine=False)(*batches[0]) for x in (wide, plain)))

    def is_widened(prepared):
        prepared.save(tmp_path / "model.mlir")
        prepared.statistics.save(tmp_path / "seen.json")
        passes = [
            f"--quant-convert=statistics={{{tmp_path}/seen.json}} refine=false",
            "--xnn-partition",
        ]
        lowered = run_tool("qopt-opt", tmp_path / "model.mlir", *passes, "--qopt-lower-to-plan")
        return f"strides [{stride}, 1]" in lowered.stdout

    assert [is_widened(wide), is_widened(plain)] == [True, False]
