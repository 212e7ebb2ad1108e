"""Keys that are equal for equal questions, since a network asks the same of each of its layers."""

from __future__ import annotations

from collections.abc import Hashable

from ohai.graph import Operand, Operator
from ohai.shapes.arithmetic import SymbolicOperand

# Known data up to this size is compared by value, and larger data by identity.
_COMPARED_BYTES = 1024


def operand_key(operand: Operand) -> Hashable:
    """Keep the operand as long as its key, so that no other array comes to have its data's id."""
    data = operand.data
    if isinstance(operand, SymbolicOperand):
        return operand.dtype, operand.shape, operand.entries
    if data is None:
        return operand.dtype, operand.shape
    return operand.dtype, operand.shape, data.tobytes() if is_compared(operand) else id(data)


def is_compared(operand: Operand) -> bool:
    return operand.data is not None and operand.data.nbytes <= _COMPARED_BYTES


def operator_key(op: Operator) -> Hashable:
    if not op.pure:
        return op
    attributes = vars(op).items()
    parts = tuple((k, operator_key(v) if isinstance(v, Operator) else v) for k, v in attributes)
    try:
        hash(parts)
    except TypeError:
        return op
    kind: type = type(op)  # To mypy, a `type[Operator]` is not hashable.
    return kind, parts
