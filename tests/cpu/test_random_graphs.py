"""The optimised native plan equals the references, node by node, whatever ran before it.

For a longer search, give a range of seeds: OHAI_TEST_SEEDS=0:10000.
"""

import contextlib
import os

import numpy as np
import pytest
from helpers.engines import ENGINES, Recorder, all_values, assert_agree, run, types_of
from helpers.random_graphs import RandomGraph

from ohai.errors import Error
from ohai.normalize import normalize

SEEDS = range(*map(int, os.environ.get("OHAI_TEST_SEEDS", "0:120").split(":")))
# Rounding builds up over dozens of nodes. A wrong element is wrong by about 1.
TOLERANCE = 3e-4


@pytest.mark.usefixtures("checked_arena")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_graph_agrees_with_its_references(seed, request):
    if seed % 3 == 0:
        request.getfixturevalue("small_cache")
    g = RandomGraph(seed)
    executor = ENGINES[seed % len(ENGINES)].executor(g.graph)
    normalized = normalize(g.graph)
    strangers = [g.draw_inputs(0), g.draw_inputs(1), g.draw_inputs(1, channels=g.pick(1, 5))]
    trials = [*g.samples, *g.samples, *strangers]
    g.random.shuffle(trials)
    observed = g.pick(*g.samples)
    for arrays in trials:
        try:
            values = all_values(normalized, arrays)
        except Error:
            with contextlib.suppress(Error):  # A rewrite may have made room for these shapes.
                executor.prepare(types_of(arrays))
            continue
        expected = [values[value] for value in g.graph.outputs]
        context = f"for {types_of(arrays)}"
        assert_agree(run(executor, arrays), expected, TOLERANCE, context)
        if arrays is observed:
            observed = None
            check_observed(executor, g.graph, arrays, values)
        for value in g.graph.values():
            if value.is_variable:
                np.negative(value.data, out=value.data)


def check_observed(executor, graph, arrays, values):
    recorder = Recorder()
    assert_agree(run(executor, arrays, recorder), [values[v] for v in graph.outputs], TOLERANCE)
    assert recorder.started == recorder.finished
    assert_agree(recorder.values.values(), [values[v] for v in recorder.values], TOLERANCE)
