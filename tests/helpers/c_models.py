"""The small models that the C test programs run, with results simple enough to write by hand."""

import shutil
from pathlib import Path

import numpy as np

from ohai.format.writer import save_model
from ohai.graph import Format, Graph, dtypes
from ohai.ops.arithmetic import AddFusion, SubFusion
from ohai.ops.indexing import Gather
from ohai.ops.joining import Concat
from ohai.ops.matmul import MatMulFusion
from ohai.ops.scatter import TensorScatterMax
from ohai.ops.selection import Unique
from ohai.ops.softmax import Softmax
from ohai.train import make_trainable


def dense(batch=1, with_shares=True):
    """scores = features @ weights + [1, 2, 3], where weights[i][j] = i - j."""
    graph = Graph()
    weights = graph.constant(np.subtract.outer(range(4), range(3)), "float32", "weights")
    bias = graph.constant([1, 2, 3], "float32", "bias")
    features = graph.input("features", (batch, 4))
    graph.outputs = [graph.add(MatMulFusion(), features, weights, bias, name="scores")]
    if with_shares:
        graph.outputs.append(graph.add(Softmax(axis=(-1,)), graph.outputs[0], name="shares"))
    return graph


def pair():
    graph = Graph()
    a, b = graph.input("a", (1, 3)), graph.input("b", (1, 3), format=Format.NCHW)
    graph.outputs = [
        graph.add(AddFusion(), a, b, name="sum"),
        graph.add(SubFusion(), a, b, name="difference"),
    ]
    return graph


def wide(layers=4):
    """Each layer has 1 MiB of weights."""
    graph, random = Graph(), np.random.default_rng(0)
    x = graph.input("x", (1, 512))
    for _ in range(layers):
        weights = graph.constant(random.normal(0, 512**-0.5, (512, 512)), "float32")
        x = graph.add(MatMulFusion(), x, weights)
    graph.outputs = [x]
    return graph


def scatter():
    """Three zeros with a 5 at the given index, which may be out of range."""
    graph = Graph()
    index = graph.input("index", (1, 1), "int32")
    zeros, five = graph.constant([0, 0, 0], "float32"), graph.constant([5], "float32")
    graph.outputs = [graph.add(TensorScatterMax(), zeros, index, five, name="raised")]
    return graph


def lookup():
    """The entry of a table of three at the given index, which may be out of range."""
    graph = Graph()
    index = graph.input("index", (1,), "int32")
    graph.outputs = [graph.add(Gather(), graph.constant([4, 5, 6], "float32"), index, name="table")]
    return graph


def unique():
    graph = Graph()
    graph.outputs = [graph.add(Unique(), graph.input("x", (4,)))]
    return graph


def strings():
    graph = Graph()
    graph.outputs = [graph.add(Concat(), graph.input("text", (-1,), dtypes.STRING))]
    return graph


def image():
    """Doubles one pixel."""
    graph = Graph()
    pixel = graph.input("pixel", (1, 1, 1, 3))
    graph.outputs = [graph.add(AddFusion(), pixel, pixel)]
    return graph


def write_all(folder):
    for make in (dense, pair, wide, scatter, lookup, unique, strings, image):
        save_model(make(), folder / f"{make.__name__}.ms")
    save_model(dense(batch=-1), folder / "dynamic.ms")
    encrypted = Path(__file__).parents[1] / "fixtures" / "encrypted" / "lower_case.ms"
    shutil.copyfile(encrypted, folder / "secret.ms")
    (folder / "external").mkdir()
    save_model(wide(), folder / "external" / "wide.ms", external_from=0)
    make_trainable(dense(with_shares=False), folder / "trainable.ms", loss="mse", optimizer="sgd")
