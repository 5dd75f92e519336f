"""The program that times a saved model."""

import re

import pytest
import torch
from torch import nn
from torch.export import Dim

import qopt
from harness import Net, run_tool


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model = Net(lambda m, ids, x: m.head(m.table(ids)) * x, table=nn.Embedding(9, 8))
    model.head, folder = nn.Linear(8, 4), tmp_path_factory.mktemp("saved")
    inputs, sizes = (torch.arange(3), torch.tensor(2.0)), (({0: Dim("n", max=50)}, None),)
    qopt.compile(model, inputs, "int8-dynamic", dynamic_shapes=sizes).save(folder)
    return folder


def test_it_times_runs_and_steps(saved):
    printed = run_tool("qopt-time", saved, 7, "", "--threads=2", "--runs=3", "--profile").stdout
    median, fastest = re.findall(r"(?:median|fastest) run +([\d.]+) ms", printed)
    assert 0 < float(fastest) <= float(median)
    assert re.search(r"threads +2\n.* FullyConnected +head\n", printed, re.DOTALL)


def test_it_reads_an_input_from_a_file(saved, tmp_path):
    torch.tensor([1, 77]).numpy().tofile(file := tmp_path / "ids.bin")
    assert "77" in run_tool("qopt-time", saved, f"2={file}", "", check=False).stderr
    assert "must have 24 bytes" in run_tool("qopt-time", saved, f"3={file}", "", check=False).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "has a dynamic size"),
        (["7"], "takes 2 inputs, not 1"),
        (["7,2", ""], "'7,2' is no whole number"),
        (["51", ""], "to 50"),
        (["2000000000x2000000000x2000000000", ""], "error: "),
        (["7=missing.bin", ""], "missing.bin: No such file"),
        (["--runs=0"], "'0' is no whole number from 1 on"),
        (["--entry=other"], "no entry 'other'"),
    ],
)
def test_wrong_arguments(saved, arguments, message):
    assert message in run_tool("qopt-time", saved, *arguments, check=False).stderr
