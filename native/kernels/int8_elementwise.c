// Element-wise kernels that take or give bytes.
#include "int8_rescale.h"
#include "int8_table.h"
#include "walk.h"

// An input's next BYTE_LANES elements. They are copied to `room` if they repeat or run short.
struct source {
  const char *at;
  int64_t step;
  char room[BYTE_LANES * sizeof(float)];
};

INLINE void open_source(struct source *source, const char *at, int64_t stride, int item) {
  source->at = stride ? at : source->room;
  source->step = stride * BYTE_LANES;
  for (int i = 0; !stride && i < BYTE_LANES; i++) memcpy(source->room + i * item, at, item);
}

INLINE const void *next_piece(struct source *source, int64_t count, int item) {
  const char *piece = source->at;
  source->at += source->step;
  if (count == BYTE_LANES || !source->step) return piece;
  memset(source->room, 0, BYTE_LANES * item);
  return memcpy(source->room, piece, count * item);
}

// Runs `piece(..., count)`, which gives bytes, along a run of the output.
#define FILL_RUN(cursor, piece, ...)                                    \
  do {                                                                  \
    int8_t *out = (int8_t *)(cursor).at[0];                             \
    int64_t left = (cursor).length;                                     \
    for (; left >= BYTE_LANES; left -= BYTE_LANES, out += BYTE_LANES) { \
      store_bytes(out, piece(__VA_ARGS__, BYTE_LANES));                 \
    }                                                                   \
    if (left) {                                                         \
      bytes last = piece(__VA_ARGS__, left);                            \
      copy_few(out, &last, left);                                       \
    }                                                                   \
  } while (0)

struct arithmetic {
  const struct int8_arithmetic_args *args;
  floats zero_points[2], factors[2];
  struct estimator product;
  struct byte_grid target;
  bool can_estimate;
};

INLINE ints rescale_by(const struct int8_arithmetic_args *args, int which, ints x) {
  return rescale(x, (ints){0} + (int32_t)args->multipliers[which],
                 (ints){0} + (int32_t)args->exponents[which]);
}

NOINLINE bytes work_out(const struct arithmetic *k, const int8_t *left, const int8_t *right) {
  const struct int8_arithmetic_args *args = k->args;
  ints steps[4];
  for (int i = 0; i < 4; i++) {
    const ints a = load_int8(left + i * LANES) - (int32_t)args->zero_points[0];
    const ints b = load_int8(right + i * LANES) - (int32_t)args->zero_points[1];
    ints result = a * b;
    if (args->operation != INT8_MULTIPLY) {
      const int32_t unit = 1 << args->headroom;
      const ints first = rescale_by(args, 0, a * unit), second = rescale_by(args, 1, b * unit);
      result = args->operation == INT8_ADD ? first + second : first - second;
    }
    steps[i] = rescale_by(args, 2, result);
  }
  return from_steps(steps, &k->target);
}

INLINE bytes combine(const struct arithmetic *k, struct source *inputs, bool multiplies,
                     int64_t count) {
  const int8_t *left = next_piece(inputs, count, 1), *right = next_piece(inputs + 1, count, 1);
  floats estimates[4];
  UNROLLED for (int i = 0; i < 4; i++) {
    const floats a = to_floats(load_int8(left + i * LANES)) - k->zero_points[0];
    const floats b = to_floats(load_int8(right + i * LANES)) - k->zero_points[1];
    estimates[i] = multiplies ? estimate(a * b, &k->product)
                              : multiply_add(a, k->factors[0],
                                             multiply_add(b, k->factors[1], k->target.origin));
  }
  bytes result;
  const bool is_sure = from_estimates(&result, estimates, &k->target) && k->can_estimate;
  return is_sure ? result : work_out(k, left, right);
}

INLINE double factor_of(const struct int8_arithmetic_args *args, int which) {
  return ldexp(args->multipliers[which], args->exponents[which] - 31);
}

static struct arithmetic prepare_arithmetic(const struct int8_arithmetic_args *args) {
  struct arithmetic k = {.args = args};
  // The terms of a sum may cancel, so the doubt grows with them and not with the result.
  const double unit = factor_of(args, 2) * ONE_STEP;
  double doubt = LAYER_DOUBT;
  for (int i = 0; i < 2; i++) {
    const double factor = ldexp(factor_of(args, i) * unit, args->headroom);
    k.zero_points[i] = splat(args->zero_points[i]);
    k.factors[i] = splat(i && args->operation == INT8_SUBTRACT ? -factor : factor);
    if (args->operation != INT8_MULTIPLY) doubt += 3 * 255 * factor * 0x1p-24 + 2 * unit;
  }
  k.target = byte_grid(&args->target, fmin(ceil(doubt), MOST_DOUBT));
  k.can_estimate = doubt <= MOST_DOUBT;
  const ints multiplier = (ints){0} + (int32_t)args->multipliers[2];
  k.product = estimator(multiplier, (ints){0} + (int32_t)args->exponents[2], &k.target);
  return k;
}

