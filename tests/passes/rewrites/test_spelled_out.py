import numpy as np
from helpers.native_cases import Case, constant
from helpers.patterns import activation, gelu, hard_swish, swish, tanh_gelu
from helpers.rewritten import fused
from helpers.single_node import normal, table

from ohai.ops.attributes import ActivationType

X = normal(3, 50) * 3


def gated_by_another(g, x):
    return g("MulFusion", activation(g, x, "SIGMOID"), normal(3, 50, seed=1))


def hard_swish_by_fused_clamp(g, x, shift=3.0):
    gate = g("AddFusion", x, shift, activation_type=ActivationType.RELU6)
    return g("DivFusion", g("MulFusion", x, gate), 6.0)


def swish_then_relu(g, x):
    return g("MulFusion", x, activation(g, x, "SIGMOID"), activation_type=ActivationType.RELU)


@table(
    ("pattern", "name", "approximate"),
    {
        "swish": (swish, "SWISH", False),
        "swish of a product": (lambda g, x: swish(g, g("MulFusion", x, 2.0)), "SWISH", False),
        "hard swish": (hard_swish, "HSWISH", False),
        "hard swish with a fused clamp": (hard_swish_by_fused_clamp, "HSWISH", False),
        "gelu": (gelu, "GELU", False),
        "gelu by tanh": (tanh_gelu, "GELU", True),
        "leaky relu": (lambda g, x: g("LeakyRelu", x, negative_slope=0.2), "LEAKY_RELU", False),
        "elu": (lambda g, x: g("Elu", x, alpha=0.5), "ELU", False),
        "clip": (lambda g, x: g("Clip", x, -1.0, max=2.0), "HARD_TANH", False),
    },
)
def test_a_pattern_becomes_an_activation_of_its_layer(pattern, name, approximate):
    g = Case()
    (node,) = fused(g, pattern(g, g("AddFusion", X, X)))[-1:]
    function = node.op.activation
    assert (function.activation_type.name, function.approximate) == (name, approximate)


@table(
    "pattern",
    {
        "another value's gate": gated_by_another,
        "an activation on the product": swish_then_relu,
        "another shift": lambda g, x: hard_swish(g, x, shift=2.0),
        "another shift in a fused clamp": lambda g, x: hard_swish_by_fused_clamp(g, x, 2.0),
        "another divisor": lambda g, x: hard_swish(g, x, divisor=5.0),
        "a rough root of two": lambda g, x: gelu(g, x, root=1.41),
        "another factor": lambda g, x: gelu(g, x, half=0.6),
        "a factor that adds axes": lambda g, x: gelu(g, x, half=[[[0.5]]]),
        "a factor per column": lambda g, x: gelu(g, x, half=[0.5] * 49 + [1.0]),
        "another cubic term": lambda g, x: tanh_gelu(g, x, cubic=0.05),
        "a square for the cube": lambda g, x: tanh_gelu(g, x, power=2.0),
        "a bound that is an input": lambda g, x: g("Clip", x, np.array(0, "f"), 1.0),
        "a bound that means none": lambda g, x: g("Clip", x, 2.0**-126, 1.0),
        "integers": lambda g, x: g("Clip", constant(normal(3, dtype="int32")), 0, 1),
    },
)
def test_a_near_miss_keeps_its_last_node(pattern):
    g = Case()
    y = pattern(g, g.place(X))
    assert fused(g, y)[-1].op.primitive == g.graph.producer(y).op.primitive
