"""Checks on the options that the quantisers share."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ohai.errors import ConfigError
from ohai.graph import Graph, Node
from ohai.support.text import quoted


def skipped_names(graph: Graph, skip: Iterable[str]) -> set[str]:
    """The nodes that `skip` names, by their own names or by that of their source's node.

    A misspelt name is refused, because the node that it meant would be quantised unnoticed.
    """
    names = {skip} if isinstance(skip, str) else set(skip)
    origins = {node.name: _origin(node) for each in graph.parts for node in each.nodes}
    if missing := sorted(names - {*origins, *origins.values()}):
        raise ConfigError(f"the model has no node {', '.join(map(quoted, missing))} to skip")
    return {name for name, origin in origins.items() if name in names or origin in names}


def _origin(node: Node) -> str:
    """A source's node `head` may become several, such as `head/MatMulFusion:1`."""
    return re.sub(rf"/{re.escape(node.op.primitive)}(:\d+)?$", "", node.name)
