// What Winograd's convolution falls back on. It is rare, so it reads the filter as it lies.
#include "winograd.h"

#define CHUNK 32
#define MOST_CHANNELS ((2 * WINOGRAD_BLOCK_PANELS + 1) * LANES)
#define CHANNELS_ABREAST 8

bool ISA(is_ordinary_filter)(const struct winograd_args *args) {
  const int64_t *strides = args->filter_strides, *kernel = args->window.kernel;
  bool has_positive = false, has_negative = false, has_fraction = false;
  for (int64_t tap = 0; tap < args->outputs * kernel[0] * kernel[1]; tap++) {
    const float *weights = args->filter + tap / kernel[1] / kernel[0] * strides[0] +
                           tap / kernel[1] % kernel[0] * strides[1] + tap % kernel[1] * strides[2];
    for (int64_t input = 0; input < args->inputs; input++) {
      const float steps = weights[input * strides[3]] * WINOGRAD_EXACT_STEPS;
      has_positive |= steps > 0, has_negative |= steps < 0, has_fraction |= steps != truncf(steps);
      if (has_positive && has_negative && has_fraction) return true;
    }
  }
  return false;
}

// Each lane is one of `count` output pixels. The inputs are those of one tap from `first` on.
static void load_patch(const struct winograd_args *args, const struct place *pixels, int64_t count,
                       int64_t y, int64_t x, struct share inputs, floats patch[CHUNK]) {
  const struct window *w = &args->window;
  memset(patch, 0, CHUNK * sizeof(floats));
  for (int64_t lane = 0; lane < count; lane++) {
    struct place source = pixels[lane];
    source.top = source.top * w->stride[0] + y * w->dilation[0] - w->before[0];
    source.left = source.left * w->stride[1] + x * w->dilation[1] - w->before[1];
    if ((uint64_t)source.top >= (uint64_t)w->input[0]) continue;
    if ((uint64_t)source.left >= (uint64_t)w->input[1]) continue;
    const float *values = args->x + offset_of(source, w->x_strides) + inputs.begin;
    for (int64_t i = 0; i < inputs.end - inputs.begin; i++) patch[i][lane] = values[i];
  }
}

// `filter` is at the patch's first weight for the first of `channels` output channels.
static void add_products(const struct winograd_args *args, const float *filter, int64_t channels,
                         const floats *patch, int64_t inputs, floats *sums) {
  const int64_t *strides = args->filter_strides;
  for (int64_t first = 0; first < channels; first += CHANNELS_ABREAST) {
    const float *weights[CHANNELS_ABREAST];
    floats partials[CHANNELS_ABREAST] = {0};
    UNROLLED for (int o = 0; o < CHANNELS_ABREAST; o++) {
      weights[o] = filter + min(first + o, channels - 1) * strides[0];
    }
    for (int64_t i = 0, at = 0; i < inputs; i++, at += strides[3]) {
      UNROLLED for (int o = 0; o < CHANNELS_ABREAST; o++) {
        partials[o] = multiply_add(patch[i], splat(weights[o][at]), partials[o]);
      }
    }
    UNROLLED for (int o = 0; o < CHANNELS_ABREAST; o++) {
      if (first + o < channels) sums[first + o] += partials[o];
    }
  }
}

static void convolve_pixels(const struct winograd_args *args, const struct place *pixels,
                            int64_t count, struct share channels) {
  const struct window *w = &args->window;
  const int64_t *strides = args->filter_strides, width = channels.end - channels.begin;
  floats sums[MOST_CHANNELS], patch[CHUNK];
  for (int64_t o = 0; o < width; o++)
    sums[o] = splat(args->bias ? args->bias[channels.begin + o] : 0);
  for (int64_t y = 0; y < w->kernel[0]; y++) {
    for (int64_t x = 0; x < w->kernel[1]; x++) {
      const float *tap =
          args->filter + channels.begin * strides[0] + y * strides[1] + x * strides[2];
      for (int64_t chunk = 0; chunk * CHUNK < args->inputs; chunk++) {
        struct share inputs = share_of(chunk, CHUNK, args->inputs);
        load_patch(args, pixels, count, y, x, inputs, patch);
        add_products(args, tap + inputs.begin * strides[3], width, patch, inputs.end - inputs.begin,
                     sums);
      }
    }
  }
  const float low = args->activation.low, high = args->activation.high;
  for (int64_t lane = 0; lane < count; lane++) {
    float *out = args->out + offset_of(pixels[lane], w->out_strides) + channels.begin;
    const int64_t addend = offset_of(pixels[lane], args->residual_strides) + channels.begin;
    for (int64_t o = 0; o < width; o++) {
      float sum = args->residual ? sums[o][lane] + args->residual[addend + o] : sums[o][lane];
      sum = sum < low ? low : sum;
      out[o] = sum > high ? high : sum;
    }
  }
}

void ISA(convolve_tile_directly)(const struct winograd_args *args, const struct tile *tile,
                                 struct share channels) {
  const int64_t *dilation = args->window.dilation, total = tile->height * tile->width;
  for (int64_t first = 0; first < total; first += LANES) {
    struct place pixels[LANES];
    const int64_t count = min(LANES, total - first);
    for (int64_t lane = 0; lane < count; lane++) {
      pixels[lane] = tile->place;
      pixels[lane].top += (first + lane) / tile->width * dilation[0];
      pixels[lane].left += (first + lane) % tile->width * dilation[1];
    }
    convolve_pixels(args, pixels, count, channels);
  }
}
