// Arithmetic, comparisons and selection, with broadcasting.
#include "walk.h"

// One operand's run: adjacent values, or one value repeated.
struct run {
  const char *at;
  bool repeats;
};

INLINE floats read_floats(struct run run, int64_t at, int64_t count) {
  const float *values = (const float *)run.at;
  return run.repeats ? splat(*values) : load_first(values + at, count);
}

INLINE ints read_mask(struct run run, int64_t at, int64_t count) {
  if (run.repeats) return (ints){0} - (*run.at != 0);
  if (count == LANES) return load_uint8(run.at + at) != 0;
  ints mask = {0};
  for (int64_t i = 0; i < count; i++) mask[i] = -(run.at[at + i] != 0);
  return mask;
}

INLINE void write_mask(char *out, ints mask, int64_t count) {
  if (count == LANES) store_mask(out, mask);
  for (int64_t i = 0; count < LANES && i < count; i++) out[i] = mask[i] & 1;
}

INLINE floats power(floats base, floats exponent) {
  for (int i = 0; i < LANES; i++) base[i] = powf(base[i], exponent[i]);
  return base;
}

INLINE floats truncated_remainder(floats x, floats divisor) {
  for (int i = 0; i < LANES; i++) x[i] = fmodf(x[i], divisor[i]);
  return x;
}

INLINE floats floored_remainder(floats x, floats divisor) {
  floats rest = truncated_remainder(x, divisor);
  return choose((rest != 0) & ((rest < 0) != (divisor < 0)), rest + divisor, rest);
}

// The compiler cannot see through this, and so cannot fuse it with a sum.
INLINE floats rounded_product(floats a, floats b) {
  int32_t nothing = 0;
  OPAQUE(nothing);
  return (floats)((ints)(a * b) | nothing);
}

INLINE floats where(ints mask, floats x) { return (floats)(mask & (ints)x); }

INLINE floats hard_swish_gradient(floats dy, floats x) {
  return where(~(x < -3), choose(x > 3, dy, dy * multiply_add(x, splat(1.0f / 3), splat(0.5f))));
}

INLINE floats gelu_slope(floats x) {
  floats below = multiply_add(error_function(x * 0.7071067812f), splat(0.5f), splat(0.5f));
  return multiply_add(x * 0.3989422804f, exp_bounded(-0.5f * x * x), below);
}

INLINE floats sign(floats x) { return choose(x > 0, splat(1), choose(x < 0, splat(-1), x)); }

#define A read_floats(a, at, count)
#define B read_floats(b, at, count)
#define C read_floats(c, at, count)
#define LOOP(operation, statement)             \
  case OPERATION_##operation:                  \
    EACH_VECTOR(at, count, length, statement); \
    break
#define TO_WORDS(operation, value) \
  LOOP(operation, store_first((float *)out + at, (floats)(value), count))
#define TO_FLOATS(operation, value) TO_WORDS(operation, clamp(value, low, high))
#define TO_BOOLS(operation, mask)                                          \
  case OPERATION_##operation: {                                            \
    int64_t at = 0, count = LANES;                                         \
    while (at + 4 * LANES <= length) {                                     \
      ints masks[4];                                                       \
      UNROLLED for (int i = 0; i < 4; i++, at += LANES) masks[i] = (mask); \
      store_masks(out + at - 4 * LANES, masks);                            \
    }                                                                      \
    for (; at < length; at += LANES) {                                     \
      count = min(LANES, length - at);                                     \
      write_mask(out + at, mask, count);                                   \
    }                                                                      \
    break;                                                                 \
  }

