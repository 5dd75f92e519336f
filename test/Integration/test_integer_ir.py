"""Integer linalg and TOSA, out of qopt and into it, against stock `mlir-opt` and `mlir-runner`."""

import re

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

import qopt
import zoo
from harness import Net, assert_close_db, draw, run_ir, run_tool, transform
from lowered import Encoder
from op_cases import ALL
from samples import load_samples
from upstream import run_upstream
from vision import load_resnet

DIALECTS = ["linalg", "tosa"]


def convert(folder, model, batches, recipe="int8-static", guard=False, **options):
    """Gives the reference graph as text."""
    prepared = qopt.prepare(model, batches[0], recipe, calibration=batches, **options)
    prepared.save(folder / "prepared.mlirbc")
    prepared.statistics.save(folder / "statistics")
    flag = f"--quant-convert=statistics={{{folder}/statistics}} guard={guard}"
    return run_tool("qopt-opt", folder / "prepared.mlirbc", flag).stdout


def expose_bytes(text, cuts):
    """Also returns what each `quantize` gives. With `cuts`, its users read an argument instead."""
    found = re.findall(r"(%\w+) = quant_pattern\.quantize .* -> (tensor<.*xi8.*>)\n", text)
    names, types = ([part[i] for part in found] for i in (0, 1))
    if cuts:
        text = re.sub(r"%(\w+)( = quant_pattern\.quantize )", r"%own\1\2", text)
        arguments = "".join(f", {name}: {type}" for name, type in found)
        text = re.sub(r"(@main\(.*)\) -> ", lambda m: f"{m[1]}{arguments}) -> ", text)
        names = [f"%own{name[1:]}" for name in names]
    value, type = re.search(r"return (%\w+) : (.*)\n", text).groups()
    types = ", ".join([type, *types])
    text = text.replace(
        f"return {value} : {type}", f"return {', '.join([value, *names])} : {types}"
    )
    return re.sub(r"(@main\(.*\)) -> .* \{\n", rf"\1 -> ({types}) {{\n", text), len(found)


def check_each_layer(folder, reference, inputs, dialect):
    """Each layer gets the bytes that it has in the reference graph. Returns the lowered text."""
    whole, count = expose_bytes(reference, cuts=False)
    assert count > 0
    expected = run_ir(folder, whole, inputs, 1 + count, ["--reference"])
    cut, _ = expose_bytes(reference, cuts=True)
    lowered = transform(folder, cut, f"--qopt-lower-to-integer-{dialect}")
    actual = run_upstream(folder, lowered, (*inputs, *expected[1:]), expected)
    assert_close_db(expected[0], actual[0], 90)
    for index, (wanted, found) in enumerate(zip(expected[1:], actual[1:], strict=True)):
        steps = (wanted.int() - found.int()).abs()
        assert steps.max() <= 1, index
        # A bias is rounded once more. Nothing else may lean to a side.
        assert abs((wanted.float() - found).mean()) < 0.3, index
    return lowered


def has_float_products(text):
    in_tosa = r"tosa\.(\w*conv\dd|matmul) .*-> tensor<\S*f32>"
    return re.search(rf"{in_tosa}|mulf .*\n.*addf .*fastmath<reassoc>", text) is not None


NAMES = [
    *(name for name in ALL if name.startswith(("conv", "linear", "addmm", "max_pool", "avg_pool"))),
    *("mm", "add_relu", "add_broadcast", "mean_inner", "global_avg_pool", "cat", "pad", "slice"),
    *("sigmoid", "silu", "tanh", "gelu", "hardswish", "leaky_relu", "permute"),
]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("name", NAMES)
def test_each_op_is_within_a_step(name, dialect, tmp_path):
    op, shapes = ALL[name]()
    # The product gives an op that shares its input's parameters some to share.
    model = Net(lambda m, *xs: m.op(*(x * x.flip(0) for x in xs)), op=op)
    batches = [draw(*shapes) for _ in range(4)]
    reference = convert(tmp_path, model, batches)
    lowered = check_each_layer(tmp_path, reference, batches[0], dialect)
    assert has_float_products(lowered) == (name == "linear_of_inputs")


