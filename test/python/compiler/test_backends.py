"""Backend `executorch` beside `prepare_fx`, and backends that users write."""

import copy
import json
import random
from collections import defaultdict

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.ao import quantization as ao
from torch.ao.quantization.backend_config import get_executorch_backend_config
from torch.ao.quantization.quantize_fx import prepare_fx

import qopt
from harness import Net, Stages, assert_close_db, column, draw, trained

SHAPE = (2, 4, 4, 4)
QCONFIG = ao.QConfig(ao.MinMaxObserver, ao.default_weight_observer)


class Chain(nn.Module):
    """Each step reads the one before it, and may read or return an earlier one."""

    def __init__(self, rng):
        super().__init__()
        self.layers, self.steps, previous = nn.ModuleList(), [], "float"
        for count in range(rng.randint(3, 10)):
            # PyTorch would also fuse a linear or an add with a relu, and a conv with a norm; and
            # it quantizes an op that shares wherever it stands.
            kinds = {"conv", "linear", "add", "norm", "float"} - (
                {"norm"} if previous == "conv" else set()
            )
            if previous != "float":
                kinds |= {"permute", "reshape", "pool", "add_number"}
            if previous in ("conv", "permute", "reshape"):
                kinds |= {"relu", "relu6"}
            previous = rng.choice(sorted(kinds))
            self.steps.append((self._make(previous, rng), rng.randint(0, count)))
        self.returned = rng.randint(1, len(self.steps))

    def _make(self, kind, rng):
        modules = {
            "conv": lambda: nn.Conv2d(4, 4, 3, padding=1),
            "linear": lambda: nn.Linear(4, 4),
            "norm": lambda: trained(nn.BatchNorm2d(4)),
            "relu": nn.ReLU,
            "relu6": nn.ReLU6,
        }
        if kind in modules and (not kind.startswith("relu") or rng.random() < 0.5):
            self.layers.append(modules[kind]())
            return len(self.layers) - 1
        return {
            "relu": lambda x, _: F.relu(x),
            "relu6": lambda x, _: F.relu6(x),
            "add": rng.choice([torch.add, lambda x, y: x + y]),
            "add_number": lambda x, _: x + 1,
            "permute": lambda x, _: x.permute(0, 2, 3, 1),
            "reshape": lambda x, _: x.reshape(2, 16, 4).permute(0, 2, 1).reshape(SHAPE),
            "pool": lambda x, _: x + F.adaptive_avg_pool2d(x, 1),
            "float": lambda x, _: torch.sin(x),
        }[kind]

    def forward(self, x):
        values = [x]
        for step, other in self.steps:
            is_layer = isinstance(step, int)
            values.append(
                self.layers[step](values[-1]) if is_layer else step(values[-1], values[other])
            )
        return values[-1], values[self.returned]


def find_torchs_groups(model, x, qconfig=QCONFIG):
    """The range of each value that each observer sees."""
    mapping = ao.QConfigMapping().set_global(qconfig)
    prepared = prepare_fx(
        copy.deepcopy(model), mapping, (x,), backend_config=get_executorch_backend_config()
    )
    seen = defaultdict(set)
    for observer in prepared.modules():
        if isinstance(observer, ao.ObserverBase):
            observer.register_forward_hook(
                lambda self, _, y: seen[self].add((min(float(y.min()), 0), max(float(y.max()), 0)))
            )
    prepared(x)
    return list(seen.values())


def find_our_groups(model, x, folder):
    prepared = qopt.prepare(model, (x,), QCONFIG, [x], backend="executorch")
    prepared.statistics.save(folder / "statistics.json")
    values = json.loads((folder / "statistics.json").read_text())["values"]
    seen = defaultdict(set)
    for site in json.loads(prepared._graph.insertion_points_json()):
        if site["name"]:
            seen[site["observer"]].add((values[site["name"]]["min"], values[site["name"]]["max"]))
    return list(seen.values())


@pytest.mark.parametrize("seed", range(100))
def test_observers_sit_and_share_as_after_prepare_fx(seed, tmp_path):
    """B2, B4, M3, M4, M5. A value is known by its range."""
    model, (x,) = Chain(random.Random(seed)).eval(), draw(SHAPE)

    def tidy(groups):
        return sorted(sorted({(round(low, 3), round(high, 3)) for low, high in g}) for g in groups)

    assert tidy(find_our_groups(model, x, tmp_path)) == tidy(find_torchs_groups(model, x))


