"""Kernels at the ends of what the verifiers allow, here and on other processors under qemu."""

import pytest
import torch
from torch import nn
from torch.export import Dim

import qopt
from harness import (
    PROCESSORS,
    Net,
    assert_close_db,
    column,
    draw,
    function,
    run_anywhere,
    run_saved,
    save_for_any,
)

PLAIN = {"guard": False, "refine": False}
FULL_RANGE = {"weight": {"range": [-128, 127], "observer": "fixed", "limits": [-1, 127 / 128]}}
FULL_RANGE["weight"] |= {"symmetric": False, "granularity": "tensor"}


def filled(layer, value):
    layer.weight.fill_(value)
    layer.bias.zero_()
    return layer


def at_both_ends(*shape):
    """The first of the batch is all of the least value, and the second all of the greatest."""
    return torch.stack([torch.full(shape, -1.0), torch.ones(shape)])


def make_static_cases():
    return [
        *(
            (function(lambda x: x.mean(-1)), at_both_ends(2, n), "int8-static")
            for n in (4096, 4097, 8200, 16500)
        ),
        (function(lambda x: x.mean(1)), at_both_ends(70_000, 3), "int8-static"),
        (function(lambda x: x.mean((1, 3))), at_both_ends(3, 2, 9000), "int8-static"),
        (function(lambda x: x.mean(1)), at_both_ends(2**23 - 1), "int8-static"),
        *(
            (filled(nn.Linear(65_793, 2), -1), at_both_ends(65_793), recipe)
            for recipe in ("int8-static", "int8-dynamic")
        ),
        (filled(nn.Linear(65_792, 2), -1), at_both_ends(65_792), "int4-dynamic"),
        (
            filled(nn.Linear(65_792, 2), -1),
            at_both_ends(65_792),
            {"base": "int8-dynamic", "weight": {"type": "i4", "granularity": "channel"}},
        ),
        (filled(nn.Conv2d(7310, 2, 3), -1), at_both_ends(7310, 3, 3), "int8-static"),
        *(
            (filled(nn.Conv2d(16, 16, size, groups=16), -1), at_both_ends(16, size, size), qconfig)
            for size in (3, 5, 9)
            for qconfig in (
                "int8-static",
                FULL_RANGE,
                {"weight": FULL_RANGE["weight"] | {"range": [-8, 7], "limits": [-1, 7 / 8]}},
            )
        ),
        # Weights of -128 only.
        *(
            (filled(make(), -1), at_both_ends(*shape), FULL_RANGE | {"base": recipe})
            for make, shape in (
                (lambda: nn.Linear(40, 3), (40,)),
                (lambda: nn.Conv2d(40, 4, 2, groups=2), (40, 3, 3)),
                (lambda: nn.ConvTranspose2d(40, 3, 2, 2), (40, 3, 3)),
            )
            for recipe in ("int8-static", "int8-dynamic")
        ),
        (function(lambda x: x * x.flip(0)), at_both_ends(40), "int8-static"),
        (function(lambda x: x - x.flip(0)), at_both_ends(40), "int8-static"),
    ]


@pytest.fixture(scope="module")
def extremes(tmp_path_factory):
    """One saved model with all the cases, since qemu is slow to start."""
    with torch.no_grad():
        layers, inputs, qconfigs = zip(*make_static_cases(), strict=True)
        model = Net(
            lambda m, *xs: tuple(layer(x) for layer, x in zip(m.layers, xs, strict=True)),
            layers=nn.ModuleList(layers),
        )
        rules = {f"layers.{index}": qconfig for index, qconfig in enumerate(qconfigs)}
        fast = qopt.compile(model, inputs, {"module_name": rules}, [inputs], **PLAIN)
        save_for_any(fast, folder := tmp_path_factory.mktemp("extremes"))
        return folder, inputs, model(*inputs), fast.report.to_dict()["ops"]


@pytest.mark.unsanitized  # qemu cannot map a sanitizer's shadow memory.
@pytest.mark.parametrize("processor", PROCESSORS)
def test_the_greatest_sums_do_not_wrap_around(extremes, processor, monkeypatch):
    monkeypatch.setenv("QOPT_KERNELS", "xnnpack")
    folder, inputs, expected, rows = extremes
    in_float = [row for row in rows if row["precision"] == "fp32" and row["kind"] != "flip"]
    assert [row["reason"][:42] for row in in_float] == [
        "XNNPACK may overflow on a depthwise filter"
    ] * 3
    actual = run_anywhere(folder, inputs, len(expected), processor)
    torch.testing.assert_close(actual, list(expected), rtol=0.02, atol=0)


@pytest.mark.parametrize("shape", [(2, 3, 128, 128), (1, 3, 300, 41), (1, 3, 5, 5)])
def test_a_long_mean_after_a_conv_at_any_size(shape):
    model = Net(lambda m, x: m.conv(x).relu().flatten(2).mean(2), conv=nn.Conv2d(3, 5, 1))
    sizes, example = (({0: Dim.AUTO, 2: Dim.AUTO, 3: Dim.AUTO},),), draw((2, 3, 4, 4))
    fast = qopt.compile(
        model, example, calibration=[example] * 2, dynamic_shapes=sizes, guard=False
    )
    assert column(fast, "precision")["mean"] == "int8-static"
    x = example[0][:1, :, :1, :1].expand(shape) * 0.1 + draw(shape)[0] * 0.1 + example[0].mean()
    torch.testing.assert_close(fast(x), model(x), rtol=0, atol=0.03)


@pytest.mark.unsanitized  # qemu cannot map a sanitizer's shadow memory.
@pytest.mark.parametrize("processor", PROCESSORS)
def test_the_float_kernels_that_are_not_checked_pass_nan_on(processor, tmp_path):
    def body(x, y):
        masked = y.masked_fill(y > 0, -torch.inf).softmax(-1)
        return x + x, x - 1, x * 2, 2 / x, -x.abs(), x.sum(0), x.mean(1), masked

    x, y = draw((19, 37), (3, 37))
    x[::2, ::3], x[1, :2], y[0] = torch.nan, torch.inf, 1
    save_for_any(qopt.compile(function(body), (x, y), "fp32"), tmp_path)
    actual = run_anywhere(tmp_path, (x, y), 8, processor)
    torch.testing.assert_close(actual, list(body(x, y)), equal_nan=True)


@pytest.mark.unsanitized  # qemu cannot map a sanitizer's shadow memory.
@pytest.mark.parametrize("lacking", ["", "bmi2", "abm", "movbe", "f16c", "fma", "cx16"])
def test_a_processor_must_have_all_of_a_level(lacking, tmp_path):
    model, x = nn.LayerNorm(8).eval(), draw((3, 8))
    qopt.compile(model, x, "fp32").save(tmp_path, "x86-64-v3")
    if not lacking:
        assert_close_db(model(*x), *run_saved(tmp_path, x, 1, "Haswell"), 100)
        return
    with pytest.raises(qopt.Error, match="needs an x86-64-v3 processor"):
        run_saved(tmp_path, x, 1, f"Haswell,-{lacking}")
