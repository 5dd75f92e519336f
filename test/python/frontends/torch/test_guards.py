"""What the export assumed of the sizes holds in each call."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import qopt
from harness import FLOAT_DB, Net, assert_close_db, draw, function

TESTS = {
    "odd": lambda n: n % 2 != 0,
    "not_one_of_three": lambda n: n // 7 != 0,
    "not_five": lambda n: n != 5,
    "fraction": lambda n: n / 2 > 3.25,
    "ratio": lambda n: (n + 3) / n < 1.5,
    "rounded": lambda n: round(n / 2) % 2 == 0,
    "ceiling": lambda n: math.ceil(n / 4) % 2 == 1,
    "truncated": lambda n: torch.sym_int((n + 3) / 4) % 2 == 0,
    "either": lambda n: (n < 4) | (n > 7),
    "negative_divisor": lambda n: n // -2 % 3 == 1,
}


def is_refused(fast, *inputs):
    try:
        fast(*inputs)
    except qopt.Error:
        return True
    return False


@pytest.mark.parametrize("form", ["module", "program", "file"])
@pytest.mark.parametrize("name", TESTS)
def test_exactly_the_sizes_that_take_the_traced_branch_run(name, form, tmp_path):
    model = function(lambda x: x * 2 if TESTS[name](x.shape[0]) else x * 5)
    sizes, example = (({0: Dim.AUTO},),), draw((9,))
    if form == "module":
        fast = qopt.compile(model, example, "fp32", dynamic_shapes=sizes)
    else:
        program = torch.export.export(model, example, dynamic_shapes=sizes)
        if form == "file":
            torch.export.save(program, tmp_path / "model.pt2")
            program = torch.export.load(tmp_path / "model.pt2")
        fast = qopt.compile(program, recipe="fp32")
    taken = [n for n in range(2, 20) if not is_refused(fast, torch.ones(n))]
    assert taken == [n for n in range(2, 20) if TESTS[name](n) == TESTS[name](9)]


def test_an_error_states_the_guard():
    model = function(lambda x: x * 2 if x.shape[0] % 2 != 0 else x)
    fast = qopt.compile(model, draw((9,)), "fp32", dynamic_shapes=(({0: Dim.AUTO},),))
    with pytest.raises(qopt.Error, match=r"needs \(?inputs_0.shape\[0\] % 2\)? != 0, but .* = 4"):
        fast(torch.ones(4))


def test_a_guard_that_cannot_be_checked_stops_the_compile():
    model = function(lambda x: x * 2 if torch.sym_sqrt(x.shape[0]) > 2.5 else x)
    with pytest.raises(qopt.Error, match="cannot check the export's assumption"):
        qopt.compile(model, draw((9,)), "fp32", dynamic_shapes=(({0: Dim.AUTO},),))


@pytest.mark.parametrize("rounding", [torch.sym_int, math.floor, math.ceil, round])
def test_a_fraction_of_a_size_rounds_as_in_python(rounding):
    model = function(lambda x: x * rounding((6 - x.shape[0]) / 4))
    fast = qopt.compile(model, draw((9,)), "fp32", dynamic_shapes=(({0: Dim.DYNAMIC},),))
    assert all(torch.equal(fast(torch.ones(n)), model(torch.ones(n))) for n in range(1, 20))


AT_ONE = {
    "squeeze": (lambda x: x.squeeze().softmax(0), [(1, 3), (3, 1), (1, 1)]),
    "squeeze_dim": (lambda x: x.squeeze(0), [(1, 3), (1, 1)]),
    "branch": (lambda x: x * 2 if x.shape[1] == 1 else x * 3, [(3, 1), (1, 1)]),
    "branch_on_both": (lambda x: x * 2 if x.numel() > 1 else x * 3, [(1, 1)]),
    "slice": (lambda x: x[:2] * 2, [(1, 3), (1, 1)]),
    "select": (lambda x: x[:, 1] * 2, [(3, 1), (1, 1)]),
    "reshaped_again": (lambda x: x.squeeze().reshape(-1), []),
    "harmless_branch": (lambda x: x.sum(0) if x.shape[0] > 1 else x[0], []),
}


@pytest.mark.parametrize("name", AT_ONE)
def test_what_differs_at_size_1_is_refused_there(name):
    body, refused = AT_ONE[name]
    sizes = (({0: Dim("rows", max=8), 1: Dim.AUTO},),)
    fast = qopt.compile(function(body), (torch.zeros(4, 5),), "fp32", dynamic_shapes=sizes)
    for shape in [(1, 3), (3, 1), (1, 1), (2, 2)]:
        (x,) = draw(shape)
        assert is_refused(fast, x) == (shape in refused)
        if shape not in refused:
            assert_close_db(body(x), fast(x), FLOAT_DB)


def test_a_program_that_squeezes_is_refused_at_size_1():
    sizes = (({0: Dim("rows")},),)
    program = torch.export.export(function(torch.squeeze), draw((4, 5)), dynamic_shapes=sizes)
    with pytest.raises(qopt.Error, match="the model needs rows != 1"):
        qopt.compile(program, recipe="fp32")(*draw((1, 5)))


@pytest.mark.parametrize("branches", [False, True])
def test_a_feature_map_may_shrink_to_1_unless_the_model_minds(branches):
    def body(m, x):
        y = m.conv(m.conv(x))
        return y * 2 if branches and y.shape[2] == 1 else y

    model, sizes = Net(body, conv=nn.Conv2d(2, 2, 3, 2, 1)), (({2: Dim.AUTO, 3: Dim.AUTO},),)
    fast = qopt.compile(model, draw((1, 2, 16, 16)), "fp32", dynamic_shapes=sizes)
    for x in draw((1, 2, 4, 3), (1, 2, 3, 9), (1, 2, 9, 4)):
        if branches and x.shape[2] <= 4:
            assert is_refused(fast, x)
        else:
            assert_close_db(model(x), fast(x), FLOAT_DB)


def test_a_resize_is_refused_where_pytorch_would_ignore_its_factor():
    model = function(lambda x: F.interpolate(x, scale_factor=1.25, mode="bilinear"))
    fast = qopt.compile(model, draw((1, 1, 9, 8)), "fp32", dynamic_shapes=(({2: Dim.AUTO},),))
    assert_close_db(model(*(x := draw((1, 1, 5, 8)))), fast(*x), FLOAT_DB)
    assert is_refused(fast, *draw((1, 1, 3, 8)))


def test_an_assertion_on_the_data_is_checked():
    def body(x):
        torch._assert_async((x > -5).all(), 'x is "too" small')
        return x * 2

    fast = qopt.compile(function(body), draw((4,)), "fp32")
    assert torch.equal(fast(torch.ones(4)), torch.full((4,), 2.0))
    with pytest.raises(qopt.Error, match='x is "too" small'):
        fast(torch.full((4,), -9.0))
    fast = qopt.compile(
        function(lambda x: torch._check(x.item() > 0) or x), (torch.tensor(1),), "fp32"
    )
    assert fast(torch.tensor(3)) == 3
    with pytest.raises(qopt.Error, match="needs a number from 1"):
        fast(torch.tensor(0))


@pytest.mark.parametrize("length", [2, 5])
def test_sizes_that_go_together_may_be_1_together(length):
    """Hugging Face's models read their masks in this way, which does not tie the two batches."""
    model = function(lambda x, mask: x * mask[torch.arange(x.shape[0])])
    sizes = (({0: Dim.AUTO, 1: Dim.AUTO},) * 2,)
    fast = qopt.compile(model, draw((2, length), (2, length)), "fp32", dynamic_shapes=sizes)
    for shape in [(1, 4), (3, 1), (1, 1)]:
        inputs = draw(shape, shape)
        assert torch.equal(fast(*inputs), model(*inputs))
    with pytest.raises(qopt.Error):
        fast(*draw((2, 4), (1, 4)))
