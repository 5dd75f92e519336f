"""The forms that raising takes and refuses, and layers in primitives, by their numbers."""

import json
import math
import re
import subprocess

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torchao import quantization as ao

import lowered
import qopt
import zoo
from harness import BIN, FLOAT_DB, ROOT, Net, assert_close_db, draw, run_ir, run_tool, transform
from upstream import run_upstream

MODULES = {
    f"{name}-{index}": text
    for name in ("raise-sizes", "raise-forms")
    for index, text in enumerate((ROOT / f"test/Import/{name}.mlir").read_text().split("// -----"))
}


def stock(folder, text, *passes):
    (folder / "stock.mlir").write_text(text)
    return subprocess.check_output(["mlir-opt-22", folder / "stock.mlir", *passes], text=True)


@pytest.mark.parametrize("name", MODULES)
def test_each_module_computes_what_stock_mlir_does(name, tmp_path):
    text = stock(tmp_path, MODULES[name])
    arguments, results = re.search(r"@main\((.*?)\) -> (.*) \{", text).groups()
    inputs = []
    for *shape, element in (x.split("x") for x in re.findall(r"tensor<(.*?)>", arguments)):
        (x,) = draw([3 if size == "?" else int(size) for size in shape])
        inputs.append((x * 40).clamp(-128, 127).to(torch.int8) if element == "i8" else x)
    raised = transform(tmp_path, text, "--quant-prepare=recipe=fp32", "--xnn-partition")
    actual = run_ir(tmp_path, raised, inputs, results.count("tensor"))
    # Stock passes alone lower neither packing nor a sparse constant.
    if "linalg.pack" in text:
        packed = inputs[0].reshape(2, 2, 2, 1).transpose(1, 2)
        expected = packed, inputs[0].tanh()
    else:
        dense = re.sub("sparse<.*?>", "dense<[[0.0, 2.0], [3.0, 0.0]]>", text)
        expected = run_upstream(tmp_path, dense, inputs, actual)
    # The source rounds its input to 8 bits.
    assert_close_db(expected, actual, 45 if "tensor<2x2xbf16>" in text else FLOAT_DB)


def centre(x, dims):
    return x - x.mean(dims, keepdim=True)


def norm_by_division(x, dims=-1):
    return centre(x, dims) / (centre(x, dims).pow(2).mean(dims, keepdim=True) + 1e-5).sqrt()


def norm_of_flax(m, x):
    mean = x.mean(-1, keepdim=True)
    variance = F.relu((x * x).mean(-1, keepdim=True) - mean * mean)
    return (x - mean) * (torch.rsqrt(variance + 1e-5) * m.w) + m.w


def norm_of_keras(m, x):
    factor = torch.rsqrt(centre(x, -1).pow(2).mean(-1, keepdim=True) + 1e-3) * m.w
    return x * factor + (m.w - x.mean(-1, keepdim=True) * factor)


def softmax(x, dim):
    powers = (x - x.amax(dim, keepdim=True)).exp()
    return powers / powers.sum(dim, keepdim=True)


def attend(x, mask=lambda scores: scores):
    return mask(x @ (x * 0.5).transpose(-1, -2) / 3).softmax(-1) @ (x - 1)


LOWER = torch.ones(6, 6, dtype=torch.bool).tril()
IDIOMS = {
    "norm_by_division": (lambda m, x: norm_by_division(x) * m.w + m.w, "layer_norm"),
    "norm_of_channels": (lambda m, x: norm_by_division(x, 1), "layer_norm"),
    "norm_of_planes": (lambda m, x: norm_by_division(x, (2, 3)), "layer_norm"),
    "norm_of_flax": (norm_of_flax, "layer_norm"),
    "norm_of_keras": (norm_of_keras, "layer_norm"),
    "group_norm": (lambda m, x: m.norm(x), "layer_norm"),
    "rms_norm": (lambda m, x: x / (x.pow(2).mean(-1, keepdim=True) + 1e-6).sqrt(), "rms_norm"),
    "softmax": (lambda m, x: softmax(x, 1), "softmax"),
    "gelu": (lambda m, x: x * 0.5 * (1 + torch.erf(x / math.sqrt(2))), "gelu"),
    "attention": (lambda m, x: attend(x), "attention"),
    "attention_of_rank_3": (lambda m, x: attend(x.flatten(0, 1)), "attention"),
    "attention_of_rank_2": (lambda m, x: attend(x[0, 0]), "attention"),
    "causal": (lambda m, x: attend(x, lambda s: s.masked_fill(~m.lower, -math.inf)), "attention"),
    # Some rows then see no key, and weigh all alike.
    "filled": (
        lambda m, x: attend(x, lambda s: s.masked_fill(x[..., :1] > 0, -1e9)),
        "attention",
    ),
    "two_masks": (
        lambda m, x: attend(x, lambda s: torch.where(m.lower, s + x[:, :1, :, :6], -1e4)),
        "attention",
    ),
    "scaled_mask": (lambda m, x: attend(x, lambda s: (s + x[..., :6]) * 2), "softmax"),
    "resize": (
        lambda m, x: F.interpolate(x, (9, 11), mode="bilinear", align_corners=True),
        "resize_bilinear",
    ),
    "transposed": (lambda m, x: m.up(x), "conv"),
}


