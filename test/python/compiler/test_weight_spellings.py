"""A weight is quantized however the model writes its product."""

import pytest
import torch
from torch import nn
from torchao import quantization as ao

import qopt
from harness import Net, assert_close_db

SPELLINGS = {
    "einsum": (lambda x, w: torch.einsum("btd,hdk->bhtk", x, w), (4, 128, 64)),
    "einsum_transposed": (lambda x, w: torch.einsum("btd,kd->btk", x, w), (256, 128)),
    "stacked": (lambda x, w: torch.bmm(x, w), (2, 128, 256)),
    "broadcast_stack": (lambda x, w: x[:, None] @ w, (3, 128, 128)),
    "on_the_left": (lambda x, w: w @ x.mT, (256, 128)),
    "tensordot": (lambda x, w: torch.tensordot(x, w, 1), (128, 16, 16)),
}


@pytest.mark.parametrize("name", SPELLINGS)
@pytest.mark.parametrize("recipe", ["int8-dynamic", "int8-static"])
def test_products(name, recipe):
    body, shape = SPELLINGS[name]
    model = Net(lambda m, x: body(x, m.weight), weight=nn.Parameter(torch.randn(shape)))
    batches = [(torch.randn(2, 9, 128),) for _ in range(4)]
    fast = qopt.compile(model, batches[0], recipe, batches)
    assert fast.nbytes < 0.4 * model.weight.nbytes
    assert_close_db(model(*batches[1]), fast(*batches[1]), 30)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bags(mode):
    model = nn.EmbeddingBag(1000, 64, mode=mode, padding_idx=7).eval()
    inputs = torch.tensor([5, 7, 900, 3, 3, 41]), torch.tensor([0, 3, 3, 4])
    fast = qopt.compile(model, inputs, "int8-dynamic")
    assert fast.nbytes < 0.4 * model.weight.nbytes
    assert_close_db(model(*inputs), fast(*inputs), 35)


CONFIGS = {
    "dynamic": ao.Int8DynamicActivationInt8WeightConfig,
    "asymmetric": lambda: ao.Int8DynamicActivationInt8WeightConfig(
        act_mapping_type=ao.MappingType.ASYMMETRIC
    ),
    "weight_only": ao.Int8WeightOnlyConfig,
    "per_tensor": lambda: ao.Int8WeightOnlyConfig(granularity=ao.PerTensor()),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_torchao_configs(name):
    model = nn.Sequential(nn.Linear(128, 256), nn.GELU(), nn.Linear(256, 128)).eval()
    size = sum(p.nbytes for p in model.parameters())
    ao.quantize_(model, CONFIGS[name]())
    fast = qopt.compile(model, (torch.randn(2, 9, 128),))
    assert fast.nbytes < 0.4 * size
    assert_close_db(model(x := torch.randn(2, 9, 128)), fast(x), 33)
