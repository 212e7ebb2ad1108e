"""Finds the rule that translates an operator."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ohai.format.onnx.builder import OnnxTensor, Source, Untranslatable
from ohai.graph import DType, Operator, dtypes
from ohai.graph.rules import Rules

# `rule(builder, operator, results, *inputs)`, where `results` only describe the outputs.
Translator = Callable[..., Source | list[Source]]
_Translator = TypeVar("_Translator", bound=Translator)

# Runtimes compute in few types, although they move data of any.
FLOATS = frozenset({dtypes.FLOAT16, dtypes.FLOAT32, dtypes.FLOAT64})
INTEGERS = frozenset({dtypes.INT32, dtypes.INT64})
NUMBERS = FLOATS | INTEGERS


class Rule(NamedTuple):
    translate: Translator
    types: frozenset[DType] | None  # Of the first input; None for any.


RULES: Rules[Rule] = Rules()


def rule(
    *operators: type[Operator], types: frozenset[DType] | None = None
) -> Callable[[_Translator], _Translator]:
    """Decorator: the function translates these operators and their subclasses."""

    def register(translator: _Translator) -> _Translator:
        RULES.register(*operators)(Rule(translator, types))
        return translator

    return register


def rule_for(op: Operator) -> Rule:
    found = RULES.first_for(type(op))
    if found is None:
        raise Untranslatable("it has no translation to ONNX")
    return found


def require_type(x: OnnxTensor, types: frozenset[DType]) -> None:
    if x.dtype not in types:
        raise Untranslatable(f"it has no translation to ONNX for {dtypes.name(x.dtype)} data")
