"""Building models on the simulated device."""

import struct

import numpy as np
from helpers.single_node import normal

import ohai
from ohai.devices import DeviceOptions
from ohai.graph import Graph
from ohai.ops.arithmetic import AddFusion
from ohai.ops.matmul import MatMulFusion
from ohai.ops.softmax import Softmax
from ohai.ops.unary import Abs, Neg

NAME = "NPU_test"
X = normal(2, 4)


def chain(batch=2, seed=0):
    """dense -> abs -> add -> neg -> softmax, where add reads dense too."""
    graph = Graph()
    weights = graph.constant(normal(4, 3, seed=seed), name="weights")
    dense = graph.add(MatMulFusion(), graph.input("x", (batch, 4)), weights, name="dense")
    total = graph.add(AddFusion(), graph.add(Abs(), dense, name="abs"), dense, name="add")
    graph.outputs = [
        graph.add(Softmax(axis=(-1,)), graph.add(Neg(), total, name="neg"), name="soft")
    ]
    return graph


def chain_result(x, seed=0):
    dense = x @ normal(4, 3, seed=seed)
    weights = np.exp(-(abs(dense) + dense))
    return weights / weights.sum(-1, keepdims=True)


def assert_computes_chain(model, x=X, seed=0):
    np.testing.assert_allclose(model.predict(x)[0], chain_result(x, seed), rtol=1e-4, atol=1e-6)


def build(source=None, *, device=NAME, cpu=True, pinned=(), options=None, **extensions):
    asked = DeviceOptions(device, extensions=list(extensions.items()))._replace(**options or {})
    context = ohai.Context(threads=1, device=asked, cpu=cpu, cpu_nodes=pinned)
    return ohai.Model(chain() if source is None else source, context=context)


def on_cpu(model):
    """The reason for each node that is left to the CPU."""
    return {place.node: place.reason for place in model.placement if place.device == "CPU"}


def int32s(*values):
    return struct.pack(f"={len(values)}i", *values)


class Steps:
    """An observer that notes each step's name, operator and the names of its tensors."""

    def __init__(self):
        self.seen = []

    def before(self, node, inputs):
        names = [[value.name for value in side] for side in (node.inputs, node.outputs)]
        self.seen.append((node.name, node.op.primitive, *names))

    def after(self, node, inputs, outputs):
        pass
