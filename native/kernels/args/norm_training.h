// Normalisation in a training step, over dense [rows][channels]. A task is some rows.
//
// What is summed over the rows is left in `partials`, [task][2][channel], for a later step.
#pragma once

#include "common.h"

// Each task's means, and its sums of squared distances from them.
struct moments_args {
  const float *x;
  float *partials;
  int64_t rows, channels, rows_per_task;
};

// The mean and the biased variance of all the rows. It is one task.
struct merge_moments_args {
  const float *partials;
  float *mean, *variance;
  int64_t rows, channels, rows_per_task;
};

// out = clamp((x - mean) * factor + offset).
struct batch_norm_args {
  const float *x, *mean, *factor, *offset;
  float *out;
  int64_t rows, channels, rows_per_task;
  double low, high;
};

// In these two, g is dy where the norm's result was above 0 and at most `high`, and 0 elsewhere.
// If `offset` is null, no clamp followed the norm and g is dy.

// The sums of g and of g * (x - mean).
struct batch_norm_sums_args {
  const float *dy, *x, *mean, *factor, *offset;
  float *partials;
  int64_t rows, channels, rows_per_task;
  double high;
};

// dx = factor * (g - shift - slope * (x - mean)). `shift` and `slope` may both be null.
struct batch_norm_gradient_args {
  const float *dy, *x, *mean, *factor, *offset, *shift, *slope;
  float *dx;
  int64_t rows, channels, rows_per_task;
  double high;
};

// The statistics belong to the rows. The partials are the gradients of gamma and of beta.
struct layer_norm_gradient_args {
  const float *dy, *x, *mean, *variance, *gamma;
  float *dx, *partials;
  int64_t rows, channels, rows_per_task;
  double epsilon;
};
