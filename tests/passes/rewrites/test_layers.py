import numpy as np
import pytest
from helpers.native_cases import Case, Placed, constant
from helpers.patterns import activation
from helpers.rewritten import kinds
from helpers.single_node import normal, table

from ohai.ops.attributes import ActivationType, PaddingMode, PadMode

X, FILTERS, ROW = normal(1, 4, 4, 4), constant(normal(4, 1, 1, 4)), constant(normal(4))
STATISTICS = ROW, constant(normal(4, seed=1)), constant(normal(4, seed=2)), constant(abs(normal(4)))
AROUND = [[0, 0], [1, 2], [0, 3], [0, 0]]
RELU = {"activation_type": ActivationType.RELU}


def convolution(g, x=X, w=FILTERS, **attributes):
    return g("Conv2DFusion", x, w, **attributes)


def test_a_whole_block_becomes_one_node():
    g = Case()
    y = convolution(g, g("PadFusion", X, AROUND), pad_list=(1, 0, 0, 1))
    y = g("ScaleFusion", g("FusedBatchNorm", y, *STATISTICS), ROW, ROW, axis=-1)
    y = g("SubFusion", g("MulFusion", ROW, y), 2.0)
    y = activation(g, g("AddFusion", normal(1, 8, 8, 4), y), "GELU")
    assert kinds(g, y) == "Conv2DFusion"


@table(
    ("kind", "w"),
    {
        "MatMulFusion": ("MatMulFusion", constant(normal(4, 4))),
        "FullConnection": ("FullConnection", Placed(normal(4, 4), "variable")),
        "Conv2dTransposeFusion": ("Conv2dTransposeFusion", FILTERS),
    },
)
def test_any_layer_takes_a_bias_and_its_activation(kind, w):
    g = Case()
    assert kinds(g, g("AddFusion", g(kind, X, w, ROW), constant(normal(1, 4)), **RELU)) == kind


@table(
    ("pad", "attributes", "pad_mode"),
    {
        "ones": ((AROUND, 1.0), {}, PadMode.PAD),
        "ones by attribute": ((AROUND,), {"constant_value": 1.0}, PadMode.PAD),
        "a filler that is an input": ((AROUND, np.array(0, "f")), {}, PadMode.PAD),
        "a mirror": ((AROUND,), {"padding_mode": PaddingMode.REFLECT}, PadMode.PAD),
        "the batch": (([[1, 0], *AROUND[1:]],), {}, PadMode.PAD),
        "padding that depends on the size": ((AROUND,), {}, PadMode.SAME),
    },
)
def test_padding_that_stays(pad, attributes, pad_mode):
    g = Case()
    y = convolution(g, g("PadFusion", X, *pad, **attributes), pad_mode=pad_mode)
    assert kinds(g, y) == "PadFusion Conv2DFusion"


@table(
    "last",
    {
        "a scale by columns": lambda g, y: g("MulFusion", y, constant(normal(4, 1))),
        "a scale on another axis": lambda g, y: g("ScaleFusion", y, ROW, axis=1),
        "a scale that adds axes": lambda g, y: g("MulFusion", y, constant(normal(1, 1, 1, 1, 4))),
        "an infinite scale": lambda g, y: g("MulFusion", y, np.inf),
        "a variable scale": lambda g, y: g("MulFusion", y, Placed(normal(4), "variable")),
        "subtracted from a constant": lambda g, y: g("SubFusion", ROW, y),
        "added to itself": lambda g, y: g("AddFusion", y, y),
        "a residual that broadcasts": lambda g, y: g("AddFusion", y, normal(2, 4, 4, 4)),
        "a rare activation": lambda g, y: activation(g, y, "SOFTSIGN"),
    },
)
def test_what_follows_and_stays(last):
    g = Case()
    y = last(g, convolution(g))
    assert kinds(g, y) == f"Conv2DFusion {g.graph.producer(y).op.primitive}"


@pytest.mark.parametrize("obstacle", ["an activation", "another reader"])
@table(
    "last",
    {
        "a bias": lambda g, y: g("AddFusion", y, ROW),
        "a residual": lambda g, y: g("AddFusion", y, X),
        "an activation": lambda g, y: activation(g, y, "TANH"),
    },
)
def test_a_layer_that_is_closed(last, obstacle):
    g = Case()
    y = convolution(g, **(RELU if obstacle == "an activation" else {}))
    outputs = [last(g, y), y] if obstacle == "another reader" else [last(g, y)]
    assert len(kinds(g, *outputs).split()) == 2


def test_a_scale_stays_after_a_residual_and_beside_variable_weights():
    g = Case()
    first = g("MulFusion", g("AddFusion", convolution(g), X), ROW)
    second = g("MulFusion", convolution(g, w=Placed(FILTERS.array, "variable")), ROW)
    assert kinds(g, first, second) == "Conv2DFusion MulFusion Conv2DFusion MulFusion"


def test_scaling_shared_weights_leaves_the_other_layers_alone():
    g = Case()
    w = g.place(FILTERS)
    scaled = g("MulFusion", convolution(g, w=w), ROW)
    assert kinds(g, scaled, convolution(g, w=w)) == "Conv2DFusion Conv2DFusion"


@pytest.mark.parametrize("axis", [1, 2])
def test_a_one_dimensional_layer_fuses_across_its_squeeze(axis):
    g = Case()
    x = g.place(normal(2, 5, 4))
    y = g("Squeeze", convolution(g, g("Unsqueeze", x, axis=(axis,))), axis=(axis,))
    y = activation(g, g("AddFusion", g("AddFusion", y, ROW), x), "TANH")
    y = g("SubFusion", g("DivFusion", y, constant(normal(5, 1))), constant(normal(2, 1, 4)))
    names = kinds(g, y).replace("Unsqueeze ", "")
    assert names == "Conv2DFusion DivFusion SubFusion Squeeze"


def test_a_product_and_its_sum_are_one_node():
    g = Case()
    y = activation(g, g("AddFusion", ROW, g("MulFusion", X, normal(4, 1))), "TANH")
    assert kinds(g, y) == "MultiplyAdd"


@table(
    ("slopes", "expected"),
    {
        "constant": (ROW, "Conv2DFusion AddFusion"),
        "learnt": (Placed(normal(4), "variable"), "Conv2DFusion PReLUFusion AddFusion"),
        "by pixel": (constant(normal(4, 4, 4)), "Conv2DFusion PReLUFusion AddFusion"),
    },
)
def test_a_prelu_ends_a_convolution(slopes, expected):
    g = Case()
    assert kinds(g, g("AddFusion", g("PReLUFusion", convolution(g), slopes), ROW)) == expected
