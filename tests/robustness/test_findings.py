"""Faults that fuzzing has found, each as the smallest model that shows it."""

import pytest
from helpers import ms_wire as wire

import ohai
from ohai.errors import ModelError
from ohai.graph import Graph
from ohai.ops.detection import NonMaxSuppression
from ohai.ops.unary import ExpFusion


def test_a_tensor_list_without_bytes_is_no_constant():
    tensors = [wire.tensor("x"), wire.tensor("list", (0,), wire.LIST), wire.tensor("y")]
    with pytest.raises(ModelError, match="needs tensor 'list', which has no data"):
        ohai.Model(wire.model(tensors, [wire.node("add", wire.ADD, [0, 1], [2])], [0], [2]))


@pytest.mark.filterwarnings("error")
def test_a_shape_rule_that_overflows_prints_no_warning():
    graph = Graph()
    inputs = graph.input("boxes", (1, 4)), graph.input("scores", (1,)), graph.constant(1, "int32")
    graph.outputs = [graph.add(NonMaxSuppression(), *inputs)]
    (kept,) = ohai.Model(graph).predict([[0, 0, 3e38, 3e38]], [1.0])
    assert kept.tolist() == [0]


@pytest.mark.filterwarnings("error")
def test_a_table_that_overflows_prints_no_warning():
    graph = Graph()
    graph.outputs = [graph.add(ExpFusion(base=1e4, scale=3e38), graph.input("x", (2,)))]
    (powers,) = ohai.Model(graph).predict([-1.0, 1.0])
    assert powers.tolist() == [0, float("inf")]
