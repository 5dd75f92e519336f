"""Subgraphs, functions and recurrent layers."""

import numpy as np
import pytest

import qopt
from onnx_graphs import check, floats, list_kinds, save


def test_a_branch_on_the_data_with_results_of_two_sizes(tmp_path):
    text = """(float[n, 8] x, bool wide) => (float[n, m] y) {
        y = If(wide) <
            then_branch = yes () => (float[n, 6] a) { a = MatMul(x, w) },
            else_branch = no () => (float[n, 8] b) { b = Neg(x) }> }"""
    path = save(tmp_path, text, w=floats(8, 6))
    batches = [floats(2, 8), True], [floats(3, 8), False], [floats(1, 8), True]
    check(path, *batches)
    assert list_kinds(check(path, *batches, recipe="int8-dynamic", floor=30), "int8") == ["mm"]


SQUEEZE = """(float[n, m] x) => (float[] y) {
    width = Shape<start = 1>(x)
    single = Equal(width, one)
    y = If(single) <
        then_branch = yes () => (float[] a) { a = Squeeze(x, one) },
        else_branch = no () => (float[] b) { b = Identity(x) }> }"""


def test_branches_of_two_ranks_follow_the_example(tmp_path):
    path = save(tmp_path, SQUEEZE, one=[1])
    for width, other in (1, 3), (3, 1):
        fast = check(path, [floats(2, width)], [floats(4, width)])
        with pytest.raises(qopt.Error):
            fast(floats(2, other))


def test_a_branch_on_a_size_serves_both_sides(tmp_path):
    text = """(float[n] x) => (float[m] y) {
        length = Size(x)
        short = Less(length, four)
        y = If(short) <
            then_branch = yes () => (float[] a) { a = Concat<axis = 0>(x, x) },
            else_branch = no () => (float[] b) { b = Gather(x, places) }> }"""
    check(save(tmp_path, text, four=4, places=[3, 0]), [floats(2)], [floats(4)], [floats(9)])


LOOP = """(float[n] x, int64 count, bool starts) => (float[n] y, float[m, n] all) {{
    y, all = Loop({0}, {1}, x) <body = step (int64 i, bool go, float[n] v)
            => (bool more, float[n] next, float[n] item) {{
        turn = Cast<to = 1>(i)
        next = Add(v, turn)
        top = ReduceMax<keepdims = 0>(next)
        more = {2}
        item = Mul(next, x) }}> }}"""


@pytest.mark.parametrize(
    "parts",
    [
        ("count", '""', "Identity(go)"),
        ("count", "starts", "Identity(go)"),
        ("count", "starts", "Less(top, limit)"),
    ],
)
def test_loops(parts, tmp_path):
    path = save(tmp_path, LOOP.format(*parts), limit=np.float32(9))
    check(path, [floats(3), 3, True], [floats(5), 40, True], [floats(2), 1, True])


def test_a_loop_without_a_count(tmp_path):
    text = """(float[n] x) => (float[n] y) {
        y = Loop(ever, yes, x) <body = step (int64 i, bool go, float[n] v)
                => (bool more, float[n] next) {
            next = Add(v, v)
            size = ReduceL2<keepdims = 0>(next)
            more = Less(size, limit) }> }"""
    path = save(tmp_path, text, ever=2**63 - 1, yes=True, limit=np.float32(1000))
    check(path, [floats(3)], [floats(7) * 50])


GROWING = """(float[2] x) => (float[m] y) {
    y = Loop(count, "", x) <body = step (int64 i, bool go, float[] v) => (bool more, float[] next) {
        more = Identity(go)
        next = Concat<axis = 0>(v, x) }> }"""


def test_a_loop_whose_shapes_change_is_unrolled_if_it_is_short(tmp_path):
    check(save(tmp_path, GROWING, count=5), [floats(2)])
    with pytest.raises(
        qopt.Error, match=r"node 'y' \(Loop, opset 21\): .* shape \[2\], but got \[4\]"
    ):
        qopt.compile(save(tmp_path, GROWING, count=1000), floats(2), "fp32")


def test_a_scan_backwards_along_its_second_axis(tmp_path):
    text = """(float[b, 4] h, float[b, n, 4] x) => (float[b, 4] last, float[b, n, 4] y) {
        last, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [1],
                scan_input_directions = [1], scan_output_directions = [1],
                body = step (float[b, 4] s, float[b, 4] v) => (float[b, 4] t, float[b, 4] u) {
            mixed = Gemm(s, w, v)
            t = Tanh(mixed)
            u = Neg(t) }>(h, x) }"""
    path = save(tmp_path, text, w=floats(4, 4) / 2)
    check(path, [floats(2, 4), floats(2, 5, 4)], [floats(1, 4), floats(1, 30, 4)])


def test_functions_with_attributes_and_defaults(tmp_path):
    text = """(float[n] x) => (float[n] y) {
        t = local.Twice<slope = 0.5>(x)
        y = local.Twice(t) }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Twice<slope: float = 0.25>(a) => (c) {
            b = local.Once<alpha: float = @slope>(a)
            c = local.Once(b) }
        <domain: "local", opset_import: ["": 21]>
        Once<alpha>(a) => (b) { b = LeakyRelu<alpha: float = @alpha>(a) }"""
    x = floats(50)
    fast = qopt.compile(save(tmp_path, text), x, "fp32")
    np.testing.assert_allclose(fast(x), np.where(x < 0, x * 0.5 * 0.25 * 0.01**2, x), rtol=1e-6)


def test_sequences(tmp_path):
    text = """(float[n, 6] x) => (float[] y) {
        parts = SplitToSequence<axis = 1>(x, two)
        last = SequenceAt(parts, back)
        fewer = SequenceErase(parts, two)
        turned = SequenceInsert(fewer, last, zero)
        y = ConcatFromSequence<axis = 0, new_axis = 1>(turned) }"""
    check(save(tmp_path, text, two=2, back=-1, zero=0), [floats(2, 6)], [floats(5, 6)])


@pytest.mark.parametrize("has_lengths", [False, True])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "gates", "options"),
    [
        ("LSTM", 4, ""),
        ("LSTM", 4, ", clip = 0.8"),
        ("GRU", 3, ""),
        ("GRU", 3, ", linear_before_reset = 1"),
        ("RNN", 1, ""),
    ],
)
def test_recurrent_layers(op, gates, options, direction, has_lengths, tmp_path):
    count, lengths = 1 + (direction == "bidirectional"), "lengths" if has_lengths else '""'
    text = f"""(float[t, b, 24] x, int32[b] lengths, float[{count}, b, 16] h)
            => (float[] y, float[] last) {{
        y, last = {op}<hidden_size = 16, direction = "{direction}"{options}>
            (x, w, r, bias, {lengths}, h) }}"""
    shapes = {"w": (16 * gates, 24), "r": (16 * gates, 16), "bias": (32 * gates,)}
    path = save(tmp_path, text, **{name: floats(count, *x) / 5 for name, x in shapes.items()})
    batches = [
        [floats(max(sizes), len(sizes), 24), np.int32(sizes), floats(count, len(sizes), 16)]
        for sizes in ([5, 2], [1], [3, 30, 7])
    ]
    check(path, *batches)
    assert "linear" in list_kinds(check(path, *batches, recipe="int8-dynamic", floor=28), "int8")
