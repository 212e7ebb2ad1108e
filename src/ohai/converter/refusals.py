"""The one error that tells of all the nodes that cannot be converted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ohai.errors import Error, UnsupportedError
from ohai.support.text import printable, quoted

# What rules and the libraries under them raise on a node that breaks its operator's definition.
MALFORMED = (ValueError, LookupError, TypeError, ArithmeticError, RuntimeError)

_NAMES_SHOWN = 3


class Refusal(NamedTuple):
    node: str
    op_type: str
    reason: str


class Blocked(Exception):
    """A node needs the result of one that was refused."""


class Unconvertible(UnsupportedError):
    """Some nodes have no form in a `.ms` model. `refusals` lists them all."""

    def __init__(self, refusals: Iterable[Refusal]) -> None:
        self.refusals = list(refusals)
        causes: dict[str, dict[str, list[str]]] = {}
        for node, op_type, reason in self.refusals:
            causes.setdefault(reason, {}).setdefault(op_type, []).append(node)
        listed = "; ".join(f"{reason} ({_by_operator(nodes)})" for reason, nodes in causes.items())
        count = len(self.refusals)
        nodes = "node" if count == 1 else "nodes"
        super().__init__(f"cannot convert {count} {nodes}: {listed}")


def reason_for(error: Exception) -> str:
    return printable(str(error) if isinstance(error, Error) else f"it is malformed: {error}")


def _by_operator(nodes: Mapping[str, Sequence[str]]) -> str:
    return ", ".join(f"{printable(op_type)} {_some(names)}" for op_type, names in nodes.items())


def _some(names: Sequence[str]) -> str:
    shown, others = ", ".join(map(quoted, names[:_NAMES_SHOWN])), len(names) - _NAMES_SHOWN
    return f"{shown} and {others} more" if others > 0 else shown
