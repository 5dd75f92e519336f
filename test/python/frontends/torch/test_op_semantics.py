"""Where an op's exact meaning is easy to miss: types, rounding, ranges of indices and `out=`."""

import math

import pytest
import torch
import torch.nn.functional as F

import qopt
from harness import function

WHOLE = torch.tensor([1, -2, 100, -128, 127])
GRID = torch.cartesian_prod(*[torch.tensor([-math.inf, -3, -1, -0.5, -0.0, 0, 1, 2, math.inf])] * 2)
HALVES = torch.tensor([-1e9, 0.1, 6e-6, 65504, 1 / 3, math.inf, 0])

EXACT = {
    "wide_bounds": (lambda x: (x.clamp(-1000, 1000), x.int().clamp(max=2**40)), WHOLE.char()),
    "compare_wraps": (lambda x: (x == 356, x < 200, x == torch.tensor(257)), WHOLE.char()),
    "compare_int32": (lambda x: (x == 2**32 + 1, x > 1.5), WHOLE.int()),
    **{
        f"compare_in_{dtype}": (
            lambda x: [x == y for y in (*HALVES.tolist(), 65519.0, 65520.0, torch.tensor(0.1))],
            HALVES.to(dtype),
        )
        for dtype in (torch.float16, torch.bfloat16)
    },
    "filled_mask": (lambda x: x.masked_fill(x > 0, -1e9) == -1e9, HALVES.bfloat16()),
    "long_cumsum": (lambda x: x.cumsum(1), torch.full((2, 100_000), 0.1728)),
    "long_cumprod": (lambda x: x.cumprod(0), torch.full((50_000, 2), 1.0001)),
    "truncated": (lambda x: x.div(0.1, rounding_mode="trunc"), torch.arange(-8.0, 9)),
    "floored": (lambda x: x.div(0.1, rounding_mode="floor"), torch.arange(-8.0, 9)),
    "whole_powers": (lambda x: (2.0**x, x**5, 10 ** (x % 10), (x**6).long()), torch.arange(16.0)),
    "whole_logarithms": (lambda x: (x.log2(), x.log10().floor()), 2 ** torch.arange(-140.0, 128)),
    "sum_to_bool": (lambda x: x.sum(0, dtype=torch.bool).long(), torch.ones(256, 2).bool()),
    "any_of_no_dimension": (lambda x: (x.any(()), x.all(())), WHOLE > 0),
    "fill_from_the_end": (lambda x: torch.ones(5).index_fill(0, x, 7), torch.tensor([-1, -5, 1])),
    "one_hot": (lambda x: F.one_hot(x, 4), torch.tensor([[3, 0], [1, 1]])),
    "out": (
        lambda x: [
            torch.add(x, x, out=torch.empty_like(x)),
            torch.matmul(x, x, out=torch.empty_like(x)),
            torch.cat([x[1:], x[:1]], out=torch.empty_like(x)),
            *torch.max(x, 0, out=(torch.empty(3), torch.empty(3, dtype=torch.long))),
        ],
        torch.arange(9.0).view(3, 3),
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_the_same_bits_as_pytorch(name):
    body, x = EXACT[name]
    if name == "wide_bounds" and torch.__version__ < "2.15":
        pytest.skip("PyTorch itself refuses them")
    actual = qopt.compile(function(body), (x,), "fp32")(x)
    torch.testing.assert_close(actual, body(x), rtol=0, atol=0)


def test_powers_are_within_one_bit_and_right_at_the_ends():
    x = torch.cat([GRID, torch.randn(5000, 2).mul(8), torch.randn(5000, 2).mul(8).abs()])
    model = function(lambda x: (x[:, 0] ** x[:, 1], x.log()))
    expected = [y.float() for y in model(x.double())]
    actual = qopt.compile(model, (x,), "fp32")(x)
    torch.testing.assert_close(actual, expected, rtol=2**-23, atol=1e-44, equal_nan=True)


@pytest.mark.parametrize("mode", ["linear", "bilinear", "trilinear"])
def test_a_resize_leaves_a_dimension_of_the_same_size(mode):
    factors = (1.1, 2, 1.5)[: 1 + ("linear", "bilinear", "trilinear").index(mode)]
    model = function(lambda x: F.interpolate(x, scale_factor=factors, mode=mode))
    x = torch.randn(1, 2, *[5] * len(factors))
    torch.testing.assert_close(qopt.compile(model, (x,), "fp32")(x), model(x))


@pytest.mark.parametrize(
    ("body", "bad", "message"),
    [
        (lambda x: F.one_hot(x, 4), 4, "index 4, outside its range from 0 to 3"),
        (lambda x: F.one_hot(x, 4), -1, "index -1, outside"),
        (lambda x: torch.ones(4).index_fill(0, x, 0), -5, "index -5, outside"),
        (lambda x: torch.ones(4).index_copy(0, x, torch.ones(1)), -1, "index -1, outside"),
        (lambda x: 7 // x, 0, "divided by zero"),
        (lambda x: (x + 7) % x, 0, "divided by zero"),
    ],
)
def test_what_pytorch_refuses_is_an_error(body, bad, message):
    fast = qopt.compile(function(body), (torch.tensor([1]),), "fp32")
    with pytest.raises((RuntimeError, IndexError)):
        body(torch.tensor([bad]))
    with pytest.raises(qopt.Error, match=message):
        fast(torch.tensor([bad]))
