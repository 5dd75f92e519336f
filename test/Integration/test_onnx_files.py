"""ONNX files that people ship, against ONNX Runtime."""

from functools import cache, partial

import numpy as np
import pytest
import torch

import qopt
import zoo
from onnx_files import FILES, TEST_LINES, as_runner, listen, open_session, read_text
from onnx_graphs import find_db

load = cache(lambda name: FILES[name]())


def quantize(name):
    file = load(name)
    fast = qopt.compile(file.path, file.tests[0], file.recipe, file.calibration)
    rows = fast.report.to_dict()["ops"]
    assert any(row["precision"].startswith("int8") for row in rows)
    return file, as_runner(fast), partial(open_session(file.path).run, None)


@pytest.mark.parametrize("name", [name for name in FILES if "quantized" not in name])
def test_float(name):
    file = load(name)
    run, session = (
        as_runner(qopt.compile(file.path, file.tests[0], "fp32")),
        open_session(file.path),
    )
    for feed in file.tests:
        assert find_db(session.run(None, feed), run(feed)) > 80


def test_a_quantized_file_keeps_its_rounding():
    file, run, theirs = quantize("MiniLM, quantized")
    exact = open_session(load("MiniLM").path)
    for feed in file.tests:
        # A number that rounds the other way changes all that follow.
        assert find_db(theirs(feed), run(feed)) > find_db(exact.run(None, feed), theirs(feed))


def test_minilm_is_as_good_as_from_pytorch():
    file, run, exact = quantize("MiniLM")
    feed = file.tests[0]
    tensors = {name: torch.from_numpy(x) for name, x in feed.items()}
    direct = qopt.compile(zoo.load(zoo.MINILM), tensors, file.recipe)(**tensors)[0].numpy()
    assert find_db(exact(feed), run(feed)) > find_db(exact(feed), [direct]) - 1


def test_text_is_found_in_int8():
    file, run, exact = quantize("OCR detection")
    for feed in file.tests:
        wanted, got = (each(feed)[0] > 0.3 for each in (exact, run))
        assert (wanted & got).sum() > 0.95 * (wanted | got).sum() > 0


def test_text_is_read_in_int8():
    file, run, exact = quantize("OCR recognition")
    for line, feed in zip(TEST_LINES, file.tests, strict=False):
        assert [read_text(file.path, each(feed)[0][0]) for each in (exact, run)] == [line, line]


@pytest.mark.parametrize("name", [name for name in FILES if "Silero" in name])
def test_speech_is_heard_in_int8(name):
    _, run, exact = quantize(name)
    wanted, got = (
        np.concatenate([chances for _, chances in listen(each, TEST_LINES, "sequence" in name)])
        for each in (exact, run)
    )
    assert 0.3 < (wanted > 0.5).mean() < 0.8
    # Silero itself starts speech at 0.5, and ends it below 0.35.
    assert (got[wanted > 0.6] > 0.5).all()
    assert (got[wanted < 0.4] < 0.5).all()


def test_both_of_sileros_rates_run():
    file = load("Silero")
    run = as_runner(qopt.compile(file.path, file.tests[0], "fp32"))
    feed = file.tests[0] | {"input": file.tests[0]["input"][:, ::2], "sr": np.array(8000)}
    assert find_db(open_session(file.path).run(None, feed), run(feed)) > 80
