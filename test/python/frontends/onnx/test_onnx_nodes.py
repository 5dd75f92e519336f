"""ONNX's own tests of each op, which its package generates."""

import re
import warnings

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import qopt
from onnx_files import as_runner, open_session

TYPES = {"float32", "float16", "bfloat16", "bool", "uint8", "int8", "int16", "int32", "int64"}
LEFT_OUT = re.compile("training|bernoulli|random|adagrad|adam|momentum")


def has_known_types(model):
    tensors = (port.type.tensor_type for port in (*model.graph.input, *model.graph.output))
    names = (
        x.elem_type and onnx.helper.tensor_dtype_to_np_dtype(x.elem_type).name for x in tensors
    )
    return TYPES.issuperset(names)


def to_array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)


def agree(case, expected, actual):
    for want, got in zip(expected, actual, strict=True):
        is_bfloat = want.dtype.name == "bfloat16"
        if (got.shape, got.dtype) != (want.shape, np.float32 if is_bfloat else want.dtype):
            return False
        if want.dtype.kind in "biu":
            is_close = want == got
        else:
            # As in ONNX's runner. Some expected zeros are the noise of a float32 computation.
            want = want.astype(np.float64)
            noise = 2.0**-24 * np.abs(want).max(initial=0, where=np.isfinite(want))
            rtol = max(case.rtol, 2**-6) if is_bfloat else case.rtol
            is_close = np.isclose(got, want, rtol, max(case.atol, noise), equal_nan=True)
        if not is_close.all():
            return False
    return True


def test_each_passes_or_is_refused_by_name(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    path, wrong, passed, counted = tmp_path / "case.onnx", [], 0, 0
    for case in cases:
        onnx.save(case.model, path)
        is_known = has_known_types(case.model)
        counts = is_known and not LEFT_OUT.search(case.name)
        counted += counts
        given, expected = ([*map(to_array, x)] if is_known else [] for x in case.data_sets[0])
        feed = {port.name: x for port, x in zip(case.model.graph.input, given, strict=False)}
        try:
            fast = qopt.compile(path, feed if is_known else None, "fp32", threads=1)
        except qopt.Error as error:
            if not re.search(r"nodes? '|the type \w+", str(error)):
                wrong.append(f"{case.name}: {error}")
            continue
        actual = list(map(np.asarray, as_runner(fast)(feed)))
        if is_known and agree(case, expected, actual):
            passed += counts
        # Written out in float32, an op may be less exact than its test expects.
        elif "_expanded" not in case.name or not agree(
            case, open_session(path).run(None, feed), actual
        ):
            wrong.append(case.name)
    assert not wrong
    print(f"{passed} of {counted} pass")
    assert passed > 0.95 * counted > 1500
