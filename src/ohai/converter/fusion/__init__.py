"""Replaces runs of nodes with the one primitive that computes the same."""

from __future__ import annotations

from ohai.converter.fusion import absorption, patterns
from ohai.graph import Graph, Node, Value


def fuse(graph: Graph) -> None:
    """Patterns are found first, while they are still spelled as the source spelled them."""
    for rewrites in (patterns.REWRITES, absorption.REWRITES):
        for result in [node.outputs[0] for node in graph.nodes]:
            for rewrite in rewrites:
                node = graph.producer(result)
                if node is not None and (better := rewrite(graph, node)) is not None:
                    _replace(graph, node, better)


def _replace(graph: Graph, node: Node, better: Node | Value) -> None:
    if isinstance(better, Node):
        graph.insert(better)
    elif node.outputs[0] not in graph.outputs:
        graph.substitute({node.outputs[0]: better})
        graph.remove(node)
    _remove_unused_sources(graph, node)


def _remove_unused_sources(graph: Graph, node: Node) -> None:
    """At once, so that the next rewrite sees which values have a single user."""
    pending = list(node.inputs)
    while pending:
        producer = graph.producer(pending.pop())
        if producer is not None and not any(map(graph.is_used, producer.outputs)):
            graph.remove(producer)
            pending += producer.inputs
