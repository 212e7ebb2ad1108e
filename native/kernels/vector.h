// The vector layer: the only file that names an instruction set. Kernels are written once over
// it and compiled per set. Arithmetic, comparisons and shifts use the compiler's vector operators.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define NOINLINE static __attribute__((noinline))
// Stops the compiler from deriving other variables from this one, and then spilling them.
#define OPAQUE(variable) __asm__("" : "+r"(variable))
// For loops with a constant trip count whose arrays must become registers.
#define UNROLLED _Pragma("GCC unroll 32")

#if defined(ISA_AVX512)
#include <immintrin.h>
#define ISA(name) name##_avx512
#define LANES 16
#elif defined(ISA_AVX2)
#include <immintrin.h>
#define ISA(name) name##_avx2
#define LANES 8
#elif defined(ISA_SSE2)
#include <emmintrin.h>
#define ISA(name) name##_sse2
#define LANES 4
#elif defined(ISA_NEON)
#include <arm_neon.h>
#define ISA(name) name##_neon
#define LANES 4
#endif

// The int8_*.c files are compiled once more for each set, with its dot products of bytes.
#if defined(MULTIPLIES_BYTES)
#define ISA_OF_KERNEL(name) ISA(name##_dot)
#else
#define ISA_OF_KERNEL(name) ISA(name)
#endif

// An x86 instruction that adds to `sum` in its own register. From an intrinsic, GCC picks forms
// that overwrite an operand, and then spills accumulators. An emulator brings its own definition.
#if !defined(ADD_IN_PLACE)
#define ADD_IN_PLACE(prefix, instruction, sum, a, b) \
  __asm__(prefix #instruction " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#endif

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t unsigneds __attribute__((vector_size(4 * LANES)));
typedef float unaligned_floats __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

// What each set provides:
//   splat(x)                   x in every lane
//   accumulate(sum, a, b)      sum + a * b, in sum's register
//   multiply_add(a, b, c)      a * b + c
//   at_least, at_most(x, b)    x bounded by b; a NaN in x stays
//   square_root(x)
//   nearest(x)                 to int32, ties to even
//   load_int8, load_uint8, load_half(p)    LANES elements, widened
//   store_mask(p, mask)        LANES bools
//   transpose(rows)            a square of LANES vectors, in place

#if defined(ISA_AVX512)

INLINE floats splat(float x) { return _mm512_set1_ps(x); }
INLINE floats accumulate(floats sum, floats a, floats b) {
  ADD_IN_PLACE("", vfmadd231ps, sum, a, b);
  return sum;
}
INLINE floats multiply_add(floats a, floats b, floats c) { return _mm512_fmadd_ps(a, b, c); }
INLINE floats at_least(floats x, floats bound) { return _mm512_max_ps(bound, x); }
INLINE floats at_most(floats x, floats bound) { return _mm512_min_ps(bound, x); }
INLINE floats square_root(floats x) { return _mm512_sqrt_ps(x); }
INLINE ints nearest(floats x) { return (ints)_mm512_cvtps_epi32(x); }
INLINE ints load_int8(const void *p) { return (ints)_mm512_cvtepi8_epi32(_mm_loadu_si128(p)); }
INLINE ints load_uint8(const void *p) { return (ints)_mm512_cvtepu8_epi32(_mm_loadu_si128(p)); }
INLINE floats load_half(const void *p) { return _mm512_cvtph_ps(_mm256_loadu_si256(p)); }
INLINE void store_mask(void *p, ints mask) {
  _mm_storeu_si128(p, _mm512_cvtepi32_epi8((__m512i)(mask & 1)));
}
// Each round swaps the off-diagonal blocks of one size.
INLINE void transpose(floats rows[LANES]) {
  const ints lane = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  UNROLLED for (int round = 0; round < 4; round++) {
    const int size = 1 << round;
    const ints upper = lane + (((lane & size) != 0) & (LANES - size)), lower = upper + size;
    UNROLLED for (int i = 0; i < LANES; i++) {
      if (i & size) continue;
      floats a = rows[i], b = rows[i + size];
      rows[i] = _mm512_permutex2var_ps(a, (__m512i)upper, b);
      rows[i + size] = _mm512_permutex2var_ps(a, (__m512i)lower, b);
    }
  }
}

#elif defined(ISA_AVX2)

INLINE floats splat(float x) { return _mm256_set1_ps(x); }
INLINE floats accumulate(floats sum, floats a, floats b) {
  ADD_IN_PLACE("", vfmadd231ps, sum, a, b);
  return sum;
}
INLINE floats multiply_add(floats a, floats b, floats c) { return _mm256_fmadd_ps(a, b, c); }
INLINE floats at_least(floats x, floats bound) { return _mm256_max_ps(bound, x); }
INLINE floats at_most(floats x, floats bound) { return _mm256_min_ps(bound, x); }
INLINE floats square_root(floats x) { return _mm256_sqrt_ps(x); }
INLINE ints nearest(floats x) { return (ints)_mm256_cvtps_epi32(x); }
INLINE ints load_int8(const void *p) { return (ints)_mm256_cvtepi8_epi32(_mm_loadl_epi64(p)); }
INLINE ints load_uint8(const void *p) { return (ints)_mm256_cvtepu8_epi32(_mm_loadl_epi64(p)); }
INLINE floats load_half(const void *p) { return _mm256_cvtph_ps(_mm_loadu_si128(p)); }
INLINE void store_mask(void *p, ints mask) {
  __m256i wide = (__m256i)mask;
  __m128i unsigneds =
      _mm_packs_epi32(_mm256_castsi256_si128(wide), _mm256_extracti128_si256(wide, 1));
  _mm_storel_epi64(p, _mm_abs_epi8(_mm_packs_epi16(unsigneds, unsigneds)));
}
INLINE void transpose(floats rows[LANES]) {
  floats pairs[8], quads[8];
  UNROLLED for (int i = 0; i < 8; i += 2) {
    pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
    pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
  }
  UNROLLED for (int i = 0; i < 4; i++) {
    int first = i / 2 * 4 + i % 2;
    quads[2 * i] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0x44);
    quads[2 * i + 1] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0xee);
  }
  UNROLLED for (int i = 0; i < 4; i++) {
    rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
    rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
  }
}

