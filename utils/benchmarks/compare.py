"""Measures qopt beside ExecuTorch, ONNX Runtime, OpenVINO and float PyTorch, in one run."""

import argparse
import statistics
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode
from torchvision.models import mobilenet_v2

import zoo
from chart import draw_chart
from contenders import CONTENDERS, Inputs, Model, Saved
from measure import measure_peak_macs, with_peak_megabytes
from metrics import sqnr_db, time_in_turns
from vision import load_folder, load_resnet, make_untrained, split_evenly

TEXT_MODELS = {
    "MiniLM": (zoo.MINILM, "AutoModel"),
    "DistilBERT": (zoo.DISTILBERT, "AutoModelForSequenceClassification"),
}
MODELS = ["ResNet-18", "ResNet-50", "MobileNetV2", *TEXT_MODELS, "ViT"]
# About how long each contender runs in one of its turns.
TURN_MS = 100


def make_batches(samples: Sequence[torch.Tensor], size: int) -> list[Inputs]:
    return [(torch.cat(list(samples[i - size : i])),) for i in range(size, len(samples) + 1, size)]


def load_case(
    name: str, arguments: argparse.Namespace
) -> tuple[torch.nn.Module, list[Inputs], list[Inputs]]:
    """The model, its calibration data if it is static, and its test data."""
    if name in TEXT_MODELS:
        source, kind = TEXT_MODELS[name]
        texts = zoo.tokenize(source, arguments.text.read_text(), arguments.length, arguments.tests)
        tests: list[Inputs] = [
            (x, torch.ones_like(x)) for (x,) in make_batches(texts, arguments.batch)
        ]
        return zoo.FirstOutput(zoo.load(source, kind)), [], tests
    photos = load_folder(arguments.photos)
    calibration, others = ([photos[key] for key in keys] for keys in split_evenly(list(photos), 32))
    tests = make_batches(others[: arguments.tests], arguments.batch)
    if name == "ViT":
        return zoo.load_vit(), [], [(zoo.for_vit(x),) for (x,) in tests]
    is_resnet = name.startswith("ResNet")
    model = load_resnet(int(name[-2:])) if is_resnet else make_untrained(mobilenet_v2, calibration)
    return model, make_batches(calibration, arguments.batch), tests


def print_accuracy_and_size(
    model: torch.nn.Module, saved: dict[str, Saved], tests: list[Inputs], threads: int
) -> None:
    def load_and_run(contender: Saved) -> Model:
        loaded = contender.load(threads)
        loaded(*tests[0])
        return loaded

    expected = torch.cat([model(*inputs) for inputs in tests])
    print(
        f"  {'':14}{'SQNR dB':>9}{'file MB':>9}{'memory MB':>11}"
        f"{'compile s':>11}{'ExecuTorch / it':>17}"
    )
    for name, own in saved.items():
        loaded, memory = with_peak_megabytes(partial(load_and_run, own))
        decibels = sqnr_db(expected, torch.cat([loaded(*inputs).clone() for inputs in tests]))
        ratio = saved["ExecuTorch"].compile_seconds / own.compile_seconds
        print(
            f"  {name:14}{decibels:9.1f}{own.megabytes:9.1f}{memory:11.0f}"
            f"{own.compile_seconds:11.2f}{ratio:17.1f}"
        )


def print_latency(
    model: torch.nn.Module, saved: dict[str, Saved], inputs: Inputs, threads: int
) -> dict[str, float]:
    torch.set_num_threads(threads)
    runs = {name: partial(own.load(threads), *inputs) for name, own in saved.items()}
    count = max(round(TURN_MS / time_in_turns({"": runs["qopt"]}, 1, 1)[""][0]), 2)
    times = time_in_turns(runs, 10, count) | time_in_turns(
        {"PyTorch, float": partial(model, *inputs)}, 1, 5
    )
    medians = {name: statistics.median(samples) for name, samples in times.items()}
    print(f"  {f'{threads} thread(s)':14}{'ms':>9}{'quartiles':>20}{'/ qopt':>11}")
    for name, samples in times.items():
        low, _, high = statistics.quantiles(samples)
        print(
            f"  {name:14}{medians[name]:9.2f}{f'{low:.2f} to {high:.2f}':>20}"
            f"{medians[name] / medians['qopt']:11.2f}"
        )

    with FlopCounterMode(display=False) as counter:
        model(*inputs)
    rate, peak = (
        counter.get_total_flops() / 2 / medians["qopt"] * 1000,
        measure_peak_macs(threads),
    )
    share = (
        f"{rate / peak:.0%} of the peak, {peak / 1e9:.0f}"
        if peak
        else "this CPU's peak is not known"
    )
    print(f"  qopt does {rate / 1e9:.0f} GMAC/s: {share}", flush=True)
    return {name: medians[name] for name in saved}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder: 32 calibrate, the others test")
    parser.add_argument("text", type=Path, help="a file of English")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--length", type=int, default=128, help="tokens in a text")
    parser.add_argument("--tests", type=int, default=64, help="samples for the SQNR")
    parser.add_argument("--chart", type=Path, help="an SVG file, for the first number of threads")
    arguments = parser.parse_args()
    latencies: dict[str, dict[str, float]] = {}
    for name in arguments.models:
        torch.set_num_threads(max(arguments.threads))
        model, calibration, tests = load_case(name, arguments)
        print(
            f"\n{name}, {'static' if calibration else 'dynamic'}, input {list(tests[0][0].shape)}"
        )
        with tempfile.TemporaryDirectory() as folder:
            saved = {
                contender: save(torch.export.export(model, tests[0]), calibration, Path(folder))
                for contender, save in CONTENDERS.items()
            }
            print_accuracy_and_size(model, saved, tests, max(arguments.threads))
            for threads in arguments.threads:
                latencies.setdefault(name, print_latency(model, saved, tests[0], threads))
    if arguments.chart:
        title = f"Milliseconds for a run in int8, on {arguments.threads[0]} thread(s)"
        arguments.chart.write_text(draw_chart(title, latencies))


if __name__ == "__main__":
    main()
