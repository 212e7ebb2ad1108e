"""What C says of a tensor, in the engine's terms."""

from __future__ import annotations

from ohai.graph import Format, Shape, dtypes
from ohai.runtime.tensor import TensorInfo
from ohai.support.text import decode

_FORMATS = {int(format): format for format in Format}


def tensor_info(name: bytes, data_type: int, shape: Shape, format: int) -> TensorInfo:
    """For a tensor that has a size. C may label it with a format that does not exist."""
    known_format = _FORMATS.get(format, Format.NHWC)
    return TensorInfo(decode(name), dtypes.from_id(data_type), shape, known_format)
