"""Turns `Tensor` records into values, unpacking the data of constants."""

from __future__ import annotations

import math

import numpy as np

from ohai import limits
from ohai.errors import Error, ModelError
from ohai.format import objects
from ohai.format.parameters import Parameters
from ohai.format.schema import VALUE_NODE, Compression, Record
from ohai.format.weights import entropy, packing
from ohai.format.weights.budget import Budget
from ohai.format.weights.external import WeightsReader
from ohai.graph import Array, DType, Format, TensorType, Value, dtypes
from ohai.support.text import dims, quoted

_FORMATS = {label.value: label for label in Format}
_FSE = (Compression.FSE, Compression.FSE_INT, Compression.FSE_INFER)
# A few bytes can stand for any number of sparse or indexed weights, each of which a build then
# turns into a float, and packs.
_BYTES_PER_INDEXED_WEIGHT = 8


class Tensors:
    """A file's tensors by index. Each becomes a value when first asked for."""

    def __init__(self, records: list[Record], budget: Budget, weights: WeightsReader) -> None:
        self._records = records
        self._budget = budget
        self._weights = weights
        self._values: dict[int, Value] = {}
        # The parameters of integer tensors. What they mean depends on the nodes around them.
        self.parameters: dict[Value, Parameters] = {}

    def read(self, indices: tuple[int, ...]) -> list[Value]:
        return [self._values.get(index) or self._make(index) for index in indices]

    def _make(self, index: int) -> Value:
        if index >= len(self._records):
            raise ModelError(f"there is no tensor {index}; the model has {len(self._records)}")
        record = self._records[index]
        try:
            value = self._values[index] = self._value(record)
        except Error as error:
            raise error.at(f"tensor {quoted(record['name'] or str(index))}") from None
        return value

    def _value(self, record: Record) -> Value:
        label, shape = _FORMATS.get(record["format"]), record["dims"]
        if label is None:
            raise ModelError(f"{record['format']} is not the id of a format")
        limits.rank.check(len(shape), "its rank")
        if shape and min(shape) < -1:
            raise ModelError(f"{dims(shape)} is not a shape")
        stored = self._stored_bytes(record)
        if not stored and not record["dataType"]:
            return Value(record["name"], format=label)

        declared = TensorType(dtypes.from_id(record["dataType"]), shape)
        columns = record["quantParams"]
        parameters = Parameters.read(columns) if columns and declared.dtype.kind in "iu" else None
        data = None
        if stored and record["nodeType"] == VALUE_NODE:
            data = self._constant(record, declared, stored, parameters)
            data.flags.writeable = False
        elif stored and declared.dtype != dtypes.LIST:
            raise ModelError(f"it holds data, yet its nodeType is {record['nodeType']}, not 0")
        value = Value(record["name"], declared, data, format=label)
        if parameters is not None and (data is None or data.dtype.kind != "f"):
            self.parameters[value] = parameters
        return value

    def _stored_bytes(self, record: Record) -> memoryview | None:
        entries = record["externalData"]
        if record["data"] or not entries:
            return record["data"] or None
        if len(entries) > 1:
            raise ModelError(f"it has {len(entries)} pieces of external data; one is allowed")
        if entries[0]["length"] == 0:
            return None
        return self._weights.read(entries[0], self._budget)

    def _constant(
        self,
        record: Record,
        declared: TensorType,
        stored: memoryview,
        parameters: Parameters | None,
    ) -> Array:
        self._budget.spend(len(stored))
        if declared.dtype == dtypes.STRING:
            return objects.read_strings(stored)
        if declared.dtype == dtypes.LIST:
            return objects.read_list(stored)
        if min(declared.shape, default=1) < 1:
            raise ModelError(f"it holds data, yet its shape is {dims(declared.shape)}")
        check_size(declared)
        self._budget.spend(max(declared.nbytes - len(stored), 0))

        data = self._unpacked(record, declared.dtype, declared.size, stored, parameters)
        per_channel = parameters is not None and parameters.scale.size > 1
        if record["quantClusters"] and data.dtype == dtypes.INT8 and not per_channel:
            self._budget.spend(4 * data.size)
            data = _cluster_centres(data, record["quantClusters"])
        return data.reshape(declared.shape)

    def _unpacked(
        self,
        record: Record,
        dtype: DType,
        count: int,
        stored: memoryview,
        parameters: Parameters | None,
    ) -> Array:
        compression = record["weightQuantCompressType"]
        bits = 0 if parameters is None else parameters.bits
        if compression in _FSE:
            is_integer = compression == Compression.FSE_INT
            if is_integer and dtype.kind != "i":
                raise ModelError(f"it is {dtypes.name(dtype)}, but its FSE weights are integers")
            decoded = dtype if is_integer else dtypes.FLOAT32
            return entropy.decode_fse(stored, count, decoded, self._budget)
        if compression in (Compression.INDEXING, Compression.SPARSE):
            if parameters is None:
                raise ModelError("its weights are indexed, but it has no quantisation parameters")
            self._budget.spend(_BYTES_PER_INDEXED_WEIGHT * count)
            if compression == Compression.INDEXING:
                return packing.unpack_indexed(stored, count, bits)
            return packing.unpack_sparse(stored, count, bits, parameters.zero_point)
        if compression not in (Compression.NONE, Compression.BITPACKING):
            raise ModelError(f"{compression} is not the id of a weight encoding")
        if record["enableHuffmanCode"]:
            return entropy.decode_huffman(stored, count, self._budget)
        if packing.is_bit_packed(dtype, bits):
            return packing.unpack_bits(stored, count, bits)
        return _raw(stored, dtype, count)


def check_size(declared: TensorType) -> None:
    """Unknown and empty dimensions count as 1, because the others still drive loops."""
    extent = declared.dtype.itemsize * math.prod(max(size, 1) for size in declared.shape)
    if extent > limits.tensor_bytes.value:
        limits.tensor_bytes.check(extent, f"the byte size of {declared}")


def _raw(stored: memoryview, dtype: DType, count: int) -> Array:
    if len(stored) < count * dtype.itemsize:
        raise ModelError(f"it holds {len(stored)} bytes, and needs {count * dtype.itemsize}")
    if dtype == dtypes.BOOL:  # Kernels rely on each byte being 0 or 1.
        return np.frombuffer(stored, np.uint8, count).astype(dtype)
    data: Array = np.frombuffer(stored, dtype, count)
    return data if data.flags.aligned else data.copy()


def _cluster_centres(q: Array, centres: tuple[float, ...]) -> Array:
    indices = q.view(np.uint8) ^ np.uint8(128)
    if indices.max() >= len(centres):
        raise ModelError(f"its weights use cluster {indices.max()} of {len(centres)}")
    values: Array = np.array(centres, np.float32)[indices]
    return values
