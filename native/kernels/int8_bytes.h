// How the int8 product multiplies on a set that sums four products of bytes into each lane.
//
// On x86 one side must be unsigned, so BYTE_OFFSET is added to the inputs. The columns' terms take
// that out again, along with the inputs' zero point.
#pragma once

#include "integers.h"

#if defined(ISA_AVX2)
#define TILE_ROWS 6  // It has only sixteen registers.
#else
#define TILE_ROWS 8
#endif
#define FACTOR_LANES BYTE_LANES

typedef uint8_t factor;
typedef bytes factors;

INLINE factors load_factors(const int8_t *x, int16_t zero_point) {
  (void)zero_point;
  return (bytes)load_ints(x) ^ (int8_t)BYTE_OFFSET;
}
INLINE factor to_factor(int8_t x, int16_t zero_point) {
  (void)zero_point;
  return x + BYTE_OFFSET;
}

INLINE bool has_row_terms(int16_t weight_zero_point) { return weight_zero_point != 0; }

// The row times the weights' zero point.
INLINE wrapping row_terms(factors a, int16_t weight_zero_point) {
  return accumulate_fours((wrapping){0}, a, splat_byte(weight_zero_point));
}

INLINE void add_step(wrapping (*sums)[2], const factor *a, int64_t stride, const int8_t *w,
                     int rows, int vectors) {
  bytes weights[2];
  UNROLLED for (int v = 0; v < vectors; v++) weights[v] = (bytes)load_ints(w + v * BYTE_LANES);
  UNROLLED for (int r = 0; r < rows; r++) {
    const bytes x = (bytes)splat_int(a + r * stride);
    UNROLLED for (int v = 0; v < vectors; v++) {
      sums[r][v] = accumulate_fours(sums[r][v], x, weights[v]);
    }
  }
}
