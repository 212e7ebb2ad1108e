from helpers.native_cases import Case, Placed, constant
from helpers.rewritten import kinds
from helpers.single_node import normal, table

X, THERE, BACK = normal(3, 3, 3), [1, 2, 0], [2, 0, 1]


@table(
    ("between", "left"),
    {
        "nothing": (lambda g, y: y, "Neg"),
        "dropout": (lambda g, y: g("Dropout", y), "Neg"),
        "a function": (lambda g, y: g("Abs", y), "Abs Neg"),
        "a constant row": (lambda g, y: g("SubFusion", constant(normal(3)), y), "SubFusion Neg"),
        "its like": (lambda g, y: g("Maximum", y, g("Transpose", -X, THERE)), "Maximum Neg"),
        "a join": (lambda g, y: g("Concat", y, constant(X), axis=-1), "Concat Neg"),
        "bounds of any rank": (lambda g, y: g("Clip", y, [[[[0.0]]]], 1.0), "Activation Neg"),
    },
)
def test_transposes_cancel_across(between, left):
    g = Case()
    assert kinds(g, g("Neg", g("Transpose", between(g, g("Transpose", X, THERE)), BACK))) == left


@table(
    "between",
    {
        "another permutation": lambda g, y: g("Maximum", y, g("Transpose", X, BACK)),
        "a plain input": lambda g, y: g("Maximum", y, X),
        "a variable": lambda g, y: g("Maximum", y, Placed(X, "variable")),
        "an operator with an axis": lambda g, y: g("Softmax", y, axis=(0,)),
    },
)
def test_transposes_stay_around(between):
    g = Case()
    left = kinds(g, g("Transpose", between(g, g("Transpose", X, THERE)), BACK)).split()
    assert left[0] == left[-1] == "Transpose"


def test_a_constant_that_adds_axes_stops_a_transpose():
    g = Case()
    y = g("Maximum", g("Transpose", X, THERE), constant(normal(2, 1, 1, 1)))
    assert kinds(g, y) == "Transpose Maximum"


def test_two_transposes_become_one():
    g = Case()
    assert kinds(g, g("Transpose", g("Transpose", X, THERE), [0, 2, 1])) == "Transpose"


def test_an_output_keeps_its_own_value():
    g = Case()
    assert kinds(g, g("Transpose", g("Transpose", X, THERE), BACK)) == "Identity"
