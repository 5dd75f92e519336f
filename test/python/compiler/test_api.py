"""The Python API: what it takes, what it returns, and what it refuses."""

import copy
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import qopt
from harness import FLOAT_DB, Net, assert_close_db, draw, function, trained

SHAPE = (2, 3, 8, 8)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 3, 3, padding=1)
        self.norm = trained(nn.BatchNorm2d(3))
        self.act = nn.ReLU(inplace=True)

    def forward(self, image):
        y = self.act(self.norm(self.conv(image)))
        y += image
        return self.act(y) + image


@pytest.fixture
def model():
    return nn.Sequential(Block(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(48, 5)).eval()


@pytest.fixture
def batches():
    return [draw(SHAPE) for _ in range(4)]


@pytest.fixture
def fast(model, batches):
    return qopt.compile(model, batches[0], calibration=batches, threads=2)


@pytest.mark.parametrize(
    ("kernels", "engine", "lines"),
    [
        ("xnnpack", "xnnpack", ["  on XNNPACK:          8 ops, 100.0% of the MACs"]),
        (
            "avx2",
            "qopt",
            [
                "  on qopt's kernels:   3 ops, 100.0% of the MACs",
                "  on XNNPACK:          5 ops, 0.0% of the MACs",
            ],
        ),
    ],
)
def test_report(model, batches, kernels, engine, lines, monkeypatch):
    monkeypatch.setenv("QOPT_KERNELS", kernels)
    fast = qopt.compile(model, batches[0], calibration=batches, guard=False)
    report = fast.report.to_dict()
    assert report["delegates"] == 1
    assert report["ops"][0] == {
        "name": "0.conv",
        "kind": "conv",
        "precision": "int8-static",
        "rule": "global",
        "delegate": 0,
        "engine": engine,
        "reason": None,
    }
    names = [op["name"] for op in report["ops"]]
    assert names == ["0.conv", "0.act", "0.add", "0.act@1", "0.add@1", "1", "2", "3"]
    assert str(fast.report).splitlines() == [
        "8 ops, 1 delegate",
        "  in int8-static:      6 ops, 100.0% of the MACs",
        *lines,
        "In float: backend xnnpack has no quantized avg_pool",
        "  1 op, 0.0% of the MACs: 1",
        "In float: its input is not quantized",
        "  1 op, 0.0% of the MACs: 2",
        "SQNR against float: {sqnr_db:.1f} dB (score {score_db:.1f} dB)".format(
            **report["outputs"][0]
        ),
    ]


def test_origins(model, batches):
    text = str(qopt.import_model(model, batches[0]))
    layer = 'module = "0.act", type = "torch.nn.modules.activation.ReLU", call = "relu"'
    assert f'origin<"0.act", {layer}>' in text
    assert f'origin<"0.act@1", {layer}, index = 1>' in text
    assert (
        'origin<"0.add@1", module = "0", type = "test_api.Block", call = "add", index = 1>' in text
    )


def test_names_stay_text(tmp_path):
    name = 'a "quoted" \\ name, größer %0'
    model = nn.Sequential()
    model.add_module(name, nn.Linear(4, 4))
    x = torch.ones(1, 4)
    assert qopt.compile(model, (x,), calibration=[x]).report.to_dict()["ops"][0]["name"] == name


def test_the_model_is_left_alone(model, batches):
    before = copy.deepcopy(model.state_dict())
    fast = qopt.compile(model, batches[0], calibration=batches)
    assert all(torch.equal(value, before[key]) for key, value in model.state_dict().items())
    result = fast(*batches[0])
    model[3].weight.zero_()
    assert torch.equal(fast(*batches[0]), result)


def test_what_forward_stores_does_not_stay_in_the_model():
    def body(m, x):
        m.last = x * 2
        m.history.append(m.last)
        return m.last

    model = Net(body, history=[])
    qopt.compile(model, draw((3,)), "fp32")
    assert (hasattr(model, "last"), model.history) == (False, [])


def test_arguments_by_position_or_by_name():
    class Difference(nn.Module):
        def forward(self, x, y):
            return x - y

    x, y = draw((50,), (50,))
    program = torch.export.export(Difference(), (x,), {"y": y})
    for batch in [(x, y), {"y": y, "x": x}]:
        fast = qopt.compile(program, calibration=[batch])
        for result in (fast(x, y), fast(x, y=y), fast(y=y, x=x)):
            assert_close_db(x - y, result, 35)
    with pytest.raises(qopt.Error, match=r"takes \(x, y=y\), but got \(Tensor, x=Tensor\)"):
        fast(x, x=y)
    with pytest.raises(qopt.Error, match=r"example_inputs do not fit .* input 'y' has shape"):
        qopt.import_model(program, (x, y[1:]))


def test_calibration_takes_any_iterable(model, batches, fast):
    loader = DataLoader(TensorDataset(torch.cat([x for (x,) in batches])), batch_size=SHAPE[0])
    for source in (loader, (batch for batch in reversed(batches)), [x for (x,) in batches]):
        other = qopt.compile(model, batches[0], calibration=source)
        assert torch.equal(other(*batches[0]), fast(*batches[0]))


def test_calibration_shows_progress(model, batches, capsys):
    qopt.compile(model, batches[0], calibration=batches)
    output = capsys.readouterr()
    assert output.out == ""
    assert "Calibrating" in output.err
    assert "0/4" in output.err


@pytest.mark.parametrize("form", ["exported", "functional", "reloaded"])
def test_exported_programs(model, batches, fast, form, tmp_path):
    program = torch.export.export(model, batches[0])
    if form == "functional":
        program = program.run_decompositions({})
    if form == "reloaded":
        torch.export.save(program, tmp_path / "model.pt2")
        program = torch.export.load(tmp_path / "model.pt2")
    assert torch.equal(qopt.compile(program, calibration=batches)(*batches[0]), fast(*batches[0]))


def test_structures_of_inputs_and_outputs():
    class Nested(nn.Module):
        def forward(self, pair, times, *, shift):
            return {"sum": pair["a"] + pair["b"] * times, "rest": [None, shift + 1, 3]}

    a, b, c = draw((3,), (3,), (3,))
    program = torch.export.export(Nested(), ({"a": a, "b": b}, 2), {"shift": c})
    fast = qopt.compile(program, recipe="fp32")
    result = fast({"b": b, "a": a}, 2, shift=c)
    torch.testing.assert_close(result, {"sum": a + b * 2, "rest": [None, c + 1, 3]})
    with pytest.raises(qopt.Error, match="input 'times' is 3, but the model was compiled for 2"):
        fast({"a": a, "b": b}, 3, shift=c)


def test_inputs_in_any_memory_layout(fast, batches):
    (x,) = batches[0]
    with torch.enable_grad():
        for given in (x.to(memory_format=torch.channels_last), x.clone().requires_grad_()):
            assert torch.equal(fast(given), fast(x))


def test_threads_do_not_change_the_result():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.MaxPool2d(1), nn.Conv2d(8, 8, 3)).eval()
    (x,) = draw((1, 3, 80, 80))
    results = [qopt.compile(model, (x,), calibration=[x], threads=n)(x) for n in (1, 2, 5)]
    assert_close_db(model(x), results[0], 30)
    assert all(torch.equal(result, results[0]) for result in results)


