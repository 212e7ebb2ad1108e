"""Builds ONNX graphs as exporters write them, with batch normalisation already folded away.

Weights are seeded, and scaled to keep activations near unit size, so that no engine meets
denormals or infinities.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 13, 7


class Net:
    """A graph under construction. A value is referred to by its name."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.width: dict[str, int] = {}  # Each value's channels or features.
        # RandomState, unlike Generator, keeps its stream across numpy releases.
        self._random = np.random.RandomState(zlib.crc32(name.encode()))
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, shape: Sequence[int | str], dtype: str = "float32") -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        self.width[name] = int(shape[1 if len(shape) == 4 else -1])
        return name

    def constant(self, value: ArrayLike, dtype: str = "float32") -> str:
        name = f"w{len(self._weights)}"
        self._weights.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def random(self, shape: int | tuple[int, ...], deviation: float, mean: float = 0) -> str:
        return self.constant(self._random.normal(mean, deviation, shape))

    def op(self, kind: str, *inputs: str, width: int = 0, **attributes: Any) -> str:
        name = f"{kind.lower()}{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], f"n_{name}", **attributes))
        self.width[name] = width or self.width.get(inputs[0], 0)
        return name

    def activate(self, x: str, activation: str | None) -> str:
        match activation:
            case None:
                return x
            case "relu":
                return self.op("Relu", x)
            case "relu6":
                return self.op("Clip", x, self.constant(0), self.constant(6))
            case "hsigmoid":
                return self.op("HardSigmoid", x, alpha=1 / 6, beta=0.5)
            case "hswish":
                return self.op("Mul", x, self.activate(x, "hsigmoid"))
            case "swish":
                return self.op("Mul", x, self.op("Sigmoid", x))
            case "gelu":
                erf = self.op("Erf", self.op("Div", x, self.constant(math.sqrt(2))))
                gated = self.op("Mul", x, self.op("Add", erf, self.constant(1)))
                return self.op("Mul", gated, self.constant(0.5))
        raise ValueError(f"there is no activation {activation!r}")

    def conv(
        self,
        x: str,
        out: int,
        size: int = 1,
        stride: int = 1,
        activation: str | None = None,
        *,
        depthwise: bool = False,
        padded: bool = True,
        gain: float = 1,
    ) -> str:
        depth = 1 if depthwise else self.width[x]
        deviation = gain * math.sqrt((2 if activation else 1) / (depth * size * size))
        weights = self.random((out, depth, size, size), deviation), self.random(out, 0.05)
        window = _window(size, stride, size // 2 if padded else 0)
        groups = out if depthwise else 1
        y = self.op("Conv", x, *weights, width=out, group=groups, dilations=[1, 1], **window)
        return self.activate(y, activation)

    def upconv(self, x: str, out: int) -> str:
        depth = self.width[x]
        weights = self.random((depth, out, 2, 2), depth**-0.5), self.random(out, 0.05)
        window = _window(2, 2, 0)
        return self.op("ConvTranspose", x, *weights, width=out, group=1, dilations=[1, 1], **window)

    def max_pool(self, x: str, size: int, stride: int = 2, pad: int = 0) -> str:
        return self.op("MaxPool", x, **_window(size, stride, pad))

    def concat(self, *xs: str) -> str:
        return self.op("Concat", *xs, axis=1, width=sum(self.width[x] for x in xs))

    def pooled(self, x: str) -> str:
        return self.op("Flatten", self.op("GlobalAveragePool", x), axis=1)

    def dense(self, x: str, out: int, activation: str | None = None) -> str:
        depth = self.width[x]
        weight = self.random((out, depth), math.sqrt((2 if activation else 1) / depth))
        y = self.op("Gemm", x, weight, self.random(out, 0.05), width=out, transB=1)
        return self.activate(y, activation)

    def linear(self, x: str, out: int, activation: str | None = None) -> str:
        """A dense layer over the last axis of a sequence."""
        depth = self.width[x]
        y = self.op("MatMul", x, self.random((depth, out), depth**-0.5), width=out)
        return self.activate(self.op("Add", y, self.random(out, 0.05)), activation)

    def layer_norm(self, x: str) -> str:
        """Spelled out, as exporters do below opset 17."""
        width = self.width[x]
        centred = self.op("Sub", x, self.op("ReduceMean", x, axes=[-1]))
        variance = self.op("ReduceMean", self.op("Pow", centred, self.constant(2)), axes=[-1])
        deviation = self.op("Sqrt", self.op("Add", variance, self.constant(1e-12)))
        y = self.op("Mul", self.op("Div", centred, deviation), self.random(width, 0.05, mean=1))
        return self.op("Add", y, self.random(width, 0.05))

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, self.constant(shape, "int64"), width=shape[-1])

    def transpose(self, x: str, *order: int) -> str:
        return self.op("Transpose", x, perm=order)

    def finish(self, outputs: Sequence[str]) -> onnx.ModelProto:
        results = [helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, None) for y in outputs]
        graph = helper.make_graph(self._nodes, self.name, self._inputs, results, self._weights)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        return onnx.shape_inference.infer_shapes(model, strict_mode=True)


def _window(size: int, stride: int, pad: int) -> dict[str, Any]:
    return {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
