"""The enumerations that operator attributes use, named and numbered as in the `.ms` schema."""

from enum import IntEnum


class ActivationType(IntEnum):
    NO_ACTIVATION = 0
    RELU = 1
    SIGMOID = 2
    RELU6 = 3
    ELU = 4
    LEAKY_RELU = 5
    ABS = 6
    RELU1 = 7
    SOFTSIGN = 8
    SOFTPLUS = 9
    TANH = 10
    SELU = 11
    HSWISH = 12
    HSIGMOID = 13
    THRESHOLDRELU = 14
    LINEAR = 15
    HARD_TANH = 16
    SIGN = 17
    SWISH = 18
    GELU = 19
    FAST_GELU = 20
    UNKNOWN = 21


class ResizeMethod(IntEnum):
    UNKNOWN = -1
    LINEAR = 0
    NEAREST = 1
    CUBIC = 2


class CoordinateTransformMode(IntEnum):
    ASYMMETRIC = 0
    ALIGN_CORNERS = 1
    HALF_PIXEL = 2


class NearestMode(IntEnum):
    NORMAL = 0
    ROUND_HALF_DOWN = 1
    ROUND_HALF_UP = 2
    FLOOR = 3
    CEIL = 4


class ReduceMode(IntEnum):
    ReduceMean = 0
    ReduceMax = 1
    ReduceMin = 2
    ReduceProd = 3
    ReduceSum = 4
    ReduceSumSquare = 5
    ReduceASum = 6
    ReduceAll = 7
    ReduceL2 = 8


class EltwiseMode(IntEnum):
    PROD = 0
    SUM = 1
    MAXIMUM = 2
    UNKNOWN = 3


class PadMode(IntEnum):
    PAD = 0
    SAME = 1
    VALID = 2


class RoundMode(IntEnum):
    FLOOR = 0
    CEIL = 1


class PaddingMode(IntEnum):
    CONSTANT = 0
    REFLECT = 1
    SYMMETRIC = 2
    MODE_RESERVED = 3


class Reduction(IntEnum):
    REDUCTION_SUM = 0
    MEAN = 1
    NONE = 2
