// The vector layer's narrow integers, for the int8 kernels.
#pragma once

#include "vector.h"

#define WORD_LANES (2 * LANES)
#define BYTE_LANES (4 * LANES)

typedef int8_t bytes __attribute__((vector_size(sizeof(ints))));
typedef int16_t words __attribute__((vector_size(sizeof(ints))));
typedef uint16_t wrapping_words __attribute__((vector_size(sizeof(ints))));
typedef uint32_t wrapping __attribute__((vector_size(sizeof(ints))));
typedef uint64_t quads __attribute__((vector_size(sizeof(ints))));

// Holds a vector in a register. GCC would load it again for each use.
// An emulator brings its own definition.
#if defined(ISA_NEON)
#define IN_REGISTER(x) __asm__("" : "+w"(x))
#elif !defined(IN_REGISTER)
#define IN_REGISTER(x) __asm__("" : "+v"(x))
#endif

// What each set provides:
//   narrow(a, b, c, d)         all their lanes in order, saturated
//   larger_bytes, smaller_bytes, smaller_words(a, b)
//   store_half, store_quarter(p, x, i)    that part of a vector of bytes; `i` is a constant
//   widen(p)                   WORD_LANES int8
//   dot_pairs(a, b)            a[2i] * b[2i] + a[2i + 1] * b[2i + 1] in lane i
//   dot_bytes(a, b)            the same for bytes, if it fits; `a` has had BYTE_OFFSET added
//   accumulate_pairs(sums, x)  adds x[2i] + x[2i + 1] to lane i
//   multiply_high(x, m)        x * m / 2^31 with ties upward, for a positive m

#if defined(ISA_AVX512)

INLINE words widen(const int8_t *p) {
  return (words)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)p));
}
INLINE wrapping dot_pairs(words a, words b) {
  return (wrapping)_mm512_madd_epi16((__m512i)a, (__m512i)b);
}
INLINE words dot_bytes(bytes a, bytes b) {
  return (words)_mm512_maddubs_epi16((__m512i)a, (__m512i)b);
}
INLINE quads rounded_products(quads x, quads m) {
  return (quads)_mm512_mul_epi32((__m512i)x, (__m512i)m) + (1 << 30);
}
INLINE ints multiply_high(ints x, ints m) {
  quads even = rounded_products((quads)x, (quads)m);
  quads odd = rounded_products((quads)x >> 32, (quads)m >> 32);
  return (ints)_mm512_mask_blend_epi32(0xaaaa, (__m512i)(even >> 31), (__m512i)(odd + odd));
}
INLINE bytes narrow(ints a, ints b, ints c, ints d) {
  __m512i quarters = _mm512_packs_epi16(_mm512_packs_epi32((__m512i)a, (__m512i)b),
                                        _mm512_packs_epi32((__m512i)c, (__m512i)d));
  const ints order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  return (bytes)_mm512_permutexvar_epi32((__m512i)order, quarters);
}
INLINE wrapping_words smaller_words(wrapping_words a, wrapping_words b) {
  return (wrapping_words)_mm512_min_epu16((__m512i)a, (__m512i)b);
}
INLINE bytes larger_bytes(bytes a, bytes b) {
  return (bytes)_mm512_max_epi8((__m512i)a, (__m512i)b);
}
INLINE bytes smaller_bytes(bytes a, bytes b) {
  return (bytes)_mm512_min_epi8((__m512i)a, (__m512i)b);
}
INLINE void store_half(void *p, bytes x, int i) {
  __m512i whole = (__m512i)x;
  _mm256_storeu_si256(p, i ? _mm512_extracti64x4_epi64(whole, 1) : _mm512_castsi512_si256(whole));
}
INLINE void store_quarter(void *p, bytes x, int i) {
  __m512i whole = (__m512i)x;
  _mm_storeu_si128(p, i == 0   ? _mm512_castsi512_si128(whole)
                      : i == 1 ? _mm512_extracti32x4_epi32(whole, 1)
                      : i == 2 ? _mm512_extracti32x4_epi32(whole, 2)
                               : _mm512_extracti32x4_epi32(whole, 3));
}

#elif defined(ISA_AVX2)

INLINE words widen(const int8_t *p) {
  return (words)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)p));
}
INLINE wrapping dot_pairs(words a, words b) {
  return (wrapping)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}
