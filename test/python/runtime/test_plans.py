"""Plans with several entries, and with regions."""

import ctypes

import numpy as np
import pytest
import torch

import qopt
from c_api import Tensor, open_runtime
from harness import FLOAT_DB, assert_close_db, draw, run_ir, run_tool

WEIGHT = torch.arange(64.0).sin().view(8, 8)
TWO_ENTRIES = f"""
!row = tensor<1x8xf32>
!rows = tensor<3x8xf32>
ml_program.global private mutable @total(dense<1.0> : !row) : !row
func.func @add(%x: !row) -> !row {{
  %w = arith.constant dense<{WEIGHT.tolist()}> : tensor<8x8xf32>
  %old = ml_program.global_load @total : !row
  %y = nn.linear %x, %w : (!row, tensor<8x8xf32>) -> !row
  %new = nn.add %old, %y : (!row, !row) -> !row
  ml_program.global_store @total = %new : !row
  return %y : !row
}}
func.func @read(%x: !rows) -> !rows {{
  %w = arith.constant dense<{WEIGHT.tolist()}> : tensor<8x8xf32>
  %total = ml_program.global_load @total : !row
  %y = nn.linear %x, %w : (!rows, tensor<8x8xf32>) -> !rows
  %sum = nn.mul %y, %total : (!rows, !row) -> !rows
  return %sum : !rows
}}
"""


def save(folder, *entries):
    (folder / "float.mlir").write_text(TWO_ENTRIES)
    passes = ["--quant-prepare=recipe=int8-dynamic", "--quant-convert", "--xnn-partition"]
    run_tool("qopt-opt", folder / "float.mlir", *passes, "-o", folder / "model.mlir")
    saved = folder / "-".join(entries)
    run_tool("qopt-compile", folder / "model.mlir", *(f"--entry={x}" for x in entries), "-o", saved)
    return saved


def run(runtime, context, x):
    shape, output = torch.tensor(x.shape), Tensor()
    given = Tensor(None, 0, x.dim(), shape.data_ptr(), x.data_ptr())
    if not runtime.qoptRun(context, ctypes.byref(given), 1, ctypes.byref(output), 1):
        return runtime.qoptLastError().decode()
    data = bytearray(ctypes.string_at(output.data, x.nbytes))
    return torch.frombuffer(data, dtype=torch.float32).view(x.shape)


@pytest.mark.parametrize("kernels", ["", "xnnpack"])
def test_entries_share_their_state(kernels, tmp_path, monkeypatch):
    monkeypatch.setenv("QOPT_KERNELS", kernels)
    runtime, pointer = open_runtime(), ctypes.c_void_p
    model = pointer(runtime.qoptModelLoad(bytes(save(tmp_path, "add", "read"))))
    reader = pointer(runtime.qoptModelEntry(model, b"read"))
    context, other = (pointer(runtime.qoptContextCreate(x, 2)) for x in (model, reader))
    row, rows = draw((1, 8), (3, 8))

    total = torch.ones(1, 8)
    for _ in range(2):
        assert runtime.qoptSelectEntry(context, b"add")
        assert "has shape [3, 8]" in run(runtime, context, rows)
        total += run(runtime, context, row)
        assert runtime.qoptSelectEntry(context, b"read")
        assert_close_db(rows @ WEIGHT.T * total, run(runtime, context, rows), 35)
    assert_close_db(1 + 2 * row @ WEIGHT.T, total, 35)
    # Each context has a state of its own.
    assert_close_db(rows @ WEIGHT.T, run(runtime, other, rows), 35)

    assert not runtime.qoptSelectEntry(context, b"write")
    assert runtime.qoptModelEntry(model, b"write") is None
    assert b"only 'add', 'read'" in runtime.qoptLastError()
    for each in (context, other):
        runtime.qoptContextFree(each)
    for each in (model, reader):
        runtime.qoptModelFree(each)


