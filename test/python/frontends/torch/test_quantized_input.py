"""Models that come quantized, against PyTorch's run of the same graph."""

import re
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    get_symmetric_quantization_config,
)
from torch import nn
from torch.export import Dim
from torch_mlir import fx
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_
from transformers import AutoTokenizer

import qopt
from harness import (
    FLOAT_DB,
    Net,
    assert_close_db,
    column,
    draw,
    function,
    run_ir,
    run_tool,
    trained,
)
from metrics import sqnr_db
from pt2e import compile_with_executorch, ops, quantize, round_trip
from samples import load_samples
from vision import load_resnet
from zoo import MINILM, FirstOutput, load

# Integer kernels round a few results the other way.
INT8_DB = 45


def make_convs():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        trained(nn.BatchNorm2d(8)),
        nn.ReLU(inplace=True),
        nn.Conv2d(8, 8, 3, groups=8),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(72, 40),
    )


def make_linears():
    return nn.Sequential(nn.Linear(64, 96), nn.ReLU(), nn.Linear(96, 64), nn.Linear(64, 32)).eval()


def draw_batches(*shape):
    return [draw(shape) for _ in range(4)]


def get_fates(compiled, kinds=None):
    rows = compiled.report.to_dict()["ops"]
    return {(op["precision"], op["delegate"]) for op in rows if not kinds or op["kind"] in kinds}


def assert_as_close_as_executorch(quantized, fast, inputs):
    runs = quantized, fast, compile_with_executorch(quantized, inputs[:1])
    expected, ours, theirs = (torch.cat([run(x) for x in inputs]) for run in runs)
    print(f"qopt {sqnr_db(expected, ours):.1f} dB, ExecuTorch {sqnr_db(expected, theirs):.1f} dB")
    assert sqnr_db(expected, ours) > sqnr_db(expected, theirs) - 1


def test_resnet18():
    calibration, tests = load_samples()
    inputs = tuple(tests.values())
    quantized = quantize(load_resnet(18), [(x,) for x in calibration[::4]])
    fast = qopt.compile(quantized, inputs[:1])
    assert get_fates(fast) == {("int8-static", 0)}
    assert list(column(fast, "kind").values()).count("conv") == 20
    assert_as_close_as_executorch(quantized, fast, inputs)


def test_dynamic_linears():
    batches = draw_batches(2, 9, 64)
    quantized = quantize(make_linears(), batches, is_dynamic=True)
    fast = qopt.compile(torch.export.export(quantized, batches[0]))
    assert get_fates(fast, ["linear"]) == {("int8-dynamic", 0)}
    assert_as_close_as_executorch(quantized, fast, tuple(x for (x,) in batches))


def test_dynamic_minilm():
    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    texts = [
        "A man is playing a guitar on the stage.",
        "It has rained all week, and the river is high.",
    ]
    tokens = tokenizer(texts, max_length=10, truncation=True, return_tensors="pt").input_ids
    inputs = tuple(row.clone() for row in tokens.split(1))
    quantized = quantize(FirstOutput(load(MINILM)), [inputs[:1]], is_dynamic=True)
    fast = qopt.compile(quantized, inputs[:1])
    assert {precision for precision, _ in get_fates(fast, ["linear"])} == {"int8-dynamic"}
    assert_as_close_as_executorch(quantized, fast, inputs)


def test_dynamic_sizes_keep_the_casts():
    batches, sizes = draw_batches(2, 9, 64), ({0: Dim("batch", max=8), 1: Dim("length")},)
    for is_dynamic in (False, True):
        quantized = quantize(make_linears(), batches, is_dynamic=is_dynamic, dynamic_shapes=sizes)
        fast, inputs = qopt.compile(quantized, batches[0], dynamic_shapes=sizes), draw((5, 3, 64))
        assert get_fates(fast, ["linear"]) == {("int8-dynamic" if is_dynamic else "int8-static", 0)}
        assert_close_db(quantized(*inputs), fast(*inputs), 35 if is_dynamic else INT8_DB)


def make_unsigned_config():
    config = get_symmetric_quantization_config(is_per_channel=True)
    spec = replace(config.input_activation, dtype=torch.uint8, quant_min=0, quant_max=255)
    return replace(config, input_activation=spec, output_activation=spec)


