"""Models and arguments that qopt cannot take give a `qopt.Error` with the cause and the remedy."""

import pytest
import torch
import torch.ao.quantization as ao
from torch import nn
from torch.nn.utils import rnn
from transformers import LlamaConfig, LlamaForCausalLM

import qopt
from harness import Net, draw, function
from qopt.frontends.torch.converters import registry


def packed():
    def body(m, x):
        lengths = (x[:, 0, 0] > -9).long() * 3
        return m.rnn(rnn.pack_padded_sequence(x, lengths, batch_first=True))[1]

    return Net(body, rnn=nn.GRU(4, 4, batch_first=True))


def quantized_statically():
    model = nn.Sequential(ao.QuantStub(), nn.Linear(4, 4), ao.DeQuantStub()).eval()
    model.qconfig = ao.default_qconfig
    observed = ao.prepare(model)
    observed(*draw((2, 3, 4)))
    return ao.convert(observed)


def returns_its_cache():
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    llama = LlamaForCausalLM(LlamaConfig(vocab_size=9, num_hidden_layers=1, **sizes))
    return Net(lambda m, x: m.llama(x[..., 0].abs().long()), llama=llama)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (packed, "a packed sequence.* on the padded batch"),
        (quantized_statically, "module '0' is already quantized.* the float model"),
        (lambda: ao.quantize_dynamic(nn.Sequential(nn.Linear(4, 4))), "is already quantized"),
        (returns_its_cache, "returns its cache.*use_cache=False"),
        (lambda: function(lambda x: {x}), "returns an object that export does not know"),
        (lambda: function(lambda x: x if x.sum() > 0 else -x), r"torch\.where.*failures\.py:\d+"),
        (lambda: function(lambda x: torch.tensor(x.numpy())), "into a NumPy array"),
        pytest.param(
            lambda: torch.jit.script(nn.Linear(4, 4)),
            "it is TorchScript",
            marks=pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="2.16 has none"),
        ),
    ],
)
def test_a_failed_export_names_its_cause(make, message):
    with pytest.raises(qopt.Error, match=message):
        qopt.compile(make(), draw((2, 3, 4)), "int8-dynamic")


def test_an_exception_within_a_converter_names_its_op(monkeypatch):
    monkeypatch.setitem(registry._CONVERTERS, torch.ops.aten.relu, lambda b: None)
    with pytest.raises(qopt.Error, match=r"cannot import aten\.relu\.default in the top module"):
        qopt.compile(nn.ReLU(), draw((3,)), "fp32")


MODEL, X = nn.Linear(4, 4).eval(), torch.ones(2, 4)
ODD = [None, 3, -1, 2**70, 1.5, "a\udc80", b"b", [], [[1]], {1: 2}, {"a": X}, X, object(), len]
STAGES = {"model": MODEL, "example_inputs": (X,), "recipe": "int8-static", "calibration": [X]}
CALLS = {
    "compile": (
        qopt.compile,
        STAGES
        | dict.fromkeys(["dynamic_shapes", "threads", "precisions"])
        | {"backend": "xnnpack", "scope": "all", "per_op": False, "guard": True},
    ),
    "analyze": (qopt.analyze, STAGES | {"data": None}),
    "tune": (qopt.tune, STAGES | {"min_sqnr_db": 9, "max_trials": 1, "metric": None}),
    "prepare_qat": (qopt.prepare_qat, {"model": MODEL, "example_inputs": (X,), "recipe": "fp32"}),
    "convert": (
        lambda **given: qopt.convert(qopt.prepare(**STAGES), **given),
        {"recipe": None, "statistics": None},
    ),
    "rule": (
        lambda **given: qopt.Config().set_module_name_object_type_order(**given),
        {"module_name": "a", "object_type": "add", "index": 0, "qconfig": None},
    ),
    "regex": (
        lambda **given: qopt.Config().set_module_name_regex(**given),
        {"regex": "a", "qconfig": None},
    ),
    "save": (
        lambda **given: qopt.compile(MODEL, (X,), "fp32").save(**given),
        {"folder": "saved", "cpu": "x86-64"},
    ),
    "profile": (
        lambda **given: qopt.compile(MODEL, (X,), "fp32").profile(**given),
        {"inputs": (X,), "runs": 1},
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "parameter"), [(name, key) for name, (_, good) in CALLS.items() for key in good]
)
def test_no_argument_raises_anything_else(name, parameter, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    call, good = CALLS[name]
    escaped = []
    for value in ODD:
        try:
            call(**good | {parameter: value})
        except qopt.Error:
            pass
        except Exception as error:
            escaped.append((value, error))
    assert escaped == []
