// Stands in for the compiler's header, so that x86's later sets run on any CPU with AVX2. SIMDe
// defines their intrinsics in plain C, apart from those below.
#pragma once
#pragma GCC system_header

#include_next <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define IN_REGISTER(x) (void)(x)
#define ADD_IN_PLACE(prefix, instruction, sum, a, b) sum = (__typeof__(sum))instruction(sum, a, b)
#if defined(ISA_AVX512)
#define vfmadd231ps(sum, a, b) _mm512_fmadd_ps(a, b, sum)
#define vpdpbusd(sum, a, b) _mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b)
#else
#define vfmadd231ps(sum, a, b) _mm256_fmadd_ps(a, b, sum)
#define vpdpbusd(sum, a, b) _mm256_dpbusd_epi32((__m256i)sum, (__m256i)a, (__m256i)b)
#endif

// A vector of `type`, whose lane `i` is `expression`. That may read the lanes `x` of `vector`.
#define BY_LANE(type, element, source_element, vector, expression)            \
  ({                                                                          \
    const __auto_type vector_ = vector;                                       \
    source_element x[sizeof vector_ / sizeof(source_element)];                \
    element lanes_[sizeof(type) / sizeof(element)];                           \
    type result_;                                                             \
    __builtin_memcpy(x, &vector_, sizeof x);                                  \
    for (size_t i = 0; i < sizeof x / sizeof *x; i++) lanes_[i] = expression; \
    __builtin_memcpy(&result_, lanes_, sizeof result_);                       \
    result_;                                                                  \
  })

#define EMULATED static __attribute__((noinline, unused))

EMULATED __m128i truncate_to_bytes(__m512i a) { return BY_LANE(__m128i, int8_t, int32_t, a, x[i]); }
EMULATED __m512i widen_signed(__m128i a) { return BY_LANE(__m512i, int32_t, int8_t, a, x[i]); }
EMULATED __m512i widen_unsigned(__m128i a) { return BY_LANE(__m512i, int32_t, uint8_t, a, x[i]); }
EMULATED __m512 widen_halves(__m256i a) {
  return BY_LANE(__m512, __m256, __m128i, a, _mm256_cvtph_ps(x[i]));
}
EMULATED __m512i round_to_ints(__m512 a) {
  return BY_LANE(__m512i, __m256i, __m256, a, _mm256_cvtps_epi32(x[i]));
}

// Like the instructions, it touches no memory under a clear bit.
EMULATED void copy_masked(void *to, const void *from, uint64_t mask, size_t size) {
  for (size_t at = 0; at < sizeof(__m512); at += size, mask >>= 1) {
    if (mask & 1) __builtin_memcpy((char *)to + at, (const char *)from + at, size);
  }
}
#define LOAD_MASKED(type, mask, p, size)  \
  ({                                      \
    type loaded_ = {0};                   \
    copy_masked(&loaded_, p, mask, size); \
    loaded_;                              \
  })

#define _mm512_cvtepi32_epi8 truncate_to_bytes
#define _mm512_cvtepi8_epi32 widen_signed
#define _mm512_cvtepu8_epi32 widen_unsigned
#define _mm512_cvtph_ps widen_halves
#define _mm512_cvtps_epi32 round_to_ints
#define _mm512_maskz_loadu_epi8(mask, p) LOAD_MASKED(__m512i, mask, p, 1)
#define _mm512_maskz_loadu_ps(mask, p) LOAD_MASKED(__m512, mask, p, 4)
#define _mm512_mask_storeu_epi8(p, mask, a) copy_masked(p, (__m512i[]){a}, mask, 1)
#define _mm512_mask_storeu_ps(p, mask, a) copy_masked(p, (__m512[]){a}, mask, 4)

// Some releases give this alias the wrong number of arguments.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