STATIC = {
    "per_channel": {},
    "per_tensor": {"is_per_channel": False},
    "float_weights": {"fold": False},
    "narrow": {"act_qmin": -64, "act_qmax": 63, "weight_qmin": -7, "weight_qmax": 7},
    "unsigned": {"config": make_unsigned_config()},
}


@pytest.mark.parametrize("name", STATIC)
def test_static_forms(name):
    batches = draw_batches(2, 3, 8, 8)
    quantized = quantize(make_convs(), batches, **STATIC[name])
    fast = qopt.compile(quantized, batches[0])
    assert get_fates(fast) == {("int8-static", 0)}
    assert set(column(fast, "rule").values()) == {"imported"}
    assert set(column(fast, "reason").values()) == {None}
    assert column(fast, "kind")["3"] == "conv"
    assert_close_db(quantized(*batches[0]), fast(*batches[0]), INT8_DB)


def test_a_decomposed_program_keeps_its_linears():
    batches = draw_batches(2, 9, 64)
    quantized = quantize(make_linears(), batches)
    fast = qopt.compile(torch.export.export(quantized, batches[0]).run_decompositions())
    assert get_fates(fast) == {("int8-static", 0)}
    assert_close_db(quantized(*batches[0]), fast(*batches[0]), INT8_DB)


def test_the_parameters_are_kept_whatever_the_recipe(tmp_path):
    batches = draw_batches(2, 3, 8, 8)
    quantized = quantize(make_convs(), batches)
    qopt.import_model(quantized, batches[0]).save(tmp_path / "imported.mlir")
    text = run_tool("qopt-opt", tmp_path / "imported.mlir", "--quant-prepare").stdout
    casts = [node for node in quantized.graph.nodes if "quantize_per" in str(node.target)]
    assert len(re.findall(r"= quant_pattern\.", text)) == len(casts)
    assert_close_db(quantized(*batches[0]), run_ir(tmp_path, text, batches[0]), FLOAT_DB)

    expected = qopt.compile(quantized, batches[0])(*batches[0])
    other = qopt.compile(quantized, batches[0], "int4-dynamic", [(batches[0][0] * 9,)])
    assert torch.equal(other(*batches[0]), expected)


def test_4_bit_groups_from_torchao():
    model, batches = make_linears(), draw_batches(2, 9, 64)
    config = Int8DynamicActivationIntxWeightConfig(torch.int4, weight_granularity=PerGroup(32))
    quantize_(model, config)
    fast = qopt.compile(model, batches[0])
    assert get_fates(fast, ["linear"]) == {("int4-dynamic", 0)}
    assert "rounded to bfloat16" in column(fast, "reason")["0"]
    assert_close_db(model(*batches[0]), fast(*batches[0]), 40)


def round_dynamically(choose, form, *arguments):
    """`arguments` follow the scale and the zero point in both casts."""

    def body(x):
        scale, zero_point = choose(x)
        quantize, dequantize = (getattr(ops, verb + form) for verb in ("quantize", "dequantize"))
        stored = quantize(x, scale, zero_point, *arguments)
        extra = (torch.float32,) * (form == "_per_token")
        return dequantize(stored, scale, zero_point, *arguments, *extra)

    return body


def round_blocks(x):
    blocks, affine = (1, 3, 16), torch.ops.torchao
    scale, zero_point = affine.choose_qparams_affine(x, "ASYMMETRIC", blocks, torch.int8, -8, 7)
    stored = affine.quantize_affine(x, blocks, scale, zero_point, torch.int8, -8, 7)
    return affine.dequantize_affine(stored, blocks, scale, zero_point, torch.int8, -8, 7)


def round_channels(x):
    parameters = torch.linspace(0.01, 0.03, 9).double(), torch.arange(9) + 99, 1, 0, 255
    stored = ops.quantize_per_channel(x, *parameters, torch.uint8)
    return ops.dequantize_per_channel(stored, *parameters, torch.uint8)


