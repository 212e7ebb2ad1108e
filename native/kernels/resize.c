#include "window.h"

// out = the sum over taps of weights[t] * x[indices[t] * stride], for `length` adjacent floats.
INLINE void blend(const float *x, int64_t stride, const int32_t *indices, const float *weights,
                  int taps, float *out, int64_t length) {
  EACH_VECTOR(at, count, length, {
    floats sum = load_first(x + indices[0] * stride + at, count);
    if (taps > 1) sum *= weights[0];
    UNROLLED for (int t = 1; t < taps; t++) {
      sum = multiply_add(load_first(x + indices[t] * stride + at, count), splat(weights[t]), sum);
    }
    store_first(out + at, sum, count);
  });
}

INLINE void resize_row(const struct resize_args *args, int64_t row, int taps) {
  const struct window *w = &args->window;
  const int64_t image = row / w->output[0], y = row % w->output[0], channels = args->channels;
  const float *x = args->x + image * w->x_strides[0], *line = args->line;
  if (taps == 1) {
    line = x + args->row_indices[y] * w->x_strides[1];
  } else {
    blend(x, w->x_strides[1], args->row_indices + y * taps, args->row_weights + y * taps, taps,
          args->line, w->input[1] * channels);
  }
  float *out = args->out + image * w->out_strides[0] + y * w->out_strides[1];
  for (int64_t i = 0; i < w->output[1]; i++, out += w->out_strides[2]) {
    blend(line, channels, args->column_indices + i * taps, args->column_weights + i * taps, taps,
          out, channels);
  }
}

KERNEL(resize) {
  struct share rows = share_of(task, args->rows_per_task, args->rows);
  for (int64_t row = rows.begin; row < rows.end; row++) {
    if (args->taps == 1) resize_row(args, row, 1);
    if (args->taps == 2) resize_row(args, row, 2);
    if (args->taps == 4) resize_row(args, row, 4);
  }
  return 0;
}
