"""A loaded model takes NumPy's arrays, and then needs neither PyTorch nor MLIR."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import qopt
from harness import Net, draw, function

SERVER = """
import sys, numpy, qopt
result = qopt.load(sys.argv[1] + "/saved")(numpy.load(sys.argv[1] + "/x.npy"))
numpy.save(sys.argv[1] + "/y.npy", result["scores"][0])
assert not {"torch", "qopt._native"} & set(sys.modules)
assert "libMLIR" not in open("/proc/self/maps").read()
"""


def test_loading_imports_neither_pytorch_nor_mlir(tmp_path):
    model, (x,) = Net(lambda m, x: {"scores": [m.fc(x)]}, fc=nn.Linear(4, 3)), draw((2, 4))
    qopt.compile(model, (x,), "fp32").save(tmp_path / "saved")
    np.save(tmp_path / "x.npy", x.numpy())
    subprocess.run([sys.executable, "-c", SERVER, tmp_path], check=True)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), model.fc(x), atol=1e-6)


def test_arrays_in_any_layout_give_arrays():
    (x,) = draw((3, 4))
    fast, array = qopt.compile(function(lambda x: x.cumsum(1)), (x,), "fp32"), x.numpy()
    for given in (array, np.asfortranarray(array), array.astype(">f4"), array[::-1].copy()[::-1]):
        result = fast(given)
        assert type(result) is np.ndarray
        np.testing.assert_allclose(result, x.cumsum(1), atol=1e-6)


def test_a_write_reaches_the_array():
    fast = qopt.compile(function(lambda x: x.add_(1) * 2), (torch.zeros(3),), "fp32")
    x = np.zeros(3, np.float32)
    assert (fast(x).tolist(), x.tolist()) == ([2] * 3, [1] * 3)
    x.flags.writeable = False
    with pytest.raises(qopt.Error, match="is read-only"):
        fast(x)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (np.zeros(3), "has type float64"),
        (np.ma.zeros(3, np.float32), "is a masked array"),
        (torch.zeros(3), "must be a NumPy array, not Tensor"),
    ],
)
def test_other_arrays_are_refused(second, message):
    fast = qopt.compile(function(torch.add), draw((3,), (3,)), "fp32")
    with pytest.raises(qopt.Error, match=message):
        fast(np.zeros(3, np.float32), second)
