// Transcendental functions on vectors. The coefficients are minimax fits; in float32 the relative
// error is under 4e-7. NaN passes through.
#pragma once

#include <math.h>

#include "vector.h"

// These functions are long chains of dependent instructions, and a core looks only a short way
// ahead. So a loop takes ABREAST vectors, and GCC is told to interleave them, as Clang does anyway.
#define ABREAST 4
#if defined(__clang__)
#define INTERLEAVED
#else
#define INTERLEAVED __attribute__((optimize("schedule-insns")))
#endif

// Coefficients run from the highest power down.
#define POLYNOMIAL(x, ...) \
  polynomial(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

INLINE floats polynomial(floats x, const float *coefficients, int count) {
  floats sum = splat(coefficients[0]);
  UNROLLED for (int i = 1; i < count; i++) sum = multiply_add(sum, x, splat(coefficients[i]));
  return sum;
}

INLINE floats clamp(floats x, floats low, floats high) { return at_most(at_least(x, low), high); }

// The larger and the smaller, and NaN if either is.
INLINE floats maximum(floats a, floats b) { return (floats)((ints)at_least(a, b) | (b != b)); }
INLINE floats minimum(floats a, floats b) { return (floats)((ints)at_most(a, b) | (b != b)); }

// A sum with this is a whole number, and its last bits are those of the other term.
#define ROUNDER 0x1.8p23f

// e^x as `fraction * 2^n`, for |x| under 200. The last nine bits of `exponent` are n + 127.
INLINE floats exp_fraction(floats x, ints *exponent) {
  const floats shifted = multiply_add(x, splat(1.442695041f), splat(ROUNDER + 127));
  const floats whole = shifted - (ROUNDER + 127);
  *exponent = (ints)shifted;
  floats rest = multiply_add(whole, splat(-0.693359375f), x);  // ln 2 in two exact pieces.
  rest = multiply_add(whole, splat(2.12194440e-4f), rest);
  return POLYNOMIAL(rest, 1.375140850e-3f, 8.368921816e-3f, 4.166953368e-2f, 1.666651841e-1f,
                    4.999998859e-1f, 1, 1);
}

INLINE floats power_of_two(ints exponent) { return (floats)(((exponent + 127) & 0xff) << 23); }

// e^x for x up to 88, and infinity at 89. Results that would be subnormal, and so slow, are zero.
INLINE floats exp_bounded(floats x) {
  ints exponent;
  floats fraction = exp_fraction(at_least(x, splat(-88)), &exponent);
  return fraction * (floats)((unsigneds)exponent << 23);
}

INLINE floats exponential(floats x) {
  ints exponent;
  floats fraction = exp_fraction(clamp(x, splat(-105), splat(90)), &exponent);
  // Two factors reach both infinity and the subnormals.
  const unsigneds twice_biased = (unsigneds)exponent + 127, half = twice_biased >> 1;
  return fraction * (floats)(half << 23) * (floats)((twice_biased - half) << 23);
}

// For normal, positive numbers. log(m) is 2 atanh((m - 1) / (m + 1)), whose series is short near 1.
INLINE floats logarithm_of_normal(floats x) {
  ints exponent = (ints)((unsigneds)x - (unsigneds)splat(0.70710678f)) >> 23;
  floats near_one = (floats)((unsigneds)x - ((unsigneds)exponent << 23)),
         whole = to_floats(exponent);
  floats s = (near_one - 1) / (near_one + 1);
  floats series = POLYNOMIAL(s * s, 2.0f / 9, 2.0f / 7, 0.4f, 2.0f / 3, 2);
  return multiply_add(whole, splat(0.693359375f), multiply_add(s, series, whole * -2.12194440e-4f));
}

#define LARGEST_ANGLE 8192

// sin(rest + quadrant * pi / 2), for |rest| up to pi / 4.
INLINE floats sine_in_quadrant(floats rest, ints quadrant) {
  floats square = rest * rest;
  floats odd = POLYNOMIAL(square, 1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6, 1) * rest;
  floats even = POLYNOMIAL(square, 1.0f / 40320, -1.0f / 720, 1.0f / 24, -0.5f, 1);
  floats value = choose((quadrant & 1) != 0, even, odd);
  return (floats)((unsigneds)value ^ ((unsigneds)(quadrant & 2) << 30));
}

// sin(x + quarters * pi / 2) for |x| up to LARGEST_ANGLE, to an absolute error under 2e-7.
INLINE floats sine_of_bounded(floats x, int quarters) {
  const floats shifted = multiply_add(x, splat(0.6366197724f), splat(ROUNDER));
  const floats whole = shifted - ROUNDER;
  floats rest = multiply_add(whole, splat(-0x1.92p0f), x);  // pi / 2 in three pieces.
  rest = multiply_add(whole, splat(-0x1.fb4p-12f), rest);
  rest = multiply_add(whole, splat(-0x1.4442d2p-24f), rest);
  return sine_in_quadrant(rest, (ints)((unsigneds)shifted + (uint32_t)quarters));
}

// `factor` times the sigmoid of x.
INLINE floats times_sigmoid(floats factor, floats x) {
  return factor / (1 + exp_bounded(at_most(-x, splat(89))));
}

INLINE floats sigmoid(floats x) { return times_sigmoid(splat(1), x); }

// `value` where |x| is under `limit`, and exactly 1 or -1 beyond.
INLINE floats saturated(floats value, floats x, float limit) {
  floats unit = (floats)(((ints)x & INT32_MIN) | (ints)splat(1));
  return choose(absolute(x) >= limit, unit, value);
}

INLINE floats hyperbolic_tangent(floats x) {
  floats square = x * x;
  floats above =
      POLYNOMIAL(square, 1.335468092e-8f, 2.060909719e-5f, 3.495589131e-3f, 1.338102669e-1f, 1);
  floats below =
      POLYNOMIAL(square, 7.776566804e-7f, 3.285636485e-4f, 2.587698586e-2f, 4.671434164e-1f, 1);
  return saturated(x * above / below, x, 7.9f);  // Further out, rounding could carry it past 1.
}

INLINE floats error_function(floats x) {
  floats square = x * x;
  floats above = POLYNOMIAL(square, 2.050085641e-6f, 2.848835429e-4f, 3.765643574e-3f,
                            5.274880677e-2f, 1.904070526e-1f, 1.128379107f);
  floats below = POLYNOMIAL(square, 3.809174086e-5f, 1.162542379e-3f, 1.496926975e-2f,
                            1.141093597e-1f, 5.020766258e-1f, 1);
  return saturated(x * above / below, x, 3.6f);
}
