"""Checks on the options that the quantisers share."""

from __future__ import annotations

from collections.abc import Iterable

from ohai.errors import ConfigError
from ohai.graph import Graph
from ohai.support.text import quoted


def skipped_names(graph: Graph, skip: Iterable[str]) -> set[str]:
    """A misspelt name is refused, because the node that it meant would be quantised unnoticed."""
    names = {skip} if isinstance(skip, str) else set(skip)
    known = {node.name for each in graph.parts for node in each.nodes}
    if missing := sorted(names - known):
        raise ConfigError(f"the model has no node {', '.join(map(quoted, missing))} to skip")
    return names
