// Products with weights of 4 or 8 bits in blocks.
//
// Widening every weight to a float takes longer than reading it from memory. So a few rows are
// multiplied as integers instead. Three bytes for each input keep that as exact as floats are.
#include <float.h>

#include "nibbles.h"
#include "panel.h"

#include "args/blocks.h"

#define DIGITS 3
#define DIGIT_BITS 7  // The last digit has a sign as well.
#define MOST_STEPS ((1 << DIGITS * DIGIT_BITS) - 1)
#define PREFETCH_BYTES 2048
// Most of a zero point is taken out in integers, where that loses nothing.
#define MIDDLE_NIBBLE 8

INLINE float middle_level(const struct blocks *blocks) {
  return blocks->bits == 8 ? MIDDLE_NIBBLE * 17 : MIDDLE_NIBBLE;
}

INLINE int64_t group_bytes(const struct blocks *blocks) { return blocks->bytes % 16 ? 8 : 16; }

INLINE int64_t parameter_bytes(const struct blocks *blocks) {
  return sizeof(floats) >> blocks->is_half << blocks->has_zeros;
}

INLINE int64_t strip_bytes(const struct blocks *blocks) {
  return blocks->count * (parameter_bytes(blocks) + blocks->bytes * LANES);
}

// The scales of a block are its parameter 0, and its zeros are 1.
INLINE floats load_parameter(const char *block, int index, bool is_half) {
  return is_half ? load_half(block + index * sizeof(floats) / 2)
                 : load((const float *)block + index * LANES);
}

// Each vector of inputs has a vector of bytes, with a quarter for each digit.
INLINE int digit_place(int input, int digit) {
  return input / LANES * BYTE_LANES + digit * LANES + input % LANES;
}

// A level of 8 bits is two of 4, which meet the same input: the high one at 16 times its weight.
INLINE void split_group(const float *low, const float *high, const struct blocks *blocks, int size,
                        struct digit_group *out) {
  const int vectors = (size + LANES - 1) / LANES;
  floats x[2][16 / LANES], peaks = splat(FLT_MIN), sums = splat(0);
  UNROLLED for (int v = 0; v < vectors; v++) {
    x[0][v] = load_first(low + v * LANES, size);
    x[1][v] = blocks->bits == 8 ? 16 * x[0][v] : load_first(high + v * LANES, size);
    sums += blocks->bits == 8 ? x[0][v] : x[0][v] + x[1][v];
    peaks = at_least(at_least(peaks, absolute(x[0][v])), absolute(x[1][v]));
  }
  EACH_HALVING(distance, peaks = at_least(peaks, swap_lanes(peaks, distance)));
  wrapping total = {0};
  UNROLLED for (int half = 0; half < 2; half++) {
    UNROLLED for (int v = 0; v < vectors; v++) {
      const ints steps = nearest(x[half][v] / peaks * MOST_STEPS);
      const int mask = (1 << DIGIT_BITS) - 1;
      const bytes digits =
          narrow(steps & mask, steps >> DIGIT_BITS & mask, steps >> 2 * DIGIT_BITS, steps);
      memcpy(out->digits[half] + v * BYTE_LANES, &digits, sizeof digits);
      total += (wrapping)steps;
    }
  }
  EACH_HALVING(distance, total += (wrapping)swap_lanes((floats)total, distance));
  out->centring = -MIDDLE_NIBBLE * total[0];
  const float sum = sum_lanes(sums);
  out->sum = blocks->has_zeros ? sum : sum * ((float)blocks->zero - middle_level(blocks));
  out->step = isfinite(sum) ? peaks[0] / MOST_STEPS : NAN;
}

KERNEL(block_digits) {
  (void)task;
  const struct blocks *blocks = &args->blocks;
  const int64_t size = group_bytes(blocks);
  struct digit_group *out = args->out;
  for (int64_t row = 0; row < args->rows; row++) {
    const float *a = args->a + row * args->a_stride;
    for (int64_t block = 0; block < blocks->count; block++, a += blocks->bytes * 8 / blocks->bits) {
      for (int64_t at = 0; at < blocks->bytes; at += size, out++) {
        if (size == 16) split_group(a + at, a + blocks->bytes + at, blocks, 16, out);
        if (size == 8) split_group(a + at, a + blocks->bytes + at, blocks, 8, out);
      }
    }
  }
  return 0;
}

// The products of a group with `size` bytes of each column of two strips, in the group's steps.
INLINE void multiply_group(const struct digit_group *group, const char *const strips[2], int64_t at,
                           int size, floats products[2]) {
  nibble_sums sums[2][DIGITS] = {0};
  UNROLLED for (int input = 0; input < size; input += 4) {
    unsigneds levels[2];
    UNROLLED for (int s = 0; s < 2; s++) {
      levels[s] = (unsigneds)load_ints(strips[s] + at + input * LANES);
    }
    UNROLLED for (int half = 0; half < 2; half++) {
      UNROLLED for (int d = 0; d < DIGITS; d++) {
        const bytes digits = (bytes)splat_int(group->digits[half] + digit_place(input, d));
        UNROLLED for (int s = 0; s < 2; s++) {
          sums[s][d] = add_nibbles(sums[s][d], (bytes)(levels[s] >> 4 * half) & 15, digits);
        }
      }
    }
  }
  UNROLLED for (int s = 0; s < 2; s++) {
    wrapping total = (wrapping)splat_int(&group->centring);
    UNROLLED for (int d = 0; d < DIGITS; d++) total += shifted_total(sums[s][d], d * DIGIT_BITS);
    products[s] = to_floats((ints)total);
  }
}

