#include "window.h"

// Outputs per tile: with a row of a 7-wide filter and one input, they fill AVX2's registers.
#define SPAN 7
#define WIDEST 7

// How far past the image a tile may reach: by half a filter, or in any way.
enum reach { NEAR, ANYWHERE };

INLINE void store_tile(const struct depthwise_args *args, struct output_row row,
                       const floats sums[SPAN], int64_t first, int64_t channel, int64_t count,
                       enum reach reach) {
  const struct window *w = &args->window;
  const floats low = splat(args->activation.low), high = splat(args->activation.high);
  const int64_t out_stride = w->out_strides[2], outputs = w->output[1] - first;
  float *out = args->out + row.out + first * out_stride + channel;
  UNROLLED for (int i = 0; i < SPAN; i++, out += out_stride) {
    if (reach == NEAR || i < outputs) store_first(out, clamp(sums[i], low, high), count);
  }
}

// SPAN outputs from `first` on, for a vector of channels. Each input is loaded once for all the
// outputs that use it.
INLINE void convolve_tile(const struct depthwise_args *args, struct output_row row, int64_t first,
                          int64_t channel, int64_t count, int width, int stride, enum reach reach) {
  const struct window *w = &args->window;
  const int64_t left = first * stride - w->before[1], channels = args->channels;
  const int64_t pixel_stride = w->x_strides[2], row_stride = w->x_strides[1] * w->dilation[0];
  const uint64_t input_width = w->input[1];
  const int inputs = (SPAN - 1) * stride + width;
  floats sums[SPAN], bias = args->bias ? load_first(args->bias + channel, count) : splat(0);
  UNROLLED for (int i = 0; i < SPAN; i++) sums[i] = bias;
  const float *line = args->x + row.x + row.taps.begin * row_stride + left * pixel_stride + channel;
  const float *filter = args->filter + row.taps.begin * width * channels + channel;
  for (int64_t y = row.taps.begin; y < row.taps.end; y++, line += row_stride) {
    floats weights[WIDEST];
    UNROLLED for (int k = 0; k < width; k++, filter += channels) {
      weights[k] = load_first(filter, count);
    }
    const float *x = line;
    UNROLLED for (int j = 0; j < inputs; j++, x += pixel_stride) {
      OPAQUE(x);
      const bool may_be_padding = reach == ANYWHERE || j < width / 2 || j >= inputs - width / 2;
      if (may_be_padding && __builtin_expect((uint64_t)(left + j) >= input_width, false)) continue;
      floats input = load_first(x, count);
      UNROLLED for (int k = 0; k < width; k++) {
        int i = (j - k) / stride;
        if (j >= k && (j - k) % stride == 0 && i < SPAN) {
          sums[i] = accumulate(sums[i], input, weights[k]);
        }
      }
    }
  }
  store_tile(args, row, sums, first, channel, count, reach);
}

INLINE void convolve_row(const struct depthwise_args *given, struct output_row row, int width,
                         int stride) {
  const struct depthwise_args own = *given, *args = &own;  // No store can change a copy.
  const struct window *w = &args->window;
  const int64_t channels = args->channels;
  for (int64_t next = 0; next < w->output[1]; next += SPAN) {
    const int64_t first = max(min(next, w->output[1] - SPAN), 0);  // The last may overlap another.
    const int64_t left = first * stride - w->before[1], end = left + (SPAN - 1) * stride + width;
    const bool is_near =
        left >= -(width / 2) && end <= w->input[1] + width / 2 && SPAN <= w->output[1];
    int64_t c = 0;
    for (; is_near && c + LANES <= channels; c += LANES) {
      convolve_tile(args, row, first, c, LANES, width, stride, NEAR);
    }
    for (; c + LANES <= channels; c += LANES) {
      convolve_tile(args, row, first, c, LANES, width, stride, ANYWHERE);
    }
    if (c < channels) convolve_tile(args, row, first, c, channels - c, width, stride, ANYWHERE);
  }
}

// The same for any filter, a tap at a time.
INLINE void convolve_any_tile(const struct depthwise_args *args, struct output_row row,
                              int64_t first, int64_t channel, int64_t count) {
  const struct window *w = &args->window;
  const int64_t stride = w->stride[1], step = stride * w->x_strides[2], channels = args->channels;
  const int64_t width = w->input[1], taps = w->kernel[1], dilation = w->dilation[1];
  floats sums[SPAN], bias = args->bias ? load_first(args->bias + channel, count) : splat(0);
  UNROLLED for (int i = 0; i < SPAN; i++) sums[i] = bias;
  for (int64_t y = row.taps.begin; y < row.taps.end; y++) {
    const float *line = args->x + row.x + y * w->dilation[0] * w->x_strides[1] + channel;
    const float *filter = args->filter + y * taps * channels + channel;
    int64_t left = first * stride - w->before[1];
    for (int64_t k = 0; k < taps; k++, left += dilation, filter += channels) {
      const floats weight = load_first(filter, count);
      const float *x = line + left * w->x_strides[2];
      if (left >= 0 && left + (SPAN - 1) * stride < width) {
        UNROLLED for (int i = 0; i < SPAN; i++) {
          sums[i] = accumulate(sums[i], load_first(x + i * step, count), weight);
        }
        continue;
      }
      UNROLLED for (int i = 0; i < SPAN; i++) {
        if ((uint64_t)(left + i * stride) >= (uint64_t)width) continue;
        sums[i] = accumulate(sums[i], load_first(x + i * step, count), weight);
      }
    }
  }
  store_tile(args, row, sums, first, channel, count, ANYWHERE);
}

static void convolve_any_row(const struct depthwise_args *args, struct output_row row) {
  for (int64_t first = 0; first < args->window.output[1]; first += SPAN) {
    EACH_VECTOR(c, count, args->channels, convolve_any_tile(args, row, first, c, count));
  }
}

typedef void row_function(const struct depthwise_args *args, struct output_row row);

#define ROW_FUNCTION(width, stride)                                                              \
  static void row_##width##_##stride(const struct depthwise_args *args, struct output_row row) { \
    convolve_row(args, row, width, stride);                                                      \
  }
#define ROW_ENTRY(width, stride) [width][stride] = row_##width##_##stride,
// The narrowest are phases of a transposed convolution, such as the gradient of a strided one.
#define COMMON_FILTERS(each) \
  each(1, 1) each(2, 1) each(3, 1) each(3, 2) each(5, 1) each(5, 2) each(7, 1) each(7, 2)

COMMON_FILTERS(ROW_FUNCTION)
static row_function *const row_functions[WIDEST + 1][3] = {COMMON_FILTERS(ROW_ENTRY)};

KERNEL(depthwise) {
  const struct window *w = &args->window;
  row_function *convolve = NULL;
  if (w->dilation[1] == 1 && w->kernel[1] <= WIDEST && w->stride[1] <= 2) {
    convolve = row_functions[w->kernel[1]][w->stride[1]];
  }
  struct share rows = share_of(task, args->rows_per_task, args->rows);
  for (int64_t index = rows.begin; index < rows.end; index++) {
    struct output_row row = output_row(w, index);
    (convolve ? convolve : convolve_any_row)(args, row);
    finish_row(&args->activation, w, args->out + row.out, args->channels);
  }
  return 0;
}
