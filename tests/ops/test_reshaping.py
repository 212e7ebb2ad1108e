import pytest
from helpers.single_node import (
    check,
    check_refused,
    ints,
    normal,
    table,
)

from ohai.errors import LimitError, ShapeError
from ohai.ops.reshaping import Depend, ExpandDims, Flatten, Identity, Reshape, Squeeze, Unsqueeze

SHAPES = {
    "inferred size": (Reshape(), (2, 3, 4), [[-1, 6]], (4, 6)),
    "copied size": (Reshape(), (2, 3, 4), [[0, -1]], (2, 12)),
    "to a scalar": (Reshape(), (1, 1), [[]], ()),
    "empty, copied size": (Reshape(), (2, 0, 6), [[0, 0, 2, 3]], (2, 0, 2, 3)),
    "empty, zero moves": (Reshape(), (1, 4, 0, 2), [[1, 0, 8]], (1, 0, 8)),
    "empty, zero is inferred": (Reshape(), (1, 0, 8), [[1, -1, 4, 2]], (1, 0, 4, 2)),
    "empty, the rest is inferred": (Reshape(), (1, 0, 4, 2), [[1, 0, -1]], (1, 0, 8)),
    "flatten": (Flatten(), (2, 3, 4), [], (2, 12)),
    "flatten from the end": (Flatten(axis=-1), (2, 3, 4), [], (6, 4)),
    "flatten all": (Flatten(axis=0), (2, 3), [], (1, 6)),
    "flatten none": (Flatten(axis=2), (2, 3), [], (6, 1)),
    "expand": (ExpandDims(), (2, 3), [-1], (2, 3, 1)),
    "expand a scalar": (ExpandDims(), (), [[0]], (1,)),
    "unsqueeze": (Unsqueeze(axis=(-1, 0, 2)), (2, 3), [], (1, 2, 1, 3, 1)),
    "unsqueeze without axes": (Unsqueeze(), (1, 3), [], (3,)),
    "squeeze all": (Squeeze(), (1, 3, 1), [], (3,)),
    "squeeze one": (Squeeze(axis=(-1,)), (1, 3, 1), [], (1, 3)),
    "squeeze by input": (Squeeze(axis=(-1,)), (1, 3, 1), [[0]], (3, 1)),
    "identity": (Identity(), (2, 3), [], (2, 3)),
    "depend": (Depend(), (2, 3), [normal(5)], (2, 3)),
}


@table(("op", "before", "parameters", "after"), SHAPES)
@pytest.mark.parametrize("dtype", ["float32", "bool"])
def test_only_the_shape_changes(op, before, parameters, after, dtype):
    x = normal(*before, dtype=dtype)
    check(op, [x, *parameters], x.reshape(after))


X = normal(2, 3)
REFUSALS = {
    "sizes differ": (Reshape(), [X, [4, 2]], ShapeError, "cannot reshape [2,3] to [4,2]"),
    "no whole size": (Reshape(), [X, [4, -1]], ShapeError, "cannot reshape [2,3] to [4,-1]"),
    "two unknowns": (Reshape(), [X, [-1, -1]], ShapeError, "to [-1,-1]"),
    "negative sizes": (Reshape(), [X, [-2, -3]], ShapeError, "to [-2,-3]"),
    "nothing to copy": (Reshape(), [X, [2, 3, 0]], ShapeError, "to [2,3,0]"),
    "known only in the run": (Reshape(), [X, ints([5])], ShapeError, "cannot reshape [2,3] to [5]"),
    "too many axes": (Reshape(), [X, [1] * 20 + [6]], LimitError, "OHAI_MAX_RANK"),
    "flatten axis": (Flatten(axis=3), [X], ShapeError, "cannot split [2,3] at axis 3"),
    "squeeze a long axis": (Squeeze(axis=(1,)), [X], ShapeError, "squeeze axis 1 of [2,3]"),
    "one axis twice": (Unsqueeze(axis=(0, -4)), [X], ShapeError, "name one dimension twice"),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
