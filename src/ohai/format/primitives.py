"""Operators to and from the `Primitive` table."""

from __future__ import annotations

from typing import Any

from ohai.errors import BadAttribute, ModelError, UnsupportedError
from ohai.format import schema
from ohai.format.parameters import Release
from ohai.format.schema import Field, Record
from ohai.graph import Operator
from ohai.ops import registry


def read_operator(primitive: Record | None, release: Release) -> Operator:
    if primitive is None or not (number := primitive["value_type"]):
        raise ModelError("it has no operator")
    if number >= len(schema.PRIMITIVE_NAMES):
        return registry.create(f"primitive {number}", {})
    name = schema.PRIMITIVE_NAMES[number]
    if name == "SwitchLayer" and release < (1, 6):
        return registry.create("Merge", {})  # The id was reused.
    record = primitive["value"] or schema.defaults(name)
    if (slot := record.get(schema.UNKNOWN_SLOT)) is not None:
        raise UnsupportedError(
            f"its {name} sets field {slot + 1}, and ohai knows only {len(schema.fields(name))}; "
            "convert the source model with `ohai convert`"
        )
    attributes = {
        field.name: _attribute(field, record[field.name]) for field in schema.fields(name)
    }
    return registry.create(name, attributes)


def _attribute(field: Field, stored: Any) -> Any:
    if field.enum is not None:
        try:
            return field.enum(stored)
        except ValueError:
            if field.name == "format":  # No operator obeys it, and exporters leave -1 there.
                return field.default
            raise BadAttribute(f"{stored} is not a valid {field.name}") from None
    if field.kind == "table":
        return tuple(row["data"] for row in stored["data"]) if stored else ()
    if field.kind == "tables":
        return {entry["name"]: entry["data"] for entry in stored}
    return stored


def operator_record(op: Operator) -> Record:
    if op.primitive not in schema.PRIMITIVE_IDS:
        raise UnsupportedError(
            f"a .ms file has no operator {op.primitive}; "
            "write the graph as it was before it was normalised or optimised"
        )
    given = registry.fields_of(op)
    record = {f.name: _stored(f, given.get(f.name)) for f in schema.fields(op.primitive)}
    return {"value_type": schema.PRIMITIVE_IDS[op.primitive], "value": record}


def _stored(field: Field, attribute: Any) -> Any:
    if field.kind == "scalar":
        return attribute
    if attribute is None or len(attribute) == 0:
        return None
    if field.kind == "table":
        return {"data": [{"data": row} for row in attribute]}
    if field.kind == "tables":
        return [{"name": name, "data": data} for name, data in attribute.items()]
    return attribute
