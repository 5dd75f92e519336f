"""Quantizes ResNet-18, classifies a photo with it, and compares it with the float model."""

import argparse
import sys
import time
from pathlib import Path

import torch
from timm.data import ImageNetInfo

import qopt
from metrics import median_ms, sqnr_db
from samples import load_samples
from vision import load_folder, load_resnet, split_evenly

_CALIBRATION_PHOTOS = 32
_MOST_PHOTOS = 128


def load_photos(folder: Path | None) -> tuple[list[torch.Tensor], dict[str, torch.Tensor]]:
    if folder is None:
        print("Using scikit-image's sample photos; name a folder to use your own.")
        return load_samples()
    photos = load_folder(folder, _MOST_PHOTOS)
    calibration, tests = split_evenly(list(photos), _CALIBRATION_PHOTOS)
    return [photos[name] for name in calibration], {name: photos[name] for name in tests}


def describe_class(logits: torch.Tensor) -> str:
    probability, index = logits.softmax(-1).max(-1)
    label = ImageNetInfo().index_to_description(int(index)).split(",")[0]
    return f"{label} ({float(probability):.0%})"


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(prog="utils/demo", description=__doc__)
    parser.add_argument("photos", nargs="?", type=Path, help="a folder of photos")
    calibration, tests = load_photos(parser.parse_args().photos)
    try:
        model = load_resnet(18)
    except Exception as error:  # The hub's client raises many kinds.
        sys.exit(f"error: cannot load timm/resnet18.a1_in1k from Hugging Face: {error}")

    name, photo = next(iter(tests.items()))
    start = time.perf_counter()
    fast = qopt.compile(model, (photo,), calibration=[(x,) for x in calibration])
    seconds = time.perf_counter() - start
    print(f"Exported, calibrated on {len(calibration)} images and compiled in {seconds:.1f} s.")
    print(f"\n{fast.report}\n")

    expected = torch.cat([model(x) for x in tests.values()])
    actual = torch.cat([fast(x) for x in tests.values()])
    agreeing = int((expected.argmax(-1) == actual.argmax(-1)).sum())
    float_bytes = sum(tensor.nbytes for tensor in model.state_dict().values())
    ms = median_ms({"int8": lambda: fast(photo), "float": lambda: model(photo)}, rounds=5)

    print(f"Photo    {name}: {describe_class(actual[0])}; float: {describe_class(expected[0])}")
    print(f"Size     {fast.nbytes / 1e6:.1f} MB; float: {float_bytes / 1e6:.1f} MB")
    print(
        f"Latency  {ms['int8']:.2f} ms; float: {ms['float']:.2f} ms "
        f"({ms['float'] / ms['int8']:.1f}x, threads: {torch.get_num_threads()})"
    )
    print(
        f"SQNR     {sqnr_db(expected, actual):.1f} dB on other photos than it was calibrated on; "
        f"the top class agrees on {agreeing} of {len(tests)}"
    )


if __name__ == "__main__":
    main()
