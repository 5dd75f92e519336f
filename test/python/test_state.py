"""Buffers that a model changes as it runs."""

import copy

import pytest
import torch
from torch import nn

import qopt
from harness import FLOAT_DB, Net, assert_close_db, draw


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
