// Depthwise convolution and max pooling in int8.
//
// The convolution sums whole numbers in floats. That is exact at these sizes, and unlike the
// integer multiplications it needs no shuffles to pair the taps.
#include "int8_rescale.h"
#include "window.h"

#define SPAN 7  // Outputs per tile.
#define WIDEST 5

// One row of tiles, and what they share.
struct strip {
  const struct int8_depthwise_args *args;
  struct output_row row;
  float padding;
  struct byte_grid target;
};

INLINE struct estimator estimator_of(const struct strip *s, int64_t channel) {
  return estimator(load_ints(s->args->multiplier + channel), load_ints(s->args->exponent + channel),
                   &s->target);
}

// Four outputs from `first` on, of which `count` exist.
INLINE void store_outputs(const struct strip *s, const floats sums[4], int64_t first,
                          int64_t channel, int64_t count, const struct estimator *by) {
  const struct int8_depthwise_args *args = s->args;
  const ints start = load_ints(args->start + channel);
  floats estimates[4];
  UNROLLED for (int i = 0; i < 4; i++) estimates[i] = estimate(sums[i] + to_floats(start), by);
  bytes results;
  if (!from_estimates(&results, estimates, &s->target)) {
    ints steps[4];
    UNROLLED for (int i = 0; i < 4; i++) {
      steps[i] = rescale(nearest(sums[i]) + start, load_ints(args->multiplier + channel),
                         load_ints(args->exponent + channel));
    }
    results = from_steps(steps, &s->target);
  }
  const int64_t stride = args->window.out_strides[2];
  int8_t *out = args->out + s->row.out + first * stride + channel;
  UNROLLED for (int i = 0; i < 4; i++) {
    if (i < count) store_quarter(out + i * stride, results, i);
  }
}

// SPAN outputs from `first` on, for a vector of channels. With `edge`, some inputs or outputs may
// not exist.
INLINE void convolve_tile(const struct strip *s, int64_t first, int64_t channel, int width,
                          int stride, bool edge) {
  const struct int8_depthwise_args *args = s->args;
  const struct window *w = &args->window;
  const int64_t left = first * stride - w->before[1], channels = args->channels;
  const int64_t pixel_stride = w->x_strides[2], row_stride = w->x_strides[1] * w->dilation[0];
  floats sums[SPAN + 1];
  UNROLLED for (int i = 0; i < SPAN; i++) sums[i] = splat(0);
  const int8_t *line = args->x + s->row.x + left * pixel_stride + channel;
  const float *filter = args->filter + channel;
  for (int64_t y = 0; y < w->kernel[0]; y++, line += row_stride) {
    const uint64_t existing = y >= s->row.taps.begin && y < s->row.taps.end ? w->input[1] : 0;
    floats weights[WIDEST];
    UNROLLED for (int k = 0; k < width; k++, filter += channels) weights[k] = load(filter);
    const int8_t *x = line;
    UNROLLED for (int j = 0; j < (SPAN - 1) * stride + width; j++, x += pixel_stride) {
      OPAQUE(x);  // Or GCC keeps a table of offsets on the stack.
      bool exists = !edge || __builtin_expect((uint64_t)(left + j) < existing, true);
      floats input = exists ? to_floats(load_int8(x)) : splat(s->padding);
      UNROLLED for (int k = 0; k < width; k++) {
        int i = (j - k) / stride;
        if (j >= k && (j - k) % stride == 0 && i < SPAN) {
          sums[i] = accumulate(sums[i], input, weights[k]);
        }
      }
    }
  }
  sums[SPAN] = sums[SPAN - 1];
  const int64_t outputs = edge ? min(SPAN, w->output[1] - first) : SPAN;
  const struct estimator by = estimator_of(s, channel);
  store_outputs(s, sums, first, channel, outputs, &by);
  store_outputs(s, sums + 4, first + 4, channel, outputs - 4, &by);
}

INLINE void convolve_strip(const struct strip *s, int width, int stride) {
  const struct window *w = &s->args->window;
  const int64_t channels = s->args->channels, last = channels - LANES;  // It may overlap another.
  const bool has_all_rows = s->row.taps.end - s->row.taps.begin == w->kernel[0];
  for (int64_t first = 0; first < w->output[1]; first += SPAN) {
    int64_t left = first * stride - w->before[1];
    if (has_all_rows && left >= 0 && left + (SPAN - 1) * stride + width <= w->input[1] &&
        first + SPAN <= w->output[1]) {
      for (int64_t c = 0; c < channels; c += LANES) {
        convolve_tile(s, first, min(c, last), width, stride, false);
      }
    } else {
      for (int64_t c = 0; c < channels; c += LANES) {
        convolve_tile(s, first, min(c, last), width, stride, true);
      }
    }
  }
}

