"""What one caller does to a model, or is interrupted in, reaches no other."""

import itertools
import threading

import numpy as np
import pytest
from helpers import c_models
from helpers.interrupts import interrupted_at
from numpy.testing import assert_array_equal

import ohai
from ohai.format.writer import write_model
from ohai.passes.quantizer import quantize_weights

FEATURES, SCORES = np.float32([[1, 2, 3, 4]]), np.float32([[21, 12, 3]])


@pytest.fixture
def content():
    return write_model(c_models.dense(batch=-1, with_shares=False))


def zero_the_bias(graph):
    graph.nodes[0].inputs[2].data = np.zeros(3, np.float32)


def rename_the_input(graph):
    graph.inputs[0].name = "edited"


def change_an_attribute(graph):
    graph.nodes[0].op.transpose_b = True


def drop_the_node(graph):
    graph.remove(graph.nodes[0])


EDITS = [zero_the_bias, rename_the_input, change_an_attribute, drop_the_node]


@pytest.mark.parametrize("edit", EDITS)
def test_editing_a_copy_changes_neither_the_model_nor_later_builds(content, edit):
    model = ohai.Model(content)
    edit(model.graph.copy())
    later = ohai.Model(content)
    assert later.graph is model.graph
    assert_array_equal(later.predict(features=FEATURES)[0], SCORES)


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("derive", [lambda graph: graph, quantize_weights], ids=["own", "derived"])
def test_no_edit_reaches_a_later_build_of_the_file(content, derive, edit):
    model = ohai.Model(content)
    edit(derive(model.graph))
    later = ohai.Model(content)
    assert write_model(later.graph) == content
    assert_array_equal(later.predict(features=FEATURES)[0], SCORES)


def test_an_edited_copy_runs_as_edited_and_has_its_own_writable_arrays():
    graph = c_models.dense(with_shares=False)
    copy = graph.copy()
    copy.nodes[0].inputs[2].data[:] = 0
    assert_array_equal(ohai.Model(copy).predict(FEATURES)[0], SCORES - [1, 2, 3])
    assert_array_equal(ohai.Model(graph).predict(FEATURES)[0], SCORES)


def test_ctrl_c_anywhere_in_a_run_leaves_the_model_to_other_threads(content):
    model, results = ohai.Model(content, 1), []
    model.predict(FEATURES)
    for point in itertools.count():
        if not interrupted_at(point, lambda: model.predict(FEATURES)):
            break
        other = threading.Thread(target=lambda: results.extend(model.predict(FEATURES)))
        other.daemon = True
        other.start()
        other.join(20)
        assert len(results) == point + 1
    assert point > 10
    assert_array_equal(results, [SCORES] * point)
