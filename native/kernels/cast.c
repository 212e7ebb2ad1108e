// Conversions between element types. Those to integers go through a short buffer of int64.
#include "walk.h"

#define CHUNK 256

#define READ(element, type, value)                     \
  case ELEMENT_##element:                              \
    for (int64_t i = 0; i < count; i++) {              \
      type x = ((const type *)input)[repeats ? 0 : i]; \
      buffer[i] = (value);                             \
    }                                                  \
    break
#define WRITE(element, type, value)                                 \
  case ELEMENT_##element:                                           \
    for (int64_t i = 0; i < count; i++) ((type *)out)[i] = (value); \
    break

INLINE int64_t truncated(float x) { return fabsf(x) < 0x1p63f ? (int64_t)x : INT64_MIN; }

INLINE float widened(uint16_t half) { return load_half((uint16_t[LANES]){half})[0]; }

static void read_floats(enum element from, const char *input, bool repeats, float *buffer,
                        int64_t count) {
  switch (from) {
    READ(BOOL, uint8_t, x != 0);
    READ(INT8, int8_t, x);
    READ(UINT8, uint8_t, x);
    READ(INT32, int32_t, x);
    READ(INT64, int64_t, x);
    READ(FLOAT32, float, x);
    READ(FLOAT16, uint16_t, widened(x));
  }
}

static void read_integers(enum element from, bool as_truth, const char *input, bool repeats,
                          int64_t *buffer, int64_t count) {
  switch (from) {
    READ(BOOL, uint8_t, x != 0);
    READ(INT8, int8_t, x);
    READ(UINT8, uint8_t, x);
    READ(INT32, int32_t, x);
    READ(INT64, int64_t, x);
    READ(FLOAT32, float, as_truth ? x != 0 : truncated(x));
    READ(FLOAT16, uint16_t, as_truth ? widened(x) != 0 : truncated(widened(x)));
  }
}

static void write_integers(enum element to, const int64_t *buffer, char *out, int64_t count) {
  switch (to) {
    WRITE(BOOL, uint8_t, buffer[i] != 0);
    WRITE(INT8, int8_t, buffer[i]);
    WRITE(UINT8, uint8_t, buffer[i]);
    WRITE(INT32, int32_t, buffer[i]);
    WRITE(INT64, int64_t, buffer[i]);
    default:
      break;
  }
}

KERNEL(cast) {
  const int64_t out_step = args->walk.strides[0][0], step = args->walk.strides[1][0];
  EACH_RUN(cursor, args, task) {
    if (args->target == ELEMENT_FLOAT32) {
      read_floats(args->source, cursor.at[1], !step, (float *)cursor.at[0], cursor.length);
      continue;
    }
    for (int64_t done = 0; done < cursor.length; done += CHUNK) {
      int64_t buffer[CHUNK], count = min(CHUNK, cursor.length - done);
      bool as_truth = args->target == ELEMENT_BOOL;
      read_integers(args->source, as_truth, cursor.at[1] + done * step, !step, buffer, count);
      write_integers(args->target, buffer, cursor.at[0] + done * out_step, count);
    }
  }
  return 0;
}
