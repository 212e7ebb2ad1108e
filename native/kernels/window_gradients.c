// Gradients of depthwise filters and of pools.
#include "window.h"

#include "args/window_gradients.h"

#define GROUP 4  // Vectors per pass along a row: enough to hide the latency of each.

// The pixels of one row of dy, and those of x that one tap pairs them with.
struct pairs {
  const float *x, *dy;
  int64_t x_step, dy_step, length;
};

INLINE void correlate(struct pairs pairs, float *total, int64_t channel, int vectors,
                      int64_t count) {
  floats sums[GROUP] = {0};
  const float *x = pairs.x + channel, *dy = pairs.dy + channel;
  for (int64_t left = pairs.length; left; left--, x += pairs.x_step, dy += pairs.dy_step) {
    UNROLLED for (int v = 0; v < vectors; v++) {
      floats input = load_first(x + v * LANES, count);
      sums[v] = multiply_add(input, load_first(dy + v * LANES, count), sums[v]);
    }
  }
  UNROLLED for (int v = 0; v < vectors; v++) add_to(total + channel + v * LANES, sums[v], count);
}

static void correlate_channels(struct pairs pairs, float *total, int64_t channels) {
  int64_t c = 0;
  for (; c + GROUP * LANES <= channels; c += GROUP * LANES) {
    correlate(pairs, total, c, GROUP, LANES);
  }
  for (; c + 2 * LANES <= channels; c += 2 * LANES) correlate(pairs, total, c, 2, LANES);
  for (; c < channels; c += LANES) correlate(pairs, total, c, 1, channels - c);
}

KERNEL(depthwise_filter_gradient) {
  const struct window *w = &args->window;
  const int64_t channels = args->channels, size = w->kernel[0] * w->kernel[1] * channels;
  float *totals = memset(args->partials + task * size, 0, size * sizeof(float));
  const struct share rows = share_of(task, args->rows_per_task, args->rows);
  for (int64_t index = rows.begin; index < rows.end; index++) {
    const struct output_row row = output_row(w, index);
    for (int64_t k = 0; k < w->kernel[1]; k++) {
      const int64_t origin = k * w->dilation[1] - w->before[1], stride = w->stride[1];
      const int64_t first = divide_up(max(-origin, 0), stride);
      const int64_t end = min(divide_up(max(w->input[1] - origin, 0), stride), w->output[1]);
      const float *x = args->x + row.x + (origin + first * stride) * w->x_strides[2];
      for (int64_t y = row.taps.begin; y < row.taps.end && first < end; y++) {
        struct pairs pairs = {x + y * w->dilation[0] * w->x_strides[1],
                              args->dy + row.out + first * w->out_strides[2],
                              stride * w->x_strides[2], w->out_strides[2], end - first};
        correlate_channels(pairs, totals + (y * w->kernel[1] + k) * channels, channels);
      }
    }
  }
  return 0;
}

// Runs the statement with `at` the offset of each pixel of a window that lies inside the image.
#define EACH_PIXEL(at, corner, down, across, w, ...)                               \
  for (int64_t i = (down).begin; i < (down).end; i++) {                            \
    for (int64_t j = (across).begin; j < (across).end; j++) {                      \
      const int64_t at = (corner) + i * (w)->x_strides[1] + j * (w)->x_strides[2]; \
      __VA_ARGS__;                                                                 \
    }                                                                              \
  }

INLINE void unpool(const struct pooling_gradient_args *a, floats dy, int64_t corner,
                   struct share down, struct share across, int64_t count) {
  const struct window *w = &a->window;
  if (!a->x) {
    const floats part = dy / (float)((down.end - down.begin) * (across.end - across.begin));
    EACH_PIXEL(at, corner, down, across, w, add_to(a->dx + at, part, count));
    return;
  }
  floats peak = splat(-INFINITY);
  EACH_PIXEL(at, corner, down, across, w, peak = maximum(peak, load_first(a->x + at, count)));
  EACH_PIXEL(at, corner, down, across, w, {
    ints wins = load_first(a->x + at, count) == peak;
    add_to(a->dx + at, (floats)((ints)dy & wins), count);
    dy = (floats)((ints)dy & ~wins);
  });
}

KERNEL(pooling_gradient) {
  const struct pooling_gradient_args a = *args;
  const struct window *w = &a.window;
  const struct share images = share_of(task, a.images_per_task, a.images);
  const int64_t image_size = w->input[0] * w->input[1] * a.channels;
  for (int64_t image = images.begin; image < images.end; image++) {
    memset(a.dx + image * image_size, 0, image_size * sizeof(float));
    for (int64_t y = 0; y < w->output[0]; y++) {
      const struct output_row row = output_row(w, image * w->output[0] + y);
      for (int64_t column = 0; column < w->output[1]; column++) {
        const int64_t left = column * w->stride[1] - w->before[1];
        const int64_t corner = row.x + left * w->x_strides[2];
        const struct share across = taps_inside(w, 1, left);
        const float *dy = a.dy + row.out + column * w->out_strides[2];
        EACH_VECTOR(c, count, a.channels,
                    unpool(&a, load_first(dy + c, count), corner + c, row.taps, across, count));
      }
    }
  }
  return 0;
}
