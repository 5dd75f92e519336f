"""Prints what is said in WAV files, with Whisper."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.io import wavfile
from scipy.signal import resample_poly
from transformers import AutoModelForSpeechSeq2Seq, AutoProcessor

import qopt


def read_sound(file: Any, rate: int) -> NDArray[np.float32]:
    """One channel at this `rate`, from -1 to 1."""
    own_rate, samples = wavfile.read(file)
    if samples.dtype.kind != "f":
        limits = np.iinfo(samples.dtype)
        half = (limits.max - limits.min + 1) / 2
        samples = (samples - (limits.min + half)) / half
    mono = samples.mean(1) if samples.ndim == 2 else samples
    return np.asarray(resample_poly(mono, rate, own_rate), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--language", help="by default the model detects it")
    arguments = parser.parse_args()

    processor: Any = AutoProcessor.from_pretrained(arguments.model)
    rate, window = processor.feature_extractor.sampling_rate, processor.feature_extractor.n_samples
    sounds = [read_sound(file, rate) for file in arguments.files]
    generator = qopt.compile_generator(AutoModelForSpeechSeq2Seq.from_pretrained(arguments.model))
    for sound in sounds:
        # Whisper hears half a minute at a time.
        for start in range(0, len(sound), window):
            features = processor(sound[start : start + window], sampling_rate=rate)
            tokens = generator.generate(features, language=arguments.language)
            print(processor.decode(tokens[0], skip_special_tokens=True), end="")
        print()


if __name__ == "__main__":
    try:
        main()
    except (qopt.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
