"""Runs an ONNX source: as it is, or with the roundings of another runtime."""

from __future__ import annotations

import contextlib
import copy
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from onnx.helper import make_attribute, make_node

from ohai.converter.onnx.reading import OnnxFile
from ohai.converter.onnx.unsigned_weights import make_weights_unsigned
from ohai.converter.source import Runner, VerificationError
from ohai.errors import FileError
from ohai.graph import Array, Shape
from ohai.support.foreign import import_onnxruntime
from ohai.support.text import printable

# Runtimes sum these in different orders. They then differ by some float32 roundings.
_SUMS = (
    *("Conv", "ConvTranspose", "DFT", "Einsum", "Gemm", "GRU", "LSTM", "MatMul", "RNN", "STFT"),
    *("AveragePool", "GlobalAveragePool", "LogSoftmax", "Softmax"),
    *("CumSum", "Det", "ReduceL1", "ReduceL2", "ReduceMean", "ReduceSum", "ReduceSumSquare"),
    *("BatchNormalization", "GroupNormalization", "InstanceNormalization", "LayerNormalization"),
    *("FusedConv", "FusedGemm", "FusedMatMul", "MatMulNBits"),
    *("Attention", "GroupQueryAttention", "MultiHeadAttention"),
    *("EmbedLayerNormalization", "SimplifiedLayerNormalization", "SkipLayerNormalization"),
    "SkipSimplifiedLayerNormalization",
)
# Any earlier rounding may flip one of theirs.
_QUANTISERS = ("DynamicQuantizeLinear", "DynamicQuantizeLSTM", "DynamicQuantizeMatMul")
_RELATIVE_NOISE = 2.0**-19
# The position of the scale that each rounds its result to. A phone's fixed point rounds some
# results the other way, about as a change of this share in that scale does.
_RESULT_SCALES = {"QuantizeLinear": 1, "QLinearAveragePool": 3, "QLinearGlobalAveragePool": 3}
_RESULT_SCALES |= {
    "QLinearAdd": 6,
    "QLinearConv": 6,
    "QLinearMatMul": 6,
    "QLinearMul": 6,
    "QGemm": 7,
}
_FIXED_POINT_NOISE = 2.0**-10
# A source in float16 rounds each result, where the converted model keeps float32.
_HALF_NOISE = 2.0**-10
# They approximate these to within a few roundings of 1, however small the result.
_SATURATING = ("Erf", "Sigmoid", "Tanh")
_ABSOLUTE_NOISE = 2.0**-23
_DISTRIBUTION = ("low", "high", "mean", "scale")
_EXTERNAL_FOLDER = "session.model_external_initializers_file_folder_path"
_FLOATS = (onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)


def runner(model: OnnxFile) -> Runner:
    """Runs an ONNX model with ONNX Runtime; without that, or if it refuses, with onnx itself."""
    try:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1  # Each thread would quantise its share of an LSTM's state.
        # Its optimiser replaces quantised nodes with kernels that round differently.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry(_EXTERNAL_FOLDER, model.folder or "")
        given = _at_full_accuracy(model.proto).SerializeToString()
        session = onnxruntime.InferenceSession(given, options, ["CPUExecutionProvider"])
    except Exception:  # Its errors have no common base.
        session = None

    def run(feeds: dict[str, Array]) -> list[Array]:
        try:
            return list(map(np.asarray, (session or _reference(model)).run(None, feeds)))
        except Exception as error:
            raise VerificationError(f"the source does not run: {printable(str(error))}") from None

    return run


def _at_full_accuracy(model: onnx.ModelProto) -> onnx.ModelProto:
    """A MatMulNBits may allow its input to be rounded to 8 bits, which ohai never does."""
    proto = copy.deepcopy(model)
    for node in itertools.chain.from_iterable(_node_lists(proto)):
        for attribute in node.attribute:
            if (node.op_type, attribute.name) == ("MatMulNBits", "accuracy_level"):
                attribute.i = 0
    make_weights_unsigned(proto, list(_node_lists(proto)))
    return proto


def _reference(model: OnnxFile) -> Any:
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(_whole_copy(model))


def _whole_copy(model: OnnxFile) -> onnx.ModelProto:
    proto = copy.deepcopy(model.proto)
    try:
        if model.folder is not None:
            onnx.load_external_data_for_model(proto, model.folder)
    except Exception as error:  # Its errors have no common base.
        reason = printable(str(error))
        raise FileError(f"cannot read the source's external data: {reason}") from None
    return proto


def _node_lists(model: onnx.ModelProto) -> Iterator[Any]:
    """Those of the main graph, the functions, and all their subgraphs."""
    lists = [model.graph.node, *(function.node for function in model.functions)]
    for nodes in lists:
        yield nodes
        lists += (a.g.node for node in nodes for a in node.attribute if a.type == a.GRAPH)


def with_every_output(model: OnnxFile) -> OnnxFile:
    """Each tensor of the main graph is an output."""
    proto = _whole_copy(model)
    listed = {info.name for info in proto.graph.output}
    for node in proto.graph.node:
        if "Sequence" not in node.op_type and "Optional" not in node.op_type:
            extra = [name for name in node.output if name and name not in listed]
            proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in extra)
    return OnnxFile(proto)


