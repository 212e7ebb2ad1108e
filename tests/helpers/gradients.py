"""The oracle for gradients: central differences, in double precision."""

import numpy as np

from ohai.graph import Node, Value
from ohai.graph.evaluation import evaluate

STEP = 1e-6


def double(array):
    array = np.asarray(array)
    return array.astype(np.float64) if array.dtype.kind == "f" else array


def forward(op, *inputs):
    """The operator's first output, from its reference in double precision."""
    node = Node(op, [Value() for _ in inputs], [Value()])
    return evaluate(node, [double(x) for x in inputs])[0]


def slope(function, x):
    """The gradient at `x` of a function that gives one number."""
    x = double(x)
    gradient = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        nudge = np.zeros_like(x)
        nudge[index] = STEP
        above, below = (np.sum(function(np.asarray(point))) for point in (x + nudge, x - nudge))
        gradient[index] = (above - below) / (2 * STEP)
    return gradient


def pulled_back(op, inputs, position, dy):
    """The gradient of one input, given that of the operator's output."""

    def weighted(x):
        y = forward(op, *inputs[:position], x, *inputs[position + 1 :])
        return y * double(dy).reshape(y.shape)

    return slope(weighted, inputs[position])


def assert_same_gradient(actual, expected):
    assert actual.shape == expected.shape
    assert np.abs(expected).max() > 1e-4, "a gradient of zeros would show nothing"
    np.testing.assert_allclose(actual, expected, 1e-4, 2e-5 * np.abs(expected).max())
