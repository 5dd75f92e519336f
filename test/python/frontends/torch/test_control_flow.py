"""Branches, loops, and sizes that depend on the data."""

import pytest
import torch
import torchvision
from torch import nn
from torch._higher_order_ops.map import map as map_rows
from torch._higher_order_ops.scan import scan
from torch.export import Dim
from transformers import MixtralConfig, MixtralModel

import qopt
from harness import FLOAT_DB, Net, assert_close_db, column, function


def with_layers(body, width=32):
    return Net(body, a=nn.Linear(width, width), b=nn.Linear(width, width))


def nested(m, x):
    def inner(y):
        return torch.cond(y[0, 0] > 0, lambda z: m.a(z).relu(), lambda z: -z, (y,))

    return torch.cond(x.sum() > 0, inner, lambda y: m.b(y), (x,))


def count_halvings(m, x):
    count, rest = torch.while_loop(
        lambda _, y: y.abs().max() > 0.5, lambda i, y: (i + 1, y / 2), (0, x)
    )
    return m.a(rest) * count


def in_place_within(m, x):
    def side(y):
        z = m.a(y)
        z[:, :4] += 1
        return z

    return torch.cond(x.sum() > 0, side, lambda y: y * 2, (x,))


REGIONS = {
    "cond": lambda m, x: torch.cond(x.sum() > 0, lambda y: m.a(y), lambda y: m.b(y).tanh(), (x,)),
    "cond_on_size": lambda m, x: torch.cond(x.shape[0] > 4, m.a, m.b, (x,)),
    "cond_with_two_results": lambda m, x: torch.cond(
        x.sum() > 0, lambda: (m.a(x), x.argmax(1)), lambda: (x + 1, x.argmin(1))
    ),
    "cond_with_other_sizes": lambda m, x: m.b(
        torch.cond(x.sum() > 0, lambda y: m.a(y[:2]), lambda y: y.clone(), (x,))
    ),
    "nested": nested,
    "in_place_within": in_place_within,
    "while_loop": lambda m, x: torch.while_loop(
        lambda i, _: i < (x[0] > 0).sum() // 4,
        lambda i, y: (i + 1, m.a(y).tanh() + x),
        (torch.tensor(0), x),
    ),
    "while_loop_with_a_number": count_halvings,
    "scan": lambda m, x: scan(lambda h, row: (m.a(h).tanh() + row, m.b(h + row)), x[0] * 0, x),
    "scan_in_reverse": lambda m, x: scan(
        lambda h, row: (h / 2 + m.a(row), h + 1), torch.zeros(32), x, reverse=True
    ),
    "map": lambda m, x: map_rows(lambda row, y: m.a(row) * y, x, x[0] + 1),
}


def draw_both_signs(rows=6):
    return [(torch.randn(rows, 32) + shift,) for shift in (0.5, -0.5) * 4]


@pytest.mark.parametrize("name", REGIONS)
def test_regions(name, tmp_path):
    model, batches = with_layers(REGIONS[name]), draw_both_signs() + draw_both_signs(3)
    sizes = ({0: Dim.DYNAMIC},)
    exact = qopt.compile(model, batches[0], "fp32", dynamic_shapes=(sizes,))
    qopt.compile(model, batches[0], calibration=batches, dynamic_shapes=(sizes,)).save(tmp_path)
    fast = qopt.load(tmp_path)
    assert column(fast, "precision")["a"].startswith("int8")
    for batch in batches[:2] + batches[-2:]:
        wanted = torch.utils._pytree.tree_leaves(model(*batch))
        for compiled, floor in ((exact, FLOAT_DB), (fast, 28)):
            got = torch.utils._pytree.tree_leaves(compiled(*batch))
            assert_close_db(tuple(wanted), tuple(got), floor)


@pytest.mark.parametrize("recipe", ["int8-dynamic", "int8-static"])
def test_a_layer_in_a_region_reads_what_one_outside_does(recipe):
    model = with_layers(lambda m, x: m.a(x) + torch.cond(x.sum() > 0, m.b, torch.cos, (x,)))
    fast = qopt.compile(model, (batches := draw_both_signs())[0], recipe, batches, guard=False)
    assert [column(fast, "precision")[name] for name in "ab"] == [recipe] * 2
    for batch in batches[:2]:
        assert_close_db(model(*batch), fast(*batch), 30)


def test_a_layer_on_the_first_rows():
    model, x = with_layers(lambda m, x, count: m.a(take_rows(x, count))), torch.randn(9, 32)
    fast = qopt.compile(model, (x, torch.tensor(3)), "int8-dynamic")
    for count in torch.tensor([3, 9, 1, 5]):
        assert_close_db(model(x, count), fast(x, count), 30)


def take_rows(x, count):
    torch._check((n := count.item()) >= 1)
    torch._check(n <= x.shape[0])
    return x[:n]


def test_a_side_that_calibration_never_takes_is_still_right():
    model, batches = with_layers(REGIONS["cond"]), draw_both_signs()
    fast = qopt.compile(model, batches[0], calibration=batches[::2])
    assert_close_db(model(*batches[1]), fast(*batches[1]), 30)


def test_an_unknown_op_within_a_region_is_named():
    model = function(lambda x: torch.cond(x.sum() > 0, torch.linalg.matrix_exp, torch.cos, (x,)))
    with pytest.raises(qopt.Error, match=r"does not support:\n  aten.linalg_matrix_exp[^\n]*$"):
        qopt.compile(model, (torch.randn(3, 3),), "fp32")


