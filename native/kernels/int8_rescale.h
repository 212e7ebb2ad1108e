// From sums to bytes, in the fixed-point arithmetic that `ohai.ops.fixed_point` defines.
//
// That takes x86 a dozen instructions. So results are first estimated in floats, with sixteen bits
// of fraction, and only those that lie too near the edge of a step to be sure are worked out.
#pragma once

#include "integers.h"
#include "vector_math.h"

#include "args/int8.h"

#define FRACTION_BITS 16
#define ONE_STEP ((float)(1 << FRACTION_BITS))
// Bounds the error of a layer's estimate that does not saturate: it has seven roundings at most,
// each of at most one unit of the fraction.
#define LAYER_DOUBT 8
#define MOST_DOUBT (1 << (FRACTION_BITS - 2))

// x * multiplier * 2^(exponent - 31). Lanes that hold nothing may wrap.
INLINE ints rescale(ints x, ints multiplier, ints exponent) {
  const ints shrinks = exponent < 0, right = -exponent & shrinks;
  const wrapping half = ((wrapping){0} + 1) << (wrapping)right >> 1;
  const ints high = multiply_high((ints)((wrapping)x << (wrapping)(exponent + right)), multiplier);
  return (ints)((wrapping)high + half + (wrapping)(shrinks & (high < 0))) >> right;
}

struct byte_grid {
  wrapping zero_point;
  bytes low, high;
  floats origin;          // An estimate is its steps from zero, times ONE_STEP, plus this.
  wrapping_words window;  // An estimate whose fraction is below this may be a step too high.
};

// `doubt` bounds the error of the estimates, and is at most MOST_DOUBT.
INLINE struct byte_grid byte_grid(const struct int8_target *target, int32_t doubt) {
  return (struct byte_grid){
      .zero_point = (wrapping){0} + (uint32_t)target->zero_point,
      .low = splat_byte(target->low),
      .high = splat_byte(target->high),
      .origin = splat((target->zero_point + 0.5f) * ONE_STEP + doubt),
      .window = (wrapping_words)((ints){0} + 2 * doubt),
  };
}

INLINE bytes bounded(const ints q[4], const struct byte_grid *grid) {
  return smaller_bytes(larger_bytes(narrow(q[0], q[1], q[2], q[3]), grid->low), grid->high);
}

// Four vectors of steps from the grid's zero.
INLINE bytes from_steps(const ints steps[4], const struct byte_grid *grid) {
  ints q[4];
  UNROLLED for (int i = 0; i < 4; i++) q[i] = (ints)((wrapping)steps[i] + grid->zero_point);
  return bounded(q, grid);
}

// False if they must be worked out instead. One that overflows either saturates or has no fraction.
INLINE bool from_estimates(bytes *out, const floats estimates[4], const struct byte_grid *grid) {
  ints q[4];
  wrapping_words least = grid->window;  // Its high words are 0, so only fractions can lower it.
  UNROLLED for (int i = 0; i < 4; i++) {
    const ints fixed = nearest(estimates[i]);
    least = smaller_words(least, (wrapping_words)fixed);
    q[i] = fixed >> FRACTION_BITS;
  }
  *out = bounded(q, grid);
  return __builtin_expect(!any_lane((ints)least < (ints)grid->window), true);
}

// What estimates `rescale`. Its first rounding acts as a nudge away from zero before the second.
struct estimator {
  floats factor, shift, negative_shift;
};

INLINE struct estimator estimator(ints multiplier, ints exponent, const struct byte_grid *grid) {
  const ints power = exponent + FRACTION_BITS;
  const floats nudge = (floats)((ints)power_of_two(power - 1) & (power < FRACTION_BITS));
  const floats factor = to_floats(multiplier) * power_of_two(power - 31);
  return (struct estimator){factor, grid->origin + nudge, grid->origin - nudge};
}

INLINE floats estimate(floats x, const struct estimator *by) {
  return multiply_add(x, by->factor, choose((ints)x < 0, by->negative_shift, by->shift));
}
