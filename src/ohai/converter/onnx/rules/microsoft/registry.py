"""Declares the operators that the onnx package has no schema for."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import onnx
from onnx.defs import OpSchema

from ohai.converter.onnx.functions import Schema
from ohai.converter.onnx.rules.registry import RULES, Rule

_Rule = TypeVar("_Rule", bound=Rule)
_Option = OpSchema.FormalParameterOption
_ATTRIBUTE_TYPES = {
    int: OpSchema.AttrType.INT,
    float: OpSchema.AttrType.FLOAT,
    str: OpSchema.AttrType.STRING,
    list[int]: OpSchema.AttrType.INTS,
    list[float]: OpSchema.AttrType.FLOATS,
}

DOMAIN = "com.microsoft"
SCHEMAS: dict[tuple[str, str], Schema] = {}  # By domain and name.


def microsoft(
    op_type: str, *, like: str = "", domain: str = DOMAIN, **attributes: Any
) -> Callable[[_Rule], _Rule]:
    """As `rule`. The function's parameters are the inputs: optional where they may be None.

    Each of `attributes` is a default, or the type of one that has none. The operator also has
    those of the standard operator that it is `like`.
    """

    def register(function: _Rule) -> _Rule:
        inherited = onnx.defs.get_schema(like).attributes.values() if like else ()
        SCHEMAS[domain, op_type] = OpSchema(
            op_type,
            domain,
            1,
            inputs=list(_inputs(function)),
            outputs=[OpSchema.FormalParameter("outputs", "Result", param_option=_Option.Variadic)],
            type_constraints=[("Operand", [], ""), ("Result", [], "")],
            attributes=[*inherited, *map(_attribute, attributes, attributes.values())],
        )
        RULES[f"{domain}.{op_type}" if domain else op_type] = function
        return function

    return register


def _inputs(function: Rule) -> Iterator[OpSchema.FormalParameter]:
    _node, *parameters = inspect.signature(function).parameters.values()
    for parameter in parameters:
        is_optional = parameter.annotation.endswith("| None")
        if parameter.kind == parameter.VAR_POSITIONAL and is_optional:
            return
        option = _Option.Optional if is_optional else _Option.Single
        yield OpSchema.FormalParameter(parameter.name, "Operand", param_option=option)


def _attribute(name: str, default: Any) -> OpSchema.Attribute:
    if default in _ATTRIBUTE_TYPES:
        return OpSchema.Attribute(name, _ATTRIBUTE_TYPES[default], required=False)
    return OpSchema.Attribute(name, onnx.helper.make_attribute(name, default))
