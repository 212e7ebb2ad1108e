// Kernels on int8 tensors. `low` and `high` bound a result, and so do the work of a ReLU. Before
// that, it must fit int32.
#pragma once

#include "common.h"
#include "elementwise.h"

enum { INT8_GEMM_MOST_BLOCK_ROWS = 256 };

// out = (x - zero_point) (w - weight_zero_point) * scale + shift, where a row of the left side is
// a window of `channels` a pixel. The sums are exact if they fit 32 bits.
//
// The weights lie in panels of two vectors of columns, padded with zeros to a depth of whole fours.
// On a set that multiplies bytes, a panel is [depth / 4][column][4], and a column's term is
// (BYTE_OFFSET + zero_point) times the sum of (w - weight_zero_point). On the others it is
// [depth / 2][column][2], and the term is the sum of w[0] w[2] + w[1] w[3] over the fours. The
// terms, `scale` and `shift` are padded to whole panels.
struct int8_gemm_args {
  const int8_t *x, *weights;
  const int32_t *column_terms;
  const float *scale, *shift;
  void *out;    // int8, or with `gives_floats` float32. Rows are a pixel's stride apart.
  void *block;  // Scratch: `block_rows`, rounded up to a vector, rows of `block_stride`.
  void *sums;   // Aligned scratch: as many rows, of two vectors.
  struct window window;
  int64_t channels, rows, columns;
  int64_t x_extent;  // How many bytes from `x` on may be read.
  int64_t zero_point, weight_zero_point, low, high, gives_floats;
  int64_t rows_per_task, panels_per_task, column_tasks, block_rows;
  int64_t block_stride;  // In bytes or words, as the set multiplies: a vector more than the depth.
};

// out = (start + the sum of x * filter) * scale + shift, where padding is `zero_point`.
//
// The filter is [row][column][channel], 3 or 5 wide, undilated and with a stride of 1 or 2 along
// a row. It holds whole numbers, so the sums are exact. There is at least a vector of channels.
struct int8_depthwise_args {
  const int8_t *x;
  const float *filter, *start, *scale, *shift;
  int8_t *out;
  struct window window;
  int64_t channels, rows, rows_per_task, zero_point, low, high;
};

struct int8_max_pool_args {
  const int8_t *x;
  int8_t *out;
  struct window window;
  int64_t channels, rows, rows_per_task;
};

// a * scales[0] + b * scales[1] + shift. If it `multiplies`, it is instead
// (a - zero_points[0]) (b - zero_points[1]) * scales[0] + shift.
struct int8_arithmetic_args {
  char *operands[WALK_OPERANDS];
  struct walk walk;
  int64_t multiplies, zero_points[2], low, high;
  double scales[2], shift;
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

// The int8 grids that span `count` ranges, as DynamicQuant chooses them.
struct fit_grids_args {
  const float *low, *high;
  float *scale;
  int32_t *zero_point;
  int64_t count, symmetric;
  double extent_of_a_constant;
};
