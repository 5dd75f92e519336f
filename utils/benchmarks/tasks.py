"""Real models with their data, and what their users would measure."""

import argparse
import difflib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import timm
import torch
import torch.nn.functional as F
import transformers
from torchvision.ops import box_convert, box_iou

import speech
import zoo
from vision import load_folder, split_evenly

Inputs = tuple[torch.Tensor, ...]
Tensors = Sequence[torch.Tensor]

_CALIBRATION = 32
_SECONDS = 5
WAV2VEC2, DETR = "facebook/wav2vec2-base-960h", "facebook/detr-resnet-50"
# With timm's names for their weights.
CNNS = {
    "ResNet-18": "resnet18.a1_in1k",
    "ResNet-50": "resnet50.a1_in1k",
    "MobileNetV2": "mobilenetv2_100.ra_in1k",
    "MobileNetV3": "mobilenetv3_small_100.lamb_in1k",
    "EfficientNet-B0": "efficientnet_b0.ra_in1k",
    "ConvNeXt-T": "convnext_tiny.fb_in1k",
}


@dataclass
class Task:
    # It returns one tensor.
    model: torch.nn.Module
    calibration: list[Inputs]
    tests: list[Inputs]
    # Takes the float model's results on the tests, and another model's.
    compare: Callable[[Tensors, Tensors], str]


def compare_classes(expected: Tensors, actual: Tensors) -> str:
    same = torch.cat(list(expected)).argmax(-1) == torch.cat(list(actual)).argmax(-1)
    return f"{same.float().mean():.1%} of {len(same)} classes"


