"""Finds the operator class for a primitive in a file."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar, TypeVar

from ohai.errors import UnsupportedError
from ohai.graph import Operand, Operator, TensorType
from ohai.support.text import quoted

_OperatorClass = TypeVar("_OperatorClass", bound=type[Operator])

# Schema name, or a Custom node's `type`, to class.
PRIMITIVES: dict[str, type[Operator]] = {}
CUSTOM_TYPES: dict[str, type[CustomOperator]] = {}


class CustomOperator(Operator):
    """A `Custom` node. Its `type` in the file is `custom_type`, by default the class's name."""

    primitive: ClassVar[str] = "Custom"
    custom_type: ClassVar[str]

    attr: Mapping[str, bytes] = MappingProxyType({})

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.primitive = "Custom"
        cls.custom_type = cls.__dict__.get("custom_type", cls.__name__)


class Unsupported(Operator):
    """A primitive with no implementation, kept whole so that it can be shown and rewritten."""

    kinds: ClassVar[str] = ""
    pure: ClassVar[bool] = False

    name: str
    fields: Mapping[str, Any]

    def __init__(self, *, name: str, fields: Mapping[str, Any]) -> None:
        self.__dict__.update(name=name, fields=fields, primitive=name)

    @property
    def label(self) -> str:
        if self.name == "Custom":
            return f"Custom {quoted(self.fields.get('type', ''))}"
        return self.name

    def infer(self, *inputs: Operand) -> TensorType:
        raise UnsupportedError(f"ohai has no operator {self.label}")


def operator(cls: _OperatorClass) -> _OperatorClass:
    """Class decorator: models may use this operator."""
    if issubclass(cls, CustomOperator):
        CUSTOM_TYPES[cls.custom_type] = cls
    else:
        PRIMITIVES[cls.primitive] = cls
    return cls


def create(primitive: str, fields: Mapping[str, Any]) -> Operator:
    """The operator for a primitive's table. The schema's field `global` is `global_` here."""
    if primitive == "Custom" and fields.get("type") in CUSTOM_TYPES:
        return CUSTOM_TYPES[fields["type"]](attr=fields.get("attr", {}))
    if primitive in PRIMITIVES:
        return PRIMITIVES[primitive](**fields)
    return Unsupported(name=primitive, fields=fields)


def fields_of(op: Operator) -> Mapping[str, Any]:
    """The inverse of `create`. Attributes that the schema lacks are the writer's to skip."""
    if isinstance(op, Unsupported):
        return op.fields
    if isinstance(op, CustomOperator):
        return {"type": op.custom_type, "attr": op.attr}
    return op.attributes
