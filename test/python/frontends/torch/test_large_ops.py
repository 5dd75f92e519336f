"""Ops that have another algorithm at large sizes, or work in place."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

import qopt
from harness import FLOAT_DB, Net, assert_close_db, function


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.int32, torch.int8, torch.bool])
@pytest.mark.parametrize("descending", [False, True])
def test_a_long_sort_is_stable(dtype, descending):
    x = (torch.randn(2, 700, 3) * 40).round()
    if dtype == torch.float32:
        specials = [math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0, 1e-45, -1e-45]
        x[:, ::50] = torch.tensor(specials)[torch.randint(8, (2, 14, 3))]
    x = x > 0 if dtype == torch.bool else x.to(dtype)
    if dtype in (torch.int64, torch.int32):
        x[:, ::7] *= torch.iinfo(dtype).max // 200
    model = function(lambda x: x.sort(dim=1, descending=descending, stable=True).indices)
    fast = qopt.compile(model, (x,), "fp32", dynamic_shapes=(({1: Dim("length", min=1)},),))
    for length in (1, 33, 700):
        assert torch.equal(fast(x[:, :length]), model(x[:, :length]))


@pytest.mark.parametrize("count", [100, 1000])
def test_many_top_elements_are_those_of_pytorch(count):
    model, x = function(lambda x: tuple(x.topk(count))), torch.randn(3, 5000)
    assert_close_db(model(x), qopt.compile(model, (x,), "fp32")(x), FLOAT_DB)


def test_assigning_a_slice_leaves_earlier_readers_alone():
    def body(m, x):
        before = m.rows + 0
        kept = m.rows.clone()
        m.rows[1:6:2, 2:] = x
        return before, kept, m.rows * 2

    model = Net(body)
    model.register_buffer("rows", torch.randn(7, 5))
    fast = qopt.compile(model, (torch.randn(3, 3),), "fp32")
    for x in torch.randn(3, 3, 3):
        assert_close_db(model(x), fast(x), FLOAT_DB)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(
    "target",
    [{"size": (1, 30)}, {"size": (9, 4)}, {"scale_factor": (1.05, 2.7)}, {"scale_factor": 0.4}],
)
def test_a_bicubic_resize_is_that_of_pytorch(target, align_corners):
    model = function(
        lambda x: F.interpolate(x, mode="bicubic", align_corners=align_corners, **target)
    )
    x = torch.randn(2, 3, 9, 11)
    assert_close_db(model(x), qopt.compile(model, (x,), "fp32")(x), FLOAT_DB)


@pytest.mark.parametrize("dim", [0, 1])
def test_extremes_of_long_rows_pass_nan_of_either_sign_on(dim):
    x = torch.randn(7, 300).round()
    x[1], x[2] = -x[1].abs() - 1, x[2].abs() + 1
    x[3], x[4, 200], x[4, 201] = -torch.inf, torch.inf, -torch.inf
    x[5, 77], x[6, 299] = torch.nan, -torch.tensor(torch.nan)
    model = function(lambda x: (x.amax(dim), x.amin(dim), x.argmax(dim), x.argmin(dim)))
    fast = qopt.compile(model, (torch.randn(7, 300),), "fp32")
    torch.testing.assert_close(fast(x), model(x), rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
@pytest.mark.parametrize("padding", [(3, 5, 2, 1), (0, 39, 0, 0), (4, 0, -1, 2), (2, -3, 1, 1)])
def test_padding_of_long_rows(mode, padding):
    model, x = (
        function(lambda x: torch.nn.functional.pad(x, padding, mode)),
        torch.randn(2, 3, 5, 40),
    )
    assert torch.equal(qopt.compile(model, (x,), "fp32")(x), model(x))
