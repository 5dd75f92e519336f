"""`qopt.compile_generator`, held to the `generate` of transformers on small random models."""

import copy
import pickle
import subprocess
import sys
from collections import Counter
from functools import cache

import numpy as np
import pytest
import torch
import transformers as hf

import qopt
from qopt.compiler import stages

TOKENS = {"vocab_size": 96, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
CAUSAL = TOKENS | {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.3,
}
SEQ2SEQ = TOKENS | {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "init_std": 0.3}
SEQ2SEQ |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
SEQ2SEQ |= {"encoder_ffn_dim": 64, "decoder_ffn_dim": 64, "decoder_start_token_id": 1}
MODELS = {
    "llama": lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**CAUSAL)),
    "sliding": lambda: hf.MistralForCausalLM(hf.MistralConfig(sliding_window=5, **CAUSAL)),
    "gpt2": lambda: hf.GPT2LMHeadModel(
        hf.GPT2Config(n_embd=32, n_layer=2, n_head=2, initializer_range=0.3, **TOKENS)
    ),
    "t5": lambda: hf.T5ForConditionalGeneration(
        hf.T5Config(d_model=32, d_kv=8, d_ff=64, num_layers=2, decoder_start_token_id=0, **TOKENS)
    ),
    "bart": lambda: hf.BartForConditionalGeneration(hf.BartConfig(**SEQ2SEQ)),
}
PROMPT = torch.tensor([[1, 17, 40, 5, 17, 40, 63]])


@cache
def make(name, batch_size=1):
    torch.manual_seed(0)
    model = MODELS[name]().eval()
    return model, qopt.compile_generator(model, "fp32", None, 48, batch_size, threads=1)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_generates_the_same(duplicate):
    _, generator = make("llama")
    expected = generator.generate(PROMPT, max_new_tokens=9)
    assert torch.equal(duplicate(generator).generate(PROMPT, max_new_tokens=9), expected)


def test_its_own_text_is_read_from_the_start(monkeypatch):
    """Else the model would be judged with a cache of zeros before that text."""
    compile, calls = stages.compile, []
    monkeypatch.setattr(stages, "compile", lambda *given: calls.extend(given[3]) or compile(*given))
    qopt.compile_generator(MODELS["gpt2"]().eval(), max_length=48)
    lengths, starts = zip(*((x[0].shape[1], int(x[1])) for _, x in calls), strict=True)
    assert list(starts) == [0, *np.cumsum(lengths[:-1])]


def make_batch(at_start):
    mask = torch.arange(7) < torch.tensor([[7], [2], [5]])
    mask = mask.flip(1) if at_start else mask
    return {"input_ids": torch.randint(3, 96, (3, 7)) * mask, "attention_mask": mask.long()}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("batch_size", [1, 2])
def test_greedy_tokens_of_a_padded_batch(name, batch_size):
    model, fast = make(name, batch_size)
    batch = make_batch(at_start=not model.config.is_encoder_decoder)
    wanted = model.generate(**batch, max_new_tokens=16)
    assert torch.equal(fast.generate(**batch, max_new_tokens=16), wanted)
    ends = {"eos_token_id": [int(wanted[0, -9]), int(wanted[1, -3])]}
    assert torch.equal(fast.generate(**batch, **ends), model.generate(**batch, **ends))


@pytest.mark.parametrize("name", ["llama", "bart"])
def test_settings(name):
    model, fast = make(name)
    plain = model.generate(PROMPT, max_new_tokens=8)[0, -8:].tolist()
    for settings in (
        {"max_length": 12},
        {"repetition_penalty": 1.7},
        {"no_repeat_ngram_size": 1},
        {"no_repeat_ngram_size": 2},
        {"eos_token_id": plain[1], "min_new_tokens": 5},
        {"eos_token_id": plain[1], "min_length": 11},
        {"suppress_tokens": plain[:3]},
        {"begin_suppress_tokens": plain[:1]},
        {"bad_words_ids": [plain[1:3], plain[5:6]]},
        {"forced_bos_token_id": 9, "forced_eos_token_id": 8},
    ):
        wanted = model.generate(PROMPT, **settings)
        assert torch.equal(fast.generate(PROMPT, **settings), wanted), settings


@pytest.mark.parametrize(
    "settings", [{"top_k": 4}, {"top_k": 0, "top_p": 0.6, "temperature": 1.5}, {"min_p": 0.3}]
)
def test_sampling_has_the_distribution_of_transformers(settings):
    (model, fast), count = make("llama"), 1500
    settings = settings | {"do_sample": True, "max_new_tokens": 1}
    output = model.generate(PROMPT, output_scores=True, return_dict_in_generate=True, **settings)
    odds = output.scores[0][0].softmax(0)
    drawn = fast.generate(PROMPT.expand(count, -1), seed=1, **settings)[:, -1]
    assert set(Counter(drawn.tolist())) == set(odds.nonzero().flatten().tolist())
    assert (drawn.bincount(minlength=96) / count - odds).abs().max() < 0.04


def test_a_seed_repeats():
    fast = make("llama")[1]
    first, again, other = (fast.generate(PROMPT, do_sample=True, seed=x) for x in (3, 3, 4))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


class Streamer(list):
    def put(self, tokens):
        self.append(tokens.flatten().tolist())

    def end(self):
        self.append(None)