def test_calls_from_several_threads(fast, batches):
    expected = [fast(*batch) for batch in batches] * 50
    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, pool.map(lambda b: fast(*b), batches * 50), expected))


def test_runs_after_a_fork(fast, batches):
    expected = fast(*batches[0])
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(not torch.equal(fast(*batches[0]), expected)), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_fp32_needs_no_calibration(model, batches):
    """S1"""
    fast = qopt.compile(model, batches[0], "fp32")
    assert_close_db(model(*batches[1]), fast(*batches[1]), FLOAT_DB)
    assert {op["precision"] for op in fast.report.to_dict()["ops"]} == {"fp32"}


def test_one_error_names_every_unknown_op():
    model = nn.Sequential(function(torch.lgamma), function(torch.digamma))
    with pytest.raises(qopt.Error) as refusal:
        qopt.import_model(model, draw((4,)))
    assert "aten.lgamma.default in module '0'" in str(refusal.value)
    assert "aten.digamma.default in module '1'" in str(refusal.value)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (draw((1, 3, 8, 8)), r"input 'input' has shape \[1, 3, 8, 8\], but .* for \[2, 3, 8, 8\]"),
        ((torch.zeros(SHAPE).double(),), "input 'input' has type float64, but .* for float32"),
        ((3.0,), "input 'input' must be a tensor, not float"),
        ((torch.zeros(SHAPE).to_sparse(),), "input 'input' must be a dense tensor"),
        (draw(SHAPE, SHAPE), r"takes \(input\), but got \(Tensor, Tensor\)"),
        ((), r"takes \(input\), but got \(\)"),
    ],
)
def test_wrong_inputs(model, batches, fast, inputs, message):
    with pytest.raises(qopt.Error, match=message):
        fast(*inputs)
    with pytest.raises(qopt.Error, match=f"calibration batch 1: .*{message}"):
        qopt.compile(model, batches[0], calibration=[batches[0], inputs])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calibration": None}, "needs calibration data"),
        ({"calibration": "photos/"}, "needs calibration data"),
        ({"calibration": []}, "calibration is empty"),
        ({"calibration": [torch.full(SHAPE, torch.nan)]}, "batch 0: 'input0' holds NaN"),
        ({"recipe": "int8"}, "unknown recipe 'int8'; expected 'int8-static', 'int8-dynamic'"),
        ({"recipe": 8}, "recipe must be a name"),
        ({"recipe": "missing.yaml"}, "cannot read 'missing.yaml'"),
        ({"threads": 0}, "threads must be"),
        ({"dynamic_shapes": ({1: torch.export.Dim("channels")},)}, "cannot trace the model"),
        ({"example_inputs": None}, "needs example_inputs"),
        ({"example_inputs": draw((2, 4, 8, 8))}, r"example inputs \[\[2, 4, 8, 8\]\]"),
        ({"model": b"model"}, "not bytes"),
        ({"model": "model.onnx"}, "cannot import 'model.onnx': No such file"),
    ],
)
def test_wrong_arguments(model, batches, options, message):
    arguments = {"model": model, "example_inputs": batches[0], "calibration": batches}
    with pytest.raises(qopt.Error, match=message):
        qopt.compile(**arguments | options)


