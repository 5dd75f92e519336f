"""How arguments reach a compiled model, and how its results and its writes come back."""

import collections
import ctypes
import dataclasses
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn
from transformers.modeling_outputs import SequenceClassifierOutput

import qopt
from c_api import Tensor, open_runtime
from harness import FLOAT_DB, Net, assert_close_db, draw, function, run_tool


class Encoder(nn.Module):
    def forward(self, ids, mask=None, types=None, positions=None, twice=False):
        return (ids + 10 * types) * mask * (2 if twice else 1)


@pytest.fixture(params=["compiled", "loaded"])
def finish(request, tmp_path):
    def finish(fast):
        if request.param == "compiled":
            return fast
        fast.save(tmp_path / "saved")
        return qopt.load(tmp_path / "saved")

    return finish


def test_positions_bind_as_in_forward(finish):
    ids, mask, types = draw((5,), (5,), (5,))
    example = {"types": types, "twice": False, "ids": ids, "mask": mask}
    fast, expected = finish(qopt.compile(Encoder(), example, "fp32")), Encoder()(**example)
    for actual in (fast(ids, mask, types), fast(ids, mask, types, None, False), fast(**example)):
        assert_close_db(expected, actual, FLOAT_DB)
    for arguments in [(ids, mask), (ids, mask, types, ids), (ids, mask, types, None, True)]:
        with pytest.raises(qopt.Error, match=r"the model takes|compiled for False|not NoneType"):
            fast(*arguments)


def test_calibration_tuples_bind_as_in_forward():
    batches = [(x, y * 100, z / 100) for x, y, z in (draw((50,), (50,), (50,)) for _ in range(4))]
    example = dict(zip(("ids", "mask", "types"), batches[0], strict=True))
    fast = qopt.compile(Encoder(), dict(reversed(example.items())), calibration=batches)
    assert_close_db(Encoder()(**example), fast(**example), 30)


def test_a_program_takes_its_keywords_only_by_name():
    ids, mask, types = draw((5,), (5,), (5,))
    program = torch.export.export(Encoder(), (ids,), {"types": types, "mask": mask})
    with pytest.raises(qopt.Error, match=r"without their names, arguments go to \(ids\)"):
        qopt.compile(program, recipe="fp32")(ids, mask, types)


Pair = collections.namedtuple("Pair", ["first", "second"])


@dataclasses.dataclass
class Scores:
    best: torch.Tensor
    rest: torch.Tensor | None = None


torch.export.register_dataclass(Scores, serialized_type_name="test_calling.Scores")

READER = """
import collections, qopt, sys, torch
x = torch.ones(2)
pair, scores, output = qopt.load(sys.argv[1])(collections.namedtuple("P", "first second")(x, 3 * x))
print(pair.second[0], pair[0][0], scores.best[0], scores.rest)
print(output.logits[0], output["logits"][0], output[0][0], output.loss, *output, len(output[:1]))
"""


def test_results_read_the_same_in_a_process_without_their_classes(tmp_path):
    def body(pair):
        x, y = pair
        return Pair(x + 1, y + 1), Scores(x * y), SequenceClassifierOutput(logits=x - y)

    qopt.compile(function(body), (Pair(*draw((2,), (2,))),), "fp32").save(tmp_path)
    assert subprocess.check_output([sys.executable, "-c", READER, tmp_path], text=True) == (
        "tensor(4.) tensor(2.) tensor(3.) None\ntensor(-2.) tensor(-2.) tensor(-2.) None logits 1\n"
    )


@pytest.mark.parametrize("name", ["f16", "f32", "f64", "i8", "i16", "i32", "i64"])
def test_load_calls_what_the_tool_saved(name, tmp_path):
    kind = "float" if name[0] == "f" else "int"
    (tmp_path / "model.mlir").write_text(f"""
        !t = tensor<3x{name}>
        func.func @main(%x: !t {{nn.name = "x"}}, %y: !t {{nn.name = "x"}}) -> (!t, !t) {{
          %z = arith.add{name[0]} %x, %y : !t
          return %z, %y : !t, !t
        }}""")
    run_tool("qopt-compile", tmp_path / "model.mlir", "-o", tmp_path / "saved")
    x = torch.arange(3).to(getattr(torch, kind + name[1:]))
    torch.testing.assert_close(qopt.load(tmp_path / "saved")(x, 2 * x), (3 * x, 2 * x))


