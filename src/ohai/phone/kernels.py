"""Which operators have a CPU kernel, and for which types, as each release registers them."""

from __future__ import annotations

from ohai.format import schema
from ohai.graph import DType, Graph, Operator, QuantType, dtypes
from ohai.ops.attributes import ActivationType, ReduceMode
from ohai.ops.control import ControlOperator
from ohai.ops.lists import ListOperator
from ohai.ops.registry import fields_of
from ohai.phone.findings import REFUSED, WARNING, WRONG, Fault, Faults
from ohai.phone.registry import Site
from ohai.phone.releases import EVERY, PHONES, WHEEL, Release, Releases, before
from ohai.shapes.survey import all_nodes
from ohai.support.text import quoted

_GREATEST_RANK = 8


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_NO_KERNEL = _names(
    "All AssignAdd Attention AudioSpectrogram BatchToSpaceND Depend Elu FakeQuantWithMinMaxVars "
    "FakeQuantWithMinMaxVarsPerChannel FftImag FftReal FormatTranspose GenOP LeakyRelu LinSpace "
    "LpNormalization Mfcc NonZero RandomStandardNormal Rfft ScatterElements TensorArray "
    "TensorArrayRead TensorArrayWrite"
)
_REPLACEMENTS = {
    "BatchToSpaceND": "BatchToSpace",
    "Elu": "Activation",
    "FormatTranspose": "Transpose",
    "LeakyRelu": "Activation",
    "NonZero": "Where and Transpose",
    "ScatterElements": "ScatterNdUpdate",
}
_TRAINING_ONLY = _names(
    "Adam AdamWeightDecay ApplyMomentum Assign BinaryCrossEntropy Dropout SGD SmoothL1Loss "
    "SigmoidCrossEntropyWithLogits SoftmaxCrossEntropyWithLogits "
    "SparseSoftmaxCrossEntropyWithLogits UnsortedSegmentSum"
)
_NEWER = {"FillV2": before(Release.V2_7), "GroupNormFusion": WHEEL}
_CUSTOM_FAULTS = {
    **dict.fromkeys(
        _names("IsInf MaskedFill TensorScatterMax"), Fault(REFUSED, "it has no kernel", WHEEL)
    ),
    **dict.fromkeys(
        _names("CastGatherReduceFusion ReduceConcatFusion ShapeFusion SplitReduceConcatFusion"),
        Fault(WARNING, "the runtime makes this type for itself", was_run=False),
    ),
    "CustomGRU": Fault(REFUSED, "it has a kernel only on ARM64", WHEEL, was_run=False),
    "GatherDGradV2": Fault(REFUSED, "it has no kernel", WHEEL, was_run=False),
    "ThirdPartyModel": Fault(
        WARNING,
        "it needs an NNRT device that takes it; the CPU leaves its outputs unset",
        was_run=False,
    ),
}
_UNKNOWN_CUSTOM = Fault(REFUSED, "it has no kernel, unless the application registers one")

_TAKE_ANY = _names("BroadcastTo Cast Shape TileFusion Transpose Tril Triu Unsqueeze")
_TAKE_INT32_AND_BOOL = _TAKE_ANY | _names(
    "Concat ExpandDims Fill FillV2 Gather GatherNd LogicalAnd Reshape Squeeze Where"
)
_TAKERS = {
    dtypes.UINT8: _TAKE_ANY | {"QuantDTypeCast"},
    dtypes.BOOL: _TAKE_INT32_AND_BOOL | _names("Assert LogicalNot LogicalOr Select"),
    dtypes.INT32: _TAKE_INT32_AND_BOOL
    | _names(
        "Abs AddFusion ArgMaxFusion ArgMinFusion Clip ConstantOfShape Crop CumSum "
        "DivFusion Equal Flatten FloorDiv FloorMod GatherD Greater GreaterEqual HashtableLookup "
        "InvertPermutation Less LessEqual Maximum Minimum Mod MulFusion Neg NotEqual OneHot "
        "OnesLike RaggedRange Range ReverseV2 ScatterNd ScatterNdUpdate Size SliceFusion "
        "SparseFillEmptyRows SparseReshape SparseSegmentSum SparseToDense Split Stack StridedSlice "
        "SubFusion TensorScatterAdd TopKFusion UniformReal Unique Unstack ZerosLike"
    ),
    dtypes.INT64: _names("Cast ConstantOfShape NotEqual Shape Split Tril Triu Unsqueeze"),
    dtypes.FLOAT64: _names("Tril Triu"),
    # The other int8 kernels need a scale.
    dtypes.INT8: _names("ExpandDims Shape Transpose Tril Triu"),
}
_TAKE_QUANTIZED = _TAKERS[dtypes.INT8] | _names(
    "Abs Activation AddFusion ArgMaxFusion ArgMinFusion AvgPoolFusion BatchNorm BatchToSpace "
    "BiasAdd Ceil Concat Conv2DFusion Conv2dTransposeFusion Cos Crop DepthToSpace "
    "DetectionPostProcess DivFusion Eltwise Equal Floor FullConnection FusedBatchNorm Gather "
    "GatherNd Greater GreaterEqual L2NormalizeFusion LayerNormFusion Less LessEqual Log LogicalNot "
    "MatMulFusion MaxPoolFusion MulFusion NotEqual PadFusion PowFusion PriorBox QuantDTypeCast "
    "Reciprocal ReduceFusion Reshape Resize Round Rsqrt ScaleFusion Sin SliceFusion Softmax "
    "SpaceToBatch SpaceToBatchND Split Sqrt Square Squeeze StridedSlice SubFusion TopKFusion "
    "Unsqueeze"
)
_GAINED = {("Equal", dtypes.BOOL): Release.V2_7, ("StridedSlice", dtypes.BOOL): Release.V2_1}
_REDUCTIONS = {
    dtypes.BOOL: {ReduceMode.ReduceAll},
    dtypes.INT32: set(ReduceMode) - {ReduceMode.ReduceAll, ReduceMode.ReduceL2},
}
# These copy or ignore their data, so the kernel for their indices' type serves wider data too.
_SIZE_BLIND = _names(
    "BroadcastTo Cast ExpandDims Gather GatherNd OneHot Reshape ScatterNd Squeeze StridedSlice"
)
# A kernel is looked up by the first input that has one of these types.
_KEYS = (dtypes.FLOAT32, dtypes.FLOAT16, dtypes.INT8, dtypes.UINT8, dtypes.INT32, dtypes.BOOL)