@pytest.mark.parametrize("name", ["llama", "t5"])
def test_streams(name):
    (model, fast), wanted, got = make(name), Streamer(), Streamer()
    model.generate(PROMPT, streamer=wanted)
    fast.generate(PROMPT, streamer=got)
    assert got == wanted
    # Two streams that take turns on one cache do not disturb each other.
    other = list(fast.stream(PROMPT.flip(1)))
    turns = list(zip(fast.stream(PROMPT), fast.stream(PROMPT.flip(1)), strict=False))
    assert turns
    assert turns == list(zip((x for (x,) in wanted[1:-1] if x != 2), other, strict=False))


def test_a_conversation_reads_only_what_is_new():
    model, fast = make("llama")
    fast = fast.with_new_state()
    text = torch.cat([fast.generate(PROMPT, max_new_tokens=4), PROMPT], 1)
    decode, read = fast.model.decode, []
    fast.model.decode = lambda tokens, *rest: read.append(tokens.size) or decode(tokens, *rest)
    wanted = model.generate(text, max_new_tokens=2)
    assert torch.equal(fast.generate(text, max_new_tokens=2), wanted)
    assert read == [8, 1]


def test_a_full_cache_leaves_the_state_usable():
    model, fast = make("llama")
    with pytest.raises(qopt.Error, match="the cache is full: it holds 48 tokens"):
        fast.generate(PROMPT, min_new_tokens=60, max_new_tokens=60)
    longest = {"min_new_tokens": 42, "max_new_tokens": 42}
    assert torch.equal(fast.generate(PROMPT, **longest), model.generate(PROMPT, **longest))
    text = torch.randint(3, 96, (1, 48))
    wanted = model.generate(text, max_new_tokens=1)
    assert torch.equal(fast.generate(text, max_new_tokens=1), wanted)


@pytest.mark.parametrize(
    ("inputs", "settings", "message"),
    [
        (PROMPT, {"num_beams": 4}, "the call has num_beams=4, which qopt cannot do"),
        (PROMPT, {"temprature": 2}, "no setting 'temprature'"),
        (PROMPT, {"do_sample": True, "temperature": 0}, "pass do_sample=False"),
        (PROMPT, {"max_new_tokens": 2.5}, "max_new_tokens must be a whole number"),
        (PROMPT, {"max_length": 3}, "the prompt has 7 tokens"),
        (PROMPT, {"language": "en"}, "only a speech model"),
        (PROMPT, {"attention_mask": [[1]]}, "attention_mask has shape"),
        (PROMPT, {"suppress_tokens": list(range(96))}, "rule out every token"),
        (PROMPT[0], {}, "must be a batch"),
        (PROMPT * 0, {}, "nothing but padding"),
        (PROMPT + 90, {}, "no token 107"),
        ("Hello", {}, "a tokenizer turns text into them"),
        (None, {}, "takes input_ids once"),
    ],
)
def test_bad_calls(inputs, settings, message):
    with pytest.raises(qopt.Error, match=message):
        make("llama")[1].generate(inputs, **settings)


def test_the_generation_config_is_followed_and_saved(tmp_path):
    model = MODELS["llama"]().eval()
    model.generation_config.update(num_beams=3, repetition_penalty=2.0, max_new_tokens=9)
    qopt.compile_generator(model, "fp32", max_length=32).save(tmp_path)
    with pytest.raises(qopt.Error, match=r"generation config has num_beams=3.*pass num_beams=1"):
        qopt.load(tmp_path).generate(PROMPT)
    code = (
        "import sys, qopt\n"
        f"print(qopt.load(sys.argv[1]).generate({PROMPT.tolist()}, num_beams=1).tolist())\n"
        "assert not {'torch', 'transformers'} & sys.modules.keys()"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
    assert printed == f"{model.generate(PROMPT, num_beams=1).tolist()}\n"


@pytest.mark.parametrize("recipe", ["int8-dynamic", "int8-static"])
def test_quantized_with_calibration(recipe):
    model = hf.LlamaForCausalLM(hf.LlamaConfig(**CAUSAL | {"initializer_range": 0.02})).eval()
    prompts = [{"input_ids": torch.randint(3, 96, (1, 9))} for _ in range(3)]
    fast = qopt.compile_generator(model, recipe, prompts, 32)
    rows = [row for row in fast.report.to_dict()["ops"] if row["name"].endswith("down_proj")]
    assert [row["precision"][:4] for row in rows] == ["int8"] * 2
    got, wanted = fast.model.decode(PROMPT.numpy(), np.array(0)), model(PROMPT).logits[:, -1]
    assert np.corrcoef(got[0], wanted[0])[0, 1] > 0.995


@pytest.mark.parametrize(
    ("make_model", "options", "message"),
    [
        (lambda: torch.nn.Linear(2, 2), {}, "a model of transformers that can generate"),
        (MODELS["gpt2"], {"max_length": 5000}, "from 8 to 1024"),
        (MODELS["gpt2"], {"batch_size": 0}, "batch_size must be"),
        (MODELS["gpt2"], {"calibration": iter([])}, "calibration is empty"),
        (
            lambda: hf.MambaForCausalLM(
                hf.MambaConfig(hidden_size=16, num_hidden_layers=1, **TOKENS)
            ),
            {},
            "MambaForCausalLM .* cache of .*fixed size",
        ),
    ],
)
def test_bad_models(make_model, options, message):
    with pytest.raises(qopt.Error, match=message):
        qopt.compile_generator(make_model().eval(), **options)