@pytest.mark.parametrize("route", ["python", "linalg-on-tensors", "tosa"])
@pytest.mark.parametrize("name", IDIOMS)
def test_layers_in_primitives(name, route, tmp_path):
    body, kind = IDIOMS[name]
    parts = {"norm": nn.GroupNorm(2, 4), "up": nn.ConvTranspose2d(4, 3, 3, 2, 1, output_padding=1)}
    model, inputs = Net(body, w=nn.Parameter(torch.randn(8)), **parts), draw((2, 4, 6, 8))
    model.register_buffer("lower", LOWER)
    nn.init.normal_(model.norm.weight)
    if route == "python":
        qopt.import_model(model, inputs).save(tmp_path / "imported.mlir")
        text = (tmp_path / "imported.mlir").read_text()
    else:
        text = lowered.lower(model, inputs, route)
    raised = transform(tmp_path, text, "--quant-prepare=recipe=fp32", "--xnn-partition")
    assert f"nn.{kind} " in raised
    assert not re.search(r"nn\.(exp|erf|r?sqrt|update_slice|index) ", raised)
    assert_close_db(model(*inputs), run_ir(tmp_path, raised, inputs), FLOAT_DB)


@pytest.mark.parametrize("queries", [1, 6, 20])
def test_a_query_that_sees_no_key_gives_nan_as_a_softmax_does(queries):
    model = Net(lambda m, q, k, mask: (q @ k.transpose(-1, -2) + mask).softmax(-1) @ k)
    inputs = (*draw((2, 2, queries, 8), (2, 2, 5, 8)), torch.zeros(2, 1, 1, 5))
    fast = qopt.compile(model, inputs, "fp32")
    assert "attention" in [op["kind"] for op in fast.report.to_dict()["ops"]]
    inputs[2][1] = -math.inf
    torch.testing.assert_close(fast(*inputs), model(*inputs), equal_nan=True)


def test_a_transformer_of_dynamic_size(tmp_path):
    small = {"model_type": "bert", "hidden_size": 16, "num_hidden_layers": 1, "vocab_size": 50}
    model = lowered.Encoder(zoo.load("", small=small | {"num_attention_heads": 2}))
    sizes = {0: Dim("batch", max=8), 1: Dim("length", max=512)}

    def make(batch, length):
        mask = torch.ones(batch, length, dtype=torch.long)
        mask[1:, length // 2 + 1 :] = 0
        return torch.randint(50, (batch, length)), mask

    text = lowered.lower(model, make(2, 7), "linalg-on-tensors", (sizes, sizes))
    raised = transform(tmp_path, text, "--quant-prepare=recipe=fp32", "--xnn-partition")
    assert "linalg." not in raised
    assert "from_data" not in raised
    for inputs in (make(3, 9), make(1, 1), make(1, 512)):
        assert_close_db(model(*inputs), run_ir(tmp_path, raised, inputs), FLOAT_DB)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_model_of_halves(dtype, tmp_path):
    layers = nn.Sequential(nn.Linear(32, 32), nn.LayerNorm(32), nn.GELU(), nn.Linear(32, 8))
    model = Net(lambda m, x: m.layers(x.to(dtype)).float(), layers=layers.to(dtype))
    batches = [draw((16, 32)) for _ in range(4)]
    text = lowered.lower(model, batches[0], "linalg-on-tensors")
    fast = lowered.load(lowered.quantize(tmp_path, text, batches))
    remarks = run_tool("qopt-opt", tmp_path / "quantized.mlirbc", "--quant-report").stderr
    assert "100.0% of the MACs" in remarks.splitlines()[1]
    assert_close_db(layers.float()(*batches[0]), fast(*batches[0]), 30)


@pytest.mark.parametrize(
    "config",
    [
        ao.Int8DynamicActivationInt8WeightConfig(),
        ao.Int8DynamicActivationIntxWeightConfig(torch.int8, ao.PerAxis(0)),
        ao.Int8DynamicActivationIntxWeightConfig(torch.int4, ao.PerGroup(32)),
    ],
    ids=["symmetric", "affine", "groups"],
)
@pytest.mark.parametrize("has_vnni", [False, True])
def test_torchaos_dynamic_layers(config, has_vnni, tmp_path, monkeypatch):
    # torchao writes the product in another way for such a processor.
    monkeypatch.setattr("torchao.kernel.intmm._cpu_is_vnni_supported", lambda: has_vnni)
    model, inputs = nn.Sequential(nn.Linear(64, 16)).eval(), draw((2, 3, 64))
    ao.quantize_(model, config)
    (tmp_path / "ao.mlir").write_text(lowered.lower(model, inputs, "linalg-on-tensors"))
    passes = "--quant-prepare", "--xnn-partition", "--quant-report"
    result = run_tool("qopt-opt", tmp_path / "ao.mlir", *passes)
    assert re.search(r"in int\d-dynamic: +1 op, 100.0%", result.stderr), result.stderr
    assert_close_db(model(*inputs), run_ir(tmp_path, result.stdout, inputs), 38)


def test_another_runner_gathers_the_same_statistics(tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16, 5)).eval()
    inputs = draw((2, 3, 4, 4))
    lowered.quantize(tmp_path, lowered.lower(model, inputs, "linalg-on-tensors"), [inputs])
    flag = "--qopt-lower-to-observer-calls=statistics=own.json"
    calls = run_tool("qopt-opt", tmp_path / "prepared.mlirbc", flag).stdout
    expected = model(*inputs)
    library = BIN.parent / "lib/libQoptCompiler.so"
    assert_close_db(
        expected, run_upstream(tmp_path, calls, inputs, [expected], [library]), FLOAT_DB
    )

    own, theirs = (json.loads((tmp_path / name).read_text()) for name in ("own.json", "statistics"))
    assert {**own, "values": own["values"].keys()} == {**theirs, "values": theirs["values"].keys()}
    for name, value in own["values"].items():
        wanted = theirs["values"][name]
        assert value.keys() == wanted.keys()
        for key in "min", "max":
            assert value[key] == pytest.approx(wanted[key], rel=1e-5)
        assert sum(value["counts"]) == sum(wanted["counts"])