@pytest.mark.parametrize("seed", range(10))
def test_executorchs_placement_runs(seed):
    model, batches = Chain(random.Random(seed)).eval(), [draw(SHAPE) for _ in range(4)]
    stages = Stages(model, batches, QCONFIG, backend="executorch")
    assert_close_db(stages.reference(*batches[0]), stages.delegated(*batches[0]), 35)
    assert_close_db(model(*batches[0]), stages.delegated(*batches[0]), 20)


@pytest.mark.parametrize(
    ("qconfig", "conv", "linear"),
    [
        (QCONFIG, "int8-static", "int8-static"),
        (ao.default_dynamic_qconfig, "fp32", "int8-dynamic"),
        (ao.float16_dynamic_qconfig, "fp32", "fp16-dynamic"),
        (ao.float16_static_qconfig, "fp32", "fp32"),
        (ao.default_weight_only_qconfig, "fp32", "fp32"),
        ("int8-static", "fp32", "fp32"),
    ],
)
def test_executorchs_dtype_configs(qconfig, conv, linear):
    """B2, B6"""
    model, inputs = nn.Sequential(nn.Conv2d(4, 4, 1), nn.Linear(4, 4)), draw(SHAPE)
    fast = qopt.compile(model, inputs, qconfig, [inputs], backend="executorch")
    assert column(fast, "precision") == {"0": conv, "1": linear}
    assert_close_db(model(*inputs), fast(*inputs), 30)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 1, 0)])
def test_one_observer_sees_all_inputs_of_a_cat(order):
    """B4"""

    def body(m, x):
        parts = [m.small(x).permute(0, 1, 3, 2), m.large(x)[:, :2], x - 3]
        return torch.cat([parts[index] for index in order], 1).flatten(1)

    model = Net(body, small=nn.Conv2d(4, 4, 1), large=nn.Conv2d(4, 4, 1))
    model.large.weight.mul_(4)
    batches = [draw(SHAPE) for _ in range(8)]
    fast = qopt.compile(model, batches[0], calibration=batches, guard=False)
    assert set(column(fast, "precision").values()) == {"int8-static"}
    assert_close_db(model(*batches[0]), fast(*batches[0]), 36)


def test_a_backend_from_a_file_keeps_working_in_convert(tmp_path):
    """B1, M1"""
    (tmp_path / "mine.yaml").write_text(
        "name: mine\nbase: xnnpack\n"
        "patterns:\n  - {pattern: linear, dtype_configs: dynamic, weight: 1, bias: 2}\n"
    )
    model, inputs = (
        nn.Sequential(nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1), nn.Linear(4, 4)),
        draw(SHAPE),
    )
    prepared = qopt.prepare(model, inputs, calibration=[inputs], backend=tmp_path / "mine.yaml")
    (tmp_path / "mine.yaml").unlink()
    fast = qopt.convert(prepared, qopt.Config("int8-static").set_module_name("0", None))
    assert column(fast, "precision") == {"0": "fp32", "1": "int8-static", "2": "fp32"}
    assert column(fast, "reason")["2"] == "backend mine has no linear with int8-static"


@pytest.mark.parametrize("name", ["LINEAR", "nn.Linaer", "nn.lineal", "acme.op"])
@pytest.mark.parametrize("registry", ["patterns", "fusions"])
def test_a_pattern_must_name_an_op(registry, name, tmp_path):
    entry = {"pattern": f"(relu, {name})"}
    entry |= {"dtype_configs": "bytes"} if registry == "patterns" else {}
    backend = {"name": "mine", "base": "xnnpack", registry: [entry]}
    backend["dtype_configs"] = {"bytes": {"input": "i8", "output": "i8"}}
    model, batch, file = nn.Linear(4, 4), draw((2, 4)), tmp_path / "backend.json"
    file.write_text(json.dumps(backend))
    with pytest.raises(qopt.Error, match=f"there is no op or module type '{name}'"):
        qopt.compile(model, batch, calibration=[batch], backend=file)
    file.write_text(json.dumps(backend | {"types": [name]}))
    assert_close_db(
        model(*batch), qopt.compile(model, batch, calibration=[batch], backend=file)(*batch), 30
    )
