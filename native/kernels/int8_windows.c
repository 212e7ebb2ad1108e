// Depthwise convolution and max pooling in int8.
//
// The convolution sums whole numbers in floats. That is exact at these sizes, and unlike the
// integer multiplications it needs no shuffles to pair the taps.
#include "integers.h"
#include "window.h"

#include "args/int8.h"

#define SPAN 7  // Outputs per tile.
#define WIDEST 5

// One row of tiles, and what they share.
struct strip {
  const struct int8_depthwise_args *args;
  struct output_row row;
  float padding;
  struct byte_bounds bounds;
};

// SPAN outputs from `first` on, for a vector of channels. With `edge`, some inputs or outputs may
// not exist.
INLINE void convolve_tile(const struct strip *s, int64_t first, int64_t channel, int width,
                          int stride, bool edge) {
  const struct int8_depthwise_args *args = s->args;
  const struct window *w = &args->window;
  const int64_t left = first * stride - w->before[1], channels = args->channels;
  const int64_t pixel_stride = w->x_strides[2], row_stride = w->x_strides[1] * w->dilation[0];
  floats sums[SPAN + 1];
  UNROLLED for (int i = 0; i < SPAN; i++) sums[i] = load(args->start + channel);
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
  const floats scale = load(args->scale + channel), shift = load(args->shift + channel);
  UNROLLED for (int i = 0; i < SPAN; i++) sums[i] = multiply_add(sums[i], scale, shift);
  sums[SPAN] = sums[SPAN - 1];
  const bytes results[2] = {round_to_bytes(sums, &s->bounds), round_to_bytes(sums + 4, &s->bounds)};
  const int64_t out_stride = w->out_strides[2], outputs = w->output[1] - first;
  int8_t *out = args->out + s->row.out + first * out_stride + channel;
  UNROLLED for (int i = 0; i < SPAN; i++, out += out_stride) {
    if (!edge || i < outputs) store_quarter(out, results[i / 4], i % 4);
  }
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

KERNEL(int8_depthwise) {
  const struct window *w = &args->window;
  struct strip strip = {
      .args = args, .padding = args->zero_point, .bounds = byte_bounds(args->low, args->high)};
  struct share rows = share_of(task, args->rows_per_task, args->rows);
  for (int64_t index = rows.begin; index < rows.end; index++) {
    strip.row = output_row(w, index);
    strip_functions[w->kernel[1]][w->stride[1]](&strip);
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