def round_groups(x):
    scales = torch.linspace(0.1, 0.3, 36).reshape(18, 2)
    parameters = scales, (torch.arange(36.0) % 3).reshape(18, 2), -8, 7, torch.int8, 32
    stored = ops.quantize_per_channel_group(x.flatten(0, 1), *parameters)
    return ops.dequantize_per_channel_group(stored, *parameters, torch.float32)


I8, U8 = (-128, 127, torch.int8), (0, 255, torch.uint8)
CASTS = {
    "tensor": round_dynamically(
        lambda x: ops.choose_qparams.tensor(x, 0, 255, 1e-9, torch.uint8), "_per_tensor", *U8
    ),
    "symmetric": round_dynamically(
        lambda x: ops.choose_qparams_symmetric.tensor(x, -127, 127, 1e-9, torch.int8),
        "_per_tensor",
        -127,
        127,
        torch.int8,
    ),
    "token": round_dynamically(
        lambda x: ops.choose_qparams_per_token_asymmetric(x, torch.int8), "_per_token", *I8
    ),
    "token_symmetric": round_dynamically(
        lambda x: ops.choose_qparams_per_token(x, torch.int8), "_per_token", *I8
    ),
    "blocks": round_blocks,
    "channels": round_channels,
    "groups": round_groups,
}


@pytest.mark.parametrize("name", CASTS)
def test_each_cast_rounds_as_pytorch_does(name):
    model, inputs = function(CASTS[name]), draw((2, 9, 64))
    assert_close_db(model(*inputs), qopt.compile(model, inputs)(*inputs), FLOAT_DB)


def with_weight(body, weight=None):
    """`body` gets the input, and the weight of a linear layer."""
    weight = torch.randint(-127, 128, (24, 64), dtype=torch.int8) if weight is None else weight
    scales = torch.rand(24) / 100 + 0.001

    def run(_, x):
        return body(x, ops.dequantize_per_channel(weight, scales, None, 0, -7, 7, torch.int8))

    return Net(run)


def add_integer_bias(x, weight):
    bias = torch.arange(24, dtype=torch.int32) * 5000
    bias = ops.dequantize_per_tensor(bias, 1e-4, 0, -(2**31), 2**31 - 1, torch.int32)
    return round_trip(F.linear(round_trip(x, 0.02, -9), weight, bias), 0.2, 3)


def reshape_around(x, weight):
    y = F.linear(round_trip(x, 0.02, -9).transpose(0, 1), weight)
    return round_trip(y.flatten(), 0.2, 3)


LINEARS = {
    "per_token": (lambda x, w: F.linear(CASTS["token"](x), w), "int8-dynamic"),
    "unsigned_dynamic": (lambda x, w: F.linear(CASTS["tensor"](x[:1, :1]), w), "int8-dynamic"),
    "weight_only": (F.linear, "int8-weight-only"),
    "integer_bias": (add_integer_bias, "int8-static"),
    "reshapes": (reshape_around, "int8-static"),
}


@pytest.mark.parametrize("name", LINEARS)
def test_precisions_of_a_weight_beyond_its_declared_range(name):
    body, precision = LINEARS[name]
    model, inputs = with_weight(body), draw((2, 9, 64))
    fast = qopt.compile(model, inputs)
    assert get_fates(fast, ["linear"]) == {(precision, 0)}
    assert_close_db(model(*inputs), fast(*inputs), INT8_DB)


def test_a_float_layer_stays_in_float():
    model = Net(lambda m, x: m.head(round_trip(x, 0.02, 0)), head=nn.Linear(64, 8))
    inputs = draw((2, 64))
    fast = qopt.compile(model, inputs)
    assert column(fast, "precision") == {"head": "fp32"}
    assert column(fast, "reason") == {"head": "the quantized model has it in float"}
    assert_close_db(model(*inputs), fast(*inputs), FLOAT_DB)