def with_nan_weight():
    linear = nn.Linear(8, 8)
    linear.weight[0, 0] = torch.nan
    return nn.Sequential(linear)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.Sequential(Block()).train(), r"module '0.norm'\); call model.eval\(\)"),
        (lambda: nn.Dropout(), r"call model.eval\(\)"),
        (lambda: nn.Sequential(nn.Mish(), function(torch.lgamma)), "lgamma.* in module '1'"),
        (lambda: function(lambda x: x + torch.rand(8)), "aten.rand.default in the top module"),
        (with_nan_weight, "'0': its weight or another constant holds NaN"),
    ],
)
def test_wrong_models(batches, make, message):
    with pytest.raises(qopt.Error, match=message):
        qopt.compile(make(), batches[0], calibration=batches)


@pytest.mark.parametrize("path", [None, 7, "a\0.mlir"])
def test_what_is_no_path(model, batches, fast, path):
    prepared = qopt.prepare(model, batches[0], calibration=batches)
    owners = [prepared, prepared.statistics, fast, qopt.Config()]
    for use in [qopt.load, qopt.Config.load, qopt.Statistics.load, *(x.save for x in owners)]:
        with pytest.raises(qopt.Error, match="expected a path, not"):
            use(path)


def test_a_full_disk(model, batches, tmp_path):
    prepared = qopt.prepare(model, batches[0], calibration=batches)
    (tmp_path / "full.json").symlink_to("/dev/full")
    for owner in (prepared.statistics, qopt.Config()):
        with pytest.raises(qopt.Error, match="No space left"):
            owner.save(tmp_path / "full.json")


def test_saving_fails_cleanly(model, batches, tmp_path):
    imported = qopt.import_model(model, batches[0])
    with pytest.raises(qopt.Error, match=r"end it in \.mlir or \.mlirbc"):
        imported.save(tmp_path / "model.onnx")
    with pytest.raises(qopt.Error, match=r"cannot write .*missing.*No such file"):
        imported.save(tmp_path / "missing/model.mlir")
    (tmp_path / "full.mlir").symlink_to("/dev/full")
    with pytest.raises(qopt.Error, match="No space left"):
        imported.save(tmp_path / "full.mlir")
    assert [path.name for path in tmp_path.iterdir()] == ["full.mlir"]
