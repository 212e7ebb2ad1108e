#pragma once

#include "common.h"

// Fails the step unless every element of x is from `low` to `high`, between which 0 must lie. With
// a `factor`, its largest magnitude times that of x must not pass `high`. A task is some of x.
struct within_args {
  const float *x, *factor;
  int64_t size, factor_size, per_task;
  double low, high;
};
