"""Ways to spoil a model. All but `spoil_bytes` leave it a valid flatbuffer."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from random import Random

import numpy as np

from ohai.errors import Error
from ohai.format import schema
from ohai.format.schema import Field, Record
from ohai.graph import Array, dtypes
from tools.fuzz import numbers, records

Mutation = Callable[[Random, Record], None]

_TYPE_IDS = (0, 12, 17, 30, 32, 33, 34, 34, 35, 37, 38, 39, 40, 42, 43, 43, 44)
_MOST_GROWN_ELEMENTS = 1 << 16
_LARGE_SIZES = (100, 257, 1000, 4096, 1 << 14, 1 << 16, 1 << 20, 1 << 24, 1 << 27)


def mutate(random: Random, root: Record) -> bytes:
    root = records.editable(root)
    for mutation in random.choices(*zip(*_WEIGHTS.items(), strict=True), k=_count(random)):
        mutation(random, root)
    return records.encode(root)


def spoil_bytes(random: Random, content: bytes) -> bytes:
    spoiled = bytearray(content)
    for _ in range(_count(random) * 2):
        at, kind = random.randrange(len(spoiled) - 3), random.random()
        if kind < 0.4:
            spoiled[at] ^= 1 << random.randrange(8)
        elif kind < 0.8:
            at -= at % 4
            (old,) = struct.unpack_from("<i", spoiled, at)
            struct.pack_into("<i", spoiled, at, numbers.scalar(random, "i", old))
        elif kind < 0.97:
            source = random.randrange(len(spoiled) - 3)
            spoiled[at : at + 4] = spoiled[source : source + 4]
        else:
            return bytes(spoiled[:at])
    return bytes(spoiled)


def _count(random: Random) -> int:
    return random.choice((1, 1, 1, 1, 2, 2, 3, 4))


def change_dims(random: Random, root: Record) -> None:
    tensor = random.choice(_sources(root))
    _reshape(tensor, numbers.vector(random, "i", tensor["dims"]))


def change_size_everywhere(random: Random, root: Record) -> None:
    """The model often stays consistent, and so reaches the kernels with odd shapes."""
    old = random.choice([size for tensor in _sources(root) for size in tensor["dims"]] or [1])
    new = random.choice(random.choice([numbers.SIZES] * 6 + [_LARGE_SIZES] * 2 + [(0, -1)]))
    for tensor in root["allTensors"]:
        data = _data(tensor)
        if data is None or data.dtype != dtypes.INT32 or data.size > 8:
            _reshape(tensor, tuple(new if size == old else size for size in tensor["dims"]))
        elif old > 3:
            tensor["data"] = np.where(data == old, new, data).astype(data.dtype).tobytes()
    for node in root["nodes"]:
        fields = node["primitive"]["value"] or {}
        for name in ("group", "hidden_size", "input_size", "in_channel", "out_channel"):
            if fields.get(name) == old:
                _set_attribute(node, name, new)
        if old in fields.get("kernel_size", ()):
            sizes = [new if size == old else size for size in fields["kernel_size"]]
            _set_attribute(node, "kernel_size", sizes)


def change_attribute(random: Random, root: Record) -> None:
    node = random.choice(root["nodes"])
    name = schema.PRIMITIVE_NAMES[node["primitive"]["value_type"]]
    old = node["primitive"]["value"] or schema.defaults(name)
    fields = [f for f in schema.fields(name) if f.kind in ("scalar", "scalars") or f.of == "Vec2D"]
    if fields:
        field = random.choice(fields)
        _set_attribute(node, field.name, _other_value(random, field, old[field.name]))


def change_operator(random: Random, root: Record) -> None:
    """Attributes of the same name and kind carry over."""
    node, number = random.choice(root["nodes"]), random.randrange(1, len(schema.PRIMITIVE_NAMES))
    old, name = node["primitive"], schema.PRIMITIVE_NAMES[number]
    shared = set(schema.fields(name)) & set(
        schema.fields(schema.PRIMITIVE_NAMES[old["value_type"]])
    )
    kept = {field.name: old["value"][field.name] for field in shared} if old["value"] else {}
    node["primitive"] = {"value_type": number, "value": schema.defaults(name) | kept}


def change_indices(random: Random, root: Record) -> None:
    owner = random.choice([root, *root["subGraph"], *root["nodes"] * 3])
    key = random.choice([key for key in owner if key.endswith(("Index", "Indices"))])
    indices, kind = list(owner[key]), random.random()
    at = random.randint(0, max(0, len(indices) - 1))
    other = random.randint(0, len(root["allTensors"]) - (kind > 0.02))
    if kind < 0.5:
        indices[at : at + 1] = [other]
    elif kind < 0.65:
        indices.append(other)
    elif kind < 0.85:
        del indices[random.choice((at, -1)) :]
    else:
        random.shuffle(indices)
    owner[key] = tuple(indices)


def add_result(random: Random, root: Record) -> None:
    node = random.choice(root["nodes"])
    node["outputIndex"] += (_add_tensor(root, 43, ()),)
    if random.random() < 0.7:
        root["outputIndex"] += node["outputIndex"][-1:]


def change_type(random: Random, root: Record) -> None:
    chosen, new = random.choice(root["allTensors"]), random.choice(_TYPE_IDS)
    alike = [tensor for tensor in root["allTensors"] if tensor["dataType"] == chosen["dataType"]]
    for tensor in random.choice(([chosen], alike)):
        data, tensor["dataType"] = _data(tensor), new
        if data is not None and new >= 30:
            with np.errstate(all="ignore"):
                tensor["data"] = data.astype(dtypes.from_id(new)).tobytes()


def change_label(random: Random, root: Record) -> None:
    tensor, node = random.choice(root["allTensors"]), random.choice(root["nodes"])
    owner, key, choices = random.choice(
        [
            (tensor, "format", (0, 0, 1, 5, 13, 18, 19)),
            (tensor, "weightQuantCompressType", range(8)),
            (tensor, "enableHuffmanCode", (True,)),
            (tensor, "quantClusters", ((1.0,), (0.5,) * 256)),
            (tensor, "name", ("", "\0\n", root["allTensors"][0]["name"])),
            (node, "quantType", range(8)),
            (node, "name", ("", "Gradients/loss_fct", root["nodes"][0]["name"])),
            (root, "version", ("", "MindSpore Lite 1.2.0", "MindSpore Lite 1.7.0")),
        ]
    )
    owner[key] = random.choice(choices)


def change_quantization(random: Random, root: Record) -> None:
    tensor = random.choice([t for t in root["allTensors"] if t["quantParams"]] or _sources(root))
    columns = dict(tensor["quantParams"] or {"scale": np.ones(1), "inited": np.ones(1, bool)})
    kind = random.random()
    if kind < 0.15:
        columns = {}
    elif kind < 0.35:
        count = min(max(random.choice((1, 2, *tensor["dims"])), 1), 1000)
        columns = {name: np.resize(column, count) for name, column in columns.items()}
    else:
        name = random.choice(list(columns))
        columns[name] = numbers.spoiled(random, columns[name])
    tensor["quantParams"] = columns or None


def change_constant(random: Random, root: Record) -> None:
    """Small constants are favoured: they are the shapes, axes and indices."""
    constants = [tensor for tensor in root["allTensors"] if len(tensor["data"]) >= 4]
    if not constants:
        return change_dims(random, root)
    (tensor,) = random.choices(constants, [len(t["data"]) ** -0.5 for t in constants])
    data = _data(tensor)
    if data is None:
        tensor["data"] = spoil_bytes(random, bytes(tensor["data"]))
    elif data.ndim == 1 and data.size <= 8 and data.dtype.kind == "i":
        items = numbers.vector(random, data.dtype.char, data.tolist())
        tensor["data"], tensor["dims"] = np.array(items, data.dtype).tobytes(), (len(items),)
    else:
        tensor["data"] = numbers.spoiled(random, data).tobytes()


def constant_to_input(random: Random, root: Record) -> None:
    index = random.randrange(len(root["allTensors"]))
    if root["allTensors"][index]["data"]:
        root["allTensors"][index]["data"] = b""
        root["inputIndex"] += (index,)


def inputs_to_folded(random: Random, root: Record) -> None:
    """A node fills each input, so the build computes what a run would."""
    for index in root["inputIndex"]:
        if index < len(root["allTensors"]):
            tensor = root["allTensors"][index]
            sizes = np.abs(np.array(tensor["dims"], np.int32))
            shape = _add_tensor(root, 34, sizes.shape, sizes.tobytes())
            fields = {"data_type": tensor["dataType"], "value": (1.0,)}
            _add_node(root, "ConstantOfShape", fields, shape, index)
    root["inputIndex"] = ()


def insert_view(random: Random, root: Record) -> None:
    """An input arrives transposed, so kernels meet strides."""
    index = random.choice(root["inputIndex"] or (0,))
    if index in root["inputIndex"] and index < len(root["allTensors"]):
        tensor = root["allTensors"][index]
        order = random.sample(range(len(tensor["dims"])), len(tensor["dims"]))
        source = _add_tensor(root, tensor["dataType"], tuple(tensor["dims"][a] for a in order))
        back = _add_tensor(root, 34, (len(order),), np.argsort(order).astype(np.int32).tobytes())
        _add_node(root, "Transpose", {}, source, back, index)
        root["inputIndex"] = tuple(source if i == index else i for i in root["inputIndex"])


_WEIGHTS: dict[Mutation, int] = {
    change_dims: 12,
    change_size_everywhere: 20,
    change_attribute: 22,
    change_operator: 6,
    change_indices: 8,
    add_result: 1,
    change_type: 6,
    change_label: 4,
    change_quantization: 5,
    change_constant: 14,
    constant_to_input: 4,
    inputs_to_folded: 4,
    insert_view: 4,
}


def _sources(root: Record) -> list[Record]:
    """The inputs and constants. Other tensors' dimensions are only hints."""
    tensors: list[Record] = root["allTensors"]
    return [t for i, t in enumerate(tensors) if t["data"] or i in root["inputIndex"]] or tensors


