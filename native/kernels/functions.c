// Functions of one float, over runs of memory.
#include <float.h>

#include "kernel.h"

INLINE floats each_lane(float (*function)(float), floats x) {
  for (int i = 0; i < LANES; i++) x[i] = function(x[i]);
  return x;
}

// These leave rare arguments to the C library, lane by lane, so that no result depends on another.
INLINE floats logarithm(floats x) {
  floats result = logarithm_of_normal(x);
  ints is_rare = ~((x >= FLT_MIN) & (x < INFINITY));
  return any_lane(is_rare) ? choose(is_rare, each_lane(logf, x), result) : result;
}

// An oscillator's phase grows without bound. Doubles reduce it exactly enough up to this.
#define LARGEST_PHASE 1e8f

// `near` has the results for the lanes within LARGEST_ANGLE.
NOINLINE floats sine_of_far(floats x, int quarters, floats near) {
  typedef double doubles __attribute__((vector_size(2 * sizeof(floats))));
  const doubles angle = __builtin_convertvector(x, doubles);
  const doubles whole = (angle * M_2_PI + 0x1.8p52) - 0x1.8p52;
  const doubles rest = (angle - whole * 0x1.921fb5p0) - whole * 0x1.110b4611a6263p-26;
  const ints quadrant =
      (ints)((unsigneds) __builtin_convertvector(whole, ints) + (uint32_t)quarters);
  floats far = sine_in_quadrant(__builtin_convertvector(rest, floats), quadrant);
  const ints is_rare = ~(absolute(x) <= LARGEST_PHASE);
  if (any_lane(is_rare)) far = choose(is_rare, each_lane(quarters ? cosf : sinf, x), far);
  return choose(absolute(x) <= LARGEST_ANGLE, near, far);
}

INLINE floats sine(floats x, int quarters) {
  const floats near = sine_of_bounded(x, quarters);
  const bool has_far = any_lane(~(absolute(x) <= LARGEST_ANGLE));
  return __builtin_expect(has_far, false) ? sine_of_far(x, quarters, near) : near;
}

INLINE floats hard_sigmoid(floats x) {
  return clamp(multiply_add(x, splat(1.0f / 6), splat(0.5f)), splat(0), splat(1));
}

INLINE floats gelu(floats x) {
  floats half = 0.5f * x;
  return multiply_add(half, error_function(x * 0.7071067812f), half);
}

INLINE floats gelu_tanh(floats x) {
  floats half = 0.5f * x;
  floats inner = x * multiply_add(x * x, splat(0.044715f * 0.7978845608f), splat(0.7978845608f));
  return multiply_add(half, hyperbolic_tangent(inner), half);
}

// e^x - 1 for x up to 0, by way of tanh, which keeps its precision near 0.
INLINE floats exp_minus_one(floats x) {
  floats t = hyperbolic_tangent(0.5f * x);
  return 2 * t / (1 - t);
}

INLINE floats softplus(floats x) {
  // log(1 + e) is 2 atanh(e / (2 + e)), whose series is short for e up to 1.
  floats e = exp_bounded(-absolute(x)), s = e / (2 + e);
  floats series = POLYNOMIAL(s * s, 2.0f / 13, 2.0f / 11, 2.0f / 9, 2.0f / 7, 0.4f, 2.0f / 3, 2);
  return multiply_add(s, series, at_least(x, splat(0)));
}

INLINE floats rounded(floats x) {
  return choose(absolute(x) < 0x1p23f, to_floats(nearest(x)), x);  // Larger floats are whole.
}

INLINE floats floored(floats x) {
  floats whole = rounded(x);
  return choose(whole > x, whole - 1, whole);
}

#define MAP(kind, expression)                                                              \
  case FUNCTION_##kind:                                                                    \
    for (; count >= ABREAST * LANES; count -= ABREAST * LANES) {                           \
      floats results[ABREAST];                                                             \
      UNROLLED for (int i = 0; i < ABREAST; i++, input += LANES) {                         \
        floats x = load(input);                                                            \
        results[i] = (expression);                                                         \
      }                                                                                    \
      UNROLLED for (int i = 0; i < ABREAST; i++, out += LANES) { store(out, results[i]); } \
    }                                                                                      \
    for (int64_t at = 0; at < count; at += LANES) {                                        \
      floats x = load_first(input + at, count - at);                                       \
      store_first(out + at, (expression), count - at);                                     \
    }                                                                                      \
    break

INTERLEAVED void ISA(apply)(const struct function *function, const float *input, float *out,
                            int64_t count) {
  const floats low = splat(function->low), high = splat(function->high);
  const floats alpha = splat(function->alpha);
  switch ((enum function_kind)function->kind) {
    MAP(IDENTITY, x);
    MAP(CLAMP, clamp(x, low, high));
    MAP(LEAKY_RELU, choose(x < 0, x * alpha, x));
    MAP(ELU, choose(x < 0, alpha * exp_minus_one(x), x));
    MAP(SIGMOID, sigmoid(x));
    MAP(TANH, hyperbolic_tangent(x));
    MAP(HSIGMOID, hard_sigmoid(x));
    MAP(HSWISH, hard_sigmoid(x) * x);
    MAP(SWISH, times_sigmoid(x, x));
    MAP(SOFTPLUS, softplus(x));
    MAP(GELU, gelu(x));
    MAP(GELU_TANH, gelu_tanh(x));
    MAP(ERF, error_function(x));
    MAP(EXP, exponential(x));
    MAP(LOG, logarithm(x));
    MAP(LOG1P, each_lane(log1pf, x));
    MAP(SIN, sine(x, 0));
    MAP(COS, sine(x, 1));
    MAP(ABS, absolute(x));
    MAP(NEG, -x);
    MAP(SQUARE, (x * x));
    MAP(CUBE, (x * x * x));
    MAP(SQRT, square_root(x));
    MAP(RSQRT, 1 / square_root(x));
    MAP(RECIPROCAL, 1 / x);
    MAP(FLOOR, floored(x));
    MAP(CEIL, -floored(-x));
    MAP(ROUND, rounded(x));
  }
}
