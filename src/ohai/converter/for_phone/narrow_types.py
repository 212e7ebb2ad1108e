"""Takes bools and bytes through float32 where a phone has no kernel for them. That is exact."""

from __future__ import annotations

import functools
from collections.abc import Container

from ohai.converter.for_phone.editing import added, inner, numbers
from ohai.graph import DType, Graph, Node, Value, dtypes
from ohai.ops.arithmetic import Maximum, Minimum
from ohai.ops.comparison import Comparison
from ohai.ops.expanding import PadFusion
from ohai.ops.generation import Shape
from ohai.ops.indexing import Gather, GatherD, GatherNd, ReverseSequence
from ohai.ops.joining import Concat, Stack
from ohai.ops.layout import Rearranging
from ohai.ops.reshaping import Reshaping
from ohai.ops.scatter import ScatterNdUpdate
from ohai.ops.selection import ArgExtreme, Where
from ohai.ops.slicing import Slicing
from ohai.ops.unary import Cast
from ohai.phone import facts
from ohai.phone.kernels import releases_without

# Each element of their results is an element of their data, so any wider type serves as well.
_PICKS = (
    Concat
    | Gather
    | GatherD
    | GatherNd
    | Maximum
    | Minimum
    | PadFusion
    | Rearranging
    | Reshaping
    | ReverseSequence
    | ScatterNdUpdate
    | Slicing
    | Stack
    | Where
)


def carry_in_floats(graph: Graph, folded: Container[Value]) -> None:
    """`folded` holds the sizes that 2.0.0 works out at the build, which it cannot for bools."""

    @functools.cache
    def as_floats(x: Value) -> Value:
        return added(graph, Cast(), x.name, x, _code(x, dtypes.FLOAT32), dtype=dtypes.FLOAT32)

    for node in graph.nodes:
        first = int(isinstance(node.op, Where))  # Of the inputs that hold data.
        dtype = _dtype(node.inputs[first]) if len(node.inputs) > first else None
        if dtype is None or not _needs_floats(node, dtype, folded):
            continue
        data = [as_floats(x) if _dtype(x) == dtype else x for x in node.inputs[first:]]
        picked = [y for y in node.outputs if isinstance(node.op, _PICKS) and _dtype(y) == dtype]
        floats = {y: inner(y, y.type.shape, dtypes.FLOAT32) for y in picked if y.type}
        results = [floats.get(y, y) for y in node.outputs]
        graph.remove(node)
        graph.insert(node.replace(inputs=[*node.inputs[:first], *data], outputs=results))
        for y in filter(graph.is_used, floats):
            graph.insert(Node(Cast(), [floats[y], _code(y, dtype)], [y], f"{y.name}/Cast"))


def _needs_floats(node: Node, dtype: DType, folded: Container[Value]) -> bool:
    if dtype not in (dtypes.BOOL, dtypes.UINT8):
        return False
    if isinstance(node.op, Shape):
        return dtype == dtypes.BOOL and node.outputs[0] in folded
    if isinstance(node.op, Cast):
        target = _dtype(node.outputs[0]) or dtype
        return not facts.casts(dtype, target) and facts.casts(dtypes.FLOAT32, target)
    is_exact = isinstance(node.op, _PICKS | Comparison | ArgExtreme)
    return isinstance(node.op, Where) or (is_exact and bool(releases_without(node.op, dtype)))


def _dtype(value: Value) -> DType | None:
    return value.type.dtype if value.type and not value.quantization else None


def _code(value: Value, dtype: DType) -> Value:
    return numbers(value.name, dtypes.to_id(dtype))
