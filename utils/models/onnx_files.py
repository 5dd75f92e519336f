"""ONNX files that people ship, with data for them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import transformers
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

import speech
import zoo

Feed = dict[str, NDArray[Any]]
# Gives the outputs in order.
Runner = Callable[[Feed], Any]

CALIBRATION_LINES = [
    "The harbour opens at 6:45 on weekdays",
    "Seven ferries left before the storm",
    "Invoice 2041 is due in March",
    "Quiet zebras jump over a wide fence",
    "Platform 9 has moved to the east hall",
    "Keep this receipt for your records",
    "Total: 318.70 including delivery",
    "Fresh bread and coffee, open daily",
]
TEST_LINES = [
    "Our library lends maps and music",
    "Gate 12 closes in five minutes",
    "Please water the plants on Sunday",
    "The bridge was built in 1897",
    "Boxes must weigh under 25 kg",
    "A yellow kite flew above the roofs",
    "Call the front desk after midnight",
    "Chapter 4 explains the whole method",
]
_CHUNK, _CONTEXT, _STATE = 512, 64, 128


@dataclass
class File:
    path: Path
    recipe: str
    calibration: list[Feed]
    # Of several sizes. The first is typical.
    tests: list[Feed]


def find_packaged(package: str, name: str) -> Path:
    return next(Path(x.locate()) for x in distribution(package).files or () if x.name == name)


def open_session(path: Path, threads: int = 1) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, settings, ["CPUExecutionProvider"])


def as_runner(fast: Callable[..., Any]) -> Runner:
    return lambda feed: outputs if isinstance(outputs := fast(**feed), tuple) else [outputs]


def render(lines: list[str], height: int, width: int, size: int) -> NDArray[np.float32]:
    """One image of dark text on a light ground, from -1 to 1."""
    image = Image.new("RGB", (width, height), (245, 243, 235))
    for index, line in enumerate(lines):
        place = (size // 3, (index + 0.5) * height / len(lines))
        ImageDraw.Draw(image).text(place, line, (20, 25, 50), ImageFont.load_default(size), "lm")
    return np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1


def read_text(path: Path, scores: NDArray[Any]) -> str:
    """Decodes one row of the recognizer's output, in which 0 is a gap."""
    letters = open_session(path).get_modelmeta().custom_metadata_map["character"].splitlines()
    best = scores.argmax(-1)
    alphabet = ["", *letters, " "]
    return "".join(alphabet[i] for i in best[np.diff(best, prepend=0) != 0]).strip()


def _detector() -> File:
    pages = [(CALIBRATION_LINES[i:], 480, 640, 18 + 4 * i) for i in range(4)]
    tests = [render(TEST_LINES, 640, 640, 30), render(TEST_LINES[:3], 160, 416, 20)]
    tests.append(np.concatenate([render([line], 64, 352, 18) for line in TEST_LINES[:2]]))
    path = find_packaged("rapidocr", "PP-OCRv6_det_small.onnx")
    return File(path, "int8-static", [{"x": render(*x)} for x in pages], [{"x": x} for x in tests])


def _line_reader(name: str, width: int) -> File:
    calibration = [render([x], 48, width, 26 + i) for i, x in enumerate(CALIBRATION_LINES)]
    calibration += [x[..., ::-1, ::-1].copy() for x in calibration[:4]]
    tests = [render([line], 48, width + 7 * i, 30) for i, line in enumerate(TEST_LINES)]
    tests.append(np.concatenate([render([line], 48, width, 28) for line in TEST_LINES[:3]]))
    path = find_packaged("rapidocr", name)
    return File(path, "int8-static", [{"x": x} for x in calibration], [{"x": x} for x in tests])


def _encoder(name: str) -> File:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(zoo.MINILM)

    def feed(texts: list[str]) -> Feed:
        options = {"padding": True, "truncation": True, "max_length": 128}
        return dict(tokenizer(texts, return_tensors="np", return_token_type_ids=True, **options))

    tests = [[". ".join(TEST_LINES * 3)], TEST_LINES, ["Yes"]]
    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}"))
    return File(path, "int8-dynamic", [feed(CALIBRATION_LINES)], list(map(feed, tests)))


@cache
def _speak(text: tuple[str, ...]) -> NDArray[np.float32]:
    """Sentences with pauses, over faint noise. Each row is a chunk after the end of the last."""
    pause = np.zeros(speech.SAMPLE_RATE, np.float32)
    sound = np.concatenate([x for line in text for x in (pause, speech.speak(line).numpy())])
    sound += np.random.default_rng(0).normal(0, 0.003, len(sound)).astype(np.float32)
    return np.lib.stride_tricks.sliding_window_view(sound, _CONTEXT + _CHUNK)[::_CHUNK].copy()


def listen(run: Runner, lines: list[str], is_whole: bool) -> Iterator[tuple[Feed, NDArray[Any]]]:
    """Each call of a voice detector on those sentences, with the chances of speech it gives."""
    chunks, state = _speak(tuple(lines)), np.zeros((2, 1, _STATE), np.float32)
    for part in np.array_split(chunks, len(lines) if is_whole else len(chunks)):
        rest = {"h": state[:1], "c": state[1:]} if is_whole else {"state": state}
        feed = {"input": part} | rest | ({} if is_whole else {"sr": np.array(speech.SAMPLE_RATE)})
        chances, *states = run(feed)
        state = np.concatenate(states)
        yield feed, chances.ravel()


def _voice_detector(name: str) -> File:
    path, is_whole = find_packaged("silero-vad", name), "sequence" in name
    run = partial(open_session(path).run, None)
    calibration, tests = (
        [feed for feed, _ in listen(run, lines[:4], is_whole)]
        for lines in (CALIBRATION_LINES, TEST_LINES)
    )
    if not is_whole:
        tests = tests[45::40]
        inputs, states = ([feed[key] for feed in tests] for key in ("input", "state"))
        tests.append(tests[0] | {"input": np.concatenate(inputs), "state": np.hstack(states)})
    return File(path, "int8-dynamic", calibration, tests)


FILES: dict[str, Callable[[], File]] = {
    "MiniLM": partial(_encoder, "model.onnx"),
    "MiniLM, quantized": partial(_encoder, "model_quantized.onnx"),
    "OCR detection": _detector,
    "OCR recognition": partial(_line_reader, "PP-OCRv6_rec_small.onnx", 640),
    "OCR orientation": partial(_line_reader, "ch_ppocr_mobile_v2.0_cls_mobile.onnx", 192),
    "Silero": partial(_voice_detector, "silero_vad.onnx"),
    "Silero, 16 kHz": partial(_voice_detector, "silero_vad_16k_op15.onnx"),
    "Silero, sequence": partial(_voice_detector, "silero_vad_16k_sequence.onnx"),
}
