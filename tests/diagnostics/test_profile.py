import gc
import json
import time
import weakref

import numpy as np
from numpy.testing import assert_array_equal

import ohai
from ohai.diagnostics import Probe
from ohai.graph import Graph
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import AddFusion
from ohai.ops.attributes import ActivationType
from ohai.ops.matmul import MatMulFusion
from ohai.ops.selection import NonZero
from ohai.ops.unary import Neg, Sqrt


def chain(*steps):
    graph = Graph()
    x = graph.input("x", (-1,))
    for name, op in steps:
        x = graph.add(op, x, name=name)
    graph.outputs = [x]
    return ohai.Model(graph)


def layer():
    graph = Graph()
    x = graph.input("x", (-1, 8))
    product = graph.add(MatMulFusion(), x, graph.constant(np.ones((8, 4), "f4")), name="dense")
    shifted = graph.add(AddFusion(), product, graph.constant(np.ones(4, "f4")), name="bias")
    graph.outputs = [
        graph.add(Activation(activation_type=ActivationType.RELU), shifted, name="relu")
    ]
    return ohai.Model(graph)


def test_it_sums_by_node_and_by_type():
    model = chain(("a", Neg()), ("between", NonZero()), ("b\x1b[31m", Neg()))
    profile = model.attach(ohai.Profile())
    for _ in range(3):
        assert_array_equal(model.predict([4, 0, 9])[0], [[0, -2]])
    model.detach(profile)
    model.predict([1])
    assert {t.name: t.calls for t in profile.by_type()} == {"Neg": 6, "NonZero": 3}
    assert [t.calls for t in profile.by_node()] == [3] * profile.runs
    assert "b\\x1b[31m (Neg)" in profile.table()
    assert {w.timing.name: w.kernels for w in profile.work()}["between"] == ("numpy",)


def test_fused_nodes_are_one_row_with_the_work_of_all_shapes():
    model = layer()
    profile = model.attach(ohai.Profile())
    for rows in 5, 7:
        model.predict(np.ones((rows, 8)))
    ((timing, flops, kernels, others),) = profile.work()
    assert timing[:3] == ("dense", "MatMulFusion", 2)
    assert (flops, kernels, others) == (2 * 12 * 8 * 4, ("gemm",), ("bias", "relu"))
    assert "dense (MatMulFusion) with bias, relu: gemm" in profile.table()


def test_another_probe_gives_each_node_a_row():
    model = layer()
    profile = model.attach(ohai.Profile())
    model.attach(Probe())
    model.predict(np.ones((5, 8)))
    assert sorted(timing.name for timing in profile.by_node()) == ["bias", "dense", "relu"]


def test_only_a_new_shape_is_planned():
    model = layer()
    profile, start = model.attach(ohai.Profile()), time.monotonic()
    model.predict(np.ones((5, 8)))
    planning = profile.planning_seconds
    model.predict(np.ones((5, 8)))
    assert profile.planning_seconds == planning > 0
    assert planning + profile.by_node()[0].seconds < profile.seconds < time.monotonic() - start


def test_time_in_numpy_is_its_own_nodes(monkeypatch):
    monkeypatch.setenv("OHAI_ISA", "reference")
    model = chain(("first", Sqrt()), ("slow", Neg()), ("last", Sqrt()))
    monkeypatch.setattr(Neg, "reference", lambda self, x: time.sleep(0.02) or x)
    model.resize([(1,)])
    profile = model.attach(ohai.Profile())
    model.predict([16])
    seconds = {timing.name: timing.seconds for timing in profile.by_node()}
    assert seconds.keys() == {"first", "slow", "last"} and seconds["slow"] >= 0.02
    assert {work.kernels for work in profile.work()} == {("numpy",)}


def test_the_trace_is_complete_events_that_nest(tmp_path):
    """A viewer drops an event that lacks a field, or that overlaps another in part."""
    model = chain(("a", Neg()), ("between", NonZero()), ("b", Neg()))
    profile = model.attach(ohai.Profile())
    for length in 2, 3:
        model.predict(np.ones(length))
    profile.save_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    fields = {"name": str, "cat": str, "ph": str, "args": dict}
    fields |= {"ts": float, "dur": float, "pid": int, "tid": int}
    open_until, depths = [], []
    for event in sorted(events, key=lambda event: (event["ts"], -event["dur"])):
        assert {name: type(value) for name, value in event.items()} == fields
        assert event["ph"] == "X" and event["dur"] >= 0
        start, duration = (round(1000 * event[name]) for name in ("ts", "dur"))
        open_until = [end for end in open_until if end > start]
        assert all(start + duration <= end for end in open_until)
        depths.append((event["name"], len(open_until)))
        open_until.append(start + duration)
    assert depths[0] == ("planning", 0)
    ran = [entry for entry in depths if entry[0] != "planning"]
    assert ran == [("run", 0), ("a", 1), ("between", 1), ("b", 1)] * 2


def test_it_outlives_its_model_and_keeps_no_weights():
    model = layer()
    profile = model.attach(ohai.Profile())
    model.predict(np.ones((5, 8)))
    weights = weakref.ref(model.graph.nodes[0].inputs[1].data)
    del model
    gc.collect()
    assert weights() is None
    assert "MatMulFusion" in profile.table()
