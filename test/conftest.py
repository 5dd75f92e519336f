import contextlib

import pytest
import torch

from emulated import PROCESSORS, Emulator
from qopt.frontends.torch.converters.builder import Builder


@pytest.fixture(autouse=True)
def _repeatable_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def gelu_for_silu(monkeypatch):
    """Plants a fault in the importer."""
    op = Builder.op
    monkeypatch.setattr(
        Builder,
        "op",
        lambda self, kind, *rest, **more: op(self, kind.replace("silu", "gelu"), *rest, **more),
    )


@pytest.fixture(scope="session")
def arms():
    """A running emulator of each Arm processor."""
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(Emulator(name)) for name in PROCESSORS]


@pytest.fixture
def one_thread():
    """For tests that load many models, whose idle threads would spin on another test's core."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
