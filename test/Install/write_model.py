"""Writes a small ONNX model, an input and its result into the current folder."""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

model = onnx.parser.parse_model("""
    <ir_version: 8, opset_import: ["": 17]>
    net (float[rows, 64] x) => (float[rows, 32] y) {
        product = MatMul(x, weight)
        y = LayerNormalization(product, gain)
    }""")
random = np.random.default_rng(0)
for name, shape in {"weight": (64, 32), "gain": (32,)}.items():
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(random.random(shape, "f") - 0.5, name)
    )
onnx.save(model, "model.onnx")
x = random.standard_normal((5, 64), "f")
np.save("x.npy", x)
np.save("y.npy", ReferenceEvaluator(model).run(None, {"x": x})[0])