def with_open_sizes(model: OnnxFile, shapes: Mapping[str, Shape]) -> OnnxFile:
    """If `shapes` change a size that the source fixes, the source forgets the sizes it declares."""
    if not any(
        size.HasField("dim_value") and size.dim_value != wanted
        for info in model.proto.graph.input
        for size, wanted in zip(
            info.type.tensor_type.shape.dim, shapes.get(info.name, ()), strict=False
        )
    ):
        return model
    proto = _whole_copy(model)
    del proto.graph.value_info[:]
    for info in (*proto.graph.input, *proto.graph.output):
        for size in info.type.tensor_type.shape.dim:
            size.Clear()
    return OnnxFile(proto)


def without_chance(model: OnnxFile) -> OnnxFile:
    """Each random number becomes its mean, because no two runtimes draw the same ones."""
    if not any(_draws(node) for nodes in _node_lists(model.proto) for node in nodes):
        return model
    proto = _whole_copy(model)
    for node in filter(_draws, itertools.chain.from_iterable(_node_lists(proto))):
        given = {a.name: a.f for a in node.attribute if a.name in _DISTRIBUTION}
        if node.op_type.startswith("RandomNormal"):
            mean = given.get("mean", 0.0)
        else:
            mean = (given.get("low", 0.0) + given.get("high", 1.0)) / 2
        # A normal distribution of no width would abort ONNX Runtime.
        node.op_type = node.op_type.replace("Normal", "Uniform")
        kept = [attribute for attribute in node.attribute if attribute.name not in given]
        del node.attribute[:]
        node.attribute.extend([*kept, make_attribute("low", mean), make_attribute("high", mean)])
    return OnnxFile(proto)


def _draws(node: onnx.NodeProto) -> bool:
    return node.op_type.startswith(("RandomNormal", "RandomUniform"))


def with_noise(model: OnnxFile) -> OnnxFile:
    """A model that rounds differently at each run, by about as much as runtimes differ."""
    proto, seeds = _whole_copy(model), itertools.count(1)
    others = {"", *_other_than_floats(model.proto)}
    is_half = any(t.data_type == onnx.TensorProto.FLOAT16 for t in proto.graph.initializer)
    spread = _HALF_NOISE if is_half else _RELATIVE_NOISE
    for nodes in _node_lists(proto):
        changed = [each for node in nodes for each in _noisy(node, next(seeds), others, spread)]
        del nodes[:]
        nodes.extend(changed)
    return OnnxFile(proto)


def _other_than_floats(model: onnx.ModelProto) -> Iterator[str]:
    with contextlib.suppress(Exception):  # Its errors have no common base.
        model = onnx.shape_inference.infer_shapes(model)
    nodes = itertools.chain.from_iterable(_node_lists(model))
    for graph in (model.graph, *(a.g for n in nodes for a in n.attribute if a.type == a.GRAPH)):
        for info in (*graph.input, *graph.value_info, *graph.output):
            if info.type.tensor_type.elem_type not in (*_FLOATS, onnx.TensorProto.UNDEFINED):
                yield info.name


def _noisy(
    node: onnx.NodeProto, seed: int, skipped: set[str], spread: float
) -> list[onnx.NodeProto]:
    inner, place = f"noise {seed}", _RESULT_SCALES.get(node.op_type, len(node.input))
    if place < len(node.input) and node.input[place]:
        outer, node.input[place] = node.input[place], inner
        return [*_scaled(outer, inner, seed, _FIXED_POINT_NOISE), node]
    if node.op_type in _QUANTISERS and node.input[0] not in skipped:
        outer, node.input[0] = node.input[0], inner
        return [*_scaled(outer, inner, seed, spread), node]
    if node.op_type in _SUMS + _SATURATING and node.output[0] not in skipped:
        outer, node.output[0] = node.output[0], inner
        if node.op_type in _SATURATING:
            return [node, *_shifted(inner, outer, seed)]
        return [node, *_scaled(inner, outer, seed, spread)]
    return [node]


def _shifted(x: str, y: str, seed: int) -> list[onnx.NodeProto]:
    noise = _drawn(x, seed, _ABSOLUTE_NOISE)
    return [noise, make_node("Add", [x, *noise.output], [y])]


def _scaled(x: str, y: str, seed: int, spread: float) -> list[onnx.NodeProto]:
    """Whole numbers are left alone: every runtime sums them exactly, and they may be lengths."""
    floor, part, flag, share, shift = (f"noise {seed}.{step}" for step in range(5))
    noise = _drawn(x, seed, spread)
    return [
        noise,
        make_node("Floor", [x], [floor]),
        make_node("Sub", [x, floor], [part]),
        make_node("Ceil", [part], [flag]),
        make_node("Mul", [flag, *noise.output], [share]),
        make_node("Mul", [x, share], [shift]),
        make_node("Add", [x, shift], [y]),
    ]


def _drawn(like: str, seed: int, spread: float) -> onnx.NodeProto:
    name = f"noise {seed} drawn"
    return make_node(
        "RandomUniformLike", [like], [name], seed=float(seed), low=-spread, high=spread
    )
