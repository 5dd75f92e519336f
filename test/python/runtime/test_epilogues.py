"""Elementwise ops as generated kernels, and attention in 16 bits, against the reference graph."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import qopt
from harness import Net, Stages, assert_close_db, draw

# Each takes a layer's result, and another tensor of that shape.
ENDINGS = {
    "abs": lambda y, z: y.abs() - z,
    "elu": lambda y, z: F.elu(y, 0.7),
    "gelu": lambda y, z: F.gelu(y),
    "gelu_tanh": lambda y, z: F.gelu(y, approximate="tanh"),
    "hardswish": lambda y, z: F.hardswish(y),
    "hardsigmoid": lambda y, z: F.hardsigmoid(y) * z,
    "leaky_relu": lambda y, z: F.leaky_relu(-y, 0.2),
    "silu": lambda y, z: F.silu(y) * z,
    "sigmoid": lambda y, z: y.sigmoid(),
    "tanh": lambda y, z: y.tanh(),
    "extremes": lambda y, z: torch.minimum(torch.maximum(y, z), z + 1),
    "quotient": lambda y, z: y / (z.abs() + 1),
    "residual": lambda y, z: (y + z).clamp(-1, 2),
    "by_row": lambda y, z: y * z.sum(-1, keepdim=True),
    "by_image": lambda y, z: y.tanh() * z.mean(1, keepdim=True),
    "by_position": lambda y, z: y.tanh() + z[:1].flip(1),
    "two_results": lambda y, z: (y.sigmoid(), y.sigmoid() * z),
    "also_returned": lambda y, z: (y, y.tanh() * z),
}


def list_steps(fast, inputs):
    return [row["op"] for row in fast.profile(inputs) if row["op"] != "CheckRange"]


@pytest.mark.parametrize("name", ENDINGS)
@pytest.mark.parametrize(("shape", "threads"), [((3, 170, 9), 1), ((2, 37, 75), 2)])
def test_an_ending_gives_what_pytorch_makes_of_the_layer(name, shape, threads):
    layer = nn.Linear(16, shape[-1])
    x, z = torch.randn(*shape[:-1], 16) * 3, draw(shape)[0]
    x[0, :4] *= torch.tensor([1e-20, 10, 100, 1e20])[:, None]
    options = {"recipe": "int8-dynamic", "threads": threads, "guard": False, "refine": False}
    y = qopt.compile(layer, (x,), **options)(x)
    model = Net(lambda m, x, z: ENDINGS[name](m.layer(x), z), layer=layer)
    fast = qopt.compile(model, (x, z), **options)
    torch.testing.assert_close(fast(x, z), ENDINGS[name](y, z), rtol=2e-5, atol=2e-6)
    assert not {"Gelu", "Sigmoid", "Tanh", "Hardswish", "Elu"} & {*list_steps(fast, (x, z))}


@pytest.mark.parametrize("kernels", ["", "xnnpack"])
def test_an_epilogue_runs_at_any_number_of_rows(monkeypatch, kernels):
    monkeypatch.setenv("QOPT_KERNELS", kernels)
    layer, sizes = nn.Linear(24, 40), ({0: Dim("rows", min=1)},)
    options = {"recipe": "int8-dynamic", "dynamic_shapes": sizes, "threads": 3, "refine": False}
    alone = qopt.compile(layer, draw((8, 24)), **options)
    fast = qopt.compile(nn.Sequential(layer, nn.SiLU()), draw((8, 24)), **options)
    for rows in (1, 2, 47, 72, 73, 1000):
        (x,) = draw((rows, 24))
        assert_close_db(F.silu(alone(x)), fast(x), 120)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("width", [15, 70])
def test_a_static_block_follows_the_reference(channels, width):
    def body(m, x):
        y = m.stem(x).relu()
        z = F.silu(m.depthwise(F.hardswish(m.expand(y))))
        z = z * m.gate(z.mean((2, 3), keepdim=True)).sigmoid()
        return m.head((y + m.project(z)).relu())

    model = Net(
        body,
        stem=nn.Conv2d(channels, 12, 3, padding=1, bias=False),
        expand=nn.Conv2d(12, 37, 1),
        depthwise=nn.Conv2d(37, 37, 3, padding=1, groups=37),
        gate=nn.Conv2d(37, 37, 1),
        project=nn.Conv2d(37, 12, 1, bias=False),
        head=nn.Conv2d(12, 5, 1),
    )
    x = draw((2, channels, 150, width))
    stages = Stages(model, [x])
    # No bias is rounded, so they differ only where a value lies at a tie.
    assert_close_db(stages.reference(*x), stages.delegated(*x), 65)
    assert_close_db(model(*x), stages.delegated(*x), 30)


def test_an_epilogue_is_part_of_its_layer():
    model = nn.Sequential(
        nn.Conv2d(3, 16, 1), nn.SiLU(), nn.Conv2d(16, 8, 1), nn.AdaptiveAvgPool2d(1)
    )
    x = draw((1, 3, 64, 64))
    fast = qopt.compile(model, x, calibration=[x], threads=1)
    if {row["engine"] for row in fast.profile(x) if row["op"] == "Convolution"} != {"qopt"}:
        pytest.skip("the runtime has no GEMM kernels for this processor")
    assert list_steps(fast, x)[:3] == ["Kernel", "Convolution", "Convolution"]


def attend_and_round(queries, keys, depth, value_depth, **options):
    """A linear with an identity for a weight shows the attention's result in 8 bits."""
    layer = nn.Linear(value_depth, value_depth, bias=False)
    nn.init.eye_(layer.weight)
    attend = F.scaled_dot_product_attention
    model = Net(lambda m, *x: m.layer(attend(*x, enable_gqa=True, **options)), layer=layer)
    shapes = (2, 4, queries, depth), (2, 2, keys, depth), (2, 2, keys, value_depth)
    return model, tuple(map(torch.randn, shapes))


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    "sizes", [(32, 1, 2, 3), (41, 37, 10, 21), (150, 301, 64, 64), (33, 4096, 8, 8)]
)
def test_attention_in_16_bits_is_far_finer_than_its_reader(sizes, is_causal):
    model, (query, key, value) = attend_and_round(*sizes, is_causal=is_causal)
    # The greatest products, sums that do not cancel, and scales that differ.
    query[0, 0], key[0, 0], value[0, 0] = 0.3, 0.3, 1 + value[0, 0].abs()
    value[1] *= 10 ** torch.linspace(-1, 1, sizes[1])[:, None]
    inputs = query * 1e-15, key * 1e15, value
    stages = Stages(model, [inputs], "int8-dynamic")
    expected, reference, actual = (
        model(*inputs),
        *stages.reference(*inputs),
        *stages.delegated(*inputs),
    )
    for want, theirs, ours in zip(
        *(x.flatten(0, 1) for x in (expected, reference, actual)), strict=True
    ):
        assert (ours - want).norm() <= 1.1 * (theirs - want).norm() + 1e-3 * want.norm()


def test_attention_in_16_bits_ignores_hidden_keys_and_keeps_nan():
    model, (query, key, value) = attend_and_round(40, 50, 16, 16)
    mask = torch.rand(40, 50) > 0.3
    mask[:, 7], mask[5] = False, False
    fast = qopt.compile(model, (query, key, value, mask), "int8-dynamic")
    expected = fast(query, key, value, mask)
    assert not expected[:, :, 5].any()
    key[:, :, 7], value[:, :, 7] = 1e6, 1e20
    assert torch.equal(fast(query, key, value, mask), expected)
    for index in range(3):
        inputs = [query.clone(), key.clone(), value.clone()]
        inputs[index][1, 1, 9, 3] = math.nan
        with pytest.raises(qopt.Error, match="NaN"):
            fast(*inputs, mask)
