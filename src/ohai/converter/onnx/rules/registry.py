"""What a rule is: a function from an ONNX node and its input tensors to its output tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import onnx

from ohai.converter.algebra.builder import GraphBuilder
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx import reading
from ohai.converter.onnx.functions import Schema, full_name
from ohai.errors import ModelError, UnsupportedError
from ohai.graph import DType, Value
from ohai.support.text import decode, quoted

Rule = Callable[..., Tensor | Sequence[Tensor]]
_Rule = TypeVar("_Rule", bound=Rule)
_REQUIRED: Any = object()

RULES: dict[str, Rule] = {}  # By `full_name`.


def rule(*op_types: str) -> Callable[[_Rule], _Rule]:
    """Decorator. The function takes the node, then its inputs, with None for one left out."""

    def register(function: _Rule) -> _Rule:
        RULES.update(dict.fromkeys(op_types, function))
        return function

    return register


class Context(Protocol):
    """The place of a node in its model."""

    builder: GraphBuilder
    nibbles: set[Value]  # The constants of 4 bits, which are held in bytes.

    def constant(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Tensor: ...

    def element_type(self, code: int) -> DType: ...

    def translate(self, graph: onnx.GraphProto, inputs: Sequence[Tensor]) -> list[Tensor]: ...


class SourceNode:
    """An ONNX node that remembers which attributes were read, so that none is dropped unseen."""

    def __init__(
        self, proto: onnx.NodeProto, schema: Schema, wanted: set[int], context: Context
    ) -> None:
        self.op_type = full_name(proto)
        self.version: int = schema.since_version
        self.output_count = len(proto.output)
        self.wanted = wanted  # The positions of the outputs that something reads.
        self.context = context
        self.builder = context.builder
        self._declared = schema.attributes
        self._given = {attribute.name: attribute for attribute in proto.attribute}
        self._unread = set(self._given)

    def __getitem__(self, name: str) -> Any:
        return self.get(name, _REQUIRED)

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute's value, else the default in the operator's schema, else `default`."""
        self._unread.discard(name)
        declared = self._declared.get(name)
        if name in self._given:
            if declared is not None and self._given[name].type != int(declared.type):
                raise ModelError(f"attribute {quoted(name)} has the wrong type")
            return _value(self._given[name])
        if declared is not None and declared.default_value.type:
            return _value(declared.default_value)
        if default is _REQUIRED:
            raise ModelError(f"attribute {quoted(name)} is missing")
        return default

    def choice(self, name: str, *options: Any) -> Any:
        """An attribute that must be one of `options`; the first, if there is no such attribute."""
        value = self.get(name, options[0])
        if value not in options:
            raise UnsupportedError(f"{name}={value!r} is not supported")
        return value

    def parameter(self, name: str, given: Tensor | None) -> Tensor | None:
        """Integers that were an attribute in old opsets, and are an input in new ones."""
        listed = self.get(name)
        return given if listed is None else self.builder.integers(listed)

    def dtype(self, name: str, default: DType) -> DType:
        return self.context.element_type(self.get(name) or reading.element_code(default))

    def ignore(self, *names: str) -> None:
        """Accept attributes that cannot change the result."""
        self._unread.difference_update(names)

    def check_all_read(self) -> None:
        for name in sorted(self._unread):
            declared = self._declared.get(name)
            has_default = declared is not None and declared.default_value.type
            if not has_default or _value(self._given[name]) != _value(declared.default_value):
                raise UnsupportedError(f"attribute {quoted(name)} is not supported")


def _value(attribute: onnx.AttributeProto) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, list):
        return tuple(decode(item) if isinstance(item, bytes) else item for item in value)
    return decode(value) if isinstance(value, bytes) else value
