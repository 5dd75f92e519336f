"""`--quant-annotate`, against PyTorch's numbers and ExecuTorch's Qualcomm pass."""

import re
from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from executorch.backends.qualcomm._passes.annotate_quant_attrs import AnnotateQuantAttrs
from executorch.exir import EdgeCompileConfig, to_edge
from torch import nn

import qopt
from harness import FLOAT_DB, Net, assert_close_db, draw, function, run_ir, run_tool
from pt2e import ops, quantize, round_trip

ENCODING = (
    r"<(\w+), storage = <(\w+)(?:, (-?\d+):(\d+))?>, "
    r"scale = dense<(.*?)> : tensor<(?:(\d+)x)?f32>, "
    r"zero_point = dense<(.*?)> : \S+?i32>(?:, axis = (\d+))?>"
)
RANGES = {"i8": (-128, 127), "u8": (0, 255)}


def annotate(folder, model, inputs, options=""):
    qopt.import_model(model, inputs).save(folder / "imported.mlir")
    return run_tool("qopt-opt", folder / "imported.mlir", f"--quant-annotate={options}").stdout


def read_numbers(text, count):
    def read(word):
        return np.uint32(int(word, 16)).view(np.float32) if "x" in word else np.float32(word)

    return tuple(np.broadcast_to(list(map(read, text.strip("[]").split(", "))), int(count or 1)))


def read_encodings(text):
    """Each as the storage, the range, the scales, the zero points and the axis."""
    return [
        (
            storage,
            (int(least), int(greatest)) if least else RANGES[storage],
            read_numbers(scales, count),
            read_numbers(zero_points, count),
            int(axis) if kind == "per_channel" else None,
        )
        for kind, storage, least, greatest, scales, count, zero_points, axis in re.findall(
            ENCODING, text
        )
    ]


def read_ours(text):
    """The encodings by the kind of their producer, and those that users want instead."""
    encodings, wanted = Counter(), Counter()
    for line in filter(re.compile("quant_pattern.encodings").search, text.splitlines()):
        own, _, others = line.partition("quant_pattern.requantize")
        kind = re.search(r"= (?:nn|arith)\.(\w+)|(func)\.func", line)
        encodings.update((kind[1] or "input", encoding) for encoding in read_encodings(own))
        wanted.update((kind[1] or "input", encoding) for encoding in read_encodings(others))
    return encodings, wanted


def run_qualcomms(model, inputs, skip=False):
    """Gives what `read_ours` does."""
    config = EdgeCompileConfig(_check_ir_validity=False)
    program = to_edge(torch.export.export(model, inputs), compile_config=config).exported_program()
    graph = AnnotateQuantAttrs(program, skip)(program.graph_module).graph_module.graph
    kinds = {"convolution": "conv", "addmm": "linear", "view_copy": "reshape"}

    def describe(node, attrs):
        if node.op == "placeholder":
            kind = "input" if node.name in program.graph_signature.user_inputs else "constant"
        else:
            kind = node.target.__name__.split(".")[1]
        scales, zero_points = (
            attrs.get(key, attrs.get(key + "s")) for key in ("scale", "zero_point")
        )
        return kinds.get(kind, kind), (
            {torch.int8: "i8", torch.uint8: "u8"}[attrs["dtype"]],
            (attrs["quant_min"], attrs["quant_max"]),
            *(tuple(np.asarray(x, np.float32).flatten()) for x in (scales, zero_points)),
            attrs.get("axis"),
        )

    # It also annotates the casts within a chain, which are no producers here.
    nodes = [node for node in graph.nodes if "quantize_per" not in str(node.target)]
    return (
        Counter(describe(n, n.meta["quant_attrs"]) for n in nodes if "quant_attrs" in n.meta),
        Counter(describe(n, to) for n in nodes for to in n.meta.get("requantize", {}).values()),
    )


def make_block(**options):
    def body(m, x):
        return m.head((F.relu(m.first(x)) + m.second(x)).flatten(1))

    parts = {"first": nn.Conv2d(2, 4, 3), "second": nn.Conv2d(2, 4, 3), "head": nn.Linear(64, 5)}
    inputs = draw((2, 2, 6, 6))
    return quantize(Net(body, **parts), [inputs], **options), inputs


@pytest.mark.parametrize("per_channel", [False, True])
def test_a1_encodings_are_qualcomms(per_channel, tmp_path):
    model, inputs = make_block(is_per_channel=per_channel)
    encodings, wanted = read_ours(annotate(tmp_path, model, inputs))
    assert (encodings, wanted) == run_qualcomms(model, inputs)
    assert {kind for kind, _ in encodings} >= {"input", "constant", "conv", "relu", "add", "linear"}


