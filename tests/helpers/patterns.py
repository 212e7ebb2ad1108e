"""A short way to write graphs, and the patterns that exporters spell out."""

import math

import numpy as np

from ohai.graph import Graph, Value
from ohai.ops import registry
from ohai.ops.attributes import ActivationType, ReduceMode


def create(primitive, **attributes):
    return (registry.PRIMITIVES | registry.CUSTOM_TYPES)[primitive](**attributes)


def as_value(given):
    """Anything but a value is a constant: of int32 or float32, unless it has a type already."""
    if isinstance(given, Value):
        return given
    array = np.asarray(given)
    if not isinstance(given, np.ndarray | np.generic) and array.dtype.kind != "b":
        array = array.astype(np.float32 if array.dtype.kind == "f" and array.size else np.int32)
    return Graph.constant(array)


class Sketch:
    """`sketch("Softmax", x, axis=(1,))` adds a node, and gives its result or a list of them."""

    def __init__(self):
        self.graph = Graph()

    def __call__(self, primitive, *inputs, outputs=None, **attributes):
        node = self.graph.add_node(
            create(primitive, **attributes), map(as_value, inputs), outputs or 1
        )
        return list(node.outputs) if outputs else node.outputs[0]

    def input(self, shape, dtype="float32"):
        return self.graph.input(f"in{len(self.graph.inputs)}", shape, dtype)

    def returning(self, *outputs):
        self.graph.outputs = list(outputs)
        return self.graph


def activation(g, x, name, **attributes):
    return g("Activation", x, activation_type=ActivationType[name], **attributes)


def swish(g, x):
    return g("MulFusion", activation(g, x, "SIGMOID"), x)


def hard_swish(g, x, shift=3.0, divisor=6.0):
    gate = g("Clip", g("AddFusion", x, shift), 0.0, 6.0)
    return g("DivFusion", g("MulFusion", x, gate), divisor)


def gelu(g, x, root=2**0.5, half=0.5):
    gate = g("AddFusion", g("Erf", g("DivFusion", x, root)), 1.0)
    return g("MulFusion", g("MulFusion", x, gate), half)


def tanh_gelu(g, x, cubic=0.044715, power=3.0):
    inner = g("AddFusion", x, g("MulFusion", g("PowFusion", x, power), cubic))
    curve = activation(g, g("MulFusion", inner, math.sqrt(2 / math.pi)), "TANH")
    return g("MulFusion", g("MulFusion", x, 0.5), g("AddFusion", 1.0, curve))


def mean(g, x, axis=-1):
    return g("ReduceFusion", x, [axis], mode=ReduceMode.ReduceMean, keep_dims=True)


def rms_norm(g, x, axis=-1, power=2.0):
    radicand = g("AddFusion", mean(g, g("PowFusion", x, power), axis), 0.125)
    return g("MulFusion", x, g("Rsqrt", radicand))


def layer_norm(g, x, centre_axis=-1, axis=-1):
    centred = g("SubFusion", x, mean(g, x, centre_axis))
    variance = mean(g, g("MulFusion", centred, centred), axis)
    return g("DivFusion", centred, g("Sqrt", g("AddFusion", variance, 0.125)))


def attention(g, query, key, value, mask=None, axis=-1, filler=None):
    scores = g("DivFusion", g("MatMulFusion", query, key, transpose_b=True), 4.0)
    scores = scores if mask is None else g("AddFusion", scores, mask)
    weights = g("Softmax", scores, axis=(axis,))
    if filler is not None:
        weights = g("Where", g("NotEqual", weights, weights), filler, weights)
    return g("MatMulFusion", weights, value)
