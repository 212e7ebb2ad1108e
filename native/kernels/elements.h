// Reads and writes runs of any element type, by way of a short buffer of int64 or float.
#pragma once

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

static inline void read_floats(enum element from, const char *input, bool repeats, float *buffer,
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

static inline void read_integers(enum element from, bool as_truth, const char *input, bool repeats,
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

static inline void write_integers(enum element to, const int64_t *buffer, char *out,
                                  int64_t count) {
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
