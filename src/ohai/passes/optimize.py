"""The order in which a normalised graph is rewritten for the CPU."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ohai.errors import Error
from ohai.graph import DType, Graph, Node, Operand, TensorType, Value
from ohai.ops.control import Repeat
from ohai.ops.quantization import Quantize
from ohai.ops.reshaping import Squeeze, Unsqueeze
from ohai.ops.selection import Select
from ohai.passes import zero_rows
from ohai.passes.folding import fold_constants
from ohai.passes.rewrites import (
    attention,
    chains,
    clamped_norms,
    compact,
    for_phone,
    integer,
    layers,
    norms,
    pointwise,
    spelled_out,
    squeezes,
    trained,
    transposes,
)
from ohai.passes.rewriting import Site, rewrite_all
from ohai.shapes.inference import infer_types
from ohai.shapes.likely import add_likely_types


class FusedGraph(Graph):
    """`ranks`, with their data types, are those that the rewrites may have counted on."""

    ranks: dict[Value, tuple[DType, int]]


class RankChanged(Exception):
    """At these sizes a value has another rank than the one that its graph was rewritten for."""


def simplify(graph: Graph) -> dict[Value, Value]:
    """Fold constants in place, keeping every other node. Gives each folded value's constant."""
    graph.prune()
    if integer.has_quantized_activations(graph):
        rewrite_all(Site(graph, {}), [integer.round_as_a_phone])
    rewrite_all(Site(graph, {}), [for_phone.pick_in_own_type, compact.keep_matrix_compact])
    return fold_constants(graph)


def fuse(source: Graph, input_types: Sequence[TensorType | None]) -> Graph:
    """A quicker graph, with the same inputs and outputs, for any shapes of these ranks."""
    graph = FusedGraph(source.inputs, source.outputs, source.nodes, source.name)
    graph.prune()
    rewrite_all(Site(graph, {}), [compact.gather_before_decoding])
    if integer.has_quantized_activations(graph):  # Before their weights are folded to floats.
        rewrite_all(Site(graph, {}), [zero_rows.drop_row])
        has_grids = any(isinstance(node.op, Quantize) for node in graph.nodes)
        site = _typed_site(graph, input_types) if has_grids else Site(graph, {})
        for rewrites in integer.PASSES:
            rewrite_all(site, rewrites)
    simplify(graph)
    site = _typed_site(graph, input_types)
    rewrite_all(site, for_phone.REWRITES)
    rewrite_all(site, transposes.REWRITES)
    rewrite_all(site, [*spelled_out.REWRITES, *norms.REWRITES])
    rewrite_all(site, [attention.fuse_attention, attention.fuse_cache_update])
    rewrite_all(site, [squeezes.sink_squeeze])
    rewrite_all(site, [*trained.REWRITES, *layers.REWRITES])
    rewrite_all(site, [chains.extend_chain])
    rewrite_all(site, [clamped_norms.fuse_clamp_gradient])
    rewrite_all(site, [clamped_norms.fuse_clamp])
    rewrite_all(site, [layers.fuse_multiply_add])
    rewrite_all(site, [pointwise.join_pointwise])
    for node in graph.nodes:
        if isinstance(node.op, Repeat):
            graph.insert(node.replace(op=_with_fused_body(site, node, node.op)))
    operands = {value: site.operand(value) for value in graph.values()}
    graph.ranks = {value: (x.dtype, x.rank) for value, x in operands.items() if x}
    return graph


def check_ranks(graph: Graph, known: Mapping[Value, Operand]) -> None:
    """The guard of a fused graph. Any other is right for all ranks."""
    if isinstance(graph, FusedGraph):
        for value in graph.ranks.keys() & known.keys():
            if graph.ranks[value] != (known[value].dtype, known[value].rank):
                raise RankChanged


def _with_fused_body(site: Site, node: Node, op: Repeat) -> Repeat:
    types = [site.operand(value) for value in node.inputs[2:]]
    try:
        return op.replace(body=fuse(op.body, types))
    except Error:  # A fault in the body is one only if there is a pass.
        return op


def _typed_site(graph: Graph, input_types: Sequence[TensorType | None]) -> Site:
    known = infer_types(graph, input_types)
    add_likely_types(graph, known)
    return Site(graph, _with_fixed_ranks(graph, known))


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
