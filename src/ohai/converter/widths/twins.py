"""Repeats int32 arithmetic in another type: in int64 to be right, or in float32 to check it."""

from __future__ import annotations

from ohai.converter.widths import operands
from ohai.converter.widths.operands import cast_node, data_inputs, dtype_of, retyped
from ohai.graph import DType, Graph, Node, Value, dtypes
from ohai.ops.selection import ArgExtreme, TopKFusion
from ohai.ops.unary import Cast


class Twins:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._twins: dict[tuple[Value, DType], Value] = {}
        # How each tensor that may have overflowed was computed. Any other is simply cast.
        self.recipes: dict[Value, Node] = {}

    def narrow(self, wide: Value, result: Value) -> None:
        """Make `result` the low half of its int64 twin."""
        self._graph.insert(cast_node(wide, result))
        self._twins[result, dtypes.INT64] = wide

    def of(self, value: Value, dtype: DType) -> Value:
        """What `value` would be, had it been computed in `dtype`."""
        pending = [value]
        while pending:  # A loop, because chains of sums outgrow the stack.
            x = pending[-1]
            recipe = self.recipes.get(x)
            sources = [] if recipe is None else data_inputs(recipe)
            if (x, dtype) in self._twins:
                pending.pop()
            elif missing := [
                v for v in sources if v in self.recipes and (v, dtype) not in self._twins
            ]:
                pending += missing
            elif recipe is not None:
                twins = self.insert(recipe, dtype).outputs
                self._twins.update(
                    {(v, dtype): t for v, t in zip(recipe.outputs, twins, strict=True)}
                )
            else:
                self._twins[x, dtype] = self._converted(
                    self._twins.get((x, dtypes.INT64), x), dtype
                )
        return self._twins[value, dtype]

    def _converted(self, x: Value, dtype: DType) -> Value:
        name = f"{x.name}:{dtype}"
        if x.data is not None:
            return Value(name, data=x.data.astype(dtype))
        return self._graph.insert(cast_node(x, retyped(x, dtype, name))).outputs[0]

    def insert(self, node: Node, dtype: DType) -> Node:
        """The same operation on data of `dtype`."""
        name = f"{node.name}:{dtype}"
        data = [v if _is_float(v) else self.of(v, dtype) for v in data_inputs(node)]
        outputs = [
            retyped(v, dtype if _is_data(node, v) else v.type.dtype, f"{v.name}:{dtype}")
            for v in node.outputs
            if v.type
        ]
        if isinstance(node.op, Cast):
            return self._graph.insert(cast_node(data[0], outputs[0]).replace(name=name))
        inputs = operands.with_data(node, data)
        return self._graph.insert(node.replace(inputs=inputs, outputs=outputs, name=name))


def _is_float(value: Value) -> bool:
    return dtype_of(value) in (dtypes.FLOAT32, dtypes.FLOAT64)


def _is_data(node: Node, result: Value) -> bool:
    """As opposed to indices or truth values."""
    is_index = isinstance(node.op, ArgExtreme) or (
        isinstance(node.op, TopKFusion) and result is not node.outputs[0]
    )
    return dtype_of(result) == dtypes.INT32 and not is_index
