#include <float.h>

#include "window.h"

#define GROUP 4  // Vectors per pass over a window: enough to hide the latency of each.

struct patch {
  const float *x;
  int64_t height, width;
};

// What the windows of one row of outputs share.
struct scan {
  int64_t row_stride, pixel_stride;
  floats low, high;
};

INLINE void pool_vectors(struct scan scan, struct patch patch, float *out, int64_t channel,
                         int vectors, int64_t count, bool averages) {
  const bool empty = patch.height <= 0 || patch.width <= 0;
  floats results[GROUP];
  ints unordered[GROUP] = {0};  // Apart from the maximum, so that it is off the critical path.
  UNROLLED for (int v = 0; v < vectors; v++) {
    results[v] = splat(averages ? 0 : empty ? -FLT_MAX : -INFINITY);
  }
  const float *line = patch.x + channel;
  for (int64_t i = 0; i < patch.height; i++, line += scan.row_stride) {
    const float *x = line;
    for (int64_t j = 0; j < patch.width; j++, x += scan.pixel_stride) {
      UNROLLED for (int v = 0; v < vectors; v++) {
        floats input = load_first(x + v * LANES, count);
        results[v] = averages ? results[v] + input : at_least(results[v], input);
        unordered[v] |= input != input;
      }
    }
  }
  UNROLLED for (int v = 0; v < vectors; v++) {
    if (averages && !empty) results[v] /= (float)(patch.height * patch.width);
    if (!averages) results[v] = (floats)((ints)results[v] | unordered[v]);
    store_first(out + channel + v * LANES, clamp(results[v], scan.low, scan.high), count);
  }
}

INLINE void pool_pixel(struct scan scan, struct patch patch, float *out, int64_t channels,
                       bool averages) {
  int64_t c = 0;
  for (; c + GROUP * LANES <= channels; c += GROUP * LANES) {
    pool_vectors(scan, patch, out, c, GROUP, LANES, averages);
  }
  if (c + 2 * LANES <= channels) {
    pool_vectors(scan, patch, out, c, 2, LANES, averages);
    c += 2 * LANES;
  }
  for (; c < channels; c += LANES) pool_vectors(scan, patch, out, c, 1, channels - c, averages);
}

// The outputs from `span.begin` to `span.end` of a row. Their windows have `height` rows in the
// image. A `width` other than 0 says that they lie inside it from side to side.
INLINE void pool_span(const struct pooling_args *args, struct output_row row, struct share span,
                      int64_t height, int64_t width, bool averages) {
  const struct window *w = &args->window;
  const struct scan scan = {w->x_strides[1], w->x_strides[2], splat(args->activation.low),
                            splat(args->activation.high)};
  const int64_t channels = args->channels, stride = w->stride[1], out_stride = w->out_strides[2];
  const float *x = args->x + row.x + row.taps.begin * scan.row_stride;
  float *out = args->out + row.out + span.begin * out_stride;
  int64_t left = span.begin * stride - w->before[1];
  for (int64_t i = span.begin; i < span.end; i++, left += stride, out += out_stride) {
    struct share taps = width ? (struct share){0, width} : taps_inside(w, 1, left);
    struct patch patch = {x + (left + taps.begin) * scan.pixel_stride, height,
                          taps.end - taps.begin};
    pool_pixel(scan, patch, out, channels, averages);
  }
}

NOINLINE void pool_edge(const struct pooling_args *args, struct output_row row, struct share span) {
  const int64_t height = row.taps.end - row.taps.begin;
  if (args->averages) pool_span(args, row, span, height, 0, true);
  if (!args->averages) pool_span(args, row, span, height, 0, false);
}

// Two by two and three by three are nearly all the pooling that networks do on images.
INLINE void pool_inside(const struct pooling_args *args, struct output_row row, struct share span,
                        bool averages) {
  const int64_t height = row.taps.end - row.taps.begin, width = args->window.kernel[1];
  if (height == 2 && width == 2) {
    pool_span(args, row, span, 2, 2, averages);
  } else if (height == 3 && width == 3) {
    pool_span(args, row, span, 3, 3, averages);
  } else if (height == 1) {
    pool_span(args, row, span, 1, max(width, 1), averages);
  } else {
    pool_edge(args, row, span);
  }
}

static void pool_row(const struct pooling_args *args, struct output_row row) {
  const struct window *w = &args->window;
  const int64_t room = w->input[1] + w->before[1] - w->kernel[1];
  const int64_t end = room < 0 ? 0 : min(room / w->stride[1] + 1, w->output[1]);
  const struct share inside = {min(divide_up(w->before[1], w->stride[1]), end), end};
  pool_edge(args, row, (struct share){0, inside.begin});
  if (args->averages) pool_inside(args, row, inside, true);
  if (!args->averages) pool_inside(args, row, inside, false);
  pool_edge(args, row, (struct share){inside.end, w->output[1]});
}

KERNEL(pooling) {
  struct share rows = share_of(task, args->rows_per_task, args->rows);
  for (int64_t index = rows.begin; index < rows.end; index++) {
    struct output_row row = output_row(&args->window, index);
    pool_row(args, row);
    finish_row(&args->activation, &args->window, args->out + row.out, args->channels);
  }
  return 0;
}
