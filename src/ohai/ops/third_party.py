"""A vendor's compiled model, wrapped unread in a `.ms` file."""

from __future__ import annotations

from typing import ClassVar

from ohai.errors import UnsupportedError
from ohai.graph import Array, Graph, Operand, TensorType
from ohai.ops.registry import CustomOperator, operator


@operator
class ThirdPartyModel(CustomOperator):
    """Its inputs are the model's, then the vendor's file. Only a device can run it."""

    kinds: ClassVar[str] = ""
    pure: ClassVar[bool] = False

    def infer(self, *inputs: Operand) -> TensorType:
        raise UnsupportedError(
            "a third-party model cannot run on the CPU; build it, as the model's only node, "
            "on an NNRT device that takes its format"
        )


def blob_of(graph: Graph) -> Array | None:
    """The vendor's file, if that is all there is to the graph."""
    if len(graph.nodes) != 1 or graph.subgraphs:
        return None
    (node,) = graph.nodes
    return (
        node.inputs[-1].constant if isinstance(node.op, ThirdPartyModel) and node.inputs else None
    )
