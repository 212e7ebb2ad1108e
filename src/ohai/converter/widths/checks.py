"""Fails a run in which an int32 tensor has overflowed, with nothing but standard primitives."""

from __future__ import annotations

import numpy as np

from ohai.converter.widths.operands import cast_node, retyped
from ohai.graph import DType, Graph, Node, Operator, Value, dtypes
from ohai.ops.arithmetic import AddFusion
from ohai.ops.comparison import Greater, Less, LogicalAnd
from ohai.ops.indexing import Gather
from ohai.ops.unary import Abs

# A little under 2**31, by more than float32 errs.
LARGEST_CHECKED = 2**31 - 2**16


def checked(graph: Graph, value: Value, estimate: Value, is_cast: bool) -> Value:
    """`value`, unless its float `estimate` is too large. `is_cast` says that it is cast from that.

    An index beyond its table is a failure that ohai's kernels and a device's both report.
    """

    def add(op: Operator, role: str, dtype: DType, *inputs: Value) -> Value:
        result = retyped(value, dtype, f"{value.name}/{role}")
        graph.insert(Node(op, inputs, [result], result.name))
        return result

    def constant(data: object, dtype: DType) -> Value:
        return Value(f"{value.name}/constant", data=np.array(data, dtype))

    size = add(Abs(), "size", dtypes.FLOAT32, estimate)
    largest = constant(LARGEST_CHECKED, dtypes.FLOAT32)
    is_over = add(Greater(), "is over", dtypes.BOOL, size, largest)
    if is_cast:
        # The source's cast of an infinity means nothing either, and models mask it out.
        infinity = constant(np.inf, dtypes.FLOAT32)
        is_finite = add(Less(), "is finite", dtypes.BOOL, size, infinity)
        is_over = add(LogicalAnd(), "is finite and over", dtypes.BOOL, is_over, is_finite)
    index = retyped(value, dtypes.INT32, f"{value.name}/index")
    graph.insert(cast_node(is_over, index))
    table, axis = constant([0], dtypes.INT32), constant([0], dtypes.INT32)
    zero = add(Gather(), "must fit in int32", dtypes.INT32, table, index, axis)
    return add(AddFusion(), "checked", dtypes.INT32, value, zero)
