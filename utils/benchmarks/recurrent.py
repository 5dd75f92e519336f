"""Times int8 recurrent layers in qopt, beside PyTorch and ONNX Runtime in float and in int8."""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from onnxruntime.quantization import quantize_dynamic
from torch import nn

import qopt
from metrics import median_ms, sqnr_db

# The layer, and the steps and the batch of its input.
CASES: dict[str, tuple[Callable[[], Any], int, int]] = {
    "LSTM 128": (partial(nn.LSTM, 64, 128), 400, 1),
    "LSTM 256, 2 layers": (partial(nn.LSTM, 128, 256, 2), 200, 1),
    "LSTM 512, both ways": (partial(nn.LSTM, 256, 512, bidirectional=True), 100, 1),
    "LSTM 256, batch 16": (partial(nn.LSTM, 128, 256), 100, 16),
    "GRU 256": (partial(nn.GRU, 128, 256), 200, 1),
}


def open_in_onnx_runtime(model: Any, x: torch.Tensor, threads: int) -> dict[str, Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder) / f"{name}.onnx" for name in ("float", "int8")}
        torch.onnx.export(model, (x,), paths["float"], input_names=["x"], dynamo=False)
        quantize_dynamic(paths["float"], paths["int8"])
        sessions = {name: onnxruntime.InferenceSession(x, options) for name, x in paths.items()}
    feed = {"x": x.numpy()}
    return {f"ONNX Runtime {name}": partial(x.run, None, feed) for name, x in sessions.items()}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    torch.set_num_threads(threads := parser.parse_args().threads)
    warnings.simplefilter("ignore")
    for name, (make, steps, batch) in CASES.items():
        model = make().eval()
        x = torch.randn(steps, batch, model.input_size)
        fast = qopt.compile(model, (x,), "int8-dynamic", threads=threads)
        rounded = torch.ao.quantization.quantize_dynamic(nn.Sequential(model))
        models = {"qopt": fast, "PyTorch float": model, "PyTorch int8": rounded}
        runs = {key: partial(run, x) for key, run in models.items()}
        runs |= open_in_onnx_runtime(model, x, threads)
        print(f"{name}: {fast.nbytes / sum(p.nbytes for p in model.parameters()):.0%} of the size")
        for key, time in median_ms(runs, 12, 4).items():
            quality = sqnr_db(model(x)[0], torch.as_tensor(runs[key]()[0]))
            print(f"  {key}: {time:.2f} ms, {quality:.0f} dB", flush=True)


if __name__ == "__main__":
    main()
