// How the int8 product multiplies where bytes would saturate: its inputs are widened to words.
//
// Many cores multiply words no faster than floats. So this uses Winograd's inner product, which
// trades half of the multiplications for additions:
//
//   a0 w0 + a1 w1 = (a0 + w1) (a1 + w0) - a0 a1 - w0 w1
//
// The last two terms belong to a row alone and to a column alone. Here each symbol is a pair of
// words, so a step covers a depth of four.
#pragma once

#include "integers.h"

// Eight sums, four vectors of weights, two of inputs and two to work in fill x86's registers.
#define TILE_ROWS 4
#define FACTOR_LANES WORD_LANES

typedef int16_t factor;
typedef words factors;

INLINE factors load_factors(const int8_t *x, int16_t zero_point) { return widen(x) - zero_point; }
INLINE factor to_factor(int8_t x, int16_t zero_point) { return x - zero_point; }

INLINE bool has_row_terms(int16_t weight_zero_point) {
  (void)weight_zero_point;
  return true;
}

// a0 a1, and the row times the weights' zero point.
INLINE wrapping row_terms(factors a, int16_t weight_zero_point) {
  return dot_pairs(a, (words)((wrapping_words)((quads)a >> 32) + (uint16_t)weight_zero_point));
}

INLINE void add_step(wrapping (*sums)[2], const factor *a, int64_t stride, const int8_t *w,
                     int rows, int vectors) {
  words w0[2], w1[2];
  UNROLLED for (int v = 0; v < vectors; v++) {
    w0[v] = widen(w + v * WORD_LANES), w1[v] = widen(w + (2 + v) * WORD_LANES);
  }
  UNROLLED for (int r = 0; r < rows; r++) {
    words a0 = (words)splat_int(a + r * stride), a1 = (words)splat_int(a + r * stride + 2);
    if (vectors == 2) {
      accumulate_two(sums[r], a0, w1, a1, w0);
    } else {
      sums[r][0] += dot_pairs(a0 + w1[0], a1 + w0[0]);
    }
  }
}