@pytest.mark.parametrize("recipe", ["int8-dynamic", "int4-dynamic"])
def test_dynamic_layers_of_dynamic_size(recipe, tmp_path):
    parts = {"a": nn.Conv2d(4, 8, 3, 2, 1), "b": nn.Conv2d(8, 16, 1), "c": nn.Linear(64, 5)}
    model = Net(lambda m, x: m.c(m.b(F.relu(m.a(x))).flatten(1)), **parts)
    batches, sizes = [draw((2, 4, 4, 4)) for _ in range(4)], (({0: Dim("batch")},),)
    reference = convert(tmp_path, model, batches, recipe, dynamic_shapes=sizes)
    inputs = draw((3, 4, 4, 4))
    lowered = transform(tmp_path, reference, "--qopt-lower-to-integer-linalg")
    assert not has_float_products(lowered)
    expected = run_ir(tmp_path, reference, inputs, options=["--reference"])
    assert_close_db(expected, run_upstream(tmp_path, lowered, inputs, expected), 60)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_resnet(dialect, tmp_path):
    photos = [(x[..., :96, :96].contiguous(),) for x in load_samples()[0][::4]]
    reference = convert(tmp_path, load_resnet(18), photos, guard=True)
    check_each_layer(tmp_path, reference, photos[0], dialect)
    lowered = transform(tmp_path, reference, f"--qopt-lower-to-integer-{dialect}")
    assert not has_float_products(lowered)
    if dialect == "tosa":
        assert not re.search(r"\b(linalg|arith|tensor)\.", lowered)
        assert lowered.count("tosa.transpose ") == 1
    # Single steps add up along the layers, but to less than the rounding itself.
    expected = run_ir(tmp_path, reference, photos[0], options=["--reference"])
    assert_close_db(expected, run_upstream(tmp_path, lowered, photos[0], expected), 30)


def test_minilm(tmp_path):
    text = "A cat sleeps in the sun, while compilers turn programs into faster programs. " * 20
    batches = [(x, torch.ones_like(x)) for x in zoo.tokenize(zoo.MINILM, text, 12, 4)]
    reference = convert(tmp_path, Encoder(zoo.load(zoo.MINILM)), batches, guard=True)
    lowered = check_each_layer(tmp_path, reference, batches[0], "linalg")
    assert len(re.findall(r"linalg\.(quantized_)?matmul .*xi8>.*xi32>", lowered)) == 36


def make_network():
    def body(m, x):
        y = F.max_pool2d(F.relu(m.a(x)), 3, 2, 1)
        return m.d(F.relu6(m.c(m.b(y))).flatten(1))

    convs = {"a": nn.Conv2d(3, 8, 3, 1, 1), "b": nn.Conv2d(8, 8, 3, 1, 1, groups=8)}
    return Net(body, **convs, c=nn.Conv2d(8, 4, 1), d=nn.Linear(64, 6))


@pytest.mark.parametrize("encodings", ["none", "attributes", "types"])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_integer_ir_comes_in_as_quantized_layers(dialect, encodings, tmp_path):
    batches = [draw((2, 3, 8, 8)) for _ in range(4)]
    reference = convert(tmp_path, make_network(), batches)
    flag = f"--qopt-lower-to-integer-{dialect}"
    plain = transform(tmp_path, reference, flag)
    lowered = transform(tmp_path, reference, f"{flag}=encodings={encodings}")
    assert ("!quant.uniform<i8:f32:" in lowered) == (encodings != "none")

    (tmp_path / "integer.mlir").write_text(lowered)
    passes = "--quant-prepare", "--xnn-partition", "--remarks-filter=xnn-partition"
    raised = run_tool("qopt-opt", tmp_path / "integer.mlir", *passes)
    layers = re.findall(r"\] (\w+) .* Kind=(?:conv|linear), .* Precision=([\w-]+)", raised.stderr)
    assert layers == [("Delegated", "int8-static")] * 4
    (actual,) = run_ir(tmp_path, raised.stdout, batches[0])
    (expected,) = run_upstream(tmp_path, plain, batches[0], [actual])
    assert_close_db(expected, actual, 38)
