"""The native rules for training, against the operators' references in double precision."""

import numpy as np
import pytest
from helpers import engines, native_cases, networks
from helpers.single_node import floats, ints, normal, table

import ohai
from ohai.cpu import CpuExecutor, Program
from ohai.errors import RunError
from ohai.graph import Graph, Operand, Value
from ohai.ops import elementwise_gradients as gradients
from ohai.ops import losses, optimizers
from ohai.ops.activation import Activation
from ohai.ops.attributes import ActivationType, PadMode, Reduction, ResizeMethod
from ohai.ops.clamped_norms import ClampedBatchNorm, ClampedBatchNormGrad
from ohai.ops.dropout import Dropout, DropoutGrad, TrainingDropout
from ohai.ops.matmul import MatMulFusion
from ohai.ops.movement_gradients import ResizeGrad, StridedSliceGrad
from ohai.ops.normalization_gradients import BatchNormGrad, LayerNormGrad, TrainingBatchNorm
from ohai.ops.recurrent_gradients import GRUGrad, LSTMGrad, RecordingGRU, RecordingLSTM
from ohai.ops.scatter import UnsortedSegmentSum
from ohai.ops.window_gradients import (
    AvgPoolGrad,
    Conv2DBackpropFilterFusion,
    Conv2DBackpropInputFusion,
    MaxPoolGrad,
)
from ohai.train import Trainer, make_trainable

ENGINES = [(isa, threads) for isa in engines.NATIVE_SETS for threads in (1, 2)]


@pytest.fixture(params=ENGINES, ids=lambda engine: "{}-{}".format(*engine))
def threads(request, monkeypatch):
    monkeypatch.setenv("OHAI_ISA", request.param[0])
    return request.param[1]


def native_model(graph, threads):
    model = ohai.Model(graph, threads=threads)
    assert model.native_call is not None
    return model


def node_graph(op, inputs, outputs):
    """Arrays are the model's inputs, or its variables where `op` writes. Lists are constants."""
    graph, values, fed = Graph(), [], []
    for position, given in enumerate(inputs):
        if position in op.writes:
            values.append(Value(f"variable{position}", data=given, is_variable=True))
        elif isinstance(given, list):
            values.append(graph.constant(given, "int32"))
        else:
            values.append(graph.input(f"in{position}", given.shape, given.dtype))
            fed.append(given)
    graph.outputs = list(graph.add_node(op, values, outputs, "tested").outputs)
    return graph, fed


def node_model(op, inputs, outputs, threads):
    graph, fed = node_graph(op, inputs, outputs)
    return native_model(graph, threads), fed


def copies(inputs):
    return [given.copy() for given in inputs]


def widened(given):
    array = np.array(given)
    return array.astype(np.float64) if array.dtype.kind == "f" else array


def assert_close(result, wanted):
    """To five digits of the largest element: small sums of large terms have no more."""
    wanted = np.reshape(wanted, result.shape)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    np.testing.assert_allclose(result, wanted, rtol=0, atol=1e-5 * scale)


def check(op, inputs, threads):
    """With each number of outputs, and twice: a step must not depend on what the last one left."""
    with np.errstate(all="ignore"):
        wanted = op.reference(*map(widened, inputs))
    wanted = wanted if isinstance(wanted, list) else [wanted]
    for count in {1, len(wanted)}:
        graph, fed = node_graph(op, inputs, count)
        executor = CpuExecutor(Program(graph), threads)
        first, second = (engines.run(executor, fed) for _ in range(2))
        assert not executor.python_nodes
        for result, again, expected in zip(first, second, wanted, strict=False):
            assert_close(result, expected)
            np.testing.assert_array_equal(again, result)


def between_0_and_1(*shape, seed=0):
    return 1 / (1 + np.exp(normal(*shape, seed=seed)))


