"""Operators that rearrange or repeat a tensor, or describe its shape."""

from __future__ import annotations

from ohai.converter.algebra import movement, symbols
from ohai.converter.algebra.arithmetic import arg_best
from ohai.converter.algebra.movement import cut, full, gather, size, size_list, sizes
from ohai.converter.algebra.reshaping import element_count, merge, reshape, scalar
from ohai.converter.algebra.tensor import TO_NHWC, Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.errors import UnsupportedError
from ohai.graph import Format, dtypes


@rule("Shape")
def shape_of(node: SourceNode, x: Tensor) -> Tensor:
    axes = range(x.rank)[node.get("start", 0) : node.get("end")]
    if len(axes) == x.rank:
        return sizes(x)
    return gather(sizes(x.stored), [x.place(axis) for axis in axes], 0)


@rule("Size")
def size_of(node: SourceNode, x: Tensor) -> Tensor:
    return element_count(x, size_list(x))


@rule("Reshape")
def reshaped(node: SourceNode, x: Tensor, target: Tensor | None = None) -> Tensor:
    target = node.builder.integers(node["shape"]) if target is None else target
    return reshape(x, target, zero_copies=not node.get("allowzero"))


@rule("Flatten")
def flatten(node: SourceNode, x: Tensor) -> Tensor:
    axis = x.rank if node["axis"] == x.rank else x.axis(node["axis"])
    if axis != 1 or x.rank <= 2:
        return merge(x, axis, x.rank - axis)
    # Axes of 1 can stay where they are stored.
    source = x.stored if x.order[0] == 0 and x.shape[1:].count(1) >= x.rank - 2 else x
    return node.builder.emit("Flatten", source, shape=(x.shape[0], symbols.product(x.shape[1:])))


@rule("Transpose")
def transpose(node: SourceNode, x: Tensor) -> Tensor:
    return x.transpose(node.get("perm", reversed(range(x.rank))))


@rule("Squeeze")
def squeeze(node: SourceNode, x: Tensor, axes: Tensor | None = None) -> Tensor:
    axes = node.parameter("axes", axes)
    if axes is None or axes.is_empty:
        if not symbols.is_static(x.shape):
            return node.builder.emit("Squeeze", x, shape=None)
        return movement.squeeze(x, [axis for axis, n in enumerate(x.shape) if n == 1])
    if axes.data is None:
        shape = symbols.fresh_shape(x.rank - len(axes.entries()))
        return node.builder.emit("Squeeze", x, axes, shape=shape)
    return movement.squeeze(x, axes.entries())


@rule("Unsqueeze")
def unsqueeze(node: SourceNode, x: Tensor, axes: Tensor | None = None) -> Tensor:
    axes = node.builder.integers(node["axes"]) if axes is None else axes
    if axes.data is not None:
        return movement.unsqueeze(x, axes.entries())
    # One axis at a time, lowest first. One that is done is raised out of the way.
    count = len(axes.entries())
    rank = x.rank + count
    pending = reshape(axes, [-1]) % rank
    for _ in range(count):
        lowest = gather(pending, arg_best(pending, 0, "ArgMinFusion"), 0)
        x = node.builder.emit("ExpandDims", x, lowest, shape=symbols.fresh_shape(x.rank + 1))
        pending = pending + pending.equals(lowest).cast(dtypes.INT32) * rank
    return x


@rule("Concat")
def concat(node: SourceNode, *parts: Tensor) -> Tensor:
    return movement.concat(parts, node.get("axis", 1))


@rule("Split")
def split(node: SourceNode, x: Tensor, lengths: Tensor | None = None) -> list[Tensor]:
    axis, count = x.axis(node["axis"]), node.output_count
    lengths = node.parameter("split", lengths)
    node.choice("num_outputs", count)
    if lengths is None:
        piece = (size(x, axis) + (count - 1)) / count
        last = size(x, axis) - piece * (count - 1)
        lengths = movement.vector(node.builder, [*[piece] * (count - 1), last])
    if lengths.data is not None and all(lengths.entries()):  # An empty piece crashes a device.
        return movement.split(x, lengths.entries(), axis)
    pieces, start = [], node.builder.integers(0)
    for index in range(count):
        end = start + gather(lengths, index, 0)
        pieces.append(cut(x, axis, start, end))
        start = end
    return pieces


@rule("Expand")
def expand(node: SourceNode, x: Tensor, target: Tensor) -> Tensor:
    return movement.expand(x, target)


@rule("Tile")
def tile(node: SourceNode, x: Tensor, repeats: Tensor) -> Tensor:
    counts = movement.dimensions(repeats)
    shape = tuple(map(symbols.product, zip(x.shape, counts, strict=True)))
    if shape == x.shape:
        return x
    return node.builder.emit("TileFusion", x, repeats, shape=shape, dims=tuple(range(x.rank)))


@rule("DepthToSpace")
def depth_to_space(node: SourceNode, x: Tensor) -> Tensor:
    block, mode = node["blocksize"], node.choice("mode", "DCR", "CRD")
    if block == 1:
        return x
    batch, channels, *plane = x.shape
    plane = [symbols.product((n, block)) for n in plane]
    shape = (batch, *plane, channels // block**2 if channels >= 0 else symbols.fresh())
    return node.builder.emit(
        "DepthToSpace",
        x.transpose(TO_NHWC),
        shape=shape,
        block_size=block,
        format=Format.NHWC,
        mode=mode,
    ).viewed(TO_NHWC)


@rule("SpaceToDepth")
def space_to_depth(node: SourceNode, x: Tensor) -> Tensor:
    block = node["blocksize"]
    batch, channels, *plane = x.shape
    plane = [n // block if n >= 0 else symbols.fresh() for n in plane]
    shape = (batch, *plane, symbols.product((channels, block**2)))
    y = node.builder.emit(
        "SpaceToDepth", x.transpose(TO_NHWC), shape=shape, block_size=block, format=Format.NHWC
    )
    if node.choice("mode", "DCR", "CRD") == "CRD":
        blocks = reshape(y, [*size_list(y)[:3], block**2, size(x, 1)])
        y = merge(blocks.move(3, 4), 1, 1, 1, 2)
    return y.viewed(TO_NHWC)


@rule("Dropout")
def dropout(
    node: SourceNode, x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None
) -> list[Tensor]:
    node.ignore("ratio", "seed", "is_test")
    may_train = training is not None and scalar(training).number != 0
    if may_train and (ratio is None or ratio.number != 0):
        raise UnsupportedError("training mode is not supported; export the model for inference")
    if 1 not in node.wanted:
        return [x]
    return [x, full(node.builder, sizes(x), 1, dtypes.BOOL if node.version >= 10 else x.dtype)]
