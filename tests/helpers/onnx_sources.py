"""ONNX models written as text, and a check of their conversions against ONNX Runtime."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
import onnx
import onnxruntime

import ohai


def source(text, opset=20, **weights):
    """`text` is a graph, then any functions of the domain `local`."""
    header = f'<ir_version: 9, opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} main {text}")
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def primitives(graph):
    return [node.op.primitive for node in graph.nodes]


def to_nhwc(array):
    return array.transpose(0, 2, 3, 1) if array.ndim == 4 else array


def reference(model):
    """The model in ONNX Runtime, for inputs of any size."""
    relaxed = onnx.ModelProto()
    relaxed.CopyFrom(model)
    for info in relaxed.graph.input:
        for size in info.type.tensor_type.shape.dim:
            size.Clear()
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(relaxed.SerializeToString(), options)


def assert_agrees(model, *samples, **options):
    """One converted file gives ONNX Runtime's results on every sample. Returns its graph."""
    conversion = ohai.convert(model, None, "NHWC", **options)
    converted = ohai.Model(conversion.to_bytes())
    session = reference(model)
    for sample in samples:
        arrays = [np.asarray(array) for array in sample]
        feeds = {info.name: a for info, a in zip(session.get_inputs(), arrays, strict=True)}
        results = converted.predict(*map(to_nhwc, arrays))
        for got, expected in zip(results, session.run(None, feeds), strict=True):
            assert got.shape == expected.shape
            peak = np.abs(expected.astype(float)).max(initial=0)
            np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5 * peak)
    return conversion.graph
