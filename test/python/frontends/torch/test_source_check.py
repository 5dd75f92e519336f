"""Every compile holds its float model to the user's own."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qopt
from harness import FLOAT_DB, Net, assert_close_db, draw, function
from metrics import sqnr_db


def traced_otherwise(factor):
    inner = function(lambda x: x * (factor if torch.compiler.is_exporting() else 1))
    return nn.Sequential(nn.Linear(8, 8), inner, nn.Linear(8, 4)).eval()


ENTRIES = {
    "fp32": lambda model, x: qopt.compile(model, x, "fp32"),
    "dynamic": lambda model, x: qopt.compile(model, x, "int8-dynamic"),
    "static": lambda model, x: qopt.compile(model, x, calibration=[x]),
    "prepare": qopt.prepare,
    "prepare_qat": qopt.prepare_qat,
    "import_model": qopt.import_model,
    "analyze": lambda model, x: qopt.analyze(model, x, calibration=[x]),
}


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize("factor", [-1, 1.01])
def test_a_graph_that_export_traces_otherwise_is_refused(entry, factor):
    """S7"""
    with pytest.raises(qopt.Error, match=r"output 0 differs .* begins in module '1', which torch"):
        ENTRIES[entry](traced_otherwise(factor), draw((2, 8)))


@pytest.mark.usefixtures("gelu_for_silu")
@pytest.mark.parametrize("is_exported", [False, True])
def test_a_fault_of_the_importer_is_named_by_its_op(is_exported):
    model, x = nn.Sequential(nn.Linear(8, 8), nn.SiLU(), nn.Linear(8, 4)).eval(), draw((2, 8))
    arguments = (torch.export.export(model, x), None) if is_exported else (model, x)
    with pytest.raises(qopt.Error, match=r"begins at aten\.silu\.default in module '1'"):
        qopt.compile(*arguments, "int8-dynamic")


@pytest.mark.usefixtures("gelu_for_silu")
def test_calibration_data_shows_what_an_example_of_zeros_hides():
    model = nn.Sequential(nn.SiLU(), nn.Linear(8, 4)).eval()
    with pytest.raises(qopt.Error, match=r"on its data: .* begins at aten\.silu"):
        qopt.compile(model, (torch.zeros(2, 8),), calibration=[draw((2, 8))])


@pytest.mark.usefixtures("gelu_for_silu")
def test_a_wrong_write_to_state_or_to_an_input_is_found():
    model = Net(lambda m, x: (m.total.clone(), m.total.add_(F.silu(x)))[0])
    model.register_buffer("total", torch.zeros(8))
    with pytest.raises(qopt.Error, match="in call 2, output 0 differs"):
        qopt.compile(model, draw((8,)), "fp32")
    with pytest.raises(qopt.Error, match="input 'inputs_0' differs"):
        qopt.compile(function(lambda x: (x * 2, F.silu(x, inplace=True))[0]), draw((8,)), "fp32")


def test_the_report_measures_against_the_module():
    model, x = nn.Linear(256, 64).bfloat16().eval(), torch.randn(4, 256).bfloat16()
    fast = qopt.compile(model, (x,), "fp16-dynamic", calibration=[(x,)])
    # The weights fit f16, so against qopt's own float graph there would be no error at all.
    assert 45 < fast.report.to_dict()["outputs"][0]["sqnr_db"] < 65
    fast = qopt.compile(model.float(), (x.float(),), calibration=[(x.float(),)])
    measured = sqnr_db(model(x.float()), fast(x.float()))
    assert fast.report.to_dict()["outputs"][0]["sqnr_db"] == pytest.approx(measured, abs=0.1)


def test_a_module_may_change_after_it_is_prepared():
    model, batches = nn.Linear(8, 8).eval(), [draw((16, 8)) for _ in range(4)]
    prepared, before = qopt.prepare(model, batches[0]), copy.deepcopy(model)
    model.weight.mul_(3)
    fast = qopt.convert(prepared.calibrate(batches))
    assert_close_db(before(*batches[0]), fast(*batches[0]), 35)
    assert fast.report.to_dict()["outputs"][0]["sqnr_db"] > 35


DELICATE = {
    "cancels": lambda m, x: (m.fc(x) + 1000).mean(-1) - 1000,
    "divides_by_a_difference": lambda m, x: 1 / (m.fc(x).tanh() - m.fc(x * 1.0001).tanh()),
    "normalizes_a_constant": lambda m, x: F.layer_norm(m.fc(x).mean() + 0 * x, [64], eps=1e-12),
    "breaks_a_near_tie": lambda m, x: (m.fc(x).softmax(-1).sum(-1) * 0.3).argmax(),
    "sorts_exact_ties": lambda m, x: x.round().repeat(1, 50).sort(descending=True).indices,
    "breaks_exact_ties": lambda m, x: (x * 0).topk(9).indices,
    "reads_empty_memory": lambda m, x: torch.empty_like(x),
    "runs_in_bfloat16": lambda m, x: torch.autocast("cpu")(m.fc)(x).float(),
}


@pytest.mark.parametrize("name", DELICATE)
def test_what_rounding_explains_is_no_error(name):
    model, x = Net(DELICATE[name], fc=nn.Linear(64, 64)), draw((32, 64))
    assert qopt.compile(model, x, "fp32")(*x).shape == model(*x).shape


def test_pytorchs_fast_path_for_padding_is_no_difference():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 1)
    model = Net(lambda m, x, pad: m.encoder(x, src_key_padding_mask=pad), encoder=encoder)
    inputs = *draw((2, 5, 16)), torch.arange(5) >= torch.tensor([[5], [3]])
    fast = qopt.compile(model, inputs, "fp32")
    with torch.enable_grad():
        assert_close_db(model(*inputs).detach(), fast(*inputs), FLOAT_DB)


def test_an_example_on_which_the_model_gives_nan_serves():
    model = Net(lambda m, x: m.fc(x / x.sum()), fc=nn.Linear(4, 4))
    fast, x = qopt.compile(model, (torch.zeros(1, 4),), "fp32"), torch.rand(1, 4)
    assert_close_db(model(x), fast(x), FLOAT_DB)


def test_an_example_that_the_model_cannot_take_is_an_error():
    with pytest.raises(qopt.Error, match="fails on its example inputs: IndexError"):
        qopt.compile(nn.Embedding(4, 4).eval(), (torch.tensor([9]),), "fp32")


def test_running_the_module_leaves_no_trace():
    model = nn.Sequential(nn.BatchNorm1d(4), function(lambda x: x + torch.rand(4))).train()
    before, (x,) = copy.deepcopy(model.state_dict()), draw((3, 4))
    generator = torch.get_rng_state()
    with pytest.raises(qopt.Error, match=r"call model\.eval"):
        qopt.compile(model, (x,), "fp32")
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), generator)
