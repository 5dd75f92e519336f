"""What a model keeps from call to call."""

import copy
import json

import numpy as np
import pytest
import torch
from torch import nn
from transformers import LlamaConfig, LlamaForCausalLM

import qopt
from decoder import Decoder
from harness import FLOAT_DB, Net, assert_close_db, draw, function
from qopt.frontends.torch.source.snapshot import Snapshot
from random_models import State


def accumulate(m, x):
    return m.a.add_(x) * 2


def return_the_old_value(m, x):
    old = m.a.clone()
    m.a.mul_(0.5).add_(x)
    return old, m.a


def swap(m, x):
    old = m.a.clone()
    m.a.copy_(m.b)
    m.b.copy_(old + x)
    return m.a - m.b


def write_through_a_view(m, x):
    m.a[1] += x[0]
    return m.a.sum(0)


def write_through_another_name(m, x):
    return m.a.to(x.device).add_(x) * 2


def shift(m, x):
    m.a.copy_(torch.cat([m.a[1:], x[:1]]))
    return m.fc(m.a)


def write_at_a_counter(m, x):
    before = m.fc(m.a)
    m.a.index_copy_(0, m.count % 3, x[:1])
    m.count.add_(1)
    return before, m.fc(m.a)


def write_one_element(m, x):
    m.a.index_put_((m.count % 3, m.count % 4), x[0, :1])
    m.count.add_(1)
    return m.fc(m.a)


def use_as_a_weight(m, x):
    """B7"""
    y = nn.functional.linear(x, m.a)
    m.a.mul_(0.9)
    return y


def make(body):
    model = Net(body, fc=nn.Linear(4, 2))
    for name, initial in [
        ("a", torch.rand(3, 4)),
        ("b", torch.zeros(3, 4)),
        ("count", torch.tensor([1])),
    ]:
        model.register_buffer(name, initial, persistent=name != "b")
    return model


@pytest.mark.parametrize("is_functional", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        accumulate,
        return_the_old_value,
        swap,
        write_through_a_view,
        write_through_another_name,
        shift,
        write_at_a_counter,
        write_one_element,
        use_as_a_weight,
    ],
)
@torch.no_grad()
def test_state_lasts_until_it_is_reset(body, is_functional):
    """B7"""
    model, inputs = make(body), [draw((3, 4)) for _ in range(5)]
    program = torch.export.export(model, inputs[0])
    fast = qopt.compile(
        program.run_decompositions({}) if is_functional else model, inputs[0], "fp32"
    )
    for _ in range(2):
        eager = copy.deepcopy(model)
        for x in inputs:
            assert_close_db(eager(*x), fast(*x), FLOAT_DB)
        fast.reset()


def test_every_row_reads_the_state_before_it_is_replaced():
    """With as many rows as it has elements, the two could share a kernel."""

    def body(m, x):
        old = m.kept.clone()
        m.kept.copy_(old.flip(0) + 1)
        return (x.abs() + 1).log().atan2(old)

    model, (x,) = Net(body), draw((2, 64, 2))
    model.register_buffer("kept", torch.rand(2))
    fast = qopt.compile(model, (x,), "fp32")
    for _ in range(3):
        assert_close_db(model(x), fast(x), FLOAT_DB)


def test_calibration_carries_the_state_on():
    model = make(lambda m, x: m.fc(m.a.add_(x)))
    batches = [draw((3, 4)) for _ in range(8)]
    fast = qopt.compile(model, batches[0], calibration=batches)
    expected, actual = (torch.cat([run(*x) for x in batches]) for run in (model, fast))
    assert_close_db(expected, actual, 30)


def test_calibration_starts_afresh_when_a_cache_is_full():
    def append(m, x):
        m.a.index_copy_(0, m.count, x)
        m.count.add_(1)
        return m.fc(m.a)

    model, batches = make(append), [draw((1, 4)) for _ in range(30)]
    fast = qopt.compile(model, batches[0], calibration=batches)
    assert_close_db(model(*batches[0]), fast(*batches[0]), 30)


@pytest.mark.parametrize("observer", ["histogram", "moving_average"])
def test_a_batch_that_is_tried_again_counts_once(observer, tmp_path):
    def append(m, x):
        y = m.fc(x)
        # The index follows from the layer, so that it is checked after the layer is observed.
        m.a.index_copy_(0, m.count + (y.sum() > 1e9), x)
        m.count.add_(1)
        return y

    batches, config = [draw((1, 4)) for _ in range(9)], {"activation": {"observer": observer}}
    seen = []
    for body in (append, lambda m, x: m.fc(x)):
        torch.manual_seed(0)
        qopt.prepare(make(body), batches[0], {"global": config}, batches).statistics.save(
            tmp_path / "statistics.json"
        )
        seen.append(json.loads((tmp_path / "statistics.json").read_text()))
    assert seen[0]["batches"] == 9
    assert [seen[0]["values"][name] for name in seen[1]["values"]] == [*seen[1]["values"].values()]


