"""Control flow, and shapes that only a run can tell."""

import tracemalloc

import numpy as np
import pytest
from helpers.engines import Recorder, assert_agree, reference
from helpers.patterns import Sketch, activation
from helpers.single_node import normal

import ohai
from ohai import limits
from ohai.errors import LimitError, ModelError, ShapeError
from ohai.ops.attributes import PadMode, ReduceMode


def loop(step, finish=lambda g, x: x, start=lambda g, x: x, tail=True):
    """`x = step(g, i, x)` for i below the first input, as closures that call each other."""

    def opened():
        g = Sketch()
        return g, g.input((), "int32"), g.input((), "int32"), g.input((-1, -1))

    def calling(g, closure, tail):
        return g.returning(g("Call", closure, is_tail_call=tail))

    g, i, count, x = opened()
    branches = [g("PartialFusion", i, count, x, sub_graph_index=index) for index in (2, 3)]
    test = calling(g, g("Switch", g("Less", i, count), *branches), True)
    g, i, count, x = opened()
    state = g("AddFusion", i, 1), count, step(g, i, x)
    body = calling(g, g("PartialFusion", *state, sub_graph_index=1), tail)
    g, i, count, x = opened()
    end = g.returning(finish(g, x))
    g = Sketch()
    state = 0, g.input((), "int32"), start(g, g.input((-1, -1)))
    main = calling(g, g("PartialFusion", *state, sub_graph_index=1), False)
    main.subgraphs = [test, body, end]
    return main


def increment(g, i, x):
    return g("AddFusion", x, 1.0)


@pytest.mark.parametrize("count", [0, 1, 7])
def test_a_loop_runs_its_body(count):
    w, x = normal(9, 9) / 3, normal(2, 9)
    graph = loop(lambda g, i, x: activation(g, g("MatMulFusion", x, w), "TANH"))
    model, recorder = ohai.Model(graph), Recorder()
    results = model.predict(count, x)
    observed = model.run([np.int32(count)[...], x], observer=recorder)
    for _ in range(count):
        x = np.tanh(x @ w)
    assert_agree(results + observed, [x, x])
    assert [node.op.primitive for node in recorder.finished].count("MatMulFusion") == count


def test_a_loop_takes_constant_stack_and_memory():
    model, x = ohai.Model(loop(increment)), np.zeros((1, 4096), np.float32)

    def peak(count):
        tracemalloc.start()
        assert (model.predict(count, x)[0] == count).all()
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    model.predict(2, x)
    assert peak(400) < peak(10) + 4 * x.nbytes + (256 << 10)


def test_a_loop_may_grow_its_tensors():
    graph = loop(lambda g, i, x: g("Concat", x, g("Fill", g("Cast", i, [43]), [1, 1]), axis=1))
    (row,) = ohai.Model(graph).predict(40, np.zeros((1, 0)))
    assert row.tolist() == [list(range(40))]


@pytest.mark.parametrize(
    ("step", "shape"), [(increment, (9, 2)), (lambda g, i, x: g("Concat", x, x, axis=1), (-1,))]
)
def test_a_loop_that_keeps_its_shapes_shows_them_before_a_run(step, shape):
    model = ohai.Model(loop(step, finish=lambda g, x: g("Transpose", x, [1, 0])))
    model.resize([(), (2, 9)])
    assert model.outputs[0].shape == shape


def test_a_loop_collects_a_list():
    graph = loop(
        start=lambda g, x: g("TensorListFromTensor", x),
        step=lambda g, i, x: g("TensorListSetItem", x, i, g("Neg", g("TensorListGetItem", x, i))),
        finish=lambda g, x: g("Abs", g("AddFusion", g("TensorListStack", x, num_elements=-1), 1.0)),
    )
    x = normal(5, 3)
    assert_agree(ohai.Model(graph).predict(3, x), [abs(np.concatenate([-x[:3], x[3:]]) + 1)])


