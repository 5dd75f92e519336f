"""Lowered models, compiled and run by stock `mlir-opt` and `mlir-runner` without the plugin."""

import re
import subprocess

import pytest
import torch
from torch import nn
from torch.export import Dim

import qopt
from harness import BIN, assert_close_db, draw, run_tool
from upstream import TO_LLVM


def run_upstream(folder, lowered, x):
    """Adds a function that calls the model on `x`, and prints the result."""
    given, result = re.search(r"@main\(%\w+: (tensor<.*?>)\) -> (tensor<.*?>)", lowered).groups()
    fixed = f"tensor<{'x'.join(map(str, x.shape))}x{'f32' if x.is_floating_point() else 'i64'}>"
    driver = f"""func.func private @printMemrefF32(tensor<*xf32> {{bufferization.access = "read"}})
      func.func @entry() {{
        %fixed = arith.constant dense<"0x{x.numpy().tobytes().hex()}"> : {fixed}
        %x = tensor.cast %fixed : {fixed} to {given}
        %y = call @main(%x) : ({given}) -> {result}
        %any = tensor.cast %y : {result} to tensor<*xf32>
        call @printMemrefF32(%any) : (tensor<*xf32>) -> ()
        return
      }}"""
    (folder / "whole.mlir").write_text(lowered.replace("module {", "module {" + driver, 1))
    subprocess.run(
        ["mlir-opt-22", *TO_LLVM, "whole.mlir", "-o", "llvm.mlir"], cwd=folder, check=True
    )
    upstream = subprocess.check_output(["llvm-config-22", "--libdir"], text=True).strip()
    libraries = [f"{upstream}/libmlir_{name}_utils.so" for name in ("runner", "c_runner")]
    options = ["-e", "entry", "--entry-point-result=void"]
    options += [
        f"--shared-libs={path}" for path in (*libraries, BIN.parent / "lib/libQoptRuntime.so")
    ]
    return subprocess.run(
        ["mlir-runner-22", "llvm.mlir", *options], cwd=folder, capture_output=True, text=True
    )


def read_numbers(result):
    assert result.returncode == 0, result.stderr
    return torch.tensor(
        [float(n) for n in re.findall(r"[-\d.e+]+", result.stdout.partition("data =")[2])]
    )


def lower(prepared, pipeline, folder):
    prepared.save(folder / "prepared.mlirbc")
    prepared.statistics.save(folder / "statistics")
    convert = f"--quant-convert=statistics={{{folder}/statistics}}"
    return run_tool(
        "qopt-opt", folder / "prepared.mlirbc", convert, "--xnn-partition", pipeline
    ).stdout


@pytest.mark.parametrize(
    "pipeline", ["--qopt-lower-to-reference", "--qopt-lower-to-runtime-calls=threads=2"]
)
class TestPipelines:
    def test_a_static_network(self, pipeline, tmp_path):
        layers = [nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.GroupNorm(2, 4), nn.Flatten()]
        model, batches = nn.Sequential(*layers, nn.Linear(36, 5)).eval(), draw(*[(2, 3, 8, 8)] * 16)
        prepared = qopt.prepare(model, batches[0], calibration=batches)
        lowered = lower(prepared, pipeline, tmp_path)
        assert ("qoptCallDelegate" in lowered) == ("runtime" in pipeline)
        actual = read_numbers(run_upstream(tmp_path, lowered, batches[0]))
        assert_close_db(qopt.convert(prepared)(batches[0]).flatten(), actual, 45)

    def test_a_transformer_of_dynamic_size(self, pipeline, tmp_path):
        block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        model, ids = nn.Sequential(nn.Embedding(9, 8), block).eval(), torch.randint(9, (3, 7))
        sizes = ({0: Dim("batch", max=4), 1: Dim("length")},)
        example = ids[:2, :4].contiguous()
        prepared = qopt.prepare(model, example, "int8-dynamic", [example], sizes)
        lowered = lower(prepared, pipeline, tmp_path)
        assert_close_db(
            model(ids).flatten(), read_numbers(run_upstream(tmp_path, lowered, ids)), 35
        )
        for wrong in (ids + 9, ids.repeat(2, 1)):
            assert run_upstream(tmp_path, lowered, wrong).returncode != 0
