#pragma once

#include "common.h"

// Weights in blocks along the depth: weight = (level - zero) * scale, with a scale for each block.
//
// A strip is one vector of columns, block after block. A block is a vector of scales, perhaps one
// of zeros, and then vectors with four bytes of each column in a lane. With 4 bits, the low halves
// of a column's bytes are the first half of its block, and the high halves the second.
struct blocks {
  int64_t count, bytes;  // Of one column's blocks. `bytes` is a multiple of 8.
  int64_t bits;          // 4 or 8.
  int64_t is_half;       // Whether scales and zeros are float16.
  int64_t has_zeros;
  double zero;  // Of all blocks, unless they have their own.
};

// The inputs that meet 16 bytes of a column, or 8 where blocks are no multiple of 16. They are
// whole multiples of `step`, 22 bits wide, and each is three digits of a byte.
struct digit_group {
  int8_t digits[2][64];  // For the low halves of the bytes, and for the high.
  int32_t centring;      // What takes 8 from every half of a byte, in steps.
  float step, sum;       // If all blocks have one zero, `sum` is times what is left of that.
};

// Splits a few rows into groups, as one task.
struct block_digits_args {
  const float *a;
  struct digit_group *out;
  int64_t rows, a_stride;
  struct blocks blocks;
};

// c = activation(a b + bias + residual), for a few rows. A task is some strips.
struct block_product_args {
  const struct digit_group *a;
  const void *b;
  const float *bias, *residual;  // Either may be null.
  float *c;
  int64_t rows, columns, c_stride, residual_stride, strips_per_task;
  struct blocks blocks;
  struct function activation;
};

// Writes strips as floats, in the panels that `gemm` reads.
struct widen_blocks_args {
  const void *b;
  float *out;
  int64_t columns;
  struct blocks blocks;
};
