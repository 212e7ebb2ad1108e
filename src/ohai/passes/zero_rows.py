"""How a file spells a dynamic range that always holds zero, as ONNX's does.

DynamicQuant spans just the values that it is given. So it is given one more row, of zeros, which is
cut off again after the product. When the file is loaded that row is not computed.
"""

from __future__ import annotations

import numpy as np

from ohai.graph import Array, Graph, Node, Quantization, QuantType, TensorType, Value, dtypes
from ohai.ops.attributes import PaddingMode
from ohai.ops.expanding import PadFusion
from ohai.ops.matmul import MatMulFusion
from ohai.ops.quantization import DynamicDequantize, DynamicQuant, DynamicQuantWithZero
from ohai.ops.slicing import SliceFusion
from ohai.passes.rewriting import Site


def quantized_with_row(graph: Graph, node: Node) -> Value:
    """Adds the nodes that spell a DynamicQuantWithZero. Gives their int8."""
    (x,), q = node.inputs, node.outputs[0]
    assert x.type is not None
    widths = Graph.constant(_widths(x.type.rank), name=f"{node.name}/paddings")
    padded, result = _with_row(x), _with_row(q)
    result.quantization = Quantization.per_tensor(1)  # A phone builds no cast of it without one.
    graph.insert(Node(PadFusion(), [x, widths], [padded], f"{node.name}/pad"))
    graph.insert(Node(DynamicQuant(), [padded], [result], node.name, QuantType.DYNAMIC))
    return result


def insert_less_row(graph: Graph, node: Node) -> None:
    """Adds `node`, whose first input has the row, and cuts that off its result."""
    (result,) = node.outputs
    assert result.type is not None
    rank, longer = result.type.rank, _with_row(result)
    begin = Graph.constant(_widths(rank)[::2], name=f"{node.name}/begin")
    size = Graph.constant(np.full(rank, -1, np.int32), name=f"{node.name}/size")
    op = SliceFusion(axes=tuple(range(rank)))
    graph.insert(Node(op, [longer, begin, size], [result], f"{node.name}/cut"))
    graph.insert(node.replace(outputs=[longer]))


def takes_row(node: Node) -> bool:
    """Whether each row of its first input gives that row of its result, and nothing else."""
    if not isinstance(node.op, MatMulFusion) or node.op.transpose_a:
        return False
    ranks = [value.type.rank if value.type else -1 for value in node.inputs[1:]]
    return ranks in ([2], [2, 1])


def drop_row(site: Site, node: Node) -> Node | None:
    if not isinstance(node.op, SliceFusion) or len(node.inputs) != 3:
        return None
    inner = site.graph.producer(node.inputs[0])
    product = inner if inner and takes_row(inner) else None
    decoded = site.made_by((product or node).inputs[0], DynamicDequantize)
    source = site.graph.producer(decoded.inputs[0]) if decoded else None
    if decoded is None or source is None or source.outputs != decoded.inputs:
        return None
    is_usual = type(source.op) is DynamicQuant and source.op.attributes == DynamicQuant().attributes
    x = _before_row(site, source.inputs[0], node) if is_usual else None
    if x is None:
        return None
    # Products that share an input, as attention's three projections do, quantise it once.
    made = (user for user in site.graph.users(x) if isinstance(user.op, DynamicQuantWithZero))
    shared = next(made, None) or site.graph.add_node(DynamicQuantWithZero(), [x], 3, source.name)
    if product is None:
        return node.replace(op=DynamicDequantize(), inputs=shared.outputs)
    real = site.graph.add(DynamicDequantize(), *shared.outputs, name=source.name)
    return product.replace(inputs=[real, *product.inputs[1:]], outputs=node.outputs)


def _before_row(site: Site, padded: Value, cut: Node) -> Value | None:
    """What `padded` is made of, if it gains just the row of zeros that `cut` takes off."""
    pad = site.made_by(padded, PadFusion)
    if pad is None or len(pad.inputs) != 2 or pad.op.constant_value:
        return None
    widths, begin, size = (value.constant for value in (pad.inputs[1], *cut.inputs[1:]))
    if widths is None or begin is None or size is None or widths.size < 4:
        return None
    rank = widths.size // 2
    is_spelling = (
        pad.op.padding_mode == PaddingMode.CONSTANT
        and cut.op.attributes["axes"] == tuple(range(rank))
        and np.array_equal(widths, _widths(rank))
        and np.array_equal(begin, widths[::2])
        and size.tolist() == [-1] * rank
    )
    return pad.inputs[0] if is_spelling else None


def _widths(rank: int) -> Array:
    return np.array([0, 0] * (rank - 2) + [1, 0, 0, 0], dtypes.INT32)


def _with_row(value: Value) -> Value:
    assert value.type is not None
    *lead, rows, columns = value.type.shape
    shape = *lead, rows + (rows >= 0), columns
    return value.replace(name=f"{value.name}:padded", type=TensorType(value.type.dtype, shape))
