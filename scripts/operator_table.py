"""Prints docs/operators.md, from the operator registry and the lowering rules."""

from __future__ import annotations

from collections.abc import Mapping

import ohai.ops  # noqa: F401 (It fills the registry.)
from ohai.cpu.lowering import RULES
from ohai.format import schema
from ohai.graph import Operator
from ohai.graph.evaluation import describe_kinds
from ohai.ops.control import ControlOperator
from ohai.ops.dropout import Dropout
from ohai.ops.quantization import Dequantize, QuantDTypeCast
from ohai.ops.recurrent_gradients import LSTMGrad, LSTMGradData, LSTMGradWeight
from ohai.ops.registry import CUSTOM_TYPES, PRIMITIVES
from ohai.ops.reshaping import Identity
from ohai.ops.third_party import ThirdPartyModel

# What the passes put in an operator's place.
_RUNS_AS: dict[type[Operator], type[Operator]] = {
    Dropout: Identity,
    QuantDTypeCast: Dequantize,
    LSTMGradData: LSTMGrad,
    LSTMGradWeight: LSTMGrad,
}

PAGE = """\
# Operators

`make docs` generates this page from the operator registry.

**Data types** are the kinds of number that an operator's first input may hold, in any width.
**Runs on** is one of:

| Runs on | Meaning |
|---|---|
| native | A C kernel, or a view that costs nothing. Arithmetic is native on float32, and most data movement on any type. Other types and rare forms run on numpy. |
| numpy | The operator's reference, as a Python step. |
| shapes | Nothing: the result follows from the input's shape, and is computed when the model is resized. |
| control flow | The executor itself, between plans. |
| device | Only an [NNRT device](devices.md). |

A node whose inputs are all constant is computed ahead of the run, whatever its operator.

## Primitives

{primitives}

## Custom operators

These are the values of a `Custom` node's `type`.

{custom}

## Not supported

A model that holds any of these is refused when it is built, with one line that lists them all.

{unsupported}
"""  # noqa: E501


def unsupported() -> list[str]:
    return sorted(set(schema.PRIMITIVE_NAMES) - set(PRIMITIVES) - {"NONE", "Custom"})


def runs_on(cls: type[Operator]) -> str:
    if cls is ThirdPartyModel:
        return "device"
    if issubclass(cls, ControlOperator):
        return "control flow"
    if RULES.first_for(_RUNS_AS.get(cls, cls)):
        return "native"
    return "shapes" if cls.ignores_values else "numpy"


def table(classes: Mapping[str, type[Operator]]) -> str:
    rows = ["| Type | Data types | Runs on |", "|---|---|---|"]
    for name in sorted(classes, key=str.lower):
        cls = classes[name]
        kinds = describe_kinds(cls.kinds) or "any that its role allows"
        rows.append(f"| {name} | {kinds} | {runs_on(cls)} |")
    return "\n".join(rows)


def page() -> str:
    listed = "\n".join(f"- {name}" for name in unsupported())
    return PAGE.format(primitives=table(PRIMITIVES), custom=table(CUSTOM_TYPES), unsupported=listed)


if __name__ == "__main__":
    print(page(), end="")