def test_entries_store_a_weight_once(tmp_path):
    one, both = (save(tmp_path, *names) / "weights.bin" for names in (["add"], ["add", "read"]))
    assert one.stat().st_size == both.stat().st_size


def test_the_tools_choose_an_entry(tmp_path):
    (x,), saved = draw((3, 8)), save(tmp_path, "add", "read")
    np.save(tmp_path / "x.npy", x.numpy())
    for model in (saved, tmp_path / "model.mlir"):
        run_tool("qopt-run", model, tmp_path / "x.npy", "--entry=read", "-o", tmp_path / "y.npy")
        assert_close_db(x @ WEIGHT.T, torch.from_numpy(np.load(tmp_path / "y.npy")), 35)
        refusal = run_tool("qopt-run", model, tmp_path / "x.npy", "--entry=reed", check=False)
        assert "read" in refusal.stderr
    refusal = run_tool("qopt-run", tmp_path / "model.mlir", tmp_path / "x.npy", check=False)
    assert "name one with --entry" in refusal.stderr
    assert_close_db(x[:1] @ WEIGHT.T, qopt.load(saved).add(x[:1]), 35)


# The loop swaps its two values, so neither may be written while the other is read.
NESTED = f"""
!t = tensor<2x8xf32>
func.func @main(%x: !t, %y: !t, %count: tensor<i64>) -> (!t, !t) {{
  %w = arith.constant dense<{WEIGHT.tolist()}> : tensor<8x8xf32>
  %zero = arith.constant 0 : i64
  %one = arith.constant 1 : i64
  %n = tensor.extract %count[] : tensor<i64>
  %a, %b = scf.for %i = %zero to %n step %one iter_args(%a = %x, %b = %y) -> (!t, !t) : i64 {{
    %odd = arith.trunci %i : i64 to i1
    %next = scf.if %odd -> !t {{
      %0 = nn.linear %a, %w : (!t, tensor<8x8xf32>) -> !t
      %1 = nn.tanh %0 : (!t) -> !t
      scf.yield %1 : !t
    }} else {{
      %0 = nn.add %a, %b : (!t, !t) -> !t
      scf.yield %0 : !t
    }}
    scf.yield %b, %next : !t, !t
  }}
  %z = nn.sub %b, %x : (!t, !t) -> !t
  return %a, %z : !t, !t
}}
"""

WHILE = """
!t = tensor<4xf32>
func.func @main(%x: !t) -> !t {
  %limit = arith.constant 100.0 : f32
  %y = scf.while (%a = %x) : (!t) -> !t {
    %sum = nn.sum %a axes [0] : (!t) -> tensor<f32>
    %number = tensor.extract %sum[] : tensor<f32>
    %small = arith.cmpf olt, %number, %limit : f32
    scf.condition(%small) %a : !t
  } do {
  ^bb0(%a: !t):
    %0 = nn.add %a, %a : (!t, !t) -> !t
    scf.yield %0 : !t
  }
  return %y : !t
}
"""


def partition(text, folder):
    (folder / "float.mlir").write_text(text)
    partitioned = run_tool("qopt-opt", folder / "float.mlir", "--xnn-partition").stdout
    assert partitioned.count("call @delegate") >= 2
    return partitioned


@pytest.mark.parametrize("count", [0, 1, 5])
def test_delegates_in_a_branch_in_a_loop(count, tmp_path):
    x, y = a, b = draw((2, 8), (2, 8))
    for i in range(count):
        a, b = b, (a @ WEIGHT.T).tanh() if i % 2 else a + b
    actual = run_ir(tmp_path, partition(NESTED, tmp_path), (x, y, torch.tensor(count)), results=2)
    assert_close_db((a, b - x), actual, FLOAT_DB)


@pytest.mark.parametrize(("start", "end"), [(1.0, 32.0), (30.0, 30.0)])
def test_a_delegate_decides_when_a_loop_ends(start, end, tmp_path):
    (y,) = run_ir(tmp_path, partition(WHILE, tmp_path), (torch.full((4,), start),))
    assert y.tolist() == [end] * 4
