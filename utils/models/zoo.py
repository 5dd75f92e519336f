"""Eleven real models, each also in a small form with random weights."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.utils._pytree as pytree
import transformers
from torch.export import Dim, ExportedProgram
from torchvision import models

from metrics import sqnr_db
from samples import load_samples
from vision import DEVIATIONS, MEANS, load_resnet, make_untrained

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
DISTILGPT2 = "distilbert/distilgpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
VIT = "google/vit-base-patch16-224"
WHISPER = "openai/whisper-tiny"

_SMALL = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
_SMALL_TEXT = _SMALL | {"vocab_size": 300, "intermediate_size": 96}
_SMALL_IMAGE = _SMALL | {"image_size": 64, "patch_size": 16}


@dataclass
class Case:
    model: torch.nn.Module
    # The first is the example.
    inputs: list[dict[str, Any]]
    dynamic_shapes: dict[str, Any] = field(default_factory=dict)

    def export(self) -> ExportedProgram:
        shapes = {name: self.dynamic_shapes.get(name) for name in self.inputs[0]}
        with torch.no_grad():
            return torch.export.export(self.model, (), self.inputs[0], dynamic_shapes=shapes)


class FirstOutput(torch.nn.Module):
    """A Hugging Face model that returns one tensor."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model
        self.eval()

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        output: torch.Tensor = self.model(*inputs)[0]
        return output


def load_vit() -> torch.nn.Module:
    return FirstOutput(load(VIT, "AutoModelForImageClassification"))


def for_vit(photo: torch.Tensor) -> torch.Tensor:
    """ViT was trained on colours from -1 to 1."""
    return (
        photo * torch.tensor(DEVIATIONS)[:, None, None] + torch.tensor(MEANS)[:, None, None]
    ) * 2 - 1


def tokenize(name: str, text: str, length: int, count: int) -> list[torch.Tensor]:
    """Up to `count` batches of one, from consecutive parts of `text`."""
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(text[: 8 * length * count], return_tensors="pt", verbose=False).input_ids
    return [part.clone() for part in tokens.split(length, 1) if part.shape[1] == length][:count]


def flatten(output: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(output) if isinstance(leaf, torch.Tensor)]


def find_worst_db(case: Case, fast: Callable[..., Any]) -> float:
    with torch.no_grad():
        pairs = [(flatten(case.model(**x)), flatten(fast(**x))) for x in case.inputs]
    return min(sqnr_db(*pair) for both in pairs for pair in zip(*both, strict=True))


def load(name: str, kind: str = "AutoModel", small: dict[str, Any] | None = None) -> Any:
    """With `small`, the same architecture with these settings and seeded weights."""
    auto = getattr(transformers, kind)
    if small is None:
        model = auto.from_pretrained(name, dtype=torch.float32)
    else:
        config = transformers.AutoConfig.for_model(**small)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            model = auto.from_config(config)
    model.config.use_cache = False
    return model.eval()


def _text(name: str, kind: str, **small: Any) -> Callable[[bool], Case]:
    def make(is_small: bool) -> Case:
        model = load(name, kind, small if is_small else None)
        inputs = []
        for batch, length in ((2, 16), (1, 128), (3, 37), (1, 1), (4, 5)):
            mask = torch.ones(batch, length, dtype=torch.long)
            mask[1:, length // 2 + 1 :] = 0
            tokens = torch.randint(model.config.vocab_size, (batch, length))
            inputs.append({"input_ids": tokens, "attention_mask": mask})
        sizes = {0: Dim("batch", min=1, max=16), 1: Dim("length", min=1, max=512)}
        return Case(model, inputs, dict.fromkeys(inputs[0], sizes))

    return make


def _image(name: str, kind: str, **small: Any) -> Callable[[bool], Case]:
    def make(is_small: bool) -> Case:
        photos = torch.cat(load_samples()[0][:3])
        photos = photos[..., :96, :96] if is_small and kind == "AutoModel" else photos
        photos = photos[..., :64, :64] if is_small and kind != "AutoModel" else photos
        inputs = [{"pixel_values": photos[:count].contiguous()} for count in (2, 1, 3)]
        sizes = {"pixel_values": {0: Dim("batch", min=1, max=16)}}
        return Case(load(name, kind, small if is_small else None), inputs, sizes)

    return make


def _cnn(make_model: Callable[[], torch.nn.Module] | None) -> Callable[[bool], Case]:
    def make(is_small: bool) -> Case:
        photos = load_samples()[0][:8]
        model = load_resnet(18) if make_model is None else make_untrained(make_model, photos)
        x = torch.cat(photos[:3])
        inputs = [{"x": x[:2]}, {"x": x[:1, :, :96, :161]}, {"x": x[..., :75, :128]}]
        sizes = {0: Dim("batch", min=1, max=16), 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}
        return Case(model, inputs, {"x": sizes})

    return make


def _whisper(is_small: bool) -> Case:
    small = {"d_model": 48, "encoder_layers": 2, "decoder_layers": 1, "max_source_positions": 50}
    model = load(WHISPER, small={"model_type": "whisper"} | small if is_small else None)
    shape = (1, model.config.num_mel_bins, 2 * model.config.max_source_positions)
    return Case(model.encoder, [{"input_features": torch.randn(shape) / 2}])


# Each takes whether to make the small form.
ZOO: dict[str, Callable[[bool], Case]] = {
    "ResNet-18": _cnn(None),
    "MobileNetV2": _cnn(models.mobilenet_v2),
    "MobileNetV3": _cnn(models.mobilenet_v3_small),
    "EfficientNet-B0": _cnn(models.efficientnet_b0),
    "MiniLM": _text(MINILM, "AutoModel", model_type="bert", **_SMALL_TEXT),
    "DistilBERT": _text(
        DISTILBERT, "AutoModelForSequenceClassification", model_type="distilbert", **_SMALL_TEXT
    ),
    "ViT": _image(VIT, "AutoModelForImageClassification", model_type="vit", **_SMALL_IMAGE),
    "DINOv2": _image("facebook/dinov2-small", "AutoModel", model_type="dinov2", **_SMALL_IMAGE),
    "Whisper": _whisper,
    "distilgpt2": _text(DISTILGPT2, "AutoModelForCausalLM", model_type="gpt2", **_SMALL_TEXT),
    "SmolLM2": _text(
        SMOLLM2,
        "AutoModelForCausalLM",
        model_type="llama",
        num_key_value_heads=2,
        tie_word_embeddings=True,
        **_SMALL_TEXT,
    ),
}
