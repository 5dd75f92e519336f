"""What a server needs of a model: other libraries' arrays, threads, processes and copies."""

import copy
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from operator import call
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.utils.data import DataLoader, TensorDataset

import qopt
from harness import Net, draw, function


class Exporter:
    """An array of a library that only hands its data out."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Standard(Exporter):
    """One of a library that follows the array API standard."""

    def __array_namespace__(self):
        return SimpleNamespace(from_dlpack=lambda x: Standard(np.from_dlpack(x)))


@pytest.mark.parametrize(("kind", "answer"), [(Standard, Standard), (Exporter, np.ndarray)])
def test_any_array_with_dlpack_is_answered_in_kind(kind, answer):
    x, y = draw((3, 4), (4, 3))
    fast = qopt.compile(function(lambda x, y: {"sum": x.add_(1) + y}), (x.clone(), x), "fp32")
    given = x.numpy().copy()
    result = fast(kind(given), kind(y.numpy().T))["sum"]
    assert type(result) is answer
    np.testing.assert_array_equal(np.from_dlpack(result), x + 1 + y.T)
    np.testing.assert_array_equal(given, x + 1)
    with pytest.raises(qopt.Error, match="must be on the CPU, in a type of NumPy's"):
        fast(kind(x.bfloat16()), kind(y))


@pytest.mark.parametrize(
    "make_data",
    [
        lambda x, y, labels: TensorDataset(x, y, labels),
        lambda x, y, labels: [((a, b), c) for a, b, c in zip(x, y, labels, strict=True)],
        lambda x, y, labels: [({"x": a, "y": b}, 0) for a, b in zip(x, y, strict=True)],
        lambda x, y, _: [
            {"x": a, "y": b, "labels": 0, "id": ""} for a, b in zip(x, y, strict=True)
        ],
    ],
)
def test_calibration_leaves_labels_out(make_data):
    class Model(nn.Linear):
        def forward(self, x, y, labels=None):
            return super().forward(x * y)

    model, (x, y) = Model(6, 3).eval(), draw((8, 6), (8, 6))
    plain = list(zip(x.split(4), y.split(4), strict=True))
    loader = DataLoader(make_data(x, y, torch.arange(8)), batch_size=4)
    expected, actual = (qopt.compile(model, plain[0], calibration=data) for data in (plain, loader))
    assert torch.equal(expected(*plain[1]), actual(*plain[1]))


def test_an_input_that_the_example_lacks_is_no_label():
    class Model(nn.Linear):
        def forward(self, x, mask=None):
            return super().forward(x if mask is None else x * mask)

    (x,) = draw((4, 6))
    with pytest.raises(qopt.Error, match=r"takes \(x\), but got"):
        qopt.compile(Model(6, 3).eval(), (x,), calibration=[(x, (x > 0).long())])


@pytest.mark.parametrize("threads", [1, 2])
def test_threads_that_call_one_model_get_their_own_answers(threads):
    model = nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64), nn.Linear(64, 8)).eval()
    sizes = ({0: Dim("rows", min=1)},)
    fast = qopt.compile(model, draw((4, 64)), "int8-dynamic", None, sizes, threads)
    batches = [torch.randn(1 + 7 * i % 90, 64) for i in range(300)]
    expected = list(map(fast, batches))
    with ThreadPoolExecutor(8) as pool:
        assert all(map(torch.equal, pool.map(fast, batches), expected))


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3))
        self.layer = nn.Linear(3, 3)

    def forward(self, x):
        return self.total.add_(x) + 0, self.layer(x).cumsum(0)


def test_threads_take_turns_on_a_model_with_state():
    x = torch.ones(3)
    fast = qopt.compile(Counter().eval(), (x,), "fp32")
    with ThreadPoolExecutor(8) as pool:
        totals = sorted(int(total[0]) for total, _ in pool.map(fast, [x] * 200))
    assert totals == list(range(1, 201))


def test_threads_compile_at_the_same_time():
    def make(width):
        return nn.Sequential(nn.Conv2d(3, width, 3), nn.GELU(), nn.Conv2d(width, 4, 1)).eval()

    models, x = [make(5), make(9)] * 3, draw((1, 3, 8, 8))

    def run(model):
        return qopt.compile(model, x, calibration=[x], threads=1)(*x)

    expected = list(map(run, models[:2])) * 3
    with ThreadPoolExecutor(len(models)) as pool:
        assert all(map(torch.equal, pool.map(run, models), expected))


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_goes_on_from_the_same_state(tmp_path, duplicate, is_loaded):
    x = torch.ones(3)
    fast = qopt.compile(Counter().eval(), (x,), "int8-dynamic", guard=False)
    if is_loaded:
        fast.save(tmp_path)
        fast = qopt.load(tmp_path)
    _, expected = fast(x)
    twin = duplicate(duplicate(fast))
    for model in (twin, fast):
        total, actual = model(x)
        assert total.tolist() == [2] * 3
        assert torch.equal(actual, expected)
    twin.reset()
    assert twin(x)[0].tolist() == [1] * 3
    assert repr(twin.report) == repr(fast.report)


def test_a_spawned_worker_takes_a_model():
    (x,) = draw((2, 4))
    fast = qopt.compile(nn.Linear(4, 3).eval(), (x,), "int8-dynamic")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        np.testing.assert_array_equal(pool.submit(call, fast, x.numpy()).result(), fast(x))


WORKER = """
import sys, numpy, qopt
fast = qopt.load(sys.argv[1] + "/saved", threads=1)
x, y = (numpy.load(f"{sys.argv[1]}/{name}.npy") for name in "xy")
numpy.testing.assert_array_equal(fast(x), y)
print(flush=True)
sys.stdin.read()
"""


class Workers:
    """Processes that have loaded one model, whose layers are of every kind that is packed."""

    def __init__(self, folder, recipe="int8-static"):
        def body(m, x):
            x = m.up(m.depthwise(m.conv(x)).relu())
            return m.fc(x.mean((2, 3))) @ m.matrices

        model = Net(
            body,
            conv=nn.Conv2d(8, 2048, 3),
            depthwise=nn.Conv2d(2048, 2048, 5, groups=2048),
            up=nn.ConvTranspose2d(2048, 256, 3, 2),
            fc=nn.Linear(256, 512),
        )
        model.matrices = nn.Parameter(torch.randn(2, 512, 128))
        (x,) = draw((1, 8, 9, 9))
        fast = qopt.compile(model, (x,), recipe, [(x,)], guard=False)
        fast.save(folder / "saved", "native")
        np.save(folder / "x.npy", x)
        np.save(folder / "y.npy", fast(x))
        self.folder, self.nbytes = folder, fast.nbytes
        self.shared = folder / f"qopt-packed-{os.geteuid()}"

    def start(self, **variables):
        worker = subprocess.Popen(
            [sys.executable, "-c", WORKER, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"TMPDIR": str(self.folder)} | variables,
        )
        assert worker.stdout.readline() == b"\n"
        return worker

    def list_mapped(self, worker):
        lines = Path(f"/proc/{worker.pid}/maps").read_text().splitlines()
        return {Path(x.split(maxsplit=5)[5]) for x in lines if str(self.shared) in x}


@pytest.mark.parametrize("recipe", ["fp32", "int8-static"])
def test_processes_map_the_same_packed_weights(tmp_path, recipe):
    workers = Workers(tmp_path, recipe)
    with workers.start() as first, workers.start() as second:
        files = workers.list_mapped(first)
        assert files == workers.list_mapped(second)
        assert sum(file.stat().st_size for file in files) > 0.9 * workers.nbytes
        first.communicate()
        assert all(map(Path.exists, files))
    assert not list(workers.shared.iterdir())


def test_the_next_load_deletes_what_a_killed_process_has_left(tmp_path):
    workers = Workers(tmp_path)
    with workers.start() as killed:
        files = workers.list_mapped(killed)
        killed.kill()
    for file in files:
        file.chmod(0o600)
        file.write_bytes(b"what a power cut may leave")
    with workers.start() as later:
        assert workers.list_mapped(later) == files
    assert not list(workers.shared.iterdir())


def test_weights_stay_private_without_a_safe_folder_or_on_request(tmp_path):
    workers = Workers(tmp_path)
    for variables in ({"QOPT_SHARE_WEIGHTS": "0"}, {"TMPDIR": str(tmp_path / "missing")}):
        with workers.start(**variables):
            assert not workers.shared.exists()
    workers.shared.mkdir()
    workers.shared.chmod(0o777)
    with workers.start():
        assert not list(workers.shared.iterdir())
