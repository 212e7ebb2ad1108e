#include <float.h>

#include "window.h"

#define GROUP 4  // Vectors per pass over a window: enough to hide the latency of each.

struct patch {
  const float *x;
  int64_t height, width;
};

INLINE void pool_vectors(const struct pooling_args *args, struct patch patch, float *out,
                         int64_t channel, int vectors, int64_t count, bool averages) {
  const int64_t row_stride = args->window.x_strides[1], pixel_stride = args->window.x_strides[2];
  const bool empty = patch.height <= 0 || patch.width <= 0;
  floats results[GROUP];
  UNROLLED for (int v = 0; v < vectors; v++) {
    results[v] = splat(averages ? 0 : empty ? -FLT_MAX : -INFINITY);
  }
  for (int64_t i = 0; i < patch.height; i++) {
    const float *x = patch.x + i * row_stride + channel;
    for (int64_t j = 0; j < patch.width; j++, x += pixel_stride) {
      UNROLLED for (int v = 0; v < vectors; v++) {
        floats input = load_first(x + v * LANES, count);
        results[v] = averages ? results[v] + input : maximum(results[v], input);
      }
    }
  }
  const floats low = splat(args->activation.low), high = splat(args->activation.high);
  UNROLLED for (int v = 0; v < vectors; v++) {
    if (averages && !empty) results[v] /= (float)(patch.height * patch.width);
    store_first(out + channel + v * LANES, clamp(results[v], low, high), count);
  }
}

INLINE void pool_row(const struct pooling_args *args, struct output_row row, bool averages) {
  const struct window *w = &args->window;
  const int64_t channels = args->channels;
  for (int64_t i = 0; i < w->output[1]; i++) {
    int64_t left = i * w->stride[1] - w->before[1], c = 0;
    struct share taps = taps_inside(w, 1, left);
    int64_t corner = row.taps.begin * w->x_strides[1] + (left + taps.begin) * w->x_strides[2];
    struct patch patch = {args->x + row.x + corner, row.taps.end - row.taps.begin,
                          taps.end - taps.begin};
    float *out = args->out + row.out + i * w->out_strides[2];
    for (; c + GROUP * LANES <= channels; c += GROUP * LANES) {
      pool_vectors(args, patch, out, c, GROUP, LANES, averages);
    }
    for (; c + 2 * LANES <= channels; c += 2 * LANES) {
      pool_vectors(args, patch, out, c, 2, LANES, averages);
    }
    for (; c < channels; c += LANES) pool_vectors(args, patch, out, c, 1, channels - c, averages);
  }
}

KERNEL(pooling) {
  struct share rows = share_of(task, args->rows_per_task, args->rows);
  for (int64_t index = rows.begin; index < rows.end; index++) {
    struct output_row row = output_row(&args->window, index);
    if (args->averages) {
      pool_row(args, row, true);
    } else {
      pool_row(args, row, false);
    }
    finish_row(&args->activation, &args->window, args->out + row.out, args->channels);
  }
  return 0;
}
