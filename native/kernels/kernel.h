// What every kernel includes.
//
// A kernel does one task of a step. It keeps no state, allocates nothing and trusts its
// arguments; only an index or an integer divisor that comes from tensor data is checked. It returns
// 0, or 1 for a bad one. Tasks of one step write disjoint memory, so their order changes nothing.
#pragma once

#include "vector_math.h"

#include "args/common.h"

#define CACHE_LINE 64
#define KERNEL(name) int ISA_OF_KERNEL(name##_kernel)(const struct name##_args *args, int64_t task)

INLINE int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
INLINE int64_t round_up(int64_t a, int64_t b) { return divide_up(a, b) * b; }

// The items from `begin` to `end` that a task takes.
struct share {
  int64_t begin, end;
};

INLINE struct share share_of(int64_t task, int64_t per_task, int64_t total) {
  return (struct share){task * per_task, min((task + 1) * per_task, total)};
}

// Runs the statement for each vector of `total` elements, with `at` its position and `count` its
// length. The statement is expanded twice, so that whole vectors pay nothing for the last one.
#define EACH_VECTOR(at, count, total, ...)       \
  do {                                           \
    int64_t at = 0;                              \
    for (; at + LANES <= (total); at += LANES) { \
      const int64_t count = LANES;               \
      __VA_ARGS__;                               \
    }                                            \
    if (at < (total)) {                          \
      const int64_t count = (total) - at;        \
      __VA_ARGS__;                               \
    }                                            \
  } while (0)

INLINE int64_t index_at(const void *indices, int64_t position, bool wide) {
  return wide ? ((const int64_t *)indices)[position] : ((const int32_t *)indices)[position];
}

INLINE void store_index(void *indices, int64_t position, bool wide, int64_t value) {
  if (wide) ((int64_t *)indices)[position] = value;
  if (!wide) ((int32_t *)indices)[position] = value;
}

INLINE void add_to(float *p, floats x, int64_t count) {
  store_first(p, load_first(p, count) + x, count);
}

// out[i] = function(x[i]); the two may be the same memory.
void ISA(apply)(const struct function *function, const float *x, float *out, int64_t count);

// Applies what a kernel's own clamp has not, to values that it has just written.
INLINE void finish(const struct function *activation, float *values, int64_t count) {
  if (activation->kind > FUNCTION_CLAMP) ISA(apply)(activation, values, values, count);
}
