// The vector layer's table of 256 bytes. Indices are read as unsigned.
#pragma once

#include "integers.h"

#if defined(ISA_AVX512) || defined(ISA_AVX2)

// A shuffle reads sixteen entries, and gives zero for a negative index. So each half of the table
// is kept as differences of its rows, and those up to an index's own row add up to its entry.
struct table {
  bytes differences[2][8];
};

#if defined(ISA_AVX512)
INLINE bytes repeat_row(const int8_t *p) {
  return (bytes)_mm512_broadcast_i32x4(_mm_loadu_si128((const void *)p));
}
INLINE bytes shuffle_row(bytes row, bytes x) {
  return (bytes)_mm512_shuffle_epi8((__m512i)row, (__m512i)x);
}
#else
INLINE bytes repeat_row(const int8_t *p) {
  return (bytes)_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)p));
}
INLINE bytes shuffle_row(bytes row, bytes x) {
  return (bytes)_mm256_shuffle_epi8((__m256i)row, (__m256i)x);
}
#endif

INLINE void open_table(struct table *table, const int8_t *entries) {
  UNROLLED for (int row = 0; row < 16; row++) {
    const bytes before = row % 8 ? repeat_row(entries + 16 * (row - 1)) : (bytes){0};
    table->differences[row / 8][row % 8] = repeat_row(entries + 16 * row) ^ before;
  }
}

INLINE bytes look_up_bytes(const struct table *table, bytes x) {
  bytes halves[2] = {0}, index = x & INT8_MAX;
  UNROLLED for (int row = 0; row < 8; row++, index -= 16) {
    IN_REGISTER(index);  // Or GCC spends a register on each multiple of sixteen.
    UNROLLED for (int i = 0; i < 2; i++) halves[i] ^=
        shuffle_row(table->differences[i][row], index);
  }
  return halves[0] ^ ((halves[0] ^ halves[1]) & (bytes)(x < 0));
}

#elif defined(ISA_NEON)

struct table {
  int8x16x4_t quarters[4];
};

INLINE void open_table(struct table *table, const int8_t *entries) {
  memcpy(table, entries, sizeof *table);
}

INLINE bytes look_up_bytes(const struct table *table, bytes x) {
  bytes result = {0};
  UNROLLED for (int i = 0; i < 4; i++) {
    result = vqtbx4q_s8(result, table->quarters[i], (uint8x16_t)x ^ (uint8_t)(64 * i));
  }
  return result;
}

#else

struct table {
  const int8_t *entries;
};

INLINE void open_table(struct table *table, const int8_t *entries) { table->entries = entries; }

INLINE bytes look_up_bytes(const struct table *table, bytes x) {
  bytes result;
  UNROLLED for (int i = 0; i < BYTE_LANES; i++) result[i] = table->entries[(uint8_t)x[i]];
  return result;
}

#endif
