"""Assembles `.ms` files slot by slot, sharing nothing with ohai's own schema or writer."""

import flatbuffers
import numpy as np

FLOAT32, FLOAT16, INT8, INT16, INT32, BOOL, STRING, LIST = 43, 42, 32, 33, 34, 30, 12, 17
ABS, ADD, CONV, DECONV, GATHER, MATMUL, PARTIAL, RESHAPE, CALL = 1, 5, 35, 36, 69, 89, 108, 119, 190

_SCALARS = {
    np.bool_: "Bool",
    np.int8: "Int8",
    np.uint8: "Uint8",
    np.int32: "Int32",
    np.int64: "Int64",
    np.float32: "Float32",
    np.float64: "Float64",
}


def assemble(root, identifier=b"MSL2"):
    """A table is a dict by slot. An object that appears twice is stored once."""
    builder = flatbuffers.Builder()
    placed = {}

    def place(item):
        if id(item) not in placed:
            placed[id(item)] = build(item)
        return placed[id(item)]

    def build(item):
        if isinstance(item, str):
            return builder.CreateString(item)
        if isinstance(item, bytes):
            return builder.CreateByteVector(item)
        if isinstance(item, np.ndarray):
            return builder.CreateNumpyVector(item)
        if isinstance(item, list):
            offsets = [place(each) for each in item]
            builder.StartVector(4, len(offsets), 4)
            for offset in reversed(offsets):
                builder.PrependUOffsetTRelative(offset)
            return builder.EndVector()
        present = {slot: value for slot, value in item.items() if value is not None}
        offsets = {slot: place(v) for slot, v in present.items() if type(v) not in _SCALARS}
        builder.StartObject(max(present, default=-1) + 1)
        for slot, value in present.items():
            if slot in offsets:
                builder.PrependUOffsetTRelative(offsets[slot])
            else:
                getattr(builder, "Prepend" + _SCALARS[type(value)])(value.item())
            builder.Slot(slot)
        return builder.EndObject()

    builder.Finish(place(root), identifier)
    return bytes(builder.Output())


def parameter(scale=1.0, zero_point=0, bits=8, inited=False, variance=None, mean=None):
    return {
        0: np.float64(scale),
        1: np.int32(zero_point),
        5: np.int32(bits),
        6: np.bool_(inited),
        7: None if variance is None else np.float32(variance),
        8: None if mean is None else np.float32(mean),
    }


def tensor(name, dims=(2,), dtype=FLOAT32, data=None, parameters=None, compression=0, slots=None):
    return {
        0: np.int32(2 if data is None else 0),
        1: np.int32(dtype),
        2: np.int32(dims).reshape(-1),
        3: np.int32(1),
        6: data.tobytes() if isinstance(data, np.ndarray) else data,
        7: parameters,
        9: name,
        11: np.int32(compression),
    } | (slots or {})


def node(name, primitive, inputs, outputs, fields=None, quant_type=0):
    return {
        0: name,
        2: {0: np.uint8(primitive), 1: fields or {}},
        3: np.uint32(inputs),
        4: np.uint32(outputs),
        5: np.int32(quant_type),
    }


def subgraph(name, inputs, outputs, nodes):
    return {0: name, 1: np.uint32(inputs), 2: np.uint32(outputs), 3: np.uint32(nodes)}


def model(tensors, nodes, inputs, outputs, subgraphs=None, version=None, slots=None):
    root = {1: version, 3: np.uint32(inputs), 4: np.uint32(outputs), 6: nodes, 7: tensors}
    return assemble(root | {8: subgraphs} | (slots or {}))


def with_weight(weight, primitive=CONV, fields=None, quant_type=4, version=None):
    """A model of one node, whose second input is `weight`."""
    only = node("layer", primitive, [0, 1], [2], fields, quant_type)
    return model([tensor("x"), weight, tensor("y")], [only], [0], [2], version=version)


def loop(callee=1, bound=(0,), output=4):
    """The entry ends in a tail call of a subgraph that returns (abs(x), abs(abs(x)))."""
    tensors = [tensor(name) for name in ("x", "closure", "dummy", "argument", "twice", "once")]
    nodes = [
        node("bind", PARTIAL, bound, [1], {0: np.int64(callee)}),
        node("call", CALL, [1], [2]),
        node("first", ABS, [3], [5]),
        node("second", ABS, [5], [4]),
    ]
    subgraphs = [subgraph("main", [0], [2], [0, 1]), subgraph("rest", [3], [5, 4], [2, 3])]
    return model(tensors, nodes, [0], [output], subgraphs)
