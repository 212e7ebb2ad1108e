// Kernels that work on each channel of an image alone. A task is some output rows.
#pragma once

#include "common.h"

// The filter is [row][column][channel].
struct depthwise_args {
  const float *x, *filter, *bias;
  float *out;
  struct window window;
  int64_t channels, rows, rows_per_task;
  struct function activation;
};

// An average is over the pixels that exist, not the padding.
struct pooling_args {
  const float *x;
  float *out;
  struct window window;
  int64_t channels, rows, rows_per_task, averages;
  struct function activation;
};

// Each output is a weighted sum of `taps` source rows by `taps` source columns. The tables are
// [output position][tap], and Python has checked the indices.
struct resize_args {
  const float *x;
  const int32_t *row_indices, *column_indices;
  const float *row_weights, *column_weights;
  float *out;
  float *line;  // Scratch: one source row.
  struct window window;
  int64_t channels, rows, rows_per_task, taps;
};
