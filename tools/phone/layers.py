"""More layers for `helpers.random_onnx`: those whose kernels on a device have many forms."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import onnx
from helpers.random_onnx import LAYERS as SIZE_LAYERS
from onnx import TensorProto

# It takes a `helpers.random_onnx.Net`, and gives the name of its result.
Layer = Callable[[Any], Any]
LAYERS: list[tuple[Collection[int], Layer]] = list(SIZE_LAYERS)
_ZERO, _ONE = np.float32(0), np.float32(1)


def layer(*ranks: int) -> Callable[[Layer], None]:
    return lambda function: LAYERS.append((ranks or range(1, 6), function))


def as_float(net: Any, x: str) -> Any:
    return net.add("Cast", x, to=TensorProto.FLOAT)


def partner(net: Any) -> Any:
    """A constant or a result that broadcasts with `net.x`."""
    if net.pick(True, False):
        return net.weight(*(net.pick(1, n) for n in net.shape[net.rng.integers(net.rank + 1) :]))
    return net.add("ReduceMean", net.add("Tanh", net.add("Neg", net.x)), [net.axis()])


def mask(net: Any) -> Any:
    """The limit is one that no result is likely to round to."""
    return net.add(net.pick("Less", "Greater", "GreaterOrEqual"), net.x, np.float32(0.1234))


def integers(net: Any) -> Any:
    ones = net.add("Cast", mask(net), to=TensorProto.INT64)
    return net.add("Sub", net.add("Mul", ones, net.numbers(2, 9, net.shape[-1])), 3)


@layer()
def activation(net: Any) -> Any:
    names = "Abs Celu Elu Erf HardSigmoid HardSwish LeakyRelu Mish Neg Relu Selu Sigmoid Softplus"
    return net.add(net.pick(*names.split(), "Softsign", "Identity"), net.x)


@layer()
def function(net: Any) -> Any:
    near_one = net.add("Add", net.add("Sigmoid", net.x), _ONE)
    names = "Acosh Atan Cos Cosh Exp Log Reciprocal Sin Sinh Sqrt"
    return net.add(net.pick(*names.split()), near_one)


@layer()
def clip(net: Any) -> Any:
    computed = net.add("Abs", net.add("ReduceMean", net.x, keepdims=0))
    return net.add("Clip", net.x, net.pick("", -_ONE, _ZERO), net.pick("", _ONE * 6, computed))


@layer()
def arithmetic(net: Any) -> Any:
    operands = net.pick(list, reversed)([net.x, partner(net)])
    return net.add(net.pick("Add", "Sub", "Mul", "Max", "Min", "Mean", "Sum"), *operands)


@layer()
def quotient_or_power(net: Any) -> Any:
    positive = net.add("Add", net.add("Sigmoid", partner(net)), _ONE)
    if net.pick(True, False):
        return net.add("Div", net.x, positive)
    return net.add("Pow", *net.pick((positive, net.add("Tanh", net.x)), (net.x, _ONE * 3)))


@layer()
def slope(net: Any) -> Any:
    channels = net.weight(*net.shape[1:2], *[1] * (net.rank - 2))
    return net.add("PRelu", net.x, net.pick(channels, net.weight(1), net.weight(net.shape[-1])))


@layer()
def logic(net: Any) -> Any:
    other = net.pick(net.add("Not", mask(net)), net.weight(net.shape[-1]) > 0)
    truth = net.add(net.pick("And", "Or", "Xor", "Equal"), mask(net), other)
    return net.add("Where", truth, *net.pick(list, reversed)([net.x, partner(net)]))


@layer()
def integer_arithmetic(net: Any) -> Any:
    name = net.pick("Add", "Sub", "Mul", "Div", "Mod", "Max", "Min", "Equal", "Less")
    other = net.pick(2, -3, net.numbers(1, 4, net.shape[-1]))
    return as_float(net, net.add(name, integers(net), other))


@layer()
def moved_in_another_type(net: Any) -> Any:
    to = net.pick(TensorProto.BOOL, TensorProto.UINT8, TensorProto.INT8, TensorProto.INT32)
    x, axis = net.add("Cast", net.add("Abs", integers(net)), to=to), net.axis()
    moves = (
        lambda: net.add("Gather", x, [0, -1], axis=axis),
        lambda: net.add("Concat", x, x, axis=axis),
        lambda: net.add("Slice", x, [0], [2], [axis]),
        lambda: net.add("Transpose", x),
        lambda: net.add("Flatten", x),
        lambda: net.add("Pad", x, [1, 0], "", [axis]),
        lambda: net.add("Tile", x, net.numbers(1, 2, net.rank)),
        lambda: net.add("Split", x, outputs=2, axis=axis, num_outputs=2),
    )
    return as_float(net, net.pick(*moves)())


@layer(2, 3, 4)
def other_reduction(net: Any) -> Any:
    name = net.pick("ReduceMin", "ReduceProd", "ReduceL1", "ReduceSumSquare", "ReduceMax")
    is_integer = name in ("ReduceMin", "ReduceMax") and net.pick(True, False)
    x = integers(net) if is_integer else net.add("Tanh", net.x)
    axes = net.rng.permutation(net.rank)[: net.pick(1, 2)].tolist()
    return net.add("Add", as_float(net, net.add(name, x, axes)), net.pick(_ONE, as_float(net, x)))


@layer(2, 3, 4)
def ranking(net: Any) -> Any:
    """Of whole numbers, since rounding would decide between values that are nearly equal."""
    x = as_float(net, integers(net))
    if net.pick(True, False):
        name = net.pick("ArgMax", "ArgMin")
        return as_float(net, net.add(name, x, axis=net.axis(), keepdims=net.pick(0, 1)))
    order = net.add("TopK", x, [net.pick(1, 2)], outputs=2, axis=net.axis(), largest=net.pick(0, 1))
    return as_float(net, order)


@layer(1, 2, 3)
def lookup(net: Any) -> Any:
    if net.pick(True, False):
        return net.add("Gather", net.weight(8, 3), integers(net))
    return net.add("OneHot", integers(net), 7, np.array([0, 2], np.float32), axis=net.pick(0, -1))


@layer(1, 2, 3)
def selection(net: Any) -> Any:
    """At times nothing is selected."""
    hits = net.add("Greater", net.x, np.float32(net.pick(0.1234, 1e6)))
    rows = net.add("Transpose", net.add("NonZero", hits))
    chosen = net.add(net.pick("Neg", "Sigmoid"), net.add("GatherND", net.x, rows))
    if net.pick(True, False):
        return net.add("ScatterND", net.x, rows, chosen)
    return net.add("Concat", chosen, net.weight(2), axis=0)


@layer()
def empty_piece(net: Any) -> Any:
    axis = net.axis()
    nothing = net.add("Slice", net.x, [1], [1], [axis])
    return net.add("Concat", net.pick(nothing, net.add("Relu", nothing)), net.x, axis=axis)


@layer()
def dropout(net: Any) -> Any:
    kept = net.add("Dropout", net.x, outputs=2)
    return net.add("Mul", net.nodes[-1].output[0], as_float(net, kept))


@layer(3, 4)
def wide_convolution(net: Any) -> Any:
    count, channels = net.rank - 2, net.pick(8, 16, 20, 32)
    x = net.add("Conv", net.x, net.weight(channels, net.shape[1], *[1] * count))
    groups, kernel = net.pick(1, 2, channels, channels), net.pick(1, 3, 3, 5, 7)
    dilation, stride = net.pick(1, 1, 2), net.pick(1, 1, 2, 3)
    w = net.weight(channels, channels // groups, *[kernel] * count) / kernel
    return net.add(
        net.pick("Conv", "Conv", "ConvTranspose"),
        x,
        w,
        group=groups,
        dilations=[dilation] * count,
        strides=[stride] * count,
        pads=[net.pick(kernel // 2, kernel // 2 * dilation)] * 2 * count,
    )


@layer(2, 3, 4)
def normalization(net: Any) -> Any:
    """A constant is added, because the spread of equal values would be rounding noise."""
    x = net.add("Add", net.add("Tanh", net.x), net.weight(*net.shape[1:]) * 8)
    name = net.pick("LayerNormalization", "InstanceNormalization", "LpNormalization", "LRN")
    if name == "LayerNormalization":
        axis = net.pick(-1, 1)
        return net.add(name, x, *(net.weight(*net.shape[axis:]) for _ in range(2)), axis=axis)
    if name == "InstanceNormalization":
        return net.add(name, x, net.weight(net.shape[1]), net.weight(net.shape[1]), epsilon=0.1)
    return net.add(name, x, **({"size": 3} if name == "LRN" else {"axis": net.axis()}))


@layer(2)
def dense(net: Any) -> Any:
    columns = net.pick(1, 5, 33)
    w, bias = net.weight(columns, net.shape[1]), net.weight(net.pick(1, columns))
    return net.add("Gemm", net.x, w, bias, transB=1, alpha=net.pick(1.0, 0.5))


@layer(3)
def wide_recurrent(net: Any) -> Any:
    name, gates = net.pick(("GRU", 3), ("LSTM", 4))
    direction, count = net.pick(("forward", 1), ("bidirectional", 2))
    units = net.pick(int(net.rng.integers(1, 40)), 16, 20, 32)
    w, r = (net.weight(count, gates * units, width) / 2 for width in (net.shape[2], units))
    bias = net.weight(count, 2 * gates * units)
    return net.add(name, net.x, w, r, bias, hidden_size=units, direction=direction)


@layer()
def branch(net: Any) -> Any:
    def arm(name: str) -> onnx.GraphProto:
        result = onnx.helper.make_tensor_value_info(f"{name}{len(net.nodes)}", 1, None)
        node = onnx.helper.make_node(name, [net.x], [result.name])
        return onnx.helper.make_graph([node], name, [], [result])

    truth = net.add("Greater", net.add("ReduceSum", net.x, keepdims=0), np.float32(0.1234))
    return net.add("If", truth, then_branch=arm("Tanh"), else_branch=arm("Neg"))
