"""Graphs of about `count` nodes, in the shapes that make careless algorithms quadratic."""

import numpy as np
from helpers.networks import ending

from ohai.graph import Graph
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import AddFusion, MulFusion
from ohai.ops.attributes import ActivationType
from ohai.ops.joining import Concat
from ohai.ops.layout import Transpose
from ohai.ops.matmul import MatMulFusion
from ohai.ops.reshaping import Identity
from ohai.ops.unary import Neg

TANH = Activation(activation_type=ActivationType.TANH)


def _start():
    graph = Graph()
    return graph, graph.input("x", (2, 4))


def _scaled(graph, x, factor):
    return graph.add(MulFusion(), x, graph.constant(factor, "float32"))


def layers(count):
    graph, x = _start()
    for index in range(count // 2):
        weights = graph.constant(np.eye(4) + index / count, "float32")
        x = graph.add(TANH, graph.add(MatMulFusion(), x, weights))
    return ending(graph, x)


def transposes(count):
    graph, x = _start()
    for _ in range(count // 2):
        x = graph.add(Neg(), graph.add(Transpose(), x, graph.constant((1, 0), "int32")))
    return ending(graph, x)


def fan(count):
    graph, x = _start()
    return ending(graph, graph.add(Concat(), *(_scaled(graph, x, i) for i in range(count))))


def fan_of_identities(count):
    graph, x = _start()
    return ending(graph, graph.add(Concat(), *(graph.add(Identity(), x) for _ in range(count))))


def outputs(count):
    graph, x = _start()
    return ending(graph, *(graph.add(TANH, _scaled(graph, x, i)) for i in range(count // 2)))


def inputs(count):
    graph, x = _start()
    for index in range(count):
        x = graph.add(AddFusion(), x, graph.input(f"x{index}", (2, 4)))
    return ending(graph, x)


def skips(count):
    """Every other tensor stays alive, so the arena is full of gaps that later ones do not fit."""
    graph, x = _start()
    parts = [graph.add(Neg(), x) for _ in range(count // 3)]
    wide = graph.input("wide", (64, 2, 4))
    for part in parts[::2]:
        x = graph.add(AddFusion(), x, part)
    wides = [graph.add(AddFusion(), wide, x) for _ in range(count // 6)]
    for part in parts[1::2] + wides:
        x = graph.add(AddFusion(), x, part)
    return ending(graph, x)


SHAPES = (layers, transposes, fan, fan_of_identities, outputs, inputs, skips)
