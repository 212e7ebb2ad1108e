// The geometry that the sliding-window kernels share.
#pragma once

#include "kernel.h"

#include "args/windows.h"

// The taps along `axis` that fall inside the image, for a window that starts at `origin`.
INLINE struct share taps_inside(const struct window *w, int axis, int64_t origin) {
  int64_t before = max(-origin, 0), reach = max(w->input[axis] - origin, 0);
  if (w->dilation[axis] > 1) {
    before = divide_up(before, w->dilation[axis]), reach = divide_up(reach, w->dilation[axis]);
  }
  return (struct share){before, min(reach, w->kernel[axis])};
}

// Offsets for one row of outputs. `x` is that of the window's top row, which may be padding.
struct output_row {
  int64_t x, out;
  struct share taps;
};

INLINE struct output_row output_row(const struct window *w, int64_t row) {
  int64_t image = row / w->output[0], y = row % w->output[0];
  int64_t top = y * w->stride[0] - w->before[0];
  return (struct output_row){image * w->x_strides[0] + top * w->x_strides[1],
                             image * w->out_strides[0] + y * w->out_strides[1],
                             taps_inside(w, 0, top)};
}

INLINE void finish_row(const struct function *activation, const struct window *w, float *out,
                       int64_t channels) {
  if (activation->kind <= FUNCTION_CLAMP) return;
  int64_t adjacent = w->out_strides[2] == channels ? w->output[1] : 1;
  for (int64_t x = 0; x < w->output[1]; x += adjacent) {
    finish(activation, out + x * w->out_strides[2], adjacent * channels);
  }
}
