"""A `.tflite` file's tensors. What may be damaged or unsupported in one fails when it is used."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from ohai import limits
from ohai.converter.tflite import schema
from ohai.converter.tflite.sparse import densified
from ohai.errors import ModelError, UnsupportedError
from ohai.format.decoder import damaged
from ohai.format.schema import Record
from ohai.format.tensors import check_size
from ohai.format.weights.budget import Budget
from ohai.graph import Array, DType, Quantization, Shape, TensorType, dtypes
from ohai.support.text import dims

_PLAIN_TYPES = "bool float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
_DTYPES = {name: np.dtype(name) for name in _PLAIN_TYPES.split()} | {"int4": dtypes.INT8}
_CONVERTED_DTYPES = {dtypes.INT64: dtypes.INT32, dtypes.FLOAT16: dtypes.FLOAT32}
# An offset of 1 is a writer's placeholder, and means none, as 0 does.
_LEAST_OFFSET = 2
# Within these, products and quotients of scales fit in single precision.
_LEAST_SCALE, _MOST_SCALE = 1e-18, 1e9


class Buffers:
    """The bytes of constants. In a large file they follow the flatbuffer."""

    def __init__(self, content: bytes, records: Sequence[Record]) -> None:
        self._content = content
        self._records = records
        self.budget = Budget(len(content))

    def read(self, index: int) -> memoryview | None:
        if not index:
            return None
        if index >= len(self._records):
            raise damaged(f"there is no buffer {index} among its {len(self._records)}")
        record = self._records[index]
        start, end = record["offset"], record["offset"] + record["size"]
        if start < _LEAST_OFFSET:
            return record["data"] or None
        if end > len(self._content):
            raise damaged(f"a buffer ends at byte {end} of {len(self._content)}")
        return memoryview(self._content)[start:end]


class StoredTensor:
    """`shape` has -1 for a size that varies."""

    def __init__(self, record: Record, buffers: Buffers) -> None:
        self.name: str = record["name"]
        self.shape: Shape = record["shape_signature"] or record["shape"]
        self.is_variable: bool = record["is_variable"]
        self._record = record
        self._stored = buffers.read(record["buffer"])
        self._budget = buffers.budget
        code = record["type"]
        self._type_name = schema.TYPES[code] if 0 <= code < len(schema.TYPES) else str(code)

    @property
    def dtype(self) -> DType:
        """That of its values in the source. Four bits are held in eight."""
        if self._type_name not in _DTYPES:
            raise UnsupportedError(f"tensors of type {self._type_name} are not supported")
        return _DTYPES[self._type_name]

    @property
    def converted_dtype(self) -> DType:
        return _CONVERTED_DTYPES.get(self.dtype, self.dtype)

    def checked_shape(self) -> Shape:
        limits.rank.check(len(self.shape), "its rank")
        if min(self.shape, default=0) < -1:
            raise ModelError(f"{dims(self.shape)} is not a shape")
        check_size(TensorType(self.dtype, self.shape))
        return self.shape

    @functools.cached_property
    def data(self) -> Array | None:
        """The values of a constant. One without elements has no buffer."""
        if self._record["external_buffer"]:
            raise UnsupportedError("its data is in another file")
        shape = self._record["shape"]
        if self._stored is None and 0 not in shape:
            return None
        limits.rank.check(len(shape), "its rank")
        if min(shape, default=0) < 0:
            raise ModelError(f"it holds data, yet its shape is {dims(shape)}")
        declared = TensorType(self.dtype, shape)
        check_size(declared)
        self._budget.spend(declared.nbytes)
        values = self._values()
        if self._record["sparsity"] is not None:
            return densified(values, shape, self._record["sparsity"])
        if values.size < declared.size:
            raise ModelError(f"it holds {values.size} values, and {dims(shape)} needs more")
        return np.require(values[: declared.size].reshape(shape), requirements="A")

    def _values(self) -> Array:
        stored = self._stored or memoryview(b"")
        if self._type_name == "int4":
            pairs = np.frombuffer(stored, np.int8)
            return np.stack([pairs << 4 >> 4, pairs >> 4], 1).ravel()
        if self.dtype == dtypes.BOOL:  # Kernels rely on each byte being 0 or 1.
            return np.frombuffer(stored, np.uint8).astype(bool)
        values: Array = np.frombuffer(stored, self.dtype, len(stored) // self.dtype.itemsize)
        return values

    @functools.cached_property
    def grid(self) -> Quantization | None:
        """What its integers stand for. Converters leave parameters on floats and on indices too."""
        record = self._record["quantization"]
        if record is None or self.dtype.kind not in "iu":
            return None
        if record["details_type"]:
            raise UnsupportedError("only scales for a tensor or for its channels are supported")
        scale, zero_point = np.array(record["scale"], np.float32), record["zero_point"] or (0,)
        is_constant = self._stored is not None
        if not scale.any() or (self.dtype.itemsize > 2 and not is_constant):
            return None
        least = 0 if is_constant else _LEAST_SCALE
        if not (scale.min() >= least and scale.max() <= _MOST_SCALE):
            raise ModelError(f"its scales must lie between {least:.0e} and {_MOST_SCALE:.0e}")
        bounds = np.iinfo(self.dtype if self.dtype.itemsize <= 2 else np.int16)
        if min(zero_point) < bounds.min or max(zero_point) > bounds.max:
            raise ModelError(f"its zero points do not fit in {bounds.dtype}")
        if len(zero_point) not in (1, scale.size):
            raise ModelError(f"it has {scale.size} scales and {len(zero_point)} zero points")
        if scale.size > 1 and not is_constant:
            raise UnsupportedError("only a constant may have a scale for each channel")
        zero_points = np.full(scale.shape, zero_point, np.int32)
        bits = 4 if self._type_name == "int4" else 8 * self.dtype.itemsize
        return Quantization(scale, zero_points, self._channel_axis(scale.size), bits)

    def _channel_axis(self, count: int) -> int:
        """Converters give a depthwise layer's bias the axis of its weights."""
        shape = self._record["shape"]
        if count == 1:
            return 0
        axis: int = 0 if len(shape) == 1 else self._record["quantization"]["axis"]
        if not 0 <= axis < len(shape) or shape[axis] != count:
            raise ModelError(f"its {count} scales do not fit axis {axis} of {dims(shape)}")
        return axis
