"""Ways to build small models, and to run each stage of them."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import emulated
import qopt
from metrics import sqnr_db
from qopt._native import Mode
from qopt.compiler.conversion import PARTITION_ALL, Conversion

ROOT = Path(__file__).parents[3]
# In a wheel, or else in a build folder.
BIN = next(x / "bin" for x in Path(qopt.__file__).parents if (x / "bin/qopt-opt").exists())
FLOAT_DB = 100

needs_arm = pytest.mark.skipif(
    not emulated.SERVER.exists(), reason="it needs utils/setup --runtime aarch64"
)
ON_ARM = [pytest.param(name, marks=needs_arm) for name in emulated.PROCESSORS]
# SSE2, SSSE3, SSE4.1, AVX and AVX2. qemu has no AVX-512, which only this processor may offer.
PROCESSORS = ["host", "Opteron_G2", "core2duo", "Nehalem", "SandyBridge", "Haswell", *ON_ARM]


class Net(nn.Module):
    """Named parts and a function `body(module, *inputs)`, in eval mode."""

    def __init__(self, body, **parts):
        super().__init__()
        self.body = body
        for name, part in parts.items():
            setattr(self, name, part)
        self.eval()

    def forward(self, *inputs):
        return self.body(self, *inputs)


def function(body):
    return Net(lambda _, *inputs: body(*inputs))


def trained(norm):
    """Gives a batch norm parameters that are far from the identity."""
    norm.running_mean.uniform_(-0.5, 0.5)
    norm.running_var.uniform_(0.2, 0.6)
    if norm.affine:
        norm.weight.uniform_(-1.6, 1.6)
        norm.bias.uniform_(-0.5, 0.5)
    return norm.eval()


def draw(*shapes):
    """Inputs whose range is not centred, so that zero points matter."""
    return tuple(torch.rand(shape) * 3 - 1 for shape in shapes)


def as_tuple(outputs):
    return outputs if isinstance(outputs, tuple) else (outputs,)


class Stages:
    """A model as `qopt.compile` has it before any repair, with its reference graph."""

    def __init__(
        self, model, batches, recipe="int8-static", threads=2, backend="xnnpack", **options
    ):
        prepared = qopt.prepare(model, batches[0], recipe, threads=threads, backend=backend)
        if prepared._graph.needs_calibration():
            prepared.calibrate(batches)
        self._threads, self._signature = threads, prepared._signatures[0]
        trials = Conversion(**options).start(prepared, threads)
        self._graph, _ = trials.convert()
        self._graph.partition(PARTITION_ALL)
        self.report = json.loads(self._graph.report_json())

    def load(self, mode=Mode.AS_IT_STANDS):
        executable = self._graph.compile(mode, self._threads)
        return qopt.CompiledModel(executable, {"forward": self._signature}, None)

    def delegated(self, *inputs):
        return as_tuple(self.load()(*inputs))

    def reference(self, *inputs):
        return as_tuple(self.load(Mode.REFERENCE)(*inputs))

    def activation_qparams(self):
        """The scale and zero point of each quantize, in the order they run."""
        text = self._graph.summarize_ir()
        found = []
        for body in text.split("func.func")[1:]:
            values = dict(
                re.findall(r"(%\w+) = arith.constant dense<(\S+)> : tensor<[fi]32>", body)
            )
            for scale, zero in re.findall(r"\.quantize %\w+, (%\w+), (%\w+)", body):
                found.append((_parse_float(values[scale]), int(values[zero])))
        return found


def column(compiled, key):
    """One field of the report, by the name of each op."""
    return {op["name"]: op[key] for op in compiled.report.to_dict()["ops"]}


def _parse_float(text):
    if text.startswith("0x"):
        return float(np.uint32(int(text, 16)).view(np.float32))
    return float(np.float32(text))


def assert_close_db(expected, actual, floor):
    for want, got in zip(as_tuple(expected), as_tuple(actual), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.is_floating_point():
            assert sqnr_db(want, got) >= floor
        else:
            assert torch.equal(want, got)


def count_steps(expected, actual, scale):
    """The greatest difference, in quantization steps."""
    assert expected.shape == actual.shape
    return round(float((expected - actual).abs().max()) / scale, 2)


def run_tool(name, *arguments, check=True):
    result = subprocess.run([BIN / name, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == (0 if check else 1), result.stderr
    return result


def transform(folder, text, *passes):
    (folder / "source.mlir").write_text(text)
    return run_tool("qopt-opt", folder / "source.mlir", *passes).stdout


def run_ir(folder, text, inputs, results=1, options=()):
    """Runs MLIR text through qopt-run."""
    (folder / "model.mlir").write_text(text)
    paths = [folder / f"in{i}.npy" for i in range(len(inputs))]
    for path, tensor in zip(paths, inputs, strict=True):
        np.save(path, tensor.numpy())
    outputs = [folder / f"out{i}.npy" for i in range(results)]
    run_tool("qopt-run", folder / "model.mlir", *paths, *(f"-o={p}" for p in outputs), *options)
    return tuple(torch.from_numpy(np.load(path)) for path in outputs)


def save_for_any(fast, folder):
    for cpu in ("x86-64", "aarch64"):
        fast.save(folder / cpu, cpu)


def run_anywhere(folder, inputs, results, processor):
    if processor not in emulated.PROCESSORS:
        return run_saved(folder / "x86-64", inputs, results, processor)
    with emulated.Emulator(processor) as arm:
        arm.load(folder / "aarch64")
        return list(map(torch.from_numpy, arm.run([x.numpy() for x in inputs])))


def run_saved(folder, inputs, results, processor):
    files = [folder / f"{index}.npy" for index in range(len(inputs) + results)]
    for file, x in zip(files, inputs, strict=False):
        np.save(file, x)
    emulator = [] if processor == "host" else ["qemu-x86_64", "-cpu", processor]
    command = [BIN / "qopt-run", folder, *files[: len(inputs)], "--num-threads=1"]
    command += [f"-o={file}" for file in files[len(inputs) :]]
    done = subprocess.run([*emulator, *command], capture_output=True, text=True)
    if done.returncode != 0:
        raise qopt.Error(done.stderr)
    return [torch.from_numpy(np.load(file)) for file in files[len(inputs) :]]
