"""Training with fake quantization, and compiling the result."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.ao import quantization as ao
from torch.ao.nn import intrinsic

import qopt
from harness import Net, assert_close_db, column, draw, trained
from metrics import sqnr_db
from op_cases import ALL, INT8
from qopt._native import Mode, PartitionOptions, Trials
from qopt.training.trainable import import_trained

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
    trials = Trials(graph, statistics, False, False, PartitionOptions(), 1, lambda _: None)
    graph, _ = trials.convert()
    reference = graph.compile(Mode.REFERENCE, 1)
    exact = torch.cat([signature.call(reference.run, [], (row[None],), {}) for row in x])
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


COMPOUND = {
    "unbatched": lambda m, x: F.conv1d(x[0], m.fc.weight[:, :3, None]).relu(),
    "alpha": lambda m, x: torch.add(m.fc(x), x, alpha=3),
    "last_token": lambda m, x: m.fc(x)[:, -1] + x[:, 0],
    "second_half": lambda m, x: m.fc(torch.cat(x.chunk(2, 2)[::-1], 2)).chunk(2, 2)[1] * 2,
    "promoted": lambda m, x: m.fc(x) * (x > 0) + torch.arange(8),
    "vector": lambda m, x: m.fc(x) @ m.fc.bias,
}


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("name", COMPOUND)
def test_calls_that_become_several_ops(name, batch):
    """S2"""
    model, inputs = Net(COMPOUND[name], fc=nn.Linear(8, 8)), draw((batch, 3, 8))
    module = qopt.prepare_qat(model, inputs).eval()
    rounded = module(*inputs)
    assert_close_db(model(*inputs), rounded, 30)
    assert torch.isclose(rounded, qopt.convert(module)(*inputs), atol=1e-5).float().mean() > 0.85


def test_a_value_within_one_of_pytorchs_ops_is_refused():
    model = Net(lambda m, x: torch.addmm(x, x, m.fc.weight), fc=nn.Linear(8, 8))
    with pytest.raises(qopt.Error, match=r"cannot train with 'addmm\.out' rounded"):
        qopt.prepare_qat(model, draw((4, 8)))


def test_each_op_follows_its_own_mode():
    """S2"""

    def body(m, x):
        y = F.dropout(x + 5, 0.5, False)
        flat = y.view(-1, 8)
        y.relu_()  # The graph is functionalized for this.
        return m.frozen(flat), m.live(flat), m.cumulative(flat), flat

    norms = {"frozen": nn.BatchNorm1d(8), "live": nn.BatchNorm1d(8)}
    model = Net(body, cumulative=nn.BatchNorm1d(8, momentum=None), **norms)
    module = qopt.prepare_qat(model, draw((4, 8)))
    module.frozen.eval()
    assert module(*draw((4, 8)))[-1].min() > 3
    moved = [
        bool(norm.running_mean.any()) for norm in (module.frozen, module.live, module.cumulative)
    ]
    assert moved == [False, True, True]
    assert not model.live.running_mean.any()


def test_a_dropout_that_the_model_keeps_off_stays_off():
    model = Net(lambda m, x: (F.dropout(x + 5, 0.5, False), F.dropout(x + 5, 0.5, m.training)))
    off, on = qopt.prepare_qat(model, draw((4, 8)))(*draw((4, 8)))
    assert (bool(off.all()), bool(on.all())) == (True, False)


def attend_directly(m, x):
    return F.scaled_dot_product_attention(x, x, m.fc(x), dropout_p=0.5 * m.training)


ATTENTIONS = {
    "function": attend_directly,
    "layer": lambda m, x: m.attention(x, x, x, need_weights=False)[0],
    "layer with weights": lambda m, x: m.attention(x, x, x)[0],
}


@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_drops_out_as_much_as_the_model(name):
    attention = nn.MultiheadAttention(8, 2, dropout=0.5, batch_first=True)
    model, x = (
        Net(ATTENTIONS[name], attention=attention, fc=nn.Linear(8, 8)),
        torch.randn(256, 3, 8),
    )
    module = qopt.prepare_qat(model, (x,), "int8-dynamic")
    ours, theirs = (float((m.train()(x) - m.eval()(x)).norm()) for m in (module, model))
    assert ours == pytest.approx(theirs, rel=0.15)
    assert torch.equal(module(x), module(x))


@pytest.mark.parametrize("symmetric", [False, True])
def test_grouped_weights_round_as_in_the_compiled_model(symmetric):
    config = qopt.Config({"base": "int4-weight-only", "weight": {"symmetric": symmetric}})
    module = qopt.prepare_qat(nn.Linear(64, 16), (x := torch.eye(64),), config).eval()
    torch.testing.assert_close(qopt.convert(module)(x), module(x))
