"""Moves element-wise operators ahead of the Squeeze that follows a one-dimensional convolution.

A file gives each such layer an axis of 1 and takes it away again, which keeps the layer from
fusing with its activation and its residual.
"""

from __future__ import annotations

import numpy as np

from ohai.graph import Node, Value
from ohai.ops.reshaping import Squeeze, Unsqueeze
from ohai.passes.rewriting import Site

_IMAGE_RANK = 4


def sink_squeeze(site: Site, node: Node) -> Node | None:
    """The Squeeze that ends up last still refuses any input whose size there is not 1."""
    if not node.op.is_elementwise or site.rank(node.outputs[0]) != _IMAGE_RANK - 1:
        return None
    found = next(filter(None, (squeezed_image(site, value) for value in node.inputs)), None)
    computed = [value for value in node.inputs if value.constant is None]
    if found is None or any(site.rank(value) != _IMAGE_RANK - 1 for value in computed):
        return None
    _, axis = found
    result = site.add(node.op, *(_as_image(site, v, axis) for v in node.inputs), name=node.name)
    return node.replace(op=Squeeze(axis=(axis,)), inputs=[result])


def squeezed_image(site: Site, value: Value) -> tuple[Value, int] | None:
    """The image behind `value`, and its height or width axis, which was dropped."""
    made = site.made_by(value, Squeeze)
    if made is None or len(made.inputs) != 1 or made.op.axis not in ((1,), (2,)):
        return None
    (image,), (axis,) = made.inputs, made.op.axis
    return (image, axis) if site.rank(image) == _IMAGE_RANK else None


def _as_image(site: Site, value: Value, axis: int) -> Value:
    if (data := value.constant) is not None:
        spans_axis = data.ndim >= _IMAGE_RANK - axis
        return value.replace(data=np.expand_dims(data, axis - _IMAGE_RANK)) if spans_axis else value
    image, dropped = squeezed_image(site, value) or (value, None)
    if dropped == axis:
        return image
    return site.add(Unsqueeze(axis=(axis,)), value, name=f"{value.name}/Unsqueeze")
