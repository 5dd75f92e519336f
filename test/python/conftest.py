import pytest
import torch

import qopt


@pytest.fixture(autouse=True)
def _repeatable_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def gelu_for_silu(monkeypatch):
    """Plants a fault in the importer."""
    op = qopt._builder.Builder.op
    monkeypatch.setattr(
        qopt._builder.Builder,
        "op",
        lambda self, kind, *rest, **more: op(self, kind.replace("silu", "gelu"), *rest, **more),
    )
