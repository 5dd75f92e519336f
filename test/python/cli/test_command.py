"""The `qopt` command, on the files that users write."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import qopt
from harness import FLOAT_DB, Net, assert_close_db, draw, run_ir
from qopt.cli.commands import main


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3)).eval()
    torch.export.save(torch.export.export(model, draw((2, 6))), "model.pt2")
    return model


def write_version(version):
    def write(x):
        with Path("data/x.npy").open("wb") as file:
            np.lib.format.write_array(file, x, version)

    return write


WRITERS = {
    "stacked": lambda x: np.save("data/x.npy", x.reshape(-1, 2, 6)),
    "fortran": lambda x: np.save("data/x.npy", np.asfortranarray(x)),
    "big_endian_doubles": lambda x: np.save("data/x.npy", x.astype(">f8")),
    "version_2": write_version((2, 0)),
    "version_3": write_version((3, 0)),
    "files": lambda x: [np.save(f"data/{i}.npy", x[i : i + 2]) for i in range(0, len(x), 2)],
    "npz": lambda x: np.savez("data/x.npz", x),
    "npz_named": lambda x: np.savez_compressed("data/x.npz", input=x, labels=[None] * len(x)),
    "tensor": lambda x: torch.save(torch.tensor(x, requires_grad=True), "data/x.pt"),
    "list": lambda x: torch.save([(part,) for part in torch.tensor(x).split(2)], "data/x.pt"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_form_of_the_same_data_gives_the_same_model(model, name, capsys):
    (x,) = draw((8, 6))
    Path("data").mkdir()
    Path("data/README.txt").write_text("Not data.")
    Path("data/._x.npy").write_text("Left by macOS.")
    WRITERS[name](x.numpy())
    assert main(["compile", "model.pt2", "--calibration", "data", "-o", "saved"]) == 0
    assert capsys.readouterr().out.startswith("3 ops, 1 delegate")
    direct = qopt.compile(model, (x[:2],), calibration=x.split(2))
    assert torch.equal(qopt.load("saved")(x[:2]), direct(x[:2]))


def test_several_inputs_with_dynamic_sizes(model):
    both = Net(lambda m, ids, scale: m.fc(m.table(ids) * scale), table=nn.Embedding(9, 6), fc=model)
    ids, scale = torch.randint(9, (7,)), torch.rand(7, 1)
    rows = {0: torch.export.Dim("rows", min=3, max=4)}
    program = torch.export.export(both, (ids[:3], scale[:3]), dynamic_shapes=((rows, rows),))
    torch.export.save(program, "both.pt2")
    np.savez("x.npz", ids.int().numpy(), scale.numpy())
    assert main(["compile", "both.pt2", "--calibration", "x.npz", "-o", "saved"]) == 0
    assert_close_db(both(ids[:4], scale[:4]), qopt.load("saved")(ids[:4], scale[:4]), 30)


def test_export(model, tmp_path):
    assert main(["export", "model.pt2", "-o", "out.mlir"]) == 0
    inputs = draw((2, 6))
    assert_close_db(
        model(*inputs), run_ir(tmp_path, Path("out.mlir").read_text(), inputs), FLOAT_DB
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.pt2", "'missing.pt2' is not a file"),
        ("wide.npy", "'wide.npy' is not what torch.export.save writes"),
        ("model.pt2", "this recipe needs --calibration"),
        ("model.pt2 --recipe int8-dinamic", "did you mean 'int8-dynamic'"),
        ("model.pt2 --calibration missing", "'missing' does not exist"),
        ("model.pt2 --calibration empty", "'empty' holds no .npy"),
        (
            "model.pt2 --calibration wide.npy",
            "has shape [2, 7], but the model was compiled for [2, 6]",
        ),
        (
            "model.pt2 --calibration bytes.npy",
            "'bytes.npy': it holds torch.uint8, but the model takes",
        ),
        ("model.pt2 --calibration objects.npy", "cannot use 'objects.npy'"),
        ("model.pt2 --calibration cut.npy", "cannot use 'cut.npy'"),
    ],
)
def test_mistakes(model, arguments, message, capsys):
    Path("empty").mkdir()
    np.save("wide.npy", np.zeros((2, 7)))
    np.save("bytes.npy", np.zeros((2, 6), np.uint8))
    np.save("objects.npy", np.array([{}]))
    Path("cut.npy").write_bytes(Path("wide.npy").read_bytes()[:-9])
    assert main(["compile", *arguments.split(), "-o", "saved"]) == 1
    assert message in capsys.readouterr().err
    assert not Path("saved").exists()


def test_help_version_and_usage(capsys):
    for arguments, code, text in [
        ("-h", 0, "examples:"),
        ("compile -h", 0, "examples:"),
        ("", 2, "usage:"),
    ]:
        with pytest.raises(SystemExit) as exit:
            main(arguments.split())
        assert (exit.value.code, text in "".join(capsys.readouterr())) == (code, True)
    printed = subprocess.check_output([sys.executable, "-m", "qopt", "--version"], text=True)
    assert printed == f"qopt {qopt.__version__}\n"
