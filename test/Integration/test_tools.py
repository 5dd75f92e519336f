"""qopt-opt and qopt-run, used from a shell as the manual shows."""

import json
import re

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Laplace, LogNormal, Normal, StudentT

import qopt
from harness import FLOAT_DB, Stages, assert_close_db, draw, run_ir, run_tool, trained

SHAPE = (1, 3, 10, 12)
DOUBLE = """
func.func @main(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %y = nn.add %x, %x : (tensor<2x3x4xf32>, tensor<2x3x4xf32>) -> tensor<2x3x4xf32>
  return %y : tensor<2x3x4xf32>
}"""


class Job:
    """A small model and its calibration batches, in files."""

    def __init__(self, folder, suffix=".mlirbc"):
        self.folder = folder
        self.model = nn.Sequential(
            nn.Conv2d(3, 16, 3), trained(nn.BatchNorm2d(16)), nn.ReLU(), nn.Conv2d(16, 4, 1)
        ).eval()
        self.batches = [draw(SHAPE) for _ in range(4)]
        self.source = folder / f"model{suffix}"
        qopt.import_model(self.model, self.batches[0]).save(self.source)
        self.inputs = [folder / f"batch{i}.npy" for i in range(4)]
        for path, (x,) in zip(self.inputs, self.batches, strict=True):
            np.save(path, x.numpy())
        self.statistics = folder / "statistics.json"
        self.convert = f"--quant-convert=statistics={{{self.statistics}}}"

    def opt(self, *passes):
        path = self.folder / "optimized.mlir"
        run_tool("qopt-opt", self.source, *passes, "-o", path)
        return path

    def calibrate(self, *passes):
        run_tool("qopt-run", self.opt(*passes), *self.inputs, "--calibrate", self.statistics)

    def run(self, path, *options):
        self.result = run_tool("qopt-run", path, self.inputs[0], "-o", self.folder / "y", *options)
        return torch.from_numpy(np.load(self.folder / "y"))


@pytest.mark.parametrize("suffix", [".mlir", ".mlirbc"])
def test_both_orders_of_the_passes_give_pythons_result(tmp_path, suffix):
    job = Job(tmp_path, suffix)
    stages = Stages(job.model, job.batches)
    (expected,) = stages.delegated(*job.batches[0])

    job.calibrate("--quant-prepare")
    converted = job.opt("--quant-prepare", job.convert, "--xnn-partition")
    assert torch.equal(job.run(converted), expected)
    assert torch.equal(job.run(converted, "--reference"), *stages.reference(*job.batches[0]))

    job.calibrate("--quant-prepare", "--xnn-partition")
    converted = job.opt("--quant-prepare", "--xnn-partition", job.convert)
    assert converted.read_text().count("xnn.delegate") == 1
    assert torch.equal(job.run(converted, "--time=3", "--num-threads=1"), expected)
    assert re.fullmatch(r"median \S+ ms, from \S+ to \S+ in 3 runs\n", job.result.stdout)


@pytest.mark.parametrize("passes", [["--quant-prepare"], ["--quant-prepare", "--xnn-partition"]])
def test_a_prepared_model_runs_in_float_and_says_so(tmp_path, passes):
    """S1"""
    job = Job(tmp_path)
    assert_close_db(job.model(*job.batches[0]), job.run(job.opt(*passes)), FLOAT_DB)
    assert "runs in float" in job.result.stderr


def test_statistics_hold_what_pytorch_computes(tmp_path):
    """S3"""
    job = Job(tmp_path)
    job.calibrate("--quant-prepare")
    statistics = json.loads(job.statistics.read_text())
    assert (statistics["version"], statistics["batches"]) == (2, 4)
    assert list(statistics["values"]) == ["2.out", "3.out", "input0"]

    x = torch.cat([x for (x,) in job.batches])
    seen = statistics["values"]["input0"]
    bins, counts = (x.view(torch.int32) >> 16 & 0xFFFF).unique(return_counts=True)
    assert (seen["bins"], seen["counts"]) == (bins.tolist(), counts.tolist())
    seen, y = statistics["values"]["3.out"], job.model(x)
    assert (seen["min"], seen["max"]) == pytest.approx((y.min().item(), y.max().item()), rel=1e-5)


def test_a_large_tensor_has_exact_tails_and_a_sampled_middle(tmp_path):
    """S3"""
    x = torch.randn(1, 1, 200_003)
    prepared = qopt.prepare(nn.AdaptiveAvgPool1d(1), (x,))
    prepared(x)
    prepared.statistics.save(tmp_path / "statistics.json")
    seen = json.loads((tmp_path / "statistics.json").read_text())["values"]["input0"]
    floors = (torch.tensor(seen["bins"]) << 16).int().view(torch.float32)
    counts = torch.tensor(seen["counts"])

    assert (seen["min"], seen["max"]) == (x.min(), x.max())
    assert counts[floors.abs() >= 4].sum() == (x.abs() >= 4).sum() > 0
    for limit in (-1, 0.25, 1, 10):
        share = int(counts[floors < limit].sum()) / x.numel()
        assert share == pytest.approx(int((x < limit).sum()) / x.numel(), abs=0.015)


