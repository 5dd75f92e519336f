"""Shows training with fake quantization winning back what 4 bits cost, on Fashion-MNIST.

The data (Xiao, Rasul and Vollgraf, 2017) comes from Debian's `dataset-fashion-mnist`.
"""

import argparse
import copy
import gzip
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

import qopt

HARSH = {
    "activation": {"range": [-8, 7]},
    "weight": {"type": "i4", "granularity": "tensor"},
}
BATCH, TEST_BATCH = 128, 500
Data = tuple[Tensor, Tensor]


def load(folder: Path, part: str) -> Data:
    def read(name: str, header: int) -> Tensor:
        data = gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(data), dtype=torch.uint8, offset=header)

    return read("images-idx3", 16).view(-1, 1, 28, 28) / 255, read("labels-idx1", 8).long()


def make_model() -> nn.Module:
    def conv(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
        layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
        return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU())

    return nn.Sequential(
        conv(1, 16, 3, stride=2),
        conv(16, 16, 3, groups=16),
        conv(16, 32, 1),
        conv(32, 32, 3, stride=2, groups=32),
        conv(32, 32, 1),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 10),
    )


def train(model: nn.Module, data: Data, epochs: int, rate: float) -> nn.Module:
    images, labels = data
    optimizer = torch.optim.Adam(model.train().parameters())
    steps = epochs * -(len(images) // -BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps)
    for _ in range(epochs):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
            schedule.step()
    return model.eval()


@torch.no_grad()
def classify(model: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    return torch.cat([model(batch).argmax(1) for batch in images.split(TEST_BATCH)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=2, help="in float, and then again")
    arguments = parser.parse_args()
    if not arguments.data.is_dir():
        parser.error(f"{arguments.data} is missing; run: apt-get install dataset-fashion-mnist")
    torch.manual_seed(0)
    training, (images, labels) = load(arguments.data, "train"), load(arguments.data, "t10k")
    example = (images[:TEST_BATCH],)
    # Logits of 4 bits would tie.
    config = qopt.Config(HARSH).set_object_type(nn.Linear, {"weight": HARSH["weight"]})

    def score(label: str, model: Callable[[Tensor], Tensor]) -> Tensor:
        classes = classify(model, images)
        print(f"{label:38}{(classes == labels).float().mean():.2%}", flush=True)
        return classes

    model = train(make_model(), training, arguments.epochs, 0.01)
    score("float", model)
    score(
        "float, trained as long again",
        train(copy.deepcopy(model), training, arguments.epochs, 0.003),
    )
    calibration = training[0].split(TEST_BATCH)[:8]
    score("calibrated and compiled", qopt.compile(model, example, config, calibration))
    rounding = train(qopt.prepare_qat(model, example, config), training, arguments.epochs, 0.003)
    simulated = score("trained with fake quantization", rounding)
    fast = qopt.convert(rounding)
    compiled = score("trained and compiled", fast)
    print(f"The last two agree on {(simulated == compiled).float().mean():.2%} of the images.")
    print(fast.report)


if __name__ == "__main__":
    main()
