"""Small models, and ways to hold a run, for the tests of the runtime and the manager."""

import threading

from ohai.diagnostics import Probe
from ohai.graph import Graph
from ohai.ops.arithmetic import MulFusion


def scaling(factor, shape=(-1, 3)):
    graph = Graph()
    x = graph.input("x", shape)
    graph.outputs = [graph.add(MulFusion(), x, graph.constant(factor, "float32"), name="scaled")]
    return graph


class Gate(Probe):
    """Holds a model's runs until it is opened."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def begin(self):
        self.reached.set()
        assert self.opened.wait(60)
