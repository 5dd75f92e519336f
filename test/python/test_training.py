"""Training with fake quantization, and compiling the result."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.ao import quantization as ao
from torch.ao.nn import intrinsic

import qopt
from harness import Net, column, draw, trained
from measure import sqnr_db
from qopt._native import Mode, PartitionOptions
from qopt._training import import_trained
from test_ops import ALL, INT8

COARSE = {"activation": {"range": [-16, 15]}, "weight": {"range": [-7, 7], "granularity": "tensor"}}


def make_model():
    return nn.Sequential(
        intrinsic.ConvBnReLU2d(nn.Conv2d(2, 8, 3), trained(nn.BatchNorm2d(8)), nn.ReLU(True)),
        nn.Conv2d(8, 8, 3, groups=8, bias=False),
        trained(nn.BatchNorm2d(8)),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.1),
        nn.Linear(32, 3),
    )


def make_batch(size):
    """Images, and which third of each is the brightest."""
    labels = torch.randint(3, (size,))
    return torch.rand(size, 2, 9, 9) + (torch.arange(9) // 3 == labels.view(-1, 1, 1, 1)), labels


def train(module, steps, size=16):
    """Returns the losses."""
    optimizer, losses = torch.optim.Adam(module.parameters(), 0.01), []
    with torch.enable_grad():
        for _ in range(steps):
            x, labels = make_batch(size)
            loss = F.cross_entropy(module(x), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
    return losses


@pytest.mark.parametrize("recipe", [qopt.Config(COARSE), ao.get_default_qat_qconfig_mapping()])
def test_trains_and_compiles_what_it_learnt(recipe):
    """S2"""
    model = make_model()
    before = copy.deepcopy(model.state_dict())
    (x,) = draw((1, 2, 9, 9))
    module = qopt.prepare_qat(model, (x,), recipe)
    train(module, 2, size=1)
    losses = train(module, 60)
    assert sum(losses[-10:]) < 0.2 * sum(losses[:10])

    # Every parameter learns, and the norms' statistics follow; the source is left alone.
    after = module.state_dict()
    changed = {key for key in before if key in after and not torch.equal(before[key], after[key])}
    assert changed == {key for key in before if "num_batches" not in key}
    assert model.training
    assert all(torch.equal(value, before[key]) for key, value in model.state_dict().items())

    fast = qopt.convert(copy.deepcopy(module))
    assert set(column(fast, "precision").values()) == {"int8-static"}
    x, labels = make_batch(200)
    expected, actual = module.eval()(x), torch.cat([fast(row[None]) for row in x])
    # XNNPACK also rounds the bias, so some results are a step apart.
    assert torch.isclose(expected, actual, atol=1e-4).float().mean() > 0.5
    assert torch.equal(actual.argmax(1), labels)

    graph, signature, statistics = import_trained(module)
    graph.convert_and_partition(statistics._data, None, PartitionOptions("all", [], False, False))
    reference = graph.compile(Mode.REFERENCE, 1)
    exact = torch.cat([signature.call(reference, (row[None],), {}) for row in x])
    assert torch.isclose(expected, exact, atol=1e-4).float().mean() > 0.98


def test_only_training_mode_changes_the_module():
    """S2"""
    (x,) = draw((4, 2, 9, 9))
    module = qopt.prepare_qat(make_model(), (x,))
    assert not torch.equal(module(x), module(x))  # Dropout.
    state = copy.deepcopy(module.eval().state_dict())
    assert torch.equal(module(x * 9), module(x * 9))
    assert all(torch.equal(value, state[key]) for key, value in module.state_dict().items())


def test_a_checkpoint_holds_the_ranges():
    (x,) = draw((4, 2, 9, 9))
    module, fresh = (qopt.prepare_qat(make_model(), (x,)) for _ in range(2))
    with pytest.raises(qopt.Error, match="'input0' has seen no data; train the model first"):
        qopt.convert(fresh)
    train(module, 3)
    fresh.load_state_dict(module.state_dict())
    assert torch.equal(qopt.convert(fresh)(x), qopt.convert(module)(x))


def test_gradients_pass_straight_through():
    """S2"""
    linear, (x,) = nn.Linear(8, 1), draw((5, 8))
    module = qopt.prepare_qat(linear, (x,), "int8-weight-only")
    with torch.enable_grad():
        module(x).sum().backward()
    torch.testing.assert_close(module.weight.grad, x.sum(0, keepdim=True))


@pytest.mark.filterwarnings("ignore:the model fixes its batch size")
@pytest.mark.parametrize("name", INT8)
def test_rounds_where_the_compiled_model_does(name):
    """S2"""
    model, shapes = ALL[name]()
    inputs = draw(*shapes)
    module = qopt.prepare_qat(model, inputs, qopt.Config(COARSE)).eval()
    rounded = module(*inputs)
    assert sqnr_db(model(*inputs), rounded) < 45
    assert torch.isclose(rounded, qopt.convert(module)(*inputs), atol=1e-5).float().mean() > 0.85


@pytest.mark.parametrize(
    "recipe", ["int8-dynamic", "int4-dynamic", "fp16-dynamic", "int4-weight-only"]
)
def test_recipes_without_observers(recipe):
    model = Net(
        lambda m, ids: m.conv((m.linear(m.table(ids)) @ m.weight.t()).transpose(1, 2)),
        table=nn.Embedding(20, 64),
        linear=nn.Linear(64, 64),
        weight=nn.Parameter(torch.randn(5, 64)),
        conv=nn.Conv1d(5, 4, 2),
    )
    ids = torch.randint(20, (2, 6))
    module = qopt.prepare_qat(model, (ids,), recipe)
    assert sqnr_db(module(ids), qopt.convert(module)(ids)) > sqnr_db(model(ids), module(ids)) + 15


def test_a_type_rule_covers_fused_and_training_forms():
    """C11"""
    (x,) = draw((4, 2, 9, 9))
    mapping = ao.QConfigMapping().set_object_type(nn.Conv2d, ao.get_default_qat_qconfig("qnnpack"))
    module = qopt.prepare_qat(make_model(), (x,), mapping)
    train(module, 3)
    precisions = column(qopt.convert(module), "precision")
    assert [name for name, p in precisions.items() if p == "int8-static"] == ["0.0", "0.2", "1"]
