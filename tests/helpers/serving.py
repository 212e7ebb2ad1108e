"""Small models, and ways to hold a run, for the tests of the runtime and the manager."""

import os
import threading

from ohai.diagnostics import Probe
from ohai.graph import Graph
from ohai.ops.arithmetic import MulFusion


def scaling(factor, shape=(-1, 3)):
    graph = Graph()
    x = graph.input("x", shape)
    graph.outputs = [graph.add(MulFusion(), x, graph.constant(factor, "float32"), name="scaled")]
    return graph


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE")


def in_child(check):
    """Whether `check()` holds in a forked child."""
    child = os.fork()
    if child == 0:
        try:
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


class Gate(Probe):
    """Holds a model's runs until it is opened."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def begin(self):
        self.reached.set()
        assert self.opened.wait(60)
