"""The one error that tells of all the nodes that cannot be converted."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ohai.errors import UnsupportedError
from ohai.support.text import printable, quoted

_NAMES_SHOWN = 3


class Refusal(NamedTuple):
    node: str
    op_type: str
    reason: str


class Unconvertible(UnsupportedError):
    """Some nodes have no form in a `.ms` model. `refusals` lists them all."""

    def __init__(self, refusals: Iterable[Refusal]) -> None:
        self.refusals = list(refusals)
        causes: dict[str, dict[str, list[str]]] = {}
        for node, op_type, reason in self.refusals:
            causes.setdefault(reason, {}).setdefault(op_type, []).append(node)
        listed = "; ".join(f"{reason} ({_by_operator(nodes)})" for reason, nodes in causes.items())
        count = len(self.refusals)
        super().__init__(f"cannot convert {count} node{'s' * (count != 1)}: {listed}")


def _by_operator(nodes: Mapping[str, Sequence[str]]) -> str:
    return ", ".join(f"{printable(op_type)} {_some(names)}" for op_type, names in nodes.items())


def _some(names: Sequence[str]) -> str:
    shown, others = ", ".join(map(quoted, names[:_NAMES_SHOWN])), len(names) - _NAMES_SHOWN
    return f"{shown} and {others} more" if others > 0 else shown
