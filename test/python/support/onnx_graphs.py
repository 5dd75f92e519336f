"""Writes small ONNX files, and holds qopt to ONNX Runtime on them."""

import numpy as np
import onnx
import torch

import qopt
from metrics import sqnr_db
from onnx_files import as_runner, open_session

_random = np.random.default_rng(0)


def floats(*shape):
    return _random.standard_normal(shape, np.float32)


def parse(text, opset=21, **weights):
    """`text` is a graph in ONNX's syntax, from its inputs on."""
    imports = f'"": {opset}, "com.microsoft": 1, "local": 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> main {text}")
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def save(folder, text, opset=21, **weights):
    onnx.save(parse(text, opset, **weights), folder / "model.onnx")
    return folder / "model.onnx"


def find_db(expected, actual):
    """Of the worst output. Integers must be equal."""
    worst = np.inf
    for want, got in zip(expected, actual, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f":
            worst = min(worst, sqnr_db(torch.tensor(want), torch.tensor(got)))
        else:
            np.testing.assert_array_equal(got, want)
    return worst


def check(path, *batches, floor=100, recipe="fp32"):
    """Compiles for the first of `batches`, which have the inputs in order, and runs all."""
    session = open_session(path)
    names = [given.name for given in session.get_inputs()]
    feeds = [dict(zip(names, map(np.asarray, batch), strict=True)) for batch in batches]
    fast = qopt.compile(path, feeds[0], recipe, feeds, threads=1)
    for feed in feeds:
        assert find_db(session.run(None, feed), as_runner(fast)(feed)) > floor
    return fast


def list_kinds(fast, precision=""):
    rows = fast.report.to_dict()["ops"]
    return [row["kind"] for row in rows if row["precision"].startswith(precision)]
