"""The programs in utils/examples, with real models where those can be had."""

import io
import json
import runpy
import sys

import pytest
import torch
from PIL import Image
from skimage import data
from torchvision import models
from torchvision.ops import box_iou
from transformers import AutoProcessor

import qopt
import speech
from harness import FLOAT_DB, ROOT, assert_close_db
from zoo import WHISPER, load

EXAMPLES = ROOT / "utils/examples"
pytestmark = pytest.mark.usefixtures("one_thread")


@pytest.fixture
def run(monkeypatch, capsys):
    def run_example(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run_example


def test_chat(run, monkeypatch):
    questions = "What is the capital of France?\n\nAnd what is that of Italy?\n"
    monkeypatch.setattr(sys, "stdin", io.StringIO(questions))
    first, second = run("chat.py", "--max-new-tokens", 12).splitlines()
    assert "Paris" in first
    assert "Rome" in second


def test_transcribe(run, tmp_path):
    # The float model is sure of each token of these, so rounding must change none.
    texts = ["Thank you very much for your help.", "Please open the window in the morning."]
    paths = [tmp_path / f"{index}.wav" for index in range(2)]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(speech.synthesize(text))
    heard = run("transcribe.py", *paths, "--language", "English").splitlines()
    assert speech.count_word_errors(texts[1], heard[1]) == 0

    read_sound = runpy.run_path(str(EXAMPLES / "transcribe.py"))["read_sound"]
    processor, sounds = (
        AutoProcessor.from_pretrained(WHISPER),
        [read_sound(x, 16000) for x in paths],
    )
    features = processor(sounds, sampling_rate=16000, return_tensors="pt")
    tokens = load(WHISPER, "AutoModelForSpeechSeq2Seq").generate(**features, language="English")
    assert heard == processor.batch_decode(tokens, skip_special_tokens=True)


def test_whispers_prompts_give_the_tokens_of_transformers():
    model, processor = (
        load(WHISPER, "AutoModelForSpeechSeq2Seq"),
        AutoProcessor.from_pretrained(WHISPER),
    )
    sounds = [speech.speak(text).numpy() for text in ("Good morning.", "Please open the window.")]
    features = processor(sounds, sampling_rate=16000, return_tensors="pt")
    exact = qopt.compile_generator(model, "fp32", max_length=32)
    for settings in ({}, {"language": "de", "task": "translate"}):
        wanted = model.generate(**features, **settings, max_new_tokens=8)
        assert torch.equal(exact.generate(**features, **settings, max_new_tokens=8), wanted)
    with pytest.raises(qopt.Error, match="no language 'Klingon'"):
        exact.generate(features, language="Klingon")


def make_ssd(photos):
    """Random weights, with batch norms that fit the photos, and a few confident scores."""
    ssd = models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, score_thresh=0.5)
    for module in ssd.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum, module.bias.data = 1, module.bias + 2
    images = torch.stack(photos).permute(0, 3, 1, 2) / 127.5 - 1
    ssd.head(list(ssd.backbone(images).values()))
    for _, last in ssd.head.classification_head.module_list:
        last.weight -= last.weight.mean(1, keepdim=True)
        last.weight *= 2
    return ssd.eval()


@pytest.mark.filterwarnings("ignore:`create_unbacked_symint")
def test_detect(run, tmp_path):
    example = runpy.run_path(str(EXAMPLES / "detect.py"))
    paths = [tmp_path / f"{name}.png" for name in ("astronaut", "coffee", "cat", "rocket")]
    for path in paths:
        Image.fromarray(getattr(data, path.stem)()).save(path)
    photos = [example["to_pixels"](Image.open(path)) for path in paths]
    ssd = make_ssd(photos)
    exact = qopt.compile(example["Detector"](ssd).eval(), (photos[0],), "fp32")
    wanted = ssd([photo.permute(2, 0, 1) / 255 for photo in photos])
    assert all(0 < len(found["boxes"]) < ssd.detections_per_img for found in wanted)
    for photo, found in zip(photos, wanted, strict=True):
        assert_close_db(tuple(found.values()), exact(photo), FLOAT_DB - 20)

    torch.save(ssd.state_dict(), tmp_path / "weights.pt")
    lines = run("detect.py", *paths, "--weights", tmp_path / "weights.pt").splitlines()
    boxes = [json.loads(x.split(" at ")[1]) for x in lines if x.startswith(str(paths[0]))]
    overlaps = box_iou(wanted[0]["boxes"] * 512 / 320, torch.tensor(boxes).float())
    assert (overlaps.amax(1) > 0.7).float().mean() > 0.7
