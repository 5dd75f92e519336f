"""Several methods that share weights and state."""

import pytest
import torch
from torch import nn
from torch.export import Dim

import qopt
from harness import FLOAT_DB, assert_close_db, column


class Memory(nn.Module):
    """One method writes a buffer and assigns an attribute, and another reads both."""

    def __init__(self):
        super().__init__()
        self.shared, self.head = nn.Linear(128, 128), nn.Linear(128, 16)
        self.total, self.last = nn.Buffer(torch.zeros(128)), torch.zeros(128)
        self.eval()

    def remember(self, rows):
        self.total += self.shared(rows).mean(0)
        self.last = rows[-1] * 2

    def recall(self, query, scale=1):
        return self.head(self.shared(query) + self.total + self.last) * scale

    def forward(self, x):
        return self.shared(x)


def draw_rows(count=5):
    return (torch.randn(count, 128),)


def make_entries(calibrates=False):
    def data(count):
        return [draw_rows(count) for _ in range(6)] if calibrates else None

    return {
        "remember": qopt.Entry(draw_rows(), data(7), ({0: Dim("rows", max=64)},)),
        "recall": qopt.Entry(draw_rows(2), data(2)),
        "forward": qopt.Entry(draw_rows(3), data(4), ({0: Dim("rows", max=8)},)),
    }


def converse(model, seed=0):
    torch.manual_seed(seed)
    assert model.remember(*draw_rows(30)) is None
    first = model.recall(*draw_rows(2))
    model.remember(rows=draw_rows(2)[0])
    return first, model.recall(*draw_rows(2)), model(*draw_rows(8))


@pytest.mark.parametrize(
    ("recipe", "floor"),
    [("fp32", FLOAT_DB), ("int8-dynamic", 33), ("int8-static", 25), ("int4-dynamic", 15)],
)
def test_entries_share_state(recipe, floor, tmp_path):
    model = Memory()
    fast = qopt.compile(model, make_entries(calibrates=True), recipe)
    assert not model.total.any()
    assert not model.last.any()
    fast.save(tmp_path)
    wanted = converse(model)
    for compiled in (fast, qopt.load(tmp_path), fast.with_new_state()):
        assert compiled.entries == ["remember", "recall", "forward"]
        assert_close_db(wanted, converse(compiled), floor)
    fast.reset()
    assert_close_db(wanted, converse(fast), floor)


@pytest.mark.parametrize(("recipe", "share"), [("fp32", 1.15), ("int8-static", 0.45)])
def test_weights_are_stored_once(recipe, share):
    model = Memory()
    fast = qopt.compile(model, make_entries(calibrates=True), recipe)
    assert fast.nbytes < share * sum(p.nbytes for p in model.parameters())


def test_each_entry_has_its_own_sizes():
    fast = qopt.compile(Memory(), make_entries(), "fp32")
    fast.remember(*draw_rows(9))
    with pytest.raises(qopt.Error, match="8"):
        fast(*draw_rows(9))
    assert "head" in {row["name"] for row in fast.profile(("recall", draw_rows(2)), 1)}


def test_calibration_by_calls_and_in_order():
    model = Memory()
    prepared = qopt.prepare(model, make_entries())
    for seed in range(3):
        converse(prepared, seed)
    prepared.calibrate([("remember", draw_rows()), ("recall", draw_rows(2))])
    fast = qopt.convert(prepared)
    assert column(fast, "precision")["head"].startswith("int8")
    assert_close_db(converse(model), converse(fast), 25)
    with pytest.raises(qopt.Error, match="a batch must name its entry"):
        prepared.calibrate([draw_rows()])


def test_a_child_is_an_entry():
    model, x = Memory(), torch.randn(2, 128)
    fast = qopt.compile(model, {"head": qopt.Entry({"input": x})}, "fp32")
    assert_close_db(model.head(x), fast.head(input=x), FLOAT_DB)


def test_analysis_covers_each_entry():
    rows = qopt.analyze(Memory(), make_entries(), "int8-dynamic").to_dict()["layers"]
    measured = [row for row in rows if row["kind"] == "linear"]
    assert len(measured) == 4
    assert all(30 < row["local_db"] < 60 for row in measured)


def test_a_fault_is_traced_to_its_entry(gelu_for_silu):
    model = Memory()
    model.gate = nn.SiLU()
    with pytest.raises(qopt.Error, match=r"of 'gate' differs.*aten.silu"):
        qopt.compile(model, make_entries() | {"gate": qopt.Entry(draw_rows())}, "fp32")


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"forget": qopt.Entry(draw_rows())}, "no method 'forget'"),
        ({"recall": qopt.Entry(draw_rows()), "forward": draw_rows()}, "a qopt.Entry for the name"),
        (qopt.Entry(draw_rows()), "a qopt.Entry for the name"),
        ({"reset": qopt.Entry(draw_rows())}, "has its own 'reset'"),
    ],
)
def test_bad_entries(entries, message):
    model = Memory()
    model.reset = nn.Identity()
    with pytest.raises(qopt.Error, match=message):
        qopt.compile(model, entries, "fp32")
