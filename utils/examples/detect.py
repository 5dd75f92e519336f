"""Finds objects in photos with SSDLite, compiled from the pixels to the boxes."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision.models import detection
from torchvision.ops import nms

import qopt
from vision import open_photo

SIZE = 320
WEIGHTS = detection.SSDLite320_MobileNet_V3_Large_Weights.COCO_V1


class Detector(torch.nn.Module):
    """torchvision's own `forward` loops over sizes that depend on the data, and does not export."""

    def __init__(self, ssd: Any, least_score: float = 0.5) -> None:
        super().__init__()
        self.ssd, self.least_score = ssd.eval(), least_score
        images = ssd.transform([torch.zeros(3, SIZE, SIZE)])[0]
        with torch.no_grad():
            features = list(ssd.backbone(images.tensors).values())
        self.anchors = ssd.anchor_generator(images, features)[0]

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        image = pixels.permute(2, 0, 1)[None] / 127.5 - 1
        heads = self.ssd.head(list(self.ssd.backbone(image).values()))
        boxes = self.ssd.box_coder.decode_single(heads["bbox_regression"][0], self.anchors)
        scores = heads["cls_logits"][0].softmax(1)[:, 1:]  # Class 0 is the background.
        places, classes = torch.where(scores > self.least_score)
        boxes, scores = boxes[places].clamp(0, SIZE), scores[places, classes]
        # Moving each class aside keeps it from suppressing another.
        kept = nms(boxes + classes[:, None] * (SIZE + 1), scores, self.ssd.nms_thresh)
        return boxes[kept], scores[kept], classes[kept] + 1


def to_pixels(photo: Image.Image) -> torch.Tensor:
    return torch.from_numpy(np.array(photo.resize((SIZE, SIZE), Image.Resampling.BILINEAR)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs="+", type=Path, help="the first 32 calibrate too")
    parser.add_argument("--weights", type=Path, help="a state_dict, in place of torchvision's")
    arguments = parser.parse_args()

    calibration = [(to_pixels(open_photo(path)),) for path in arguments.photos[:32]]
    ssd = detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    own = arguments.weights
    ssd.load_state_dict(torch.load(own) if own else WEIGHTS.get_state_dict())
    fast = qopt.compile(Detector(ssd).eval(), calibration[0], calibration=calibration)
    for path in arguments.photos:
        photo = open_photo(path)
        for box, score, label in zip(*fast(to_pixels(photo)), strict=True):
            corners = (box * torch.tensor(photo.size * 2) / SIZE).round().int().tolist()
            print(f"{path}: {WEIGHTS.meta['categories'][label]} ({score:.0%}) at {corners}")


if __name__ == "__main__":
    try:
        main()
    except (qopt.Error, OSError) as error:
        sys.exit(f"error: {error}")
