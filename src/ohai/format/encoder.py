"""Turns records into a flatbuffer.

The builder lays out only the small tables. Weights follow them in a tail that is copied once.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

import flatbuffers
import numpy as np

from ohai.errors import BadAttribute
from ohai.format import schema
from ohai.format.schema import Field, Record
from ohai.graph import Array
from ohai.support.text import encode, quoted

Piece = bytes | bytearray | memoryview

_ALIGNMENT = 16
_PREPEND = {
    "?": flatbuffers.Builder.PrependBool,
    "b": flatbuffers.Builder.PrependInt8,
    "B": flatbuffers.Builder.PrependUint8,
    "i": flatbuffers.Builder.PrependInt32,
    "I": flatbuffers.Builder.PrependUint32,
    "q": flatbuffers.Builder.PrependInt64,
    "f": flatbuffers.Builder.PrependFloat32,
    "d": flatbuffers.Builder.PrependFloat64,
}


def encode_root(meta_graph: Record) -> list[Piece]:
    """The file's bytes, in pieces. A field that a record lacks, or holds as None, is left out."""
    encoder = _Encoder()
    encoder.builder.Finish(encoder.table("MetaGraph", meta_graph), schema.IDENTIFIER)
    return [encoder.builder.Output(), *encoder.tail]


class _Encoder:
    """The builder counts offsets back from its end, so those into the tail are negative."""

    def __init__(self) -> None:
        self.builder = flatbuffers.Builder()
        self.builder.Prep(_ALIGNMENT, 0)  # Pads the finished part, so that the tail is aligned.
        self.tail: list[Piece] = []
        self._tail_size = 0

    def table(self, table: str, record: Mapping[str, Any]) -> int:
        fields = schema.fields(table)
        present = []
        for slot, field in enumerate(fields):
            if (value := record.get(field.name)) is None:
                continue
            try:
                stored = self._stored(field, value, record)
            except (struct.error, TypeError, OverflowError):
                raise BadAttribute(f"a file cannot hold {value!r} as {field.name}") from None
            if field.kind != "scalar" or stored != field.default:
                present.append((slot, field, stored))
        self.builder.StartObject(len(fields))
        for slot, field, stored in present:
            if field.kind == "scalar":
                _PREPEND[field.of](self.builder, stored)
            else:
                self.builder.PrependUOffsetTRelative(stored)
            self.builder.Slot(slot)
        return int(self.builder.EndObject())

    def _stored(self, field: Field, value: Any, record: Mapping[str, Any]) -> Any:
        """A scalar as the file holds it, or the offset of anything else."""
        match field.kind:
            case "scalar":
                return schema.rounded(field.of, value)
            case "scalars":
                packed = struct.pack(f"<{len(value)}{field.of}", *value)
                return self.builder.CreateNumpyVector(np.frombuffer(packed, "<" + field.of))
            case "string":
                return self.builder.CreateSharedString(encode(value))
            case "bytes":
                return self._append(len(value), value)
            case "columns":
                return self._columns(field.of, value)
            case "table":
                return self.table(field.of, value)
            case "union":
                return self.table(schema.PRIMITIVE_NAMES[record["value_type"]], value)
            case _:
                offsets = [self._named_table(field.of, item) for item in value]
                self.builder.StartVector(4, len(offsets), 4)
                for offset in reversed(offsets):
                    self.builder.PrependUOffsetTRelative(offset)
                return self.builder.EndVector()

    def _named_table(self, table: str, record: Record) -> int:
        try:
            return self.table(table, record)
        except BadAttribute as error:
            raise (error.at(quoted(record["name"])) if "name" in record else error) from None

    def _append(self, count: int, elements: Piece) -> int:
        """Put a vector in the tail, with its elements aligned."""
        padding = -(self._tail_size + 4) % _ALIGNMENT
        position = self._tail_size + padding
        self.tail += [bytes(padding) + struct.pack("<I", count), elements]
        self._tail_size = position + 4 + len(elements)
        return -position

    def _columns(self, table: str, columns: Mapping[str, Array]) -> int:
        """A vector of tables, made all at once: its offsets, one shared vtable, then the rows."""
        fields = schema.fields(table)
        count = len(next(iter(columns.values())))
        defaults = schema.defaults(table)
        columns = {name: x for name, x in columns.items() if (x != defaults[name]).any()}
        present = [(f.name, np.dtype("<" + f.of)) for f in fields if f.name in columns]
        present.sort(key=lambda pair: pair[1].itemsize)
        row = np.dtype([("to_vtable", "<i4"), *present], align=True)
        places: Mapping[str, Any] = row.fields or {}
        offsets = [places[f.name][1] if f.name in columns else 0 for f in fields]
        vtable = struct.pack(f"<{2 + len(fields)}H", 4 + 2 * len(fields), row.itemsize, *offsets)

        vtable += bytes(-(4 * count + len(vtable)) % row.alignment)
        rows = np.zeros(count, row)
        rows["to_vtable"] = len(vtable) + row.itemsize * np.arange(count)
        for name, column in columns.items():
            rows[name] = column
        entries = (rows["to_vtable"] + 4 * np.arange(count, 0, -1)).astype("<u4")
        return self._append(count, entries.tobytes() + vtable + rows.tobytes())
