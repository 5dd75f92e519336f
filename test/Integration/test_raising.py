"""Linalg and TOSA as torch-mlir writes them, and as people do, against PyTorch."""

import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchvision import models
from transformers import AutoModel, AutoTokenizer

import qopt
from harness import FLOAT_DB, Net, assert_close_db, draw, run_ir, run_tool, transform
from lowered import lower, quantize
from metrics import sqnr_db
from op_cases import ALL
from samples import load_samples
from vision import load_resnet, make_untrained

DIALECTS = ["linalg-on-tensors", "tosa"]

# The layers that each case must become, besides data movement.
LAYERS = {
    **dict.fromkeys(
        ["conv", "conv_uneven", "conv_same_even_kernel", "conv_depthwise", "conv_norm", "conv_1d"],
        "conv",
    ),
    "conv_relu": "conv relu",
    "conv_relu6": "conv hardtanh",
    "conv_hardtanh": "conv hardtanh",
    "linear": "linear",
    "linear_rank_4": "linear relu",
    "linear_norm": "linear",
    "mm": "linear",
    "mm_transposed": "linear relu",
    "addmm_scaled": "linear",
    "add_relu": "add relu",
    "add_broadcast": "add",
    "mean_inner": "mean",
    "global_avg_pool": "mean",
    "sigmoid": "sigmoid",
    "silu": "silu",
    "tanh": "tanh",
    "max_pool": "max_pool",
    "avg_pool": "avg_pool",
    "cat": "relu cat",
    "pad": "pad",
}
OTHERS = [
    "conv_grouped",
    "conv_depthwise_multiplier",
    "conv_transposed",
    "conv_3d",
    "max_pool_ceil",
    "avg_pool_counts_padding",
    "gelu",
    "hardswish",
    "leaky_relu",
    "softmax",
    "div",
    "slice",
    "permute",
    "matmul",
    "matmul_of_a_constant",
]


def find_layers(text):
    return [
        kind
        for kind in re.findall(r"= nn\.(\w+)", text)
        if kind not in ("reshape", "permute", "slice")
    ]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("name", [*LAYERS, *OTHERS])
def test_torch_mlirs_forms(name, dialect, tmp_path):
    model, shapes = ALL[name]()
    inputs = draw(*shapes)
    raised = transform(tmp_path, lower(model, inputs, dialect), "--xnn-partition")
    # TOSA's error function is a coarse approximation.
    floor = 60 if (name, dialect) == ("gelu", "tosa") else FLOAT_DB
    assert_close_db(model(*inputs), run_ir(tmp_path, raised, inputs), floor)
    if name in LAYERS:
        assert find_layers(raised) == LAYERS[name].split()
        assert not re.search(r"linalg\.|tosa\.", raised)


def get_type(tensor):
    return f"tensor<{''.join(f'{size}x' for size in tensor.shape)}f32>"


def write_function(op, operands, result):
    """`op` takes all operands but the last as inputs, and accumulates into that."""
    types = list(map(get_type, operands))
    arguments = ", ".join(f"%{name}: {type}" for name, type in zip("abc", types, strict=True))
    return f"""func.func @main({arguments}) -> {get_type(result)} {{
      %y = {op} ins(%a, %b : {types[0]}, {types[1]}) outs(%c : {types[2]}) -> {types[2]}
      return %y : {types[2]}
    }}"""


def matmul(maps):
    listed = ", ".join(f"affine_map<(m, n, k) -> ({indices})>" for indices in maps.split("|"))
    return f"linalg.matmul indexing_maps = [{listed}]"


def windowed(name, rank=2):
    vector = f"vector<{rank}xi64>"
    return f"linalg.{name} {{strides = dense<2> : {vector}, dilations = dense<1> : {vector}}}"


def conv(x, w, groups=1):
    return F.conv2d(x.permute(0, 3, 1, 2), w, stride=2, groups=groups).permute(0, 2, 3, 1)


