"""For operators with weights, which back ends treat differently when they are constant."""

import numpy as np
from numpy.testing import assert_allclose

import ohai
from ohai.graph import Graph


def run_layer(op, *arrays, outputs=1, fed=1):
    """The first `fed` arrays are the model's inputs and the rest are its constants."""
    graph = Graph()
    values = [graph.input(f"x{i}", a.shape, a.dtype) for i, a in enumerate(arrays[:fed])]
    values += map(graph.constant, arrays[fed:])
    graph.outputs = list(graph.add_node(op, values, outputs, "layer").outputs)
    results = ohai.Model(graph).predict(*arrays[:fed])
    return results[0] if outputs == 1 else results


def nchw(x):
    return x.transpose(0, 3, 1, 2)


def nhwc(x):
    return x.transpose(0, 2, 3, 1)


def assert_close(actual, expected, atol=1e-5):
    assert actual.shape == np.shape(expected)
    assert_allclose(actual, expected, rtol=1e-4, atol=atol)
