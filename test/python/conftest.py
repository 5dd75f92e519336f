import pytest
import torch


@pytest.fixture(autouse=True)
def _repeatable_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield
