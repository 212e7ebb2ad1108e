"""The order in which a normalised graph is rewritten for the CPU."""

from __future__ import annotations

from collections.abc import Sequence

from ohai.graph import Graph, Node, Operand, TensorType, Value
from ohai.ops.reshaping import Squeeze, Unsqueeze
from ohai.ops.selection import Select
from ohai.passes.folding import fold_constants
from ohai.passes.rewrites import (
    attention,
    chains,
    clamped_norms,
    compact,
    gru,
    integer,
    layers,
    norms,
    spelled_out,
    trained,
    transposes,
)
from ohai.passes.rewriting import Site, rewrite_all
from ohai.shapes.inference import infer_types


def simplify(graph: Graph) -> dict[Value, Value]:
    """Fold constants in place, keeping every other node. Gives each folded value's constant."""
    graph.prune()
    rewrite_all(Site(graph, {}), [compact.keep_matrix_compact])
    return fold_constants(graph)


def fuse(
    source: Graph,
    input_types: Sequence[TensorType | None],
    cpu: integer.Cpu,
    subgraphs: Sequence[Graph] | None = None,
) -> Graph:
    """A quicker graph, with the same inputs and outputs, for any shapes of these ranks.

    `subgraphs` are the model's, for a `source` that is itself one of them.
    """
    graph = source.shallow_copy()
    graph.prune()
    gru.fuse_grus(graph, subgraphs)
    rewrite_all(Site(graph, {}), [compact.gather_before_decoding])
    if integer.has_quantized_activations(graph):  # Before their weights are folded to floats.
        rewrite_all(_typed_site(graph, input_types), integer.rewrites(cpu))
    simplify(graph)
    site = _typed_site(graph, input_types)
    rewrite_all(site, transposes.REWRITES)
    rewrite_all(site, [*spelled_out.REWRITES, *norms.REWRITES])
    rewrite_all(site, [attention.fuse_attention])
    rewrite_all(site, [*trained.REWRITES, *layers.REWRITES])
    rewrite_all(site, [chains.extend_chain])
    rewrite_all(site, [clamped_norms.fuse_clamp_gradient])
    rewrite_all(site, [clamped_norms.fuse_clamp])
    return graph


def _typed_site(graph: Graph, input_types: Sequence[TensorType | None]) -> Site:
    return Site(graph, _with_fixed_ranks(graph, infer_types(graph, input_types)))


def _with_fixed_ranks(graph: Graph, known: dict[Value, Operand]) -> dict[Value, Operand]:
    """`known`, less the values whose rank another shape could change."""
    for node in graph.nodes:
        is_unknown = any(value not in known for value in node.inputs)
        if is_unknown or isinstance(node.op, Select) or _squeezes_all(node, known):
            for value in node.outputs:
                known.pop(value, None)
    return known


def _squeezes_all(node: Node, known: dict[Value, Operand]) -> bool:
    """Given no axes, both of these operators drop every dimension that is 1."""
    if not isinstance(node.op, Squeeze | Unsqueeze):
        return False
    return not (known[node.inputs[1]].size if len(node.inputs) > 1 else node.op.axis)
