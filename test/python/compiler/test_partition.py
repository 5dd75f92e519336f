"""The partitioner's options, and its choice of GEMMs beside ExecuTorch's."""

import pytest
import torch
import torch.nn.functional as F
from executorch.backends.xnnpack.partition.config import gemm_configs
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from executorch.exir import to_edge_transform_and_lower
from torch import nn
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

import qopt
from harness import FLOAT_DB, Net, assert_close_db, column, draw, function, trained
from op_cases import call, layer, weighted

GEMMS = {
    "linear": layer(lambda: nn.Sequential(nn.Linear(11, 7), nn.ReLU())),
    "linear_of_inputs": call(F.linear, (4, 8), (5, 8)),
    "conv": layer(lambda: nn.Sequential(nn.Conv2d(6, 8, 3, groups=2), nn.Hardtanh())),
    "conv_1d": layer(lambda: nn.Conv1d(3, 5, 4), (2, 3, 17)),
    "conv_3d": layer(lambda: nn.Conv3d(2, 4, 2), (1, 2, 4, 5, 6)),
    "conv_of_inputs": call(F.conv2d, (1, 3, 8, 8), (4, 3, 3, 3)),
    "conv_transposed": layer(lambda: nn.ConvTranspose2d(6, 4, 3)),
    "mm": weighted(torch.mm, (11, 7), input=(5, 11)),
    "mm_of_inputs": call(torch.mm, (5, 8), (8, 7)),
    "addmm": weighted(lambda x, w, b: torch.addmm(b, x, w), (11, 7), (7,), input=(5, 11)),
    "addmm_of_an_input_bias": call(lambda b, x: torch.addmm(b, x, torch.eye(8, 7)), (7,), (5, 8)),
}
PRECISIONS = ["fp32", "static", "dynamic"]


def executorch_takes(model, inputs, precision, force=False):
    program = torch.export.export(model, inputs)
    if precision != "fp32":
        config = xnnpack_quantizer.get_symmetric_quantization_config(
            is_per_channel=True, is_dynamic=precision == "dynamic"
        )
        prepared = prepare_pt2e(
            program.module(), xnnpack_quantizer.XNNPACKQuantizer().set_global(config)
        )
        prepared(*inputs)
        program = torch.export.export(convert_pt2e(prepared), inputs)
    names = ("LinearConfig", "ConvolutionConfig", "AddmmConfig", "MMConfig")
    partitioner = XnnpackPartitioner(
        [getattr(gemm_configs, name) for name in names],
        force_non_static_weights_for_f32_linear=force,
    )
    lowered = to_edge_transform_and_lower(program, partitioner=[partitioner]).exported_program()
    return any("call_delegate" in str(node.target) for node in lowered.graph.nodes)


def qopt_takes(model, inputs, precision, force=False, allowed=None):
    recipe = "fp32" if precision == "fp32" else f"int8-{precision}"
    options = {"precisions": allowed and [allowed], "force_fp32_dynamic_linear": force}
    fast = qopt.compile(model, inputs, recipe, [inputs], scope="gemm", **options)
    assert_close_db(model(*inputs), fast(*inputs), 30)
    return fast.report.to_dict()["delegates"] == 1


# docs/partitioning.md lists these: ExecuTorch takes them, and scope=gemm does not.
DIFFERENCES = {
    *(("conv_transposed", precision) for precision in PRECISIONS),
    ("conv", "dynamic"),
    ("conv_1d", "dynamic"),
}


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", GEMMS)
def test_takes_the_gemms_that_executorch_takes(name, precision):
    """G2, G3, G11"""
    model, shapes = GEMMS[name]()
    case = model, draw(*shapes), precision
    if (name, precision) in DIFFERENCES:
        assert (qopt_takes(*case), executorch_takes(*case)) == (False, True)
    else:
        assert qopt_takes(*case) == executorch_takes(*case)


@pytest.mark.parametrize("allowed", PRECISIONS)
@pytest.mark.parametrize("precision", PRECISIONS)
def test_precisions_narrow_what_is_taken(precision, allowed):
    """G1, G2"""
    assert qopt_takes(nn.Linear(8, 8), draw((4, 8)), precision, allowed=allowed) == (
        precision == allowed
    )


@pytest.mark.parametrize("name", ["linear", "linear_of_inputs", "conv_of_inputs"])
def test_a_weight_as_an_input_as_in_executorch(name):
    """G4"""
    model, shapes = GEMMS[name]()
    case = model, draw(*shapes), "fp32", True
    assert qopt_takes(*case) == executorch_takes(*case) == name.startswith("linear")


def test_a_weight_is_an_input_of_one_layer_and_a_constant_of_another():
    """G4"""
    model = Net(lambda m, x, b: F.linear(m.fc(x) @ m.fc.weight, m.fc.weight, b), fc=nn.Linear(8, 8))
    inputs = draw((3, 8), (8,))
    fast = qopt.compile(model, inputs, "fp32", force_fp32_dynamic_linear=True)
    assert set(column(fast, "delegate").values()) == {0}
    assert_close_db(model(*inputs), fast(*inputs), FLOAT_DB)


@pytest.mark.parametrize("recipe", ["fp32", "int8-static", "int8-dynamic", "int8-weight-only"])
@pytest.mark.parametrize(
    "options",
    [
        {"per_op": True},
        {"scope": "gemm"},
        {"scope": "gemm", "per_op": True},
        {"precisions": ["fp32"]},
    ],
    ids=str,
)
def test_options_move_ops_but_keep_the_result(recipe, options):
    """G10, G11"""

    def body(m, x):
        y = m.norm(m.conv(x)).relu()
        return m.head(torch.cat([y + m.again(y), y], 1).mean((2, 3))).softmax(-1), y

    model = Net(
        body,
        conv=nn.Conv2d(3, 4, 3),
        norm=trained(nn.BatchNorm2d(4)),
        again=nn.Conv2d(4, 4, 1),
        head=nn.Linear(8, 5),
    )
    inputs = draw((2, 3, 8, 8))
    prepared = qopt.prepare(model, inputs, recipe, [inputs])
    whole, split = qopt.convert(prepared), qopt.convert(prepared, **options)
    assert_close_db(whole(*inputs), split(*inputs), 40)
    assert set(column(whole, "delegate").values()) == {0}
    rows = split.report.to_dict()["ops"]
    assert all(op["reason"] for op in rows if op["delegate"] is None)
    assert ({op["delegate"] for op in rows} == {0}) == (
        (recipe, *options) == ("fp32", "precisions")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scope": "gem"}, "unknown scope 'gem'; expected 'all' or 'gemm'; did you mean 'gemm'"),
        ({"precisions": ["int8"]}, "unknown precision 'int8'; expected 'fp32', 'static'"),
        ({"precisions": []}, "precisions must be a list"),
        ({"backend": "xnpack"}, "unknown backend 'xnpack'.* did you mean 'xnnpack'"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(qopt.Error, match=message):
        qopt.compile(function(torch.relu), draw((3,)), **options)


def test_siblings_quantize_their_input_once(monkeypatch):
    # The runtime's own kernels quantize as they gather their rows.
    monkeypatch.setenv("QOPT_KERNELS", "xnnpack")
    layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(3))
    model = Net(lambda m, x: tuple(layer(x) for layer in m.layers), layers=layers)
    fast = qopt.compile(model, inputs := draw((4, 8)), "int8-dynamic")
    steps = [row["op"] for row in fast.profile(inputs, 1)]
    assert steps == ["CheckRange", "Convert"] + ["FullyConnected"] * 3
    assert_close_db(model(*inputs), fast(*inputs), 35)