def _data(tensor: Record) -> Array | None:
    """The elements of a constant, if they are stored plainly."""
    try:
        dtype = dtypes.from_id(tensor["dataType"])
        data: Array = np.frombuffer(tensor["data"], dtype).reshape(tensor["dims"])
    except (Error, ValueError):
        return None
    return data if data.size and dtype.kind in "biuf" else None


def _reshape(tensor: Record, shape: tuple[int, ...]) -> None:
    """The data and the parameters of its channels follow."""
    data, columns = _data(tensor), tensor["quantParams"]
    if data is not None and 0 <= (size := math.prod(shape)) <= _MOST_GROWN_ELEMENTS:
        tensor["data"] = np.resize(data, size).tobytes()
        channels = dict(zip(tensor["dims"], shape, strict=False))
        if columns and 0 < (count := channels.get(len(columns["scale"]), 0)) <= size:
            tensor["quantParams"] = {name: np.resize(old, count) for name, old in columns.items()}
    tensor["dims"] = shape


def _other_value(random: Random, field: Field, old: object) -> object:
    if field.enum is not None and random.random() < 0.95:
        return random.choice(list(field.enum))
    if field.kind == "scalar":
        return numbers.scalar(random, field.of, old)
    if isinstance(old, tuple | list):
        return numbers.vector(random, field.of, old)
    rows = list(old["data"]) if isinstance(old, dict) and old["data"] else [{"data": ()}]
    at = random.randrange(len(rows))
    rows[at : at + 1] = [{"data": numbers.vector(random, "q", rows[at]["data"])}] * _count(random)
    return {"data": rows}


def _set_attribute(node: Record, name: str, value: object) -> None:
    primitive = node["primitive"]
    old = primitive["value"] or schema.defaults(schema.PRIMITIVE_NAMES[primitive["value_type"]])
    node["primitive"] = primitive | {"value": old | {name: value}}


def _add_tensor(root: Record, type_id: int, shape: tuple[int, ...], data: bytes = b"") -> int:
    index = len(root["allTensors"])
    fields = {"name": f"added{index}", "dataType": type_id, "dims": shape, "data": data}
    root["allTensors"].append(schema.defaults("Tensor") | fields | {"format": 1})
    return index


def _add_node(root: Record, name: str, fields: Record, *tensors: int) -> None:
    """In the main graph. The last of `tensors` is its result."""
    primitive = {"value_type": schema.PRIMITIVE_IDS[name], "value": schema.defaults(name) | fields}
    for main in root["subGraph"][:1]:
        main["nodeIndices"] += (len(root["nodes"]),)
    wiring = {"inputIndex": tensors[:-1], "outputIndex": tensors[-1:]}
    root["nodes"].append({"name": name, "primitive": primitive} | wiring)
