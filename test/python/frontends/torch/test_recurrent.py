"""LSTM, GRU and RNN, as layers and as cells."""

from functools import partial

import pytest
import torch
import torch.utils._pytree as pytree
from torch import nn
from torch.export import Dim

import qopt
from harness import FLOAT_DB, Net, assert_close_db, column

LAYERS = {
    "lstm": nn.LSTM,
    "lstm_with_projection": partial(nn.LSTM, proj_size=24),
    "gru": nn.GRU,
    "rnn": nn.RNN,
    "rnn_relu": partial(nn.RNN, nonlinearity="relu"),
}
FORMS = {
    "plain": {},
    "stacked_both_ways": {"num_layers": 2, "bidirectional": True, "batch_first": True},
    "no_bias": {"bias": False},
}
pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


def leaves(results):
    return tuple(pytree.tree_leaves(results))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", LAYERS)
def test_a_layer_at_any_length_and_batch(kind, form):
    model, sizes = LAYERS[kind](20, 48, **FORMS[form]).eval(), ({0: Dim.DYNAMIC, 1: Dim.DYNAMIC},)
    batches = [(torch.randn(n, m, 20),) for n, m in ((6, 3), (1, 1), (70, 2), (2, 40))]
    for recipe, floor in (("fp32", FLOAT_DB), ("int8-dynamic", 30), ("int8-static", 27)):
        fast = qopt.compile(model, batches[0], recipe, batches, sizes)
        for batch in batches:
            assert_close_db(leaves(model(*batch)), leaves(fast(*batch)), floor)
        linears = [x for x in fast.report.to_dict()["ops"] if x["kind"] == "linear"]
        assert {x["precision"][:4] for x in linears} == {recipe[:4]}


@pytest.mark.parametrize("make", [nn.LSTM, nn.GRU])
def test_a_large_batch(make):
    model = make(16, 32, 2, bidirectional=True).eval()
    batches = [(torch.randn(steps, 12, 16),) for steps in (9, 3, 20)]
    for recipe, floor in (("fp32", FLOAT_DB), ("int8-dynamic", 30), ("int8-static", 27)):
        fast = qopt.compile(model, batches[0], recipe, batches, [{0: torch.export.Dim("steps")}])
        for batch in batches:
            assert_close_db(leaves(model(*batch)), leaves(fast(*batch)), floor)


def test_a_given_state_and_no_batch():
    model = nn.LSTM(8, 16, 2).eval()
    inputs = torch.randn(5, 8), (torch.randn(2, 16), torch.randn(2, 16))
    fast = qopt.compile(model, inputs, "fp32")
    assert_close_db(leaves(model(*inputs)), leaves(fast(*inputs)), FLOAT_DB)


@pytest.mark.parametrize("make", [nn.LSTMCell, nn.GRUCell, nn.RNNCell])
def test_a_cell_that_keeps_its_state(make):
    def step(m, x):
        state = m.cell(x, tuple(m.state) if make is nn.LSTMCell else m.state[0])
        m.state.copy_(torch.stack(state) if make is nn.LSTMCell else state)
        return m.state[0] * 1

    model = Net(step, cell=make(16, 32), state=nn.Buffer(torch.zeros(2, 3, 32)))
    fast = qopt.compile(model, (torch.randn(3, 16),), "int8-dynamic")
    assert column(fast, "precision")["cell.hidden"] == "int8-dynamic"
    for x in torch.randn(6, 3, 16):
        assert_close_db(model(x), fast(x), 30)


def test_the_size_does_not_follow_the_length():
    model = nn.LSTM(128, 256, 2).eval()
    short, long = (qopt.compile(model, (torch.randn(n, 1, 128),), "int8-dynamic") for n in (8, 400))
    assert len(column(short, "kind")) == len(column(long, "kind"))
    assert long.nbytes < 0.3 * 4 * sum(p.numel() for p in model.parameters())


def test_an_exported_program():
    model, x = nn.GRU(8, 16).eval(), torch.randn(5, 2, 8)
    fast = qopt.compile(torch.export.export(model, (x,)), recipe="fp32")
    assert_close_db(model(x), fast(x), FLOAT_DB)


def test_training():
    model, x = Net(lambda m, x: m.rnn(x)[0], rnn=nn.LSTM(16, 32)), torch.randn(5, 2, 16)
    trainable = qopt.prepare_qat(model, (x,), "int8-dynamic")
    with torch.enable_grad():
        trainable(x).sum().backward()
    assert all(p.grad.any() for p in trainable.parameters())
    assert_close_db(model(x), qopt.convert(trainable)(x), 30)