REFUSED = {
    "only int8 and uint8 can hold quantized values, not int16": lambda x: round_trip(
        x, 0.1, 0, -999, 999, torch.int16
    ),
    "each scale must be a positive": lambda x: round_trip(x, -0.1, 0),
    "a uint8 tensor can only go to": lambda x: ops.quantize_per_tensor(x, 0.1, 0, *U8),
    "chosen in each run can only go to": lambda x: (
        x * ops.choose_qparams_per_token(x, torch.int8)[0]
    ),
    "range must hold 3 or more values": lambda x: round_trip(x, 0.1, 0, 0, 1),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    with pytest.raises(qopt.Error, match=message):
        qopt.compile(function(REFUSED[message]), draw((2, 4)))


def test_neither_a_rule_nor_training_quantizes_again():
    batches = draw_batches(2, 64)
    quantized = quantize(make_linears(), batches)
    config = qopt.Config("int8-static").set_module_name("2", None)
    with pytest.raises(qopt.Error, match="already quantized, so the rule 'module_name: 2' cannot"):
        qopt.compile(quantized, batches[0], config)
    with pytest.raises(qopt.Error, match="already quantized; training needs the float model"):
        qopt.prepare_qat(quantized, batches[0])


def partition(folder, text):
    """The result, and the kind and precision of each delegated op."""
    (folder / "source.mlir").write_text(text)
    passes = "--quant-prepare", "--quant-convert", "--xnn-partition"
    result = run_tool("qopt-opt", folder / "source.mlir", *passes, "--remarks-filter=xnn-partition")
    assert not re.search(r"linalg\.|quant\.", result.stdout)
    return result.stdout, re.findall(r"Delegate=0.* Kind=(\w+).* Precision=([\w-]+)", result.stderr)


@pytest.mark.parametrize("name", ["per_channel", "per_tensor", "unsigned", "linears"])
def test_torch_mlirs_casts(name, tmp_path):
    model, shape = (
        (make_linears(), (2, 9, 64)) if name == "linears" else (make_convs(), (2, 3, 8, 8))
    )
    batches = draw_batches(*shape)
    quantized = quantize(model, batches, **STATIC.get(name, {}))
    source = fx.export_and_import(quantized, *batches[0], output_type="linalg-on-tensors")
    text, delegated = partition(tmp_path, str(source))
    assert {precision for _, precision in delegated} == {"int8-static"}
    assert sum(kind in ("conv", "linear") for kind, _ in delegated) == 3
    assert_close_db(quantized(*batches[0]), run_ir(tmp_path, text, batches[0]), INT8_DB)


def test_upstream_casts_around_a_channels_last_conv(tmp_path):
    weight = torch.randint(-127, 128, (3, 3, 2, 4))
    scales = torch.tensor([1, 2, 3, 4]) / 1024
    source = f"""
    !x = tensor<1x8x8x2xf32>
    !w = tensor<3x3x2x4xf32>
    !y = tensor<1x6x6x4xf32>
    !qx = tensor<1x8x8x2x!quant.uniform<u8:f32, 0.0125:80>>
    !qw = tensor<3x3x2x4x!quant.uniform<i8:f32:3, {{{str(scales.tolist())[1:-1]}}}>>
    !qy = tensor<1x6x6x4x!quant.uniform<i8:f32, 0.04:-5>>
    func.func @main(%x: !x) -> !y {{
      %stored = arith.constant dense<{weight.tolist()}> : tensor<3x3x2x4xi8>
      %qw = quant.scast %stored : tensor<3x3x2x4xi8> to !qw
      %w = quant.dcast %qw : !qw to !w
      %qx = quant.qcast %x : !x to !qx
      %dx = quant.dcast %qx : !qx to !x
      %bias = arith.constant dense<0.5> : !y
      %y = linalg.conv_2d_nhwc_hwcf ins(%dx, %w : !x, !w) outs(%bias : !y) -> !y
      %qy = quant.qcast %y : !y to !qy
      %dy = quant.dcast %qy : !qy to !y
      return %dy : !y
    }}"""
    text, delegated = partition(tmp_path, source)
    assert ("conv", "int8-static") in delegated
    (x,) = draw((1, 8, 8, 2))
    rounded = round_trip(x, 0.0125, 80, *U8).permute(0, 3, 1, 2)
    y = F.conv2d(rounded, (weight * scales).permute(3, 2, 0, 1)) + 0.5
    assert_close_db(
        round_trip(y, 0.04, -5).permute(0, 2, 3, 1), run_ir(tmp_path, text, (x,)), INT8_DB
    )
