#pragma once

#include "common.h"

// [count][side][side] to [count]. A task is some of the matrices.
struct determinant_args {
  const float *x;
  float *out;
  double *matrix;  // Scratch for one.
  int64_t count, side, per_task;
};
