"""Looks for cliffs: times varied architectures, and ops at two sizes, beside eager PyTorch."""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import qopt
import zoo
from metrics import time_in_turns
from vision import make_untrained

Case = tuple[nn.Module, tuple[Tensor, ...]]

IMAGE_MODELS = [
    *("convnext_atto", "cspdarknet53", "deit_tiny_patch16_224", "densenet121", "dla34"),
    *("efficientnet_lite0", "ghostnet_100", "inception_v3", "lcnet_100", "levit_128s"),
    *("mixer_s32_224", "mixnet_s", "mnasnet_100", "mobilevit_xxs", "poolformer_s12"),
    *("regnety_008", "repvgg_a0", "resnext26ts", "seresnet18", "vgg11", "legacy_xception"),
]
_TEXT = {"hidden_size": 256, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 999}
_GATED = _TEXT | {"intermediate_size": 704, "num_key_value_heads": 2, "pad_token_id": 0}
TEXT_MODELS = {
    "albert": _TEXT | {"intermediate_size": 1024},
    "bert": _TEXT | {"intermediate_size": 1024},
    "gpt2": _TEXT | {"bos_token_id": 0, "eos_token_id": 0},
    "llama": _GATED,
    "phi": _GATED,
    "qwen2": _GATED,
}
# A time within this factor of another is taken for the same.
NOISE = 1.1
# About how long each contender runs in one of its turns.
TURN_MS = 50
# What looks slower is timed again for longer, since another program may have run through it all.
ROUNDS = (3, 20)


class Function(nn.Module):
    def __init__(self, body: Callable[..., Any]) -> None:
        super().__init__()
        self.body = body

    def forward(self, x: Tensor) -> Any:
        return self.body(x)


def assign(x: Tensor) -> Tensor:
    y = x + 1
    y[..., 3:9, :] = 0
    return y


_PLANES, _VOLUMES, _TOKENS = (1, 32, 56, 56), (1, 16, 8, 28, 28), (1, 128, 512)
# The tenfold size has ten times the first dimension.
OPS: dict[str, tuple[Callable[[], Any], tuple[int, ...]]] = {
    "linear": (lambda: nn.Linear(512, 512), _TOKENS),
    "conv1d": (lambda: nn.Conv1d(64, 64, 5), (1, 64, 1000)),
    "conv2d": (lambda: nn.Conv2d(32, 32, 3), _PLANES),
    "conv3d": (lambda: nn.Conv3d(16, 16, 3), _VOLUMES),
    "dilated conv": (lambda: nn.Conv2d(32, 32, 3, dilation=4), _PLANES),
    "grouped conv": (lambda: nn.Conv2d(32, 32, 3, groups=4), _PLANES),
    "depthwise conv": (lambda: nn.Conv2d(32, 32, 9, groups=32), _PLANES),
    "transposed conv": (lambda: nn.ConvTranspose2d(32, 16, 4, 2), _PLANES),
    "transposed conv3d": (lambda: nn.ConvTranspose3d(16, 16, 2, 2), _VOLUMES),
    "matmul": (lambda: lambda x: x @ x.mT, _TOKENS),
    "attention": (lambda: lambda x: F.scaled_dot_product_attention(x, x, x), (1, 4, 256, 64)),
    "LSTM": (lambda: nn.LSTM(128, 256, batch_first=True), (1, 20, 128)),
    "max pool": (lambda: nn.MaxPool2d(3, 2), _PLANES),
    "average pool": (lambda: nn.AvgPool2d(3, 2), _PLANES),
    "max pool 3d": (lambda: nn.MaxPool3d(2), _VOLUMES),
    "layer norm": (lambda: nn.LayerNorm(512), _TOKENS),
    "group norm": (lambda: nn.GroupNorm(8, 32), _PLANES),
    "softmax": (lambda: nn.Softmax(-1), _TOKENS),
    "activations": (lambda: lambda x: F.gelu(x) * F.silu(x) + x.tanh(), _TOKENS),
    "math": (lambda: lambda x: x.sin() + x.abs().sqrt() + x.exp(), _TOKENS),
    "reductions": (lambda: lambda x: (x.sum(1), x.amax(2), x.argmax(2)), _TOKENS),
    "cumsum": (lambda: lambda x: x.cumsum(-1), _TOKENS),
    "sort": (lambda: lambda x: x.sort().values, (1, 50_000)),
    "topk": (lambda: lambda x: x.topk(50).values, (1, 50_000)),
    "nearest resize": (lambda: nn.Upsample(scale_factor=2), _PLANES),
    "bilinear resize": (lambda: nn.Upsample(scale_factor=2, mode="bilinear"), _PLANES),
    "bicubic resize": (lambda: nn.Upsample(scale_factor=2, mode="bicubic"), _PLANES),
    "reflection pad": (lambda: nn.ReflectionPad2d(3), _PLANES),
    "pixel shuffle": (lambda: nn.PixelShuffle(2), _PLANES),
    "slice assignment": (lambda: assign, _PLANES),
}


