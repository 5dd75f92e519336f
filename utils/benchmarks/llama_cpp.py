"""Gives a Llama model of Hugging Face to llama.cpp, and times its decoding."""

import json
import subprocess
from pathlib import Path
from typing import Any

import gguf


def write_model(model: Any, path: Path) -> None:
    """In 4 bits by groups of 32, with the tied table in 8. Timing needs no tokenizer."""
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
        kind = kinds.F32 if weight.dim() == 1 else kinds.Q8_0 if "embed" in name else kinds.Q4_0
        data = gguf.quantize(weight.detach().numpy(), kind)
        writer.add_tensor(names.get_name(name, [".weight"]), data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def measure_tokens_a_second(llama_bench: Path, model: Path, tokens: int, threads: int) -> float:
    options = f"-p 0 -n {tokens} -t {threads} -r 3 -o json".split()
    result = subprocess.run([llama_bench, "-m", model, *options], capture_output=True, check=True)
    return float(json.loads(result.stdout)[0]["avg_ts"])
