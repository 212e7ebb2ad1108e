"""A model that is resized for ever, and one that is dropped."""

import gc
import sys

import numpy as np
import pytest
from helpers.c_programs import ROOT, run
from helpers.engines import Recorder, assert_agree, reference
from helpers.patterns import Sketch, attention, layer_norm
from helpers.processes import resident_bytes
from helpers.random_graphs import RandomGraph
from helpers.single_node import normal

import ohai
from ohai.cpu import Program
from ohai.cpu.memory.workspace import Workspace
from ohai.cpu.weights import WeightStore

HEADS, WIDTH = 2, 16


def decoder():
    """One block. It takes tokens and the keys and values so far, and gives those back longer."""
    g = Sketch()
    x = g("Gather", normal(50, WIDTH), g.input((1, -1), "int32"), 0)
    caches = [g.input((1, HEADS, -1, WIDTH // HEADS)) for _ in range(2)]
    normed = layer_norm(g, x)

    def heads(seed):
        y = g("MatMulFusion", normed, normal(WIDTH, WIDTH, seed=seed) / 4)
        return g("Transpose", g("Reshape", y, [0, 0, HEADS, -1]), [0, 2, 1, 3])

    keys, values = (g("Concat", cache, heads(n), axis=2) for n, cache in enumerate(caches))
    past, total = (g("Gather", g("Shape", cache), 2, 0) for cache in (caches[0], keys))
    positions = g("ExpandDims", g("Range", past, total, 1), [1])
    mask = g("Where", g("Greater", g("Range", 0, total, 1), positions), -np.inf, 0.0)
    mixed = g("Transpose", attention(g, heads(2), keys, values, mask), [0, 2, 1, 3])
    return g.returning(g("AddFusion", x, g("Reshape", mixed, [0, 0, -1])), keys, values)


def test_a_decoder_grows_its_cache_for_256_steps():
    graph, tokens = decoder(), np.random.default_rng(0).integers(0, 50, (1, 256), np.int32)
    empty = [np.zeros((1, HEADS, 0, WIDTH // HEADS), np.float32)] * 2
    model, caches, steps = ohai.Model(graph), empty, []
    for position in range(256):
        y, *caches = model.predict(tokens[:, position : position + 1], *caches)
        steps.append(y)
    assert_agree([np.concatenate(steps, 1), *caches], reference(graph, [tokens, *empty], wide=True))


def growth_over_5000_widths():
    g = Sketch()
    x = g.input((1, 1, -1, 4))
    y = g("Conv2DFusion", x, normal(4, 1, 1, 4))
    model = ohai.Model(g.returning(y, g("Fill", 1.0, g("Shape", x))), threads=1)
    widths, data = np.random.default_rng(0).permutation(5000) + 1, normal(1, 1, 5000, 4)
    for count, width in enumerate(widths):
        if count == 1000:
            settled = resident_bytes()
        assert model.predict(data[:, :, :width])[0].shape == (1, 1, width, 4)
    return resident_bytes() - settled


def test_memory_levels_off_over_5000_widths():
    """In a new process: the system may fill out an old heap's huge pages at any time."""
    code = f"import runpy; print(runpy.run_path({__file__!r})['growth_over_5000_widths']())"
    assert int(run(sys.executable, "-c", code, cwd=ROOT / "tests").stdout) < 3 << 20


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collector")
def test_dropping_a_model_frees_it_at_once():
    def count_owners():
        """Among the objects made since the last collection."""
        return sum(
            type(x) in (ohai.Model, Program, WeightStore, Workspace) for x in gc.get_objects(0)
        )

    for seed in range(24):
        g = RandomGraph(seed)
        model = ohai.Model(g.graph, threads=2)
        for arrays in g.samples:
            model.predict(*arrays)
        model.run(g.samples[-1], observer=Recorder())
        assert count_owners() == 4
        del model
        assert count_owners() == 0, f"seed {seed}"


@pytest.mark.usefixtures("no_collector")
def test_packed_weights_return_to_the_system():
    g, w = Sketch(), normal(2048, 2048)
    model = ohai.Model(g.returning(g("MatMulFusion", g.input((1, 2048)), w)))
    model.predict(normal(1, 2048))
    before = resident_bytes()
    del model
    assert before - resident_bytes() > 0.9 * w.nbytes
