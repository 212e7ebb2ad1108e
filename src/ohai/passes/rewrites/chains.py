"""Joins image layers whose results outgrow the cache, so that they can run a band at a time."""

from __future__ import annotations

from ohai.graph import Node
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.fused import Chain, as_fused
from ohai.ops.pooling import Pooling
from ohai.passes.rewriting import Site

# A result this large would not stay in a core's own cache until the next layer reads it.
LEAST_RESULT_BYTES = 512 << 10
# Every band reads all the chain's weights again.
_MOST_WEIGHT_BYTES = 96 << 10
_MOST_LINKS = 8


def extend_chain(site: Site, node: Node) -> Node | None:
    if not _works_by_rows(site, node):
        return None
    link = node.op, len(node.inputs) - 1
    previous = site.private_producer(node.inputs[0], node)
    if previous and _is_large(site, previous):
        links = previous.op.links if isinstance(previous.op, Chain) else ()
        if not links and _works_by_rows(site, previous):
            links = ((previous.op, len(previous.inputs) - 1),)
        if 0 < len(links) < _MOST_LINKS:
            inputs = previous.inputs + node.inputs[1:]
            return node.replace(op=Chain(links=(*links, link)), inputs=inputs)
    # Alone too, because each phase of a transposed convolution is a pass over the whole result.
    if isinstance(as_fused(node.op).core, Conv2dTransposeFusion) and _is_large(site, node):
        return node.replace(op=Chain(links=(link,)))
    return None


def _is_large(site: Site, node: Node) -> bool:
    result = site.operand(node.outputs[0])
    if result is None:
        return False
    return site.sizes_vary or result.nbytes >= LEAST_RESULT_BYTES * max(1, result.shape[0])


def _works_by_rows(site: Site, node: Node) -> bool:
    core = as_fused(node.op).core
    if not (node.outputs and site.is_float(node.outputs[0])):
        return False
    if isinstance(core, Pooling):
        return not core.global_
    if not isinstance(core, Conv2DFusion | Conv2dTransposeFusion):
        return False
    weights = node.inputs[1].constant
    return weights is not None and weights.nbytes <= _MOST_WEIGHT_BYTES
