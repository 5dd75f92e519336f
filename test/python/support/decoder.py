"""A Hugging Face language model with its own StaticCache, as a user may wrap it."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from transformers import StaticCache

import qopt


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
    model: Any, length: int, recipe: str, example: torch.Tensor, threads: int | None = None
) -> qopt.CompiledModel:
    """The tensors of the cache, which `forward` changes, become the compiled model's state.

    The result is judged on `example`, so that should be real text.
    """
    sizes = ({1: torch.export.Dim("tokens", min=1, max=length - 1)},)
    return qopt.compile(Decoder(model, length).eval(), (example,), recipe, None, sizes, threads)


def generate(decoder: Callable[..., Any], prompt: torch.Tensor, count: int) -> Iterator[int]:
    """Picks the likeliest token each time."""
    tokens = prompt
    for _ in range(count):
        token = int(decoder(tokens).numpy().argmax())
        yield token
        tokens = torch.tensor([[token]])