SQUARE, IMAGE = (4, 4), (2, 7, 8, 3)
NAMED = {
    # A square matrix hides a transposed map from the types.
    "transposed_a": (matmul("k, m|k, n|m, n"), SQUARE, SQUARE, lambda a, b: a.T @ b, "mm"),
    "transposed_b": (matmul("m, k|n, k|m, n"), SQUARE, SQUARE, lambda a, b: a @ b.T, "linear"),
    "matvec": ("linalg.matvec", (3, 4), (4,), torch.mv, "mm"),
    "batched": ("linalg.batch_matmul", (2, 3, 4), (2, 4, 5), torch.bmm, "matmul"),
    "batch_reduce": (
        "linalg.batch_reduce_matmul",
        (2, 3, 4),
        (2, 4, 5),
        lambda a, b: (a @ b).sum(0),
        "mm",
    ),
    "hwcf": (
        windowed("conv_2d_nhwc_hwcf"),
        IMAGE,
        (3, 3, 3, 3),
        lambda x, w: conv(x, w.permute(3, 2, 0, 1)),
        "conv",
    ),
    "fhwc": (
        windowed("conv_2d_nhwc_fhwc"),
        IMAGE,
        (3, 3, 3, 3),
        lambda x, w: conv(x, w.permute(0, 3, 1, 2)),
        "conv",
    ),
    "depthwise": (
        windowed("depthwise_conv_2d_nhwc_hwcm"),
        IMAGE,
        (3, 3, 3, 2),
        lambda x, w: conv(x, w.permute(2, 3, 0, 1).reshape(6, 1, 3, 3), 3).unflatten(3, (3, 2)),
        "conv",
    ),
    "unread_input": (
        windowed("conv_1d_ncw_fcw", 1),
        (1, 2, 12),
        (3, 2, 2),
        lambda x, w: F.conv1d(x, w, stride=2)[..., :3],
        "conv",
    ),
    "pool": (
        windowed("pooling_nhwc_sum"),
        IMAGE,
        (3, 2),
        lambda x, _: conv(x, torch.ones(3, 1, 3, 2), 3),
        "avg_pool",
    ),
}


@pytest.mark.parametrize("name", NAMED)
def test_named_ops_in_any_layout(name, tmp_path):
    op, first, second, compute, kind = NAMED[name]
    a, b = draw(first, second)
    expected = compute(a, b)
    (c,) = draw(expected.shape)
    raised = transform(tmp_path, write_function(op, (a, b, c), expected), "--xnn-partition")
    assert kind in find_layers(raised)
    assert "linalg." not in raised
    assert_close_db(expected + c, run_ir(tmp_path, raised, (a, b, c)), FLOAT_DB)


def calibrate(path, batches):
    """Writes the file `statistics` beside `path`."""
    paths = [path.parent / f"batch{index}.npy" for index in range(len(batches))]
    for batch_path, x in zip(paths, batches, strict=True):
        np.save(batch_path, x.numpy())
    run_tool("qopt-run", path, *paths, "--calibrate", path.parent / "statistics")


def run_file(path, *inputs):
    paths = [path.parent / f"x{index}.npy" for index in range(len(inputs))]
    for input_path, x in zip(paths, inputs, strict=True):
        np.save(input_path, x.numpy())
    run_tool("qopt-run", path, *paths, "-o", path.parent / "y.npy")
    return torch.from_numpy(np.load(path.parent / "y.npy"))


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("name", ["resnet18", "mobilenet_v2"])
def test_real_models_through_stock_mlir_opt(name, dialect, tmp_path):
    photos, tests = load_samples()
    model = load_resnet(18) if name == "resnet18" else make_untrained(models.mobilenet_v2, photos)
    path = quantize(tmp_path, lower(model, photos[:1], dialect), [(x,) for x in photos])

    elide = "--mlir-elide-resource-strings-if-larger=0"
    plan = run_tool("qopt-opt", path, "--qopt-lower-to-plan", elide).stdout
    steps = set(re.findall(r"^ +plan\.(\w+)", plan, re.MULTILINE))
    assert steps - {"delegate"} == {"check_range", "gemm", "kernel", "mean"}
    # The one change of layout is in the kernel that quantizes the input. The guard leaves some
    # of the untrained model in float.
    assert "xnn.transpose " not in plan
    assert "xnn.convert " not in plan or name != "resnet18"

    # The passes alone do not repair, so neither may the compile that they are held to.
    fast = qopt.compile(model, photos[:1], calibration=photos, min_sqnr_db=-200)
    expected, direct, raised = (
        torch.cat([run(x) for x in tests.values()])
        for run in (model, fast, lambda x: run_file(path, x))
    )
    assert sqnr_db(expected, raised) > sqnr_db(expected, direct) - 1


