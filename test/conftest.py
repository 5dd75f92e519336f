import pytest
import torch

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
