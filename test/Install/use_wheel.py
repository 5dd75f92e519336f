"""Uses an installed wheel on the files of `write_model.py`. The argument names the check."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import qopt

SYSTEM = r"ld-linux|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)[.-]"


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def check_model(fast):
    np.testing.assert_allclose(fast(np.load("x.npy")), np.load("y.npy"), atol=0.03)


def check_libraries():
    """The wheel's binaries load nothing from outside it but the C and C++ libraries."""
    package = Path(qopt.__file__).resolve().parent
    for binary in [*package.rglob("*.so"), *package.glob("bin/*")]:
        for line in run("/lib64/ld-linux-x86-64.so.2", "--list", binary).splitlines():
            if path := re.search(r"=> (\S+)", line):
                is_own = Path(path[1]).resolve().is_relative_to(package.parent)
                assert is_own or re.match(SYSTEM, Path(path[1]).name), f"{binary}: {line}"


def expect_error(message, job):
    try:
        job()
    except qopt.Error as error:
        found = str(error)
    else:
        found = "no error"
    assert message in found, found


def compiler():
    assert not find_spec("torch")
    fast = qopt.compile("model.onnx", (np.load("x.npy"),), "int8-dynamic")
    check_model(fast)
    fast.save("saved")
    check_model(qopt.load("saved"))
    expect_error("needs PyTorch", lambda: qopt.compile(object(), ()))
    run("qopt", "export", "model.onnx", "-o", "model.mlir")
    run("qopt-opt", "model.mlir", "--xnn-partition", "-o", "partitioned.mlir")
    run("qopt-compile", "partitioned.mlir", "-o", "from-tools")
    check_model(qopt.load("from-tools"))
    assert "qopt-run" in run("qopt-run", "--help")
    check_libraries()


def runtime():
    assert not find_spec("tqdm")
    check_model(qopt.load("saved"))
    expect_error("needs the compiler", lambda: qopt.compile)
    assert "median run" in run("qopt", "run", "saved", "x.npy")
    assert "float32[?, 64]" in run("qopt", "inspect", "saved")
    check_libraries()


def torch():
    import torch
    import torchvision

    model, x = torchvision.models.resnet18().eval(), torch.randn(1, 3, 224, 224)
    qopt.compile(model, (x,), calibration=[(x,)]).save("resnet")
    error = qopt.load("resnet")(x) - model(x)
    assert error.norm() < 0.05 * model(x).norm()


{"compiler": compiler, "runtime": runtime, "torch": torch}[sys.argv[1]]()