def test_minilms_linalg(tmp_path):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    bert = AutoModel.from_pretrained(name)
    model = Net(lambda m, ids, mask: m.bert(ids, mask).last_hidden_state, bert=bert)
    sentences = ["A cat sleeps in the sun.", "Compilers turn programs into faster programs."]
    tokens = AutoTokenizer.from_pretrained(name)(sentences, padding=True, return_tensors="pt")
    inputs = tokens["input_ids"], tokens["attention_mask"]
    (tmp_path / "float.mlir").write_text(lower(model, inputs, DIALECTS[0]))
    run_tool(
        "qopt-opt", tmp_path / "float.mlir", "--emit-bytecode", "-o", tmp_path / "float.mlirbc"
    )

    # ExecuTorch's dynamic int8 reaches 23.5 dB on this model.
    for recipe, floor in ("fp32", FLOAT_DB), ("int8-dynamic", 23):
        path = tmp_path / f"{recipe}.mlirbc"
        passes = f"--quant-prepare=recipe={recipe}", "--quant-convert", "--xnn-partition"
        options = "--remarks-filter=xnn-partition", "--emit-bytecode", "-o", path
        remarks = run_tool("qopt-opt", tmp_path / "float.mlirbc", *passes, *options).stderr
        linears = re.findall(r"\] (\w+) .* Kind=linear, .* Precision=([\w-]+)", remarks)
        assert linears == [("Delegated", recipe)] * 36
        assert_close_db(model(*inputs), run_file(path, *inputs), floor)


def test_an_index_outside_a_table_is_an_error(tmp_path):
    model, ids = nn.Embedding(9, 4), torch.tensor([[8, 0, 3]])
    raised = transform(tmp_path, lower(model, (ids,), DIALECTS[0]), "--raise-to-nn")
    assert find_layers(raised) == ["embedding"]
    assert torch.equal(run_ir(tmp_path, raised, (ids,))[0], model(ids))
    np.save(tmp_path / "outside.npy", (ids + 1).numpy())
    result = run_tool("qopt-run", tmp_path / "model.mlir", tmp_path / "outside.npy", check=False)
    assert re.search(r"embedding.* 9\b|\b9 .*embedding", result.stderr), result.stderr


def make_tempting_model():
    """It has equal ops, equal constants and shared casts to merge, and ops for the host."""

    def body(m, x):
        y = F.max_pool2d(F.relu(m.conv(x)) + F.relu(m.conv(x)), 2).flatten(1)
        return m.left(y.softmax(1)) + m.right(y).exp() + m.left(y)

    parts = {"conv": nn.Conv2d(6, 6, 3), "left": nn.Linear(96, 5), "right": nn.Linear(96, 5)}
    parts["right"].bias.copy_(parts["left"].bias)
    return Net(body, **parts)


LOWERINGS = [
    "--convert-nn-to-xnn",
    "--xnn-optimize-layout",
    "--convert-quant-pattern-to-linalg",
    "--convert-nn-to-linalg",
]
PIPELINES = {
    "static": ["--quant-prepare", "--xnn-partition", "--quant-convert", *LOWERINGS],
    "dynamic": [
        "--quant-prepare=recipe=int8-dynamic",
        "--quant-convert",
        "--xnn-partition",
        *LOWERINGS,
    ],
    "groups": [
        "--quant-prepare=recipe=int4-dynamic",
        "--xnn-partition",
        "--quant-convert",
        *LOWERINGS,
    ],
    "annotated": ["--quant-prepare", "--quant-convert", "--quant-annotate", "--quant-annotate"],
}


@pytest.mark.parametrize("name", PIPELINES)
def test_upstream_passes_in_between_change_no_result(name, tmp_path):
    model, batches = make_tempting_model(), [draw((2, 6, 10, 10))[0] for _ in range(4)]
    source = lower(model, batches[:1], DIALECTS[0])

    def run(*between):
        """Each of qopt's passes runs in a process of its own, with `between` after it."""
        path = tmp_path / "model"
        path.write_text(source)
        for flag in "--raise-to-nn", *PIPELINES[name]:
            if flag == "--quant-convert" and "--quant-prepare" in PIPELINES[name]:
                calibrate(path, batches)
                flag += f"=statistics={tmp_path / 'statistics'}"
            run_tool("qopt-opt", path, flag, *between, "-o", tmp_path / "next")
            (tmp_path / "next").replace(path)
        return run_file(path, batches[0])

    expected = run()
    assert_close_db(model(batches[0]), expected, 20)
    for between in "--canonicalize", "--cse", "--inline", "--emit-bytecode":
        assert torch.equal(run(between), expected), between
