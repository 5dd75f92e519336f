"""`qopt.analyze`, its page, and `qopt.tune`."""

import html
import json
import os
import re
import subprocess
from html.parser import HTMLParser

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qopt
from harness import Net, column, draw
from metrics import sqnr_db
from qopt.cli.commands import main

pytestmark = pytest.mark.usefixtures("one_thread")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(31, 48), nn.Linear(48, 32)

    def forward(self, x):
        return x + self.down(self.up(F.layer_norm(x[..., 1:], [31])).relu())


def make_stream():
    """One channel is so large that any one quantized add flattens the others."""
    blocks = nn.Sequential(*(Block() for _ in range(3)))
    model = Net(
        lambda m, x: m.head(F.layer_norm(m.blocks(x)[..., 1:], [31])),
        blocks=blocks,
        head=nn.Linear(31, 9),
    )
    return model, [torch.randn(16, 32).index_fill(1, torch.tensor([0]), 900) for _ in range(12)]


def measure(model, fast, batches):
    return sqnr_db(*(torch.cat([run(x) for x in batches]) for run in (model, fast)))


def test_it_names_a_class_of_ops_where_no_one_layer_helps():
    model, batches = make_stream()
    analysis = qopt.analyze(
        model, batches[0], calibration=batches[:8], data=batches[8:], guard=False
    )
    found = analysis.to_dict()
    assert found["classes"][0]["name"] == "add"
    assert found["classes"][0]["gain_db"] > 20 > max(row["gain_db"] or 0 for row in found["layers"])
    assert {row["name"] for row in found["blocks"]} == {"blocks.0", "blocks.1", "blocks.2", "head"}
    assert f"{found['classes'][0]['gain_db']}  add" in str(analysis)

    without = qopt.Config("int8-static").set_object_type(torch.add, None)
    fast = qopt.compile(model, batches[0], without, batches[:8], guard=False)
    assert found["sqnr_db"] + found["classes"][0]["gain_db"] == pytest.approx(
        measure(model, fast, batches[8:]), abs=0.2
    )


@pytest.mark.parametrize("masked", [0, 5])
def test_what_softmax_ignores_does_not_count_in_the_scores_of_tokens(masked):
    table, head = nn.Embedding(300, 32), nn.Linear(32, 300)
    head.bias.data -= 100
    mask = torch.zeros(300).index_fill(0, torch.arange(masked), -torch.inf)
    model = Net(lambda m, x: m.head(m.table(x)) + mask, table=table, head=head)
    ids, config = torch.arange(40), qopt.Config().set_module_name("head", "int4-dynamic")
    fast = qopt.compile(model, (ids,), config, refine=False)
    exact, rounded = (run(ids)[:, masked:] for run in (model, fast))
    centred = sqnr_db(*(x - x.mean(-1, keepdim=True) for x in (exact, rounded)))

    found = qopt.analyze(model, (ids,), config, refine=False).to_dict()
    assert found["sqnr_db"] == pytest.approx(centred, abs=0.1)
    assert centred < sqnr_db(exact, rounded) - 30


def test_the_figures_of_a_layer():
    model, batches = (
        nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 16), nn.Linear(16, 4)),
        draw(*[(64, 8)] * 4),
    )
    narrow = {"activation": {"observer": "fixed", "limits": [0, 0.5]}}
    config = qopt.Config("int8-static").set_module_name("0", narrow)
    found = qopt.analyze(model, batches[0], config, batches, refine=False).to_dict()
    first, relu, second, last = found["layers"]
    hidden = model[:2](torch.cat(batches))

    assert max(found["layers"], key=lambda row: row["gain_db"] or 0) is first
    assert first["range"] == pytest.approx([0, 0.5])
    assert first["clipped"] == pytest.approx(float((hidden > 0.501).float().mean()), abs=0.001)
    assert first["local_db"] == pytest.approx(sqnr_db(hidden, hidden.clamp_max(0.5)), abs=0.1)
    assert first["histogram"]["counts"] == pytest.approx(
        hidden.histc(64, 0, hidden.max()).tolist(), abs=1
    )
    assert (relu["local_db"], second["inputs"]) == (None, ["1"])
    assert last["local_db"] > 35 > last["accumulated_db"] == found["sqnr_db"]
    assert all(row["ms"] >= 0 for row in found["layers"])


def test_a_dynamic_recipe_needs_only_the_example():
    model = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 64), nn.Linear(64, 8))
    program = torch.export.export(
        model, draw((4, 64)), dynamic_shapes=({0: torch.export.Dim("rows")},)
    )
    found = qopt.analyze(
        program, recipe=qopt.Config("int8-dynamic").set_module_name("1", "int4-dynamic")
    ).to_dict()
    assert max(found["layers"], key=lambda row: row["gain_db"])["name"] == "1"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= set(dict(attributes))

    def handle_data(self, data):
        self.texts.append(data)


