"""Drops steps that the next one undoes. They cost this CPU next to nothing, but not a phone."""

from __future__ import annotations

import numpy as np

from ohai.graph import Node, Value
from ohai.ops.activation import Activation
from ohai.ops.reshaping import Flatten, Reshape, Squeeze, Unsqueeze
from ohai.ops.unary import Cast, Round
from ohai.passes.rewrites.algebra import terms
from ohai.passes.rewriting import Site


def reshape_once(site: Site, node: Node) -> Node | None:
    if not isinstance(node.op, Reshape):
        return None
    x, target = node.inputs
    first = site.made_by(x, Reshape, Flatten, Squeeze, Unsqueeze)
    # A 0 would copy a size of the tensor in between.
    if first is None or target.constant is None or not target.constant.all():
        return None
    return node.replace(inputs=[first.inputs[0], target])


def keep_unit_axes(site: Site, node: Node) -> Value | None:
    """An Unsqueeze of a Squeeze, as between one-dimensional convolutions."""
    if not isinstance(node.op, Unsqueeze) or not node.op.axis:
        return None
    squeeze = site.made_by(node.inputs[0], Squeeze)
    return squeeze.inputs[0] if squeeze and squeeze.op.axis == node.op.axis else None


def keep_levels_float(site: Site, node: Node) -> Value | None:
    """Quantised levels need not become integers, only to be read as floats again."""
    if not isinstance(node.op, Cast) or not site.is_float(node.outputs[0]):
        return None
    cast, levels = site.made_by(node.inputs[0], Cast), site.operand(node.inputs[0])
    if cast is None or levels is None or levels.dtype.kind not in "iu":
        return None
    clamped, bounds = cast.inputs[0], np.iinfo(levels.dtype)
    clamp = site.made_by(clamped, Activation)
    if clamp is None or clamp.op.bounds != (bounds.min, bounds.max):
        return None
    return clamped if _is_whole_sum(site, clamp.inputs[0]) else None


def _is_whole_sum(site: Site, value: Value) -> bool:
    def is_whole(term: Value) -> bool:
        if term.constant is not None:
            return bool((term.constant == np.rint(term.constant)).all())
        return site.made_by(term, Round) is not None

    return is_whole(value) or any(all(map(is_whole, pair)) for pair in terms(site, value))
