"""Folding, inference, and rewrites that must outlive a resize."""

import numpy as np
import pytest
from helpers.engines import assert_agree, reference, types_of
from helpers.native_cases import Case, Placed, constant
from helpers.patterns import Sketch, activation, layer_norm
from helpers.rewritten import kinds
from helpers.single_node import normal, table

import ohai
from ohai.errors import RunError
from ohai.graph import Operand
from ohai.ops.attributes import ReduceMode
from ohai.shapes.inference import Folder, infer_types
from ohai.shapes.outputs import output_types


def test_constants_fold_and_dead_nodes_go():
    g = Case()
    x = g.place(normal(2))
    g("Sin", x)
    assert kinds(g, g("Maximum", x, g("Neg", g("Abs", [1.0, -2.0])))) == "Maximum"


def test_a_variable_never_folds():
    g = Case()
    assert kinds(g, g("Abs", g("Neg", Placed(normal(2), "variable")))) == "Neg Abs"


def test_a_fold_that_fails_is_left_for_the_run_to_report():
    g = Sketch()
    model = ohai.Model(g.returning(g("Neg", g("DivFusion", 1, 0))))
    with pytest.raises(RunError, match="division by zero"):
        model.predict()


def test_shape_arithmetic_is_known_before_a_run():
    g = Sketch()
    x = g.input((-1, 3))
    size = g("MulFusion", g("Gather", g("Shape", x), [0], 0), 2)
    ones, found = g("Fill", 1.0, size), g("Neg", g("NonZero", x))
    known = infer_types(g.returning(ones, found), types_of([normal(2, 3)]))
    assert known[ones].data.tolist() == [1] * 4
    assert found not in known


def test_folding_stops_when_its_budget_is_spent():
    g, folder = Sketch(), Folder(budget=50_000)
    node = g.graph.producer(g("Neg", g.input((-1,))))
    results = [folder.results(node, [Operand.of(normal(n))])[0] for n in (5000, 5000, 4)]
    assert [result.data is not None for result in results] == [True, False, True]


@table(
    ("build", "shape"),
    {
        "some dimensions": (lambda g, x: g("MatMulFusion", x, normal(3, 5)), (-1, -1, 5)),
        "none": (lambda g, x: g("Shape", x), (3,)),
        "data": (lambda g, x: g("NonZero", x), (-1,)),
        "a short table": (
            lambda g, x: g(
                "AddFusion", x, g("SliceFusion", normal(9, 16, 3), [0, 0, 0], g("Shape", x))
            ),
            (-1, -1, 3),
        ),
        "a shape that few inputs fit": (lambda g, x: g("Reshape", x, [7, 3]), (7, 3)),
        "the first 50": (lambda g, x: g("StridedSlice", x, [0], [50], [1], [1]), (-1, -1, 3)),
        "from 200 on": (
            lambda g, x: g("StridedSlice", x, [200], [2**31 - 1], [1], [1]),
            (-1, -1, 3),
        ),
        "a difference of sizes": (
            lambda g, x: g("Fill", [1.0], g("SubFusion", g("Shape", x), g("Shape", x))),
            (0, 0, 0),
        ),
    },
)
def test_outputs_show_what_is_not_known_yet(build, shape):
    g = Sketch()
    x = g.input((-1, -1, 3))
    assert output_types(g.returning(build(g, x)), [x.type])[0].shape == shape


def check_each_shape(graph, *shapes):
    model = ohai.Model(graph)
    for shape in shapes:
        assert_agree(model.predict(normal(*shape)), reference(graph, [normal(*shape)]))


@table(
    "squeeze",
    {
        "no axes": lambda g, x: g("Squeeze", x),
        "empty axes": lambda g, x: g("Squeeze", x, []),
        "an unsqueeze of nothing": lambda g, x: g("Unsqueeze", x),
    },
)
def test_a_resize_may_change_a_rank(squeeze):
    g = Sketch()
    y = layer_norm(g, squeeze(g, g.input((-1, 4, 5))), centre_axis=1, axis=1)
    check_each_shape(g.returning(y), (1, 4, 5), (3, 4, 5))


def test_a_resize_may_make_a_fused_parameter_broadcast():
    g = Sketch()
    y = g("MulFusion", layer_norm(g, g.input((2, -1))), normal(5))
    check_each_shape(g.returning(y), (2, 5), (2, 1), (2, 5))


def test_so_may_a_later_stage():
    g = Sketch()
    x = g.input((2, -1))
    found = g("NonZero", x)
    y = g("MulFusion", layer_norm(g, x), normal(5))
    check_each_shape(g.returning(found, y), (2, 5), (2, 1))


def test_a_resize_may_make_a_fused_residual_broadcast():
    g = Sketch()
    y = g("MatMulFusion", g.input((-1, 3)), normal(3, 4))
    check_each_shape(g.returning(g("AddFusion", y, np.eye(4, dtype="f"))), (4, 3), (1, 3))


def test_layers_fuse_after_a_shape_that_depends_on_data():
    g = Case()
    count = g("ReduceFusion", g.place(np.int32([2, 3])), [0], mode=ReduceMode.ReduceSum)
    rows = g("Gather", normal(9, 4), g("Range", 0, count, 1), 0)
    y = activation(g, g("AddFusion", g("MatMulFusion", rows, constant(normal(4, 4))), rows), "TANH")
    assert "AddFusion" not in kinds(g, y)
    model = ohai.Model(g.graph)
    for counts in np.int32([[2, 3], [0, 1], [0, 0], [4, 5]]):
        arrays = [counts, normal(9, 4)]
        assert_agree(model.predict(*arrays), reference(g.graph, arrays))
