"""Turns an untrusted flatbuffer into records, checking each offset as it is followed."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ohai.errors import ModelError
from ohai.format import schema
from ohai.format.schema import Field, Record
from ohai.graph import Array
from ohai.support.files import Content
from ohai.support.text import decode

_Unpack = Callable[[Content, int], tuple[Any, ...]]
# A table's defaults, and the fields that one vtable holds: (name, unpack, offset) for scalars, and
# (field, offset) for others.
_Layout = tuple[Record, list[tuple[str, _Unpack, int]], list[tuple[Field, int]]]

_UNPACK: dict[str, _Unpack] = {code: struct.Struct("<" + code).unpack_from for code in "?bBHiIqQfd"}
_SIZES = {code: struct.calcsize("<" + code) for code in _UNPACK}
_u16, _i32, _u32 = _UNPACK["H"], _UNPACK["i"], _UNPACK["I"]

# Objects may be shared, so a small file can describe a huge tree. Each visit is charged the bytes
# that it would take unshared, against an allowance that grows with the file.
_ALLOWANCE_PER_BYTE = 4
_BASE_ALLOWANCE = 1 << 20
_TABLE_COST = 16


class Schema(NamedTuple):
    """A kind of flatbuffer. A union `x` follows the field `x_type`, which numbers its member."""

    root: str
    fields: Callable[[str], tuple[Field, ...]]
    # The table of a union's member, by the union's name and the member's number.
    member: Callable[[str, int], str]
    # The table whose bytes are a tensor's data. They are charged when they are decoded.
    payload: str


def _primitive(union: str, number: int) -> str:
    return schema.PRIMITIVE_NAMES[number if number < len(schema.PRIMITIVE_NAMES) else 0]


_MS = Schema("MetaGraph", schema.fields, _primitive, "Tensor")


def damaged(reason: str) -> ModelError:
    return ModelError(f"the model is damaged or cut short: {reason}; copy or convert it again")


def decode_root(content: Content, kind: Schema = _MS) -> Record:
    """The root table, by default a `MetaGraph`. Tensors' data are views of `content`."""
    try:
        return _Decoder(content, kind).table(kind.root, _u32(content, 0)[0])
    except struct.error:
        raise damaged(f"it points past its end, at byte {len(content)}") from None


class Columns:
    """A vector of tables of scalars, read one field at a time for all of them."""

    def __init__(self, content: Content, table: str, start: int, count: int) -> None:
        self._content = content
        self._table = table
        self._start = start
        self._count = count

    def __len__(self) -> int:
        return self._count

    def read(self, *names: str) -> list[Array]:
        wanted = {f.name: (slot, f) for slot, f in enumerate(schema.fields(self._table))}
        slots, fields = zip(*(wanted[name] for name in names), strict=True)
        entries = np.arange(self._start, self._start + 4 * self._count, 4, dtype=np.int64)
        columns = []
        try:
            rows = entries + self._gather("I", entries)
            for field, offsets in zip(fields, self._offsets(rows, slots), strict=True):
                stored = self._gather(field.of, (rows + offsets) * (offsets > 0))
                columns.append(np.where(offsets, stored, field.default))
        except IndexError:
            raise damaged(f"a {self._table} lies outside its {len(self._content)} bytes") from None
        return columns

    def _offsets(self, rows: Array, slots: tuple[int, ...]) -> Array:
        """For each slot, where it lies in each row; 0 where it is absent."""
        vtables = rows - self._gather("i", rows)
        if vtables.min() < 0:
            raise IndexError
        if (vtables == vtables[0]).all():
            vtables = vtables[:1]
        places = 4 + 2 * np.array(slots)[:, None]
        listed = places + 2 <= self._gather("H", vtables)
        offsets: Array = self._gather("H", (vtables + places) * listed) * listed
        return offsets

    def _gather(self, code: str, positions: Array) -> Array:
        starts = len(self._content) - _SIZES[code] + 1
        at_each_byte: Array = np.ndarray((starts,), "<" + code, self._content, strides=(1,))
        gathered: Array = at_each_byte[positions]
        return gathered


