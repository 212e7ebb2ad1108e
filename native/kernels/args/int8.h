// Kernels on int8 tensors. Sums may wrap on the way, and are exact if their totals fit 32 bits.
#pragma once

#include "common.h"
#include "elementwise.h"

// How a product multiplies. Each step reads four bytes of a row, and the weights that go with them.
enum int8_method {
  // Rows are int16, so a step has a depth of two. The count of steps is even, and each column's
  // start is less the sum of w[0] w[2] + w[1] w[3] over its fours. There are no extra steps.
  INT8_WORDS,
  // The same, but the weights are int16 too.
  INT8_WIDE_WORDS,
  // Rows are bytes, to which x86 adds 128. A set with no dot product of bytes
  // sums each pair of products in 16 bits, so the weights must be such that no input overflows it.
  INT8_FOURS,
  // The same, but the pairs of two steps are summed in 16 bits. The count of steps is even.
  INT8_EIGHTS
};

// The grid of a result. `low` and `high` bound it, and so do the work of a ReLU.
struct int8_target {
  int64_t zero_point, low, high;
};

// The product of weights with rows, each of which is a window of `channels` a pixel.
//
// The weights lie in panels of two vectors of columns, as [step][column], padded with zeros. What
// a step cannot hold of them is in extra steps: those from extra_starts[p] to extra_starts[p + 1]
// belong to panel p, and each has an offset into the row for either vector.
//
// A column's sum begins at its `start`, and is rescaled by its `multiplier` and `exponent`. But if
// it `gives_floats`, the result is (sum - *x_zero_point * total) * *x_scale * scale + bias. Every
// table by column is padded to whole panels.
struct int8_gemm_args {
  const int8_t *x, *weights, *extra_weights;
  const int32_t *extra_starts, *extra_offsets;
  const int32_t *start, *multiplier, *exponent;
  const int32_t *x_zero_point;
  const float *x_scale, *total, *scale, *bias;
  void *out;           // Rows are a pixel's stride apart.
  void *block;         // Scratch: `block_rows`, rounded up to a vector, rows of `block_stride`.
  int32_t *row_terms;  // Scratch, for as many rows.
  void *sums;          // Aligned scratch: as many rows, of two vectors.
  struct window window;
  struct int8_target target;
  int64_t method, steps, channels, rows, columns, padding, gives_floats;
  int64_t x_extent;  // How many bytes from `x` on may be read.
  int64_t rows_per_task, panels_per_task, column_tasks, block_rows;
  int64_t block_stride;  // In bytes: a vector more than the whole vectors that hold the steps.
};

enum { INT8_WINOGRAD_POINTS = 16 };

// A 3x3 convolution with unit strides, by Winograd's F(2x2, 3x3) in whole numbers.
//
// The weights are transformed by twice the usual matrix, so the sums come out four times too large.
// They lie as [panel][point][step][column], for INT8_WIDE_WORDS. There is at least a vector of
// words in `channels`, a multiple of four. What that takes off is in `point_starts`, as
// [panel][point][column]. The other tables are those of the product above.
struct int8_winograd_args {
  const int8_t *x, *weights;
  const int8_t *padding;  // A pixel of it.
  const int32_t *point_starts, *start, *multiplier, *exponent;
  int8_t *out;
  void *block;         // Scratch: [point][block_tiles] rows of `block_stride` bytes.
  int32_t *row_terms;  // Scratch, for as many rows.
  void *sums;          // Aligned scratch: as many rows, of two vectors.
  struct window window;
  struct int8_target target;
  int64_t channels, columns, tiles, tiles_per_task, block_tiles, block_stride;
};

// start + the sum of x * filter, rescaled. There is at least a vector of channels.
//
// The filter is [row][column][channel]. It holds whole numbers, few enough to be summed exactly.
struct int8_depthwise_args {
  const int8_t *x;
  const int8_t *padding;  // A pixel of it.
  const float *filter;
  const int32_t *start, *multiplier, *exponent;
  int8_t *out;
  struct window window;
  struct int8_target target;
  int64_t channels, rows, rows_per_task;
};

struct int8_max_pool_args {
  const int8_t *x;
  int8_t *out;
  struct window window;
  int64_t channels, rows, rows_per_task;
};

enum int8_operation { INT8_ADD, INT8_SUBTRACT, INT8_MULTIPLY };

// The operation on two inputs less their zero points, rescaled by the last multiplier and exponent.
// The terms of a sum are first rescaled by their own, after a shift left by `headroom`.
struct int8_arithmetic_args {
  char *operands[WALK_OPERANDS];
  struct walk walk;
  struct int8_target target;
  int64_t operation, zero_points[2], multipliers[3], exponents[3], headroom;
};

// The operands are bytes: the result, the indices, and a table of 256 with no strides.
struct look_up_args {
  char *operands[WALK_OPERANDS];
  struct walk walk;
};

// x / scale + zero point, with ties away from zero and NaN as the lowest. The operands are the
// result, then those three; the zero point is int32.
struct quantize_args {
  char *operands[WALK_OPERANDS];
  struct walk walk;
  int64_t is_unsigned;
};

// (q - zero_point) * scale. The operands are the result and the bytes.
struct dequantize_args {
  char *operands[WALK_OPERANDS];
  struct walk walk;
  int64_t is_unsigned;
  double scale, zero_point;
};

// The int8 grids that span `count` ranges, as DynamicQuant chooses them.
struct fit_grids_args {
  const float *low, *high;
  float *scale;
  int32_t *zero_point;
  int64_t count, symmetric, spans_zero;
  double extent_of_a_constant;
};
