"""Says what a file is when it is not a model that ohai can load, and what to do about it."""

from __future__ import annotations

import re
import struct

from ohai.errors import ModelError
from ohai.format import encryption, schema
from ohai.format.schema import Record
from ohai.format.weights.external import MAGIC
from ohai.support.files import Content

_CONVERT = "convert it to .ms first"
_PRODUCT = b"MindSpore Lite "
_V0_RELEASE = re.compile(_PRODUCT + rb"(0|1\.[01])\b")
_BY_PREFIX: dict[bytes | tuple[bytes, ...], str] = {
    encryption.MAGIC: (
        "an encrypted model, which a phone's NDK cannot load; to run it here, give its key as "
        "--decryptKey, key= or OHAI_ContextSetKey"
    ),
    (b"\xd9\x5e\x3a\x7f", b"\xda\x5e\x3a\x7f"): (
        "a model encrypted in CBC mode, which no Lite runtime reads; convert it again"
    ),
    b"IMOD": "a Huawei NPU offline model (.om), which needs that NPU; use the source model",
    MAGIC: "a model's external weights (.msw); pass the .ms file beside it",
    b"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint or a HAP, not a .ms model",
    b"version https://git-lfs": "a Git LFS pointer, not the model; fetch it with `git lfs pull`",
}


def require_model(content: Content) -> None:
    if content[4:8] != schema.IDENTIFIER:
        raise ModelError(f"this is {_describe(bytes(content))}")


def require_unprotected(meta_graph: Record) -> None:
    primitives = (node["primitive"] for node in meta_graph["nodes"])
    hidden = schema.PRIMITIVE_IDS["GenOP"]
    if any(meta_graph[mark] for mark in ("obfuscate", "slot10", "slot11", "slot12")) or any(
        primitive and primitive["value_type"] == hidden for primitive in primitives
    ):
        raise ModelError(
            "this is an obfuscated model, which only a closed library can restore; "
            "convert it again without obfuscation"
        )


def _describe(content: bytes) -> str:
    if not content:
        return "an empty file, not a .ms model; copy or convert it again"
    if content[4:8] == b"TFL3":
        return f"a TensorFlow Lite model; {_CONVERT} with `ohai convert`"
    for prefix, description in _BY_PREFIX.items():
        if content.startswith(prefix):
            return description
    if _is_v0(content):
        return (
            "a model in the v0 schema of MindSpore Lite 1.1 or earlier; "
            "convert it again from the source model"
        )
    if content[0] == 0x0A and b"\x12\x09MindSpore" in content[:64]:
        return "a MindIR protobuf, not a .ms flatbuffer; convert it with --saveType=MINDIR_LITE"
    if content[0] == 0x08 and content[2:3] in (b"\x12", b"\x1a", b"\x22", b"\x28", b"\x32", b":"):
        return f"an ONNX model; {_CONVERT} with `ohai convert`"
    if content[0] == 0x0A:
        return f"probably a TensorFlow or Caffe model; {_CONVERT} with MindSpore Lite's converter"
    return f"not a .ms model: it starts with the bytes {content[:8].hex(' ')} and lacks 'MSL2'"


def _is_v0(content: bytes) -> bool:
    """Whether the root table is a model's. Its version may be any text, or absent."""
    from flatbuffers.table import Table

    slots = {field.name: 4 + 2 * slot for slot, field in enumerate(schema.fields("MetaGraph"))}
    root = Table(content, int.from_bytes(content[:4], "little"))
    try:
        lists = [root.Offset(slots[name]) for name in ("outputIndex", "nodes", "allTensors")]
        has_lists = all(at and 0 < 4 * root.VectorLen(at) < len(content) for at in lists)
        at = root.Offset(slots["version"])
        version = root.String(root.Pos + at) if at else b""
    except (struct.error, TypeError):  # An offset leads out of the file.
        return False
    return bool(_V0_RELEASE.match(version)) if version.startswith(_PRODUCT) else has_lists
