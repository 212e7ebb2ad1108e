// The vector layer's products of 4-bit levels with signed bytes, four to a lane.
//
//   add_nibbles(sums, levels, b)    Eight calls fit, even where the sums are words.
//   shifted_total(sums, shift)      Each lane's sum times 2^shift, where shift is under 15.
#pragma once

#include "integers.h"

#if defined(MULTIPLIES_BYTES)

typedef wrapping nibble_sums;

INLINE nibble_sums add_nibbles(nibble_sums sums, bytes levels, bytes b) {
  return accumulate_fours(sums, levels, b);
}
INLINE wrapping shifted_total(nibble_sums sums, int shift) { return sums << shift; }

#else

typedef words nibble_sums;

INLINE nibble_sums add_nibbles(nibble_sums sums, bytes levels, bytes b) {
#if defined(ISA_AVX512)
  sums += (words)_mm512_maddubs_epi16((__m512i)levels, (__m512i)b);
#elif defined(ISA_AVX2)
  sums += (words)_mm256_maddubs_epi16((__m256i)levels, (__m256i)b);
#else
  const words even = (words)((wrapping_words)b << 8) >> 8;
  sums += ((words)levels & 15) * even + ((words)levels >> 8) * ((words)b >> 8);
#endif
  IN_REGISTER(sums);  // Or GCC puts off the additions, and spills the products.
  return sums;
}
INLINE wrapping shifted_total(nibble_sums sums, int shift) {
  return dot_pairs(sums, (words){0} + (int16_t)(1 << shift));
}

#endif
