"""Has a device compile partitions, through the cache if there is one."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ohai import __version__
from ohai.devices.device import Device, Executable, Feature
from ohai.devices.errors import blaming
from ohai.devices.extensions import Extensions
from ohai.devices.options import CompileOptions
from ohai.devices.split.cutting import Known, Partition
from ohai.devices.trial import Runner, Trial, WrongResults, cpu_runner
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

    def compile(self, partitions: Sequence[Partition], known: Known) -> list[Executable]:
        """`known` has the shapes at which to try them."""
        jobs = [_Job(self._device, partition, known, self._options) for partition in partitions]
        if self._cache is None:
            return [job.compile() for job in jobs]
        with blaming(self._device.name, "compile"):
            stored = self._cache.read()
        executables, fresh = [], {}
        for job in jobs:
            executable = job.load(stored[job.key]) if job.key in stored else None
            if executable is None:
                executable = job.compile()
                if not job.loads_wrongly:
                    fresh[job] = executable
            executables.append(executable)
        room = max(_CACHED_SHAPES, len(self.allowed_shapes) + 1) * len(jobs)
        if fresh and len(stored.keys() | {job.key for job in fresh}) <= room:
            try:
                self._cache.add({job.key: job.save(made) for job, made in fresh.items()})
            except DeviceError as error:
                log.warning(str(error))
        return executables


class _Job:
    """One partition on its way to an executable that can be trusted."""

    def __init__(
        self, device: Device, partition: Partition, known: Known, options: CompileOptions
    ) -> None:
        self._device, self._partition, self._options = device, partition, options
        self._graph, self._known = partition.graph, known
        self._sample = [known[value] for value in partition.inputs]
        self._blob = blob_of(self._graph)
        self.loads_wrongly = False

    @functools.cached_property
    def key(self) -> str:
        from ohai.devices.cache import digest_of

        if self._blob is not None and self._device.needs_trial:
            return digest_of(self._graph, "tried")  # Only `save` can try these.
        return digest_of(self._graph)

    def compile(self) -> Executable:
        device, graph = self._device, self._graph
        if self._blob is not None:
            with blaming(device.name, "take the third-party model"):
                executable = device.compile_offline(self._blob.tobytes(), graph, self._options)
        else:
            with blaming(device.name, "compile"):
                executable = self._tried(device.compile(graph, self._options))
        log.info(f"{device.name}: compiled {len(graph.nodes)} nodes")
        return executable

    def load(self, saved: bytes) -> Executable | None:
        try:
            with blaming(self._device.name, "load from the cache"):
                executable = self._tried(self._device.load(saved, self._graph, self._options))
        except DeviceError as error:
            log.info(str(error))
            self.loads_wrongly = isinstance(error, WrongResults)
            return None
        log.info(f"{self._device.name}: loaded {len(self._graph.nodes)} nodes from the cache")
        return executable

    def save(self, executable: Executable) -> bytes:
        """The CPU cannot run a third-party model, so its saved form is tried against this one."""
        with blaming(self._device.name, "save the compiled model"):
            saved = executable.save()
            if self._blob is not None and self._device.needs_trial:
                loaded = self._device.load(saved, self._graph, self._options)
                self._trial(self._runner(executable)).require_agreement(self._runner(loaded))
        return saved

    def _tried(self, executable: Executable) -> Executable:
        if self._blob is None and self._device.needs_trial:
            cpu = cpu_runner(self._graph, self._sample, self._options.threads)
            self._trial(cpu).require_agreement(self._runner(executable))
        return executable

    def _trial(self, reference: Runner) -> Trial:
        return Trial(self._graph, self._sample, reference, self._options.fp16)

    def _runner(self, executable: Executable) -> Runner:
        call = self._partition.call(self._device, executable, self._known)
        return lambda inputs: call.reference(*inputs)
