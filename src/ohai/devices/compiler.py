"""Has a device compile partitions, through the cache if there is one."""

from __future__ import annotations

from collections.abc import Sequence

from ohai import __version__
from ohai.devices.device import Device, Executable, Feature
from ohai.devices.errors import blaming
from ohai.devices.extensions import Extensions
from ohai.errors import DeviceError
from ohai.graph import Graph
from ohai.ops.third_party import blob_of
from ohai.support import log

# Each set of shapes may hold all the weights again, so a model that meets many keeps the first few.
_CACHED_SHAPES = 4


class Compiler:
    """Making one raises ConfigError for bad options; compiling raises DeviceError."""

    def __init__(self, device: Device, extensions: Extensions, model: Graph, threads: int) -> None:
        self._device = device
        self._options = extensions.compile_options(device.features, threads)
        self.allowed_shapes = extensions.allowed_shapes(
            [v.type.rank for v in model.inputs if v.type]
        )
        version, directory = extensions.cache_version(), extensions.text("CachePath")
        self._cache = None
        if directory and Feature.CACHE in device.features:
            from ohai.devices.cache import Cache, digest_of

            digest = digest_of(__version__, model, device.name, device.version(), self._options)
            self._cache = Cache(directory, extensions.text("ModelName") or "", version, digest)

    def compile(self, graphs: Sequence[Graph]) -> list[Executable]:
        if self._cache is None:
            return [self._compile(graph) for graph in graphs]
        from ohai.devices.cache import digest_of

        with blaming(self._device.name, "compile"):
            stored = self._cache.read()
        keys = [digest_of(graph) for graph in graphs]
        executables, fresh = [], {}
        for key, graph in zip(keys, graphs, strict=True):
            executable = self._load(stored[key], graph) if key in stored else None
            if executable is None:
                executable = fresh[key] = self._compile(graph)
            executables.append(executable)
        room = max(_CACHED_SHAPES, len(self.allowed_shapes) + 1) * len(graphs)
        if fresh and len(stored.keys() | fresh.keys()) <= room:
            try:
                with blaming(self._device.name, "save the compiled model"):
                    saved = {key: executable.save() for key, executable in fresh.items()}
                self._cache.add(saved)
            except DeviceError as error:
                log.warning(str(error))
        return executables

    def _compile(self, graph: Graph) -> Executable:
        blob = blob_of(graph)
        if blob is not None:
            with blaming(self._device.name, "take the third-party model"):
                executable = self._device.compile_offline(blob.tobytes(), graph, self._options)
        else:
            with blaming(self._device.name, "compile"):
                executable = self._device.compile(graph, self._options)
        log.info(f"{self._device.name}: compiled {len(graph.nodes)} nodes")
        return executable

    def _load(self, saved: bytes, graph: Graph) -> Executable | None:
        try:
            with blaming(self._device.name, "load from the cache"):
                executable = self._device.load(saved, graph, self._options)
        except DeviceError as error:
            log.info(str(error))
            return None
        log.info(f"{self._device.name}: loaded {len(graph.nodes)} nodes from the cache")
        return executable