static void combine(enum operation operation, const struct function *activation, char *out,
                    struct run a, struct run b, struct run c, int64_t length) {
  const floats low = splat(activation->low), high = splat(activation->high);
  switch (operation) {
    TO_FLOATS(APPLY, A);
    TO_FLOATS(ADD, A + B);
    TO_FLOATS(SUBTRACT, A - B);
    TO_FLOATS(MULTIPLY, A * B);
    TO_FLOATS(DIVIDE, A / B);
    TO_FLOATS(MAXIMUM, maximum(A, B));
    TO_FLOATS(MINIMUM, minimum(A, B));
    TO_FLOATS(SQUARED_DIFFERENCE, (A - B) * (A - B));
    TO_FLOATS(PRELU, choose(A < 0, A * B, A));
    TO_FLOATS(POWER, power(A, B));
    TO_FLOATS(REMAINDER, truncated_remainder(A, B));
    TO_FLOATS(MODULO, floored_remainder(A, B));
    TO_FLOATS(MULTIPLY_ADD, multiply_add(A, B, C));
    TO_FLOATS(MULTIPLY_THEN_ADD, rounded_product(A, B) + C);
    TO_FLOATS(RELU_GRADIENT, where((B > 0) & (B <= C), A));
    TO_FLOATS(LEAKY_RELU_GRADIENT, choose(B > 0, A, (A * C)));
    TO_FLOATS(ELU_GRADIENT, choose(B > 0, A, (B + C) * A));
    TO_FLOATS(SIGMOID_GRADIENT, (1 - B) * B * A);
    TO_FLOATS(TANH_GRADIENT, (1 - B * B) * A);
    TO_FLOATS(HSIGMOID_GRADIENT, where(absolute(B) <= 3, A / 6));
    TO_FLOATS(HSWISH_GRADIENT, hard_swish_gradient(A, B));
    TO_FLOATS(GELU_GRADIENT, gelu_slope(B) * A);
    TO_FLOATS(ABS_GRADIENT, sign(B) * A);
    TO_BOOLS(EQUAL, A == B);
    TO_BOOLS(NOT_EQUAL, A != B);
    TO_BOOLS(LESS, A < B);
    TO_BOOLS(LESS_EQUAL, A <= B);
    TO_BOOLS(IS_INFINITE, absolute(A) == INFINITY);
    TO_BOOLS(IS_FINITE, absolute(A) < INFINITY);
    TO_WORDS(SELECT, choose(read_mask(a, at, count), B, C));
    TO_WORDS(INT_ADD, (unsigneds)A + (unsigneds)B);
    TO_WORDS(INT_SUBTRACT, (unsigneds)A - (unsigneds)B);
    TO_WORDS(INT_MULTIPLY, (unsigneds)A * (unsigneds)B);
    TO_BOOLS(INT_EQUAL, (ints)A == (ints)B);
    TO_BOOLS(INT_NOT_EQUAL, (ints)A != (ints)B);
    TO_BOOLS(INT_LESS, (ints)A < (ints)B);
    TO_BOOLS(INT_LESS_EQUAL, (ints)A <= (ints)B);
    TO_BOOLS(AND, read_mask(a, at, count) & read_mask(b, at, count));
    TO_BOOLS(OR, read_mask(a, at, count) | read_mask(b, at, count));
    TO_BOOLS(NOT, ~read_mask(a, at, count));
  }
}

INLINE void operate(enum operation operation, const struct function *activation, char *out,
                    const struct run runs[3], int64_t length) {
  if (operation == OPERATION_APPLY && !runs[0].repeats) {
    ISA(apply)(activation, (const float *)runs[0].at, (float *)out, length);
  } else {
    combine(operation, activation, out, runs[0], runs[1], runs[2], length);
    finish(activation, (float *)out, length);
  }
}

KERNEL(elementwise) {
  EACH_RUN(cursor, args, task) {
    struct run runs[WALK_OPERANDS];
    UNROLLED for (int i = 1; i < WALK_OPERANDS; i++) {
      runs[i] = (struct run){cursor.at[i], args->walk.strides[i][0] == 0};
    }
    operate(args->operation, &args->activation, cursor.at[0], runs + 1, cursor.length);
  }
  return 0;
}

_Static_assert(POINTWISE_FIRST_NUMBER >= WALK_OPERANDS + POINTWISE_MOST_STAGES, "they overlap");

KERNEL(pointwise) {
  struct run places[POINTWISE_FIRST_NUMBER];
  for (int64_t i = 0; i + 1 < args->count; i++) {
    places[WALK_OPERANDS + i] = (struct run){(char *)(args->blocks + i * POINTWISE_BLOCK), false};
  }
  EACH_RUN(cursor, args, task) {
    for (int64_t first = 0; first < cursor.length; first += POINTWISE_BLOCK) {
      UNROLLED for (int i = 0; i < WALK_OPERANDS; i++) {
        const int64_t step = args->walk.strides[i][0];
        places[i] = (struct run){cursor.at[i] + first * step, step == 0};
      }
      for (int64_t index = 0; index < args->count; index++) {
        const struct pointwise_stage *stage = args->stages + index;
        struct run runs[3];
        UNROLLED for (int i = 0; i < 3; i++) {
          const int64_t source = stage->sources[i], number = source - POINTWISE_FIRST_NUMBER;
          runs[i] =
              number < 0 ? places[source] : (struct run){(char *)(args->numbers + number), true};
        }
        char *out = (char *)places[index + 1 < args->count ? WALK_OPERANDS + index : 0].at;
        operate(stage->operation, &stage->activation, out, runs,
                min(POINTWISE_BLOCK, cursor.length - first));
      }
    }
  }
  return 0;
}