def test_a_browser_shows_names_as_text(tmp_path):
    name = """</th></svg><b title="x">bold & 'ünï'</b><script>document = 1</script>"""
    model, batches = nn.Sequential(nn.Linear(8, 8)), draw(*[(4, 8)] * 4)
    model.add_module("last", nn.Linear(8, 2))
    analysis = qopt.analyze(model, batches[0], calibration=batches, guard=False)
    renamed = json.dumps(analysis.to_dict()).replace('"last"', json.dumps(name))
    qopt.Analysis(json.loads(renamed)).save(tmp_path / "page.html")

    options = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        f"--user-data-dir={tmp_path}",
    ]
    command = ["chromium", *options, "--dump-dom", (tmp_path / "page.html").as_uri()]
    environment = os.environ | {"LD_PRELOAD": ""}  # Chromium does not run with a sanitizer's.
    page = Page(subprocess.check_output(command, env=environment, text=True, timeout=120))
    # In the charts of blocks and of layers, in the graph, and above its histogram.
    assert page.texts.count(name) == 4
    assert (page.tags.count("figure"), page.tags.count("circle")) == (2, 2)
    assert not {"b", "script", "link", "img"} & set(page.tags)
    assert not {"src", "href"} & page.attributes


def test_the_page_has_each_reason_whole(tmp_path):
    model, batches = make_stream()
    analysis = qopt.analyze(model, batches[0], calibration=batches)
    analysis.save(tmp_path / "page.html")
    reasons = {row["reason"] for row in analysis.to_dict()["layers"]} - {None}
    listed = re.findall("<li [^>]*>(.*?)</li>", (tmp_path / "page.html").read_text())
    assert reasons
    assert sorted(map(html.unescape, listed)) == sorted(reasons)


def test_the_page_calls_an_exact_result_so(tmp_path):
    model = nn.Sequential(nn.ReLU(), nn.Linear(8, 8))
    qopt.analyze(model, draw((4, 8)), "int8-dynamic").save(tmp_path / "page.html")
    # The local and the accumulated SQNR of the ReLU.
    assert Page((tmp_path / "page.html").read_text()).texts.count("exact") == 2


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model, batches = make_stream()
    torch.export.save(torch.export.export(model, (batches[0],)), "model.pt2")
    torch.save(torch.stack(batches), "batches.pt")
    arguments = ["model.pt2", "--calibration", "batches.pt", "--no-guard"]
    assert main(["analyze", *arguments, "-o", "a.json", "-o", "a.html"]) == 0
    assert json.loads((tmp_path / "a.json").read_text())["classes"][0]["name"] == "add"
    assert "blocks.0.up" in (tmp_path / "a.html").read_text()
    assert "gain dB" in capsys.readouterr().out
    assert main(["analyze", *arguments, "-o", "a.pdf"]) == 1
    assert "end it in .json or .html" in capsys.readouterr().err


def test_tuning_repairs_a_model_and_its_config_gives_it_again(tmp_path):
    model, batches = make_stream()
    fast, config = qopt.tune(
        model, batches[0], calibration=batches[:8], min_sqnr_db=25, guard=False
    )
    assert measure(model, fast, batches[8:]) > 25
    precisions = {
        (op["kind"], op["precision"])
        for op in fast.report.to_dict()["ops"]
        if op["kind"] in ("add", "linear")
    }
    assert precisions == {("add", "fp32"), ("linear", "int8-static")}

    config.save(tmp_path / "tuned.json")
    again = qopt.compile(model, batches[0], tmp_path / "tuned.json", batches[:8], guard=False)
    assert torch.equal(again(batches[-1]), fast(batches[-1]))


def test_tuning_to_a_metric_holds_back_only_the_layer_that_harms_it():
    class Branches(nn.ModuleList):
        def forward(self, x):
            return torch.stack([branch(x) for branch in self])

    model, (x,) = Branches(nn.Linear(64, 16) for _ in range(5)), draw((8, 64))
    fast, _ = qopt.tune(
        model, x, "int4-dynamic", metric=lambda m: -(m(x) - model(x))[3].abs().mean(), max_drop=0.01
    )
    assert [column(fast, "precision")[str(i)] for i in range(5)] == ["int4-dynamic"] * 3 + [
        "int8-dynamic",
        "int4-dynamic",
    ]


def test_a_budget_that_the_recipe_keeps_changes_nothing():
    _, config = qopt.tune(nn.Linear(8, 8), draw((4, 8)), "int8-dynamic", min_sqnr_db=20)
    assert repr(config) == repr(qopt.Config("int8-dynamic"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_sqnr_db": 300}, "the budget cannot be met: even float does not keep 300"),
        ({}, "give one budget"),
        ({"min_sqnr_db": 20, "max_drop": 1}, "give one budget"),
        ({"min_sqnr_db": "high"}, "must be a number"),
        ({"metric": lambda _: None, "max_drop": 1}, "the metric's result must be a number"),
        ({"min_sqnr_db": 20, "data": []}, "data is empty"),
        ({"min_sqnr_db": 20, "recipe": "fp32"}, "quantizes nothing"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(qopt.Error, match=message):
        qopt.tune(nn.Linear(8, 8), draw((4, 8)), **{"recipe": "int8-dynamic"} | options)
