"""Tells which of a model's inputs of four axes are images, by their shapes and their readers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import onnx

from ohai.format.onnx.wrapped import fed_inputs
from ohai.graph import DType, Format, Shape
from ohai.ops.layout import TO_NCHW

# Their first input is [N, C, H, W] by definition.
_IMAGE_LAYERS = (
    *("Conv", "ConvInteger", "ConvTranspose", "DeformConv", "QLinearConv", "FusedConv"),
    *("AveragePool", "LpPool", "MaxPool", "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool"),
    *("BatchNormalization", "GroupNormalization", "InstanceNormalization", "LRN"),
    *("DepthToSpace", "GridSample", "MaxUnpool", "RoiAlign", "SpaceToDepth"),
)
_PRODUCTS = ("Einsum", "Gemm", "MatMul", "MatMulInteger", "QLinearMatMul", "FusedMatMul")
_MOVE_AXES = (
    *("Flatten", "Gather", "GatherND", "NonZero", "Reshape", "Squeeze", "Transpose", "Unsqueeze"),
    *("DFT", "GRU", "LSTM", "OneHot", "RNN", "STFT"),
)
_PICTURE_CHANNELS = (1, 3, 4)


class _Use(NamedTuple):
    node: onnx.NodeProto
    position: int
    inputs: Sequence[Hashable]
    outputs: Sequence[Hashable]


class ImageFinder:
    """Follows tensors through subgraphs and functions. A name is paired with its function."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._uses: dict[Hashable, list[_Use]] = {}
        self._index(model.graph.node, None)
        for key, function in self._functions.items():
            self._index(function.node, key)
        inputs = [(None, info.name) for info in fed_inputs(model.graph)]
        uses = self._reached(inputs, lambda use: True)
        self._computed = {*inputs, *(name for use in uses for name in use.outputs)}

    def layout(self, name: str, dtype: DType, shape: Shape) -> Format | None:
        """NCHW or NHWC for an image that has that layout in the source, and None for the rest."""
        in_place = list(self._reached([(None, name)], _keeps_axes))
        if any(use.node.op_type in _IMAGE_LAYERS and use.position == 0 for use in in_place):
            return Format.NCHW
        if any(map(_puts_channels_first, in_place)):
            return Format.NHWC
        # Pixels may also be cut into patches, flattened, or split by channel before any layer.
        ends = [use for use in self._reached([(None, name)], _is_no_layer) if not _is_no_layer(use)]
        if dtype.kind not in "fu" or any(map(self._is_attention, ends)):
            return None
        if shape[3] in _PICTURE_CHANNELS:
            return Format.NHWC
        return Format.NCHW if shape[1] == 3 or (shape[1] == 1 and ends) else None

    def _is_attention(self, use: _Use) -> bool:
        if use.node.op_type in _PRODUCTS:
            return self._computed.issuperset(use.inputs[:2])
        return use.node.op_type not in _IMAGE_LAYERS

    def _reached(self, names: Iterable[Hashable], passes: Callable[[_Use], bool]) -> Iterator[_Use]:
        """The uses of `names`, and of the results of every use that `passes`."""
        pending = list(names)
        seen = set(pending)
        while pending:
            for use in self._uses.get(pending.pop(), ()):
                yield use
                if passes(use):
                    pending += set(use.outputs) - seen
                    seen.update(use.outputs)

    def _index(self, nodes: Iterable[onnx.NodeProto], scope: Hashable) -> None:
        for node in nodes:
            inputs, outputs = _scoped(scope, node.input), _scoped(scope, node.output)
            key = node.domain, node.op_type, node.overload
            if (function := self._functions.get(key)) is not None:
                self._link(inputs, _scoped(key, function.input))
                self._link(_scoped(key, function.output), outputs)
            elif bodies := [a.g for a in node.attribute if a.type == a.GRAPH]:
                for body in bodies:
                    self._index(body.node, scope)
                    results = _scoped(scope, (info.name for info in body.output))
                    self._link(inputs, _scoped(scope, (info.name for info in body.input)))
                    self._link(results[-len(outputs) :], outputs)
            elif node.op_type not in ("Shape", "Size"):
                for position, name in enumerate(inputs):
                    self._uses.setdefault(name, []).append(_Use(node, position, inputs, outputs))

    def _link(self, sources: Sequence[Hashable], targets: Sequence[Hashable]) -> None:
        copy = onnx.NodeProto(op_type="Identity")
        for name, target in zip(sources, targets, strict=False):
            self._uses.setdefault(name, []).append(_Use(copy, 0, [name], [target]))


def _scoped(scope: Hashable, names: Iterable[str]) -> list[Hashable]:
    """One that is left out has the empty name, and equals no other."""
    return [(scope, name) if name else object() for name in names]


def _is_no_layer(use: _Use) -> bool:
    kind = use.node.op_type
    return kind not in (*_IMAGE_LAYERS, *_PRODUCTS, "Softmax") and "Attention" not in kind


def _keeps_axes(use: _Use) -> bool:
    drops_axes = any(a.name == "keepdims" and not a.i for a in use.node.attribute)
    return _is_no_layer(use) and use.node.op_type not in _MOVE_AXES and not drops_axes


def _puts_channels_first(use: _Use) -> bool:
    node = use.node
    return node.op_type == "Transpose" and any(tuple(a.ints) == TO_NCHW for a in node.attribute)
