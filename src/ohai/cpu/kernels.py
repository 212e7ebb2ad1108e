"""The native kernels as Python sees them: which set runs, and how arguments become words."""

from __future__ import annotations

import functools
import os
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from ohai._kernels import ffi, lib
from ohai.errors import ConfigError

REFERENCE = "reference"
_LANES = {"avx512": 16, "avx2": 8, "sse2": 4, "neon": 4}
# The sets that add dot products of bytes to one of those.
_EXTENDED = {"avx512vnni": "avx512", "avxvnni": "avx2", "neondot": "neon"}


class InstructionSet(NamedTuple):
    name: str
    number: int
    lanes: int  # Floats in a vector.

    @staticmethod
    def named(name: str, number: int) -> InstructionSet:
        return InstructionSet(name, number, _LANES[_EXTENDED.get(name, name)])

    @property
    def is_native(self) -> bool:
        return self.name != REFERENCE

    @property
    def multiplies_bytes(self) -> bool:
        """Whether it has a dot product of bytes, which sums in 32 bits."""
        return self.name in _EXTENDED

    @property
    def byte_offset(self) -> int:
        """What products of bytes add to their inputs: x86's take one side unsigned."""
        return 0 if self.name.startswith("neon") else 128


@functools.cache
def instruction_sets() -> dict[str, InstructionSet]:
    """Those that this machine can run, the fastest first."""
    sets = {
        name: InstructionSet.named(name, number)
        for number, name in enumerate(_names(lib.isa_names))
        if lib.isa_is_supported(name.encode())
    }
    baseline = list(sets.values())[-1]  # It makes the copies that even a plan of references has.
    return sets | {REFERENCE: InstructionSet(REFERENCE, baseline.number, 1)}


def chosen_instruction_set() -> InstructionSet:
    sets = instruction_sets()
    name = os.environ.get("OHAI_ISA", "").strip().lower() or next(iter(sets))
    if name not in sets:
        raise ConfigError(f"OHAI_ISA is {name!r}, and this machine has {', '.join(sets)}")
    return sets[name]


class Field(NamedTuple):
    position: int
    words: int
    is_pointer: bool


class Signature(NamedTuple):
    """A kernel's argument struct, flattened to words behind a step's header."""

    number: int
    pointers: int
    words: int
    fields: dict[str, Field]
    layout: struct.Struct


HEADER_WORDS: int = ffi.sizeof("struct step") // 8


@functools.cache
def kernel_names() -> list[str]:
    """By their numbers."""
    return _names(lib.kernel_names)


@functools.cache
def signature(kernel: str) -> Signature:
    fields, codes = {}, ""
    for name, field in ffi.typeof(f"struct {kernel}_args").fields:
        own = "".join(_codes(field.type))
        fields[name] = Field(HEADER_WORDS + len(codes), len(own), own[0] == "Q")
        codes += own
    pointers = codes.count("Q")
    if "Q" in codes[pointers:] or len(codes) > lib.MOST_ARGUMENT_WORDS:
        raise TypeError(f"{kernel}_args must have its pointers first, and fit a step")
    layout = struct.Struct("q" * HEADER_WORDS + codes)
    return Signature(kernel_names().index(kernel), pointers, len(codes), fields, layout)


def _codes(ctype: Any) -> Iterator[str]:
    if ctype.kind == "struct":
        for _, field in ctype.fields:
            yield from _codes(field.type)
    elif ctype.kind == "array":
        yield "".join(_codes(ctype.item)) * ctype.length
    else:
        yield "Q" if ctype.kind == "pointer" else {"int64_t": "q", "double": "d"}[ctype.cname]


def _names(text: Any) -> list[str]:
    return str(ffi.string(text), "ascii").split()
