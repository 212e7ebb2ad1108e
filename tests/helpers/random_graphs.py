"""Seeded random graphs that take several input shapes.

A graph grows by proposals, each of a node or a pattern. One is kept if the references accept it
at two sets of input shapes, and its values stay small enough for rounding not to matter.
"""

import math
import random

import numpy as np
from helpers import patterns

from ohai.errors import Error
from ohai.graph import Format, Value
from ohai.graph.evaluation import evaluate
from ohai.ops.attributes import ActivationType, PaddingMode, PadMode, ReduceMode, ResizeMethod

_LARGEST_VALUE = 30
_MOST_ELEMENTS = 60_000
_ACTIVATIONS = ["RELU", "RELU6", "SIGMOID", "TANH", "HSWISH", "GELU", "SWISH", "SOFTSIGN"]
_PROPOSALS = []


class Rejected(Exception):
    pass


class RandomGraph(patterns.Sketch):
    def __init__(self, seed):
        super().__init__()
        self.random = random.Random(seed)
        self._numbers = np.random.default_rng(seed)
        self._channels = self.pick(1, 2, 3, 4, 8, 9, 16, 20)
        self._rank = self.pick(2, 3, 4, 4, 4, 5)
        self.samples = [self.draw_inputs(least=2), self.draw_inputs(least=1)]
        self.pool = [self.input((-1,) * x.ndim) for x in self.samples[0]]
        self._known = [dict(zip(self.pool, arrays, strict=True)) for arrays in self.samples]
        for _ in range(self.pick(4, 8, 12, 24)):
            self._grow()
        self._choose_outputs()

    def draw_inputs(self, least, channels=None):
        sizes = [self.random.randint(least, most) for most in (3, 9, 12, 2)[: self._rank - 1]]
        shape = (*sizes, channels or self._channels)
        return [self.normal(*shape), self.normal(*shape), self.normal(*shape[1:])]

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def normal(self, *shape, scale=1):
        return np.asarray(self._numbers.standard_normal(shape) * scale, np.float32)

    def weights(self, *shape, scale=1):
        return Value(data=self.normal(*shape, scale=scale), is_variable=self.chance(0.1))

    def shape(self, value):
        return self._known[0][value].shape

    def axis(self, value):
        rank = len(self.shape(value))
        if not rank:
            raise Rejected
        return self.random.randrange(-rank, rank)

    def like(self, value):
        """Some value of the same shape."""
        return self.pick(*(v for v in self.pool if self.shape(v) == self.shape(value)))

    def fused(self):
        return ActivationType[self.pick(*_ACTIVATIONS) if self.chance(0.2) else "NO_ACTIVATION"]

    def __call__(self, *arguments, **attributes):
        result = super().__call__(*arguments, **attributes)
        node = self.graph.producer(result[0] if isinstance(result, list) else result)
        for known in self._known:
            arrays = evaluate(node, [known.get(value, value.data) for value in node.inputs])
            if any(x.size > _MOST_ELEMENTS or not np.isfinite(x).all() for x in arrays):
                raise Rejected
            known.update(zip(node.outputs, arrays, strict=True))
        return result

    def _grow(self):
        x = self.pool[-1] if self.chance(0.6) else self.pick(*self.pool)
        twin = self.like(x) if self.chance(0.25) else None
        choices, numbers = self.random.getstate(), self._numbers.bit_generator.state
        self._propose(x)
        if twin is not None:  # The same again, as a network repeats its layers.
            if self.chance():
                self._numbers.bit_generator.state = numbers
            self.random.setstate(choices)
            self._propose(twin)

    def _propose(self, x):
        before = set(self.graph.nodes)
        try:
            results = self.pick(*_PROPOSALS)(self, x)
            results = results if isinstance(results, list) else [results]
            peaks = (np.abs(known[v]).max(initial=0) for known in self._known for v in results)
            if max(peaks) > _LARGEST_VALUE:
                raise Rejected
        except (Error, Rejected):
            for node in set(self.graph.nodes) - before:
                self.graph.remove(node)
        else:
            self.pool += results

    def _choose_outputs(self):
        ends = [v for v in self.pool[3:] if not self.graph.users(v) and self.chance(0.9)]
        computed = [value for node in self.graph.nodes for value in node.outputs]
        others = [*self.pool, *computed, *ends, self.weights(3)]
        extras = self.random.choices(others, k=self.pick(0, 0, 1, 3))
        self.graph.outputs = [self.pool[-1], *ends, *extras]
        self.random.shuffle(self.graph.outputs)
        self.graph.prune()


def proposal(weight):
    def register(function):
        _PROPOSALS.extend([function] * weight)
        return function

    return register


def _last(g, x):
    return (1, *g.shape(x))[-1]


