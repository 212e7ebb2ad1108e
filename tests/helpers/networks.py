"""Small inference networks to train, and data for them."""

import numpy as np
from helpers.single_node import normal

from ohai.graph import Graph
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import AddFusion, BiasAdd, MulFusion
from ohai.ops.attributes import ActivationType, PadMode
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.dropout import Dropout
from ohai.ops.indexing import Gather
from ohai.ops.layout import Transpose
from ohai.ops.matmul import MatMulFusion
from ohai.ops.normalization import FusedBatchNorm, LayerNormFusion
from ohai.ops.pooling import MaxPoolFusion
from ohai.ops.reshaping import Flatten, Reshape
from ohai.ops.softmax import Softmax

CLASSES = 3
VOCABULARY = 7


def weight(name, *shape):
    return Graph.constant(normal(*shape, seed=sum(name.encode())) / 2, name=name)


def ints(*values):
    return Graph.constant(values, "int32")


def ending(graph, *outputs):
    graph.outputs = list(outputs)
    return graph


def dense(graph, name, x, depth, columns):
    product = graph.add(
        MatMulFusion(), x, weight(f"{name}.weight", depth, columns), name=f"{name}/product"
    )
    return graph.add(BiasAdd(), product, weight(f"{name}.bias", columns), name=name)


def activated(graph, x, kind, name):
    return graph.add(Activation(activation_type=ActivationType[kind]), x, name=name)


def mlp(batch=4):
    graph = Graph()
    x = dense(graph, "body", graph.input("x", (batch, 5)), 5, 6)
    return ending(graph, dense(graph, "head", activated(graph, x, "RELU", "hidden"), 6, CLASSES))


def cnn(batch=4):
    """With a batch norm, and a softmax at the end."""
    graph = Graph()
    convolution = Conv2DFusion(
        kernel_size=(3, 3), stride=(1, 1), dilation=(1, 1), pad_mode=PadMode.SAME, group=1
    )
    x = graph.add(
        convolution,
        graph.input("x", (batch, 4, 4, 2)),
        weight("conv.weight", 4, 3, 3, 2),
        name="conv",
    )
    variance = Graph.constant(np.linspace(0.5, 2, 4), "float32", "norm.variance")
    parameters = [weight(f"norm.{role}", 4) for role in ("scale", "offset", "mean")]
    x = graph.add(FusedBatchNorm(epsilon=1e-5), x, *parameters, variance, name="norm")
    x = activated(graph, x, "RELU6", "relu")
    x = graph.add(MaxPoolFusion(kernel_size=(2, 2), strides=(2, 2)), x, name="pool")
    x = dense(graph, "head", graph.add(Flatten(), x, name="flatten"), 16, CLASSES)
    return ending(graph, graph.add(Softmax(axis=(-1,)), x, name="probabilities"))


def dropping(batch=4):
    """With a batch norm and two dropouts: all the state that a step can have."""
    graph = Graph()
    x = dense(graph, "body", graph.input("x", (batch, 5)), 5, 16)
    statistics = [Graph.constant(np.ones(16), "float32", f"norm.{role}") for role in "sbmv"]
    x = graph.add(FusedBatchNorm(epsilon=1e-5), x, *statistics, name="norm")
    x = graph.add(Dropout(keep_prob=0.8), activated(graph, x, "TANH", "hidden"))
    x = graph.add(Dropout(keep_prob=0.8), x)
    return ending(graph, dense(graph, "head", x, 16, CLASSES))


def encoder(batch=1, with_states=False):
    """One attention layer as converters write it, with the batch size baked into its reshapes."""
    graph = Graph()
    tokens = graph.input("tokens", (batch, 3), "int32")
    x = graph.add(Gather(), weight("table", VOCABULARY, 4), tokens, ints(0), name="embedded")
    x = graph.add(AddFusion(), x, weight("positions", 1, 3, 4))

    def heads(name, *order):
        split = graph.add(Reshape(), dense(graph, name, x, 4, 4), ints(batch, 3, 2, 2))
        return graph.add(Transpose(), split, ints(*order))

    scores = graph.add(MatMulFusion(), heads("query", 0, 2, 1, 3), heads("key", 0, 2, 3, 1))
    scores = graph.add(MulFusion(), scores, Graph.constant(0.7, "float32", "scale"))
    mask = Graph.constant(np.triu(np.full((3, 3), -1e4), 2), "float32", "mask")
    attention = graph.add(Softmax(axis=(-1,)), graph.add(AddFusion(), scores, mask))
    attention = graph.add(
        MulFusion(), attention, Graph.constant(np.tri(3, 3, 1), "float32", "kept")
    )
    mixed = graph.add(MatMulFusion(), attention, heads("value", 0, 2, 1, 3))
    mixed = graph.add(Reshape(), graph.add(Transpose(), mixed, ints(0, 2, 1, 3)), ints(batch, 3, 4))
    norm = LayerNormFusion(begin_norm_axis=-1, begin_params_axis=-1, elementwise_affine=True)
    x = graph.add(
        norm, graph.add(AddFusion(), x, mixed), weight("gamma", 4), weight("beta", 4), name="states"
    )
    first = graph.add(Gather(), x, Graph.constant(0, "int32"), ints(1))
    return ending(graph, *[x] * with_states, dense(graph, "head", first, 4, CLASSES))


def batch_for(model, seed=0):
    """An array for each input. Integers are valid as labels and as tokens."""
    random = np.random.default_rng(seed)
    return [
        random.random(info.shape, np.float32)
        if info.dtype.kind == "f"
        else random.integers(CLASSES, size=info.shape, dtype=np.int32)
        for info in model.inputs
    ]


def weights_of(trainer):
    return {weight.name: weight.data.copy() for weight in trainer.weights}


def assert_same_weights(trainer, expected, rtol=0):
    actual = weights_of(trainer)
    assert list(actual) == list(expected)
    for name, data in expected.items():
        np.testing.assert_allclose(actual[name], data, rtol, rtol / 10, err_msg=name)
