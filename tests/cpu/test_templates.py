"""A filled template is the plan that would have been made for those sizes alone."""

import contextlib
import gc
import itertools
import os
import sys
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from helpers.engines import ENGINES, assert_agree, reference, run, types_of
from helpers.patterns import Sketch, activation
from helpers.random_graphs import RandomGraph
from helpers.single_node import normal

import ohai
from ohai import limits
from ohai._kernels import lib
from ohai.cpu.planning import planner
from ohai.cpu.steps.code import Code, renumbered
from ohai.errors import Error, LimitError, ShapeError
from ohai.format.writer import write_model
from ohai.normalize import normalize
from ohai.ops.attributes import PadMode
from ohai.shapes import infer_types, prove_types
from ohai.sizes import Symbol

SEEDS = range(*map(int, os.environ.get("OHAI_TEST_SEEDS", "1000:1060").split(":")))


@pytest.fixture
def made():
    """Its `call_count` is the number of templates made so far."""
    with mock.patch.object(planner, "Template", wraps=planner.Template) as template:
        yield template


def without_symbols():
    return mock.patch.object(planner, "FIRST_CREDIT", 0)


def steps_by_node(plan):
    """With the slots taken out, by the node's name and how its inputs lie."""
    steps, start, nowhere = {}, 0, dict.fromkeys(range(lib.SLOT_FIRST_INPUT, 10_000), 0)
    for fragment in plan.fragments:
        code = Code(plan.words[start : start + fragment.code.words].tobytes())
        views = tuple(view[1:] for view in fragment.inputs + fragment.results)
        steps[fragment.node.name, views] = renumbered(code, nowhere).array.tolist()
        start += fragment.code.words
    return steps


@pytest.mark.usefixtures("checked_arena")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_filled_template_is_the_plan_for_its_sizes(seed, request):
    if seed % 3 == 0:
        request.getfixturevalue("small_cache")
    g, engine = RandomGraph(seed), ENGINES[seed % len(ENGINES)]
    symbolic, concrete = engine.executor(g.graph), engine.executor(g.graph)
    for arrays in [*g.samples, *(g.draw_inputs(2) for _ in range(6))]:
        try:
            with without_symbols():
                expected = run(concrete, arrays)
        except Error as error:
            with pytest.raises(type(error)):
                run(symbolic, arrays)
            continue
        assert_agree(run(symbolic, arrays), expected, 1e-5)
        filled, planned = steps_by_node(symbolic.plan), steps_by_node(concrete.plan)
        for node in filled.keys() & planned.keys():
            assert filled[node] == planned[node], node


@pytest.mark.parametrize("seed", SEEDS)
def test_what_is_proved_holds_at_each_shape(seed):
    g = RandomGraph(seed)
    graph = normalize(g.graph)
    proved = prove_types(graph, [value.type for value in graph.inputs])
    for arrays in [*g.samples, *(g.draw_inputs(least) for least in (0, 1, 1, 2))]:
        known, sizes = {}, {}
        with contextlib.suppress(Error):
            known = infer_types(graph, types_of(arrays))
        for value in known.keys() & proved.keys():
            for claim, size in zip(proved[value].shape, known[value].shape, strict=True):
                assert size == (
                    sizes.setdefault(claim, size) if isinstance(claim, Symbol) else claim
                )


def attention():
    g = Sketch()
    x = g.input((1, -1, 32))
    length = g("Gather", g("Shape", x), 1, 0)
    positions = g("Gather", normal(6000, 32), g("Range", 0, length, 1), 0)
    x = g("MatMulFusion", g("AddFusion", x, positions), normal(32, 32) / 6)
    heads = g("Transpose", g("Reshape", x, [1, -1, 2, 16]), [0, 2, 1, 3])
    scores = g("Softmax", g("MatMulFusion", heads, heads, transpose_b=True), axis=(-1,))
    return g.returning(g("MatMulFusion", scores, heads))


def convolutions(shape=(-1, -1, -1, 8), kinds=("Conv2DFusion",) * 4):
    g, rng = Sketch(), np.random.default_rng(0)
    x = g.input(shape)
    for kind, stride in zip(kinds, (1, 2, 1, 1), strict=False):
        w = rng.standard_normal((8, 3, 3, 8), np.float32) / 8
        x = activation(g, g(kind, x, w, stride=(stride, stride), pad_mode=PadMode.SAME), "RELU")
    return g.returning(x)


def sequence(length):
    return normal(1, length, 32)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_few_templates_serve_every_length_without_python(threads, made):
    graph = attention()
    model = ohai.Model(graph, threads)
    for length in np.random.default_rng(0).permutation(np.arange(1, 200)):
        x = sequence(length)
        assert_agree(model.predict(x), reference(graph, [x]))
        assert model.native_call is not None
    assert made.call_count <= 10


