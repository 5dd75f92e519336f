"""What earlier releases stored opens, and computes what it did then."""

import numpy as np
import pytest
import torch
import torch.utils._pytree as pytree

import qopt
from harness import FLOAT_DB, ROOT, assert_close_db, column, run_tool
from stored_models import RECURRENT, STORED

V1 = ROOT / "test/Pipeline/Inputs/v1"
# Kernels differ between processors, by a step of 8 bits in a few elements.
SAME_DB = 40

each_model = pytest.mark.parametrize("name", STORED)


def flatten(result):
    return tuple(pytree.tree_leaves(result))


def get_results(name):
    """What the release that stored the model computed, for each run."""
    known = np.load(V1 / name / "results.npz")
    return [
        tuple(torch.from_numpy(known[key]) for key in known if key.startswith(f"{run}."))
        for run in range(len(STORED[name].shapes))
    ]


def assert_as_stored(name, fast):
    for x, expected in zip(STORED[name].list_inputs(), get_results(name), strict=True):
        assert_close_db(expected, flatten(fast(x)), SAME_DB)


def compile_ir(path, passes, folder):
    run_tool("qopt-opt", path, *passes, "--emit-bytecode", "-o", folder / "model.mlirbc")
    run_tool("qopt-compile", folder / "model.mlirbc", "-o", folder / "saved")
    return qopt.load(folder / "saved")


def get_convert_flag(name):
    statistics = V1 / name / "statistics.json"
    return "--quant-convert" + f"=statistics={{{statistics}}}" * statistics.exists()


@each_model
@pytest.mark.parametrize("kernels", ["", "xnnpack"])
def test_saved_models(name, kernels, monkeypatch):
    monkeypatch.setenv("QOPT_KERNELS", kernels)
    loaded = qopt.load(V1 / name / "saved")
    assert_as_stored(name, loaded)
    loaded.reset()
    model, (x, *_) = STORED[name].build(), STORED[name].list_inputs()
    expected, actual = model(x), loaded(x)
    assert pytree.tree_structure(actual) == pytree.tree_structure(expected)
    assert_close_db(flatten(expected), flatten(actual), 15 if name == "int4" else 30)
    assert STORED[name].recipe in column(loaded, "precision").values()


def test_an_old_model_still_runs_on_the_runtimes_kernels(monkeypatch):
    monkeypatch.setenv("QOPT_KERNELS", "avx2")
    rows = qopt.load(V1 / "dynamic/saved").profile((STORED["dynamic"].list_inputs()[0],), 1)
    gemms = [row for row in rows if row["op"] in ("Convolution", "FullyConnected")]
    assert [row["engine"] for row in gemms] == ["qopt"] * 3


def test_a_saved_model_with_each_kind_of_step():
    stored = V1.with_name("saved-v1")
    loaded, known = qopt.load(stored / "model"), np.load(stored / "runs.npz")
    for run in range(2):
        result = loaded(torch.from_numpy(known[f"tokens{run}"]))
        assert_close_db(torch.from_numpy(known[f"logits{run}"]), result["logits"], 25)


@each_model
@pytest.mark.parametrize("suffix", [".mlir", ".mlirbc"])
def test_ir_of_each_stage(name, suffix, tmp_path):
    folder, case, convert = V1 / name, STORED[name], get_convert_flag(name)
    in_float, model = compile_ir(folder / f"float{suffix}", [], tmp_path), case.build()
    for x in case.list_inputs():
        assert_close_db(flatten(model(x)), flatten(in_float(x)), FLOAT_DB)

    prepare = f"--quant-prepare=recipe={case.recipe}"
    stages = {
        "float": [prepare, convert, "--xnn-partition"],
        "prepared": [convert],
        "quantized": [],
    }
    for stage, passes in stages.items():
        assert_as_stored(name, compile_ir(folder / (stage + suffix), passes, tmp_path))


@each_model
def test_lowered_ir_still_parses(name):
    assert "plan.delegate" in run_tool("qopt-opt", V1 / name / "plan.mlirbc").stdout


@pytest.mark.parametrize("name", ["dynamic", "primitives"])
def test_statistics_serve_their_own_model_alone(name):
    def prepare(model):
        inputs = tuple(case.list_inputs()[:1])
        return qopt.prepare(model, inputs, dynamic_shapes=case.dynamic_shapes)

    case, statistics = STORED[name], V1 / name / "statistics.json"
    assert_as_stored(name, qopt.convert(prepare(case.build()), statistics=statistics))
    other = case.build()
    next(other.parameters()).data += 1
    with pytest.raises(qopt.Error, match="calibrate this one"):
        qopt.convert(prepare(other), statistics=statistics)


def test_statistics_of_unrolled_recurrent_layers():
    model, (x,) = RECURRENT.build(), RECURRENT.list_inputs()
    fast = qopt.convert(qopt.prepare(model, (x,)), statistics=V1 / "recurrent.json")
    assert_close_db(model(x), fast(x), 30)
    assert column(fast, "precision")["first"] == "int8-static"


def test_a_config_and_a_backend_file():
    case = STORED["dynamic"]
    inputs = [(x,) for x in case.list_inputs()[:1]]
    fast = qopt.compile(
        case.build(), inputs[0], V1 / "config.json", inputs, backend=V1 / "backend.yaml"
    )
    assert column(fast, "precision") == {
        "stem.0": "int8-static",
        "stem.2": "int8-static",
        "depthwise": "fp32",
        "add": "fp32",
        "mean": "fp32",
        "head": "int8-dynamic",
    }


def test_a_trained_state_dict():
    case, known = STORED["dynamic"], np.load(V1 / "trained.npz")
    x = case.list_inputs()[0]
    module = qopt.prepare_qat(case.build(), (x,)).eval()
    module.load_state_dict({key: torch.from_numpy(known[key]) for key in known if key != "result"})
    for run in (module, qopt.convert(module)):
        assert_close_db(torch.from_numpy(known["result"]), run(x), SAME_DB)
