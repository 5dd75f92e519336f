"""A compile measures what users care about, and repairs a model that falls short (S7)."""

import copy
import math
import warnings

import numpy as np
import pytest
import torch
from torch import nn

import qopt
from harness import Net, assert_close_db, column, draw, run_tool
from metrics import sqnr_db
from qopt._native import Samples
from qopt.cli.commands import main

pytestmark = pytest.mark.usefixtures("one_thread")


def get_row(fast, index=0):
    return fast.report.to_dict()["outputs"][index]


def compile_unrepaired(model, batches, recipe="int8-static", **options):
    return qopt.compile(model, batches[0], recipe, batches, min_sqnr_db=-200, **options)


def test_an_offset_is_no_signal():
    model, batches = nn.Linear(32, 40), [draw((16, 32)) for _ in range(4)]
    plain = get_row(compile_unrepaired(model, batches))
    model.bias += 1000
    shifted = get_row(compile_unrepaired(model, batches))
    assert shifted["sqnr_db"] > 90
    assert shifted["score_db"] == pytest.approx(plain["score_db"], abs=3)


@pytest.mark.parametrize("columns", [False, True])
@pytest.mark.parametrize("spread", [5e-6, 1.1e-5, 1.5e-5, 3e-5])
def test_float_scores_well_where_a_result_barely_varies(spread, columns):
    def body(_, x):
        shares = x.softmax(-1)
        return torch.stack([shares[:, 0], -shares[:, 1]], 1) if columns else shares

    batch = (spread * torch.randn(64, 10000),)
    fast = qopt.convert(qopt.prepare(Net(body), batch).calibrate([batch]))
    assert get_row(fast)["score_db"] > 15


@pytest.mark.parametrize("large", [1e4, 1e8])
@pytest.mark.parametrize("shape", [(64, 4), (2, 4, 6, 40)])
def test_a_small_column_counts(shape, large):
    units = torch.tensor([large, large, large, 1]).view(-1, *[1] * (len(shape) - 2))
    model, batches = Net(lambda _, x, y: x + y), [tuple(x * units for x in draw(shape, shape))]
    row = get_row(compile_unrepaired(model, batches, guard=False))
    assert row["sqnr_db"] > 35 > 5 > row["score_db"]


def test_a_column_that_cancels_to_zero_does_not_count():
    model = Net(lambda m, x: m.norm(m.fc(x)).cumsum(-1), fc=nn.Linear(16, 6), norm=nn.LayerNorm(6))
    batches = [draw((64, 16)) for _ in range(4)]
    assert get_row(compile_unrepaired(model, batches))["score_db"] > 25


def test_a_subnormal_column_does_not_count():
    model = Net(
        lambda m, x: torch.cat([m.fc(x), (x[:, :1].tanh() - 98).exp()], 1), fc=nn.Linear(16, 3)
    )
    batches = [draw((64, 16)) for _ in range(4)]
    assert get_row(compile_unrepaired(model, batches))["score_db"] > 25


def test_a_few_classes_on_inputs_that_are_alike_need_no_repair():
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    model.append(nn.Linear(16, 4))
    batches = [draw((4, 3, 96, 96)) for _ in range(4)]
    assert qopt.compile(model, batches[0], calibration=batches).report.to_dict()["repair"] is None


def test_each_column_has_an_offset_of_its_own():
    model, batches = nn.Linear(32, 2), [draw((16, 32)) for _ in range(4)]
    plain = get_row(compile_unrepaired(model, batches))
    model.bias += torch.tensor([5000, -3000])
    shifted = get_row(compile_unrepaired(model, batches))
    assert shifted["score_db"] == pytest.approx(plain["score_db"], abs=3)


def test_classes_count_by_agreement():
    model = Net(lambda m, x: m.fc(x).argmax(-1), fc=nn.Linear(64, 10))
    (x,) = draw((2000, 64))
    fast = compile_unrepaired(model, [(x,)], "int4-dynamic")
    agreement = float((model(x) == fast(x)).float().mean())
    assert get_row(fast)["agreement"] == pytest.approx(agreement)
    assert get_row(fast)["score_db"] == pytest.approx(-10 * math.log10(1 - agreement), abs=0.06)


