"""Names from a model are untrusted: these keep them plain text."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

_LONGEST_NAME = 200
_MOST_DIMS = 64


def decode(raw: bytes) -> str:
    """Any bytes as a string that `encode` turns back exactly."""
    return raw.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def printable(text: str) -> str:
    """One line, with control characters and undecodable bytes escaped."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(name: str) -> str:
    """A name as it appears in a message."""
    if len(name) > _LONGEST_NAME:
        name = name[:_LONGEST_NAME] + "..."
    return f"'{printable(name)}'"


def dims(shape: Iterable[int]) -> str:
    """A shape as it appears in a message: [1,3,224,224]."""
    shown = list(map(str, itertools.islice(shape, _MOST_DIMS + 1)))
    if len(shown) > _MOST_DIMS:
        shown[-1] = "..."
    return "[" + ",".join(shown) + "]"
