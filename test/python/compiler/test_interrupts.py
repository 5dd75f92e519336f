"""Ctrl-C stops long work, and leaves all as it was."""

import collections
import contextlib
import os
import signal
import subprocess

import pytest
import torch
from torch import nn

import qopt
from harness import BIN, draw, function


@pytest.fixture(autouse=True)
def _heed_ctrl_c():
    """A shell starts a background job with SIGINT ignored, which its children inherit."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@contextlib.contextmanager
def interrupted_within(caller):
    """Python runs a handler once after a native call. A second time is within the call."""
    counts = collections.Counter()

    def handle(_, frame):
        counts[frame, frame.f_lasti] += 1
        if frame.f_code.co_name == caller and counts[frame, frame.f_lasti] == 2:
            raise KeyboardInterrupt

    earlier = signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def test_while_weights_are_quantized():
    model, (x,) = nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(64))), draw((1, 1024))
    prepared = qopt.prepare(model, (x,), "int4-dynamic")
    with interrupted_within("repair"):
        qopt.convert(prepared)
    assert torch.equal(qopt.convert(prepared)(x), qopt.compile(model, (x,), "int4-dynamic")(x))


def test_while_host_code_is_compiled():
    def body(x):
        for _ in range(100):
            x = x.sin().cumsum(1)[:, 1:]
        return x

    with interrupted_within("repair"):
        qopt.compile(function(body), draw((4, 500)), "fp32")


def test_while_a_model_is_profiled():
    (x,) = draw((1, 8))
    fast = qopt.compile(nn.Linear(8, 8), (x,), "fp32")
    before = fast(x)
    with interrupted_within("profile"):
        fast.profile((x,), runs=10**12)
    assert torch.equal(fast(x), before)


def test_between_batches_of_calibration():
    def list_batches():
        yield draw((1, 8))
        signal.raise_signal(signal.SIGINT)

    prepared = qopt.prepare(nn.Linear(8, 8), draw((1, 8)))
    with pytest.raises(KeyboardInterrupt):
        prepared.calibrate(list_batches())
    assert prepared.calibrate([draw((1, 8))]).statistics.batches == 2


def test_qopt_opt_keeps_its_earlier_output(tmp_path):
    qopt.import_model(nn.Linear(8, 8), draw((1, 8))).save(tmp_path / "model.mlir")
    (tmp_path / "out.mlir").write_text("earlier")
    os.mkfifo(tmp_path / "slow.yaml")
    files = set(tmp_path.iterdir())
    arguments = ["model.mlir", "--quant-prepare=config=slow.yaml", "-o", "out.mlir"]
    process = subprocess.Popen([BIN / "qopt-opt", *arguments], cwd=tmp_path)
    # This opens once the pass waits for its config.
    with (tmp_path / "slow.yaml").open("w"):
        assert len(set(tmp_path.iterdir()) - files) == 1
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    assert (set(tmp_path.iterdir()), (tmp_path / "out.mlir").read_text()) == (files, "earlier")
