// Kernels that make a dense tensor from a description. A task is some of the elements.
#pragma once

#include "elementwise.h"

// start + i * delta, of one `element`: float32, int32 or int64. A null `start` stands for `first`,
// and a null `delta` for 1.
struct range_args {
  const void *start, *delta;
  void *out;
  int64_t count, per_task, element, first;
};

// New values in every run, times `scale`, plus `mean`: normal ones, or else uniform in [0, 1).
struct random_args {
  float *out;
  int64_t count, per_task, is_normal;
  double mean, scale;
};
