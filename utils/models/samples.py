"""Photos that come with scikit-image, for when the user has none at hand."""

import torch
from PIL import Image, ImageOps
from skimage import data

from vision import to_input

_CALIBRATION = ("astronaut", "camera", "coffee", "rocket")
_TEST = ("cat", "coins", "brick")


def _load(name: str) -> Image.Image:
    return Image.fromarray(getattr(data, name)()).convert("RGB")


def _get_views(photo: Image.Image) -> list[Image.Image]:
    """The photo, its mirror image, and six parts of it."""
    width, height = photo.size
    corners = [(x * width // 4, y * height // 2) for x in range(3) for y in range(2)]
    parts = [photo.crop((x, y, x + width // 2, y + height // 2)) for x, y in corners]
    return [photo, ImageOps.mirror(photo), *parts]


def load_samples() -> tuple[list[torch.Tensor], dict[str, torch.Tensor]]:
    """Inputs to calibrate on, and inputs of other photos to test on, by name."""
    calibration = [to_input(view) for name in _CALIBRATION for view in _get_views(_load(name))]
    return calibration, {name: to_input(_load(name)) for name in _TEST}
