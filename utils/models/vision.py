"""Photos, and the image models that qopt is measured on."""

import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import timm
import torch
from PIL import Image, ImageOps
from torchvision import transforms

_SIZE = 224
MEANS, DEVIATIONS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_normalize = transforms.Compose([transforms.ToTensor(), transforms.Normalize(MEANS, DEVIATIONS)])


def to_input(photo: Image.Image) -> torch.Tensor:
    """The largest square in the middle of `photo`, as a batch of one for an ImageNet model."""
    tensor: torch.Tensor = _normalize(ImageOps.fit(photo, (_SIZE, _SIZE)))
    return tensor.unsqueeze(0)


def open_photo(path: Path) -> Image.Image:
    with Image.open(path) as stored:
        photo = ImageOps.exif_transpose(stored)
    if photo.mode.startswith("I;16"):  # Converting it as it is would clip at 255.
        photo = photo.convert("I").point(lambda value: value / 256)
    return photo.convert("RGB")


def _read_folder(folder: Path) -> Iterator[tuple[str, torch.Tensor]]:
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if not path.is_file() or any(part.startswith(".") for part in name.parts):
            continue
        try:
            yield str(name), to_input(open_photo(path))
        except (OSError, Image.DecompressionBombError) as error:
            print(f"Skipping {name}: {error}", file=sys.stderr)


def load_folder(folder: Path, limit: int | None = None) -> dict[str, torch.Tensor]:
    """The photos in and below `folder`, by name. It exits if there are fewer than two."""
    if not folder.is_dir():
        sys.exit(f"error: '{folder}' is not a folder")
    photos = dict(itertools.islice(_read_folder(folder), limit))
    if len(photos) < 2:
        sys.exit(f"error: '{folder}' must hold two photos or more, to calibrate and to test")
    return photos


def split_evenly(names: Sequence[str], count: int) -> tuple[list[str], list[str]]:
    """Up to `count` evenly spaced names, but no more than half, and all the others."""
    count = min(count, len(names) // 2)
    chosen = [names[i * len(names) // count] for i in range(count)]
    return chosen, [name for name in names if name not in chosen]


def load_resnet(depth: int) -> torch.nn.Module:
    model: torch.nn.Module = timm.create_model(
        f"hf-hub:timm/resnet{depth}.a1_in1k", pretrained=True
    )
    return model.eval()


def make_untrained(
    make: Callable[[], torch.nn.Module], inputs: Sequence[torch.Tensor]
) -> torch.nn.Module:
    """Seeded random weights, with the batch norm statistics of `inputs`."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = make()
        for module in model.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
        model.train()(torch.cat(list(inputs)))
    return model.eval()
