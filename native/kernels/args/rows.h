// Kernels that fold or normalise along one axis of dense data.
#pragma once

#include "elementwise.h"

enum reduction {
  REDUCTION_SUM,
  REDUCTION_SUM_OF_SQUARES,
  REDUCTION_SUM_OF_MAGNITUDES,
  REDUCTION_PRODUCT,
  REDUCTION_MAXIMUM,
  REDUCTION_MINIMUM
};

// [outer][length][inner] to [outer][inner], times `scale`. A task is some of the outputs.
struct reduce_args {
  const float *x;
  float *out;
  int64_t outer, length, inner, per_task, reduction;
  double scale;
};

// The same for int32, or int64 if `wide`. They wrap.
struct reduce_integers_args {
  const void *x;
  void *out;
  int64_t outer, length, inner, per_task, reduction, wide;
};

// The running sums along `length` of [outer][length][inner], of one `element`: float32, int32 or
// int64. A task is some of the outer by inner lines.
struct cumulative_sum_args {
  const void *x;
  void *out;
  int64_t outer, length, inner, per_task, element, exclusive, reverse;
};

// [outer][length][inner] to the places of the `count` largest or smallest, [outer][count][inner]:
// the best first if `ranked`, and else in order. The lower place wins a tie, and a NaN counts as
// the worst infinity. A task is some of the outer by inner lines.
struct best_args {
  const void *x;  // float32, or else int32.
  int32_t *out;
  uint64_t *heap;  // Scratch for `count`.
  int64_t outer, length, inner, per_task, count, is_float, largest, ranked;
};

// softmax(x * scale + mask) of each row, or its logarithm. `mask` may be null.
struct softmax_args {
  const float *x, *mask;
  float *out;
  int64_t rows, length, mask_stride, rows_per_task, logarithm;
  int64_t clears_nan;  // Whether a row with no result, such as one wholly masked, gives zeros.
  double scale;
};

// Brings each row to mean 0 (unless `uncentred`) and variance 1, then scales and shifts each
// column. All but `x` and `out` may be null.
struct normalize_args {
  const float *x, *gamma, *beta;
  float *out, *mean, *variance;
  int64_t rows, length, rows_per_task, uncentred;
  double epsilon;
};