INLINE void multiply_strips(const struct digit_group *group, const char *const strips[2],
                            const struct blocks *blocks, int size, floats totals[2]) {
  const int64_t parameters = parameter_bytes(blocks), step = parameters + blocks->bytes * LANES;
  const bool is_half = blocks->is_half, has_zeros = blocks->has_zeros;
  const float middle = middle_level(blocks);
  floats sums[2] = {0};
  for (int64_t block = 0, end = blocks->count * step; block < end; block += step) {
    for (int64_t at = block + parameters; at < block + step; at += size * LANES, group++) {
      UNROLLED for (int line = 0; line <= size * LANES; line += CACHE_LINE) {
        UNROLLED for (int s = 0; s < 2; s++) {
          __builtin_prefetch(strips[s] + at + line + PREFETCH_BYTES);
        }
      }
      floats products[2];
      multiply_group(group, strips, at, size, products);
      UNROLLED for (int s = 0; s < 2; s++) {
        floats offset = splat(group->sum);
        if (has_zeros) offset *= load_parameter(strips[s] + block, 1, is_half) - middle;
        floats centred = multiply_add(products[s], splat(group->step), -offset);
        sums[s] = accumulate(sums[s], centred, load_parameter(strips[s] + block, 0, is_half));
      }
    }
  }
  totals[0] = sums[0], totals[1] = sums[1];
}

INLINE void store_strip(const struct block_product_args *args, int64_t row, int64_t strip,
                        floats sum) {
  const int64_t first = strip * LANES, count = args->columns - first;
  if (args->bias) sum += load_first(args->bias + first, count);
  if (args->residual)
    sum += load_first(args->residual + row * args->residual_stride + first, count);
  sum = clamp(sum, splat(args->activation.low), splat(args->activation.high));
  store_first(args->c + row * args->c_stride + first, sum, count);
}

KERNEL(block_product) {
  const struct blocks *blocks = &args->blocks;
  const int64_t size = group_bytes(blocks), groups = blocks->count * (blocks->bytes / size);
  struct share own = share_of(task, args->strips_per_task, divide_up(args->columns, LANES));
  // A core reads two distant streams faster than one, so the two halves go abreast.
  const int64_t half = divide_up(own.end - own.begin, 2);
  for (int64_t strip = own.begin; strip < own.begin + half; strip++) {
    const int64_t other = strip + half < own.end ? strip + half : strip;
    const char *const strips[2] = {(const char *)args->b + strip * strip_bytes(blocks),
                                   (const char *)args->b + other * strip_bytes(blocks)};
    for (int64_t row = 0; row < args->rows; row++) {
      floats totals[2];
      if (size == 16) {
        multiply_strips(args->a + row * groups, strips, blocks, 16, totals);
      } else {
        multiply_strips(args->a + row * groups, strips, blocks, 8, totals);
      }
      store_strip(args, row, strip, totals[0]);
      if (other != strip) store_strip(args, row, other, totals[1]);
    }
  }
  const int64_t first = own.begin * LANES, count = min(own.end * LANES, args->columns) - first;
  for (int64_t row = 0; row < args->rows; row++) {
    finish(&args->activation, args->c + row * args->c_stride + first, count);
  }
  return 0;
}

// The strip's rows go `width` apart.
INLINE void widen_strip(const char *b, const struct blocks *blocks, int bits, float *out,
                        int64_t width) {
  const int64_t size = blocks->bytes;
  for (int64_t block = 0; block < blocks->count; block++, out += size * 8 / bits * width) {
    const floats scale = load_parameter(b, 0, blocks->is_half);
    const floats zero =
        blocks->has_zeros ? load_parameter(b, 1, blocks->is_half) : splat(blocks->zero);
    b += parameter_bytes(blocks);
    for (int64_t at = 0; at < size; at += 4, b += sizeof(ints)) {
      __builtin_prefetch(b + PREFETCH_BYTES);
      const unsigneds levels = (unsigneds)load_ints(b);
      UNROLLED for (int shift = 0; shift < 32; shift += bits) {
        const floats level = to_floats((ints)(levels >> shift) & ((1 << bits) - 1));
        store(out + (at + shift / 8 + (shift % 8 ? size : 0)) * width, (level - zero) * scale);
      }
    }
  }
}

KERNEL(widen_blocks) {
  (void)task;
  const struct blocks *blocks = &args->blocks;
  const int64_t depth = blocks->count * blocks->bytes * 8 / blocks->bits;
  const char *b = args->b;
  for (int64_t panel = 0; panel < panel_count(args->columns); panel++) {
    struct share span = panel_columns(panel, args->columns);
    const int64_t width = round_up(span.end - span.begin, LANES);
    for (int64_t first = 0; first < width; first += LANES, b += strip_bytes(blocks)) {
      float *out = args->out + span.begin * depth + first;
      if (blocks->bits == 4) widen_strip(b, blocks, 4, out, width);
      if (blocks->bits == 8) widen_strip(b, blocks, 8, out, width);
    }
  }
  return 0;
}
