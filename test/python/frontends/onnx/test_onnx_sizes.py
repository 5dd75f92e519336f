"""Dynamic sizes, and the shapes that graphs compute."""

import numpy as np
import onnx
import pytest

import qopt
from onnx_graphs import check, floats, list_kinds, parse, save

END = np.iinfo(np.int64).max


@pytest.mark.parametrize("size", ["n", "?", "None", None, -1, 0])
def test_each_spelling_of_an_open_size(size, tmp_path):
    model = parse("(float[n, n] x) => (float[a, b] y) { y = Tanh(x) }")
    model.graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info("x", 1, [size, size]))
    onnx.save(model, tmp_path / "model.onnx")
    fast = qopt.compile(tmp_path / "model.onnx", floats(3, 3), "fp32")
    x = floats(2, 5)
    np.testing.assert_allclose(fast(x), np.tanh(x), atol=1e-6)


def test_an_input_without_a_shape_takes_the_rank_of_its_example(tmp_path):
    path = save(tmp_path, "(float[] x) => (float[] y) { y = Softmax(x) }")
    check(path, [floats(2, 3)], [floats(1, 7)])
    with pytest.raises(qopt.Error, match="no shape for input 'x', so it needs example inputs"):
        qopt.compile(path, None, "fp32")


def test_shape_arithmetic_leaves_nothing_to_run(tmp_path):
    text = """(float[b, n, 12] x) => (float[b, 3, n, 4] y) {
        shape = Shape(x)
        batch = Gather(shape, zero)
        length = Slice(shape, one, two)
        real = Cast<to = 1>(length)
        twice = Mul(real, scale)
        half = Div(twice, scale)
        whole = Ceil(half)
        same = Cast<to = 7>(whole)
        first = Unsqueeze(batch, axes)
        sizes = Concat<axis = 0>(first, same, rest)
        heads = Reshape(x, sizes)
        y = Transpose<perm = [0, 2, 1, 3]>(heads) }"""
    weights = {"zero": 0, "one": [1], "two": [2], "axes": [0], "rest": [-1, 4]}
    path = save(tmp_path, text, scale=np.float32(2), **weights)
    fast = check(path, [floats(2, 5, 12)], [floats(1, 1, 12)], [floats(4, 9, 12)])
    assert list_kinds(fast) == ["reshape", "permute"]
    assert "from_data" not in str(qopt.import_model(path))


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [
        *((start, end, 1) for start in (0, 1, 4, -1, -6) for end in (3, -2, END)),
        *((start, end, -1) for start in (-1, 3, END, -7) for end in (1, -4, -END)),
        (1, END, 3),
        (-2, -END - 1, -2),
    ],
)
def test_slices_clamp_at_any_size(start, end, step, tmp_path):
    text = "(float[n] x) => (float[m] y) { y = Slice(x, start, end, axes, step) }"
    path = save(tmp_path, text, start=[start], end=[end], axes=[0], step=[step])
    check(path, *([floats(n)] for n in (9, 1, 2, 3, 5, 20)))


def test_a_slice_of_a_table_bounds_the_length(tmp_path):
    text = """(float[n] x) => (float[n] y) {
        length = Shape(x)
        part = Slice(table, zero, length)
        y = Add(x, part) }"""
    fast = check(save(tmp_path, text, table=floats(8), zero=[0]), [floats(3)], [floats(8)])
    with pytest.raises(qopt.Error, match=r"\b8\b"):
        fast(floats(9))


def test_a_dynamic_size_broadcasts_if_its_example_does(tmp_path):
    path = save(tmp_path, "(float[a, 3] x, float[b, 3] z) => (float[c, 3] y) { y = Add(x, z) }")
    check(path, [floats(4, 3), floats(1, 3)], [floats(2, 3), floats(1, 3)])
    fast = check(path, [floats(1, 3), floats(1, 3)], [floats(5, 3), floats(5, 3)])
    with pytest.raises(qopt.Error, match="'z'"):
        fast(floats(5, 3), floats(4, 3))
    with pytest.raises(
        qopt.Error, match=r"with the example inputs, the shapes .* do not broadcast"
    ):
        qopt.compile(path, (floats(5, 3), floats(4, 3)), "fp32")


