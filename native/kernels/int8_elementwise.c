// Element-wise kernels that give bytes.
#include "integers.h"
#include "walk.h"

#include "args/int8.h"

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
      store((float *)out, (floats)piece(__VA_ARGS__, BYTE_LANES));      \
    }                                                                   \
    if (left) {                                                         \
      bytes last = piece(__VA_ARGS__, left);                            \
      copy_few(out, &last, left);                                       \
    }                                                                   \
  } while (0)

struct arithmetic {
  floats scales[2], zero_points[2], shift;
  struct byte_bounds bounds;
};

INLINE bytes combine(const struct arithmetic *k, struct source *inputs, bool multiplies,
                     int64_t count) {
  const int8_t *left = next_piece(inputs, count, 1), *right = next_piece(inputs + 1, count, 1);
  floats steps[4];
  UNROLLED for (int i = 0; i < 4; i++) {
    floats a = to_floats(load_int8(left + i * LANES)), b = to_floats(load_int8(right + i * LANES));
    if (multiplies) {
      steps[i] =
          multiply_add((a - k->zero_points[0]) * (b - k->zero_points[1]), k->scales[0], k->shift);
    } else {
      steps[i] = multiply_add(a, k->scales[0], multiply_add(b, k->scales[1], k->shift));
    }
  }
  return round_to_bytes(steps, &k->bounds);
}

KERNEL(int8_arithmetic) {
  const struct arithmetic constants = {
      .scales = {splat(args->scales[0]), splat(args->scales[1])},
      .zero_points = {splat(args->zero_points[0]), splat(args->zero_points[1])},
      .shift = splat(args->shift),
      .bounds = byte_bounds(args->low, args->high),
  };
  EACH_RUN(cursor, args, task) {
    struct source inputs[2];
    UNROLLED for (int i = 0; i < 2; i++) {
      open_source(inputs + i, cursor.at[i + 1], args->walk.strides[i + 1][0], 1);
    }
    if (args->multiplies) {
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

KERNEL(look_up) {
  const int64_t out_step = args->walk.strides[0][0], step = args->walk.strides[1][0];
  const char *table = args->operands[2];
  EACH_RUN(cursor, args, task) {
    char *out = cursor.at[0];
    const uint8_t *x = (const uint8_t *)cursor.at[1];
    _Pragma("GCC unroll 4") for (int64_t i = cursor.length; i; i--, out += out_step, x += step) {
      *out = table[*x];
    }
  }
  return 0;
}

KERNEL(fit_grids) {
  (void)task;
  for (int64_t i = 0; i < args->count; i++) {
    double low = args->low[i], high = args->high[i];
    double extent = args->symmetric ? fmax(-low, high) : high - low;
    double scale =
        (extent == 0 ? args->extent_of_a_constant : extent) / (args->symmetric ? 127 : 255);
    double origin = args->symmetric ? 0 : INT8_MIN - low / scale;
    args->scale[i] = scale;
    args->zero_point[i] = round(fmin(fmax(origin, INT32_MIN), INT32_MAX));
  }
  return 0;
}