def _split(batches: Sequence[Inputs], calibrating: int, tests: int) -> list[list[Inputs]]:
    parts = split_evenly(list(map(str, range(len(batches)))), calibrating)
    first, rest = ([batches[int(index)] for index in part] for part in parts)
    return [first, rest[:: max(len(rest) // tests, 1)][:tests]]


def _load_photos(arguments: argparse.Namespace) -> list[torch.Tensor]:
    return list(load_folder(arguments.photos).values())


def classify_photos(name: str, arguments: argparse.Namespace) -> Task:
    model = timm.create_model(f"hf-hub:timm/{name}", pretrained=True).eval()
    first, rest = _split([(x,) for x in _load_photos(arguments)], _CALIBRATION, arguments.tests)
    return Task(model, first, rest, compare_classes)


def classify_with_vit(arguments: argparse.Namespace) -> Task:
    batches = [(zoo.for_vit(x),) for x in _load_photos(arguments)]
    first, rest = _split(batches, _CALIBRATION, min(arguments.tests, 156))
    return Task(zoo.load_vit(), first, rest, compare_classes)


class _Detector(torch.nn.Module):
    """Each query's box, beside the probabilities of its classes."""

    def __init__(self) -> None:
        super().__init__()
        self.model = zoo.load(DETR, "AutoModelForObjectDetection")
        self.eval()

    def forward(self, photo: torch.Tensor) -> torch.Tensor:
        output = self.model(photo)
        return torch.cat([output.pred_boxes, output.logits.softmax(-1)], -1)


def _compare_boxes(expected: Tensors, actual: Tensors) -> str:
    """A box that float is 90% sure of is found if one of its class overlaps it by half."""

    def detect(queries: torch.Tensor, least: float) -> tuple[torch.Tensor, torch.Tensor]:
        scores, classes = queries[0, :, 4:-1].max(-1)
        return box_convert(queries[0, scores > least, :4], "cxcywh", "xyxy"), classes[
            scores > least
        ]

    found = total = 0
    for want, got in zip(expected, actual, strict=True):
        (boxes, classes), (others, theirs) = detect(want, 0.9), detect(got, 0.5)
        found += int(((box_iou(boxes, others) > 0.5) & (classes[:, None] == theirs)).any(-1).sum())
        total += len(boxes)
    return f"{found} of {total} boxes"


def detect_objects(arguments: argparse.Namespace) -> Task:
    photos = [(F.interpolate(x, scale_factor=2, mode="bilinear"),) for x in _load_photos(arguments)]
    first, rest = _split(photos, 16, min(arguments.tests, 60))
    return Task(_Detector(), first, rest, _compare_boxes)


def _read_sentences(arguments: argparse.Namespace) -> list[str]:
    sentences = (part.strip() for part in arguments.text.read_text().split(" . "))
    return [x for x in sentences if 40 < len(x) < 200 and not {*x} & {*"=<@\n"}]


def _tokenize(name: str, arguments: argparse.Namespace) -> list[list[Inputs]]:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(
        _read_sentences(arguments)[: _CALIBRATION + 200],
        padding="max_length",
        max_length=64,
        truncation=True,
        return_tensors="pt",
    )
    batches = list(zip(tokens.input_ids.split(1), tokens.attention_mask.split(1), strict=True))
    return _split([(x.clone(), y.clone()) for x, y in batches], _CALIBRATION, arguments.tests)


def embed_sentences(name: str, arguments: argparse.Namespace) -> Task:
    first, rest = _tokenize(name, arguments)

    def compare(expected: Tensors, actual: Tensors) -> str:
        masks = torch.cat([mask for _, mask in rest])[..., None]
        want, got = ((torch.cat(list(x)) * masks).sum(1) for x in (expected, actual))
        return f"cosine {F.cosine_similarity(want, got).mean():.4f}"

    return Task(zoo.FirstOutput(zoo.load(name)), first, rest, compare)


def classify_sentences(arguments: argparse.Namespace) -> Task:
    model = zoo.FirstOutput(zoo.load(zoo.DISTILBERT, "AutoModelForSequenceClassification"))
    first, rest = _tokenize(zoo.DISTILBERT, arguments)
    return Task(model, first, rest, compare_classes)


def _speak(sentence: str) -> torch.Tensor:
    """Cut or padded to one length."""
    x = speech.speak(sentence)[None]
    x = F.pad(x, (0, speech.SAMPLE_RATE * _SECONDS - x.shape[1]))
    return (x - x.mean()) / x.std()


def make_spectra(arguments: argparse.Namespace, count: int) -> list[torch.Tensor]:
    """Whisper's inputs, each for half a minute of speech."""
    extract: Any = transformers.WhisperFeatureExtractor()
    sounds = torch.cat([_speak(x) for x in _read_sentences(arguments)[: 6 * count]]) / 10
    return [
        extract(x.numpy(), sampling_rate=speech.SAMPLE_RATE, return_tensors="pt").input_features
        for x in sounds.view(count, -1)
    ]


def transcribe(arguments: argparse.Namespace) -> Task:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(WAV2VEC2)

    def compare(expected: Tensors, actual: Tensors) -> str:
        changed = total = 0
        for pair in zip(expected, actual, strict=True):
            want, got = (tokenizer.decode(x[0].argmax(-1)).split() for x in pair)
            blocks = difflib.SequenceMatcher(None, want, got, autojunk=False).get_matching_blocks()
            changed += max(len(want), len(got)) - sum(block.size for block in blocks)
            total += len(want)
        return f"{changed} of {total} words changed"

    first, rest = _split(
        [(_speak(x),) for x in _read_sentences(arguments)[:38]], 8, arguments.tests
    )
    return Task(zoo.FirstOutput(zoo.load(WAV2VEC2, "AutoModelForCTC")), first, rest, compare)


def predict_tokens(name: str, arguments: argparse.Namespace) -> Task:
    parts = zoo.tokenize(name, arguments.text.read_text(), 256, 2 * _CALIBRATION)
    texts: list[Inputs] = [(x,) for x in parts]
    tests = texts[_CALIBRATION:][: arguments.tests]

    def compare(expected: Tensors, actual: Tensors) -> str:
        want, got = (
            sum(
                float(F.cross_entropy(y[0, :-1], x[0, 1:]))
                for (x,), y in zip(tests, ys, strict=True)
            )
            for ys in (expected, actual)
        )
        return f"perplexity {math.expm1((got - want) / len(tests)):+.1%}"

    model = zoo.FirstOutput(zoo.load(name, "AutoModelForCausalLM"))
    return Task(model, texts[:_CALIBRATION], tests, compare)


# Each with the recipes that suit it. One that ends in "+" gets calibration data too.
_BOTH, _OF_LANGUAGE = (
    ("int8-static", "int8-dynamic"),
    ("int8-dynamic", "int4-dynamic", "int4-dynamic+"),
)
TASKS: dict[str, tuple[Callable[[argparse.Namespace], Task], Sequence[str]]] = {
    **{
        name: (partial(classify_photos, weights), _BOTH[:1] if "ResNet" in name else _BOTH)
        for name, weights in CNNS.items()
    },
    "ViT": (classify_with_vit, _BOTH[:1]),
    "DETR": (detect_objects, _BOTH[:1]),
    "MiniLM": (partial(embed_sentences, zoo.MINILM), _BOTH),
    "mpnet": (partial(embed_sentences, "sentence-transformers/all-mpnet-base-v2"), _BOTH),
    "DistilBERT": (classify_sentences, _BOTH),
    "wav2vec2": (transcribe, _BOTH[1:]),
    "distilgpt2": (partial(predict_tokens, zoo.DISTILGPT2), _OF_LANGUAGE),
    "SmolLM2": (partial(predict_tokens, zoo.SMOLLM2), _OF_LANGUAGE),
}
