"""What the rules write ONNX with."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ohai.errors import UnsupportedError
from ohai.graph import Array, DType, Operand, Shape
from ohai.support.names import Names
from ohai.support.text import printable

# Larger than any size that an attribute or a parameter will name.
_STAND_IN_SIZE = 1 << 29


class Untranslatable(UnsupportedError):
    """ONNX cannot say exactly what the node means."""


class OnnxTensor:
    """A value as a rule sees it. `dims` has -1 for a size that differs from run to run.

    The properties that need fixed sizes or values refuse the node if there are none, so a rule
    is correct for varying shapes without thinking of them.
    """

    def __init__(self, known: Operand, name: str = "") -> None:
        self.name = name
        self.dtype, self.dims, self.data = known.dtype, known.shape, known.data

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def is_fixed(self) -> bool:
        return -1 not in self.dims

    def size(self, axis: int) -> int:
        if self.dims[axis] < 0:
            raise Untranslatable(f"it needs a fixed size on axis {axis % self.rank}")
        return self.dims[axis]

    @property
    def shape(self) -> Shape:
        return tuple(map(self.size, range(self.rank)))

    @property
    def values(self) -> Array:
        if self.data is None:
            raise Untranslatable("it needs constant parameters")
        return self.data

    def ints(self) -> Shape:
        return tuple(self.values.ravel().tolist())

    @property
    def operand(self) -> Operand:
        return Operand(self.dtype, self.shape, self.data)

    @property
    def stand_in(self) -> Operand:
        """With a huge size for each varying one: for answers that do not depend on those sizes."""
        sizes = tuple(_STAND_IN_SIZE if size < 0 else size for size in self.dims)
        return Operand(self.dtype, sizes, self.data)

    def scalar(self, value: Any) -> Array:
        """A constant that combines with this tensor."""
        return np.asarray(value).astype(self.dtype).reshape(())


# A tensor of the graph, the name of an ONNX result, or a constant.
Source = OnnxTensor | str | Array
# The types of a node's outputs.
Results = Sequence[OnnxTensor]


def int64s(values: Iterable[int]) -> Array:
    return np.array(list(values), np.int64)


class OnnxBuilder:
    """Collects nodes and constants. What no output needs is left out at the end."""

    def __init__(self, as_file: bool) -> None:
        self.as_file = as_file
        # For runtimes that do not check: int32 scalars that are 1 if an index is out of range.
        self.bad_indices: list[str] = []
        self.label = ""  # New results are named after it.
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, Array] = {}
        self._taken = Names(separator="_")
        self._transposes: dict[str, tuple[str, Shape]] = {}

    def unique(self, wanted: str) -> str:
        return self._taken.unique(printable(wanted) or "tensor")

    def name(self, source: Source | None) -> str:
        """None is an optional input that is left out."""
        if source is None or isinstance(source, str):
            return source or ""
        if isinstance(source, OnnxTensor):
            source.name = source.name or self.name(source.values)
            return source.name
        name = self.unique(f"{self.label}/constant")
        self._constants[name] = source
        return name

    def op(self, kind: str, *inputs: Source | None, **attributes: Any) -> str:
        return self.multi(kind, 1, *inputs, **attributes)[0]

    def multi(self, kind: str, count: int, *inputs: Source | None, **attributes: Any) -> list[str]:
        outputs = [self.unique(f"{self.label}/{kind}") for _ in range(count)]
        self.emit(kind, inputs, outputs, **attributes)
        return outputs

    def emit(
        self, kind: str, inputs: Sequence[Source | None], outputs: Sequence[str], **attributes: Any
    ) -> None:
        names = list(map(self.name, inputs))
        while names and not names[-1]:
            names.pop()
        self._nodes.append(helper.make_node(kind, names, outputs, outputs[0], **attributes))

    def cast(self, x: Source, dtype: DType | type) -> Source:
        if not isinstance(x, str) and x.dtype == dtype:
            return x
        if (data := _data(x)) is not None:
            return data.astype(dtype)
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def truth(self, x: OnnxTensor) -> Source:
        """Whether each element is other than 0. Some runtimes' Cast truncates 0.5 to false."""
        if x.dtype.kind == "f":
            return self.op("Not", self.op("Equal", x, x.scalar(0)))
        return self.cast(x, np.bool_)

    def from_truth(self, truth: str, dtype: DType) -> Source:
        return truth if dtype.kind == "b" else self.cast(truth, dtype)

    def reshape(self, x: Source, shape: Shape) -> Source:
        """As ONNX reads `shape`: -1 is worked out, and 0 copies a size."""
        if isinstance(x, OnnxTensor) and x.dims == shape:
            return x
        if (data := _data(x)) is not None and 0 not in shape:
            return data.reshape(shape)
        if shape.count(-1) > 1:
            raise Untranslatable("it needs all but one of its sizes to be fixed")
        return self.op("Reshape", x, int64s(shape))

    def transpose(self, x: Source, order: Shape) -> Source:
        """Transposes that meet are merged, so a chain of convolutions stays in ONNX's layout."""
        if (data := _data(x)) is not None:
            return data.transpose(order)
        source, earlier = self._transposes.get(self.name(x), (self.name(x), sorted(order)))
        order = tuple(earlier[axis] for axis in order)
        if list(order) == sorted(order):
            return source
        result = self.op("Transpose", source, perm=order)
        self._transposes[result] = source, order
        return result

    def size_of(self, x: OnnxTensor, axis: int) -> Source:
        """One of its sizes, as an int64 scalar."""
        if x.dims[axis] >= 0:
            return np.array(x.dims[axis], np.int64)
        return self.op("Gather", self.op("Shape", x), np.array(axis, np.int64))

    def finish(self, graph: onnx.GraphProto) -> None:
        """Give `graph`, which has its outputs, the nodes and constants that they need."""
        needed = {output.name for output in graph.output}
        kept = []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                kept.append(node)
        graph.node.extend(reversed(kept))
        for name, data in self._constants.items():
            if name in needed:
                graph.initializer.append(numpy_helper.from_array(data, name))


def _data(x: Source) -> Array | None:
    if isinstance(x, OnnxTensor):
        return x.data
    return None if isinstance(x, str) else x
