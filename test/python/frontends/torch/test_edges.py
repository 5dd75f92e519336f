"""Each op at its smallest sizes, on empty tensors, and on memory that allows no slip."""

import contextlib
import ctypes
import mmap
import warnings

import pytest
import torch

import qopt
from harness import Stages, draw, function
from op_cases import ALL, BODIES, INT8

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")

CASES = ALL | {
    f"host_{name}": lambda body=body: (function(body), [(2, 4, 9, 11)])
    for name, body in BODIES.items()
}


def fenced(x):
    """A read-only copy, whose last byte comes before a page that cannot be read."""
    size = -(-x.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = mmap.mmap(-1, size + mmap.PAGESIZE)
    copy = torch.frombuffer(memory, dtype=x.dtype, count=x.numel(), offset=size - x.nbytes)
    copy = copy.view(x.shape).copy_(x)
    start, protect = copy.data_ptr() + x.nbytes - size, ctypes.CDLL(None).mprotect
    assert protect(ctypes.c_void_p(start), size, mmap.PROT_READ) == 0
    assert protect(ctypes.c_void_p(start + size), mmap.PAGESIZE, 0) == 0
    return copy


def scattered(x):
    """A copy with gaps between its elements, and its dimensions stored in reverse."""
    order = [*reversed(range(x.dim()))]
    return torch.stack([x.permute(order)] * 2, -1)[..., 1].permute(order)


def resize(shapes, dim, size):
    """Dimensions count from the end, as in broadcasting. One of size 1 stays."""
    return [
        tuple(size if d - len(shape) == dim and n != 1 else n for d, n in enumerate(shape))
        for shape in shapes
    ]


def pytorch_takes(model, shapes):
    refusals = ArithmeticError, AssertionError, IndexError, RuntimeError, ValueError
    with contextlib.suppress(*refusals), warnings.catch_warnings(action="ignore"):
        model(*draw(*shapes))
        return True
    return False


def find_smallest_shapes(model, shapes):
    for dim in range(-max(map(len, shapes)), 0):
        smaller = (resize(shapes, dim, size) for size in range(1, 12))
        shapes = next((some for some in smaller if pytorch_takes(model, some)), shapes)
    return shapes


def assert_same(expected, actual):
    torch.testing.assert_close(actual, expected, rtol=2e-5, atol=2e-5, equal_nan=True)


@pytest.mark.parametrize("name", CASES)
def test_the_smallest_sizes_in_any_memory(name):
    model, shapes = CASES[name]()
    inputs = draw(*find_smallest_shapes(model, shapes))
    expected = model(*inputs)
    for arrange in (scattered, fenced):
        for tensor in model.state_dict(keep_vars=True).values():
            tensor.data = arrange(tensor.data)
        assert_same(expected, qopt.compile(model, inputs, "fp32")(*map(arrange, inputs)))


@pytest.mark.parametrize("name", INT8)
def test_the_smallest_sizes_in_int8(name):
    model, shapes = INT8[name]()
    shapes = find_smallest_shapes(model, shapes)
    batches = [tuple(map(fenced, draw(*shapes))) for _ in range(32)]
    stages = Stages(model, batches, guard=False, refine=False)
    (reference,), (delegated,) = stages.reference(*batches[0]), stages.delegated(*batches[0])
    # A pool that changes nothing is folded away.
    step, _ = [(0, 0), *stages.activation_qparams()][-1]
    torch.testing.assert_close(delegated, reference, rtol=0, atol=1.01 * step)
    torch.testing.assert_close(delegated, model(*batches[0]), rtol=0, atol=0.1)


def list_empty_cases():
    """The first and the last dimension, wherever PyTorch takes a 0."""
    for name, make in CASES.items():
        with torch.no_grad():
            model, shapes = make()
        for dim in sorted({-max(map(len, shapes)), -1}):
            if (empty := resize(shapes, dim, 0)) != list(shapes) and pytorch_takes(model, empty):
                yield pytest.param(name, empty, id=f"{name}{dim}")


# PyTorch takes a pool of no pixels, and statistics for other channels than an empty input has.
SENSELESS = {("global_avg_pool", 0), ("norm_not_affine", 0), ("norm_of_inputs", 0)}


@pytest.mark.parametrize(("name", "shapes"), list(list_empty_cases()))
def test_empty_tensors(name, shapes):
    model, inputs = CASES[name]()[0], draw(*shapes)
    if (name, shapes[0][-1]) in SENSELESS:
        with pytest.raises(qopt.Error, match=r"must not be 0|must have shape"):
            qopt.compile(model, inputs, "fp32")
    else:
        assert_same(model(*inputs), qopt.compile(model, inputs, "fp32")(*inputs))


@pytest.mark.parametrize("recipe", ["int8-static", "int8-dynamic", "int4-dynamic", "fp16-dynamic"])
@pytest.mark.parametrize("name", ["conv", "conv_transposed", "linear", "addmm"])
def test_an_empty_batch_in_each_recipe(name, recipe):
    model, (shape,) = INT8[name]()
    (x,) = draw((0, *shape[1:]))
    assert_same(model(x), qopt.compile(model, (x,), recipe, [x])(x))


def test_an_empty_attention_reserves_nothing_for_its_other_sizes():
    attend = torch.nn.functional.scaled_dot_product_attention
    model = function(lambda query, key: attend(query, key, key, is_causal=True))
    inputs = draw((0, 3, 40, 8), (0, 3, 2**29, 8))
    assert qopt.compile(model, inputs, "fp32")(*inputs).shape == (0, 3, 40, 8)
