"""Measures qopt beside ExecuTorch and float PyTorch, in one run."""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer.xnnpack_quantizer import (
    XNNPACKQuantizer,
    get_symmetric_quantization_config,
)
from executorch.exir import to_edge_transform_and_lower
from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
from executorch.runtime import Runtime
from torch.export import ExportedProgram
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchvision.models import mobilenet_v2

import qopt
from measure import median_ms, sqnr_db
from vision import load_folder, load_resnet18, make_untrained, split_evenly

Model = Callable[[torch.Tensor], torch.Tensor]


def compile_executorch(program: ExportedProgram, calibration: Sequence[torch.Tensor]) -> Model:
    config = get_symmetric_quantization_config(is_per_channel=True)
    prepared = prepare_pt2e(program.module(), XNNPACKQuantizer().set_global(config))
    for x in calibration:
        prepared(x)
    quantized = torch.export.export(convert_pt2e(prepared), (calibration[0],))
    lowered = to_edge_transform_and_lower(quantized, partitioner=[XnnpackPartitioner()])
    method = Runtime.get().load_program(lowered.to_executorch().buffer).load_method("forward")
    return lambda x: method.execute([x])[0]


def compile_qopt(program: ExportedProgram, calibration: Sequence[torch.Tensor]) -> Model:
    return qopt.compile(program, calibration=[(x,) for x in calibration])


def compare(
    model: torch.nn.Module, calibration: Sequence[torch.Tensor], tests: Sequence[torch.Tensor]
) -> None:
    models: dict[str, Model] = {"float": model}
    seconds = {}
    for name, compile_model in (("ExecuTorch", compile_executorch), ("qopt", compile_qopt)):
        program = torch.export.export(model, (tests[0],))
        start = time.perf_counter()
        models[name] = compile_model(program, calibration)
        seconds[name] = time.perf_counter() - start

    outputs = {name: torch.cat([run(x) for x in tests]) for name, run in models.items()}
    ms = median_ms({name: partial(run, tests[0]) for name, run in models.items()})
    print(
        f"  {'':12}{'ms':>7}{'/ ExecuTorch':>14}{'SQNR dB':>9}{'same top-1':>12}{'compile s':>11}"
    )
    for name, output in outputs.items():
        row = f"  {name:12}{ms[name]:7.2f}{ms[name] / ms['ExecuTorch']:14.2f}"
        if name in seconds:
            agreement = (output.argmax(-1) == outputs["float"].argmax(-1)).float().mean()
            row += f"{sqnr_db(outputs['float'], output):9.1f}{agreement:12.1%}{seconds[name]:11.1f}"
        print(row, flush=True)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder: 32 calibrate, the others test")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    _unsafe_reset_threadpool(arguments.threads)

    photos = load_folder(arguments.photos)
    calibration, tests = ([photos[n] for n in names] for names in split_evenly(list(photos), 32))
    models = {
        "ResNet-18": load_resnet18(),
        "MobileNetV2": make_untrained(mobilenet_v2, calibration),
    }
    for name, model in models.items():
        print(f"{name}, {arguments.threads} thread(s), {len(tests)} test photos")
        compare(model, calibration, tests)


if __name__ == "__main__":
    main()
