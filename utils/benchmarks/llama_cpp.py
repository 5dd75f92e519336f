"""Gives a Llama model of Hugging Face to llama.cpp, and times it."""

import json
import subprocess
from pathlib import Path
from typing import Any

import gguf


def write_model(model: Any, path: Path, bits: int) -> None:
    """In 4 or 8 bits by groups of 32, with the tied table in 8. Timing needs no tokenizer."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    kinds = gguf.GGMLQuantizationType
    for name, weight in model.named_parameters():
        kind = kinds.Q8_0 if "embed" in name or bits == 8 else kinds.Q4_0
        kind = kinds.F32 if weight.dim() == 1 else kind
        data = gguf.quantize(weight.detach().numpy(), kind)
        writer.add_tensor(names.get_name(name, [".weight"]), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def measure_tokens_a_second(
    llama_bench: Path, model: Path, tokens: int, prompt: int, threads: int
) -> tuple[float, float]:
    """Of decoding and of prefill, each with or without flash attention, whichever is faster."""
    options = f"-p {prompt} -n {tokens} -t {threads} -fa on,off -r 2 -o json".split()
    result = subprocess.run([llama_bench, "-m", model, *options], capture_output=True, check=True)
    rows = json.loads(result.stdout)
    decoding, prefill = (max(x["avg_ts"] for x in rows if x[key]) for key in ("n_gen", "n_prompt"))
    return decoding, prefill
