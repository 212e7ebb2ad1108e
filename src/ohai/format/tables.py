"""The tables of the `.ms` flatbuffer, as data that drives both the reader and the writer.

A table is its fields in slot order, each `name:type` or `name:type=default`. A type is a scalar, an
enumeration, `string`, `bytes`, a table, `[a vector]`, or one of:

- `{Table}`: a vector of tables of scalars, long enough to be handled by the column.
- `union`: the table of the primitive that the field before it numbers.
- `mark`: a slot of which only the presence is read.

The schema's field `global` is `global_` here.
"""

CONTAINERS = {
    "QuantParam": (
        "scale:f64=1 zeroPoint:i32 min:f64 max:f64 narrowRange:bool=1 numBits:i32=8 inited:bool "
        "varCorr:f32=1 meanCorr:f32 dstDtype:i32=32 roundType:i32=1 multiplier:i32=1"
    ),
    "ExternalData": "checkSum:string location:string offset:i64 length:i64=-1",
    "Tensor": (
        "nodeType:i32 dataType:i32 dims:[i32] format:i32 refCount:i32 offset:i32 data:bytes "
        "quantParams:{QuantParam} quantClusters:[f32] name:string enableHuffmanCode:bool "
        "weightQuantCompressType:i32 externalData:[ExternalData]"
    ),
    "Primitive": "value_type:u8 value:union",
    "CNode": (
        "name:string nodeType:mark primitive:Primitive inputIndex:[u32] outputIndex:[u32] "
        "quantType:i32 deviceType:i32=-1"
    ),
    "SubGraph": (
        "name:string inputIndices:[u32] outputIndices:[u32] nodeIndices:[u32] tensorIndices:[u32]"
    ),
    # Upstream and the OpenHarmony fork disagree on the last three slots, which protect a model.
    "MetaGraph": (
        "name:string version:string fmkType:i32 inputIndex:[u32] outputIndex:[u32] "
        "mempoolSize:u32 nodes:[CNode] allTensors:[Tensor] subGraph:[SubGraph] obfuscate:bool "
        "slot10:mark slot11:mark slot12:mark"
    ),
    "Vec": "data:[i64]",
    "Vec2D": "data:[Vec]",
    "Attribute": "name:string data:bytes",
}

