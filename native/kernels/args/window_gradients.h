// Gradients of the kernels that work on each channel alone. The window is that of the forward
// pass: its `x_strides` are also dx's, and its `out_strides` are dy's.
#pragma once

#include "common.h"

// A task is some rows of dy, and writes their share of the filter's gradient to `partials`,
// [task][row][column][channel].
struct depthwise_filter_gradient_args {
  const float *x, *dy;
  float *partials;
  struct window window;
  int64_t channels, rows, rows_per_task;
};

// Gives each dy to the first maximum of its window or, if `x` is null, shares it among the pixels
// that exist. dx is dense. Windows may overlap, so a task is some whole images.
struct pooling_gradient_args {
  const float *x, *dy;
  float *dx;
  struct window window;
  int64_t channels, images, images_per_task;
};
