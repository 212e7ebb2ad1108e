"""Writes `.tflite` files with LiteRT's own schema classes, and runs them with its kernels."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import ohai


def type_code(dtype):
    return getattr(schema.TensorType, np.dtype(dtype).name.upper())


def options(table, /, **fields):
    """Such as `options("Conv2D", strideW=2)`."""
    made = getattr(schema, f"{table}OptionsT")()
    assert set(fields) <= set(vars(made))
    vars(made).update(fields)
    return made


class Net:
    """A subgraph, whose tensors are their indices. A grid is `(scales, zero point[, axis])`."""

    def __init__(self, main=None):
        self.model = main.model if main else schema.ModelT(3, [], [], buffers=[schema.BufferT()])
        self.index = len(self.model.subgraphs)
        self.graph = schema.SubGraphT([], [], [], [])
        self.model.subgraphs.append(self.graph)

    def tensor(self, dtype="float32", shape=(), grid=None, name=None):
        name = f"t{len(self.graph.tensors)}" if name is None else name
        tensor = schema.TensorT([abs(n) for n in shape], type_code(dtype), name=name)
        if -1 in shape:
            tensor.shapeSignature = list(shape)
        if grid is not None:
            scales, zero_point, axis = (*grid, 0)[:3]
            tensor.quantization = schema.QuantizationParametersT(
                scale=np.ravel(scales).tolist(),
                zeroPoint=[zero_point] * np.size(scales),
                quantizedDimension=axis,
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, shape, dtype="float32", grid=None, name=None):
        self.graph.inputs.append(self.tensor(dtype, shape, grid, name))
        return self.graph.inputs[-1]

    def constant(self, data, grid=None):
        data = np.asarray(data, None if hasattr(data, "dtype") else np.int32)
        index = self.tensor(data.dtype, data.shape, grid)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(np.frombuffer(data.tobytes(), np.uint8)))
        return index

    def add(self, kind, inputs, settings=None, out="float32", grid=None, shape=()):
        """`out` is a type, or a list of them. A custom operator's `settings` are bytes."""
        code = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        is_custom = code == schema.BuiltinOperator.CUSTOM
        codes = self.model.operatorCodes
        version = 2 if kind == "BROADCAST_TO" else 1
        codes.append(
            schema.OperatorCodeT(min(code, 127), kind if is_custom else None, version, code)
        )
        types = out if isinstance(out, list) else [out]
        outputs = [self.tensor(dtype, shape, grid) for dtype in types]
        node = schema.OperatorT(len(codes) - 1, list(inputs), outputs)
        if is_custom:
            node.customOptions = list(settings or b"")
        elif hasattr(schema.BuiltinOptions2, name := type(settings).__name__[:-1]):
            node.builtinOptions2Type = getattr(schema.BuiltinOptions2, name)
            node.builtinOptions2 = settings
        elif settings is not None:
            node.builtinOptionsType = getattr(schema.BuiltinOptions, name)
            node.builtinOptions = settings
        self.graph.operators.append(node)
        return outputs if isinstance(out, list) else outputs[0]

    def returning(self, *outputs):
        self.graph.outputs = list(outputs)
        return self

    def to_bytes(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def run_litert(content, arrays, kernels=OpResolverType.BUILTIN_REF):
    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=kernels)
    places = [place["index"] for place in interpreter.get_input_details()]
    for place, array in zip(places, arrays, strict=True):
        interpreter.resize_tensor_input(place, array.shape)
    interpreter.allocate_tensors()
    for place, array in zip(places, arrays, strict=True):
        interpreter.set_tensor(place, array)
    interpreter.invoke()
    return [interpreter.get_tensor(place["index"]) for place in interpreter.get_output_details()]


def check(net, *samples, steps=0, kernels=OpResolverType.BUILTIN_REF, **settings):
    """The converted file gives LiteRT's results on each sample, and integers within `steps`."""
    content = net.to_bytes()
    conversion = ohai.convert(content, warn=lambda message: None, **settings)
    model = ohai.Model(conversion.to_bytes(), 1)
    for arrays in samples:
        pairs = zip(model.predict(*arrays), run_litert(content, arrays, kernels), strict=True)
        for got, expected in pairs:
            assert got.shape == expected.shape
            assert got.dtype == (np.int32 if expected.dtype == np.int64 else expected.dtype)
            atol = 2e-5 * np.abs(expected).max(initial=0) if expected.dtype.kind == "f" else steps
            np.testing.assert_allclose(got.astype(float), expected.astype(float), 0, atol)
    return conversion