@proposal(3)
def _unary(g, x):
    if g.chance():
        return patterns.activation(g, x, g.pick(*_ACTIVATIONS))
    if g.chance(0.2):
        return g("Clip", x, np.full((1,) * g.pick(0, 1, 5), -0.5, "f"), 1.0)
    if g.chance(0.2):
        return g("LeakyRelu", x, negative_slope=0.25)
    return g(g.pick("Abs", "Neg", "Square", "Erf", "Sin", "Dropout", "OnesLike"), x)


@proposal(6)
def _binary(g, x):
    shape = [size if g.chance(0.3) else 1 for size in (2, *g.shape(x))[g.pick(0, 1, 1, 1, 2) :]]
    other = g.pick(g.like(x), g.like(x), g.pick(*g.pool), g.weights(*shape), g.weights(_last(g, x)))
    inputs = (x, other) if g.chance() else (other, x)
    if g.chance(0.2):
        return g(g.pick("Maximum", "Minimum", "AddN", "BiasAdd", "SquaredDifference"), *inputs)
    kind = g.pick("AddFusion", "AddFusion", "MulFusion", "SubFusion")
    return g(kind, *inputs, activation_type=g.fused())


@proposal(1)
def _choice(g, x):
    """The condition reads an input, so rounding cannot flip it."""
    condition = g("Greater", g.pick(*g.graph.inputs), 0.0)
    if g.chance(0.3):
        return g("MulFusion", x, g("Cast", condition, [43]))
    if g.chance(0.3):
        return g("MaskedFill", x, condition, 2.0)
    return g("Where", condition, x, g.pick(g.like(x), 1.0))


@proposal(5)
def _transpose(g, x):
    rank = len(g.shape(x))
    order = g.random.sample(range(rank), rank)
    if g.chance():
        order = [axis for axis in order if axis != rank - 1] + [rank - 1][:rank]
    y = g("Transpose", x, order)
    if g.chance(0.3):
        other = g("Transpose", g.like(x), order)
        y = g("Concat", y, other, axis=g.axis(y)) if g.chance() else g("MulFusion", y, other)
    return g("Transpose", y, np.argsort(order).tolist()) if g.chance(0.2) else y


@proposal(3)
def _reshape(g, x):
    kept = g.random.randint(0, len(g.shape(x)))
    match g.pick("reshape", "reshape", "expand", "squeeze", "halve", "other"):
        case "reshape":
            return g("Reshape", x, [0] * kept + [-1])
        case "expand":
            return g("ExpandDims", x, [kept])
        case "squeeze":
            return g(g.pick("Squeeze", "Unsqueeze"), x, *[[]][: g.pick(0, 1)])
        case "halve":
            return g("Reshape", x, [0] * (len(g.shape(x)) - 1) + [g.pick(2, 4), -1])
    return g("Reshape", x, g("Shape", g.pick(*g.pool)))


@proposal(2)
def _shape_chain(g, x):
    shape = g("Shape", x)
    if g.chance():
        size = g("Gather", shape, -1, 0)
        positions = g("Cast", g("Range", 0, size, 1), [43])
        return g("AddFusion", x, g("Sin", positions))
    if g.chance():
        return g("BroadcastTo", g.pick(*g.pool, g.weights(_last(g, x))), shape)
    return g("Fill", g("ReduceFusion", x, mode=ReduceMode.ReduceMax), shape)


@proposal(4)
def _slice(g, x):
    axis = g.axis(x)
    match g.pick("strided", "strided", "split", "gather", "flip"):
        case "strided":
            begin, end, step = g.pick((1, 99, 1), (0, -1, 1), (0, 99, 2), (-1, -99, -2), (0, 1, 1))
            return g("StridedSlice", x, [begin], [end], [axis], [step])
        case "split":
            return g("Split", x, axis=axis, outputs=g.pick(2, 3))
        case "gather":
            return g("Gather", x, g.pick(0, [-1], [1, 0, 1], [[0, 7], [-1, 2]]), axis)
    return g("ReverseV2", x, axis=(axis,))


@proposal(4)
def _join(g, x):
    parts = [x, *(g.like(x) for _ in range(g.pick(0, 1, 1, 2)))]
    parts = [_unary(g, part) if g.chance() else part for part in parts]
    g.random.shuffle(parts)
    return g(g.pick("Concat", "Concat", "Stack"), *parts, axis=g.axis(x))


@proposal(2)
def _expand(g, x):
    rank = len(g.shape(x))
    if g.chance(0.3):
        return g("TileFusion", x, [g.pick(1, 1, 2) for _ in range(rank)])
    widths = [[g.pick(0, 0, 1, 2), g.pick(0, 0, 1)] for _ in range(rank)]
    return g("PadFusion", x, widths, padding_mode=PaddingMode(g.pick(0, 1, 2)))


def _epilogue(g, y, x):
    channels = _last(g, y)
    if g.chance(0.3):
        statistics = [g.normal(channels) for _ in range(3)]
        y = g("FusedBatchNorm", y, *statistics, 1 + g.normal(channels) ** 2)
    if g.chance(0.4):
        residual = x if g.shape(x) == g.shape(y) else g.weights(channels)
        y = g("AddFusion", y, _unary(g, residual) if g.chance() else residual)
    return _unary(g, y) if g.chance(0.4) else y