class _Decoder:
    """Positions are never negative, so `struct` itself refuses any that is out of bounds."""

    def __init__(self, content: Content, kind: Schema) -> None:
        self._content = content
        self._schema = kind
        self._view = memoryview(content).toreadonly()
        self._layouts: dict[tuple[str, int], _Layout] = {}
        self._allowance = _BASE_ALLOWANCE + _ALLOWANCE_PER_BYTE * len(content)

    def table(self, table: str, position: int) -> Record:
        content = self._content
        self._allowance -= _TABLE_COST
        key = (table, position - _i32(content, position)[0])
        defaults, scalars, others = self._layouts.get(key) or self._layout(key)
        record = defaults.copy()
        for name, unpack, offset in scalars:
            record[name] = unpack(content, position + offset)[0]
        for field, offset in others:
            record[field.name] = self._follow(field, position + offset, record)
        return record

    def _layout(self, key: tuple[str, int]) -> _Layout:
        table, vtable = key
        size = _u16(self._content, vtable)[0] if vtable >= 0 else 0
        if size < 4 or size % 2 or vtable + size > len(self._content):
            raise damaged(f"a {table} has no valid field list at byte {vtable}")
        known = self._schema.fields(table)
        fields = known[: size // 2 - 2]
        if table == self._schema.payload:
            fields = tuple(f._replace(kind="view") if f.kind == "bytes" else f for f in fields)
        offsets = struct.unpack_from(f"<{len(fields)}H", self._content, vtable + 4)
        present = [pair for pair in zip(fields, offsets, strict=False) if pair[1]]
        self._layouts[key] = (
            {field.name: field.default for field in known},
            [(f.name, _UNPACK[f.of], offset) for f, offset in present if f.kind == "scalar"],
            [(f, offset) for f, offset in present if f.kind != "scalar"],
        )
        return self._layouts[key]

    def _follow(self, field: Field, position: int, record: Record) -> Any:
        content = self._content
        _, kind, of, _, _ = field
        if kind == "mark":
            return True
        position += _u32(content, position)[0]
        if kind == "table":
            return self.table(of, position)
        if kind == "union":
            name = self._schema.member(field.name, record[f"{field.name}_type"])
            member = self.table(name, position)
            member[schema.UNKNOWN_SLOT] = self._unknown_slot(name, position)
            return member

        count = _u32(content, position)[0]
        start = position + 4
        end = start + count * (_SIZES.get(of, 4) if of else 1)
        if end > len(content):
            raise damaged(f"its {field.name!r} ends at byte {end} of {len(content)}")
        if kind == "view":
            return self._view[start:end]
        self._charge(end - start)
        if kind == "scalars":
            return struct.unpack_from(f"<{count}{of}", content, start)
        if kind == "string":
            return decode(content[start:end])
        if kind == "bytes":
            return content[start:end]
        if kind == "columns":
            return Columns(content, of, start, count) if count else None
        return self._tables(of, start, count)

    def _unknown_slot(self, table: str, position: int) -> int | None:
        """The first slot past the table's own that holds something."""
        content, known = self._content, len(self._schema.fields(table))
        vtable = position - _i32(content, position)[0]
        count = _u16(content, vtable)[0] // 2 - 2
        if count <= known:
            return None
        self._charge(2 * count)
        size, *offsets = struct.unpack_from(f"<{count + 1}H", content, vtable + 2)
        ends = dict(itertools.pairwise(sorted({*offsets, size})))
        for slot, offset in enumerate(offsets[known:], known):
            extent = ends.get(offset, 0) - offset
            if offset and not self._is_empty(position + offset, extent, position + size):
                return slot
        return None

    def _is_empty(self, position: int, extent: int, table_end: int) -> bool:
        """Whether a field of no known type is a zero, or leads to a vector or text of no length."""
        stored = bytes(self._view[position : position + min(extent, 8)])
        if stored and not any(stored):
            return True
        if not 4 <= len(stored) < 8:
            return False
        target = position + _u32(stored, 0)[0]
        is_outside = target >= table_end and target % 4 == 0
        return is_outside and self._view[target : target + 4] == bytes(4)

    def _charge(self, cost: int) -> None:
        self._allowance -= cost
        if self._allowance < 0:
            raise damaged("its tables overlap, and describe far more than it holds")

    def _tables(self, table: str, start: int, count: int) -> list[Record]:
        if count * _TABLE_COST > self._allowance:
            raise damaged(f"it lists {count} of {table}, far more than it can hold")
        offsets = struct.unpack_from(f"<{count}I", self._content, start)
        return [self.table(table, start + 4 * i + offset) for i, offset in enumerate(offsets)]