def take_some(x):
    count = (x[:, 0] > 0).sum().item()
    torch._check(count <= x.shape[0])
    return x[:count] * count


def put_by_mask(x):
    y, mask = x.clone(), x[:, 0] > 0
    y[mask] = x[mask].cos()
    return y


SELECTIONS = {
    "nonzero": lambda x: (x > 1).nonzero(),
    "where": lambda x: torch.where(x > 1),
    "mask": lambda x: x[x > 1] * 2,
    "mask_of_rows": lambda x: x[x[:, 0] > 0].softmax(1),
    "mask_of_columns": lambda x: x[:, x[0] > 0].sum(1),
    "two_masks": lambda x: torch.cat([x[x > 1], x[x < -1]]),
    "masked_select": lambda x: x.masked_select(x[:1] > 0),
    "masked_scatter": lambda x: x.masked_scatter(x > 0, x.flip(0)),
    "put_by_mask": put_by_mask,
    "repeat_interleave": lambda x: x.repeat_interleave((x[:, 0] > 0) * 2, 0),
    "unique": lambda x: (x * 2).round().unique(return_inverse=True, return_counts=True),
    "bincount": lambda x: (x.abs() * 3).long().flatten().bincount(minlength=4),
    "first_rows": lambda x: x[: (x[:, 0] > 0).sum().item()].exp().sum(1),
    "item": take_some,
    "float_item": lambda x: x * x.max().item(),
}


@pytest.mark.parametrize("name", SELECTIONS)
def test_sizes_from_data(name):
    model, x = function(SELECTIONS[name]), torch.randn(7, 5)
    fast = qopt.compile(model, (x,), "fp32", dynamic_shapes=(({0: Dim.DYNAMIC},),))
    for given in (x, torch.randn(40, 5), torch.full((3, 5), -0.5), torch.full((4, 5), 2.0)):
        torch.testing.assert_close(fast(given), model(given))


def test_what_the_model_asserts_of_a_size_is_checked():
    def body(x, count):
        torch._check((n := count.item()) >= 2)
        torch._check(n <= 4)
        return x[:n]

    fast = qopt.compile(function(body), (x := torch.randn(6), torch.tensor(3)), "fp32")
    with pytest.raises(qopt.Error, match="5"):
        fast(x, torch.tensor(5))
    assert torch.equal(fast(x, torch.tensor(4)), x[:4])


def test_a_layer_on_selected_rows_is_quantized():
    model, batches = with_layers(lambda m, x: m.a(x[x[:, 0] > 0]).relu()), draw_both_signs(20)
    fast = qopt.compile(model, batches[0], calibration=batches)
    assert column(fast, "precision")["a"].startswith("int8")
    assert_close_db(model(*batches[1]), fast(*batches[1]), 30)
    assert fast(-torch.ones(20, 32)).shape == (0, 32)


def draw_boxes(count):
    corners = torch.rand(count, 2) * 12
    return torch.cat([corners, corners + torch.rand(count, 2) * 8], 1)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("samples", [-1, 2])
def test_nms_and_roi_align(aligned, samples):
    def body(image, boxes, scores):
        kept = boxes[torchvision.ops.nms(boxes, scores, 0.3)]
        rois = nn.functional.pad(kept, (1, 0))
        return kept, torchvision.ops.roi_align(image, rois, (3, 2), 0.5, samples, aligned)

    model, count = function(body), {0: Dim("boxes", min=1, max=1000)}
    inputs = [(torch.randn(1, 4, 8, 9), draw_boxes(n), torch.rand(n)) for n in (20, 300, 2, 1)]
    fast = qopt.compile(model, inputs[0], "fp32", dynamic_shapes=((None, count, count),))
    for given in inputs:
        assert_close_db(model(*given), fast(*given), FLOAT_DB)


def test_nms_may_keep_one_box_or_none():
    def body(boxes, scores):
        return torchvision.ops.nms(boxes[scores > 0], scores[scores > 0], 0.3)

    boxes, scores = draw_boxes(9), torch.rand(9)
    fast = qopt.compile(function(body), (boxes, scores), "fp32")
    assert fast(boxes[:1].repeat(9, 1), scores).tolist() == [scores.argmax()]
    assert fast(boxes, -scores).tolist() == []


def test_only_the_chosen_experts_run():
    config = MixtralConfig(
        vocab_size=64,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=2,
        use_cache=False,
    )
    model = Net(lambda m, x: m.inner(x)[0], inner=MixtralModel(config))
    tokens, sizes = torch.randint(64, (1, 9)), (({1: Dim("tokens", min=1, max=64)},),)
    exact = qopt.compile(model, (tokens,), "fp32", dynamic_shapes=sizes)
    fast = qopt.compile(model, (tokens,), "int8-dynamic", dynamic_shapes=sizes)
    for given in (tokens, tokens[:, :1], torch.randint(64, (1, 50))):
        assert_close_db(model(given), exact(given), FLOAT_DB)
    assert_close_db(model(tokens), fast(tokens), 25)
    rows = fast.report.to_dict()["ops"]
    experts = {x["name"] for x in rows if ".experts." in x["name"] and x["kind"] == "linear"}
    assert len(experts) == 2 * config.num_local_experts
    assert {column(fast, "precision")[name] for name in experts} == {"int8-dynamic"}
    ran = {row["name"] for row in fast.profile((tokens[:, :1],), 1) if row["ms"] > 0}
    assert len(ran & experts) == 2 * config.num_experts_per_tok
