"""The models that qopt is measured on. ResNet-18's weights come from Hugging Face."""

import subprocess
import sys

import pytest
import torch
from PIL import Image
from skimage import data
from torchvision import models

import qopt
from harness import FLOAT_DB, ROOT, Stages, assert_close_db
from metrics import sqnr_db
from samples import load_samples
from vision import load_folder, load_resnet, make_untrained, open_photo

pytestmark = pytest.mark.usefixtures("one_thread")

DEMO = ROOT / "utils/examples/demo.py"


@pytest.fixture(scope="module")
def photos():
    calibration, tests = load_samples()
    return [(x,) for x in calibration], list(tests.values())


def assert_one_int8_delegate(report, convs):
    assert report["delegates"] == 1
    assert {(op["precision"], op["delegate"]) for op in report["ops"]} == {("int8-static", 0)}
    kinds = [op["kind"] for op in report["ops"]]
    assert (kinds.count("conv"), kinds.count("linear")) == (convs, 1)


def test_resnet18(photos):
    calibration, tests = photos
    model = load_resnet(18)
    fast = qopt.compile(model, calibration[0], calibration=calibration)
    assert_one_int8_delegate(fast.report.to_dict(), convs=20)
    assert_close_db(torch.cat([model(x) for x in tests]), torch.cat([fast(x) for x in tests]), 28)
    assert fast.nbytes < 0.26 * sum(p.nbytes for p in model.parameters())


def test_resnet18s_reference_graph(photos):
    calibration, tests = photos
    model = load_resnet(18)
    assert_close_db(model(tests[0]), Stages(model, calibration).reference(tests[0]), 28)


@pytest.mark.filterwarnings("ignore:the quantized model is far")
def test_mobilenet_v2(photos):
    calibration, tests = photos
    model = make_untrained(models.mobilenet_v2, [x for (x,) in calibration])
    x = tests[0]
    # Random weights amplify any error, so the floors are far below a trained model's.
    assert_close_db(model(x), qopt.compile(model, (x,), "fp32")(x), FLOAT_DB - 20)
    fast = qopt.compile(model, (x,), calibration=calibration, guard=False)
    assert_one_int8_delegate(fast.report.to_dict(), convs=52)
    assert_close_db(model(x), fast(x), 10)
    repaired = qopt.compile(model, (x,), calibration=calibration)
    assert_close_db(model(x), repaired(x), 15)


@pytest.mark.parametrize("make", [models.mobilenet_v3_small, models.efficientnet_b0])
def test_networks_with_squeeze_and_excitation(photos, make):
    """G10, G11"""
    calibration, (x, *_) = photos
    model = make_untrained(make, [x for (x,) in calibration])
    program = torch.export.export(model, (x,))
    assert_close_db(model(x), qopt.compile(program, recipe="fp32")(x), FLOAT_DB - 20)

    stages = Stages(program, calibration)
    rows = stages.report["ops"]
    assert {op["delegate"] for op in rows} == {0}
    assert {op["precision"][:4] for op in rows if op["kind"] in ("conv", "linear")} == {"int8"}
    # Random weights amplify any error, so XNNPACK is held to what rounding alone costs.
    (reference,), (delegated,) = stages.reference(x), stages.delegated(x)
    assert sqnr_db(model(x), delegated) > max(sqnr_db(model(x), reference) - 3, 3)


def test_demo():
    output = subprocess.run([sys.executable, DEMO], capture_output=True, text=True, check=True)
    for expected in ("1 delegate", "Photo    cat: Egyptian cat", "Size", "Latency", "SQNR"):
        assert expected in output.stdout


def test_photos_as_people_store_them(tmp_path, capsys):
    cat = Image.fromarray(data.cat())
    (tmp_path / "holiday").mkdir()
    cat.save(tmp_path / "holiday/plain.PNG")
    cat.convert("RGBA").save(tmp_path / "alpha.png")
    turned = Image.Exif()
    turned[0x0112] = 6
    cat.rotate(90, expand=True).save(tmp_path / "turned.png", exif=turned)
    (tmp_path / "notes.txt").write_text("not a photo")
    (tmp_path / ".DS_Store").write_text("")

    loaded = load_folder(tmp_path)
    assert list(loaded) == ["alpha.png", "holiday/plain.PNG", "turned.png"]
    assert all(torch.equal(x, loaded["alpha.png"]) for x in loaded.values())
    assert "Skipping notes.txt" in capsys.readouterr().err

    Image.new("I;16", (4, 4), 100 * 256).save(tmp_path / "deep.png")
    assert open_photo(tmp_path / "deep.png").getpixel((0, 0)) == (100, 100, 100)


def test_swin():
    model, x = models.swin_t().eval(), torch.randn(1, 3, 224, 224)
    assert_close_db(model(x), qopt.compile(model, (x,), "int8-dynamic")(x), 25)
