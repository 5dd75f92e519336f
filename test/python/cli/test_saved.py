"""`qopt run` and `qopt inspect`."""

import resource

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

import qopt
from qopt.cli.array_files import write_arrays
from qopt.cli.commands import main


class Model(nn.Linear):
    def forward(self, x, ids):
        return super().forward(x) * ids


X, IDS = torch.linspace(-1, 1, 18).view(3, 6), torch.arange(3, dtype=torch.int32).view(3, 1)


@pytest.fixture
def fast(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = {0: Dim("rows", min=1, max=64)}
    fast = qopt.compile(Model(6, 4).eval(), (X, IDS), "int8-dynamic", None, (rows, rows))
    fast.save("saved", "x86-64-v2")
    return fast


def read_lines(capsys):
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_inspect_describes_the_model(fast, capsys):
    assert main(["inspect", "saved"]) == 0
    lines = read_lines(capsys)
    assert {
        *("target x86-64-v2", "state none", "entry forward", "size rows: 1 to 64"),
        *("input x: float32[?, 6]", "input ids: int32[?, 1]"),
        repr(fast.report).splitlines()[0],
    } <= set(lines)
    assert any(line.startswith("recipe") and "int8-dynamic" in line for line in lines)


def test_run_makes_inputs_up_at_the_sizes_of_the_example(fast, capsys):
    assert main(["run", "saved", "--runs", "2", "--threads", "1", "--profile"]) == 0
    text = "\n".join(read_lines(capsys))
    for part in ("threads 1", "median run", "float32[3, 4]", "FullyConnected"):
        assert part in text


@pytest.mark.parametrize("files", [["x.npy", "ids.npy"], ["named.npz"], ["ordered.npz"]])
def test_run_gives_the_results_for_files(fast, files):
    np.save("x.npy", np.asfortranarray(X[:2], ">f8"))
    np.save("ids.npy", IDS[:2].long())
    np.savez_compressed("named.npz", labels=[{"an": "object"}], ids=IDS[:2], x=X[:2])
    np.savez("ordered.npz", X[:2], IDS[:2])
    assert main(["run", "saved", *files, "-o", "y.npz"]) == 0
    with np.load("y.npz") as results:
        (actual,) = results.values()
    np.testing.assert_allclose(actual, fast(X[:2], IDS[:2]), atol=1e-6)


def test_a_failed_write_leaves_the_earlier_results(tmp_path):
    (tmp_path / "y.npz").write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (150, limits[1]))
    try:
        with pytest.raises(qopt.Error, match=r"cannot write .*y\.npz': File too large"):
            write_arrays(tmp_path / "y.npz", {"y": X.numpy()})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (tmp_path / "y.npz").read_text() == "earlier"
    assert [path.name for path in tmp_path.iterdir()] == ["y.npz"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inspect", "missing"], "cannot load the model in 'missing'"),
        (["run", "saved", "x.npy"], "takes x, ids, but got 1 array"),
        (["run", "saved", "x.npy", "x.npy"], "input 'ids' holds float32"),
        (["run", "saved", "other.npz"], "it has a, b, but the model takes x, ids"),
        (["run", "saved", "saved/plan.bin"], "cannot use 'saved/plan.bin'"),
        (["run", "saved", "--entry", "decode"], "has no entry 'decode'"),
        (["run", "saved", "--runs", "0"], "--runs must be 1 or more"),
    ],
)
def test_bad_input_is_named(fast, capsys, arguments, message):
    np.save("x.npy", X)
    np.savez("other.npz", a=X, b=IDS)
    assert main(arguments) == 1
    assert message in capsys.readouterr().err