@proposal(6)
def _convolution(g, x):
    channels, source = _last(g, x), x
    groups = g.pick(1, 1, 1, channels or 1, math.gcd(channels, 2), math.gcd(channels, 4))
    each = g.pick(channels // groups, channels // groups, 1, 2, 5)
    kernel = g.pick((1, 1), (3, 3), (3, 3), (2, 3), (5, 5))
    attributes = {
        "group": groups,
        "stride": g.pick((1, 1), (1, 1), (1, 1), (2, 2), (1, 3)),
        "dilation": g.pick((1, 1), (1, 1), (1, 1), (2, 1)),
        "pad_mode": g.pick(PadMode.SAME, PadMode.SAME, PadMode.PAD),
        "pad_list": (1, 1, 0, 2),
        "activation_type": g.fused(),
    }
    if channels * each > 4000:
        raise Rejected
    if g.chance(0.2):
        x = g("PadFusion", x, [[0, 0], [1, 2], [2, 1], [0, 0]])
    kind, shape = "Conv2DFusion", (groups * each, *kernel, channels // groups)
    if g.chance(0.25):
        kind, shape = "Conv2dTransposeFusion", (channels, *kernel, each)
    w = g.weights(*shape, scale=(1 + math.prod(kernel) * channels / groups) ** -0.5)
    bias = [g.weights(groups * each)][: g.pick(0, 1)]
    return _epilogue(g, g(kind, x, w, *bias, **attributes), source)


@proposal(4)
def _product(g, x):
    depth = _last(g, x)
    columns, scale = g.pick(depth, depth, 1, 7, 24), (1 + depth) ** -0.5
    if depth > 200:
        raise Rejected
    if g.chance(0.3):
        side = g.pick("transpose_a", "transpose_b")
        y = g("MatMulFusion", x, g("MulFusion", g.like(x), scale), **{side: True})
    elif g.chance(0.3):
        y = g("FullConnection", x, g.weights(columns, depth, scale=scale), g.weights(columns))
    else:
        y = g("MatMulFusion", x, g.weights(depth, columns, scale=scale), activation_type=g.fused())
    return _epilogue(g, y, x)


@proposal(1)
def _image(g, x):
    if g.chance(0.3):
        return g("Resize", x, [5, 6], method=ResizeMethod(g.pick(0, 1, 2)))
    kind = g.pick("MaxPoolFusion", "AvgPoolFusion")
    window = {"kernel_size": (3, 2), "strides": (2, 1), "pad_mode": PadMode.SAME}
    return g(kind, x, **window, global_=g.chance(0.3), activation_type=g.fused())


@proposal(3)
def _rows(g, x):
    axis = g.axis(x)
    match g.pick("softmax", "reduce", "reduce", "layer", "instance", "python"):
        case "softmax":
            return g(g.pick("Softmax", "LogSoftmax"), x, axis=(axis,))
        case "reduce":
            mode = g.pick(ReduceMode.ReduceMean, ReduceMode.ReduceSum, ReduceMode.ReduceL2)
            return g("ReduceFusion", x, [axis, g.axis(x)], mode=mode, keep_dims=g.chance())
        case "layer":
            axes = {"begin_norm_axis": axis, "begin_params_axis": -1}
            return g("LayerNormFusion", x, g.weights(_last(g, x)), **axes, epsilon=0.1, outputs=3)
        case "instance":
            return g("InstanceNorm", x, epsilon=0.1, layout=g.pick(Format.NHWC, Format.NCHW))
    return g("CumSum", x, axis)


@proposal(3)
def _spelled_out(g, x):
    gates = patterns.swish, patterns.hard_swish, patterns.gelu, patterns.tanh_gelu
    y = g.pick(*gates, patterns.rms_norm, patterns.layer_norm, patterns.layer_norm)(g, x)
    for kind in ("MulFusion", "AddFusion"):
        y = g(kind, y, g.weights(_last(g, x))) if g.chance() else y
    return y


@proposal(2)
def _attention(g, x):
    key = g.like(x)
    mask = None
    if g.chance():
        mask = g("Transpose", patterns.mean(g, key), _swapping_last_two(len(g.shape(x))))
    axis = g.pick(-1, -1, len(g.shape(x)) - 1, g.axis(x))
    return patterns.attention(g, x, key, g.like(x), mask, axis, filler=g.pick(None, 0.0))


def _swapping_last_two(rank):
    return [*range(rank - 2), rank - 1, rank - 2]


@proposal(1)
def _data_dependent(g, x):
    """Picks as many slices as the first input has large values in its first row."""
    row = g("StridedSlice", g("Reshape", g.graph.inputs[0], [-1]), [0], [4])
    chosen = g("Reshape", g("NonZero", g("Greater", row, -0.5)), [-1])
    return g("Gather", x, chosen, g.axis(x))
