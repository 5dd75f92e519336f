"""A language model with a cache of fixed size, in a form that exports."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicCache, EncoderDecoderCache, StaticLayer


class _Store(torch.nn.Module):
    """The keys and values of one attention layer, like those of `layer` but of another length."""

    keys: Tensor
    values: Tensor

    def __init__(self, layer: Any, length: int | None) -> None:
        super().__init__()
        for name, like in (("keys", layer.keys), ("values", layer.values)):
            batch, heads, own, depth = like.shape
            self.register_buffer(name, like.new_zeros(batch, heads, length or own, depth))

    def write(self, position: Tensor | int, keys: Tensor, values: Tensor) -> None:
        places = torch.arange(keys.shape[2]) + position
        self.keys.index_copy_(2, places, keys)
        self.values.index_copy_(2, places, values)


class _Layer(StaticLayer):  # type: ignore[misc]
    """Shows a store to the model for one call. Since the caller counts, any text can go on."""

    def __init__(self, store: Any, position: Tensor | int) -> None:
        self.keys, self.values, self.is_initialized = store.keys, store.values, True
        self.batch_size, _, self.max_cache_len, _ = store.keys.shape
        self._store, self.cumulative_length = store, position

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        self._store.write(self.cumulative_length, keys, values)
        self.cumulative_length = self.cumulative_length + keys.shape[2]
        return self.keys, self.values


def _make_stores(cache: Any, length: int | None) -> torch.nn.ModuleList:
    return torch.nn.ModuleList(_Store(layer, length) for layer in cache.layers)


class CachedModel(torch.nn.Module):
    """`source` is an example of the encoder's input, or None for a model without one.

    It has the model's own children, so that each layer keeps its path.
    """

    _whole: Any

    def __init__(self, model: Any, length: int, batch_size: int, source: Tensor | None) -> None:
        super().__init__()
        vars(self).update(_whole=model, _parameters=model._parameters, _buffers=model._buffers)
        self._modules.update(model._modules)
        self._non_persistent_buffers_set = model._non_persistent_buffers_set
        self._keywords = set(inspect.signature(model.forward).parameters)
        self._length, self._first = length, [[0]] * batch_size
        self.reads_text = source is not None and not source.is_floating_point()
        self.kv_cache = torch.nn.Module()
        if source is None:
            self._run(cache := DynamicCache(), input_ids=torch.tensor(self._first))
            self.kv_cache.own = _make_stores(cache, length)
            return
        cache, output = self._read_source(source)
        self.kv_cache.own = _make_stores(cache.self_attention_cache, length)
        size = length if self.reads_text else None
        self.kv_cache.cross = _make_stores(cache.cross_attention_cache, size)
        self.kv_cache.register_buffer("mask", torch.zeros(batch_size, length, dtype=torch.bool))
        _, own, width = output.encoder_last_hidden_state.shape
        self._memory = (batch_size, size or own, width), output.encoder_last_hidden_state.dtype

    def _run(self, cache: Any, **given: Any) -> Any:
        name = "cache" if "cache" in self._keywords else "past_key_values"
        optional = {"logits_to_keep": 1, "position_ids": given.pop("position_ids", None)}
        given |= {key: x for key, x in optional.items() if key in self._keywords}
        return self._whole.forward(**given, **{name: cache}, use_cache=True, return_dict=True)

    def _read_source(self, inputs: Tensor, mask: Tensor | None = None) -> tuple[Any, Any]:
        """Only the decoder knows how it turns the encoder's result into keys and values."""
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        given = {"attention_mask": mask} if self.reads_text else {}
        given[self._whole.main_input_name] = (
            inputs if self.reads_text else inputs.to(self._whole.dtype)
        )
        return cache, self._run(cache, decoder_input_ids=torch.tensor(self._first), **given)

    def encode(self, inputs: Tensor, mask: Tensor | None = None) -> None:
        cache: Any = self.kv_cache
        found = self._read_source(inputs, mask)[0].cross_attention_cache
        for store, layer in zip(cache.cross, found.layers, strict=True):
            store.write(0, layer.keys, layer.values)
        if self.reads_text:
            count = inputs.shape[1] if mask is None else mask.sum(1, keepdim=True)
            cache.mask.copy_(torch.arange(self._length) < count)

    def decode(self, tokens: Tensor, position: Tensor, padding: Tensor | None = None) -> Tensor:
        """`position` tokens have come before, and each text starts with its `padding`."""
        stores: Any = self.kv_cache
        cache = Cache(layers=[_Layer(store, position) for store in stores.own])
        given: dict[str, Any] = {"input_ids": tokens}
        if hasattr(stores, "cross"):
            cross: Sequence[Any] = [_Layer(store, store.keys.shape[2]) for store in stores.cross]
            cache = EncoderDecoderCache(cache, Cache(layers=cross))
            # The cache has all that the decoder needs of the encoder's result.
            memory = torch.zeros((), dtype=self._memory[1]).expand(self._memory[0])
            given = {"decoder_input_ids": tokens, "encoder_outputs": (memory,)}
            given |= {"attention_mask": stores.mask} if self.reads_text else {}
        elif padding is not None:
            places = torch.arange(tokens.shape[1]) + position - padding[:, None]
            given["position_ids"] = places.clamp(min=0)
            given["attention_mask"] = torch.arange(self._length) >= padding[:, None]
        logits: Tensor = self._run(cache, **given).logits[:, -1]
        return logits.float()