@pytest.mark.parametrize("hides", [0, 1])
def test_padding_does_not_count(hides):
    def body(m, x, mask):
        shown = (mask != hides)[..., None]
        return m.fc(x + (x * shown).sum(1, keepdim=True))

    mask = ((torch.arange(12) < 7) != hides).long().expand(4, 12).contiguous()
    model, x = Net(body, fc=nn.Linear(32, 32)), torch.randn(4, 12, 32)
    # A loud channel that the layer ignores ruins the padded tokens.
    x[:, 7:, 0], model.fc.weight[:, 0] = 2000, 0
    fast = qopt.compile(model, (x, mask), "int8-dynamic")
    assert fast.report.to_dict()["repair"] is None
    assert sqnr_db(model(x, mask), fast(x, mask)) < 10
    shown = sqnr_db(model(x, mask)[:, :7], fast(x, mask)[:, :7])
    assert get_row(fast)["sqnr_db"] == pytest.approx(shown, abs=0.06)


def test_samples_come_from_all_over_the_data():
    samples = Samples(False)
    for index in range(300):
        samples.offer([np.full(50_000, index, np.float32)], [], 0)
    kept = [samples.get(i)[0][0][0] for i in range(len(samples))]
    assert kept == list(range(0, 300, 32))


def make_fragile(count=12, culprits=(2, 7, 8)):
    """A chain of convs. A few read a loud offset that they cancel, and each of those ruins it."""

    def body(m, x):
        for index, conv in enumerate(m.convs):
            offset = 3000 * x[:, :1, :1].tanh() if index in culprits else 0
            x = conv(x + offset).tanh()
        return x

    convs = nn.ModuleList(nn.Conv1d(16, 16, 2) for _ in range(count))
    for conv in convs:
        conv.weight.normal_(0, 0.2)
        conv.weight -= conv.weight.mean((1, 2), keepdim=True)
    return Net(body, convs=convs), [(torch.randn(4, 16, 40),) for _ in range(9)]


def test_a_repair_finds_several_culprits_and_its_config_gives_it_again(tmp_path):
    model, (x, *batches) = make_fragile()
    assert sqnr_db(model(*x), compile_unrepaired(model, batches)(*x)) < 3
    with warnings.catch_warnings(action="error", category=UserWarning):
        fast = qopt.compile(model, x, calibration=batches)
    assert_close_db(model(*x), fast(*x), 15)
    repair = fast.report.to_dict()["repair"]
    assert {row["name"] for row in repair["layers"]} == {"convs.2", "convs.7", "convs.8"}
    assert sum(row["macs_share"] for row in repair["layers"]) == pytest.approx(0.25, abs=0.02)
    assert "from int8-static to fp32, 3 ops" in str(fast.report)

    fast.save(tmp_path / "saved")
    qopt.load(tmp_path / "saved").report.save_config(tmp_path / "repaired.json")
    again = qopt.compile(model, x, tmp_path / "repaired.json", batches)
    assert again.report.to_dict()["repair"] is None
    assert torch.equal(again(*x), fast(*x))


def test_analyze_finds_each_of_several_culprits():
    model, batches = make_fragile()
    rows = qopt.analyze(model, batches[0], calibration=batches).to_dict()["layers"]
    tried = [row for row in rows if row["alone_db"] is not None]
    assert max(row["gain_db"] for row in tried) < 3
    assert {x["name"] for x in tried if x["alone_db"] < 15} == {"convs.2", "convs.7", "convs.8"}


def test_the_floor_can_be_set():
    model, batches = make_fragile(culprits=())
    assert qopt.compile(model, batches[0], calibration=batches).report.to_dict()["repair"] is None
    fast = qopt.compile(model, batches[0], calibration=batches, min_sqnr_db=40)
    assert get_row(fast)["score_db"] >= 40
    assert "int8-static" in column(fast, "precision").values()
    with pytest.raises(qopt.Error, match="min_sqnr_db must be a number"):
        qopt.compile(model, batches[0], calibration=batches, min_sqnr_db=math.nan)