#elif defined(ISA_SSE2)

INLINE floats splat(float x) { return _mm_set1_ps(x); }
INLINE floats accumulate(floats sum, floats a, floats b) { return sum + a * b; }
INLINE floats multiply_add(floats a, floats b, floats c) { return a * b + c; }
INLINE floats at_least(floats x, floats bound) { return _mm_max_ps(bound, x); }
INLINE floats at_most(floats x, floats bound) { return _mm_min_ps(bound, x); }
INLINE floats square_root(floats x) { return _mm_sqrt_ps(x); }
INLINE ints nearest(floats x) { return (ints)_mm_cvtps_epi32(x); }
INLINE ints load_int8(const void *p) {
  __m128i bytes = _mm_loadu_si32(p);
  bytes = _mm_unpacklo_epi8(bytes, bytes);
  return (ints)_mm_unpacklo_epi16(bytes, bytes) >> 24;
}
INLINE ints load_uint8(const void *p) { return load_int8(p) & 0xff; }
INLINE floats load_half(const void *p) {
  ints half = (ints)_mm_unpacklo_epi16(_mm_loadl_epi64(p), _mm_setzero_si128());
  ints magnitude = half & 0x7fff;
  ints finite = (ints)((floats)(magnitude << 13) * 0x1p112f);  // Moves the exponent's bias.
  return (floats)(finite | ((magnitude >= 0x7c00) & 0x7f800000) | ((half > 0x7fff) & INT32_MIN));
}
INLINE void store_mask(void *p, ints mask) {
  __m128i unsigneds = _mm_packs_epi32((__m128i)(mask & 1), (__m128i)mask);
  _mm_storeu_si32(p, _mm_packs_epi16(unsigneds, unsigneds));
}
INLINE void transpose(floats rows[LANES]) { _MM_TRANSPOSE4_PS(rows[0], rows[1], rows[2], rows[3]); }

#elif defined(ISA_NEON)

INLINE floats splat(float x) { return vdupq_n_f32(x); }
INLINE floats accumulate(floats sum, floats a, floats b) { return vfmaq_f32(sum, a, b); }
INLINE floats multiply_add(floats a, floats b, floats c) { return vfmaq_f32(c, a, b); }
INLINE floats at_least(floats x, floats bound) { return vbslq_f32(vcltq_f32(x, bound), bound, x); }
INLINE floats at_most(floats x, floats bound) { return vbslq_f32(vcgtq_f32(x, bound), bound, x); }
INLINE floats square_root(floats x) { return vsqrtq_f32(x); }
INLINE ints nearest(floats x) { return vcvtnq_s32_f32(x); }
INLINE ints load_int8(const void *p) {
  int32_t word;
  memcpy(&word, p, sizeof word);
  return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(word)))));
}
INLINE ints load_uint8(const void *p) { return load_int8(p) & 0xff; }
INLINE floats load_half(const void *p) { return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p))); }
INLINE void store_mask(void *p, ints mask) {
  int16x4_t unsigneds = vmovn_s32(mask & 1);
  int8x8_t bytes = vmovn_s16(vcombine_s16(unsigneds, unsigneds));
  memcpy(p, &bytes, LANES);
}
INLINE void transpose(floats rows[LANES]) {
  float32x4x2_t even = vzipq_f32(rows[0], rows[2]), odd = vzipq_f32(rows[1], rows[3]);
  UNROLLED for (int i = 0; i < 2; i++) {
    rows[2 * i] = vzip1q_f32(even.val[i], odd.val[i]);
    rows[2 * i + 1] = vzip2q_f32(even.val[i], odd.val[i]);
  }
}

