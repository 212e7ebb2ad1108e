"""Recognises attention, and the update of its cache."""

from __future__ import annotations

from ohai.graph import Node, Value, dtypes
from ohai.ops.comparison import NotEqual
from ohai.ops.fused import ScaledAttention, UpdateCache
from ohai.ops.joining import Concat
from ohai.ops.matmul import MatMulFusion
from ohai.ops.scatter import ScatterNdUpdate
from ohai.ops.selection import Where
from ohai.ops.softmax import Softmax
from ohai.passes.rewrites.algebra import as_product, terms
from ohai.passes.rewriting import Site


def fuse_cache_update(site: Site, node: Node) -> Node | None:
    """Node by node, a cache would be copied twice for each token."""
    if type(node.op) is not ScatterNdUpdate or not site.is_float(node.outputs[0]):
        return None
    join = site.private_producer(node.inputs[0], node)
    if join is None or not isinstance(join.op, Concat) or len(join.inputs) != 2:
        return None
    choice = site.private_producer(join.inputs[0], join)
    if choice is None or not isinstance(choice.op, Where) or len(choice.inputs) != 3:
        return None
    condition = site.operand(choice.inputs[0])
    if condition is None or condition.dtype != dtypes.BOOL:
        return None
    inputs = [*choice.inputs, join.inputs[1], *node.inputs[1:]]
    return node.replace(op=UpdateCache(join=join.op), inputs=inputs)


def fuse_attention(site: Site, node: Node) -> Node | None:
    """A product, a scale, perhaps a mask, a softmax and another product."""
    mix = _plain_product(site, node.outputs[0])
    if mix is None or mix[0].transpose_a:
        return None
    guarded, value = mix[1]
    weights = _without_nan_guard(site, guarded)
    softmax, rank = site.graph.producer(weights), site.rank(weights)
    if softmax is None or not isinstance(softmax.op, Softmax) or not rank:
        return None
    if site.graph.sole_user(guarded) is None:
        return None
    if softmax.op.axis not in ((-1,), (rank - 1,)):
        return None
    masked = softmax.inputs[0]
    for scaled, mask in [(masked, None), *terms(site, masked)]:
        scale, product = _unscaled(site, scaled)
        score = _plain_product(site, product)
        if score and all(site.graph.sole_user(v) for v in (masked, scaled, product)):
            (query_scale, query), (key_scale, key) = (_unscaled(site, v) for v in score[1])
            op = ScaledAttention(
                score=score[0],
                mix=mix[0],
                scale=scale * query_scale * key_scale,
                clears_nan=weights is not guarded,
            )
            return node.replace(op=op, inputs=[query, key, value, *([mask] if mask else [])])
    return None


def _without_nan_guard(site: Site, value: Value) -> Value:
    """x, if `value` is `where(x != x, 0, x)`: PyTorch's answer to a row that is wholly masked."""
    choice = site.made_by(value, Where)
    if choice is None or len(choice[1]) != 3:
        return value
    condition, filler, x = choice[1]
    test = site.made_by(condition, NotEqual)
    return x if test and test[1] == (x, x) and site.scalar(filler, x) == 0 else value


def _plain_product(site: Site, value: Value) -> tuple[MatMulFusion, tuple[Value, ...]] | None:
    """A product of two computed float matrices. Constant ones are better packed once."""
    made = site.made_by(value, MatMulFusion)
    if made is None or len(made[1]) != 2 or not site.is_float(value):
        return None
    return made if made[1][1].data is None else None


def _unscaled(site: Site, value: Value) -> tuple[float, Value]:
    coefficient, factors = as_product(site, value, depth=1)
    return (coefficient, factors[0]) if len(factors) == 1 else (1, value)