def convolution(x, filters, kernel, stride=(1, 1), dilation=(1, 1), pads=(0, 0, 0, 0), group=1):
    geometry = {"kernel_size": kernel, "stride": stride, "dilation": dilation, "pad_list": pads}
    return x, (filters, *kernel, x[3] // group), {**geometry, "group": group}


CONVOLUTIONS = {
    "one pixel": convolution((1, 1, 1, 1), 1, (1, 1)),
    "pointwise, widening": convolution((3, 19, 17, 7), 25, (1, 1)),
    "pointwise, narrowing": convolution((3, 19, 17, 33), 9, (1, 1)),
    "pointwise, strided": convolution((2, 9, 8, 5), 17, (1, 1), (2, 3)),
    "too shallow to share out": convolution((1, 13, 11, 40), 70, (1, 1)),
    "pointwise, wide": convolution((1, 15, 15, 257), 259, (1, 1)),
    "one channel": convolution((5, 20, 20, 1), 6, (5, 5)),
    "small images": convolution((37, 5, 5, 3), 17, (3, 3), pads=(1, 1, 1, 1)),
    "one image": convolution((1, 31, 30, 16), 24, (3, 3), pads=(1, 1, 1, 1)),
    "rows longer than a block": convolution((2, 4, 301, 2), 3, (2, 3)),
    "one long row": convolution((2, 1, 700, 2), 3, (1, 3)),
    "unreached pixels": convolution((2, 12, 12, 3), 5, (2, 3), (3, 2), (1, 2), (0, 1, 3, 0)),
    "groups": convolution((3, 15, 14, 6), 15, (3, 2), (1, 1), pads=(1, 1, 0, 1), group=3),
    "pointwise groups": convolution((2, 5, 4, 6), 8, (1, 1), group=2),
    "depthwise": convolution((3, 99, 9, 59), 59, (3, 3), pads=(1, 1, 1, 1), group=59),
    "depthwise, strided": convolution((2, 9, 10, 9), 9, (5, 3), (2, 2), pads=(2, 1, 0, 1), group=9),
    "depthwise, mostly padding": convolution(
        (2, 2, 3, 3), 3, (3, 3), dilation=(3, 4), pads=(4, 3, 5, 4), group=3
    ),
    "depthwise, multiplied": convolution((2, 6, 7, 5), 10, (3, 3), group=5),
}


@table("x_shape, w_shape, geometry", CONVOLUTIONS)
def test_convolution_gradients(x_shape, w_shape, geometry, threads):
    x, w = normal(*x_shape), normal(*w_shape, seed=1)
    to_input = Conv2DBackpropInputFusion(**geometry)
    dy = normal(*to_input.forward().infer(Operand.of(x), Operand.of(w)).shape, seed=2)
    check(to_input, [dy, w, [x_shape[axis] for axis in (0, 3, 1, 2)]], threads)
    to_filter = Conv2DBackpropFilterFusion(**geometry)
    check(to_filter, [dy, x, [w_shape[axis] for axis in (0, 3, 1, 2)]], threads)


@pytest.mark.parametrize(
    "depth, rows, columns", [(192, 3, 8), (193, 7, 25), (1031, 49, 17), (600, 37, 257), (200, 1, 1)]
)
def test_the_gradient_of_a_dense_layers_weights(depth, rows, columns, threads):
    check(MatMulFusion(transpose_a=True), [normal(depth, rows), normal(depth, columns)], threads)


POOLS = {
    "tiles": ((9, 20, 20, 6), (2, 2), (2, 2), PadMode.VALID),
    "overlapping and padded": ((3, 9, 8, 17), (3, 3), (2, 2), PadMode.SAME),
    "gaps": ((1, 8, 9, 8), (1, 2), (3, 3), PadMode.VALID),
    "global": ((2, 4, 5, 9), (4, 5), (1, 1), PadMode.VALID),
    "larger than the plane": ((2, 2, 3, 1), (5, 7), (1, 1), PadMode.SAME),
}


@pytest.mark.parametrize("kind", [MaxPoolGrad, AvgPoolGrad])
@table("shape, kernel, strides, mode", POOLS)
def test_pool_gradients(kind, shape, kernel, strides, mode, threads):
    op = kind(kernel_size=kernel, strides=strides, pad_mode=mode)
    dy = normal(shape[0], *op.window(shape).output, shape[3], seed=1)
    check(op, [normal(*shape).round(), dy, dy], threads)  # Rounded, so that maxima tie.


NORM_SHAPES = [(2, 1), (7, 3), (3, 3, 8), (2, 4, 2, 17), (2051, 9), (65, 200)]


@pytest.mark.parametrize("shape", NORM_SHAPES, ids=str)
def test_batch_norm(shape, threads):
    x, dy = normal(*shape) * 2 + 1, normal(*shape, seed=1)
    scale, offset, mean = (normal(shape[-1], seed=seed) for seed in (2, 3, 4))
    variance = between_0_and_1(shape[-1])
    for op in TrainingBatchNorm(epsilon=1e-3), ClampedBatchNorm(epsilon=1e-3, ceiling=1.5):
        check(op, [x, scale, offset, mean, variance], threads)
    for op in (
        BatchNormGrad(epsilon=1e-3),
        BatchNormGrad(epsilon=1e-3, is_training=True),
        ClampedBatchNormGrad(epsilon=1e-3, is_training=True, ceiling=1.5),
    ):
        check(op, [dy, x, scale, mean, variance, offset], threads)


def test_a_large_mean_leaves_the_variance_accurate(threads):
    x, ones = normal(5000, 3) + 1000, np.ones(3, np.float32)
    model, fed = node_model(TrainingBatchNorm(), [x, ones, ones, ones, ones], 5, threads)
    np.testing.assert_allclose(model.predict(*fed)[4], x.var(0, np.float64), rtol=1e-4)


@pytest.mark.parametrize("shape", NORM_SHAPES, ids=str)
def test_layer_norm_gradient(shape, threads):
    statistics = between_0_and_1(shape[0]), normal(shape[0], seed=2)
    inputs = [normal(*shape), normal(*shape, seed=1), *statistics, normal(*shape[1:], seed=3)]
    check(LayerNormGrad(begin_norm_axis=1, begin_params_axis=1), inputs, threads)


@pytest.mark.parametrize("kind", sorted(gradients.ActivationGrad.SUPPORTED), ids=lambda k: k.name)
def test_activation_gradients(kind, threads):
    corners = floats([0, -3, 3, 6, 6.5, -20, 20])
    op = gradients.ActivationGrad(activation_type=kind, alpha=0.3)
    inputs = [normal(40007, seed=1), np.concatenate([normal(40000) * 3, corners])]
    check(op, inputs[::-1] if op.dy_position else inputs, threads)


X, DY, P = normal(5, 19), normal(5, 19, seed=1), between_0_and_1(5, 19, seed=2)
LABELS, CLASS_WEIGHTS = ints([0, 18, 3, 3, 7]), between_0_and_1(19)
MASKED = np.where(np.arange(19) == 1, -np.inf, X).astype(np.float32)
FORMULAS = {
    "abs": (gradients.AbsGrad(), [X.round(), DY]),
    "sqrt": (gradients.SqrtGrad(), [P, DY]),
    "rsqrt": (gradients.RsqrtGrad(), [P, DY]),
    "log": (gradients.LogGrad(), [DY, P]),
    "neg": (gradients.NegGrad(), [DY]),
    "power": (gradients.PowerGrad(power=2.5, scale=2, shift=1), [DY, P]),
    "power 0": (gradients.PowerGrad(scale=1), [DY, X.round()]),
    "bias": (gradients.BiasAddGrad(), [normal(3, 700, 37)]),
    "bias of one row": (gradients.BiasAddGrad(), [normal(9)]),
    "add": (gradients.AddGrad(), [DY, X, P[0]]),
    "sub": (gradients.SubGrad(), [DY, X[:, :1], P]),
    "mul": (gradients.MulGrad(), [DY, X[:, :1], P[0]]),
    "div": (gradients.DivGrad(), [DY, X, floats(0.7)]),
    "maximum": (gradients.MaximumGrad(), [X.round(), P[0].round(), DY]),
    "minimum": (gradients.MinimumGrad(), [floats(0), X.round(), DY]),
    "idle dropout": (Dropout(), [X]),
    "dropout": (DropoutGrad(keep_prob=0.8), [DY, P.round()]),
    "slice": (StridedSliceGrad(), [DY, [11, 20], [9, 1], [0, 20], [-2, 1]]),
    "enlarged": (ResizeGrad(align_corners=True), [normal(3, 40, 29, 9), [13, 17]]),
    "stretched": (ResizeGrad(method=ResizeMethod.NEAREST), [normal(1, 3, 8, 8), [7, 2]]),
    "segments": (UnsortedSegmentSum(), [X, ints([2, -1, 2, 4, 0]), [4]]),
    "many segments": (UnsortedSegmentSum(), [normal(900, 67), np.arange(900) % 301, [300]]),
    "snapshot": (optimizers.Snapshot(), [X]),
    "sparse": (losses.SparseSoftmaxCrossEntropyWithLogits(), [MASKED, LABELS]),
    "sparse gradient": (
        losses.SparseSoftmaxCrossEntropyWithLogits(is_grad=True),
        [MASKED, LABELS.astype(np.int64)],
    ),
    "distribution": (losses.SoftmaxCrossEntropyWithLogits(), [MASKED, P * np.isfinite(MASKED)]),
    "sigmoid": (losses.SigmoidCrossEntropyWithLogits(), [X * 9, P]),
    "sigmoid gradient": (losses.SigmoidCrossEntropyWithLogitsGrad(), [X * 9, P, DY]),
    "smooth L1": (losses.SmoothL1Loss(beta=0.7), [X, P]),
    "smooth L1 gradient": (losses.SmoothL1LossGrad(beta=0.7), [X, P, DY]),
}


@table("op, inputs", FORMULAS)
def test_formulas(op, inputs, threads):
    check(op, inputs, threads)


@pytest.mark.parametrize("reduction", Reduction, ids=lambda reduction: reduction.name)
def test_reduced_losses(reduction, threads):
    dy = DY if reduction == Reduction.NONE else floats([[0.6]])
    for weight in [], [P]:
        target = between_0_and_1(5, 19, seed=3)
        check(losses.BinaryCrossEntropy(reduction=reduction), [P, target, *weight], threads)
        check(losses.BinaryCrossEntropyGrad(reduction=reduction), [P, target, dy, *weight], threads)
    check(losses.NLLLoss(reduction=reduction), [X, LABELS, CLASS_WEIGHTS], threads)
    inputs = [X, dy[:, 0].copy(), LABELS, CLASS_WEIGHTS, floats(2.5)]
    check(losses.NLLLossGrad(reduction=reduction), inputs, threads)


# The inputs in order: "w" and "g" have the weight's size, and "+" is like them but positive.
UPDATES = {
    "plain SGD": (optimizers.SGD(weight_decay=0.1), ["w", "g", 0.1, "w", 0, 1]),
    "dampened SGD": (optimizers.SGD(dampening=0.3), ["w", "g", 0.1, "w", 0.9, 1]),
    "Nesterov SGD": (optimizers.SGD(nesterov=True), ["w", "g", 0.1, "w", 0.9, 0]),
    "momentum": (optimizers.ApplyMomentum(), ["w", "w", 0.1, "g", 0.9]),
    "no momentum": (optimizers.ApplyMomentum(), ["w", "w", 0.1, "g", 0]),
    "Nesterov": (optimizers.ApplyMomentum(use_nesterov=True), ["w", "w", 0.1, "g", 0.9]),
    "Adam": (optimizers.Adam(), ["w", "w", "+", 0.8, 0.9, 0.1, 0.9, 0.99, 0.01, "g"]),
    "Nesterov Adam": (
        optimizers.Adam(use_nesterov=True),
        ["w", "w", "+", 0.8, 0.9, 0.1, 0.9, 0.99, 0.01, "g"],
    ),
    "AdamW": (optimizers.AdamWeightDecay(), ["w", "w", "+", 0.1, 0.9, 0.99, 0.01, 0.2, "g"]),
    "assign": (optimizers.Assign(), ["w", "g"]),
    "add": (optimizers.AssignAdd(), ["w", "g"]),
    "average": (optimizers.MovingAverage(), ["w", "g", 0.1]),
}


@pytest.mark.parametrize("size", [1, 9, 40001])
@table("op, roles", UPDATES)
def test_updates(op, roles, size, threads):
    def operand(seed, role):
        if not isinstance(role, str):
            return floats([role])
        values = normal(size, seed=seed)
        return {"w": values, "g": values[None], "+": abs(values)}[role]

    inputs = [operand(seed, role) for seed, role in enumerate(roles)]
    wanted = [widened(given) for given in inputs]
    model, fed = node_model(op, inputs, 1, threads)
    for _ in range(2):
        model.predict(*fed)
        op.reference(*wanted)
        for result, expected in zip(inputs, wanted, strict=True):
            assert_close(result, expected)


def test_a_counter_counts(threads):
    counter = ints([2**24])
    model, fed = node_model(optimizers.AssignAdd(), [counter, ints(1)], 1, threads)
    model.predict(*fed)
    assert counter.tolist() == [2**24 + 1]


def test_adam_refuses_spent_powers_and_changes_nothing(threads):
    state = [normal(40001), normal(40001, seed=1), between_0_and_1(40001)]
    before, scalars = copies(state), map(floats, (1, 0.9, 0.1, 0.9, 0.99, 0.01))
    model, fed = node_model(optimizers.Adam(), [*state, *scalars, normal(40001)], 1, threads)
    with pytest.raises(RunError, match="must be below 1"):
        model.predict(*fed)
    np.testing.assert_array_equal(state, before)


@pytest.mark.parametrize("keep_prob", [0, 0.3, 1])
def test_dropout_draws_independent_masks(keep_prob, threads):
    x = normal(100003)
    op, key = TrainingDropout(keep_prob=keep_prob), floats([7, 0])
    model, _ = node_model(op, [x, key], 2, threads)
    (y, mask), (_, later) = model.predict(x, key), model.predict(x, [7, 1])
    np.testing.assert_array_equal(mask, op.reference(x, key)[1])
    beside = op.replace(stream=1).reference(x, key)[1]
    assert set(np.unique(mask)) <= {0, 1}
    assert_close(y, x * mask / (keep_prob or 1))
    # The margin is more than six standard deviations.
    assert mask.mean() == pytest.approx(keep_prob, abs=0.01)
    for other in later, beside, *(np.roll(mask, shift) for shift in (1, 8, 4096)):
        assert (mask * other).mean() == pytest.approx(keep_prob**2, abs=0.01)


@pytest.mark.parametrize("kind", [ActivationType.RELU, ActivationType.RELU6])
@pytest.mark.parametrize("is_returned", [False, True])
def test_a_clamp_joins_its_batch_norm_unless_the_value_between_is_wanted(
    kind, is_returned, threads
):
    arrays = normal(50, 11), normal(50, 11, seed=1), normal(11) * 5, normal(11, seed=1)
    graph = Graph()
    x, dy, scale, offset = (graph.input(f"in{i}", array.shape) for i, array in enumerate(arrays))
    norm = graph.add_node(TrainingBatchNorm(epsilon=0.1), [x, scale, offset, scale, scale], 5)
    between, _, _, mean, variance = norm.outputs
    y = graph.add(Activation(activation_type=kind), between)
    saved = y if kind == ActivationType.RELU else between
    passed = graph.add(gradients.ActivationGrad(activation_type=kind), dy, saved)
    backward = BatchNormGrad(epsilon=0.1, is_training=True)
    slopes = graph.add_node(backward, [passed, x, scale, mean, variance], 3).outputs
    graph.outputs = [y, *slopes, *[between] * is_returned]

    executor = CpuExecutor(Program(graph), threads)
    found = engines.run(executor, arrays)
    assert not executor.python_nodes
    planned = {type(fragment.node.op) for fragment in executor.plan.fragments}
    assert ClampedBatchNormGrad in planned
    assert (ClampedBatchNorm in planned) != is_returned
    known = dict(zip(graph.inputs, map(widened, arrays), strict=True))
    for node in graph.nodes:
        results = node.op.reference(*map(known.get, node.inputs))
        known.update(zip(node.outputs, results if node.outputs[1:] else [results], strict=True))
    for result, value in zip(found, graph.outputs, strict=True):
        assert_close(result, known[value])


@pytest.mark.parametrize("layout", native_cases.LAYOUTS)
def test_inputs_may_lie_in_any_strides(layout, engine):
    x, dy, w, channels = (
        native_cases.Placed(normal(*shape), layout)
        for shape in [(2, 17, 16, 9), (2, 16, 15, 9), (9, 2, 2, 9), (9,)]
    )
    window, variance = {"kernel_size": (2, 2)}, native_cases.constant(between_0_and_1(9))
    x_shape, w_shape = (native_cases.constant(ints(s)) for s in ([2, 9, 17, 16], [9, 9, 2, 2]))
    native_cases.check(engine, "Conv2DBackpropInputFusion", dy, w, x_shape, **window)
    native_cases.check(engine, "Conv2DBackpropFilterFusion", dy, x, w_shape, **window)
    native_cases.check(engine, "MaxPoolGrad", x, dy, dy, **window)
    native_cases.check(engine, "BatchNormGrad", x, x, channels, channels, variance, outputs=3)
    native_cases.check(engine, "ActivationGrad", x, x, activation_type=ActivationType.GELU)
    native_cases.check(engine, "BiasAddGrad", dy)


def trainer_and_batch(network, threads, optimizer="momentum"):
    trainer = Trainer(make_trainable(network(), optimizer=optimizer), threads)
    return trainer, networks.batch_for(trainer)


@pytest.mark.parametrize("network", [networks.mlp, networks.cnn, networks.encoder])
def test_whole_steps_are_native_and_match_the_reference(network, threads, monkeypatch):
    watched, batch = trainer_and_batch(network, threads)
    assert engines.numpy_nodes(watched, lambda: watched.step(*batch)) == []
    trainer, _ = trainer_and_batch(network, threads)
    monkeypatch.setenv("OHAI_ISA", "reference")
    reference, _ = trainer_and_batch(network, 1)
    for _ in range(3):
        assert trainer.step(*batch) == pytest.approx(reference.step(*batch), rel=1e-5)
    networks.assert_same_weights(trainer, networks.weights_of(reference), rtol=1e-4)


@pytest.mark.parametrize("label", [-1, networks.CLASSES])
def test_a_bad_label_changes_no_weight(label, threads):
    trainer, (x, labels) = trainer_and_batch(networks.cnn, threads, "adam")
    before = networks.weights_of(trainer)
    labels[-1] = label
    with pytest.raises(RunError, match=f"label {label} of sample 3 is outside 0 to 2"):
        trainer.step(x, labels)
    networks.assert_same_weights(trainer, before)


# Steps, batch, input width and hidden width.
RECURRENT_SIZES = [(1, 1, 1, 1), (3, 2, 5, 7), (21, 11, 17, 33)]


def layer_and_gradient(op, arrays, outputs, gradient, arriving, threads):
    """`gradient(inputs, results, slopes)` gives the operator and the inputs of the second node."""
    graph = Graph()
    values = [graph.input(f"in{at}", x.shape, x.dtype) for at, x in enumerate(arrays + arriving)]
    layer = graph.add_node(op, values[: len(arrays)], outputs)
    backward, inputs, count = gradient(layer.inputs, layer.outputs, values[len(arrays) :])
    graph.outputs = [
        *layer.outputs[: len(arriving)],
        *graph.add_node(backward, inputs, count).outputs,
    ]
    results = native_model(graph, threads).predict(*arrays, *arriving)
    for result, wanted in zip(results, engines.reference(graph, arrays + arriving), strict=True):
        assert_close(result, wanted)


@pytest.mark.parametrize(("count", "biases"), [(1, 2), (2, 0), (2, 1), (2, 2)])
def test_lstm_gradient(count, biases, threads):
    def gradient(inputs, results, slopes):
        return LSTMGrad(bidirectional=count == 2), [*inputs, *results[:3], *slopes, results[3]], 4

    for steps, batch, width, size in RECURRENT_SIZES:
        h, c, dh, dc = (normal(count, batch, size, seed=seed) for seed in range(4))
        flat = normal(count * 4 * size * (width + size + biases), 1, 1) / size**0.5
        arrays, dy = [normal(steps, batch, width), h, c, flat], normal(steps, batch, count * size)
        op = RecordingLSTM(bidirectional=count == 2)
        layer_and_gradient(op, arrays, 5, gradient, [dy, dh, dc], threads)


@pytest.mark.parametrize("resets_after", [0, 1])
@pytest.mark.parametrize(("count", "has_lengths"), [(1, False), (2, True)])
def test_gru_gradient(count, has_lengths, resets_after, threads):
    op = RecordingGRU(bidirectional=count == 2, linear_before_reset=resets_after)

    def gradient(inputs, results, slopes):
        return GRUGrad.of(op), [*inputs[:5], *slopes, results[2], *inputs[5:]], 5

    for steps, batch, width, size in RECURRENT_SIZES:
        shapes = (3 * size, width), (3 * size, size), (6 * size,)
        weights = [normal(count, *shape) / size**0.5 for shape in shapes]
        h, dh = (normal(count, batch, size, seed=seed) for seed in range(2))
        lengths = [ints(steps - np.arange(batch) * 3 % (steps + 1))] * has_lengths
        arrays = [normal(steps, batch, width), *weights, h, *lengths]
        layer_and_gradient(op, arrays, 3, gradient, [normal(steps, *h.shape), dh], threads)
