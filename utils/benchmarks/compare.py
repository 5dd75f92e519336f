"""Measures qopt beside ExecuTorch, ONNX Runtime, OpenVINO and float PyTorch, in one run."""

import argparse
import statistics
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download
from torch.export import ExportedProgram
from torch.utils.flop_counter import FlopCounterMode

import zoo
from chart import draw_chart
from contenders import CONTENDERS, Inputs, Model, Saved, open_onnx, save_onnxruntime, save_openvino
from measure import measure_peak_macs, with_peak_megabytes
from metrics import sqnr_db, time_in_turns
from tasks import CNNS, make_spectra
from vision import load_folder, split_evenly

TEXT_MODELS = {
    "MiniLM": (zoo.MINILM, "AutoModel"),
    "DistilBERT": (zoo.DISTILBERT, "AutoModelForSequenceClassification"),
}
TRANSFORMERS = [*TEXT_MODELS, "ViT", "Whisper"]
MODELS = [*CNNS, *TRANSFORMERS]
PUBLISHED = {"MiniLM": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")}
# About how long each contender runs in one of its turns.
TURN_MS = 100


def make_batches(samples: Sequence[torch.Tensor], size: int) -> list[Inputs]:
    return [(torch.cat(list(samples[i - size : i])),) for i in range(size, len(samples) + 1, size)]


def load_case(
    name: str, arguments: argparse.Namespace
) -> tuple[torch.nn.Module, list[Inputs], list[Inputs]]:
    """The model, data to calibrate it, and its test data."""
    if name in TEXT_MODELS:
        source, kind = TEXT_MODELS[name]
        count = arguments.tests + 8 * arguments.batch
        texts = zoo.tokenize(source, arguments.text.read_text(), arguments.length, count)
        batches: list[Inputs] = [
            (x, torch.ones_like(x)) for (x,) in make_batches(texts, arguments.batch)
        ]
        return zoo.FirstOutput(zoo.load(source, kind)), batches[-8:], batches[:-8]
    if name == "Whisper":
        batches = make_batches(make_spectra(arguments, 4 * arguments.batch), arguments.batch)
        return zoo.FirstOutput(zoo.load(zoo.WHISPER).encoder), batches[:2], batches[2:]
    photos = load_folder(arguments.photos)
    if name == "ViT":
        photos = {key: zoo.for_vit(x) for key, x in photos.items()}
    calibration, others = ([photos[key] for key in keys] for keys in split_evenly(list(photos), 32))
    if name in CNNS:
        model = timm.create_model(f"hf-hub:timm/{CNNS[name]}", pretrained=True).eval()
    else:
        model = zoo.load_vit()
    tests = make_batches(others[: arguments.tests], arguments.batch)
    return model, make_batches(calibration, arguments.batch), tests


def save_all(
    name: str,
    export: Callable[[], ExportedProgram],
    data: list[Inputs],
    peers: list[str],
    folder: Path,
) -> dict[str, Saved]:
    """A peer's further forms have its name and a comma."""
    is_static = name not in TRANSFORMERS
    saved = {
        x: CONTENDERS[x](export(), data if is_static else [], folder) for x in ["qopt", *peers]
    }
    if not is_static and "ONNX Runtime" in peers:
        saved["ONNX Runtime, fused"] = save_onnxruntime(export(), [], folder, fuses=True)
        if name in PUBLISHED:
            path = Path(hf_hub_download(*PUBLISHED[name]))
            saved["ONNX Runtime, published"] = open_onnx(path, ["input_ids", "attention_mask"])
    if not is_static and "OpenVINO" in peers:
        saved["OpenVINO, static"] = save_openvino(export(), data[:8], folder)
    return saved


def print_accuracy_and_size(
    model: torch.nn.Module, saved: dict[str, Saved], tests: list[Inputs], threads: int
) -> None:
    def load_and_run(contender: Saved) -> Model:
        loaded = contender.load(threads)
        loaded(*tests[0])
        return loaded

    expected = torch.cat([model(*inputs) for inputs in tests])
    print(f"  {'':24}{'SQNR dB':>9}{'file MB':>9}{'memory MB':>11}{'compile s':>11}{'/ qopt':>9}")
    for name, own in saved.items():
        loaded, memory = with_peak_megabytes(partial(load_and_run, own))
        decibels = sqnr_db(expected, torch.cat([loaded(*inputs).clone() for inputs in tests]))
        ratio = own.compile_seconds / saved["qopt"].compile_seconds
        print(
            f"  {name:24}{decibels:9.1f}{own.megabytes:9.1f}{memory:11.0f}"
            f"{own.compile_seconds:11.2f}{ratio:9.1f}"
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
    print(f"  {f'{threads} thread(s)':24}{'ms':>9}{'quartiles':>20}{'/ qopt':>11}")
    for name, samples in times.items():
        low, _, high = statistics.quantiles(samples)
        print(
            f"  {name:24}{medians[name]:9.2f}{f'{low:.2f} to {high:.2f}':>20}"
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
    best = {x: min(medians[y] for y in saved if y.startswith(x)) for x in CONTENDERS if x in saved}
    fastest = min(time for name, time in best.items() if name != "qopt")
    print(f"  fastest peer / qopt: {fastest / best['qopt']:.2f}", flush=True)
    return best


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder: 32 calibrate, the others test")
    parser.add_argument("text", type=Path, help="a file of English")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    peers = sorted({*CONTENDERS} - {"qopt"})
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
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
        print(f"\n{name}, input {list(tests[0][0].shape)}")
        with tempfile.TemporaryDirectory() as folder:
            export = partial(torch.export.export, model, tests[0])
            saved = save_all(name, export, calibration, arguments.peers, Path(folder))
            print_accuracy_and_size(model, saved, tests, max(arguments.threads))
            for threads in arguments.threads:
                latencies.setdefault(name, print_latency(model, saved, tests[0], threads))
    if arguments.chart:
        title = f"Milliseconds for a run in int8, on {arguments.threads[0]} thread(s)"
        arguments.chart.write_text(draw_chart(title, latencies))


if __name__ == "__main__":
    main()
