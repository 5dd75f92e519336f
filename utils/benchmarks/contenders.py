"""qopt and its peers, each set up as its own documentation advises."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from executorch.exir import to_edge_transform_and_lower
from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
from executorch.runtime import Runtime
from onnxruntime import quantization
from onnxruntime.transformers.optimizer import optimize_model
from torch.export import ExportedProgram
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import qopt
from onnx_files import open_session

Inputs = tuple[torch.Tensor, ...]
Model = Callable[..., Any]


@dataclass
class Saved:
    path: Path
    # Takes the number of threads.
    load: Callable[[int], Model]
    compile_seconds: float

    @property
    def megabytes(self) -> float:
        return count_bytes(self.path) / 1e6


def count_bytes(path: Path) -> int:
    """The size of a saved model, which is a file or a folder."""
    files = path.iterdir() if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files)


def saturates() -> bool:
    """Without VNNI the peers' sums of bytes do, unless their weights have 7 bits."""
    return "vnni" not in Path("/proc/cpuinfo").read_text()


# Each takes calibration data for a static recipe, and none for a dynamic one.


def save_qopt(program: ExportedProgram, calibration: Sequence[Inputs], folder: Path) -> Saved:
    recipe, path = "int8-static" if calibration else "int8-dynamic", folder / "qopt"
    qopt.compile(program, None, recipe, calibration).save(path, "native")
    start = time.perf_counter()
    qopt.compile(program, None, recipe, calibration[:1])
    return Saved(path, lambda threads: qopt.load(path, threads), time.perf_counter() - start)


def _lower_to_executorch(program: ExportedProgram, folder: Path) -> Saved:
    path, start = folder / "model.pte", time.perf_counter()
    lowered = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    path.write_bytes(lowered.to_executorch().buffer)

    def load(threads: int) -> Model:
        _unsafe_reset_threadpool(threads)
        method = Runtime.get().load_program(path).load_method("forward")
        return lambda *inputs: method.execute(inputs)[0]

    return Saved(path, load, time.perf_counter() - start)


def save_executorch(program: ExportedProgram, calibration: Sequence[Inputs], folder: Path) -> Saved:
    config = xnnpack_quantizer.get_symmetric_quantization_config(
        is_per_channel=True, is_dynamic=not calibration
    )
    module, example = program.module(), program.example_inputs[0]
    start = time.perf_counter()
    prepared = prepare_pt2e(module, xnnpack_quantizer.XNNPACKQuantizer().set_global(config))
    seconds = time.perf_counter() - start
    for inputs in calibration or [example]:
        prepared(*inputs)
    start = time.perf_counter()
    quantized = convert_pt2e(prepared)
    seconds += time.perf_counter() - start
    saved = _lower_to_executorch(torch.export.export(quantized, example), folder)
    saved.compile_seconds += seconds
    return saved


class CalibrationReader:
    """The form in which ONNX Runtime takes its data."""

    def __init__(self, feeds: Iterable[dict[str, Any]]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> dict[str, Any] | None:
        return next(self._feeds, None)


def open_onnx(path: Path, names: Sequence[str], seconds: float = 0) -> Saved:
    """The file's inputs beyond `names` get zeros in the shape of the first."""

    def load(threads: int) -> Model:
        session = open_session(path, threads)
        others = [given.name for given in session.get_inputs()[len(names) :]]

        def run(*inputs: torch.Tensor) -> torch.Tensor:
            feed = {name: x.numpy() for name, x in zip(names, inputs, strict=True)}
            feed |= {name: np.zeros_like(feed[names[0]]) for name in others}
            return torch.from_numpy(session.run(None, feed)[0])

        return run

    return Saved(path, load, seconds)


def save_onnxruntime(
    program: ExportedProgram, calibration: Sequence[Inputs], folder: Path, fuses: bool = False
) -> Saved:
    """With `fuses`, its optimizer for transformers runs first."""
    names = program.graph_signature.user_inputs
    source, start = folder / "float.onnx", time.perf_counter()
    path = folder / ("fused.onnx" if fuses else "model.onnx")

    feeds = ({n: x.numpy() for n, x in zip(names, xs, strict=True)} for xs in calibration)
    logging.disable(logging.WARNING)
    torch.onnx.export(program, f=source, external_data=False, verbose=False)
    quantization.quant_pre_process(source, source, skip_symbolic_shape=True)
    if fuses:
        optimize_model(str(source), opt_level=0).save_model_to_file(str(source))
    options = {"per_channel": True, "reduce_range": saturates()}
    if calibration:
        unsigned = quantization.QuantType.QUInt8
        reader = CalibrationReader(feeds)
        quantization.quantize_static(source, path, reader, activation_type=unsigned, **options)
    else:
        # The fused ops have no types that it can infer.
        extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        layers = ["MatMul", "Gemm", "Attention"]
        quantization.quantize_dynamic(source, path, layers, extra_options=extra, **options)
    return open_onnx(path, names, time.perf_counter() - start)


def save_openvino(program: ExportedProgram, calibration: Sequence[Inputs], folder: Path) -> Saved:
    # Without these, importing them reports to Intel.
    os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1")
    import nncf
    import openvino

    nncf.disable_logging()
    path, start = folder / f"openvino{len(calibration)}" / "model.xml", time.perf_counter()
    model = openvino.convert_model(program)
    if calibration:
        attends = {"Softmax", "ScaledDotProductAttention"} & {
            op.get_type_name() for op in model.get_ops()
        }
        overflow = nncf.OverflowFix.ENABLE if saturates() else nncf.OverflowFix.DISABLE
        model = nncf.quantize(
            model,
            nncf.Dataset(calibration, lambda inputs: [x.numpy() for x in inputs]),
            subset_size=len(calibration),
            model_type=nncf.ModelType.TRANSFORMER if attends else None,
            advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=overflow),
        )
    else:
        model = nncf.compress_weights(model)
    openvino.save_model(model, path, compress_to_fp16=False)

    def load(threads: int) -> Model:
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
        }
        request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
        return lambda *inputs: torch.from_numpy(request.infer([x.numpy() for x in inputs])[0])

    return Saved(path.parent, load, time.perf_counter() - start)


CONTENDERS = {
    "qopt": save_qopt,
    "ExecuTorch": save_executorch,
    "ONNX Runtime": save_onnxruntime,
    "OpenVINO": save_openvino,
}
