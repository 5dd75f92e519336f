"""Files as PyTorch's exporters and ONNX Runtime's tools write them."""

import logging

import numpy as np
import onnx
import pytest
import torch
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model
from torch import nn

import lowered
import qopt
import zoo
from harness import Net
from onnx_files import open_session
from onnx_graphs import check, floats, list_kinds, save


@pytest.fixture(autouse=True)
def _quiet(caplog):
    caplog.set_level(logging.ERROR)


def export(folder, model, example, sizes, opset=17, dynamo=False):
    """`sizes` has the names of the dynamic dimensions, which all inputs share."""
    names, path = [f"in{i}" for i in range(len(example))], folder / "model.onnx"
    dynamic = {"dynamic_axes": dict.fromkeys(names, sizes)}
    if dynamo:
        dynamic = {"dynamic_shapes": [sizes] * len(example), "verbose": False}
    tensors = tuple(map(torch.from_numpy, example))
    torch.onnx.export(
        model, tensors, path, input_names=names, opset_version=opset, dynamo=dynamo, **dynamic
    )
    return path


def make_texts():
    batches = []
    for batch, length in (2, 9), (1, 1), (3, 40):
        mask = np.ones((batch, length), np.int64)
        mask[1:, length // 2 + 1 :] = 0
        batches.append([np.random.default_rng(0).integers(50, size=mask.shape), mask])
    return batches


def export_transformer(folder, kind="bert", **options):
    small = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    small |= {"model_type": kind, "vocab_size": 50, "intermediate_size": 96}
    model = zoo.load("", small=small | {"attn_implementation": "eager"})
    sizes = {0: "batch", 1: "length"}
    return export(folder, lowered.Encoder(model), make_texts()[0], sizes, **options)


@pytest.mark.parametrize(
    ("kind", "opset"), [("bert", 14), ("bert", 18), ("bert", 23), ("llama", 14), ("llama", 18)]
)
def test_transformers(kind, opset, tmp_path):
    path = export_transformer(tmp_path, kind, opset=opset, dynamo=opset >= 18)
    kinds = list_kinds(check(path, *make_texts()))
    assert kinds.count("attention") == 2
    assert kinds.count("layer_norm" if kind == "bert" else "rms_norm") == 5
    assert not {"erf", "softmax", "sqrt", "rsqrt"} & {*kinds}


@pytest.mark.parametrize(("opset", "dynamo"), [(11, False), (20, False), (18, True)])
def test_a_unet(opset, dynamo, tmp_path):
    images = [[floats(2, 3, 16, 24)], [floats(1, 3, 8, 8)]]
    path = export(tmp_path, lowered.UNet(8), images[0], {0: "n", 2: "h", 3: "w"}, opset, dynamo)
    check(path, *images, floor=90)


def test_an_exported_lstm_is_one_layer_for_each_direction(tmp_path):
    lstm = nn.LSTM(8, 16, 2, batch_first=True, bidirectional=True)
    batches = [floats(2, 5, 8)], [floats(1, 40, 8)]
    path = export(tmp_path, Net(lambda m, x: m.lstm(x)[0], lstm=lstm), batches[0], {0: "n", 1: "t"})
    assert list_kinds(check(path, *batches)).count("linear") == 8


class Reader:
    def __init__(self, batches):
        self.feeds = ({"in0": x} for (x,) in batches)

    def get_next(self):
        return next(self.feeds, None)


def export_cnn(folder):
    def body(m, x):
        x = nn.functional.max_pool2d(m.first(x).relu(), 2)
        x = torch.cat([x + m.second(x), x * x.sigmoid()], 1)
        return m.head(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1)).softmax(1)

    parts = {"first": nn.Conv2d(3, 16, 3), "second": nn.Conv2d(16, 16, 3, padding=1)}
    batches = [[floats(2, 3, 18, 18)] for _ in range(3)]
    model = Net(body, head=nn.Linear(32, 10), **parts)
    return export(folder, model, batches[0], {0: "n"}), batches


@pytest.mark.parametrize("activation", ["QInt8", "QUInt8"])
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_static_files_keep_their_parameters(form, per_channel, activation, tmp_path):
    path, batches = export_cnn(tmp_path)
    quantization.quantize_static(
        path,
        path,
        Reader(batches),
        quantization.QuantFormat[form],
        per_channel=per_channel,
        reduce_range=True,  # Without VNNI, ONNX Runtime's sums would saturate.
        activation_type=quantization.QuantType[activation],
    )
    fast, session = qopt.compile(path, batches[0]), open_session(path)
    for (x,) in batches:
        # One step of the softmax, which ONNX Runtime takes from a table.
        np.testing.assert_allclose(fast(x), session.run(None, {"in0": x})[0], atol=1.01 / 255)
    kinds = list_kinds(fast, "int8-static")
    assert kinds.count("conv") == 2
    assert {"max_pool", "add", "linear"} <= {*kinds}


def test_dynamic_convs_keep_their_weights(tmp_path):
    path, _ = export_cnn(tmp_path)
    quantization.quantize_dynamic(path, path, reduce_range=True)
    fast = check(path, [floats(1, 3, 18, 18)], floor=60)
    assert list_kinds(fast, "int8-dynamic").count("conv") == 3