def releases_without(op: Operator, dtype: DType) -> Releases:
    """Those that have no kernel for `op` on data of this type, with no scale."""
    if dtype in (dtypes.FLOAT32, dtypes.FLOAT16) or op.primitive in _TAKERS.get(dtype, ()):
        return ()
    if gained := _GAINED.get((op.primitive, dtype)):
        return before(gained)
    if op.primitive == "ReduceFusion" and op.attributes["mode"] in _REDUCTIONS.get(dtype, ()):
        return ()
    is_relu = op.attributes.get("activation_type") == ActivationType.RELU
    return PHONES if is_relu and (op.primitive, dtype) == ("Activation", dtypes.INT32) else EVERY


def whole_model(graph: Graph) -> Faults:
    if not graph.inputs:
        yield Fault(REFUSED, "the model has no inputs")
    elif not any(map(graph.is_used, graph.inputs)):
        yield Fault(REFUSED, "it hangs, as the model reads none of its inputs", WHEEL)
    for value in graph.outputs:
        if value in graph.inputs:
            yield Fault(REFUSED, f"input {quoted(value.name)} is also an output")
    if any(_is_for_training(node.op.primitive) for node in all_nodes(graph)):
        yield Fault(REFUSED, "the model has training operators, which this build lacks", WHEEL)


def absence(site: Site) -> Faults:
    primitive = site.op.primitive
    if primitive == "Custom":
        yield _CUSTOM_FAULTS.get(fields_of(site.op).get("type", ""), _UNKNOWN_CUSTOM)
    elif primitive in _NO_KERNEL or primitive not in schema.PRIMITIVE_IDS:
        advice = f"; use {_REPLACEMENTS[primitive]}" if primitive in _REPLACEMENTS else ""
        yield Fault(REFUSED, f"it has no usable CPU kernel{advice}")
    elif primitive in _NEWER:
        yield Fault(REFUSED, "it has no kernel", _NEWER[primitive])


def types(site: Site) -> Faults:
    node, primitive = site.node, site.op.primitive
    known = filter(None, map(site.survey.type_of, node.inputs + node.outputs))
    if max((each.rank for each in known), default=0) > _GREATEST_RANK:
        yield Fault(REFUSED, f"its tensors have over {_GREATEST_RANK} axes", was_run=False)
    if node.quant_type == QuantType.ALL and not site.subject.decoded_weights.isdisjoint(
        node.inputs
    ):
        yield Fault(REFUSED, "it needs in int8 a constant that is decoded for another node")
    if _is_exempt(site) or not node.inputs:
        return
    given = [site.dtype(position) for position in range(site.count)]
    key = next((at for at, dtype in enumerate(given) if dtype is None or dtype in _KEYS), 0)
    data, dtype = given[0], given[key]
    if data is None or dtype is None:
        return
    if node.inputs[key].quantization:
        if primitive not in _TAKE_QUANTIZED:
            yield Fault(REFUSED, "it has no int8 kernel")
    elif lacking := releases_without(site.op, dtype):
        yield Fault(REFUSED, f"it has no kernel for {dtypes.name(dtype)}; use float32", lacking)
    elif key and primitive not in _SIZE_BLIND:
        yield Fault(WRONG, f"it takes its {dtypes.name(data)} data for {dtypes.name(dtype)}")


def _is_for_training(primitive: str) -> bool:
    return primitive in _TRAINING_ONLY or "Grad" in primitive or "Backprop" in primitive


def _is_exempt(site: Site) -> bool:
    """Quantised weights are decoded for a float kernel, and the rest take what they are given."""
    primitive = site.op.primitive
    is_special = isinstance(site.op, ControlOperator | ListOperator)
    is_custom = primitive.startswith("Custom") or primitive in ("LshProjection", "SkipGram")
    is_decoded = site.node.quant_type in (QuantType.WEIGHT, QuantType.DYNAMIC)
    return is_special or is_custom or is_decoded or _is_for_training(primitive)