def test_deep_recursion_is_refused_and_the_model_lives_on():
    model = ohai.Model(loop(increment, tail=False))
    with pytest.raises(LimitError, match="OHAI_MAX_CALL_DEPTH"):
        model.predict(limits.call_depth.value, [[0]])
    assert model.predict(20, [[0]])[0] == 20


def test_what_nested_calls_hold_is_limited(monkeypatch):
    model, x = ohai.Model(loop(increment, tail=False)), np.zeros((256, 1024), np.float32)
    monkeypatch.setattr(limits.working_bytes, "value", 20 * x.nbytes)
    with pytest.raises(LimitError, match=r"that a run holds.*OHAI_MAX_WORKING_BYTES"):
        model.predict(30, x)
    assert model.predict(10, x)[0].min() == 10


def test_a_body_takes_every_shape_that_its_nodes_take():
    """The product with gamma broadcasts a row of one element, also once the norm has taken it."""
    gamma, rows = normal(4), {"begin_norm_axis": -1, "begin_params_axis": -1}
    graph = loop(lambda g, i, x: g("MulFusion", g("LayerNormFusion", x, **rows), gamma))
    model = ohai.Model(graph)
    model.predict(1, normal(2, 4))
    assert_agree(model.predict(1, normal(2, 1)), [np.zeros((2, 4), np.float32)])


@pytest.mark.parametrize(
    ("index", "message"), [(9, "subgraph 9, which it does not have"), (1, "takes 3 inputs")]
)
def test_a_bad_call_is_named(index, message):
    g = Sketch()
    graph = g.returning(g("Call", g("PartialFusion", g.input(()), sub_graph_index=index)))
    graph.subgraphs = loop(increment).subgraphs
    with pytest.raises(ModelError, match=message):
        ohai.Model(graph).predict(0)


def test_shapes_that_depend_on_data():
    g = Sketch()
    x = g.input((6, 5))
    doubled = g("AddFusion", x, x)
    rows = g("Reshape", g("NonZero", g("Greater", g("Gather", x, 0, 1), 0.0)), [-1])
    chosen = g("MatMulFusion", g("Gather", doubled, rows, 0), normal(5, 9))
    graph = g.returning(chosen, g("Shape", chosen), x, doubled, doubled)
    model = ohai.Model(graph)
    assert -1 in model.outputs[0].shape
    assert model.native_call is None
    for shift in (0, -9, 9, 0.5, 0):
        arrays = [normal(6, 5) + np.float32(shift)]
        assert_agree(model.predict(*arrays), reference(graph, arrays))


def test_a_shape_that_is_wrong_only_for_some_data():
    g = Sketch()
    shape = g.input((2,), "int32")
    model = ohai.Model(g.returning(g("Abs", g("Reshape", g("Neg", g.input((6,))), shape))))
    with pytest.raises(ShapeError, match=r"cannot reshape \[6\] to \[4,2\]"):
        model.predict([4, 2], np.ones(6))
    assert model.predict([3, 2], np.ones(6))[0].shape == (3, 2)


@pytest.mark.parametrize("shape", [(0, 4, 4, 3), (2, 0, 4, 3), (2, 4, 0, 3)])
def test_empty_tensors(shape):
    g = Sketch()
    y = g("Conv2DFusion", g.input((-1, -1, -1, 3)), normal(5, 3, 3, 3), pad_mode=PadMode.SAME)
    rows = g("Softmax", g("Reshape", y, [-1, 5]), axis=(0,))
    graph = g.returning(
        y,
        g("MatMulFusion", rows, rows, transpose_a=True),
        g("Concat", rows, normal(2, 5), axis=0),
        g("PadFusion", y, [[1, 1]] * 4),
        g("ReduceFusion", y, mode=ReduceMode.ReduceSum),
    )
    model = ohai.Model(graph)
    for x in (normal(*shape), normal(1, 2, 2, 3), normal(*shape)):
        assert_agree(model.predict(x), reference(graph, [x]))