#endif

INLINE floats load(const float *p) { return *(const unaligned_floats *)p; }
INLINE void store(float *p, floats x) { *(unaligned_floats *)p = x; }
INLINE floats to_floats(ints x) { return __builtin_convertvector(x, floats); }
INLINE floats absolute(floats x) { return (floats)((ints)x & INT32_MAX); }

// `mask` is the result of a comparison.
INLINE floats choose(ints mask, floats if_set, floats if_clear) {
#if defined(ISA_AVX2)
  return _mm256_blendv_ps(if_clear, if_set, (floats)mask);
#else
  return (floats)((mask & (ints)if_set) | (~mask & (ints)if_clear));
#endif
}

// Whether a comparison holds in any lane.
INLINE bool any_lane(ints mask) {
#if defined(ISA_AVX512)
  return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask);
#elif defined(ISA_AVX2)
  return _mm256_movemask_ps((floats)mask);
#elif defined(ISA_SSE2)
  return _mm_movemask_ps((floats)mask);
#else
  return vmaxvq_u32((uint32x4_t)mask);
#endif
}

// Four times LANES bools.
INLINE void store_masks(char *p, const ints masks[4]) {
#if defined(ISA_AVX2)
  __m256i low = _mm256_packs_epi32((__m256i)masks[0], (__m256i)masks[1]);
  __m256i high = _mm256_packs_epi32((__m256i)masks[2], (__m256i)masks[3]);
  __m256i bytes = _mm256_abs_epi8(_mm256_packs_epi16(low, high));
  __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);  // Packing works within each half.
  _mm256_storeu_si256((void *)p, _mm256_permutevar8x32_epi32(bytes, order));
#else
  UNROLLED for (int i = 0; i < 4; i++) store_mask(p + i * LANES, masks[i]);
#endif
}

// The mask of the lanes below `count`, which is between 0 and LANES.
INLINE ints first_lanes(int64_t count) {
  static const int32_t edge[2 * LANES] = {[0 ... LANES - 1] = -1};
  ints mask;
  memcpy(&mask, edge + LANES - count, sizeof mask);
  return mask;
}

// The `_first` functions touch only `count` elements, from 1 to LANES: a tensor may end at the
// end of a page. Lanes that are not loaded are zero.
INLINE floats load_first(const float *p, int64_t count) {
  if (count >= LANES) return load(p);
#if defined(ISA_AVX512)
  return _mm512_maskz_loadu_ps(_bzhi_u32(-1, count), p);
#elif defined(ISA_AVX2)
  return _mm256_maskload_ps(p, (__m256i)first_lanes(count));
#else
  return (floats){p[0], count > 1 ? p[1] : 0, count > 2 ? p[2] : 0, 0};
#endif
}

INLINE void store_first(float *p, floats x, int64_t count) {
  if (count >= LANES) {
    store(p, x);
    return;
  }
#if defined(ISA_AVX512)
  _mm512_mask_storeu_ps(p, _bzhi_u32(-1, count), x);
#else
  // In pieces, because AVX2's masked store takes dozens of cycles on AMD.
  float lanes[LANES];
  store(lanes, x);
  UNROLLED for (int piece = LANES / 2; piece; piece /= 2) {
    int64_t done = count & -2 * piece;
    if (count & piece) memcpy(p + done, lanes + done, piece * sizeof(float));
  }
#endif
}

// Each lane trades places with the one `distance` away, a power of two.
INLINE floats swap_lanes(floats x, int distance) {
  floats swapped;
  UNROLLED for (int i = 0; i < LANES; i++) swapped[i] = x[i ^ distance];
  return swapped;
}

// Runs the statement with `distance` as LANES / 2, and so on down to 1.
#define EACH_HALVING(distance, ...)                                       \
  UNROLLED for (int step = __builtin_ctz(LANES) - 1; step >= 0; step--) { \
    const int distance = 1 << step;                                       \
    __VA_ARGS__;                                                          \
  }

INLINE float sum_lanes(floats x) {
  EACH_HALVING(distance, x += swap_lanes(x, distance));
  return x[0];
}
