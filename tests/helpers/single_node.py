"""Runs one operator through `ohai.Model`, and one ONNX node through onnxruntime to check it.

Among the inputs, a numpy array is data: an input of the model. Anything else (a number, a list,
a numpy scalar) is a parameter: a constant, of int32 or float32 unless it has a type already.
"""

import os
import re

import numpy as np
import pytest

import ohai
from ohai.graph import Graph

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def normal(*shape, dtype="float32", seed=0):
    """Values of both signs, the same on every call."""
    values = np.random.default_rng([seed, *shape]).standard_normal(shape)
    kind = np.dtype(dtype).kind
    if kind == "b":
        return np.asarray(values > 0)
    return np.asarray({"f": values, "i": values * 10, "u": abs(values) * 10}[kind]).astype(dtype)


def floats(values):
    return np.array(values, np.float32)


def ints(values):
    return np.array(values, np.int32)


def table(names, cases):
    """Parametrises a test with the rows of a dict, whose keys name them."""
    return pytest.mark.parametrize(names, cases.values(), ids=list(cases))


def run_all(op, *inputs, outputs, late_parameters=False):
    """With `late_parameters`, the parameters too are known only when the model runs."""
    graph = Graph()
    values, arrays = [], []
    for given in inputs:
        array = _as_array(given, np.int32)
        if late_parameters or isinstance(given, np.ndarray):
            values.append(graph.input(f"in{len(arrays)}", array.shape, array.dtype))
            arrays.append(array)
        else:
            values.append(graph.constant(array))
    graph.outputs = list(graph.add_node(op, values, outputs, "tested").outputs)
    model = ohai.Model(graph, threads=1)
    promised = model.outputs
    copies = [array.copy() for array in arrays]
    results = model.predict(*copies)
    for before, after in zip(arrays, copies, strict=True):
        np.testing.assert_array_equal(after, before, "an input was overwritten")
    for info, result in zip(promised, results, strict=True):
        assert -1 in info.shape or (info.dtype, info.shape) == (result.dtype, result.shape)
    return results


def run(op, *inputs):
    return run_all(op, *inputs, outputs=1)[0]


def check(op, inputs, expected, rtol=1e-5, atol=1e-6):
    """Compares types, shapes and values with an array, or with a list of one per output."""
    expected = expected if isinstance(expected, list) else [expected]
    has_parameters = not all(isinstance(given, np.ndarray) for given in inputs)
    for late in (False, True) if has_parameters else (False,):
        results = run_all(op, *inputs, outputs=len(expected), late_parameters=late)
        for result, wanted in zip(results, expected, strict=True):
            assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(result, wanted, rtol, atol)
            else:
                np.testing.assert_array_equal(result, wanted)


def check_refused(op, inputs, error, message, outputs=1):
    """The error must be one line that names the node and holds `message`."""
    with pytest.raises(error, match=re.escape(message)) as refusal:
        run_all(op, *inputs, outputs=outputs)
    assert str(refusal.value).count("node 'tested'") == 1
    assert "\n" not in str(refusal.value)


def onnx_result(op_type, *inputs, outputs=1, **attributes):
    """What onnxruntime computes at opset 20, with int64 narrowed as a converter would."""
    import onnxruntime
    from onnx import helper

    feeds = {f"in{i}": _as_array(given, np.int64) for i, given in enumerate(inputs)}
    names = [f"out{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op_type, list(feeds), names, **attributes)],
        op_type,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in names],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    results = [r.astype(np.int32) if r.dtype == np.int64 else r for r in session.run(None, feeds)]
    return results if outputs > 1 else results[0]


def _as_array(given, integer_type):
    array = np.asarray(given)
    if isinstance(given, np.ndarray | np.generic) or array.dtype.kind == "b":
        return array
    return array.astype(np.float32 if array.dtype.kind == "f" and array.size else integer_type)
