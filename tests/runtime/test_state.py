"""Files whose nodes overwrite their constants."""

import numpy as np
from helpers import networks
from helpers.networks import batch_for

import ohai
from ohai.format.reader import read_model
from ohai.format.writer import write_model
from ohai.graph import Graph
from ohai.ops.arithmetic import AddFusion
from ohai.ops.optimizers import Assign
from ohai.ops.unary import Neg
from ohai.train import make_trainable


def running_total():
    graph = Graph()
    debt = graph.constant([0, 0], "float32", "debt")
    total = graph.add(AddFusion(), graph.add(Neg(), debt), graph.input("x", (2,)))
    graph.add(Assign(), debt, graph.add(Neg(), total))
    graph.outputs = [total]
    return write_model(graph)


def test_each_instance_has_its_own_state():
    content = running_total()
    first, second = ohai.Model(content), ohai.Model(content)
    totals = [model.predict([1, 2])[0].tolist() for model in (first, first, second, first)]
    assert totals == [[1, 2], [2, 4], [1, 2], [3, 6]]
    assert content == running_total()


def test_a_training_file_that_lists_its_updates_as_outputs_does_not_learn():
    graph = read_model(make_trainable(networks.mlp(), optimizer="adam")).graph
    graph.outputs = [*graph.outputs, *(n.outputs[0] for n in graph.nodes if n.op.writes)]
    model = ohai.Model(write_model(graph))
    batch = batch_for(model)
    (first,), (second,) = model.predict(*batch), model.predict(*batch)
    assert np.array_equal(first, second)
