"""Files in each form, whole and damaged."""

import os

import numpy as np
import onnx
import pytest

import qopt
from harness import run_tool
from onnx_graphs import check, floats, parse, save

LAYER = "(float[n, 40] x) => (float[n, 30] y) { t = MatMul(x, w) \n y = Add(t, b) }"
WEIGHTS = {"w": floats(40, 30), "b": floats(30)}
X = floats(2, 40)


def refuse(path, message):
    with pytest.raises(qopt.Error, match=message):
        qopt.compile(path, None, "fp32")


def save_apart(folder, **options):
    folder.mkdir(exist_ok=True)
    options = {"save_as_external_data": True, "size_threshold": 0, "location": "data"} | options
    onnx.save(parse(LAYER, **WEIGHTS), folder / "model.onnx", **options)
    return folder / "model.onnx"


def edit_location(path, **entries):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())


@pytest.mark.parametrize("in_one_file", [False, True])
def test_external_data(in_one_file, tmp_path, monkeypatch):
    path = save_apart(tmp_path / "größe 1", all_tensors_to_one_file=in_one_file)
    check(path, [X])
    monkeypatch.chdir(path.parent)
    check("model.onnx", [X])


def test_a_cache_links_the_model_and_its_data_into_one_folder(tmp_path):
    save_apart(tmp_path / "blobs")
    for name in "model.onnx", "data":
        (tmp_path / "snapshot").mkdir(exist_ok=True)
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{name}")
    fast = qopt.compile(tmp_path / "snapshot/model.onnx", X, "fp32")
    np.testing.assert_allclose(fast(X), X @ WEIGHTS["w"] + WEIGHTS["b"], atol=1e-5)


@pytest.mark.parametrize("location", ["../other/data", "{}/other/data", "link", "folder/data"])
def test_external_data_cannot_leave_the_folder(location, tmp_path):
    save_apart(tmp_path / "other")
    path = save_apart(tmp_path / "model")
    (path.parent / "link").symlink_to("../other/data")
    (path.parent / "folder").symlink_to("../other")
    edit_location(path, location=location.format(tmp_path))
    refuse(path, "tensor 'w': its data is in .* outside the model's folder")


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone"}, "'gone' beside the model, which cannot be read: No such file"),
        ({"location": "pipe"}, "'pipe', which is not a file"),
        ({"offset": "4000"}, "beyond the end of 'data', which may be cut short"),
        ({"offset": "-1"}, "the offset of its data is not a count of bytes"),
        ({"length": "16"}, r"it has 16 bytes, but float32 of shape \[40, 30\] needs 4800"),
    ],
)
def test_faults_of_external_data(entries, message, tmp_path):
    path = save_apart(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    edit_location(path, **entries)
    refuse(path, message)


def test_a_prepared_model_outlives_its_files(tmp_path):
    text, w = "(float[n, 400] x) => (float[n, 300] y) { y = MatMul(x, w) }", floats(400, 300)
    path, x = tmp_path / "model.onnx", floats(2, 400)
    onnx.save(parse(text, w=w), path, save_as_external_data=True, location="data")
    prepared, fast = qopt.prepare(path, x, "fp32"), qopt.compile(path, x, "fp32")
    (tmp_path / "data").write_bytes(b"")
    fast.save(tmp_path / "saved")
    for model in qopt.convert(prepared), fast, qopt.load(tmp_path / "saved"):
        np.testing.assert_allclose(model(x), x @ w, atol=1e-3)


@pytest.mark.parametrize("is_raw", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        *("FLOAT", "FLOAT16", "BFLOAT16", "DOUBLE", "BOOL"),
        *("INT4", "UINT4", "INT8", "UINT8", "INT16", "UINT16", "INT32", "INT64"),
    ],
)
def test_each_encoding_of_a_tensor(name, is_raw, tmp_path):
    number = getattr(onnx.TensorProto, name)
    values = np.arange(-40, 61).astype(onnx.helper.tensor_dtype_to_np_dtype(number))
    model = parse("(float[101] x) => (float[101] y) { t = Cast<to = 1>(w) \n y = Add(x, t) }")
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(values, "w")
        if is_raw
        else onnx.helper.make_tensor("w", number, [101], values)
    )
    onnx.save(model, tmp_path / "model.onnx")
    fast = qopt.compile(tmp_path / "model.onnx", None, "fp32")
    np.testing.assert_array_equal(fast(np.zeros(101, np.float32)), values.astype(np.float32))


def test_sparse_weights_unsorted_nodes_and_weights_as_inputs(tmp_path):
    model = parse(LAYER, w=WEIGHTS["w"])
    parts = np.float32([2, 3]), np.array([4, 29])
    tensors = (onnx.numpy_helper.from_array(x, "b") for x in parts)
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*tensors, [30]))
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, [40, 30]))
    model.graph.node.reverse()
    onnx.save(model, tmp_path / "model.onnx")
    check(tmp_path / "model.onnx", [X])


