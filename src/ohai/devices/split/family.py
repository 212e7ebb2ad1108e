"""One compilation for all the shapes of a model that is resized again and again.

Each compilation holds a copy of the weights. The first few are for exact shapes, which devices run
fastest. After those, the dimensions that have differed so far are left open.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ohai.devices.compiler import Compiler
from ohai.devices.device import Device, Executable
from ohai.devices.split.cutting import Known, SizedGraph
from ohai.devices.split.divided_model import Division, divide
from ohai.devices.split.node_choice import CPU
from ohai.errors import DeviceError
from ohai.graph import Graph, Node, TensorType
from ohai.ops.attributes import PadMode
from ohai.ops.pooling import Pooling
from ohai.ops.windows import paddings
from ohai.shapes import infer_types
from ohai.support import log

# A build, and the one resize that many programs follow it with.
_EXACT_COMPILATIONS = 2
# A node that reads a larger constant is a layer, and is what the device is wanted for.
_LARGEST_PARAMETER = 256

Types = tuple[TensorType, ...]


class Family(NamedTuple):
    """`pattern` has -1 for the open dimensions."""

    pattern: Types
    division: Division
    executables: Sequence[Executable]


class Families:
    def __init__(
        self,
        graph: Graph,
        names: Collection[str],
        device: Device,
        pinned: Collection[str],
        cpu_allowed: bool,
    ) -> None:
        self._graph, self._names, self._device = graph, names, device
        self._pinned, self._cpu_allowed = pinned, cpu_allowed
        self._requests = 0
        self._pattern: Types = ()
        self._sample: Types = ()
        self._refused: Types | None = None
        self._family: Family | None = None

    def serve(self, types: Types, compiler: Compiler | None) -> tuple[Family, Known] | None:
        """The family of these types and what is known at them, unless they need an exact form."""
        known = infer_types(self._graph, types)
        is_ordinary = not any(_overhangs(node, known) for node in self._graph.nodes)
        self._note(types, is_ordinary)
        if compiler is None or not is_ordinary or self._requests <= _EXACT_COMPILATIONS:
            return None
        if self._pattern not in (self._refused, self._family and self._family.pattern):
            try:
                self._family = self._compile(compiler)
            except DeviceError as error:
                log.info(f"each shape is compiled by itself: {error}")
                self._refused, self._family = self._pattern, None
        family = self._family
        return (family, known) if family and _serves(family.division, known) else None

    def _note(self, types: Types, is_ordinary: bool) -> None:
        if [given.rank for given in types] != [given.rank for given in self._pattern]:
            self._requests, self._pattern, self._sample = 0, types, ()
        self._requests += 1
        self._pattern = tuple(map(_common, self._pattern, types))
        if is_ordinary:
            self._sample = min(self._sample or types, types, key=_blind_spots)

    def _compile(self, compiler: Compiler) -> Family:
        exact = SizedGraph(self._graph, self._sample, self._names)
        sized = SizedGraph(self._graph, self._pattern, self._names)
        division = divide(sized, self._device, self._pinned)
        self._require_as_much(division, exact)
        if not division.partitions or not _serves(division, exact.known):
            raise DeviceError("its shapes cannot be left open")
        executables = division.compile(self._device, compiler, exact.known)
        return Family(self._pattern, division.without_weights(), executables)

    def _require_as_much(self, division: Division, exact: SizedGraph) -> None:
        """Open dimensions must not cost the device a layer that it takes at exact ones."""
        layers = {
            node.name
            for node in self._graph.nodes
            if any(v.data is not None and v.data.size > _LARGEST_PARAMETER for v in node.inputs)
            or not all(map(exact.is_step, filter(None, map(exact.graph.producer, node.inputs))))
        }
        places = divide(exact, self._device, self._pinned).placement
        needed = {place.node for place in places if place.device != CPU} & layers
        for place in division.placement:
            if place.device == CPU and (place.node in needed or not self._cpu_allowed):
                raise DeviceError(f"{place.operator} would need the CPU: {place.reason}")


def _common(a: TensorType, b: TensorType) -> TensorType:
    return a.with_shape([m if m == n else -1 for m, n in zip(a.shape, b.shape, strict=True)])


def _blind_spots(types: Types) -> tuple[int, int]:
    """A trial at sizes of 1 misses faults of layout. Of the others, the smallest is quickest."""
    return sum(size < 2 for given in types for size in given.shape), sum(t.size for t in types)


def _overhangs(node: Node, known: Known) -> bool:
    """A pool's window may be larger than its image, which ONNX allows only with exact padding."""
    if not isinstance(node.op, Pooling) or node.op.pad_mode == PadMode.SAME:
        return False
    if node.inputs[0] not in known:
        return False
    shape = known[node.inputs[0]].shape
    sides = zip(node.op.window(shape).kernel, shape[1:3], paddings(node.op.pad), strict=True)
    return any(kernel > size + sum(padding) for kernel, size, padding in sides)


def _serves(division: Division, known: Known) -> bool:
    """Devices disagree about empty tensors, which these sizes may make."""
    sources = division.sizes.values()
    results = (v for part in division.partitions for node in part.nodes for v in node.outputs)
    ends = (division.sizes.get(value, value) for value in division.boundary)
    has_sizes = all(value in known and known[value].data is not None for value in sources)
    return has_sizes and all(value in known and known[value].size for value in (*results, *ends))
