"""A context that allows float16."""

import numpy as np
from helpers.patterns import Sketch
from helpers.single_node import normal, table
from numpy.testing import assert_allclose, assert_array_equal

import ohai
from ohai.format.writer import write_model


def dense(weights, rows=1):
    g = Sketch()
    return g.returning(g("MatMulFusion", g.input((rows, len(weights))), weights))


def convolution(weights):
    g = Sketch()
    window = {"kernel_size": (1, 1), "stride": (1, 1), "dilation": (1, 1), "group": 2}
    x = g.input((1, 7, 7, 2 * weights.shape[1]))
    return g.returning(g("Conv2DFusion", x, weights[:, None, None], **window))


def run(graph, fp16):
    """The result, and the bytes of the packed weights."""
    content, (x,) = write_model(graph), graph.inputs
    model = ohai.Model(content, context=ohai.Context(fp16=fp16))
    return model.predict(normal(*x.type.shape))[0], ohai.memory_needs(content, fp16=fp16).weights


@table(
    ("build",),
    {"one row": (dense,), "many rows": (lambda w: dense(w, 29),), "a convolution": (convolution,)},
)
def test_large_weights_are_rounded_and_take_half_the_memory(build):
    weights = normal(300, 250)
    got, small = run(build(weights), fp16=True)
    rounded, large = run(build(weights.astype("float16").astype("float32")), fp16=False)
    assert_allclose(got, rounded, atol=1e-4)
    assert small < 0.51 * large


@table(
    ("weights",),
    {
        "few": (normal(30, 25),),
        "too large": (normal(300, 250) * np.float32(1e5),),
        "too small": (normal(300, 250) * np.float32(1e-6),),
    },
)
def test_other_weights_stay(weights):
    assert_array_equal(run(dense(weights), fp16=True)[0], run(dense(weights), fp16=False)[0])


def test_instances_of_one_file_do_not_share_their_rounding():
    content, x = write_model(dense(weights := normal(300, 250))), normal(1, 300)
    narrow, wide = (ohai.Model(content, context=ohai.Context(fp16=fp16)) for fp16 in (True, False))
    errors = [abs(model.predict(x)[0] - x @ weights).max() for model in (narrow, wide)]
    assert errors[1] < 1e-4 < errors[0]
