"""When a phone learns each tensor's shape: as it builds the model, or only in a run."""

from __future__ import annotations

from collections.abc import Sequence

from ohai.graph import Graph, Node, Operator, Value, dtypes
from ohai.ops.arithmetic import AddFusion, DivFusion, MulFusion, SubFusion
from ohai.ops.control import Call, Switch
from ohai.ops.detection import NonMaxSuppression
from ohai.ops.expanding import BroadcastTo, PadFusion, TileFusion
from ohai.ops.generation import ConstantOfShape, OneHot, Range, Shape, Size
from ohai.ops.image import Resize
from ohai.ops.indexing import Gather
from ohai.ops.joining import Concat
from ohai.ops.random import UniformReal
from ohai.ops.reshaping import Reshape, Squeeze, Unsqueeze
from ohai.ops.scatter import SliceScatter
from ohai.ops.selection import TopKFusion, Unique, Where
from ohai.ops.slicing import StridedSlice
from ohai.ops.unary import Cast
from ohai.shapes.survey import all_nodes

_SIZE_INPUTS: dict[type[Operator], slice] = {
    **dict.fromkeys((ConstantOfShape, Range, UniformReal), slice(0, None)),
    **dict.fromkeys((BroadcastTo, OneHot, PadFusion, Reshape, Resize), slice(1, 2)),
    **dict.fromkeys((StridedSlice, TileFusion, TopKFusion), slice(1, None)),
}
_LINEAR = AddFusion | SubFusion | Concat | Gather | Squeeze | Unsqueeze | Shape


def size_inputs(node: Node) -> Sequence[Value]:
    """Those whose values decide the shape of the result."""
    return node.inputs[_SIZE_INPUTS.get(type(node.op), slice(0))]


def selects(node: Node) -> bool:
    """Whether the data decides how many elements it gives, which may be none."""
    is_search = isinstance(node.op, Where) and len(node.inputs) == 1
    return is_search or isinstance(node.op, NonMaxSuppression)


def has_branches(model: Graph) -> bool:
    """With them a phone works out shapes for each subgraph, and without them for each node."""
    return any(isinstance(node.op, Switch) for node in all_nodes(model))


def unread_results(graph: Graph, node: Node) -> list[Value]:
    """Those of a node that is needed for its others. Only a reader lets a result be made anew."""
    unread = [result for result in node.outputs if not graph.is_used(result)]
    return unread if len(unread) < len(node.outputs) else []


def breaks_when_folded(model: Graph, node: Node, rank: int) -> bool:
    """A folded sum is a number or a vector, for another node to read."""
    return rank > 1 or not (isinstance(node.op, Shape) or model.users(node.outputs[0]))


class Timing:
    """`late` holds the values whose shapes are unknown when the model is built.

    A runtime that `folds_sizes` turns sums of known sizes into one node, and `folded` holds these.
    """

    def __init__(self, model: Graph, folds_sizes: bool = False) -> None:
        self.late = {v for v in model.inputs if not (v.type and v.type.is_known)}
        self.late.update(v for part in model.subgraphs for v in part.values() if v.data is None)
        self.folded: set[Value] = set()
        for node in model.nodes:
            waits = selects(node) or isinstance(node.op, Unique | Call)
            waits = waits or not all(map(self._is_known, size_inputs(node)))
            if waits or not self.late.isdisjoint(node.inputs):
                self.late.update(node.outputs)
            elif folds_sizes and self._folds(node):
                self.folded.update(node.outputs)

    def _is_known(self, value: Value) -> bool:
        return value.data is not None or value in self.folded

    def _folds(self, node: Node) -> bool:
        if isinstance(node.op, Shape):
            return True
        if self.folded.isdisjoint(node.inputs) or not all(map(self._is_known, node.inputs)):
            return False
        last = node.inputs[-1].data
        if isinstance(node.op, Cast):
            return last is not None and last.ravel().tolist() == [dtypes.to_id(dtypes.INT32)]
        if isinstance(node.op, MulFusion | DivFusion):
            return not self.folded.issuperset(node.inputs)
        is_lookup = isinstance(node.op, Gather) and not self.folded.isdisjoint(node.inputs[1:])
        return isinstance(node.op, _LINEAR) and not is_lookup


def data_dependent(model: Graph) -> set[Value]:
    """The values that follow from the elements of the inputs, and not just from their shapes."""
    found = set(model.inputs)
    for node in model.nodes:
        if not found.isdisjoint(node.inputs) and not isinstance(node.op, Shape | Size):
            found.update(node.outputs)
    return found


def possibly_empty(model: Graph) -> set[Value]:
    """Selections, and what is as long as one."""
    found: set[Value] = set()
    for node in all_nodes(model):
        if isinstance(node.op, Concat):
            is_as_long = found.issuperset(node.inputs)
        elif isinstance(node.op, SliceScatter):
            is_as_long = not found.isdisjoint(node.inputs[:1])
        else:
            is_as_long = not found.isdisjoint(node.inputs) and not isinstance(node.op, Shape | Size)
        if is_as_long or selects(node):
            found.update(node.outputs)
    return found
