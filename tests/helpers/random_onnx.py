"""Random ONNX graphs of the operators whose conversion depends on sizes."""

import numpy as np
import onnx
from helpers.onnx_sources import reference

FAR = 2**63 - 1
LAYERS = []


class Net:
    """A chain of layers. `x` names its result so far, which has `shape` on the first sample."""

    def __init__(self, rng, shape):
        self.rng, self.input_shape = rng, shape
        self.x, self.shape = "x", shape
        self.nodes, self.weights = [], []

    @property
    def rank(self):
        return len(self.shape)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def numbers(self, low, high, count):
        return self.rng.integers(low, high + 1, count).tolist()

    def axis(self):
        return int(self.rng.integers(-self.rank, self.rank))

    def weight(self, *shape):
        return (self.rng.standard_normal(shape) / 2).astype(np.float32)

    def add(self, op_type, *inputs, outputs=1, **attributes):
        """Inputs that are not names become initializers. Gives the last output's name."""
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        results = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(onnx.helper.make_node(op_type, names, results, **attributes))
        return results[-1]

    def _constant(self, data):
        self.weights.append(onnx.numpy_helper.from_array(np.asarray(data), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def length(self, axis):
        return self.add("Gather", self.add("Shape", self.x), [axis])

    def model(self, output):
        describe = onnx.helper.make_tensor_value_info
        graph = onnx.helper.make_graph(
            self.nodes,
            "random",
            [describe("x", onnx.TensorProto.FLOAT, self.input_shape)],
            [describe(output, onnx.TensorProto.FLOAT, None)],
            self.weights,
        )
        opsets = [onnx.helper.make_opsetid("", 19)]
        return onnx.helper.make_model(graph, ir_version=9, opset_imports=opsets)


def layer(*ranks):
    def register(function):
        LAYERS.append((ranks or range(1, 6), function))
        return function

    return register


def window(net, may_be_same=True):
    """Strides never pass the kernel, where ONNX Runtime's SAME padding turns negative."""
    count = net.rank - 2
    kernel = net.numbers(2, 3, count)
    attributes = {"kernel_shape": kernel, "strides": net.numbers(1, 2, count)}
    if may_be_same and net.pick(True, False):
        return attributes | {"auto_pad": net.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    return attributes | {"pads": net.numbers(0, 1, 2 * count)}


@layer(3, 4, 5)
def convolution(net):
    attributes, channels = window(net), net.pick(1, 3, 4)
    w = net.weight(channels, net.shape[1], *attributes["kernel_shape"])
    return net.add("Conv", net.x, w, net.weight(channels), **attributes)


@layer(3, 4, 5)
def transposed_convolution(net):
    attributes = window(net)
    w = net.weight(net.shape[1], net.pick(1, 2), *attributes["kernel_shape"])
    return net.add("ConvTranspose", net.x, w, **attributes)


@layer(3, 4, 5)
def pool(net):
    rounds_up, op_type = net.pick(0, 1), net.pick("MaxPool", "AveragePool")
    attributes = window(net, not rounds_up) | {"ceil_mode": rounds_up}
    if op_type == "AveragePool":
        attributes["count_include_pad"] = net.pick(0, 1)
    return net.add(op_type, net.x, **attributes)


@layer(3, 4)
def whole_plane(net):
    return net.add(net.pick("GlobalAveragePool", "GlobalMaxPool"), net.x)


@layer(3, 4)
def resize(net):
    """Only dyadic scales pick pixels, so that no rounding error decides between two."""
    mode = net.pick("nearest", "linear", *["cubic"] * (net.rank == 4))
    transform = net.pick("asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners")
    if mode == "nearest" or net.pick(True, False):
        transform = "asymmetric" if (mode, transform) == ("nearest", "align_corners") else transform
        factors = (0.5, 1, 2) if mode == "nearest" else (0.5, 1, 1.5, 2, 3)
        target = [np.float32([1, 1, *(net.pick(*factors) for _ in net.shape[2:])])]
    else:
        lead = net.pick(list(net.shape[:2]), net.add("Shape", net.x, end=2))
        target = ["", net.add("Concat", lead, net.numbers(2, 9, net.rank - 2), axis=0)]
    return net.add(
        "Resize", net.x, "", *target, mode=mode, coordinate_transformation_mode=transform
    )


@layer()
def pad(net):
    mode = net.pick("constant", "edge", "reflect", "wrap")
    widths = net.numbers(-1 if mode == "constant" else 0, 2, 2)
    return net.add("Pad", net.x, widths, "", [net.axis()], mode=mode)


@layer()
def cut(net):
    step = net.pick(1, 1, 2, -1, -2)
    start, end = net.pick(0, 1, -4, -FAR), net.pick(3, 6, -1, -2, FAR)
    start, end = (start, end) if step > 0 else (end, start)
    return net.add("Slice", net.x, [start], [end], [net.axis()], [step])


@layer()
def gather(net):
    return net.add("Gather", net.x, net.pick(-1, [0, -1], [[-2], [1]]), axis=net.axis())


@layer(2, 3, 4)
def gather_by_coordinates(net):
    return net.add("GatherND", net.x, net.pick([[-1], [0]], [[0, -1], [-1, 1]]))


@layer()
def gather_elements(net):
    return net.add("GatherElements", net.x, np.full((1,) * net.rank, -1), axis=net.axis())


@layer()
def scatter(net):
    corner = (1,) * net.rank
    if net.pick(True, False):
        return net.add("ScatterND", net.x, [[-1] * net.rank], net.weight(1))
    return net.add(
        "ScatterElements", net.x, np.full(corner, -1), net.weight(*corner), axis=net.axis()
    )


@layer(2, 3, 4, 5)
def transpose(net):
    return net.add("Transpose", net.x, perm=net.rng.permutation(net.rank).tolist())


@layer(2, 3, 4, 5)
def reshape(net):
    last = net.shape[-1]
    target = net.pick([-1, last], [0, -1], [0, 0, -1], [net.shape[0], -1, last], [0, 2, -1, last])
    return net.add("Reshape", net.x, target)


@layer(2, 3, 4)
def reshape_by_shape(net):
    parts = [net.length(axis) for axis in net.rng.permutation(net.rank)[1:].tolist()]
    parts.insert(net.rng.integers(net.rank), [-1])
    return net.add("Reshape", net.x, net.add("Concat", *parts, axis=0))


@layer(2, 3, 4, 5)
def flatten(net):
    return net.add("Flatten", net.x, axis=net.axis())


@layer(1, 2, 3)
def unsqueeze(net):
    return net.add("Unsqueeze", net.x, [net.axis()])


@layer(3, 4, 5)
def squeeze(net):
    return net.add("Squeeze", net.x, [net.axis()])


@layer()
def split(net):
    return net.add("Split", net.x, outputs=2, axis=net.axis(), num_outputs=2)


@layer()
def repeat(net):
    if net.pick(True, False):
        return net.add("Tile", net.x, net.numbers(1, 2, net.rank))
    return net.add("Expand", net.x, [3 if n == 1 else net.pick(1, n) for n in net.shape])


@layer()
def join(net):
    return net.add("Concat", net.x, net.add("Tanh", net.x), axis=net.axis())


@layer(2, 3, 4, 5)
def reduction(net):
    op_type = net.pick("ReduceMean", "ReduceMax", "ReduceSum", "ReduceL2", "ReduceLogSumExp")
    return net.add(op_type, net.x, [net.axis()], keepdims=net.pick(0, 1))


@layer()
def along_an_axis(net):
    if net.pick(True, False):
        return net.add("CumSum", net.x, net.axis(), reverse=net.pick(0, 1))
    return net.add(net.pick("Softmax", "LogSoftmax"), net.x, axis=net.axis())


@layer()
def by_a_size(net):
    length = net.length(net.axis())
    if net.pick(True, False):
        length = net.add("Range", 0, net.add("Squeeze", net.length(-1)), 1)
    return net.add("Mul", net.x, net.add("Cast", length, to=onnx.TensorProto.FLOAT))


@layer()
def masked(net):
    peak = net.add("ReduceMax", net.x, [net.axis()])
    return net.add("Where", net.add("Less", net.weight(net.shape[-1]), np.float32(0)), net.x, peak)


@layer(2, 3, 4)
def triangle(net):
    return net.add("Trilu", net.x, net.pick(-1, 0, 1), upper=net.pick(0, 1))


@layer(2, 3, 4)
def product(net):
    if net.pick(True, False):
        return net.add("MatMul", net.x, net.weight(net.shape[-1], 4))
    equation = net.pick("...ik,...jk->...ij", "...ij,...ij->...i", "...ij,...kl->...il")
    return net.add("Einsum", net.x, net.add("Tanh", net.x), equation=equation)


@layer(3, 4)
def batch_norm(net):
    parameters = [np.abs(net.weight(net.shape[1])) + 1 for _ in range(4)]
    return net.add("Relu", net.add("BatchNormalization", net.x, *parameters))


@layer(4)
def blocks(net):
    return net.add(net.pick("DepthToSpace", "SpaceToDepth"), net.x, blocksize=2)


@layer(3)
def recurrent(net):
    op_type, gates = net.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction, count = net.pick(("forward", 1), ("reverse", 1), ("bidirectional", 2))
    extra = {"linear_before_reset": net.pick(0, 1)} if op_type == "GRU" else {}
    weights = (net.weight(count, 3 * gates, width) for width in (net.shape[2], 3))
    return net.add(
        op_type,
        net.x,
        *weights,
        outputs=net.pick(1, 2),
        hidden_size=3,
        direction=direction,
        **extra,
    )


def has_empty_tensor(model, shape):
    sized = onnx.ModelProto()
    sized.CopyFrom(model)
    for size, number in zip(sized.graph.input[0].type.tensor_type.shape.dim, shape, strict=True):
        size.dim_value = number
    infos = onnx.shape_inference.infer_shapes(sized, data_prop=True).graph.value_info
    sizes = (size for info in infos for size in info.type.tensor_type.shape.dim)
    return any(size.HasField("dim_value") and size.dim_value <= 0 for size in sizes)


def run(model, x):
    """ONNX Runtime's result, or None if it refuses. Empty tensors can crash it, so it gets none."""
    if has_empty_tensor(model, x.shape):
        return None
    try:
        (y,) = reference(model).run(None, {"x": x})
    except Exception:  # Its errors share no narrower base.
        return None
    return y if y.size else None


def random_net(rng, depth, layers=LAYERS):
    """A model, and an input of its declared shape."""
    shape = (int(rng.integers(1, 3)), *rng.integers(1, 9, rng.integers(2, 4)).tolist())
    net, x = Net(rng, shape), rng.standard_normal(shape).astype(np.float32)
    while depth:
        sizes = len(net.nodes), len(net.weights)
        name = net.pick(*(build for ranks, build in layers if net.rank in ranks))(net)
        y = run(net.model(name), x)
        if y is not None and 1 <= y.ndim <= 5 and y.size < 5000:
            net.x, net.shape, depth = name, y.shape, depth - 1
        else:
            del net.nodes[sizes[0] :], net.weights[sizes[1] :]
    return net.model(net.x), x