#define STRIP_FUNCTION(width, stride) \
  static void strip_##width##_##stride(const struct strip *s) { convolve_strip(s, width, stride); }
#define STRIP_ENTRY(width, stride) [width][stride] = strip_##width##_##stride,
#define FILTERS(each) each(3, 1) each(3, 2) each(5, 1) each(5, 2)

FILTERS(STRIP_FUNCTION)
static void (*const strip_functions[WIDEST + 1][3])(const struct strip *) = {FILTERS(STRIP_ENTRY)};

// For any filter, stride and dilation.
static void any_strip(const struct strip *s) {
  const struct int8_depthwise_args *args = s->args;
  const struct window *w = &args->window;
  for (int64_t first = 0; first < w->output[1]; first += 4) {
    const int64_t outputs = min(4, w->output[1] - first);
    for (int64_t next = 0; next < args->channels; next += LANES) {
      const int64_t channel = min(next, args->channels - LANES);
      const float *filter = args->filter + channel;
      floats sums[4] = {0};
      for (int64_t y = 0; y < w->kernel[0]; y++) {
        const uint64_t existing = y >= s->row.taps.begin && y < s->row.taps.end ? w->input[1] : 0;
        const int8_t *line = args->x + s->row.x + y * w->dilation[0] * w->x_strides[1] + channel;
        for (int64_t k = 0; k < w->kernel[1]; k++, filter += args->channels) {
          UNROLLED for (int i = 0; i < 4; i++) {
            const int64_t at = (first + i) * w->stride[1] - w->before[1] + k * w->dilation[1];
            floats input = (uint64_t)at < existing
                               ? to_floats(load_int8(line + at * w->x_strides[2]))
                               : splat(s->padding);
            sums[i] = accumulate(sums[i], input, load(filter));
          }
        }
      }
      const struct estimator by = estimator_of(s, channel);
      store_outputs(s, sums, first, channel, outputs, &by);
    }
  }
}

KERNEL(int8_depthwise) {
  const struct window *w = &args->window;
  struct strip strip = {
      .args = args, .padding = args->padding, .target = byte_grid(&args->target, LAYER_DOUBT)};
  const bool is_small = w->kernel[1] <= WIDEST && w->stride[1] <= 2 && w->dilation[1] == 1;
  void (*const tuned)(const struct strip *) =
      is_small ? strip_functions[w->kernel[1]][w->stride[1]] : NULL;
  struct share rows = share_of(task, args->rows_per_task, args->rows);
  for (int64_t index = rows.begin; index < rows.end; index++) {
    strip.row = output_row(w, index);
    (tuned ? tuned : any_strip)(&strip);
  }
  return 0;
}

INLINE void pool_channels(const struct window *w, const int8_t *x, struct share down,
                          struct share across, int8_t *out, int64_t count) {
  bytes largest = splat_byte(INT8_MIN);
  for (int64_t i = down.begin; i < down.end; i++) {
    for (int64_t j = across.begin; j < across.end; j++) {
      bytes input = {0};
      memcpy(&input, x + i * w->x_strides[1] + j * w->x_strides[2], count);
      largest = larger_bytes(largest, input);
    }
  }
  memcpy(out, &largest, count);
}

// In pieces of `count` channels, the last of which may overlap another.
INLINE void pool_row(const struct int8_max_pool_args *args, struct output_row row, int count) {
  const struct window *w = &args->window;
  for (int64_t i = 0; i < w->output[1]; i++) {
    const int64_t left = i * w->stride[1] - w->before[1];
    const struct share across = taps_inside(w, 1, left);
    for (int64_t next = 0; next < args->channels; next += count) {
      const int64_t c = min(next, args->channels - count);
      pool_channels(w, args->x + row.x + left * w->x_strides[2] + c, row.taps, across,
                    args->out + row.out + i * w->out_strides[2] + c, count);
    }
  }
}

KERNEL(int8_max_pool) {
  struct share rows = share_of(task, args->rows_per_task, args->rows);
  for (int64_t index = rows.begin; index < rows.end; index++) {
    struct output_row row = output_row(&args->window, index);
    if (args->channels >= BYTE_LANES) {
      pool_row(args, row, BYTE_LANES);
    } else if (args->channels >= 16) {
      pool_row(args, row, 16);
    } else if (args->channels >= 4) {
      pool_row(args, row, 4);
    } else {
      pool_row(args, row, 1);
    }
  }
  return 0;
}
