"""The kernel for float convs on channels-first tensors, against PyTorch."""

import random
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import qopt
from harness import PROCESSORS, Net, column, draw, function, run_anywhere, save_for_any

CONVS = {3: F.conv1d, 4: F.conv2d, 5: F.conv3d}
# The shapes of the input and of the weight, and the options. Each takes another kind of block.
CASES = [
    ((2, 3, 2500), (11, 3, 5), {"padding": 3}),
    ((1, 2, 900), (3, 2, 3), {"dilation": 400, "padding": 410}),
    ((1, 4, 700), (6, 2, 4), {"stride": 3, "groups": 2}),
    ((1, 700, 130), (2, 700, 3), {}),
    ((2, 5, 41, 37), (9, 5, 3, 2), {"padding": (1, 4)}),
    ((1, 3, 4, 1300), (5, 3, 3, 3), {"padding": 1}),
    ((1, 2, 70, 45), (7, 2, 2, 3), {"dilation": (40, 2)}),
    ((1, 4, 23, 31), (8, 1, 3, 3), {"stride": (2, 3), "padding": 5, "groups": 4}),
    ((2, 3, 29, 211), (3, 1, 7, 9), {"padding": (3, 2), "groups": 3}),
    ((1, 5, 12, 9), (1, 5, 12, 2), {"padding": 6, "dilation": (1, 3)}),
    ((1, 2, 1, 1), (3, 2, 3, 3), {"padding": 1}),
    ((2, 3, 5, 11, 13), (10, 3, 3, 2, 3), {"padding": (2, 1, 0), "stride": (2, 1, 1)}),
    ((1, 2, 6, 10, 19), (2, 1, 2, 3, 3), {"dilation": (3, 1, 1), "padding": 1, "groups": 2}),
]


def draw_whole(*shapes):
    """Their sums are exact in any order."""
    return tuple(torch.randint(-8, 9, shape).float() for shape in shapes)


def compile_cases(cases, threads=1):
    """The weights are inputs, which keeps the convs off XNNPACK at any size."""

    def run(*given):
        return tuple(
            CONVS[len(shape)](*given[3 * index : 3 * index + 2 + index % 2], **options)
            for index, (shape, _, options) in enumerate(cases)
        )

    inputs = draw_whole(*(x for shape, weight, _ in cases for x in (shape, weight, weight[:1])))
    fast = qopt.compile(function(run), inputs, "fp32", threads=threads)
    assert list(column(fast, "engine").values()) == ["qopt"] * len(cases)
    return fast, inputs, list(run(*inputs))


def draw_case(choose):
    rank, groups = choose(1, 3), choose(1, 3)
    kernel, dilation, stride, padding = (
        [max(choose(low, high), floor) for _ in range(rank)]
        for low, high, floor in ((1, 6, 1), (-1, 4, 1), (-2, 3, 1), (-2, 5, 0))
    )
    most = {1: 1500, 2: 110, 3: 14}[rank]
    sizes = [
        max(d * (k - 1) - 2 * p, 0) + choose(1, most)
        for k, d, p in zip(kernel, dilation, padding, strict=True)
    ]
    reads, writes = choose(1, 3), max(choose(-4, 12), 1)
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return (choose(1, 2), groups * reads, *sizes), (groups * writes, reads, *kernel), options


@pytest.mark.parametrize("seed", range(6))
def test_ragged_sizes_give_exact_sums(seed):
    cases = [draw_case(random.Random(100 * seed + i).randint) for i in range(25)] if seed else CASES
    fast, inputs, expected = compile_cases(cases, threads=1 + seed % 3)
    torch.testing.assert_close(list(fast(*inputs)), expected, rtol=0, atol=0)


@pytest.mark.unsanitized  # qemu cannot map a sanitizer's shadow memory.
@pytest.mark.parametrize("processor", ["Opteron_G2", "Haswell", PROCESSORS[-1]])
def test_each_width_of_vectors_gives_the_same(tmp_path, processor):
    fast, inputs, expected = compile_cases(CASES)
    save_for_any(fast, tmp_path)
    actual = run_anywhere(tmp_path, inputs, len(expected), processor)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("make", [partial(nn.Conv2d, 8, 8), partial(nn.Conv2d, 8, 8, groups=8)])
def test_a_lone_conv_leaves_xnnpack_and_takes_any_size_and_value(make):
    model = Net(lambda m, x: F.silu(m.conv(x * 2)) + x, conv=make(3, padding=1))
    sizes = (({0: Dim.AUTO, 2: Dim.AUTO, 3: Dim.AUTO},),)
    fast = qopt.compile(model, draw((2, 8, 40, 40)), "fp32", None, sizes, threads=2)
    assert column(fast, "engine") == {"mul": "llvm", "conv": "qopt", "silu": "llvm", "add": "llvm"}
    for shape in [(3, 8, 33, 130), (1, 8, 2, 3)]:
        (x,) = draw(shape)
        x[0, 1, 0, -1], x[-1, 2, -1, 0] = torch.nan, 1e30
        torch.testing.assert_close(fast(x), model(x), equal_nan=True)


@pytest.mark.parametrize("shape", [(17, 5), (3, 7, 70)])
def test_a_linear_whose_weight_is_an_input_runs_as_a_conv(shape):
    model = function(lambda x, weight, bias: (x @ weight.T, F.linear(x, weight, bias)))
    inputs = draw_whole(shape, (101, shape[-1]), (101,))
    fast = qopt.compile(model, inputs, "fp32")
    assert set(column(fast, "engine").values()) == {"qopt"}
    torch.testing.assert_close(fast(*inputs), model(*inputs), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(2, 12, 31, 33), (2, 12, 900), (3, 12, 5, 11, 13)])
@pytest.mark.parametrize("groups", [1, 3, 12])
def test_a_group_norm_fuses_with_what_follows(shape, groups):
    model = nn.Sequential(nn.GroupNorm(groups, 12), nn.SiLU()).eval()
    model[0].weight.uniform_(-2, 2)
    model[0].bias.uniform_(-2, 2)
    (x,) = draw(shape)
    for sizes in (None, ({0: Dim.AUTO, 2: Dim.AUTO},)):
        fast = qopt.compile(model, (x,), "fp32", None, sizes)
        assert set(column(fast, "engine").values()) == {"llvm"}
        given = x[1:, :, 1:] if sizes else x
        torch.testing.assert_close(fast(given), model(given))