WRITES = {
    "whole": lambda x, y: x.add_(y) * 2,
    "part": lambda x, y: x[1:, 0].mul_(y[0, 0]).sum(),
    "index": lambda x, y: x.index_copy_(0, torch.tensor([2]), y[:1]).sum(0),
    "constant": lambda x, y: y + x.fill_(3),
    "both": lambda x, y: (x.copy_(y), y.zero_())[0].sum(),
    "out": lambda x, y: torch.add(y, y, out=x).sum(),
    "data": lambda x, y: x.data.sub_(y).sum(),
    "nothing_else": lambda x, y: x.relu_() is None,
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("name", WRITES)
def test_a_write_reaches_the_callers_tensor(name, dtype, finish):
    example = tuple(x.to(dtype) for x in draw((4, 3), (4, 3)))
    ours, theirs = ([x.T.contiguous().T for x in example] for _ in range(2))
    fast = finish(qopt.compile(function(WRITES[name]), example, "fp32"))
    assert all(map(torch.equal, example, ours))
    for _ in range(2):
        torch.testing.assert_close((fast(*ours), ours), (WRITES[name](*theirs), theirs))


def test_calibration_leaves_its_data_alone_and_measures_the_writes():
    model = Net(lambda m, x, cache: cache.add_(m.fc(x)).sum(), fc=nn.Linear(8, 8))
    batches = [draw((16, 8), (16, 8)) for _ in range(4)]
    x, cache = (tensor.clone() for tensor in batches[0])
    prepared = qopt.prepare(model, batches[0], calibration=batches)
    assert torch.equal(cache, batches[0][1])
    fast, expected = qopt.convert(prepared), cache + model.fc(x)
    assert [row["name"] for row in fast.report.to_dict()["outputs"]] == ["output0", "inputs_1"]
    for run, floor in ((prepared, FLOAT_DB), (fast, 35)):
        run(x, written := cache.clone())
        assert_close_db(expected, written, floor)


def test_a_written_input_shares_no_memory():
    fast, x = qopt.compile(function(WRITES["whole"]), draw((3,), (3,)), "fp32"), torch.ones(6)
    fast(x[::2], x[1::2])
    assert x.tolist() == [2, 1] * 3
    for inputs in [(x[:3], x[2:5]), (x[:1].expand(3), x[3:])]:
        with pytest.raises(qopt.Error, match="writes to input 'inputs_0', which shares memory"):
            fast(*inputs)
    with pytest.raises(qopt.Error, match="changes the shape of 'inputs_0' in place"):
        qopt.compile(function(lambda x: x.t_() * 2), draw((3, 3)), "fp32")


def test_c_callers_and_the_tool_get_a_written_input(tmp_path):
    x, y = draw((3,), (3,))
    qopt.compile(function(lambda x, y: y.add_(x) * 2), (x, y), "fp32").save(tmp_path / "saved")
    runtime, pointer = open_runtime(), ctypes.c_void_p
    model = pointer(runtime.qoptModelLoad(bytes(tmp_path / "saved")))
    context, shape = pointer(runtime.qoptContextCreate(model, 1)), torch.tensor([3])
    assert [runtime.qoptWritesInput(model, index) for index in range(3)] == [False, True, False]
    assert runtime.qoptGetWrittenInput(context, 1) is None
    inputs = (Tensor * 2)(*(Tensor(None, 0, 1, shape.data_ptr(), z.data_ptr()) for z in (x, y)))
    assert runtime.qoptRun(context, inputs, 2, ctypes.byref(Tensor()), 1)
    assert runtime.qoptGetWrittenInput(context, 0) is None
    written = ctypes.string_at(runtime.qoptGetWrittenInput(context, 1), y.nbytes)
    assert written == (x + y).numpy().tobytes()
    runtime.qoptContextFree(context)
    runtime.qoptModelFree(model)

    files = [tmp_path / f"{name}.npy" for name in ("x", "y", "result", "written")]
    np.save(files[0], x)
    np.save(files[1], y)
    run_tool("qopt-run", tmp_path / "saved", *files[:2], "-o", files[2], "-o", files[3])
    assert np.array_equal(np.load(files[3]), x + y)
