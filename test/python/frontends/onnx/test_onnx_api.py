"""Each way into qopt takes an ONNX file as it takes a module."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import qopt
from harness import ROOT, column, run_ir, run_tool
from onnx_graphs import find_db, floats, list_kinds, save

TEXT = """(float[n, 64] "in.put", float[n, 32] state) => (float[n, 32] y, float[n, 32] "next:0") {
    ["/block.0/fc/MatMul"] a = MatMul("in.put", first)
    ["/block.0/fc/Add"] b = Add(a, bias)
    ["/block.0/Relu"] c = Relu(b)
    ["/block.1/Gemm"] y = Gemm<transB = 1>(c, second)
    "next:0" = Add(state, y) }"""
WEIGHTS = {"first": floats(64, 96) / 8, "bias": floats(96), "second": floats(32, 96) / 8}
BATCHES = [(floats(8, 64), floats(8, 32)) for _ in range(8)]


@pytest.fixture
def path(tmp_path):
    return save(tmp_path, TEXT, **WEIGHTS)


def compute(x, state):
    y = np.maximum(x @ WEIGHTS["first"] + WEIGHTS["bias"], 0) @ WEIGHTS["second"].T
    return y, state + y


def test_arrays_go_in_and_out_in_order_or_by_name(path, tmp_path):
    x, state = floats(3, 64), floats(3, 32)
    feed = {"state": state, "in.put": x}
    compiled = qopt.compile(str(path), feed, "fp32")
    compiled.save(tmp_path / "saved")
    for fast in compiled, qopt.load(tmp_path / "saved"):
        for outputs in fast(x, state), fast(**feed), fast(feed), fast(x, state=state):
            y, after = outputs
            assert find_db(compute(x, state), (y, after)) > 100
            assert outputs["next:0"] is outputs[1] is after
        with pytest.raises(KeyError, match="no output 'z', only y, next:0"):
            outputs["z"]
        with pytest.raises(qopt.Error, match="'state' has type float64"):
            fast(x, state.astype(float))


def test_calibration_serves_as_the_example(path):
    fast = qopt.compile(path, calibration=iter(BATCHES))
    assert list_kinds(fast, "int8")[:1] == ["addmm"]
    assert find_db(compute(*BATCHES[0]), fast(*BATCHES[0])) > 30
    assert "SQNR against float" in str(fast.report)


def test_stages_with_statistics_from_a_file(path, tmp_path):
    qopt.prepare(path, BATCHES[0], calibration=BATCHES).statistics.save(tmp_path / "statistics")
    fast = qopt.convert(qopt.prepare(path, BATCHES[1]), statistics=tmp_path / "statistics")
    assert find_db(compute(*BATCHES[0]), fast(*BATCHES[0])) > 30


@pytest.mark.parametrize(
    "rule",
    [
        {"module_name": {"/block.0/fc/MatMul": None}},
        {"module_name": {"/block.0/": None}},
        {"module_name": {"block.0.fc": None}},
        {"module_name_regex": [[".*fc/", None]]},
        {"object_type": {"MatMul": None}},
    ],
)
def test_rules_name_nodes(rule, path):
    precisions = column(
        qopt.compile(path, BATCHES[0], {"global": "int8-dynamic"} | rule), "precision"
    )
    assert precisions["/block.0/fc/MatMul"] == "fp32"
    assert precisions["/block.1/Gemm"] == "int8-dynamic"


def test_a_poor_result_is_repaired(path):
    fast = qopt.compile(path, BATCHES[0], calibration=BATCHES, min_sqnr_db=60)
    assert "Repaired" in str(fast.report)
    assert find_db(compute(*BATCHES[0]), fast(*BATCHES[0])) > 55


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: qopt.compile(x, BATCHES[0], dynamic_shapes={}), "takes no dynamic_shapes"),
        (lambda x: qopt.compile(x, BATCHES[0][0], "fp32"), "example_inputs do not fit the model"),
        (lambda x: qopt.compile(x, BATCHES[0][::-1], "fp32"), r"has the shape \[\?, 64\], but its"),
        (lambda x: qopt.prepare_qat(x, BATCHES[0]), "only a PyTorch model can be trained"),
    ],
)
def test_misuse(call, message, path):
    with pytest.raises(qopt.Error, match=message):
        call(path)


def test_nothing_needs_pytorch(path, tmp_path):
    np.savez(tmp_path / "data.npz", state=floats(6, 32), **{"in.put": floats(6, 64)})
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["torch", "onnx", "onnxruntime"]))
        import numpy as np, qopt
        from qopt.cli.commands import main

        data = [dict(np.load("data.npz"))]
        config = qopt.Config("int4-dynamic").set_module_name("/block.1", None)
        assert "int4" in str(qopt.compile("model.onnx", data[0], config, data).report)
        assert config.resolve("model.onnx")
        assert qopt.analyze("model.onnx", calibration=data).to_dict()["layers"]
        qopt.tune("model.onnx", data[0], calibration=data, min_sqnr_db=30)
        options = ["model.onnx", "--calibration", "data.npz"]
        assert main(["export", "model.onnx", "-o", "model.mlir"]) == 0
        assert main(["analyze", *options, "-o", "page.html"]) == 0
        assert main(["compile", *options, "-o", "saved"]) == 0
        assert qopt.load("saved")(data[0])["y"].shape == (6, 32)
        qopt.compile(object())"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    last = result.stderr.decode().splitlines()[-1]
    assert last.endswith("ONNX file needs PyTorch, which is not installed"), result.stderr.decode()


def test_the_tool_gives_ir_for_the_passes(path, tmp_path):
    text = run_tool("qopt-import-onnx", path).stdout
    shapes = "--example-shape=in.put=4x64", "--example-shape=state=4x32"
    run_tool("qopt-import-onnx", path, *shapes, "-o", tmp_path / "model.mlirbc")
    passes = "--quant-prepare=recipe=int8-dynamic", "--quant-convert", "--xnn-partition"
    quantized = run_tool("qopt-opt", tmp_path / "model.mlirbc", *passes).stdout
    assert '#nn.symbol<"n", 0, 2147483647, example 4>' in quantized
    for module, floor in (text, 100), (quantized, 30):
        actual = run_ir(tmp_path, module, list(map(torch.from_numpy, BATCHES[0])), 2)
        assert find_db(compute(*BATCHES[0]), [x.numpy() for x in actual]) > floor
    error = run_tool("qopt-import-onnx", path, shapes[0], check=False).stderr
    assert "input 'state' needs an --example-shape too" in error


def test_the_table_of_ops_is_current():
    table = run_tool("qopt-import-onnx", "--list-ops").stdout
    assert table == (ROOT / "docs/reference/onnx-ops.md").read_text()
