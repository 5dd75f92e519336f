"""Measures how many tokens a second SmolLM2 decodes, in qopt and in its peers."""

import argparse
import copy
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, PerGroup, quantize_
from transformers import AutoTokenizer
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

import llama_cpp
import qopt
import zoo
from contenders import Saved, lower_to_executorch
from decoder import SMOLLM2, compile_decoder, generate
from metrics import median_ms

CACHE_LENGTH, TOKENS = 256, 64


def check_tokens(model: Any) -> None:
    tokenizer: Any = AutoTokenizer.from_pretrained(SMOLLM2)
    prompt = tokenizer("The first thing to know about compilers is", return_tensors="pt").input_ids
    expected = model.generate(prompt, do_sample=False, max_new_tokens=TOKENS, use_cache=True)[
        0, prompt.shape[1] :
    ]
    decoder = compile_decoder(model, CACHE_LENGTH, "fp32")
    if list(generate(decoder, prompt, len(expected))) != expected.tolist():
        sys.exit("error: in fp32, qopt gives other tokens than PyTorch")
    print(f"In fp32, qopt gives the same {len(expected)} tokens as PyTorch.")


def save_executorch(model: Any, folder: Path) -> Saved:
    model = copy.deepcopy(model)
    model.config.use_cache = True
    model.generation_config.update(use_cache=True, cache_implementation="static")
    int4 = torch.int4  # type: ignore[attr-defined]
    quantize_(model, Int8DynamicActivationIntxWeightConfig(int4, weight_granularity=PerGroup(32)))
    wrapper = TorchExportableModuleWithStaticCache(model, 1, CACHE_LENGTH).eval()
    example = {"input_ids": torch.tensor([[1]]), "cache_position": torch.tensor([0])}
    return lower_to_executorch(torch.export.export(wrapper, (), example, strict=True), folder)


def time_decoding(
    decoders: dict[str, qopt.CompiledModel], peer: Callable[..., Any]
) -> dict[str, float]:
    token = torch.tensor([[100]])

    def decode(decoder: qopt.CompiledModel) -> Callable[[], Any]:
        return lambda: [decoder.reset(), *generate(decoder, token, TOKENS)]  # type: ignore[func-returns-value]

    runs = {name: decode(decoder) for name, decoder in decoders.items()}
    runs["ExecuTorch, int4"] = lambda: [
        peer(token, torch.tensor([i])).numpy().argmax() for i in range(TOKENS)
    ]
    return {name: 1000 * TOKENS / ms for name, ms in median_ms(runs, 3, 1).items()}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--llama-bench", type=Path, help="llama.cpp's program, to run it too")
    arguments = parser.parse_args()
    model = zoo.load(SMOLLM2, "AutoModelForCausalLM")
    check_tokens(model)
    with tempfile.TemporaryDirectory() as folder:
        peer, gguf = save_executorch(model, Path(folder)), Path(folder) / "model.gguf"
        if arguments.llama_bench:
            llama_cpp.write_model(model, gguf)
        for threads in arguments.threads:
            decoders = {
                f"qopt, {recipe}": compile_decoder(
                    model, CACHE_LENGTH, f"{recipe}-dynamic", threads
                )
                for recipe in ("int8", "int4")
            }
            rates = time_decoding(decoders, peer.load(threads))
            if arguments.llama_bench:
                rates["llama.cpp, Q4_0"] = llama_cpp.measure_tokens_a_second(
                    arguments.llama_bench, gguf, TOKENS, threads
                )
            print(f"{f'{threads} thread(s)':18}{'tokens/s':>9}{'/ ExecuTorch':>14}")
            for name, rate in rates.items():
                print(f"{name:18}{rate:9.1f}{rate / rates['ExecuTorch, int4']:14.2f}", flush=True)


if __name__ == "__main__":
    main()
