"""Recognises the products of a spectral front end, which must stay in float.

A spectrum spans far more than int8's 48 dB, and the logarithm that follows magnifies what is lost.
"""

from __future__ import annotations

import numpy as np

from ohai.graph import Array, Graph, Node, Value

_PRODUCTS = ("Conv2DFusion", "Conv2dTransposeFusion", "FullConnection", "MatMulFusion")
_FEWEST_WAVES, _MOST_WAVES = 4, 8
# Leaves room for a basis that was stored as float16. Learned weights miss by about 1.
_WAVE_TOLERANCE = 0.02
# A filter bank's logarithm follows within this many nodes: a floor, a transpose and the like.
_FURTHEST_LOGARITHM = 5


def spectral_nodes(main: Graph) -> set[Node]:
    """The products by a Fourier basis or a bank of filters, and the look-ups of waves."""
    return {
        node
        for graph in main.parts
        for node in graph.nodes
        if (node.op.primitive in _PRODUCTS and _is_spectral(graph, node)) or _looks_up_waves(node)
    }


def _looks_up_waves(node: Node) -> bool:
    """As a rotary embedding does. Every layer turns its keys by these, so their errors add up."""
    table = node.inputs[0].data if node.op.primitive == "Gather" and node.inputs else None
    if table is None or table.dtype.kind != "f" or table.ndim != 2:
        return False
    # From one position to the next, even the quickest wave turns too little to tell.
    return any(_are_waves(table[::step]) for step in (2, 16))


def _is_spectral(graph: Graph, node: Node) -> bool:
    weights = next((value.data for value in node.inputs[:2] if value.data is not None), None)
    if weights is None or weights.dtype.kind != "f" or weights.ndim < 2 or not weights.size:
        return False
    weights = np.atleast_2d(weights.squeeze())
    matrix = weights.reshape(len(weights), -1)
    # Cosines and sines come one block after the other, or in turns.
    if any(_are_waves(side[::step]) for side in (matrix, matrix.T) for step in (1, 2)):
        return True
    return _feeds_logarithm(graph, node.outputs[0]) and bool(matrix.min() >= 0)


def _are_waves(rows: Array) -> bool:
    """Whether rows are waves of evenly spaced frequencies, under any window.

    Then, in each column, an entry's two neighbours add up to one multiple of it, since
    cos((f - 1) t) + cos((f + 1) t) = 2 cos(t) cos(f t). The constant wave is often scaled apart.
    """
    waves = rows[1 : 1 + min(_MOST_WAVES, max(len(rows) // 2 - 1, _FEWEST_WAVES))].astype(float)
    if len(waves) < _FEWEST_WAVES or not np.isfinite(waves).all():
        return False
    middle, neighbours = waves[1:-1], waves[:-2] + waves[2:]
    energy = (middle**2).sum(0)
    multiples = (middle * neighbours).sum(0) / np.where(energy > 0, energy, 1)
    misfit = np.linalg.norm(neighbours - multiples * middle)
    # Rows that are merely alike have the multiple 2 everywhere.
    varies = energy.any() and np.ptp(multiples[energy > 0]) > 1
    return bool(varies and misfit < _WAVE_TOLERANCE * np.linalg.norm(waves))


def _feeds_logarithm(graph: Graph, result: Value) -> bool:
    values = [result]
    for _ in range(_FURTHEST_LOGARITHM):
        users = {user for value in values for user in graph.users(value)}
        if any(user.op.primitive in ("Log", "Log1p") for user in users):
            return True
        values = [v for user in users if user.op.primitive not in _PRODUCTS for v in user.outputs]
    return False