@pytest.mark.parametrize("is_quantized", [False, True])
def test_fused_transformers(is_quantized, tmp_path):
    path = export_transformer(tmp_path, opset=14)
    optimize_model(str(path), num_heads=4, hidden_size=64, opt_level=0).save_model_to_file(
        str(path)
    )
    if is_quantized:
        extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        quantization.quantize_dynamic(path, path, reduce_range=True, extra_options=extra)
    assert {"SkipLayerNormalization", "BiasGelu"} <= {x.op_type for x in onnx.load(path).graph.node}
    fast = check(path, *make_texts(), floor=45 if is_quantized else 100)
    assert list_kinds(fast, "int8-dynamic").count("conv") == 12 * is_quantized


@pytest.mark.parametrize("accuracy", [0, 4])
@pytest.mark.parametrize("is_symmetric", [False, True])
@pytest.mark.parametrize(("bits", "depth"), [(4, 128), (4, 80), (8, 64)])
def test_weights_in_blocks(bits, depth, is_symmetric, accuracy, tmp_path):
    text = f"(float[n, {depth}] x) => (float[n, 24] y) {{ y = MatMul(x, w) }}"
    path = save(tmp_path, text, w=floats(depth, 24))
    options = {"block_size": 32, "is_symmetric": is_symmetric, "accuracy_level": accuracy}
    quantizer = MatMulNBitsQuantizer(onnx.load(path), bits=bits, **options)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))
    fast = check(path, [floats(5, depth)], [floats(1, depth)], floor=35 if accuracy else 100)
    if bits == 4:
        assert list_kinds(fast, "int4") == ["linear"]


TOKENS = floats(2, 5, 32)
PADDING = np.int32([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])
PAST, TURNS = floats(2, 4, 3, 8), floats(16, 4)
WEIGHTS = {"w": floats(32, 96) / 6, "b": floats(96), "g": floats(32), "square": floats(32, 32)}
WEIGHTS |= {
    "past": PAST,
    "pair": np.stack([PAST, -PAST]),
    "mask": PADDING,
    "ends": np.int32([5, 3]),
}
WEIGHTS |= {"cos": np.cos(TURNS), "sin": np.sin(TURNS), "bias": floats(1, 4, 5, 5), "start": [2]}
WEIGHTS |= {"last": np.int32([4, 4]), "total": np.int32(5), "ids": PADDING * 3}
WEIGHTS |= {
    "bytes": np.int8(floats(32, 96) * 15),
    "scale": np.float32(0.01),
    "table": floats(9, 32),
}
WEIGHTS |= {"wide_cos": np.cos(floats(16, 8)), "wide_sin": np.sin(floats(16, 8))}


@pytest.mark.parametrize(
    "call",
    [
        "Attention<num_heads = 4>(x, w, b, mask)",
        'Attention<num_heads = 4>(x, w, b, ends, "", bias)',
        'y, now = com.microsoft.Attention<num_heads = 4, unidirectional = 1>(x, w, b, "", pair)',
        "MultiHeadAttention<num_heads = 4, scale = 0.2>(x, x, x, b, mask, bias)",
        "MultiHeadAttention<num_heads = 4, unidirectional = 1>(x, x, x)",
        "MultiHeadAttention<num_heads = 4>(x, past, past)",
        "y, k, v = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2, "
        'do_rotary = 1, local_window_size = 3>(x, x, x, "", "", last, total, wide_cos, wide_sin)',
        "RotaryEmbedding(x, start, cos, sin)",
        "RotaryEmbedding<interleaved = 1>(x, start, cos, sin)",
        "SkipLayerNormalization(x, x, g, g, g)",
        "SkipSimplifiedLayerNormalization(x, x, g)",
        "y, count = com.microsoft.EmbedLayerNormalization("
        "ids, mask, table, table, table, g, g, mask)",
        "FastGelu(x, g)",
        "QuickGelu(x)",
        "FusedMatMul<transB = 1, alpha = 0.5>(x, square)",
        "DynamicQuantizeMatMul(x, bytes, scale)",
        """q, s, z = DynamicQuantizeLinear(x)
        y = com.microsoft.QAttention<num_heads = 4>(q, bytes, b, s, scale, mask, z)""",
    ],
    ids=lambda call: call[:60],
)
def test_fused_ops(call, tmp_path):
    body = call if " = com" in call else f"y = com.microsoft.{call}"
    text = f"(float[2, 5, 32] x) => (float[] y) {{ {body} }}"
    check(save(tmp_path, text, **WEIGHTS), [TOKENS], floor=90)


def test_grouped_queries_with_a_cache(tmp_path):
    text = """(float[1, n, 128] x, float[1, 2, p, 16] k, float[1, 2, p, 16] v, int32[1] last,
               int32 total) => (float[] y, float[] keys, float[] values) {
        y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2,
            do_rotary = 1>(x, "", "", k, v, last, total, cos, sin) }"""

    def make(tokens, past):
        cache, total = floats(1, 2, past, 16), np.int32(past + tokens)
        return [floats(1, tokens, 128), cache, -cache, [total - 1], total]

    path = save(tmp_path, text, cos=WEIGHTS["wide_cos"], sin=WEIGHTS["wide_sin"])
    check(path, make(1, 4), make(6, 0), make(3, 7))
