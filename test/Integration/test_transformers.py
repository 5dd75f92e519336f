"""Attention, and a small model of each architecture."""

from collections import Counter

import pytest
import torch
import torch.nn.functional as F
from transformers import AutoTokenizer
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

import qopt
from decoder import compile_decoder, generate
from harness import FLOAT_DB, Net, Stages, assert_close_db, column, draw, function
from metrics import sqnr_db
from zoo import MINILM, ZOO, find_worst_db, flatten


def make_mask(kind, queries, keys):
    shown = torch.rand(2, 1, queries, keys) > 0.3
    shown[0, 0, 0] = False  # This query sees nothing.
    shown[1, ..., keys // 2 + 1 :] = False
    return {
        "boolean": shown,
        "added": torch.rand(1, 6, queries, keys).masked_fill(~shown[:1], -torch.inf),
        "least": (~shown[:, :, :1]) * torch.finfo().min,
        "matrix": shown[1, 0],
        "padding": torch.arange(keys) <= torch.tensor([keys // 2, keys]).view(2, 1, 1, 1),
        "queries": shown[..., :1],
    }[kind]


@pytest.mark.parametrize(
    "mask", [None, "causal", "boolean", "added", "least", "matrix", "padding", "queries"]
)
@pytest.mark.parametrize(
    ("queries", "keys", "depth", "value_depth", "groups"),
    [
        (1, 1, 1, 1, 6),
        (1, 50, 64, 64, 2),
        (3, 17, 21, 35, 3),
        (33, 33, 32, 32, 6),
        (70, 9, 5, 11, 1),
        (13, 20, 48, 16, 6),
        (275, 40, 16, 19, 3),
    ],
)
def test_attention_matches_pytorch_and_the_reference(
    mask, queries, keys, depth, value_depth, groups
):
    def body(q, k, v, *masks):
        result = F.scaled_dot_product_attention(
            q.transpose(1, 2),
            k,
            v.transpose(1, 2),
            *masks,
            is_causal=mask == "causal",
            enable_gqa=True,
        )
        return result.transpose(1, 2)

    inputs = draw((2, queries, 6, depth), (2, groups, keys, depth), (2, keys, groups, value_depth))
    inputs += () if mask in (None, "causal") else (make_mask(mask, queries, keys),)
    stages = Stages(function(body), [inputs], "fp32")
    assert "permute" not in {op["kind"] for op in stages.report["ops"]}
    for run in (stages.delegated, stages.reference):
        assert_close_db(body(*inputs), run(*inputs), FLOAT_DB)


@pytest.mark.parametrize(
    "shapes", [[(5, 8)] * 3, [(3, 5, 8)] * 3, [(2, 3, 4, 5, 8), (3, 1, 6, 8), (2, 1, 1, 6, 2)]]
)
def test_attention_at_other_ranks(shapes):
    model, inputs = function(F.scaled_dot_product_attention), draw(*shapes)
    assert_close_db(model(*inputs), qopt.compile(model, inputs, "fp32")(*inputs), FLOAT_DB)


@pytest.mark.parametrize("name", [name for name in ZOO if "Net" not in name] + ["MobileNetV3"])
def test_each_architecture(name):
    case = ZOO[name](True)
    program = case.export()
    exact = qopt.compile(program, recipe="fp32")
    assert find_worst_db(case, exact) > 80
    assert type(exact(**case.inputs[0])) is type(case.model(**case.inputs[0]))

    fast = qopt.compile(program, recipe="int8-dynamic")
    for op in fast.report.to_dict()["ops"]:
        if op["kind"] in ("linear", "addmm"):
            assert op["delegate"] is not None
            assert op["precision"] == (
                "int8-weight-only" if op["name"] == "lm_head" else "int8-dynamic"
            )
    if name != "MobileNetV3":  # Its random weights amplify rounding.
        assert find_worst_db(case, fast) > 25


def count_kinds(name):
    fast = qopt.compile(ZOO[name](True).export(), recipe="fp32")
    return Counter(op["kind"] for op in fast.report.to_dict()["ops"])


def test_norms_rotary_gelu_and_grouped_attention_are_recovered():
    llama, gpt = count_kinds("SmolLM2"), count_kinds("distilgpt2")
    assert (llama["rms_norm"], llama["rotary"], llama["attention"]) == (5, 4, 2)
    assert (llama["rsqrt"], llama["neg"], gpt["gelu"], gpt["tanh"]) == (0, 0, 2, 0)
    assert llama["expand"] <= 2  # Only those of the mask and the frequencies.


def test_minilm_in_int8():
    case = ZOO["MiniLM"](False)
    sentences = ["A man is playing a guitar.", "It has rained all week, and the river is high."]
    inputs = dict(
        AutoTokenizer.from_pretrained(MINILM)(sentences, padding=True, return_tensors="pt")
    )
    del inputs["token_type_ids"]
    fast = qopt.compile(
        case.model, case.inputs[0], "int8-dynamic", dynamic_shapes=case.dynamic_shapes
    )
    assert sqnr_db(case.model(**inputs).last_hidden_state, fast(**inputs).last_hidden_state) > 22


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_checkpoint_in_16_bits_computes_in_32(dtype):
    case = ZOO["SmolLM2"](True)
    inputs, model = case.inputs[0], case.model.to(dtype)
    (actual,) = flatten(qopt.compile(model, inputs, "fp32")(**inputs))
    assert actual.dtype == dtype
    assert sqnr_db(model.float()(**inputs).logits, actual) > 45


@pytest.mark.parametrize("name", ["SmolLM2", "distilgpt2"])
def test_greedy_decoding_with_the_cache_gives_pytorchs_tokens(name):
    model = ZOO[name](True).model
    for parameter in model.parameters():
        parameter.data *= 8 if parameter.dim() == 2 else 1  # Or it would repeat one token.
    decoder = compile_decoder(model, 48, "fp32", torch.zeros(1, 4, dtype=torch.long))
    for length in (9, 1, 36):
        tokens = prompt = torch.randint(300, (1, length))
        for _ in range(12):
            tokens = torch.cat([tokens, model(tokens).logits[:, -1:].argmax(-1)], 1)
        decoder.reset()
        assert list(generate(decoder, prompt, 12)) == tokens[0, length:].tolist()
    with pytest.raises(qopt.Error, match="got the index 48, outside its range from 0 to 47"):
        decoder(tokens[:, :2])


def test_hugging_faces_own_cache_wrapper():
    model = ZOO["SmolLM2"](True).model
    model.generation_config.update(use_cache=True, cache_implementation="static")
    wrapper = TorchExportableModuleWithStaticCache(model, 1, 16).eval()
    steps = [
        {"input_ids": torch.tensor([[7 * i]]), "cache_position": torch.tensor([i])}
        for i in range(5)
    ]
    fast = qopt.compile(wrapper, steps[0], "fp32")
    with torch.no_grad():
        for step in steps:
            assert_close_db(wrapper(**step), fast(**step), FLOAT_DB)


@pytest.mark.parametrize("recipe", ["fp32", "fp16-dynamic", "int8-dynamic", "int4-dynamic"])
def test_a_tied_table_is_stored_once(recipe):
    table, head = torch.nn.Embedding(4096, 64), torch.nn.Linear(64, 4096, bias=False)
    head.weight = table.weight
    model, ids = (
        Net(lambda m, x: m.head(m.table(x).tanh()), table=table, head=head),
        torch.tensor([1, 9]),
    )
    fast = qopt.compile(model, (ids,), recipe)
    size = {"fp32": 4, "fp16-dynamic": 2}.get(recipe, 1)
    assert fast.nbytes < 1.1 * size * table.weight.numel()
    assert column(fast, "precision")["table"] == column(fast, "precision")["head"]
    assert_close_db(model(ids), fast(ids), 35)


def test_a_rule_that_names_the_head_is_followed():
    table, head = torch.nn.Embedding(4096, 64), torch.nn.Linear(64, 4096, bias=False)
    head.weight = table.weight
    model, ids = (
        Net(lambda m, x: m.head(m.table(x).tanh()), table=table, head=head),
        torch.tensor([1, 9]),
    )
    config = qopt.Config("int4-dynamic").set_module_name("head", "int4-dynamic")
    fast = qopt.compile(model, (ids,), config)
    assert column(fast, "precision")["head"] == "int4-dynamic"
    assert fast.nbytes < 0.6 * table.weight.numel()
    assert_close_db(model(ids), fast(ids), 15)
