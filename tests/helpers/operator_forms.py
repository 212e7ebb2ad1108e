"""A valid node of each operator that random operands hardly ever suit.

An operand is a shape, for random floats; a list, for those int32 values; or an array.
"""

import numpy as np

from ohai.graph import dtypes
from ohai.ops.attributes import ActivationType


def _zeros(*shape):
    return np.zeros(shape, np.int32)


def _type_id(name):
    return dtypes.to_id(np.dtype(name))


def valid_forms(n, h, w, c, k):
    """Operands and attributes by the operator's name, for any sizes of 1 or more."""
    x, y, filters, one = (n, h, w + 1, c), (n, h, w, k), (k, 1, 2, c), (1,)
    pooled, window = (n, h, w, c), {"kernel_size": (1, 2)}
    pool = window | {"strides": (1, 1)}
    rows, labels, statistic = (n, c), _zeros(n), (c,)
    sequence, state, hidden = (w, n, c), (1, n, k), (w, n, k)
    lstm_weights = (4 * k * (c + k + 2), 1, 1)
    gru = [sequence, (1, 3 * k, c), (1, 3 * k, k), (1, 6 * k), state]
    split = {"struct": bytes(144) + np.int32(1).tobytes(), "sizes": np.int32([1, w]).tobytes()}
    overlap = {"number_split": 2, "ratio": (1, 1), "extend_top": (0, 1), "extend_bottom": (1, 0)}
    splice = {"context": (0, 1), "output_dim": 2 * c}
    ssd = {"scale": (1.0,) * 4, "max_detections": k, "num_classes": c, "nms_iou_threshold": 0.5}
    ssd |= {"detections_per_class": 2, "max_classes_per_detection": 1}
    low, high = np.float32([-1]), np.float32([2])
    forms = {
        "LinSpace": ([(), (), [k]], {}),
        "RaggedRange": ([[0] * n, [k] * n, [1] * n], {}),
        "OneHot": ([labels, [k], (), ()], {}),
        "GatherD": ([rows, [1], _zeros(n, k)], {}),
        "ReverseSequence": ([rows, [c] * n], {"seq_dim": 1}),
        "MaskedFill": ([rows, np.ones(rows, bool), ()], {}),
        "SplitWithOverlap": ([(n + 3, c)], overlap),
        "ShapeFusion": ([rows, (k, 3)], {}),
        "CastGatherReduceFusion": ([rows, _zeros(h, w), [0]], {}),
        "ReduceConcatFusion": ([(n, h, c), (n, w, k)], {}),
        "SplitReduceConcatFusion": ([(n, w + 1, c)], {"attr": split}),
        "Conv2DFusion AdderFusion": ([x, filters, (k,)], window),
        "Conv2dTransposeFusion": ([x, (c, 1, 2, k), (k,)], window),
        "Conv2DBackpropInputFusion": ([y, filters, [n, c, h, w + 1]], window),
        "Conv2DBackpropFilterFusion": ([y, x, [k, c, 1, 2]], window),
        "DeConv2DGradFilter": ([x, y], window),
        "MaxPoolFusion AvgPoolFusion": ([x], pool),
        "MaxPoolGrad AvgPoolGrad": ([x, pooled, pooled], pool),
        "DetectionPostProcess": ([(1, w, 4), (1, w, c + 1), (w, 4)], ssd),
        "PriorBox": ([x, y], {"min_sizes": (2,), "variances": (0.1,) * 4}),
        "Dropout NegGrad BiasAddGrad RandomNormal DynamicQuant": ([x], {}),
        "DropoutGrad": ([x, x], {"keep_prob": 0.5}),
        "ActivationGrad": ([x, x], {"activation_type": ActivationType.RELU}),
        "AbsGrad SqrtGrad RsqrtGrad LogGrad PowerGrad Assign AssignAdd": ([x, x], {}),
        "AddGrad SubGrad MulGrad DivGrad": ([x, x, statistic], {}),
        "MaximumGrad MinimumGrad": ([x, statistic, x], {}),
        "Resize": ([x, [k, w]], {}),
        "ResizeGrad": ([(n, k, w, c), x], {}),
        "CropAndResize": ([x, (k, 4), _zeros(k), [w, h]], {}),
        "ROIPooling": ([x, np.zeros((k, 5), np.float32)], {"pooled_h": 2, "pooled_w": w}),
        "SoftmaxCrossEntropyWithLogits SigmoidCrossEntropyWithLogits": ([rows, rows], {}),
        "SparseSoftmaxCrossEntropyWithLogits": ([rows, labels], {}),
        "SigmoidCrossEntropyWithLogitsGrad BinaryCrossEntropy": ([rows] * 3, {}),
        "BinaryCrossEntropyGrad": ([rows, rows, (), rows], {}),
        "SmoothL1Loss": ([rows] * 2, {"beta": 1.0}),
        "SmoothL1LossGrad": ([rows] * 3, {"beta": 1.0}),
        "NLLLoss": ([rows, labels, statistic], {}),
        "NLLLossGrad": ([rows, (), labels, statistic, ()], {}),
        "MatMulFusion": ([(n, h, c), (c, k), (k,)], {}),
        "FullConnection": ([(n, h, c), (k, c), (k,)], {"has_bias": True}),
        "Splice": ([(n, w + 1, c)], splice | {"forward_indexes": (0, 1) * w}),
        "Affine": ([(n, w + 1, c), (2 * c, k), (k,)], splice),
        "FlattenGrad": ([(n, h * c), [n, h, c]], {}),
        "StridedSliceGrad": ([rows, [n, c + 1], [0, 1], [n, c + 1], [1, 1]], {}),
        "GatherDGradV2": ([rows, [1], _zeros(n, k), (n, k)], {}),
        "BatchNorm": ([x, statistic, statistic], {}),
        "FusedBatchNorm": ([x, *[statistic] * 4], {}),
        "BatchNormGrad": ([x, x, *[statistic] * 3], {}),
        "LayerNormFusion": (
            [rows, statistic, statistic],
            {"begin_norm_axis": 1, "begin_params_axis": 1},
        ),
        "LayerNormGrad": (
            [rows, rows, (n, 1), (n, 1), statistic],
            {"begin_norm_axis": 1, "begin_params_axis": 1},
        ),
        "InstanceNorm": ([x, (h,), (h,)], {}),
        "GroupNormFusion": ([x, (h,), (h,)], {"num_groups": h}),
        "L2NormalizeFusion": ([x], {"axis": (-1,)}),
        "LpNormalization": ([x], {"p": 2}),
        "LRN": ([x], {"depth_radius": 1}),
        "SGD": ([x, x, one, x, one, one], {}),
        "ApplyMomentum": ([x, x, one, x, one], {}),
        "Adam": ([x, x, x, *[one] * 6, x], {}),
        "AdamWeightDecay": ([x, x, x, *[one] * 5, x], {}),
        "QuantDTypeCast": ([x], {"src_t": _type_id("float32"), "dst_t": _type_id("float16")}),
        "FakeQuantWithMinMaxVars": ([x, low, high], {"num_bits": 8}),
        "FakeQuantWithMinMaxVarsPerChannel": ([x, low.repeat(c), high.repeat(c)], {"num_bits": 8}),
        "UniformReal RandomStandardNormal": ([[n, c]], {}),
        "LSTM": ([sequence, (1, 4 * k, c), (1, 4 * k, k), (1, 8 * k), state, state], {}),
        "GRU": (gru, {}),
        "CustomGRU": ([sequence, (3 * k, c), (3 * k, k), (3 * k,), (3 * k,), (n, k)], {}),
        "LSTMGrad": (
            [sequence, state, state, lstm_weights, *[hidden, state, state] * 2, hidden],
            {"has_bias": True},
        ),
        "GRUGrad": ([*gru, (w, *state), state, (w, *state)], {}),
        "ScatterNdUpdate TensorScatterAdd TensorScatterMax": ([rows, _zeros(k, 1), (k, c)], {}),
        "ScatterNd": ([_zeros(k, 1), (k, c), [n, c]], {}),
        "ScatterElements": ([rows, _zeros(k, c), (k, c)], {}),
        "UnsortedSegmentSum": ([rows, labels, [k]], {}),
        "SparseToDense": ([_zeros(k, 2), [n, c], (k,), ()], {}),
        "SparseFillEmptyRows": ([_zeros(k, 2), (k,), [n, c], ()], {}),
        "SparseReshape": ([_zeros(k, 2), [n, c], [-1]], {}),
        "SparseSegmentSum": ([rows, _zeros(k), _zeros(k)], {}),
    }
    return {name: form for names, form in forms.items() for name in names.split()}
