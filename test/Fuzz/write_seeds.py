"""Writes the inputs that each fuzzer starts from, into a folder of its name."""

import contextlib
import io
import re
import struct
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx.backend.test.loader import load_model_tests
from torch import nn

import qopt
from harness import ROOT, draw, function
from op_cases import FLOAT, INT8
from random_checks import UnfitError, prepare
from random_models import RECIPES, generate

HEADER_BYTES, MAX_BYTES = 64, 12_000


def list_configs():
    for page in sorted((ROOT / "docs").glob("*.md")):
        for block in re.findall(r"^```yaml\n(.*?)^```$", page.read_text(), re.M | re.S):
            yield block.encode()
    yield b'{"global": "int4-dynamic", "module_name_regex": [["(?i)[a-z]+\\\\.\\\\d{1,2}", null]]}'
    yield b"qconfigs: {a: &a {weight: {type: i4}}, b: {<<: *a}}\nmodule_name: {fc: b}"


def list_arrays():
    for dtype in ("<f4", ">f8", "<f2", "?", "i1", ">i2", "<i4", "<i8"):
        for shape, order, version in [((), "C", 1), ((2, 3, 1), "F", 2), ((0, 4), "C", 3)]:
            file = io.BytesIO()
            np.lib.format.write_array(file, np.ones(shape, dtype, order), (version, 0))
            yield file.getvalue()


def list_statistics(folder):
    for observer in ("min_max", "moving_average"):
        recipe = {"global": {"activation": {"observer": observer}}}
        prepared = qopt.prepare(nn.Sequential(nn.Linear(2, 2), nn.ReLU()), draw((1, 2)), recipe)
        prepared.calibrate([draw((1, 2))]).statistics.save(folder / "statistics.json")
        yield (folder / "statistics.json").read_bytes()


def list_models():
    """Each op that XNNPACK runs, and random graphs with dynamic sizes."""
    for name, make in (INT8 | FLOAT).items():
        model, shapes = make()
        recipes = RECIPES if name in ("conv", "linear", "conv_transposed") else []
        for recipe in ["int8-static", *recipes]:
            yield qopt.compile(model, draw(*shapes), recipe, calibration=[draw(*shapes)])
    for shape, weight in [((1, 2, 9), (3, 2, 2)), ((1, 2, 5, 6), (2, 1, 3, 2))]:
        conv = getattr(torch, f"conv{len(shape) - 2}d")
        model = function(partial(conv, padding=1, groups=shape[1] // weight[1]))
        yield qopt.compile(model, draw(shape, weight), "fp32")
    for case in map(generate, range(150)):
        if any(given.dynamic for given in case.inputs) or "attention" in str(case.steps):
            with contextlib.suppress(UnfitError, qopt.Error):
                batch = tuple(given.draw() for given in case.inputs)
                yield qopt.convert(prepare(case, batch).calibrate([batch]))


def list_onnx_files():
    """ONNX's tests of each op, and each again with constants and dynamic sizes."""
    for case in load_model_tests(kind="node"):
        yield case.model.SerializeToString()
        graph = case.model.graph
        for port, given in zip(graph.input[1:], case.data_sets[0][0][1:], strict=False):
            if isinstance(given, np.ndarray):
                graph.initializer.append(onnx.numpy_helper.from_array(given, port.name))
        for dim in graph.input[0].type.tensor_type.shape.dim[::2] if graph.input else []:
            dim.dim_param = f"size{dim.dim_value}"
        yield case.model.SerializeToString()


def read_saved(folder):
    """The plan, and the input of the fuzzer for weights if the model has no kernels."""
    file = (folder / "plan.bin").read_bytes()
    level, plan_bytes = struct.unpack_from("<IQ", file, 12)
    file = file[: HEADER_BYTES + plan_bytes]
    return file[HEADER_BYTES:], b"" if level else file + (folder / "weights.bin").read_bytes()


@torch.no_grad()
def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        folder, saved = Path(name), [read_saved(ROOT / "test/Pipeline/Inputs/saved-v1/model")]
        for model in list_models():
            model.save(folder / "saved")
            saved.append(read_saved(folder / "saved"))
        seeds = dict(zip(["plans", "weights"], zip(*saved, strict=True), strict=True))
        seeds |= {"configs": list_configs(), "npy": list_arrays()}
        seeds["onnx"] = list_onnx_files()
        seeds["statistics"] = list(list_statistics(folder))
    for fuzzer, inputs in seeds.items():
        corpus = Path(sys.argv[1]) / fuzzer
        corpus.mkdir(parents=True, exist_ok=True)
        for number, data in enumerate(x for x in inputs if 0 < len(x) <= MAX_BYTES):
            (corpus / f"seed-{number}").write_bytes(data)


if __name__ == "__main__":
    main()