INLINE words dot_bytes(bytes a, bytes b) {
  return (words)_mm256_maddubs_epi16((__m256i)a, (__m256i)b);
}
INLINE quads rounded_products(quads x, quads m) {
  return (quads)_mm256_mul_epi32((__m256i)x, (__m256i)m) + (1 << 30);
}
INLINE ints multiply_high(ints x, ints m) {
  quads even = rounded_products((quads)x, (quads)m);
  quads odd = rounded_products((quads)x >> 32, (quads)m >> 32);
  return (ints)_mm256_blend_epi32((__m256i)(even >> 31), (__m256i)(odd + odd), 0xaa);
}
INLINE bytes narrow(ints a, ints b, ints c, ints d) {
  __m256i halves = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)a, (__m256i)b),
                                      _mm256_packs_epi32((__m256i)c, (__m256i)d));
  return (bytes)_mm256_permutevar8x32_epi32(halves, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}
INLINE wrapping_words smaller_words(wrapping_words a, wrapping_words b) {
  return (wrapping_words)_mm256_min_epu16((__m256i)a, (__m256i)b);
}
INLINE bytes larger_bytes(bytes a, bytes b) {
  return (bytes)_mm256_max_epi8((__m256i)a, (__m256i)b);
}
INLINE bytes smaller_bytes(bytes a, bytes b) {
  return (bytes)_mm256_min_epi8((__m256i)a, (__m256i)b);
}
INLINE __m128i half_of(bytes x, int i) {
  return i ? _mm256_extracti128_si256((__m256i)x, 1) : _mm256_castsi256_si128((__m256i)x);
}
INLINE void store_half(void *p, bytes x, int i) { _mm_storeu_si128(p, half_of(x, i)); }
INLINE void store_quarter(void *p, bytes x, int i) {
  double quarter = ((__m128d)half_of(x, i / 2))[i % 2];
  memcpy(p, &quarter, sizeof quarter);
}

#elif defined(ISA_SSE2)

INLINE words widen(const int8_t *p) {
  __m128i low = _mm_loadl_epi64((const void *)p);
  return (words)_mm_unpacklo_epi8(low, low) >> 8;
}
INLINE wrapping dot_pairs(words a, words b) {
  return (wrapping)_mm_madd_epi16((__m128i)a, (__m128i)b);
}
INLINE words dot_bytes(bytes a, bytes b) {
  wrapping_words left = (wrapping_words)a, right = (wrapping_words)b;
  wrapping_words even = (wrapping_words)((words)(right << 8) >> 8);
  return (words)((left & 0xff) * even + (left >> 8) * (wrapping_words)((words)right >> 8));
}
INLINE quads rounded_products(quads x, quads m) {
  return (quads)_mm_mul_epu32((__m128i)x, (__m128i)m) + (1 << 30);
}
INLINE ints multiply_high(ints x, ints m) {
  quads raised = (quads)(x ^ INT32_MIN);  // To be unsigned. That adds m to the result.
  quads even = rounded_products(raised, (quads)m);
  quads odd = rounded_products(raised >> 32, (quads)m >> 32);
  return (ints)((wrapping)(even >> 31 | odd >> 31 << 32) - (wrapping)m);
}
INLINE bytes narrow(ints a, ints b, ints c, ints d) {
  return (bytes)_mm_packs_epi16(_mm_packs_epi32((__m128i)a, (__m128i)b),
                                _mm_packs_epi32((__m128i)c, (__m128i)d));
}
INLINE wrapping_words smaller_words(wrapping_words a, wrapping_words b) {
  return a - (wrapping_words)_mm_subs_epu16((__m128i)a, (__m128i)b);
}
INLINE bytes larger_bytes(bytes a, bytes b) { return a ^ ((a ^ b) & (bytes)(a < b)); }
INLINE bytes smaller_bytes(bytes a, bytes b) { return a ^ ((a ^ b) & (bytes)(a > b)); }

#elif defined(ISA_NEON)

INLINE words widen(const int8_t *p) { return vmovl_s8(vld1_s8(p)); }
INLINE wrapping dot_pairs(words a, words b) {
  return (wrapping)vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}
INLINE words dot_bytes(bytes a, bytes b) {
  return vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b));
}
INLINE wrapping accumulate_pairs(wrapping sums, words x) {
  return (wrapping)vpadalq_s16((ints)sums, x);
}
INLINE ints multiply_high(ints x, ints m) { return vqrdmulhq_s32(x, m); }
INLINE bytes narrow(ints a, ints b, ints c, ints d) {
  int16x8_t low = vqmovn_high_s32(vqmovn_s32(a), b), high = vqmovn_high_s32(vqmovn_s32(c), d);
  return vqmovn_high_s16(vqmovn_s16(low), high);
}
INLINE wrapping_words smaller_words(wrapping_words a, wrapping_words b) { return vminq_u16(a, b); }
INLINE bytes larger_bytes(bytes a, bytes b) { return vmaxq_s8(a, b); }
INLINE bytes smaller_bytes(bytes a, bytes b) { return vminq_s8(a, b); }

