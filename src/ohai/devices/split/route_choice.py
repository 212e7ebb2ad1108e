"""Chooses a model's route (offline, whole graph or partitioned) and handles its failures."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ohai.cpu import Program
from ohai.devices.compiler import Compiler
from ohai.devices.device import Device, Feature, Preprocessor, Route
from ohai.devices.errors import blaming
from ohai.devices.extensions import Extensions
from ohai.devices.options import DeviceOptions
from ohai.devices.registry import choose_device
from ohai.devices.split.cutting import Known, SizedGraph
from ohai.devices.split.divided_model import Division, as_in_file, divide, offline
from ohai.devices.split.family import Families, Family
from ohai.devices.split.node_choice import CPU, Placement, all_on_cpu
from ohai.errors import ConfigError, DeviceError
from ohai.graph import Graph, Operand, TensorType, Value
from ohai.ops.third_party import blob_of
from ohai.shapes.samples import valid_types
from ohai.support import log
from ohai.support.files import read_text
from ohai.support.text import dims, quoted


class Routing(NamedTuple):
    """A model at one set of input shapes. `program` has a node for each compiled partition.

    If the CPU has the whole model, there is only the placement.
    """

    placement: Sequence[Placement]
    program: Program | None = None
    boundary: frozenset[Value] = frozenset()
    preprocessor: Preprocessor | None = None
    # True if the device has not seen the model, and will once it has shapes.
    postponed: bool = False
    # Whose executables it uses, if they are not its own.
    family: Family | None = None


class Router:
    def __init__(
        self,
        program: Program,
        options: DeviceOptions,
        threads: int,
        cpu_allowed: bool,
        pinned: Sequence[str],
    ) -> None:
        self.device = choose_device(options.device)
        self._wanted = options.device
        self._program = program
        self._extensions = Extensions(options)
        self._threads = threads
        self._cpu_allowed = cpu_allowed
        self._pinned = frozenset(pinned)
        self._compiler: Compiler | None = None
        self._families: Families | None = None

    def stand_in(self, declared: Sequence[TensorType]) -> tuple[TensorType, ...] | None:
        """Shapes at which to build a model that declares unknown dimensions, if any will do."""
        graph = self._program.graph
        if self.device is None or graph.subgraphs:
            return None
        try:
            allowed = self._extensions.allowed_shapes([given.rank for given in declared])
        except ConfigError:
            allowed = []  # Compiling will report it.
        if allowed:
            return tuple(map(TensorType.with_shape, declared, allowed[0]))
        types = valid_types(graph, declared)
        return None if types is None else tuple(types)

    def check_resize(self, types: Sequence[TensorType]) -> None:
        """For a model that has had nodes on the device, at any shapes."""
        assert self.device is not None and self._compiler is not None
        allowed, shapes = self._compiler.allowed_shapes, [given.shape for given in types]
        if self._extensions.text("AIPP"):
            raise DeviceError("a model that was built with AIPP cannot be resized")
        if allowed and shapes not in allowed:
            listed = " or ".join(";".join(map(dims, group)) for group in allowed)
            raise DeviceError(f"DynamicDims allows {listed}, not {';'.join(map(dims, shapes))}")
        _require_resizable(self.device, self._compiler)

    def route(self, types: Sequence[TensorType] | None) -> Routing:
        device, graph = self.device, self._program.graph
        if device is None:
            return self._on_cpu(f"there is no device with the id {self._wanted}")
        if blob_of(self._program.source) is not None:
            division = offline(self._program.source, types, device)
            typed = {v: v.type for v in division.boundary if v.type}
            known = {value: Operand(given.dtype, given.shape) for value, given in typed.items()}
            compiled = self._compile(division, device, known)
            return self._on_device(division, compiled, types or (), device)
        if device.route is Route.OFFLINE_ONLY:
            raise DeviceError(f"device {quoted(device.name)} takes only third-party models")
        names = {place.node for place in all_on_cpu(self._program.source)}
        if unknown := ", ".join(map(quoted, sorted(self._pinned - names))):
            raise DeviceError(f"the model has no node {unknown} to pin to the CPU")
        if graph.subgraphs:
            return self._on_cpu("the model has control flow")
        if types is not None:
            shared = self._in_family(tuple(types), names, device)
            return shared or self._partition(SizedGraph(graph, types, names), types, device)
        reason = "the inputs' shapes are not known yet"
        if Feature.DYNAMIC_SHAPES in device.features:
            return Routing(all_on_cpu(self._program.source, reason), postponed=True)
        return self._on_cpu(reason)

    def _in_family(
        self, types: tuple[TensorType, ...], names: Collection[str], device: Device
    ) -> Routing | None:
        has_list = self._compiler is not None and self._compiler.allowed_shapes
        if Feature.OPEN_DIMENSIONS not in device.features or has_list:
            return None
        if self._families is None:
            may_split = self._cpu_allowed and device.route is not Route.WHOLE_GRAPH
            self._families = Families(self._program.graph, names, device, self._pinned, may_split)
        if served := self._families.serve(types, self._compiler):
            family, known = served
            compiled = family.division.link(device, family.executables, known)
            return self._on_device(family.division, compiled, types, device)._replace(family=family)
        return None

    def _partition(self, sized: SizedGraph, types: Sequence[TensorType], device: Device) -> Routing:
        try:
            division = divide(sized, device, self._pinned)
        except DeviceError as error:
            return self._after_failure(error)
        self._check_cpu_allowed(division.placement)
        if not division.partitions:
            return Routing(division.placement)
        try:
            compiled = self._compile(division, device, sized.known)
        except DeviceError as error:
            return self._after_failure(error)
        return self._on_device(division, compiled, types, device)

    def _compile(self, division: Division, device: Device, known: Known) -> Graph:
        if self._compiler is None:
            with blaming(device.name, "compile"):
                model = self._program.graph
                self._compiler = Compiler(device, self._extensions, model, self._threads)
        if not all(declared.is_known for declared in self._program.input_types):
            _require_resizable(device, self._compiler)
        return division.link(device, division.compile(device, self._compiler, known), known)

    def _on_device(
        self, division: Division, compiled: Graph, types: Sequence[TensorType], device: Device
    ) -> Routing:
        path, preprocessor = self._extensions.text("AIPP"), None
        if path or Feature.PREPROCESSING in device.features:
            inputs = [v.replace(type=t) for v, t in zip(compiled.inputs, types, strict=True)]
            action = f"use the AIPP file {quoted(path)}" if path else "set up preprocessing"
            with blaming(device.name, action):
                preprocessor = device.preprocessor(read_text(path) if path else None, inputs)
        program = Program(compiled)
        program.source = as_in_file(compiled, self._program.source)
        return Routing(division.placement, program, division.boundary, preprocessor)

    def _after_failure(self, error: DeviceError) -> Routing:
        routing = self._on_cpu(str(error))
        log.warning(f"{error}; the model is left to the CPU")
        return routing

    def _on_cpu(self, reason: str) -> Routing:
        places = all_on_cpu(self._program.source, reason)
        self._check_cpu_allowed(places)
        return Routing(places)

    def _check_cpu_allowed(self, places: Sequence[Placement]) -> None:
        if self.device is not None and self.device.route is Route.WHOLE_GRAPH and not self._pinned:
            _require_device(places, f"device {quoted(self.device.name)} takes only whole models")
        if not self._cpu_allowed:
            _require_device(places, "the context lists no CPU")


def _require_device(places: Sequence[Placement], why: str) -> None:
    left = [place for place in places if place.device == CPU]
    if left:
        first = f"node {quoted(left[0].node)} ({left[0].operator})"
        others = f" and {len(left) - 1} more" if len(left) > 1 else ""
        raise DeviceError(f"{why}, and {first}{others} would need the CPU: {left[0].reason}")


def _require_resizable(device: Device, compiler: Compiler) -> None:
    if not compiler.allowed_shapes and Feature.DYNAMIC_SHAPES not in device.features:
        raise DeviceError(
            f"device {quoted(device.name)} compiles for fixed shapes; list those that the model "
            "may take in the extensions InputDims and DynamicDims"
        )