KERNEL(int8_arithmetic) {
  const struct arithmetic constants = prepare_arithmetic(args);
  EACH_RUN(cursor, args, task) {
    struct source inputs[2];
    UNROLLED for (int i = 0; i < 2; i++) {
      open_source(inputs + i, cursor.at[i + 1], args->walk.strides[i + 1][0], 1);
    }
    if (args->operation == INT8_MULTIPLY) {
      FILL_RUN(cursor, combine, &constants, inputs, true);
    } else {
      FILL_RUN(cursor, combine, &constants, inputs, false);
    }
  }
  return 0;
}

// `offset` is what the result's type adds to int8.
INLINE bytes quantize_piece(struct source *inputs, int offset, int64_t count) {
  const float *x = next_piece(inputs, count, 4), *scale = next_piece(inputs + 1, count, 4);
  const int32_t *zero_point = next_piece(inputs + 2, count, 4);
  const floats low = splat(INT8_MIN + offset), high = splat(INT8_MAX + offset);
  ints whole[4];
  UNROLLED for (int i = 0; i < 4; i++) {
    const int at = i * LANES;
    floats steps = load(x + at) / load(scale + at) + to_floats(load_ints(zero_point + at));
    steps = at_most(choose(steps > low, steps, low), high);
    // A full half would carry the largest value below one half up to 1.
    floats nudge = (floats)(((ints)steps & INT32_MIN) | (ints)splat(0x1.fffffep-2f));
    whole[i] = __builtin_convertvector(steps + nudge, ints) - offset;
  }
  return narrow(whole[0], whole[1], whole[2], whole[3]) ^ splat_byte(-offset);
}

KERNEL(quantize) {
  const int offset = args->is_unsigned ? 128 : 0;
  EACH_RUN(cursor, args, task) {
    struct source inputs[3];
    UNROLLED for (int i = 0; i < 3; i++) {
      open_source(inputs + i, cursor.at[i + 1], args->walk.strides[i + 1][0], 4);
    }
    FILL_RUN(cursor, quantize_piece, inputs, offset);
  }
  return 0;
}

INLINE void dequantize_run(float *out, const char *q, int64_t step, int64_t length, floats scale,
                           floats zero_point, bool is_unsigned) {
  int64_t at = 0;
  for (; step && at + LANES <= length; at += LANES) {
    ints whole = is_unsigned ? load_uint8(q + at) : load_int8(q + at);
    store(out + at, (to_floats(whole) - zero_point) * scale);
  }
  for (; at < length; at++) {
    const int whole = is_unsigned ? (uint8_t)q[at * step] : (int8_t)q[at * step];
    out[at] = (whole - zero_point[0]) * scale[0];
  }
}

KERNEL(dequantize) {
  const floats scale = splat(args->scale), zero_point = splat(args->zero_point);
  const bool is_unsigned = args->is_unsigned;
  EACH_RUN(cursor, args, task) {
    dequantize_run((float *)cursor.at[0], cursor.at[1], args->walk.strides[1][0], cursor.length,
                   scale, zero_point, is_unsigned);
  }
  return 0;
}

KERNEL(look_up) {
  const int64_t step = args->walk.strides[1][0];
  const int8_t *entries = (const int8_t *)args->operands[2];
  struct table table;
  open_table(&table, entries);
  EACH_RUN(cursor, args, task) {
    int8_t *out = (int8_t *)cursor.at[0];
    const uint8_t *x = (const uint8_t *)cursor.at[1];
    int64_t left = cursor.length;
    for (; step && left >= BYTE_LANES; left -= BYTE_LANES, x += BYTE_LANES, out += BYTE_LANES) {
      store_bytes(out, look_up_bytes(&table, load_bytes(x)));
    }
    _Pragma("GCC unroll 4") for (; left; left--, x += step) *out++ = entries[*x];
  }
  return 0;
}

KERNEL(fit_grids) {
  (void)task;
  for (int64_t i = 0; i < args->count; i++) {
    double low = args->low[i], high = args->high[i];
    if (args->spans_zero) low = low > 0 ? 0 : low, high = high < 0 ? 0 : high;
    double extent = args->symmetric ? fmax(-low, high) : high - low;
    double scale =
        (extent == 0 ? args->extent_of_a_constant : extent) / (args->symmetric ? 127 : 255);
    double origin = args->symmetric ? 0 : INT8_MIN - low / scale;
    args->scale[i] = scale;
    args->zero_point[i] = round(fmin(fmax(origin, INT32_MIN), INT32_MAX));
  }
  return 0;
}