#endif

#if !defined(ISA_NEON)
INLINE wrapping accumulate_pairs(wrapping sums, words x) {
  const words ones = (words){0} + 1;
#if defined(ISA_AVX2)
  // In one piece, or GCC puts off the additions and spills.
  __asm__("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0" : "+x"(sums), "+x"(x) : "x"(ones));
  return sums;
#else
  return sums + dot_pairs(x, ones);
#endif
}
#endif

// sums[v] += dot_pairs(a + b[v], c + d[v]), for two vectors.
INLINE void accumulate_two(wrapping sums[2], words a, const words b[2], words c, const words d[2]) {
#if defined(ISA_AVX2)
  // In one piece, or GCC spills accumulators. This order also keeps the most pipes busy.
  words e, f;
  __asm__(
      "vpaddw %[b0], %[a], %[e]\n\tvpaddw %[d0], %[c], %[f]\n\t"
      "vpaddw %[b1], %[a], %[a]\n\tvpaddw %[d1], %[c], %[c]\n\t"
      "vpmaddwd %[f], %[e], %[e]\n\tvpmaddwd %[c], %[a], %[a]\n\t"
      "vpaddd %[e], %[s0], %[s0]\n\tvpaddd %[a], %[s1], %[s1]"
      :
      [s0] "+x"(sums[0]), [s1] "+x"(sums[1]), [a] "+&x"(a), [c] "+&x"(c), [e] "=&x"(e), [f] "=&x"(f)
      : [b0] "x"(b[0]), [b1] "x"(b[1]), [d0] "x"(d[0]), [d1] "x"(d[1]));
#else
  UNROLLED for (int v = 0; v < 2; v++) sums[v] += dot_pairs(a + b[v], c + d[v]);
#endif
}

#if LANES == 4
INLINE void store_half(void *p, bytes x, int i) {
  uint64_t half = ((quads)x)[i];
  memcpy(p, &half, sizeof half);
}
INLINE void store_quarter(void *p, bytes x, int i) {
  int32_t quarter = ((ints)x)[i];
  memcpy(p, &quarter, sizeof quarter);
}
#endif

// What products of bytes add to their left side: x86's take it unsigned.
#if defined(ISA_NEON)
#define BYTE_OFFSET 0
#else
#define BYTE_OFFSET 128
#endif

// Adds four products to each lane. Without MULTIPLIES_BYTES, each pair of them must fit 16 bits.
INLINE wrapping accumulate_fours(wrapping sums, bytes a, bytes b) {
#if !defined(MULTIPLIES_BYTES)
  sums = accumulate_pairs(sums, dot_bytes(a, b));
#elif defined(ISA_NEON)
  sums = (wrapping)vdotq_s32((ints)sums, a, b);
#elif defined(ISA_AVX2)
  ADD_IN_PLACE("%{vex%} ", vpdpbusd, sums, a, b);  // Unless told, the assembler writes AVX-512's.
#else
  ADD_IN_PLACE("", vpdpbusd, sums, a, b);
#endif
  return sums;
}

INLINE ints load_ints(const void *p) { return (ints)load(p); }
INLINE bytes load_bytes(const void *p) { return (bytes)load(p); }
INLINE void store_bytes(void *p, bytes x) { store(p, (floats)x); }
INLINE bytes splat_byte(int8_t x) { return (bytes){0} + x; }

// Four bytes in every lane.
INLINE ints splat_int(const void *p) {
  int32_t value;
  memcpy(&value, p, sizeof value);
  return (ints){0} + value;
}

// Copies fewer than BYTE_LANES bytes, without a call.
INLINE void copy_few(void *to, const void *from, int64_t count) {
#if defined(ISA_AVX512)
  const __mmask64 mask = _bzhi_u64(-1, count);
  _mm512_mask_storeu_epi8(to, mask, _mm512_maskz_loadu_epi8(mask, from));
#else
  UNROLLED for (int piece = BYTE_LANES / 2; piece; piece /= 2) {
    int64_t done = count & -2 * piece;
    if (count & piece) memcpy((char *)to + done, (const char *)from + done, piece);
  }
#endif
}
