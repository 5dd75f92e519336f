"""Where PyTorch gives NaN, qopt gives NaN or an error."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import qopt
from harness import FLOAT_DB, Net, assert_close_db, column, draw, function, run_ir, run_tool
from op_cases import ALL

SPECIALS = [torch.nan, torch.inf, -torch.inf]
RECIPES = ["fp32", "int8-static", "int8-dynamic", "int4-dynamic", "fp16-dynamic"]


def assert_keeps_nan(model, fast, inputs):
    expected = model(*inputs)
    try:
        actual = fast(*inputs)
    except qopt.Error as error:
        message = str(error)
    else:
        for x, y in zip(*map(torch.utils._pytree.tree_leaves, (expected, actual)), strict=True):
            assert not (x.isnan() & y.isfinite()).any()
        return
    assert "cannot compute with" in message
    assert "input '" in message


@pytest.mark.parametrize("recipe", ["fp32", "int8-static"])
@pytest.mark.parametrize("name", ALL)
def test_no_op_loses_nan(name, recipe):
    model, shapes = ALL[name]()
    fast = qopt.compile(model, draw(*shapes), recipe, [draw(*shapes)])
    for value in SPECIALS:
        for position in range(len(shapes)):
            inputs = draw(*shapes)
            inputs[position].view(-1)[::3] = value
            assert_keeps_nan(model, fast, inputs)


HOST_FUNCTIONS = "atan erf erfc exp expm1 log log1p log2 sin cos tanh sqrt rsqrt sigmoid round"


@pytest.mark.parametrize("name", HOST_FUNCTIONS.split())
def test_the_hosts_functions_agree_with_pytorch_at_the_ends(name):
    x = torch.tensor([*SPECIALS, 0, -0.0, -1, 1, -2, 1e-42, 3e38, -3e38, 200, -200] * 3)
    if name in ("sin", "cos"):
        x[x.abs() == 3e38] = 0
    fast = qopt.compile(function(getattr(torch, name)), (x.abs() * 0,), "fp32", scope="gemm")
    torch.testing.assert_close(fast(x), getattr(torch, name)(x), equal_nan=True)


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("value", [*SPECIALS, 3e38])
def test_the_error_names_the_input(recipe, value):
    model = Net(lambda m, x, y: m.head(m.fc(y).relu() + x), fc=nn.Linear(32, 32))
    model.head, inputs = nn.Linear(32, 1), draw((2, 32), (2, 32))
    fast = qopt.compile(model, inputs, recipe, [inputs])
    before = fast(*inputs)
    with pytest.raises(qopt.Error, match=r"'fc' cannot compute with .*; input 'inputs_1' holds"):
        fast(inputs[0], inputs[1].index_fill(1, torch.tensor([5]), value))
    assert torch.equal(fast(*inputs), before)


MADE_WITHIN = {
    "zero_over_zero": lambda m, x: x / x.abs().sum(-1, keepdim=True),
    "logarithm": lambda m, x: (x - 0.5).log(),
    "overflow": lambda m, x: (100 - 100 * x).exp() - (100 - 99 * x).exp(),
    "masked_row": lambda m, x: m.fc(x).masked_fill(x == 0, -torch.inf).softmax(-1),
    "after_a_layer": lambda m, x: (m.fc(x) * x) / (m.fc(x) * x).sum(),
}


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        (name, recipe)
        for name in MADE_WITHIN
        for recipe in ("fp32", "int8-static", "int8-dynamic")
        # A static range clips the exponent, so nothing overflows.
        if (name, recipe) != ("overflow", "int8-static")
    ],
)
def test_nan_that_the_model_makes_is_not_lost(name, recipe):
    def body(m, x):
        return m.head(F.max_pool1d(MADE_WITHIN[name](m, x), 2)).sigmoid()

    model, good = Net(body, fc=nn.Linear(8, 8), head=nn.Linear(4, 2)), (torch.rand(4, 8) + 1,)
    fast = qopt.compile(model, good, recipe, [good])
    assert model(torch.zeros(4, 8)).isnan().all()
    assert_keeps_nan(model, fast, (torch.zeros(4, 8),))


def test_nan_in_state_or_behind_a_mask_is_not_lost():
    def body(m, x):
        old = m.kept.clone()
        m.kept.copy_(x)
        return F.scaled_dot_product_attention(m.query, old, old, torch.tensor([[True, False]]))

    model = Net(body, kept=torch.zeros(1, 2, 4), query=torch.ones(1, 1, 4))
    fast, x = qopt.compile(model, draw((1, 2, 4)), "fp32"), torch.ones(1, 2, 4)
    fast(x.index_fill(1, torch.tensor([1]), torch.nan))
    with pytest.raises(qopt.Error, match="cannot compute with NaN"):
        fast(x)


IMPUTERS = {
    "nan_to_num": lambda x: ((x - 1) / 3).nan_to_num(),
    "after_a_clamp": lambda x: (x * 2).clamp(-1, 2).nan_to_num(),
    "after_a_maximum": lambda x: x.maximum(x * 0.5).tanh().nan_to_num(),
    "where": lambda x: torch.where(x.isnan(), 0, (x + 1) * 2),
    "is_finite": lambda x: (x + 1).masked_fill(~x.isfinite(), 0),
    "mean": lambda x: torch.where(x != x, x.nanmean(0), x),
}


@pytest.mark.parametrize("recipe", ["fp32", "int8-static", "int8-dynamic"])
@pytest.mark.parametrize("name", IMPUTERS)
def test_a_model_that_imputes_takes_missing_values(name, recipe):
    model = Net(lambda m, x: m.fc(IMPUTERS[name](x)), fc=nn.Linear(8, 8))
    batches = [(x.masked_fill(torch.rand(32, 8) < 0.2, torch.nan),) for x in draw(*[(32, 8)] * 8)]
    fast = qopt.compile(model, batches[0], recipe, batches)
    assert column(fast, "precision")["fc"] == recipe
    assert_close_db(model(*batches[1]), fast(*batches[1]), FLOAT_DB if recipe == "fp32" else 30)


def test_infinity_that_does_no_harm_is_taken():
    model = Net(lambda m, x, mask: (m.fc(x) + mask).softmax(-1), fc=nn.Linear(8, 8))
    inputs = *draw((8, 8)), torch.full((8, 8), -torch.inf).triu(1)
    assert_close_db(model(*inputs), qopt.compile(model, inputs, "fp32")(*inputs), FLOAT_DB)


@pytest.mark.parametrize("recipe", ["fp32", "int8-dynamic"])
def test_a_network_is_checked_once(recipe):
    layer = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)
    model = nn.Sequential(nn.Linear(8, 32), nn.LayerNorm(32), layer, layer).eval()
    rows = qopt.compile(model, x := draw((2, 5, 8)), recipe).profile(x, 1)
    assert [row["name"] for row in rows if row["op"] == "CheckRange"] == ["0"]


def in_linalg(body):
    return f"""%init = tensor.empty() : !t
      %z = linalg.map ins(%x, %y : !t, !t) outs(%init : !t) (%a: f32, %b: f32, %unused: f32) {{
        %zero = arith.constant 0.0 : f32
        %most = arith.constant 3.40282347E+38 : f32
        {body}
        linalg.yield %c : f32
      }}"""


def in_pool(name, initial):
    return f"""%first = arith.constant dense<{initial}> : !t
      %wide = tensor.concat dim(2) %x, %y : (!t, !t) -> tensor<1x1x50x1xf32>
      %window = tensor.empty() : tensor<2xf32>
      %z = linalg.generic {{iterator_types = ["parallel", "reduction"], indexing_maps = [
          affine_map<(i, k) -> (0, 0, 2 * i + k, 0)>, affine_map<(i, k) -> (k)>,
          affine_map<(i, k) -> (0, 0, i, 0)>]}}
          ins(%wide, %window : tensor<1x1x50x1xf32>, tensor<2xf32>) outs(%first : !t) {{
      ^bb0(%a: f32, %unused: f32, %b: f32):
        %c = arith.{name} %a, %b : f32
        linalg.yield %c : f32
      }} -> !t"""


def select(predicate, other):
    return f"%p = arith.cmpf {predicate}, %a, {other} : f32 %c = arith.select %p, %a, {other} : f32"


EXTREMES = ["maximumf", "maxnumf", "minimumf", "minnumf"]
OTHERS = ["%b", "%zero", "%most"]
MODES = ["PROPAGATE", "IGNORE"]
RAISED = [
    *(in_linalg(f"%c = arith.{name} %a, {b} : f32") for name in EXTREMES for b in OTHERS),
    *(in_linalg(select(p, b)) for p in ("ogt", "ugt", "ole", "ule") for b in OTHERS[:2]),
    *(
        in_linalg(f"%d = arith.{first} %a, %zero : f32 %c = arith.{second} %d, %most : f32")
        for first in EXTREMES[:2]
        for second in EXTREMES[2:]
    ),
    *(in_pool(name, first) for name in EXTREMES[:2] for first in ("0xFF800000", "0xFF7FFFFF")),
    *(f"%z = tosa.maximum %x, %y {{nan_mode = {mode}}} : (!t, !t) -> !t" for mode in MODES),
    *(
        f"""%z = tosa.clamp %x {{min_val = {low} : f32, max_val = 3.40282347E+38 : f32,
            nan_mode = {mode}}} : (!t) -> !t"""
        for mode in MODES
        for low in ("0.0", "-3.40282347E+38")
    ),
]


@pytest.mark.parametrize("ops", RAISED, ids=range(len(RAISED)))
def test_raising_keeps_what_upstream_says_of_nan_and_infinity(ops, tmp_path):
    """The oracle is the same IR, through upstream's lowerings alone."""
    text = (
        f"!t = tensor<1x1x25x1xf32> func.func @main(%x: !t, %y: !t) -> !t {{ {ops} return %z: !t }}"
    )
    values = torch.tensor([*SPECIALS, -1, 2])
    inputs = [x.reshape(1, 1, 25, 1) for x in torch.meshgrid(values, values, indexing="ij")]
    expected = run_ir(tmp_path, text, inputs)
    raised = run_tool("qopt-opt", tmp_path / "model.mlir", "--raise-to-nn").stdout
    assert not any(name in raised for name in ("linalg.", "tosa."))
    torch.testing.assert_close(run_ir(tmp_path, raised, inputs), expected, equal_nan=True)
