// Optimisers, dropout, and the kernels that labels steer. Indices are int32, or int64 if `wide`.
#pragma once

#include "common.h"

// The optimisers work on flat buffers, and a task is some elements. Their settings are pointers to
// one float each, because a model may change them from step to step.

// Gradient descent with momentum. With `first`, it is SGD: the velocity starts as the gradient
// while that flag is positive, and goes unused without momentum.
struct descend_args {
  const float *gradient, *rate, *momentum, *first;
  float *weight, *velocity;
  int64_t size, per_task, nesterov;
  double dampening, decay;
};

// The powers of the betas correct the moments' bias, and fail the step unless they are below 1.
// They may both be null, and so may `decay`.
struct adam_args {
  const float *gradient, *rate, *beta1, *beta2, *epsilon, *power1, *power2, *decay;
  float *weight, *moment1, *moment2;
  int64_t size, per_task, nesterov;
};

// Keeps each element with a probability, as a hash of its position, `stream` and the two words of
// `key` decides. out = x * mask * scale.
struct dropout_args {
  const float *x;
  const int32_t *key;
  float *out, *mask;
  int64_t size, per_task, stream;
  double probability, scale;
};

// values[row] = scores[row][labels[row]] or, with `adds`, that score += values[row]. A label
// outside the classes fails the step. It is one task.
struct at_labels_args {
  const void *labels;
  float *scores, *values;
  int64_t rows, classes, score_stride, value_stride, wide, adds;
};

// out[ids[i]] += x[i], from zeros; an id outside `rows` is passed over. A task owns some rows of
// `out`, so that repeated ids are added in order.
struct segment_sum_args {
  const float *x;
  const void *ids;
  float *out;
  int64_t count, rows, row_length, wide, rows_per_task;
};