@pytest.mark.parametrize(
    "options",
    [
        {"guard": False},
        {"recipe": qopt.Config("int8-static").set_module_name("convs.7", "int8-static")},
        {"recipe": qopt.Config({"activation": {"observer": "min_max"}})},
    ],
)
def test_what_the_user_forces_is_kept_with_a_warning(options):
    model, batches = make_fragile()
    with pytest.warns(UserWarning, match=r"'output0' scores .* the floor is 15") as caught:
        fast = qopt.compile(model, batches[0], calibration=batches, **options)
    assert caught[-1].filename == __file__
    assert column(fast, "precision")["convs.7"] == "int8-static"


def test_without_calibration_the_example_is_judged():
    model, (x, *_) = make_fragile()
    assert_close_db(model(*x), qopt.compile(model, x, "int8-dynamic")(*x), 15)


def test_state_is_judged_over_a_long_sequence():
    class Integrator(nn.Module):
        """Its layer's weight rounds to zero but for one channel, which the data never uses."""

        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(2, 4, bias=False)
            self.fc.weight.copy_(torch.tensor([1, 0.002]))
            self.register_buffer("total", torch.zeros(1, 4))

        def forward(self, x, y):
            return self.total.add_(self.fc(x)) + y

    model = Integrator().eval()
    batches = [(torch.tensor([[0, 1.0]]), torch.randn(1, 4)) for _ in range(600)]
    short, long = (
        qopt.compile(model, batches[0], "int8-weight-only", batches[:count]) for count in (8, 600)
    )
    assert short.report.to_dict()["repair"] is None
    expected, actual = (torch.cat([f(*x) for x in batches]) for f in (copy.deepcopy(model), long))
    assert_close_db(expected, actual, 15)


def test_an_exception_in_a_metric_reaches_the_caller():
    calls = []

    def metric(_):
        calls.append(1)
        return 1 / (3 - len(calls)) * (-1) ** (len(calls) + 1)

    with pytest.raises(ZeroDivisionError):
        qopt.tune(nn.Linear(8, 8), draw((4, 8)), "int8-dynamic", metric=metric, max_drop=0)


@pytest.mark.parametrize("has_origins", [True, False])
def test_qopt_compile_repairs(tmp_path, has_origins):
    model, (x, *batches) = make_fragile()
    source = tmp_path / "float.mlir"
    qopt.import_model(model, x).save(source)
    if not has_origins:
        run_tool("qopt-opt", source, "--qopt-lower-to-reference", "--strip-debuginfo", "-o", source)
    files = [tmp_path / f"{index}.npy" for index in range(len(batches))]
    for file, (batch,) in zip(files, batches, strict=True):
        np.save(file, batch.numpy())

    config = tmp_path / "repaired.json"
    first = run_tool("qopt-compile", source, *files, "--save-config", config, "-o", tmp_path / "a")
    assert "from int8-static to fp32, 3 ops" in first.stdout
    second = run_tool("qopt-compile", source, *files, "--recipe", config, "-o", tmp_path / "b")
    assert "Repaired" not in second.stdout
    results = [qopt.load(tmp_path / name)(*x) for name in "ab"]
    assert torch.equal(*results)
    assert_close_db(model(*x), results[0], 15)

    refused = run_tool("qopt-compile", source, "--recipe=int8-static", "-o", tmp_path, check=False)
    assert "needs .npy files to calibrate on" in refused.stderr


@pytest.mark.parametrize("command", ["compile", "tune"])
def test_the_command_takes_a_floor_and_saves_the_config(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model, batches = make_fragile(4, culprits=(1,))
    torch.export.save(torch.export.export(model, batches[0]), "model.pt2")
    torch.save(torch.cat([x for (x,) in batches]), "batches.pt")
    options = ["--calibration", "batches.pt", "--min-sqnr-db", "25", "--save-config", "c.json"]
    assert main([command, "model.pt2", *options, "-o", "saved"]) == 0
    assert "Repaired" in capsys.readouterr().out
    assert "none" in repr(qopt.Config.load("c.json"))
    assert_close_db(model(*batches[0]), qopt.load("saved")(*batches[0]), 25)