def test_one_error_lists_all_that_is_not_supported(tmp_path):
    text = """(float[3, 3] x, string[1] s) => (float[] y) {
        [first] a = Det(x)
        [second] b = Det(x)
        [unused] c = Bernoulli(x)
        [own] d = local.Mystery(a, b)
        y = If(yes) <then_branch = g () => (float[] e) { [inner] e = RandomNormalLike(d) },
                     else_branch = h () => (float[] f) { f = Identity(d) }> }"""
    with pytest.raises(qopt.Error) as error:
        qopt.compile(save(tmp_path, text, yes=True), None, "fp32")
    assert str(error.value).splitlines()[1:] == [
        "  the type string, of input 's'",
        "  Det (opset 21), in nodes 'first', 'second'",
        "  RandomNormalLike (opset 21), in node 'inner'",
        "  local.Mystery (opset 1), in node 'own'",
    ]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Neg(y) \n y = Add(x, a)", "has a cycle through node"),
        ("y = Add(x, ghost)", "reads 'ghost', which nothing gives"),
        ("y = Neg(x) \n y = Abs(x)", "gives 'y' a second value"),
        ("y = Add(x)", r"node 'y' \(Add, opset 21\): it lacks its input 1"),
        ("y = Neg(x, x)", "its input 1, 'x', is not supported"),
        ("y = Neg<colour = 1>(x)", "its attribute 'colour' is not supported"),
        ("y = Softmax<axis = 1.0>(x)", "its attribute 'axis' is of the wrong kind"),
        ("y = Softmax<axis = 2>(x)", "a tensor of rank 2 has no axis 2"),
        ("y = MatMul(x, x)", r"cannot multiply the shapes \[2, 3\] and \[2, 3\]"),
        ("row = ReduceSum<keepdims = 0>(x, zero) \n y = Gemm(x, row)", "rank"),
        ("y = Reshape(x, five)", r"the shape \[2, 3\] cannot become \[5\]"),
        ("y = Gather(x, five)", "an index lies outside"),
        ("y = Add(x, five)", "cannot combine float32 with int64"),
        ("y = Cast<to = 11>(x)", "the output 'y' is of the type float64"),
        ("y = ConstantOfShape(vast)", "2\\^40 elements"),
    ],
)
def test_a_faulty_graph(body, message, tmp_path):
    text = f"(float[2, 3] x) => (float[] y) {{ {body} }}"
    refuse(save(tmp_path, text, zero=[0], five=[5], vast=[2**20] * 3), message)


def test_a_newer_opset(tmp_path):
    refuse(save(tmp_path, LAYER, 99, **WEIGHTS), r"Add \(opset 99\), .*; qopt reads opsets 1 to")


def test_files_that_are_no_model(tmp_path):
    whole, path = save(tmp_path, LAYER, **WEIGHTS).read_bytes(), tmp_path / "bad.onnx"
    for contents in b"", b"version https://git-lfs.github.com/spec/v1\n", b"PK\3\4" * 9:
        path.write_bytes(contents)
        refuse(path, "'.*bad.onnx': it is not an ONNX file")
    for length in range(2, len(whole) - 40, 97):
        path.write_bytes(whole[:length])
        refuse(path, "it is cut short, damaged or nested too deeply")
    os.truncate(path, 2**31)
    refuse(path, "above protobuf's limit of 2 GiB")
    refuse(tmp_path, "it is a folder")
    refuse(tmp_path / "gone.onnx", "No such file")


@pytest.mark.parametrize("op", ["Add", "Mul"])
def test_one_number_is_not_repeated_for_channels_that_are_only_declared(op, tmp_path):
    text = f"""(float[1, 1] x, float[1, {2**36}] w) => (float[1, {2**36}] y) {{
        t = Gemm(x, w) \n y = {op}(t, half) }}"""
    module = run_tool("qopt-import-onnx", save(tmp_path, text, half=np.float32(0.5))).stdout
    assert f"nn.{op.lower()} " in module
    assert len(module) < 10_000


def test_deep_nesting(tmp_path):
    def wrap(number, payload):
        return bytes([number << 3 | 2]) + encode(len(payload)) + payload

    def encode(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + encode(n >> 7)

    graph = b""
    for _ in range(3000):
        graph = wrap(1, wrap(5, wrap(6, graph)))
    (tmp_path / "deep.onnx").write_bytes(b"\x08\x0a" + wrap(7, graph))
    refuse(tmp_path / "deep.onnx", "nested too deeply")


def test_functions_without_end(tmp_path):
    start, header = "(float[2] x) => (float[2] y) { y = local.F0(x) }", '<domain: "local">'
    refuse(save(tmp_path, f"{start} {header} F0(a) => (b) {{ b = local.F0(a) }}"), "calls itself")
    doubling = (
        f"{header} F{i}(a) => (c) {{ b = local.F{i + 1}(a) \n c = local.F{i + 1}(b) }}"
        for i in range(30)
    )
    refuse(save(tmp_path, " ".join([start, *doubling])), "expand to more than 262144 nodes")
