// The headers in this folder are the contract between Python and the kernels; both read them.
//
// `struct NAME_args` declares the kernel NAME. Every field is 8 bytes wide, and pointers come
// first. Strides and offsets count elements unless a comment says bytes.
#pragma once

#include <stdint.h>

enum function_kind {
  FUNCTION_IDENTITY,
  FUNCTION_CLAMP,
  FUNCTION_LEAKY_RELU,
  FUNCTION_ELU,
  FUNCTION_SIGMOID,
  FUNCTION_TANH,
  FUNCTION_HSIGMOID,
  FUNCTION_HSWISH,
  FUNCTION_SWISH,
  FUNCTION_SOFTPLUS,
  FUNCTION_GELU,
  FUNCTION_GELU_TANH,
  FUNCTION_ERF,
  FUNCTION_EXP,
  FUNCTION_LOG,
  FUNCTION_LOG1P,
  FUNCTION_SIN,
  FUNCTION_COS,
  FUNCTION_ABS,
  FUNCTION_NEG,
  FUNCTION_SQUARE,
  FUNCTION_CUBE,
  FUNCTION_SQRT,
  FUNCTION_RSQRT,
  FUNCTION_RECIPROCAL,
  FUNCTION_FLOOR,
  FUNCTION_CEIL,
  FUNCTION_ROUND
};

// A function of one float. `low` and `high` are infinite unless it is a clamp.
struct function {
  int64_t kind;
  double low, high, alpha;
};

// Three nested loops that turn a position into an offset. The outermost has no bound.
struct nest {
  int64_t middle, inner;
  int64_t strides[3];
};

// A window that slides over NHWC images, whose channels are adjacent. Pairs are (height, width),
// and strides are (image, row, pixel).
struct window {
  int64_t input[2], output[2], kernel[2], stride[2], dilation[2], before[2];
  int64_t x_strides[3], out_strides[3];
};
