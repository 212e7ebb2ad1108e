// Kernels that fold or normalise along one axis of dense data.
#pragma once

#include "common.h"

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
