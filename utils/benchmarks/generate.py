"""Generates text with a language model that qopt has compiled, with its KV cache."""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, StaticCache

import qopt

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Decoder(torch.nn.Module):
    """Takes the next tokens of one text, and gives the logits of the one after them."""

    def __init__(self, model: Any, length: int) -> None:
        super().__init__()
        self.model, config = model, model.config
        heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
        depth = getattr(config, "head_dim", config.hidden_size // config.num_attention_heads)
        self.cache: Any = StaticCache(config=config, max_cache_len=length)
        self.cache.early_initialization(1, heads, depth, model.dtype, model.device)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        output = self.model(tokens, past_key_values=self.cache, use_cache=True, logits_to_keep=1)
        logits: torch.Tensor = output.logits[:, -1]
        return logits


def compile_decoder(
    model: Any, length: int, recipe: str, threads: int | None = None
) -> qopt.CompiledModel:
    """The tensors of the cache, which `forward` changes, become the compiled model's state."""
    sizes = ({1: torch.export.Dim("tokens", min=1, max=length - 1)},)
    example = torch.zeros(1, 4, dtype=torch.long)
    return qopt.compile(Decoder(model, length).eval(), (example,), recipe, None, sizes, threads)


def generate(decoder: Callable[..., Any], prompt: torch.Tensor, count: int) -> Iterator[int]:
    """Picks the likeliest token each time."""
    tokens = prompt
    for _ in range(count):
        token = int(decoder(tokens).numpy().argmax())
        yield token
        tokens = torch.tensor([[token]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions", nargs="*", default=["What is the capital of France?"])
    parser.add_argument("--model", default=SMOLLM2, help="a chat model's name or folder")
    parser.add_argument("--recipe", default="int8-dynamic")
    parser.add_argument("--length", type=int, default=512, help="tokens that the cache holds")
    arguments = parser.parse_args()

    tokenizer: Any = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    decoder = compile_decoder(model, arguments.length, arguments.recipe)
    for question in arguments.questions:
        decoder.reset()
        chat = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
        room = arguments.length - prompt.input_ids.shape[1]
        if room <= 0:
            sys.exit("error: the question does not fit the cache; raise --length")
        answer, start = [], time.perf_counter()
        for token in generate(decoder, prompt.input_ids, room):
            if token == tokenizer.eos_token_id:
                break
            answer.append(token)
        rate = len(answer) / (time.perf_counter() - start)
        print(f"{question}\n{tokenizer.decode(answer)}\n({rate:.0f} tokens a second)\n")


if __name__ == "__main__":
    main()
