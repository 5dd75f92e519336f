"""Times ONNX files in qopt, and in each form that ONNX Runtime has for them."""

import argparse
import logging
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from onnxruntime.transformers.optimizer import optimize_model

import qopt
from contenders import CalibrationReader, saturates
from metrics import median_ms, sqnr_db
from onnx_files import FILES, File, Runner, as_runner, open_session

# About how long each contender runs in one of its turns.
TURN_MS = 100


def list_ops(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            yield from list_ops(attribute.g)


def list_forms(file: File, folder: Path) -> Iterator[tuple[str, Path]]:
    """The file as it is, and quantized in each way that ONNX Runtime has."""
    yield "as it is", file.path
    source, options = folder / "source.onnx", {"per_channel": True, "reduce_range": saturates()}
    model = onnx.load(file.path)
    # Weights per channel need opset 13.
    if model.opset_import[0].version < 13:
        model = onnx.version_converter.convert_version(model, 13)
    onnx.save(model, source)
    quantization.quant_pre_process(source, source, skip_symbolic_shape=True)
    kinds = set(list_ops(model.graph))
    if "Conv" not in kinds:
        optimize_model(str(file.path), opt_level=0).save_model_to_file(str(source))
        yield "fused", source
    if "MatMulInteger" in kinds:
        return
    extra = {"DefaultTensorType": onnx.TensorProto.FLOAT, "EnableSubgraph": True}
    path, layers = folder / "dynamic.onnx", ["MatMul", "Gemm", "Attention", "LSTM"]
    quantization.quantize_dynamic(source, path, layers, extra_options=extra, **options)
    yield "dynamic int8", path
    if "Conv" in kinds:
        path, reader = folder / "static.onnx", CalibrationReader(file.calibration[:64])
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(source, path, reader, activation_type=unsigned, **options)
        yield "static int8", path


def measure_db(file: File, exact: Runner, run: Runner) -> float:
    expected, actual = (
        torch.from_numpy(np.concatenate([each(feed)[0].ravel() for feed in file.tests]))
        for each in (exact, run)
    )
    return sqnr_db(expected, actual)


def compare(name: str, file: File, forms: dict[str, Path], threads: int) -> None:
    peers = {key: partial(open_session(path, threads).run, None) for key, path in forms.items()}
    fast = qopt.compile(file.path, file.tests[0], file.recipe, file.calibration, threads=threads)
    runs: dict[str, Runner] = {"qopt": as_runner(fast), **peers}
    calls = {key: partial(run, file.tests[0]) for key, run in runs.items()}
    times = median_ms(calls, 10, max(round(TURN_MS / median_ms(calls, 1, 2)["qopt"]), 2))
    print(f"\n{name}, {threads} thread(s)")
    for key, run in runs.items():
        print(f"  {key:14}{times[key]:9.3f} ms{measure_db(file, peers['as it is'], run):8.1f} dB")
    print(f"  fastest form / qopt: {min(map(times.__getitem__, peers)) / times['qopt']:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", nargs="+", choices=FILES, default=list(FILES))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in arguments.files:
        with tempfile.TemporaryDirectory() as folder:
            file = FILES[name]()
            forms = dict(list_forms(file, Path(folder)))
            for threads in arguments.threads:
                compare(name, file, forms, threads)


if __name__ == "__main__":
    main()