@pytest.mark.usefixtures("small_cache", "checked_arena")
@pytest.mark.parametrize("second", ["Conv2DFusion", "Conv2dTransposeFusion"])
def test_bands_take_any_height_in_the_memory_of_a_plan_for_it(engine, second, made):
    graph = convolutions(kinds=("Conv2DFusion", second, "Conv2DFusion", "Conv2DFusion"))
    symbolic, concrete = engine.executor(graph), engine.executor(graph)
    shapes = [(1, height, 6, 8) for height in range(150, 180)]
    for shape in shapes:
        symbolic.prepare(types_of([np.empty(shape, np.float32)]))
    assert made.call_count <= 8
    for shape in [*shapes[::7], (2, 40, 5, 8), (4, 23, 9, 8), (5, 61, 3, 8)]:
        x = normal(*shape)
        assert_agree(run(symbolic, [x]), reference(graph, [x]), 1e-4)
        with without_symbols():
            concrete.prepare(types_of([x]))
        assert symbolic.workspace_size == concrete.workspace_size
    tall = np.empty((1, 10_000, 6, 8), np.float32)
    symbolic.prepare(types_of([tall]))
    assert symbolic.workspace_size < tall.nbytes / 8


def test_a_family_whose_size_is_pinned_goes_back_to_numbers(made):
    g = Sketch()
    x = g.input((-1, 4))
    graph = g.returning(*g("RaggedRange", [0], g("Shape", x), [1], outputs=2))
    model = ohai.Model(graph)
    for rows in range(5, 15):
        x = normal(rows, 4)
        assert_agree(model.predict(x), reference(graph, [x]))
    variables = [call.args[2] for call in made.call_args_list]
    assert any(variables[:4])
    assert variables[4:] == [0] * 6


@pytest.mark.parametrize("symbols", [contextlib.nullcontext, without_symbols])
def test_memory_levels_off(symbols):
    model, held = ohai.Model(attention(), 1), []
    count = 40 if symbols is without_symbols else 1000
    tracemalloc.start()
    try:
        with symbols():
            for lengths in np.arange(2, 2 + 3 * count).reshape(count, 3).T:
                for length in lengths:
                    model.resize([(1, length, 32)])
                gc.collect()
                held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[2] < held[0] * 1.5


def test_limits_hold_for_a_filled_template(monkeypatch):
    monkeypatch.setattr(limits.constant_ratio, "value", 0)
    model = ohai.Model(attention(), 1)
    model.resize([(1, 1500, 32)])
    with pytest.raises(LimitError, match="OHAI_MAX_TENSOR_BYTES"):
        model.resize([(1, 2**31 - 1, 32)])
    monkeypatch.setattr(limits.working_bytes, "value", 0)
    with pytest.raises(LimitError, match="OHAI_MAX_WORKING_BYTES"):
        model.resize([(1, 1501, 32)])
    with pytest.raises(ShapeError, match=r"\[1,20,31\]"):
        model.resize([(1, 20, 31)])
    assert model.outputs[0].shape == (1, 2, 1500, 16)


def test_a_warm_up_at_another_size_changes_nothing():
    content, x = write_model(convolutions()), normal(1, 96, 96, 8)
    fresh = ohai.Model(convolutions(), 1)
    ohai.Model(content, 1).predict(normal(1, 4, 4, 8))
    warmed = ohai.Model(content, 1)
    warmed.predict(normal(1, 4, 4, 8))
    np.testing.assert_array_equal(warmed.predict(x), fresh.predict(x))
    direct, detoured = (ENGINES[0].executor(convolutions()) for _ in range(2))
    for executor, given in (direct, x), (detoured, normal(1, 4, 4, 8)), (detoured, x):
        run(executor, [given])
    assert steps_by_node(detoured.plan) == steps_by_node(direct.plan)
    needs = ohai.memory_needs(content, 1, shapes=[x.shape])
    assert (needs.workspace, needs.weights) == (warmed.workspace_size, fresh.memory.weights)


@contextlib.contextmanager
def interrupt_at(line):
    lines = itertools.count()

    def trace(frame, event, argument):
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace if "ohai" in frame.f_globals.get("__name__", "") else None

    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(None)


@pytest.mark.parametrize("is_new", [False, True])
def test_an_interrupt_anywhere_in_a_resize_changes_nothing(is_new):
    graph, before, after = attention(), sequence(1 if is_new else 20), sequence(21)
    expected = reference(graph, [before]) + reference(graph, [after])
    for line in itertools.count(0, 503 if is_new else 3):
        model = ohai.Model(graph, 1)
        model.predict(before)
        with contextlib.suppress(KeyboardInterrupt), interrupt_at(line):
            model.resize([after.shape])
            break
        if model.inputs[0].shape == before.shape:
            assert_agree(model.run([before]), expected[:1])
        assert_agree(model.predict(after), expected[1:])
    assert line > 100


def test_a_rank_that_changes_with_a_size_is_not_fused_wrongly():
    g = Sketch()
    x, ones = g.input((-1, -1)), g("Cast", g("OnesLike", g.input((-1,))), 34)
    x = g("Reshape", x, g("Concat", ones, g("Shape", x), axis=0))
    swapped = g("Transpose", g("MatMulFusion", x, normal(4, 4)))
    graph = g.returning(g("Softmax", g("Transpose", swapped), axis=(2,)))
    model = ohai.Model(graph)
    for extra in (1, 2, 3, 1):
        arrays = [normal(3, 4), normal(extra)]
        assert_agree(model.predict(*arrays), reference(graph, arrays))
