"""One node's shape rule and reference, with the checks and messages that all operators share."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from ohai import limits
from ohai.errors import Error, ModelError, RunError, ShapeError
from ohai.graph import dtypes
from ohai.graph.node import Node
from ohai.graph.operator import Operator
from ohai.graph.types import Array, NeedsData, Operand, TensorType
from ohai.sizes import Size, larger
from ohai.support.text import dims

# What numpy and Python raise on operands that an operator did not think to refuse.
_REFUSALS = (ValueError, LookupError, TypeError, ArithmeticError)
_KIND_NAMES = {"b": "bool", "i": "integer", "u": "unsigned", "f": "float", "S": "string"}


def infer(node: Node, operands: Sequence[Operand]) -> list[TensorType]:
    """The types of the node's outputs. Raises NeedsData if only a run can tell."""
    try:
        _check_operands(node.op, operands)
        with np.errstate(all="ignore"):  # Some rules compute, on any values.
            inferred = node.op.infer(*operands)
        types = _take(node, [inferred] if isinstance(inferred, TensorType) else inferred)
        return [checked_type(result) for result in types]
    except Error as error:
        raise error.at(str(node)) from None
    except _REFUSALS as error:
        listed = ", ".join(map(str, operands))
        raise ShapeError(f"{node}: cannot take {listed}: {error}") from error


def evaluate(node: Node, inputs: Sequence[Any]) -> list[Any]:
    """Check and run the node's reference. Values are arrays, tensor lists or closures."""
    operands = [Operand.of(x) if isinstance(x, np.ndarray) else _OPAQUE for x in inputs]
    try:
        types = infer(node, operands)
    except NeedsData:
        types = None
    with running(node):
        results = node.op.reference(*inputs)
        results = _take(node, results if type(results) in (list, tuple) else [results])
        if types is None:
            return [np.asarray(r) if isinstance(r, np.generic) else r for r in results]
        return [
            np.asarray(r, t.dtype).reshape(t.shape) for r, t in zip(results, types, strict=True)
        ]


def evaluate_into(node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
    """Run the reference on inputs whose types `infer` has accepted."""
    with running(node):
        node.op.run_into(inputs, outputs)


class running:
    """A context in which NaN and infinity are values, and errors name `node`."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._quiet = np.errstate(all="ignore")

    def __enter__(self) -> None:
        self._quiet.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._quiet.__exit__(None, None, None)
        if isinstance(error, Error):
            error.at(str(self._node))
        elif isinstance(error, _REFUSALS):
            raise RunError(f"{self._node}: {error}") from error


def checked_type(result: TensorType) -> TensorType:
    """`result` as a plain type, if a tensor of that type can exist."""
    shape = tuple(size if isinstance(size, Size) else int(size) for size in result.shape)
    limits.rank.check(len(shape), "a tensor's rank")
    extent = result.dtype.itemsize
    for size in shape:
        if size < 0:
            raise ShapeError(f"the result would have the shape {dims(shape)}")
        extent *= larger(size, 1)  # An empty tensor's other dimensions still drive loops.
    if extent > limits.tensor_bytes.value:
        limits.tensor_bytes.check(extent, f"the byte size of {result}")
    return TensorType(result.dtype, shape)


def describe_kinds(kinds: str) -> str:
    return ", ".join(_KIND_NAMES[kind] for kind in kinds)


_OPAQUE = Operand(dtypes.LIST, ())


def _check_operands(op: Operator, operands: Sequence[Operand]) -> None:
    rule = type(op).infer
    named = rule.__code__.co_argcount - 1
    least = named - len(rule.__defaults__ or ())
    unbounded = rule.__code__.co_flags & inspect.CO_VARARGS
    if len(operands) < least or (len(operands) > named and not unbounded):
        wanted = f"at least {least}" if unbounded else f"{least} to {named}"
        wanted = str(least) if least == named and not unbounded else wanted
        raise ModelError(f"it has {len(operands)} inputs and takes {wanted}")
    if op.kinds and operands and operands[0].dtype.kind not in op.kinds:
        raise ShapeError(f"it takes {describe_kinds(op.kinds)} data, not {operands[0]}")


def _take(node: Node, results: Sequence[Any]) -> Sequence[Any]:
    if len(results) < len(node.outputs):
        raise ModelError(f"it has {len(node.outputs)} outputs and gives {len(results)}")
    return results[: len(node.outputs)]
