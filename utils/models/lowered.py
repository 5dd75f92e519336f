"""Models as torch-mlir lowers them, and their way through stock `mlir-opt` with the plugin."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch_mlir import fx
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

import qopt

BUILD = Path(qopt.__file__).parents[2]
Batch = tuple[torch.Tensor, ...]


class UNet(nn.Module):
    """It has group and batch norms, and goes up by a transposed conv and by a resize."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        sizes = [(3, 1), (1, 2), (2, 4), (4, 2), (3, 1)]
        self.blocks = nn.ModuleList(
            self._make_block(x * (width if i else 1), y * width) for i, (x, y) in enumerate(sizes)
        )
        self.up = nn.ConvTranspose2d(4 * width, 2 * width, 2, stride=2)
        self.head = nn.Conv2d(width, 4, 1)
        self.eval()

    @staticmethod
    def _make_block(inputs: int, outputs: int) -> nn.Module:
        first = nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(4, outputs), nn.SiLU()
        second = nn.Conv2d(outputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()
        return nn.Sequential(*first, *second)

    def forward(self, x: torch.Tensor) -> Any:
        whole = self.blocks[0](x)
        half = self.blocks[1](F.max_pool2d(whole, 2))
        x = self.blocks[2](F.max_pool2d(half, 2))
        x = self.blocks[3](torch.cat([self.up(x), half], 1))
        x = F.interpolate(x, scale_factor=2, mode="bilinear")
        return self.head(self.blocks[4](torch.cat([x, whole], 1)))


class Encoder(nn.Module):
    """The last hidden state of a Hugging Face model, from tokens and a mask."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model
        self.eval()

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> Any:
        return self.model(input_ids=tokens, attention_mask=mask)[0]


def lower(model: nn.Module, example: Batch, dialect: str, sizes: Any = None) -> str:
    # torch-mlir finds only the buffers that are persistent.
    for part in model.modules():
        for name, buffer in list(part.named_buffers(recurse=False)):
            part.register_buffer(name, buffer.contiguous())
    # It lowers a linear layer's view of two dynamic dimensions as if the second were 1.
    table = dict(get_decomposition_table())
    if sizes:
        del table[torch.ops.aten.linear.default]
    options = {"dynamic_shapes": sizes, "decomposition_table": table}
    return str(fx.export_and_import(model, *example, output_type=dialect, **options))


def write_batches(folder: Path, batches: Sequence[Batch]) -> list[Path]:
    tensors = [tensor for batch in batches for tensor in batch]
    paths = [folder / f"input{index}.npy" for index in range(len(tensors))]
    for path, tensor in zip(paths, tensors, strict=True):
        np.save(path, tensor.numpy())
    return paths


def quantize(
    folder: Path, text: str, batches: Sequence[Batch], recipe: str = "int8-static"
) -> Path:
    """Returns the path of the converted model."""

    def run(source: str, target: str, passes: str) -> None:
        plugin = f"--load-dialect-plugin={BUILD}/lib/QoptPlugin.so"
        options = [plugin, f"--pass-pipeline=builtin.module({passes})", "--emit-bytecode"]
        subprocess.run(["mlir-opt-22", *options, source, "-o", target], cwd=folder, check=True)

    (folder / "float.mlir").write_text(text)
    run("float.mlir", "prepared.mlirbc", f"quant-prepare{{recipe={recipe}}},xnn-partition")
    calibrate = ["prepared.mlirbc", *write_batches(folder, batches), "--calibrate", "statistics"]
    subprocess.run([str(x) for x in (BUILD / "bin/qopt-run", *calibrate)], cwd=folder, check=True)
    run("prepared.mlirbc", "quantized.mlirbc", "quant-convert{statistics=statistics}")
    return folder / "quantized.mlirbc"


def load(path: Path, threads: int = 1) -> Any:
    saved = path.with_suffix("")
    subprocess.run([BUILD / "bin/qopt-compile", path, "-o", saved, "--cpu=native"], check=True)
    return qopt.load(saved, threads=threads)
