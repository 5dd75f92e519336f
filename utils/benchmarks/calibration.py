"""Times a batch of calibration beside a run of the same model in float."""

import argparse
from collections.abc import Callable
from functools import partial

import torch
import torchvision

import qopt
from metrics import median_ms
from samples import load_samples
from vision import make_untrained

MODELS = ["resnet18", "mobilenet_v2", "mobilenet_v3_small", "efficientnet_b0"]


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    torch.set_num_threads(parser.parse_args().threads)
    photos, _ = load_samples()
    x = photos[0]
    print(f"{'':20}{'ms':>6}{'/ qopt fp32':>13}{'/ PyTorch':>11}")
    for name in MODELS:
        model = make_untrained(getattr(torchvision.models, name), photos)
        program = torch.export.export(model, (x,))
        runs: dict[str, Callable[..., object]] = {
            "observed": qopt.prepare(program),
            "fp32": qopt.compile(program, recipe="fp32"),
            "torch": model,
        }
        ms = median_ms({key: partial(run, x) for key, run in runs.items()})
        observed = ms["observed"]
        print(
            f"{name:20}{observed:6.1f}{observed / ms['fp32']:13.2f}{observed / ms['torch']:11.2f}"
        )


if __name__ == "__main__":
    main()