def test_sizes_from_the_data_vary(tmp_path):
    text = """(float[n] x, int64[2] shape, int64[1] k) => (float[a, b] y, int64[a, b] places) {
        rows = Reshape(x, shape)
        y, places = TopK(rows, k) }"""
    check(save(tmp_path, text), [floats(12), [3, -1], [2]], [floats(10), [-1, 5], [4]])


def test_an_input_that_decides_the_form_is_held_to_its_example(tmp_path):
    path = save(
        tmp_path, "(float[2, 3] x, int64[1] axes) => (float[] y) { y = ReduceSum(x, axes) }"
    )
    fast = check(path, [floats(2, 3), [1]])
    with pytest.raises(qopt.Error, match=r"'axes'.* must keep the value of its example"):
        fast(floats(2, 3), np.array([0]))
    with pytest.raises(qopt.Error, match="its axes must not depend on the data"):
        qopt.compile(path, None, "fp32")


IMAGES = [[floats(*shape)] for shape in [(1, 4, 12, 12), (2, 4, 7, 10), (1, 4, 9, 5)]]


@pytest.mark.parametrize("op", ["Conv", "MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize(
    "options",
    [
        'kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_UPPER"',
        'kernel_shape = [3, 3], strides = [2, 1], auto_pad = "SAME_LOWER"',
        'kernel_shape = [2, 2], auto_pad = "SAME_UPPER"',
        "kernel_shape = [3, 3], strides = [2, 2], pads = [0, 0, 1, 1]",
        "kernel_shape = [3, 3], pads = [2, 0, 1, 2]",
        "kernel_shape = [2, 2], dilations = [2, 3]",
    ],
)
def test_windows(op, options, tmp_path):
    operands, kernel = "x, w" if op == "Conv" else "x", int(options[16])
    text = f"(float[n, 4, h, v] x) => (float[] y) {{ y = {op}<{options}>({operands}) }}"
    check(save(tmp_path, text, w=floats(5, 4, kernel, kernel)), *IMAGES)


@pytest.mark.parametrize("op", ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad = 1,"])
@pytest.mark.parametrize("pad", [0, 1])
@pytest.mark.parametrize("kernel", [2, 3])
def test_pools_that_round_up(op, pad, kernel, tmp_path):
    options = f"kernel_shape = {[kernel] * 2}, strides = [2, 2], pads = {[pad] * 4}, ceil_mode = 1"
    text = f"(float[n, 4, h, v] x) => (float[] y) {{ y = {op}{options}>(x) }}"
    check(save(tmp_path, text, 22), *IMAGES)


@pytest.mark.parametrize("scale", [2, 3, 1.5, 0.5])
@pytest.mark.parametrize(
    "options",
    [
        'mode = "nearest"',
        'mode = "nearest", nearest_mode = "floor", coordinate_transformation_mode = "asymmetric"',
        'mode = "linear"',
        'mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel"',
        'mode = "linear", coordinate_transformation_mode = "align_corners"',
        'mode = "linear", antialias = 1',
        'mode = "cubic"',
    ],
)
def test_resizes(options, scale, tmp_path):
    text = f'(float[n, 4, h, v] x) => (float[] y) {{ y = Resize<{options}>(x, "", scales) }}'
    check(save(tmp_path, text, scales=np.float32([1, 1, scale, scale])), *IMAGES)


def test_a_pyramid_stays_in_one_delegate(tmp_path):
    text = """(float[n, 4, h, v] x) => (float[] y) {
        fine = Conv<pads = [1, 1, 1, 1]>(x, w)
        coarse = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(fine)
        up = Resize(coarse, "", scales)
        gate = GlobalAveragePool(up)
        gated = Mul(up, gate)
        both = Add(fine, gated)
        y = Conv(both, w) }"""
    path = save(tmp_path, text, w=floats(4, 4, 3, 3), scales=np.float32([1, 1, 2, 2]))
    fast = check(path, IMAGES[0], [floats(2, 4, 6, 300)])
    assert ", 1 delegate\n" in str(fast.report)
    assert all(row["delegate"] is not None for row in fast.report.to_dict()["ops"])
    with pytest.raises(qopt.Error, match="the model needs"):
        fast(floats(1, 4, 7, 8))
