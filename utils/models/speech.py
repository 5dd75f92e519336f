"""Synthesized speech, and how far a transcript is from its text."""

import io
import re
import subprocess
import wave

import numpy as np
import torch
import torch.nn.functional as F

SAMPLE_RATE = 16000


def synthesize(sentence: str) -> bytes:
    """A WAV file, from eSpeak NG."""
    command = ["espeak-ng", "--stdin", "--stdout", "-s", "150"]
    return subprocess.run(command, input=sentence.encode(), capture_output=True, check=True).stdout


def speak(sentence: str) -> torch.Tensor:
    """The samples, from -1 to 1."""
    with wave.open(io.BytesIO(sound := synthesize(sentence))) as file:
        rate, frames = file.getframerate(), file.readframes(len(sound))
    x = torch.from_numpy(np.frombuffer(frames, np.int16) / np.float32(2**15))[None, None]
    resampled: torch.Tensor = F.interpolate(x, scale_factor=SAMPLE_RATE / rate, mode="linear")
    return resampled[0, 0]


def list_words(text: str) -> list[str]:
    return re.findall(r"[a-z0-9']+", text.lower())


def count_word_errors(wanted: str, got: str) -> int:
    """The words to change, add or drop."""
    words = list_words(got)
    costs = list(range(len(words) + 1))
    for word in list_words(wanted):
        above, costs = costs, [costs[0] + 1]
        for i, other in enumerate(words):
            costs.append(min(above[i] + (word != other), above[i + 1] + 1, costs[i] + 1))
    return costs[-1]
