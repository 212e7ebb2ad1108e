"""What a device implements. docs/devices.md walks through an example."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum, Flag, IntEnum, auto
from typing import TYPE_CHECKING, Protocol

from ohai.errors import DeviceError
from ohai.support.text import encode, quoted

if TYPE_CHECKING:
    from ohai.devices.allocator import Allocator
    from ohai.devices.options import CompileOptions
    from ohai.graph import Array, Graph, Value


class DeviceType(IntEnum):
    """Programs take `CPU` to mean OpenHarmony's reference driver; other CPU code is `OTHERS`."""

    OTHERS = 0
    CPU = 1
    GPU = 2
    ACCELERATOR = 3


class Route(Enum):
    """What a device compiles. Any device may take offline models as well."""

    PARTITIONS = auto()
    WHOLE_GRAPH = auto()
    OFFLINE_ONLY = auto()


class Feature(Flag):
    """What a device can do beyond compiling and running. Options for the rest are dropped."""

    NONE = 0
    FP16 = auto()
    PERFORMANCE_MODE = auto()
    PRIORITY = auto()
    # `Executable.save` and `Device.load` work.
    CACHE = auto()
    # Models may be resized to any shape; each new one is compiled when it is asked for.
    DYNAMIC_SHAPES = auto()
    # `Device.preprocessor` works.
    PREPROCESSING = auto()
    # `Executable.run` takes any host memory, so nothing is copied into the allocator's.
    HOST_MEMORY = auto()
    # With `DYNAMIC_SHAPES`: a graph's types may hold -1, and its executable then takes any size.
    OPEN_DIMENSIONS = auto()


class Executable(ABC):
    """A compiled graph. It belongs to one model, and is never run by two threads at once."""

    @abstractmethod
    def run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        """Fill `outputs`. The arrays are dense, of the graph's types, and valid for this call."""

    def save(self) -> bytes:
        """What `Device.load` needs in order to skip compiling."""
        raise DeviceError("it cannot save compiled models")


class Preprocessor(Protocol):
    def __call__(self, settings: str, images: Sequence[Array]) -> list[Array]:
        """The model's inputs, made from raw images. Raises PreprocessingError."""


class Device(ABC):
    """A back end. Its methods may be called from several threads at once, and may raise anything.

    In the graphs that it is given, every value has its exact `type`, weights are plain constants,
    and quantisation is spelt out as nodes.
    """

    name: str
    type = DeviceType.OTHERS
    description = ""
    route = Route.PARTITIONS
    features = Feature.NONE
    # Whether each executable is first run once beside the CPU, and dropped if they disagree.
    needs_trial = True

    @property
    def id(self) -> int:
        """A hash of the name: never 0, and the same in every process."""
        import hashlib

        return int.from_bytes(hashlib.sha256(encode(self.name)).digest()[:8], "little") or 1

    @property
    def allocator(self) -> Allocator:
        from ohai.devices.allocator import allocator_of

        return allocator_of(self.name)

    def version(self) -> str:
        """Whatever makes saved executables unusable if it changes: library, driver, hardware."""
        return ""

    @abstractmethod
    def refusals(self, graph: Graph) -> Sequence[str | None]:
        """For each of the graph's nodes, None if the device takes it, or else why not."""

    @abstractmethod
    def compile(self, graph: Graph, options: CompileOptions) -> Executable:
        """Compile a graph made of nodes that the device did not refuse."""

    def compile_offline(self, blob: bytes, graph: Graph, options: CompileOptions) -> Executable:
        """Take a model in the vendor's own format, whose inputs and outputs are the graph's."""
        raise DeviceError("it takes no third-party models")

    def load(self, saved: bytes, graph: Graph, options: CompileOptions) -> Executable:
        """The executable that gave `saved`, which was compiled from this graph and options."""
        raise DeviceError("it cannot load compiled models")

    def preprocessor(self, defaults: str | None, inputs: Sequence[Value]) -> Preprocessor:
        """Image preprocessing for a model's inputs. `defaults` is the text of its AIPP file."""
        raise DeviceError("it has no image preprocessing")

    def __repr__(self) -> str:
        return f"<device {quoted(self.name)}>"
