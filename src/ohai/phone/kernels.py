"""Which operators have a CPU kernel on a device, and for which types.

Presence follows the source of release 2.7. The types are those that release 2.0.0 was seen to take.
"""

from __future__ import annotations

from ohai.format import schema
from ohai.graph import DType, Graph, QuantType, dtypes
from ohai.ops.attributes import ActivationType, ReduceMode
from ohai.ops.control import ControlOperator
from ohai.ops.registry import fields_of
from ohai.phone.registry import REFUSED, WARNING, Faults, Site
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
_NEWER = _names("FillV2 GroupNormFusion")
_CUSTOM_WARNINGS = {
    **dict.fromkeys(_names("IsInf MaskedFill TensorScatterMax"), "2.0.0 has no kernel for it"),
    **dict.fromkeys(
        _names("CastGatherReduceFusion ReduceConcatFusion ShapeFusion SplitReduceConcatFusion"),
        "the runtime makes this type for itself, and no converter writes it",
    ),
    "CustomGRU": "it has a kernel only on ARM64",
    "GatherDGradV2": "it needs a recent build with training",
    "ThirdPartyModel": "it needs an NNRT device that takes it; the CPU leaves its outputs unset",
}

# These move or describe data. Each release adds types to some of them.
_MOVE = _names(
    "BatchToSpace BroadcastTo Cast Concat Crop DepthToSpace ExpandDims Flatten Gather GatherD "
    "GatherNd PadFusion Rank Reshape ReverseSequence ReverseV2 ScatterNdUpdate Size SliceFusion "
    "SpaceToBatch SpaceToBatchND SpaceToDepth Split SplitWithOverlap Squeeze Stack StridedSlice "
    "TileFusion Transpose Tril Triu Unsqueeze Unstack"
)
_MOVE_BOOL = _names(
    "BroadcastTo Cast Concat ExpandDims Gather GatherNd Reshape Squeeze TileFusion Transpose Tril "
    "Triu Unsqueeze"
)
_TAKE_BOOL = _MOVE_BOOL | _names("LogicalAnd LogicalNot LogicalOr")
_TAKE_INT32 = _MOVE_BOOL | _names(
    "Abs AddFusion ArgMaxFusion ArgMinFusion Clip Crop CumSum DivFusion Equal Flatten FloorDiv "
    "FloorMod GatherD Greater GreaterEqual Less LessEqual LogicalAnd Maximum Minimum Mod MulFusion "
    "Neg NotEqual Range ReverseV2 ScatterNdUpdate Size SliceFusion SparseSegmentSum Split Stack "
    "StridedSlice SubFusion TensorScatterAdd TopKFusion Unique Unstack"
)
_INT32_REDUCTIONS = (
    *(ReduceMode.ReduceMean, ReduceMode.ReduceMax, ReduceMode.ReduceMin),
    *(ReduceMode.ReduceProd, ReduceMode.ReduceSum, ReduceMode.ReduceASum),
)
# Their first input is a shape, indices, a condition or a string, or is not read at all.
_ANY_FIRST_INPUT = _names(
    "Assert ConstantOfShape Custom CustomExtractFeatures CustomNormalize CustomPredict Fill FillV2 "
    "HashtableLookup InvertPermutation LshProjection OneHot QuantDTypeCast RaggedRange ScatterNd "
    "Select Shape SkipGram SparseFillEmptyRows SparseReshape SparseToDense UniformReal Where"
)


def whole_model(graph: Graph) -> Faults:
    if not graph.inputs:
        yield REFUSED, "the model has no inputs"
    elif not any(map(graph.is_used, graph.inputs)):
        yield WARNING, "2.0.0 hangs on a model that reads none of its inputs"
    for value in graph.outputs:
        if value in graph.inputs:
            yield REFUSED, f"input {quoted(value.name)} is also an output"


def absence(site: Site) -> Faults:
    primitive = site.op.primitive
    if primitive == "Custom":
        if warning := _CUSTOM_WARNINGS.get(fields_of(site.op).get("type", "")):
            yield WARNING, warning
        else:
            yield REFUSED, "it has no kernel, unless the application registers one"
    elif primitive in _NO_KERNEL or primitive not in schema.PRIMITIVE_IDS:
        advice = f"; use {_REPLACEMENTS[primitive]}" if primitive in _REPLACEMENTS else ""
        yield REFUSED, f"it has no usable CPU kernel{advice}"
    elif primitive in _NEWER:
        yield WARNING, "2.0.0 has no kernel for it"
    elif _is_for_training(primitive):
        yield WARNING, "it needs a build with training, such as OpenHarmony's"


def types(site: Site) -> Faults:
    node, primitive, dtype = site.node, site.op.primitive, site.dtype()
    known = filter(None, map(site.survey.type_of, node.inputs + node.outputs))
    if max((each.rank for each in known), default=0) > _GREATEST_RANK:
        yield REFUSED, f"its tensors have over {_GREATEST_RANK} axes"
    if wide := _wide_type(site):
        yield WARNING, f"it computes in {wide}, for which few kernels exist"
        return
    if dtype is None or dtype in (dtypes.FLOAT32, dtypes.FLOAT16) or _takes_anything(site):
        return
    if node.inputs[0].quantization or node.quant_type in (QuantType.ALL, QuantType.DYNAMIC):
        return
    if dtype not in (dtypes.INT32, dtypes.BOOL):
        if primitive != "Cast":
            yield WARNING, f"few kernels take {dtypes.name(dtype)} data without a scale"
    elif not _takes(site, is_bool=dtype == dtypes.BOOL):
        if primitive in _MOVE:
            yield WARNING, f"2.0.0 has no {dtype} kernel for it"
        else:
            yield REFUSED, f"it has no {dtype} kernel; cast to float32 first"


def _wide_type(site: Site) -> DType | None:
    """That of its data, if that has 64 bits. Casts, sizes and indices may have them anywhere."""
    primitive = site.op.primitive
    if primitive == "Cast" or (_takes_anything(site) and primitive != "Where"):
        return None
    dtype = site.dtype(site.count - 1 if primitive == "Where" else 0)
    return dtype if dtype in (dtypes.INT64, dtypes.FLOAT64) else None


def _is_for_training(primitive: str) -> bool:
    return primitive in _TRAINING_ONLY or "Grad" in primitive or "Backprop" in primitive


def _takes_anything(site: Site) -> bool:
    primitive = site.op.primitive
    is_special = isinstance(site.op, ControlOperator) or _is_for_training(primitive)
    return is_special or primitive in _ANY_FIRST_INPUT


def _takes(site: Site, is_bool: bool) -> bool:
    match site.op.primitive:
        case "Activation":
            return not is_bool and site.op.activation_type == ActivationType.RELU
        case "ReduceFusion":
            return site.op.mode in ((ReduceMode.ReduceAll,) if is_bool else _INT32_REDUCTIONS)
        case primitive:
            return primitive in (_TAKE_BOOL if is_bool else _TAKE_INT32)
