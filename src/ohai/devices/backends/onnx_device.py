"""What the back ends that read ONNX have in common."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import os
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ohai.devices.device import Device, Executable
from ohai.devices.options import CompileOptions

if TYPE_CHECKING:
    from ohai.graph import Graph, Node


class OnnxDevice(Device):
    """It takes the nodes that translate to ONNX, and third-party models that are ONNX files."""

    # The names of element types that it lacks, or would silently narrow.
    refused_types: frozenset[str] = frozenset()
    # Whether an index out of range fails the run, instead of reading other memory.
    checks_indices = False
    # Whether a Gather out of range is harmless, and its executables read `translate`'s flag of it.
    reads_index_flag = False

    @abstractmethod
    def compile_onnx(self, model: bytes, options: CompileOptions) -> Executable:
        """The executable's inputs and outputs are the ONNX graph's, in order."""

    def refusals(self, graph: Graph) -> Sequence[str | None]:
        from ohai.format.onnx import refusals

        pairs = zip(refusals(graph), graph.nodes, strict=True)
        return [refusal or self.objection(node) for refusal, node in pairs]

    def objection(self, node: Node) -> str | None:
        """Why the device would get a node wrong, although ONNX can express it."""
        if lacking := computed_types(node) & self.refused_types:
            return f"the device does not compute in {min(lacking)}"
        if node.op.primitive in ("GatherD", "GatherNd") and node.inputs[-1].data is None:
            return None if self.checks_indices else "the device would not check the indices"
        if node.op.primitive == "Gather" and node.inputs[1].data is None:
            is_checked = self.checks_indices or self.reads_index_flag
            return None if is_checked else "the device would not check the indices"
        return None

    def compile(self, graph: Graph, options: CompileOptions) -> Executable:
        from ohai.format.onnx import translate

        model = translate(graph, flag_indices=self.reads_index_flag)
        return self.compile_onnx(model.SerializeToString(), options)

    def compile_offline(self, blob: bytes, graph: Graph, options: CompileOptions) -> Executable:
        from ohai.format.onnx.wrapped import fitted

        return self.compile_onnx(fitted(blob, graph).SerializeToString(), options)


def computed_types(node: Node) -> set[str]:
    """Constants do not count: the translation reads an index or a shape of any width itself."""
    return {v.type.dtype.name for v in node.inputs + node.outputs if v.data is None and v.type}


def package_directory(name: str) -> str | None:
    """Where a back end's package lies, if it and onnx are installed. Neither is imported."""
    spec = importlib.util.find_spec(name)
    if spec is None or spec.origin is None or importlib.util.find_spec("onnx") is None:
        return None
    return os.path.dirname(spec.origin)


def processor() -> str:
    """Code that was compiled for one set of instructions may not run on another."""
    features = b""
    with contextlib.suppress(OSError), open("/proc/cpuinfo", "rb") as file:
        features = next((line for line in file if line.startswith((b"flags", b"Features"))), b"")
    return f"{os.uname().machine}-{hashlib.sha256(features).hexdigest()[:16]}"