@pytest.mark.parametrize(
    "how", ["buffer", "assigned", "attribute", "tuple", "data", "part", "object", "shared"]
)
def test_state_in_any_place_is_followed_and_left_alone(how):
    model = nn.Sequential(nn.Linear(4, 4), State(how, 4)).eval()
    eager, inputs = copy.deepcopy(model), [draw((3, 4)) for _ in range(4)]
    tensors = [(place, x, x.clone()) for place, x in Snapshot(model).tensors]
    fast = qopt.compile(model, inputs[0], "fp32")
    assert [place.name for place, _ in Snapshot(model).tensors] == [x[0].name for x in tensors]
    assert all(torch.equal(x, before) for _, x, before in tensors)
    for x in inputs:
        assert_close_db(expected := eager(*x), fast(*x), FLOAT_DB)
        assert torch.equal(model(*x), expected)


def test_an_assigned_buffer_may_return_its_old_value():
    def delay(m, x):
        old, m.a = m.a, x * 2
        return old

    model, inputs = make(delay), [draw((3, 4)) for _ in range(3)]
    fast = qopt.compile(model, inputs[0], "fp32")
    assert all(torch.equal(model(*x), fast(*x)) for x in inputs)


@pytest.mark.parametrize("tokens", [1, 3])
def test_a_decoder_with_a_cache_object_starts_at_position_0(tokens):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=50, num_hidden_layers=1, initializer_range=0.3, **sizes)
    llama, ids = LlamaForCausalLM(config).eval(), torch.randint(50, (1, 4 * tokens))
    fast = qopt.compile(Decoder(llama, 16).eval(), (ids[:, :tokens],), "fp32")
    steps = torch.cat([fast(part) for part in ids.split(tokens, 1)])
    assert_close_db(llama(ids).logits[0, tokens - 1 :: tokens], steps, FLOAT_DB)


def start_lazily(m, x):
    m.kept = x if m.kept is None else m.kept
    return x - m.kept


def grow(m, x):
    m.kept = torch.cat([m.kept, x])
    return m.kept.sum(0)


def wait_for_a_late_step(m, x):
    m.kept += 1
    return x * 2 if m.kept > 1000 else x


def remember_in_a_list(m, x):
    m.kept.append(x)
    return sum(m.kept[-2:]) / len(m.kept[-2:])


def count_in_numpy(m, x):
    m.kept += 1
    return x * float(m.kept[0])


def differ_at_first(m, x):
    y, m.kept = x * (1 if m.kept else 2), True
    return y


@pytest.mark.parametrize(
    ("body", "initial"),
    [
        (start_lazily, None),
        (grow, torch.zeros(0, 4)),
        (wait_for_a_late_step, 0),
        (remember_in_a_list, []),
        (count_in_numpy, np.ones(1)),
        (differ_at_first, False),
    ],
)
def test_state_that_qopt_cannot_follow_is_refused_by_name(body, initial):
    model = nn.Sequential(Net(body, kept=copy.copy(initial)))
    with pytest.raises(qopt.Error, match=r"'0\.kept'"):
        qopt.compile(model, draw((3, 4)), "fp32")
    assert repr(model[0].kept) == repr(initial)


def test_a_write_to_a_tensor_outside_the_module_is_refused_and_undone():
    total = torch.zeros(4)
    with pytest.raises(qopt.Error, match=r"shape \[4\] that none of its modules holds"):
        qopt.compile(function(lambda x: total.add_(x) * 2), draw((4,)), "fp32")
    assert not total.any()


def test_state_that_overlaps_another_buffer_is_refused():
    model = make(lambda m, x: m.row.add_(x[0]) + m.a.sum())
    model.register_buffer("row", model.a[0])
    with pytest.raises(qopt.Error, match="writes to 'row', which shares memory with 'a'"):
        qopt.compile(model, draw((3, 4)), "fp32")


def test_what_no_later_call_depends_on_is_no_state():
    def body(m, x):
        m.calls += 1
        m.table = torch.arange(4.0).cos() if m.table is None else m.table
        m.last = m.fc(x) * m.table
        return m.last

    fc = torch.nn.utils.spectral_norm(nn.Linear(4, 4))
    model = Net(body, calls=0, table=None, last=torch.zeros(3, 4), fc=fc)
    assert "ml_program" not in str(qopt.import_model(model, draw((3, 4))))
    assert (model.calls, model.table) == (0, None)


def test_a_lazy_layer_is_refused_before_it_runs():
    model = nn.Sequential(nn.LazyLinear(3)).eval()
    with pytest.raises(qopt.Error, match=r"'0\.weight' is lazy"):
        qopt.compile(model, draw((2, 4)), "fp32")
    assert model[0].has_uninitialized_params()
