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

// The pixel of the input at column `x` under row `y` of the filter, or else the padding.
INLINE const int8_t *pixel_at(const struct strip *s, int64_t y, int64_t x) {
  const struct window *w = &s->args->window;
  const bool exists = y >= s->row.taps.begin && y < s->row.taps.end && x >= 0 && x < w->input[1];
  const int64_t offset = s->row.x + y * w->dilation[0] * w->x_strides[1] + x * w->x_strides[2];
  return exists ? s->args->x + offset : s->args->padding;
}

// SPAN outputs from `first` on, of which `count` exist, for a vector of channels.
INLINE void convolve_tile(const struct strip *s, const int8_t *const *pixels, int64_t first,
                          int64_t count, int64_t channel, int width, int stride) {
  const int64_t channels = s->args->channels;
  floats sums[SPAN + 1] = {0};
  const float *filter = s->args->filter + channel;
  for (int64_t rows = s->args->window.kernel[0]; rows; rows--) {
    floats weights[WIDEST];
    UNROLLED for (int k = 0; k < width; k++, filter += channels) weights[k] = load(filter);
    UNROLLED for (int j = 0; j < (SPAN - 1) * stride + width; j++) {
      const floats input = to_floats(load_int8(*pixels++ + channel));
      UNROLLED for (int k = 0; k < width; k++) {
        int i = (j - k) / stride;
        if (j >= k && (j - k) % stride == 0 && i < SPAN) {
          sums[i] = accumulate(sums[i], input, weights[k]);
        }
      }
    }
  }
  sums[SPAN] = sums[SPAN - 1];
  const struct estimator by = estimator_of(s, channel);
  store_outputs(s, sums, first, channel, count, &by);
  store_outputs(s, sums + 4, first + 4, channel, count - 4, &by);
}

INLINE void convolve_strip(const struct strip *s, int width, int stride) {
  const struct window *w = &s->args->window;
  const int64_t channels = s->args->channels, last = channels - LANES;  // It may overlap another.
  const int reach = (SPAN - 1) * stride + width;
  const int8_t *pixels[WIDEST * ((SPAN - 1) * 2 + WIDEST)];
  for (int64_t first = 0; first < w->output[1]; first += SPAN) {
    const int64_t left = first * stride - w->before[1], count = min(SPAN, w->output[1] - first);
    const bool is_inside = left >= 0 && left + reach <= w->input[1];
    for (int64_t y = 0; y < w->kernel[0]; y++) {
      const int8_t *const start = pixel_at(s, y, left), **line = pixels + y * reach;
      if (is_inside && start != s->args->padding) {
        UNROLLED for (int j = 0; j < reach; j++) line[j] = start + j * w->x_strides[2];
      } else {
        for (int j = 0; j < reach; j++) line[j] = pixel_at(s, y, left + j);
      }
    }
    for (int64_t c = 0; c < channels; c += LANES) {
      if (count == SPAN) {
        convolve_tile(s, pixels, first, SPAN, min(c, last), width, stride);
      } else {
        convolve_tile(s, pixels, first, count, min(c, last), width, stride);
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
        for (int64_t k = 0; k < w->kernel[1]; k++, filter += args->channels) {
          UNROLLED for (int i = 0; i < 4; i++) {
            const int64_t at = (first + i) * w->stride[1] - w->before[1] + k * w->dilation[1];
            const floats input = to_floats(load_int8(pixel_at(s, y, at) + channel));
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
  struct strip strip = {.args = args, .target = byte_grid(&args->target, LAYER_DOUBT)};
  const bool is_small =
      max(w->kernel[0], w->kernel[1]) <= WIDEST && w->stride[1] <= 2 && w->dilation[1] == 1;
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
