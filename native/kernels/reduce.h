// Folding a run of floats, shared by the reductions and the normalisations.
#pragma once

#include "kernel.h"

#include "args/rows.h"

// Independent partial results: they hide latency, and keep long sums accurate.
#define PARTIALS 4
// Sums restart after this many terms, so that rounding grows with it and not with the length.
#define SUM_BLOCK 256

INLINE float neutral(enum reduction reduction) {
  if (reduction == REDUCTION_MAXIMUM) return -INFINITY;
  if (reduction == REDUCTION_MINIMUM) return INFINITY;
  return reduction == REDUCTION_PRODUCT;
}

INLINE floats merge(enum reduction reduction, floats a, floats b) {
  if (reduction == REDUCTION_MAXIMUM) return maximum(a, b);
  if (reduction == REDUCTION_MINIMUM) return minimum(a, b);
  return reduction == REDUCTION_PRODUCT ? a * b : a + b;
}

INLINE floats absorb(enum reduction reduction, floats partial, floats x) {
  if (reduction == REDUCTION_SUM_OF_SQUARES) return multiply_add(x, x, partial);
  return merge(reduction, partial, reduction == REDUCTION_SUM_OF_MAGNITUDES ? absolute(x) : x);
}

// Folds x[i] - centre.
INLINE float fold_run(enum reduction reduction, const float *x, int64_t length, float centre) {
  const floats nothing = splat(neutral(reduction));
  floats total = nothing;
  int64_t at = 0;
  while (at + PARTIALS * LANES <= length) {
    floats partials[PARTIALS] = {nothing, nothing, nothing, nothing};
    for (int terms = 0; terms < SUM_BLOCK && at + PARTIALS * LANES <= length; terms++) {
      UNROLLED for (int i = 0; i < PARTIALS; i++, at += LANES) {
        partials[i] = absorb(reduction, partials[i], load(x + at) - centre);
      }
    }
    floats low = merge(reduction, partials[0], partials[1]);
    floats high = merge(reduction, partials[2], partials[3]);
    total = merge(reduction, total, merge(reduction, low, high));
  }
  for (; at < length; at += LANES) {
    int64_t count = min(LANES, length - at);
    floats values = load_first(x + at, count) - centre;
    total = absorb(reduction, total, choose(first_lanes(count), values, nothing));
  }
  EACH_HALVING(distance, total = merge(reduction, total, swap_lanes(total, distance)));
  return total[0];
}
