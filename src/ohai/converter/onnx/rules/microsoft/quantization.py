"""What ONNX Runtime's quantisers write: float operators, with their conversions built in."""

from __future__ import annotations

from collections.abc import Callable

from ohai.converter.algebra.arithmetic import activation, matmul, mean, sigmoid, where
from ohai.converter.algebra.movement import concat, gather
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules import pooling, quantization
from ohai.converter.onnx.rules.microsoft.attention import ATTRIBUTES, self_attention
from ohai.converter.onnx.rules.microsoft.registry import microsoft
from ohai.converter.onnx.rules.recurrent import recurrent
from ohai.converter.onnx.rules.registry import SourceNode
from ohai.converter.onnx.rules.shared.levels import (
    as_float,
    dequantize,
    quantize,
    rounded_to_own_range,
)
from ohai.converter.onnx.rules.softmax import softmax
from ohai.errors import ModelError
from ohai.ops.attributes import ActivationType

microsoft("QuantizeLinear", axis=1)(quantization.quantize)
microsoft("DequantizeLinear", axis=1)(quantization.dequantize)


@microsoft("DynamicQuantizeMatMul")
def dynamic_matmul(
    node: SourceNode,
    a: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    y = matmul(rounded_to_own_range(a), dequantize(b, b_scale, b_zero, -1))
    return y if bias is None else y + bias


@microsoft("MatMulIntegerToFloat")
def matmul_to_float(
    node: SourceNode,
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    if b.data is not None and a_scale.data is not None and b_scale.data is None:
        a_scale, b_scale = b_scale, a_scale  # The optimiser takes them in the order of their Mul.
    y = matmul(dequantize(a, a_scale, a_zero, -1), dequantize(b, b_scale, b_zero, -1))
    return y if bias is None else y + bias


@microsoft("QGemm", alpha=1.0, transA=0, transB=0)
def gemm(
    node: SourceNode,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    c: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
) -> Tensor:
    left = dequantize(a.transpose((1, 0)) if node["transA"] else a, a_scale, a_zero)
    b_scale = b_scale * node["alpha"]
    y = matmul(left, dequantize(b.transpose((1, 0)) if node["transB"] else b, b_scale, b_zero))
    if c is not None:
        y = y + as_float(c) * (a_scale * b_scale)
    return y if scale is None else _like(a if zero is None else zero, y, scale, zero)


@microsoft("QLinearConv", like="Conv", channels_last=0)
def conv(node: SourceNode, x: Tensor, *others: Tensor | None) -> Tensor:
    given = [other for other in others if other is not None]
    return _on_channels(node, x, lambda image: quantization.linear_conv(node, image, *given))


@microsoft("QLinearAdd")
@microsoft("QLinearMul")
def binary(
    node: SourceNode,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
) -> Tensor:
    x, y = dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero)
    return _like(a, x + y if node.op_type.endswith("Add") else x * y, scale, zero)


@microsoft("QLinearAveragePool", like="AveragePool", channels_last=0)
@microsoft("QLinearGlobalAveragePool", channels_last=0)
@microsoft("QLinearLeakyRelu", alpha=0.01)
@microsoft("QLinearReduceMean", axes=list[int], keepdims=1)
@microsoft("QLinearSigmoid")
@microsoft("QLinearSoftmax", axis=-1, opset=int)
def unary(
    node: SourceNode,
    q: Tensor,
    q_scale: Tensor,
    q_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
) -> Tensor:
    x = dequantize(q, q_scale, q_zero)
    node.op_type = node.op_type.rpartition("QLinear")[2]  # The float rules go by it.
    match node.op_type:
        case "AveragePool":
            y = _on_channels(node, x, lambda image: pooling.average_pool(node, image))
        case "GlobalAveragePool":
            y = _on_channels(node, x, lambda image: pooling.whole_plane(node, image))
        case "LeakyRelu":
            y = activation(x, ActivationType.LEAKY_RELU, alpha=node["alpha"])
        case "ReduceMean":
            y = mean(x, node.get("axes") or range(x.rank), bool(node["keepdims"]))
        case "Sigmoid":
            y = sigmoid(x)
        case _:
            node.version = node["opset"]
            y = softmax(node, x)
    return _like(q, y, scale, zero)


@microsoft("QLinearConcat", axis=int)
def join(node: SourceNode, scale: Tensor, zero: Tensor, *inputs: Tensor | None) -> Tensor:
    given = [x for x in inputs if x is not None]
    if not given or len(given) < len(inputs) or len(given) % 3:
        raise ModelError("each part must come with its scale and its zero point")
    parts = list(map(dequantize, given[0::3], given[1::3], given[2::3]))
    return _like(zero, concat(parts, node["axis"]), scale, zero)


@microsoft("QLinearWhere")
def select(
    node: SourceNode,
    condition: Tensor,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    y: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    chosen = where(condition, dequantize(x, x_scale, x_zero), dequantize(y, y_scale, y_zero))
    return _like(x, chosen, scale, zero)


@microsoft("DynamicQuantizeLSTM", like="LSTM")
def lstm(
    node: SourceNode,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None,
    lengths: Tensor | None,
    h: Tensor | None,
    c: Tensor | None,
    peepholes: Tensor | None,
    w_scale: Tensor,
    w_zero: Tensor,
    r_scale: Tensor,
    r_zero: Tensor,
) -> list[Tensor]:
    """The state is quantised afresh at each step, which no primitive does. So it is a loop."""

    def product(given: Tensor, is_state: bool, direction: int) -> Tensor:
        stored = (r, r_scale, r_zero) if is_state else (w, w_scale, w_zero)
        matrix, scale, zero = (gather(each, direction, 0) for each in stored)
        return matmul(rounded_to_own_range(given), dequantize(matrix, scale, zero))

    node.op_type = "LSTM"  # The float rule goes by it.
    weights = w.move(1, 2), r.move(1, 2)
    return recurrent(node, x, *weights, bias, lengths, h, c, peepholes, product=product)


@microsoft("QAttention", do_rotary=0, past_present_share_buffer=0, **ATTRIBUTES)
def attention(
    node: SourceNode,
    x: Tensor,
    w: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    past: Tensor | None = None,
) -> list[Tensor]:
    weights = dequantize(w, w_scale, w_zero)
    return self_attention(node, dequantize(x, x_scale, x_zero), weights, bias, mask, past)


def _like(model: Tensor, x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    """`x` as integers of the type of `model`."""
    return quantize(x, scale, zero, model.dtype)


def _on_channels(node: SourceNode, x: Tensor, compute: Callable[[Tensor], Tensor]) -> Tensor:
    return compute(x.move(-1, 1)).move(1, -1) if node["channels_last"] else compute(x)