def test_statistics_of_another_model_are_refused(tmp_path):
    """S4"""
    Job(tmp_path).calibrate("--quant-prepare")
    other = Job(tmp_path)
    result = run_tool("qopt-opt", other.source, "--quant-prepare", other.convert, check=False)
    assert "the statistics are of another model" in result.stderr


@pytest.mark.parametrize(
    "source", [Normal(0.0, 1.0), Laplace(0.0, 1.0), StudentT(5), LogNormal(0.0, 0.5)]
)
@pytest.mark.parametrize("shift", [0, 2, -40])
def test_the_histogram_finds_the_range_of_least_error(source, shift):
    """S3"""
    x = source.sample((1, 200_000)) + shift
    scale, zero = Stages(
        nn.AdaptiveAvgPool1d(1), [(x[None],)], guard=False, refine=False
    ).activation_qparams()[0]

    def get_error(scale, zero):
        return (torch.fake_quantize_per_tensor_affine(x, scale, zero, -128, 127) - x).square().sum()

    low, high = min(float(x.min()), 0), max(float(x.max()), 0)
    fractions = torch.linspace(0.5, 1, 21).tolist()
    ranges = {(low * a, high * b) for a in fractions for b in fractions}
    best = min(get_error((b - a) / 255, round(-128 - a * 255 / (b - a))) for a, b in ranges)
    assert get_error(scale, zero) <= 1.05 * best


def test_upstream_ops_and_other_functions_run_on_the_host(tmp_path):
    text = """
    func.func private @square(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
      %zero = arith.constant dense<0.0> : tensor<4x4xf32>
      %y = linalg.matmul ins(%x, %x : tensor<4x4xf32>, tensor<4x4xf32>)
                         outs(%zero : tensor<4x4xf32>) -> tensor<4x4xf32>
      return %y : tensor<4x4xf32>
    }
    func.func @main(%x: tensor<4x4xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>) {
      %a = nn.relu %x : (tensor<4x4xf32>) -> tensor<4x4xf32>
      %s = call @square(%a) : (tensor<4x4xf32>) -> tensor<4x4xf32>
      %b = math.exp %s : tensor<4x4xf32>
      %c = tensor.extract_slice %b[1, 1] [2, 2] [1, 2] : tensor<4x4xf32> to tensor<2x2xf32>
      %d = nn.add %c, %c : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
      return %d, %c : tensor<2x2xf32>, tensor<2x2xf32>
    }"""
    (tmp_path / "source.mlir").write_text(text)
    partitioned = run_tool("qopt-opt", "--xnn-partition", tmp_path / "source.mlir").stdout
    (x,) = draw((4, 4))
    part = (x.relu() @ x.relu()).exp()[1:3, 1::2]
    assert_close_db((2 * part, part), run_ir(tmp_path, partitioned, [x], results=2), FLOAT_DB)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f8"])
def test_npy_files_as_numpy_writes_them(tmp_path, dtype, order, version):
    (tmp_path / "model.mlir").write_text(DOUBLE)
    x = np.arange(24).reshape(2, 3, 4).astype(dtype, order=order)
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, x, version)
    run_tool("qopt-run", tmp_path / "model.mlir", tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    assert np.array_equal(np.load(tmp_path / "y.npy"), 2 * x)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["shape.npy"], "input 'input0' has shape .2, 3., but .* .2, 3, 4."),
        (["type.npy"], "it holds int64, but the model takes float32"),
        (["text.npy"], "not plain integers or floats"),
        (["short.npy"], "it has 95 bytes of data, but its shape needs 96"),
        (["header.npy"], "it ends within its header"),
        (["many.npz"], "it is a zip archive"),
        (["model.mlir"], "it is not a .npy file"),
        (["missing.npy"], "cannot read 'missing.npy': No such file"),
        ([], r"the model takes 1 input\(s\), but got 0"),
        (["x.npy", "-o=a", "-o=b"], r"has 1 result\(s\), but got 2"),
        (["x.npy", "-o=missing/y.npy"], "cannot write 'missing/y.npy'"),
        (["x.npy", "--calibrate=s.json"], "no observers to calibrate"),
    ],
)
def test_wrong_files(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.mlir").write_text(DOUBLE)
    x = np.zeros((2, 3, 4), np.float32)
    for name, array in {"x": x, "shape": x[..., 0], "type": x.astype(int), "text": ["a"]}.items():
        np.save(name, array)
    np.savez("many", x)
    (tmp_path / "short.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    (tmp_path / "header.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:40])
    assert re.search(message, run_tool("qopt-run", "model.mlir", *arguments, check=False).stderr)
