"""The tables and enumerations of the `.tflite` flatbuffer, in the notation of `format.tables`."""

from __future__ import annotations

import functools
from enum import IntEnum

from ohai.format.decoder import Schema
from ohai.format.schema import Field, parse_field

IDENTIFIER = b"TFL3"


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Both are in the order of their codes.
TYPES = _names(
    "float32 float16 int32 uint8 int64 string bool int16 complex64 int8 float64 complex128 uint64 "
    "resource variant uint32 uint16 int4 bfloat16 int2 uint4 float8_e4m3fn float8_e5m2"
)
OPERATORS = _names(
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE "
    "EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D "
    "LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 "
    "RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS "
    "SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE "
    "UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT "
    "LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG "
    "PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE "
    "EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD "
    "REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV "
    "REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU "
    "SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE "
    "RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE "
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM "
    "BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D "
    "IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL "
    "CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS "
    "RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE "
    "RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
    "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD "
    "STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE STABLEHLO_CLAMP "
    "STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE "
    "STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE "
    "STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM STABLEHLO_NEGATE "
    "STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT "
    "STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT "
    "STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA "
    "STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE "
    "STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW "
    "STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE"
)


class Padding(IntEnum):
    SAME = 0
    VALID = 1


class FusedActivation(IntEnum):
    NONE = 0
    RELU = 1
    RELU_N1_TO_1 = 2
    RELU6 = 3
    TANH = 4


_STRIDED = "padding:i8 stride_w:i32 stride_h:i32"
_DILATED = "dilation_w:i32=1 dilation_h:i32=1"
# An operator's options, by their number in the union. Those without fields are left out.
_OPTIONS = {
    1: f"{_STRIDED} activation:i8 {_DILATED} bias_type:i8",
    2: f"{_STRIDED} depth_multiplier:i32 activation:i8 {_DILATED}",
    5: f"{_STRIDED} filter_w:i32 filter_h:i32 activation:i8",
    8: "activation:i8 weights_format:i8 keep_num_dims:bool asymmetric:bool bias_type:i8",
    9: "beta:f32",
    10: "axis:i32 activation:i8",
    **dict.fromkeys((11, 28), "activation:i8 power_of_two_scale:bool=1"),
    **dict.fromkeys((12, 21, 29), "activation:i8"),
    13: "radius:i32 bias:f32 alpha:f32 beta:f32",
    15: "new_height:mark new_width:mark align_corners:bool half_pixel_centers:bool",
    17: "new_shape:[i32]",
    **dict.fromkeys((19, 94), "block_size:i32"),
    23: "axis:i32 batch_dims:i32",
    27: "keep_dims:bool",
    30: "squeeze_dims:[i32]",
    32: (
        "begin_mask:i32 end_mask:i32 ellipsis_mask:i32 new_axis_mask:i32 shrink_axis_mask:i32 "
        "offset:bool"
    ),
    **dict.fromkeys((35, 79), "num_splits:i32"),
    37: "input_type:i8 output_type:i8",
    **dict.fromkeys((40, 55, 57), "output_type:i8"),
    49: f"{_STRIDED} activation:i8 bias_type:i8",
    50: "validate_indices:bool",
    58: "min:f32 max:f32 num_bits:i32 narrow_range:bool",
    **dict.fromkeys((59, 64), "count:i32 axis:i32"),
    61: "axis:i32",
    71: "activation:i8 cell_clip:f32 proj_clip:f32 time_major:bool asymmetric:bool diagonal:bool",
    74: "align_corners:bool half_pixel_centers:bool",
    75: "alpha:f32",
    77: "mode:i8",
    80: "index_type:i8=2",
    87: "seq_dim:i32 batch_dim:i32",
    92: "then_subgraph:i32 else_subgraph:i32",
    93: "cond_subgraph:i32 body_subgraph:i32",
    101: "adj_x:bool adj_y:bool asymmetric:bool",
    102: "exclusive:bool reverse:bool",
    116: "approximate:bool",
}
_INDEX_VECTORS = {1: "values:[i32]", 2: "values:[u16]", 3: "values:[u8]"}
_UNIONS = {
    "options": _OPTIONS,
    "more_options": {
        21: "name:string decomposition:i32 attributes:mark attributes_format:i8 version:i32"
    },
    "segments": _INDEX_VECTORS,
    "indices": _INDEX_VECTORS,
}
_TABLES = {
    "Model": (
        "version:u32 operator_codes:[OperatorCode] subgraphs:[SubGraph] description:mark "
        "buffers:[Buffer] metadata_buffer:mark metadata:mark signatures:[Signature]"
    ),
    "OperatorCode": "short_code:i8 custom_code:string version:i32=1 code:i32",
    "SubGraph": "tensors:[Tensor] inputs:[i32] outputs:[i32] operators:[Operator] name:string",
    "Tensor": (
        "shape:[i32] type:i8 buffer:u32 name:string quantization:Quantization is_variable:bool "
        "sparsity:Sparsity shape_signature:[i32] has_rank:bool variant_tensors:mark "
        "external_buffer:u32"
    ),
    "Buffer": "data:bytes offset:u64 size:u64",
    "Operator": (
        "code_index:u32 inputs:[i32] outputs:[i32] options_type:u8 options:union "
        "custom_options:bytes custom_options_format:i8 mutating_variable_inputs:mark "
        "intermediates:mark custom_options_offset:u64 custom_options_size:u64 "
        "more_options_type:u8 more_options:union"
    ),
    "Quantization": (
        "min:mark max:mark scale:[f32] zero_point:[i64] details_type:u8 details:mark axis:i32"
    ),
    "Sparsity": "traversal_order:[i32] block_map:[i32] levels:[Level]",
    "Level": (
        "is_compressed:bool size:i32 segments_type:u8 segments:union indices_type:u8 indices:union"
    ),
    "Signature": "inputs:mark outputs:mark key:string tag:mark subgraph:u32",
    **{
        f"member {number} of {union}": description
        for union, members in _UNIONS.items()
        for number, description in members.items()
    },
}


@functools.cache
def _fields(table: str) -> tuple[Field, ...]:
    return tuple(map(parse_field, _TABLES.get(table, "").split()))


def _member(union: str, number: int) -> str:
    return f"member {number} of {union}"


SCHEMA = Schema("Model", _fields, _member, "Buffer")
