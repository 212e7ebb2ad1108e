"""Tensor types, operators, nodes and graphs: the vocabulary of every layer above."""

from ohai.graph.graph import Graph
from ohai.graph.node import Node, QuantType, Value
from ohai.graph.operator import Operator
from ohai.graph.quantization import Quantization
from ohai.graph.types import Array, DType, Format, NeedsData, Operand, Shape, TensorType

__all__ = [
    "Array",
    "DType",
    "Format",
    "Graph",
    "NeedsData",
    "Node",
    "Operand",
    "Operator",
    "QuantType",
    "Quantization",
    "Shape",
    "TensorType",
    "Value",
]
