"""Forms of convolution that run at any width. `passes.rewrites.for_phone` reads them back."""

from __future__ import annotations

from collections.abc import Callable

from ohai.converter.for_phone.editing import added, inner, numbers
from ohai.graph import Graph, Node, Shape, Value, dtypes
from ohai.ops import windows
from ohai.ops.attributes import PadMode
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.expanding import PadFusion
from ohai.ops.layout import Transpose
from ohai.phone import facts

_UPRIGHT = (0, 2, 1, 3)

# Gives a value's shape, with -1 for each size that the declared inputs leave open.
ShapeOf = Callable[[Value], Shape]


def suit_convolutions(graph: Graph, shape_of: ShapeOf) -> None:
    for node in graph.nodes:
        if not isinstance(op := node.op, Conv2DFusion):
            continue
        x, w = node.inputs[:2]
        if w.data is None or x.type is None or x.type.dtype != dtypes.FLOAT32:
            continue
        if facts.is_depthwise(op, w.data.shape):
            if facts.may_have_tap_beside_image(op, w.data.shape):
                _pad_columns(graph, node, op, shape_of(x), w.data.shape)
        elif facts.pads_output_rows(op, w.data.shape) and x.type.shape[1:2] == (1,):
            y = shape_of(node.outputs[0])
            if y[2] < 0 or facts.overflows_padded_rows(tuple(map(abs, y))):
                _stand_upright(graph, node, op, x.type.shape)


def _pad_columns(graph: Graph, node: Node, op: Conv2DFusion, x: Shape, w: Shape) -> None:
    """A depthwise kernel crashes if a column of its filter meets only its own padding."""
    is_same = op.pad_mode == PadMode.SAME
    if is_same and set(op.stride) != {1} and min(x[1:3]) < 0:
        return  # Its padding depends on the size.
    spans = map(windows.span, w[1:3], windows.pair(op.dilation, "dilation"))
    plane = tuple(size if size > 0 else span for size, span in zip(x[1:3], spans, strict=True))
    window = op.window((1, *plane, w[0]), w)
    if x[2] > 0 and not facts.has_tap_beside_image(window, x[2]):
        return
    rows, columns = windows.paddings(op.pad_list)
    if is_same:
        rows, columns = zip(window.before, window.after(plane), strict=True)
    image, *others = node.inputs
    assert image.type is not None
    batch, height, width, channels = image.type.shape
    shape = (batch, height, width + sum(columns) if width >= 0 else -1, channels)
    widths = numbers(node.name, 0, 0, 0, 0, *columns, 0, 0)
    padded = added(graph, PadFusion(), node.name, image, widths, shape=shape)
    op = op.replace(pad_mode=PadMode.PAD, pad_list=(*rows, 0, 0))
    graph.insert(node.replace(op=op, inputs=[padded, *others]))


def _stand_upright(graph: Graph, node: Node, op: Conv2DFusion, shape: Shape) -> None:
    """One long row becomes a column, which moves nothing."""
    (x, w, *bias), (y,) = node.inputs, node.outputs
    assert w.data is not None and y.type is not None
    order = numbers(node.name, *_UPRIGHT)
    column = added(graph, Transpose(), node.name, x, order, shape=_upright(shape))
    weights = w.replace(data=w.data.transpose(_UPRIGHT).copy())
    result = inner(y, _upright(y.type.shape))
    graph.insert(node.replace(op=op.turned(), inputs=[column, weights, *bias], outputs=[result]))
    graph.insert(Node(Transpose(), [result, order], [y], f"{result.name}/Transpose"))


def _upright(shape: Shape) -> Shape:
    return tuple(shape[axis] for axis in _UPRIGHT)