# In the order of their ids in the union.
PRIMITIVES = {
    "NONE": "",
    "Abs": "",
    "Activation": (
        "activation_type:ActivationType alpha:f32 min_val:f32 max_val:f32 approximate:bool"
    ),
    "ActivationGrad": "activation_type:ActivationType alpha:f32",
    "Adam": "use_locking:bool use_nesterov:bool",
    "AddFusion": "activation_type:ActivationType",
    "AdderFusion": (
        "format:Format kernel_size:[i64] stride:[i64] dilation:[i64] pad_mode:PadMode "
        "pad_list:[i64] group:i64 in_channel:i64 out_channel:i64 activation_type:ActivationType"
    ),
    "AddGrad": "",
    "AddN": "",
    "All": "keep_dims:i64",
    "ApplyMomentum": "use_nesterov:bool use_locking:bool gradient_scale:f32",
    "ArgMaxFusion": "axis:i64 top_k:i64=1 keep_dims:bool out_max_value:bool",
    "ArgMinFusion": "axis:i64 top_k:i64 keep_dims:bool out_max_value:bool",
    "Assert": "summarize:i64",
    "Assign": "",
    "AssignAdd": "",
    "AudioSpectrogram": "window_size:i64 stride:i64 mag_square:bool",
    "AvgPoolFusion": (
        "kernel_size:[i64] strides:[i64] pad:[i64] pad_mode:PadMode round_mode:RoundMode "
        "format:Format global_:bool activation_type:ActivationType"
    ),
    "AvgPoolGrad": "kernel_size:[i64] strides:[i64] pad_mode:PadMode format:Format",
    "BatchNorm": "epsilon:f32 format:Format is_training:bool",
    "BatchNormGrad": "epsilon:f32 is_training:bool",
    "BatchToSpace": "block_size:[i64] crops:Vec2D",
    "BatchToSpaceND": "block_shape:[i64] crops:Vec2D",
    "BiasAdd": "format:Format",
    "BinaryCrossEntropy": "reduction:Reduction",
    "BinaryCrossEntropyGrad": "reduction:Reduction=1",
    "BiasAddGrad": "",
    "BroadcastTo": "shape:[i64]",
    "Cast": "",
    "Ceil": "",
    "Clip": "max:f32 min:f32",
    "Concat": "axis:i64",
    "Attention": "head_num:i64 head_size:i64 cross:bool scale:f32",
    "Conv2DBackpropFilterFusion": (
        "format:Format kernel_size:[i64] stride:[i64] dilation:[i64] pad_mode:PadMode "
        "pad_list:[i64] mode:i64 group:i64 in_channel:i64 out_channel:i64 "
        "activation_type:ActivationType"
    ),
    "Conv2DBackpropInputFusion": (
        "format:Format kernel_size:[i64] stride:[i64] dilation:[i64] pad_mode:PadMode pad:[i64] "
        "pad_list:[i64] mode:i64 group:i64 in_channel:i64 out_channel:i64 "
        "activation_type:ActivationType"
    ),
    "Conv2DFusion": (
        "format:Format kernel_size:[i64] stride:[i64] dilation:[i64] pad_mode:PadMode "
        "pad_list:[i64] mode:i64 group:i64 in_channel:i64 out_channel:i64 "
        "activation_type:ActivationType"
    ),
    "Conv2dTransposeFusion": (
        "format:Format kernel_size:[i64] stride:[i64] dilation:[i64] pad_mode:PadMode pad:[i64] "
        "pad_list:[i64] mode:i64 group:i64 in_channel:i64 out_channel:i64 "
        "activation_type:ActivationType output_paddings:[i64]"
    ),
    "Cos": "",
    "ConstantOfShape": "data_type:i64 value:[f32]",
    "Crop": "axis:i64 offsets:[i64]",
    "CustomExtractFeatures": "",
    "CustomNormalize": "",
    "CustomPredict": "output_num:i64 weight_threshold:f32",
    "DeConv2DGradFilter": (
        "in_channel:i64 out_channel:i64 kernel_size:[i64] pad_mode:PadMode pad_list:[i64] "
        "stride:[i64] dilation:[i64] group:i64 format:Format activation_type:ActivationType"
    ),
    "Depend": "",
    "DepthToSpace": "block_size:i64 format:Format mode:string",
    "DetectionPostProcess": (
        "format:Format input_size:i64 scale:[f32] nms_iou_threshold:f32 nms_score_threshold:f32 "
        "max_detections:i64 detections_per_class:i64 max_classes_per_detection:i64 "
        "num_classes:i64 use_regular_nms:bool out_quantized:bool"
    ),
    "DivFusion": "activation_type:ActivationType",
    "DivGrad": "",
    "Dropout": "keep_prob:f32=0.5",
    "DropoutGrad": "keep_prob:f32",
    "Elu": "alpha:f32",
    "Eltwise": "mode:EltwiseMode",
    "Equal": "",
    "EmbeddingLookupFusion": "max_norm:f32",
    "ExpFusion": "base:f32=-1 scale:f32=1 shift:f32",
    "ExpandDims": "",
    "FakeQuantWithMinMaxVars": "num_bits:i64 narrow_range:bool",
    "FakeQuantWithMinMaxVarsPerChannel": "num_bits:i64 narrow_range:bool",
    "FftReal": "",
    "FftImag": "",
    "Flatten": "axis:i64=1",
    "FlattenGrad": "",
    "Floor": "",
    "FloorDiv": "",
    "FloorMod": "",
    "Fill": "",
    "FullConnection": "has_bias:bool use_axis:bool axis:i64 activation_type:ActivationType",
    "FusedBatchNorm": "epsilon:f32=0.0001 momentum:f32=0.9 mode:i64",
    "Gather": "",
    "GatherNd": "",
    "Greater": "",
    "GreaterEqual": "",
    "HashtableLookup": "",
    "InstanceNorm": "epsilon:f32",
    "LayerNormFusion": (
        "begin_norm_axis:i64 epsilon:f32=1e-05 elementwise_affine:bool begin_params_axis:i64"
    ),
    "LeakyRelu": "negative_slope:f32",
    "Less": "",
    "LessEqual": "",
    "Log": "",
    "LogGrad": "",
    "LogicalAnd": "",
    "LogicalNot": "",
    "LogicalOr": "",
    "LpNormalization": "axis:i64 p:i64",
    "LRN": "depth_radius:i64 bias:f32 alpha:f32 beta:f32 norm_region:string",
    "LshProjection": "type:i8",
    "LSTM": (
        "bidirectional:bool has_bias:bool input_size:i64 hidden_size:i64 num_layers:i64 "
        "num_directions:i64 dropout:f32 zoneout_cell:f32 zoneout_hidden:f32 proj_size:i64"
    ),
    "L2NormalizeFusion": "axis:[i64] epsilon:f32 activation_type:ActivationType",
    "MatMulFusion": "transpose_a:bool transpose_b:bool activation_type:ActivationType",
    "Maximum": "",
    "MaximumGrad": "grad_x:bool grad_y:bool",
    "MaxPoolFusion": (
        "kernel_size:[i64] strides:[i64] pad:[i64] pad_mode:PadMode round_mode:RoundMode "
        "format:Format global_:bool activation_type:ActivationType"
    ),
    "MaxPoolGrad": "kernel_size:[i64] strides:[i64] pad_mode:PadMode format:Format",
    "SwitchLayer": "",
    "Mfcc": (
        "freq_upper_limit:f32 freq_lower_limit:f32 filter_bank_channel_num:i64 dct_coeff_num:i64"
    ),
    "Minimum": "",
    "MinimumGrad": "grad_x:bool grad_y:bool",
    "Mod": "",
    "MulFusion": "activation_type:ActivationType",
    "MulGrad": "",
    "Neg": "",
    "NegGrad": "",
    "NotEqual": "",
    "NonMaxSuppression": "center_point_box:i64",
    "OneHot": "axis:i64",
    "OnesLike": "",
    "PadFusion": "paddings:Vec2D padding_mode:PaddingMode constant_value:f32",
    "PartialFusion": "sub_graph_index:i64",
    "PowerGrad": "power:f32 scale:f32 shift:f32",
    "PowFusion": "scale:f32=1 shift:f32",
    "PriorBox": (
        "min_sizes:[i64] max_sizes:[i64] aspect_ratios:[f32] variances:[f32] image_size_w:i64 "
        "image_size_h:i64 step_w:f32 step_h:f32 clip:bool flip:bool offset:f32"
    ),
    "PReLUFusion": "channel_shared:bool",
    "QuantDTypeCast": "src_t:i64 dst_t:i64 axis:i64",
    "Rank": "",
    "Range": "d_type:i64 start:i64 limit:i64 delta:i64=1",
    "Reciprocal": "",
    "RealDiv": "",
    "ReduceFusion": "keep_dims:bool mode:ReduceMode reduce_to_end:bool coeff:f32",
    "Reshape": "",
    "Resize": (
        "format:Format method:ResizeMethod new_height:i64 new_width:i64 "
        "preserve_aspect_ratio:bool coordinate_transform_mode:CoordinateTransformMode "
        "cubic_coeff:f32 exclude_outside:i64 extrapolation_value:f32 nearest_mode:NearestMode"
    ),
    "ReverseSequence": "seq_dim:i64 batch_dim:i64",
    "ReverseV2": "axis:[i64]",
    "Rfft": "fft_length:i64",
    "ROIPooling": "pooled_h:i64 pooled_w:i64 scale:f32",
    "Round": "",
    "Rsqrt": "",
    "ScaleFusion": "axis:i64 activation_type:ActivationType",
    "ScatterNd": "",
    "SGD": "nesterov:bool dampening:f32 weight_decay:f32",
    "Shape": "",
    "SigmoidCrossEntropyWithLogits": "",
    "SigmoidCrossEntropyWithLogitsGrad": "",
    "Sin": "",
    "SkipGram": "include_all_grams:bool max_skip_size:i64 ngram_size:i64",
    "SliceFusion": "axes:[i64]",
    "SmoothL1Loss": "beta:f32",
    "SmoothL1LossGrad": "beta:f32",
    "Softmax": "axis:[i64]",
    "SoftmaxCrossEntropyWithLogits": "",
    "SpaceToBatch": "block_size:[i64] paddings:Vec2D",
    "SpaceToBatchND": "block_shape:[i64] paddings:Vec2D",
    "SpaceToDepth": "block_size:i64 format:Format",
    "SparseSoftmaxCrossEntropyWithLogits": "is_grad:bool",
    "SparseToDense": "",
    "Split": "output_num:i64 size_splits:[i64] axis:i64",
    "Sqrt": "",
    "Squeeze": "axis:[i64]",
    "Square": "",
    "SquaredDifference": "",
    "Stack": "axis:i64",
    "StridedSlice": (
        "begin_mask:i64 end_mask:i64 ellipsis_mask:i64 new_axis_mask:i64 shrink_axis_mask:i64"
    ),
    "SubFusion": "activation_type:ActivationType",
    "SubGrad": "",
    "Switch": "",
    "TensorListFromTensor": "element_dtype:i64 shape_type:i64",
    "TensorListGetItem": "element_dtype:i64",
    "TensorListReserve": "element_dtype:i64 shape_type:i64",
    "TensorListSetItem": "element_dtype:i64",
    "TensorListStack": "num_elements:i64 element_dtype:i64",
    "TileFusion": "dims:[i64]",
    "TopKFusion": "sorted:bool=1 axis:i64 largest:i64",
    "Transpose": "",
    "Unique": "",
    "UnsortedSegmentSum": "",
    "Unsqueeze": "axis:[i64]",
    "Unstack": "axis:i64",
    "LSTMGrad": (
        "bidirectional:bool has_bias:bool input_size:i64 hidden_size:i64 num_layers:i64 "
        "num_directions:i64 dropout:f32 zoneout_cell:f32 zoneout_hidden:f32"
    ),
    "Where": "",
    "ZerosLike": "",
    "Select": "",
    "ScatterNdUpdate": "",
    "GRU": "bidirectional:bool linear_before_reset:i64",
    "NonZero": "",
    "InvertPermutation": "",
    "Size": "",
    "RandomStandardNormal": "seed:i64 seed2:i64",
    "CropAndResize": "method:ResizeMethod extrapolation_value:f32",
    "Erf": "",
    "StridedSliceGrad": (
        "begin_mask:i64 end_mask:i64 ellipsis_mask:i64 new_axis_mask:i64 shrink_axis_mask:i64"
    ),
    "IsFinite": "",
    "LinSpace": "",
    "UniformReal": "seed:i64 seed2:i64",
    "AbsGrad": "",
    "RsqrtGrad": "",
    "SqrtGrad": "",
    "LayerNormGrad": "begin_norm_axis:i64 begin_params_axis:i64",
    "ResizeGrad": "method:ResizeMethod align_corners:bool",
    "Splice": "context:[i64] forward_indexes:[i64] output_dim:i64",
    "LogSoftmax": "axis:i64",
    "Call": "is_tail_call:bool=1",
    "Custom": "type:string attr:[Attribute]",
    "CumSum": "exclusive:bool reverse:bool",
    "SplitWithOverlap": (
        "split_dim:i64 number_split:i64 ratio:[i64] extend_top:[i64] extend_bottom:[i64]"
    ),
    "GenOP": "",  # Found only in obfuscated models, which are refused.
    "RaggedRange": "",
    "GLU": "axis:i64=-1",
    "TensorArray": (
        "dynamic_size:bool identical_element_shapes:bool element_shape:[i32] data_type:i32"
    ),
    "TensorArrayRead": "",
    "TensorArrayWrite": "",
    "Affine": (
        "context:[i64] output_dim:i64 activation_type:ActivationType transpose_a:bool "
        "transpose_b:bool"
    ),
    "AllGather": "group:string rank_size:i32",
    "ReduceScatter": "group:string mode:ReduceMode rank_size:i32",
    "DynamicQuant": (
        "symmetric:bool dst_type:i64=32 activation_channel:bool prefer_axis:i64 transpose:bool "
        "prefer_axes:[i32]"
    ),
    "LSTMGradData": (
        "bidirectional:bool has_bias:bool input_size:i64 hidden_size:i64 num_layers:i64 "
        "num_directions:i64 dropout:f32 zoneout_cell:f32 zoneout_hidden:f32"
    ),
    "LSTMGradWeight": (
        "bidirectional:bool has_bias:bool input_size:i64 hidden_size:i64 num_layers:i64 "
        "num_directions:i64 dropout:f32 zoneout_cell:f32 zoneout_hidden:f32"
    ),
    "RandomNormal": "seed:f32 mean:f32 scale:f32",
    "NLLLoss": "reduction:Reduction",
    "NLLLossGrad": "reduction:Reduction",
    "FormatTranspose": "src_format:Format=1 dst_format:Format=1",
    "GatherD": "",
    "GroupNormFusion": "num_groups:i64 epsilon:f32=1e-05 affine:bool=1",
    "Log1p": "",
    "TensorScatterAdd": "",
    "SparseFillEmptyRows": "",
    "SparseReshape": "",
    "SparseSegmentSum": "",
    "ScatterElements": "axis:i64",
    "Triu": "",
    "Tril": "",
    "AdamWeightDecay": "use_locking:bool",
    "FillV2": "",
}