FIRST = (0.02, 3)
CHAINS = {
    "same": [FIRST],
    "scale": [(0.05, 3)],
    "zero_point": [(0.02, -9)],
    "range": [(0.02, 3, -100, 100)],
    "type": [(0.02, 3, 0, 255, torch.uint8)],
    "long": [(0.05, 1), (0.04, 128, 0, 255, torch.uint8)],
    "there_and_back": [(0.05, 1), FIRST],
}


@pytest.mark.parametrize("skip", [False, True])
@pytest.mark.parametrize("name", CHAINS)
def test_a2_a3_requantizations_are_qualcomms(name, skip, tmp_path):
    def body(x):
        y = round_trip(torch.tanh(x), *FIRST)
        for parameters in CHAINS[name]:
            y = round_trip(y, *parameters)
        return torch.sigmoid(y)

    model, inputs = function(body), draw((2, 4))
    ours = read_ours(annotate(tmp_path, model, inputs, "skip-advanced-requant" * skip))
    assert ours == run_qualcomms(model, inputs, skip)
    differs = name in ("type", "long") if skip else name not in ("same", "there_and_back")
    assert ours[1].total() == differs


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a4_constants_along_any_axis(axis, dtype, tmp_path):
    bounds = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    weight = torch.randint(bounds[0], bounds[1] + 1, (4, 5, 6), dtype=dtype)
    count = weight.shape[axis]
    # At either end of the range, a subtraction in 8 bits would wrap around.
    parameters = torch.rand(count) + 0.1, torch.tensor(bounds * 3)[:count], axis, *bounds, dtype
    model = function(lambda x: x * ops.dequantize_per_channel(weight, *parameters))
    inputs = draw(weight.shape)
    text = annotate(tmp_path, model, inputs)
    assert "dequantize" not in text
    assert [encoding[-1] for encoding in read_encodings(text)] == [axis]
    assert torch.equal(run_ir(tmp_path, text, inputs)[0], model(*inputs))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a5_the_result_computes_the_same(dynamic, tmp_path):
    model, inputs = make_block(is_dynamic=dynamic)
    text = annotate(tmp_path, model, inputs)
    (before,) = run_ir(tmp_path, (tmp_path / "imported.mlir").read_text(), inputs)
    assert torch.equal(run_ir(tmp_path, text, inputs)[0], before)
    assert_close_db(model(*inputs), before, FLOAT_DB)
    assert run_tool("qopt-opt", tmp_path / "model.mlir", "--quant-annotate").stdout == text


def test_a5_without_casts_it_is_the_float_graph_of_the_rounded_weights(tmp_path):
    model, inputs = make_block()
    text = annotate(tmp_path, model, inputs, "remove-casts")
    assert "= quant_pattern." not in text
    assert read_ours(text) == read_ours(annotate(tmp_path, model, inputs))

    for node in model.graph.find_nodes(
        op="call_function", target=ops.dequantize_per_tensor.default
    ):
        node.replace_all_uses_with(node.args[0].args[0])
    model.recompile()
    assert_close_db(model(*inputs), run_ir(tmp_path, text, inputs), FLOAT_DB)


@pytest.mark.parametrize("recipe", ["int8-static", "int8-dynamic", "int4-dynamic", "fp16-dynamic"])
def test_a5_qopts_own_graphs_partitioned_or_not(recipe, tmp_path):
    model = nn.Sequential(nn.Linear(64, 32), nn.Softmax(1), nn.Linear(32, 8)).eval()
    inputs, source = draw((3, 64)), tmp_path / "float.mlir"
    qopt.import_model(model, inputs).save(source)
    convert = [f"--quant-prepare=recipe={recipe}", "--quant-convert"]
    if recipe == "int8-static":
        qopt.prepare(model, inputs, calibration=[inputs]).statistics.save(tmp_path / "statistics")
        convert[1] += f"=statistics={tmp_path / 'statistics'}"

    expected = run_ir(tmp_path, run_tool("qopt-opt", source, *convert).stdout, inputs)
    counts = set()
    for passes in (), ("--xnn-partition",):
        text = run_tool("qopt-opt", source, *convert, *passes, "--quant-annotate").stdout
        assert "delegate" not in text
        assert_close_db(expected, run_ir(tmp_path, text, inputs), FLOAT_DB)
        counts.add(text.count("#quant_pattern.encoding<"))
    assert counts == {2 if recipe == "fp16-dynamic" else 4}