def make_image_model(name: str) -> Case:
    x = torch.randn(2, 3, 224, 224)
    return make_untrained(partial(timm.create_model, name), [x]), (x[:1].clone(),)


def make_text_model(name: str) -> Case:
    model = zoo.load(name, small={"model_type": name} | TEXT_MODELS[name])
    return zoo.FirstOutput(model), (torch.randint(999, (1, 128)),)


def make_video_model() -> Case:
    widths = [3, 32, 64, 64]
    convs = (nn.Conv3d(i, o, 3, (1, 2, 2), 1) for i, o in pairwise(widths))
    layers = (layer for conv in convs for layer in (conv, nn.ReLU()))
    return nn.Sequential(*layers, nn.AdaptiveAvgPool3d(1)).eval(), (torch.randn(1, 3, 8, 96, 96),)


def make_speech_model() -> Case:
    small = _TEXT | {"model_type": "wav2vec2", "intermediate_size": 1024, "conv_dim": [128] * 7}
    return zoo.FirstOutput(zoo.load("wav2vec2", small=small)), (torch.randn(1, 32_000),)


def make_mlp() -> Case:
    layers = (layer for _ in range(3) for layer in (nn.Linear(1024, 1024), nn.ReLU()))
    return nn.Sequential(*layers).eval(), (torch.randn(1, 1024),)


def make_op(name: str, factor: int) -> Case:
    make, (first, *rest) = OPS[name]
    return Function(make()).eval(), (torch.randn(first * factor, *rest),)


def list_cases() -> Iterator[tuple[str, Callable[[], Case]]]:
    yield from ((name, partial(make_image_model, name)) for name in IMAGE_MODELS)
    yield from ((name, partial(make_text_model, name)) for name in TEXT_MODELS)
    yield from {"video": make_video_model, "speech": make_speech_model, "mlp": make_mlp}.items()
    yield from ((f"{name} x{n}", partial(make_op, name, n)) for name in OPS for n in (1, 10))


def measure(name: str, case: Case) -> bool:
    """Prints a row, and tells whether it shows a cliff."""
    model, inputs = case
    program = torch.export.export(model, inputs)
    runs: dict[str, Callable[[], Any]] = {"eager": partial(model, *inputs)}
    for recipe in ("fp32", "int8-static"):
        # Random weights are no measure of accuracy, so nothing is repaired.
        fast = qopt.compile(program, None, recipe, [inputs], min_sqnr_db=-100)
        runs[recipe] = partial(fast, *inputs)
    # The fastest run is the one that other programs have disturbed least.
    count = max(round(TURN_MS / time_in_turns({"": runs["fp32"]}, 1, 1)[""][0]), 2)
    for rounds in ROUNDS:
        eager, fp32, int8 = map(min, time_in_turns(runs, rounds, count).values())
        if not (is_cliff := max(fp32, int8) > NOISE * eager or int8 > NOISE * fp32):
            break
    figures = f"{eager:10.2f}{eager / fp32:14.2f}{eager / int8:14.2f}"
    print(f"{name:24}{figures}{'  slower' if is_cliff else ''}", flush=True)
    return is_cliff


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the cases that contain one of these")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    cases = [x for x in list_cases() if any(part in x[0] for part in arguments.names or [""])]
    if not cases:
        parser.error("no case has such a name")
    print(f"{'':24}{'eager ms':>10}{'eager / fp32':>14}{'eager / int8':>14}")
    if cliffs := [name for name, make in cases if measure(name, make())]:
        sys.exit(f"error: {len(cliffs)} of {len(cases)} cases are slower: {', '.join(cliffs)}")


if __name__ == "__main__":
    main()
