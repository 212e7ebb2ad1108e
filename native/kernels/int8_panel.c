// The inner loops of int8 products.
#include "int8_panel.h"

#if !defined(MULTIPLIES_BYTES)
#define TILE_ROWS 4  // The products need registers to work in.
#elif defined(ISA_AVX2)
#define TILE_ROWS 6  // It has only sixteen registers.
#else
#define TILE_ROWS 8
#endif

// How far ahead a lone tile reads: about memory's latency times its bandwidth.
#define STREAM_AHEAD 2048

struct tile {
  int rows, vectors;
  enum int8_method method;
};

// The weights that are needed next, which the tiles of a panel share the job of fetching.
struct fetch {
  const int8_t *at;
  int64_t step;
};

// The bytes of weights that one pass of the inner loop reads.
INLINE int64_t advance_of(enum int8_method method) {
  return method == INT8_FOURS ? STEP_BYTES : 2 * step_bytes(method);
}

INLINE bytes held(bytes x) {
  IN_REGISTER(x);
  return x;
}

INLINE void add_four(row_sums *sums, const int8_t *a, int64_t stride, const int8_t *w, int rows,
                     int first, int vectors) {
  bytes weights[2];
  UNROLLED for (int v = first; v < vectors; v++) weights[v] = held(load_bytes(w + v * BYTE_LANES));
  UNROLLED for (int r = 0; r < rows; r++) {
    const bytes x = held((bytes)splat_int(a + r * stride));
    UNROLLED for (int v = first; v < vectors; v++) {
      sums[r][v] = accumulate_fours(sums[r][v], x, weights[v]);
    }
  }
}

INLINE void add_eight(row_sums *sums, const int8_t *a, int64_t stride, const int8_t *w, int rows,
                      int vectors) {
  bytes w0[2], w1[2];
  UNROLLED for (int v = 0; v < vectors; v++) {
    w0[v] = held(load_bytes(w + v * BYTE_LANES));
    w1[v] = load_bytes(w + v * BYTE_LANES + STEP_BYTES);
  }
  UNROLLED for (int r = 0; r < rows; r++) {
    const bytes a0 = held((bytes)splat_int(a + r * stride));
    const bytes a1 = held((bytes)splat_int(a + r * stride + 4));
    UNROLLED for (int v = 0; v < vectors; v++) {
      sums[r][v] = accumulate_pairs(sums[r][v], dot_bytes(a0, w0[v]) + dot_bytes(a1, w1[v]));
    }
  }
}

// Many cores multiply words no faster than floats. So this uses Winograd's inner product, which
// trades half of the multiplications for additions. Each symbol is a step's pair of words:
//
//   a0 w0 + a1 w1 = (a0 + w1) (a1 + w0) - a0 a1 - w0 w1
//
// The last two terms belong to a row alone and to a column alone, and are in the sums' starts.
INLINE void add_words(row_sums *sums, const int8_t *a, int64_t stride, const int8_t *w, int rows,
                      int vectors, bool is_wide) {
  words w0[2], w1[2];
  UNROLLED for (int v = 0; v < vectors; v++) {
    w0[v] = is_wide ? (words)held(load_bytes(w + v * BYTE_LANES)) : widen(w + v * WORD_LANES);
    w1[v] = is_wide ? (words)held(load_bytes(w + (2 + v) * BYTE_LANES))
                    : widen(w + (2 + v) * WORD_LANES);
  }
  UNROLLED for (int r = 0; r < rows; r++) {
    const words a0 = (words)splat_int(a + r * stride), a1 = (words)splat_int(a + r * stride + 4);
    if (vectors == 2) {
      accumulate_two(sums[r], a0, w1, a1, w0);
    } else {
      sums[r][0] += dot_pairs(a0 + w1[0], a1 + w0[0]);
    }
  }
}

INLINE void multiply_tile(const struct panel *p, struct fetch *fetch, int64_t row, row_sums *out,
                          const struct tile tile) {
  const int64_t stride = p->block_stride;
  const int at_once = tile.method == INT8_FOURS ? 1 : 2;
  const bool is_wide = tile.method == INT8_WIDE_WORDS,
             in_words = is_wide || tile.method == INT8_WORDS;
  const int64_t advance = advance_of(tile.method);
  row_sums sums[TILE_ROWS];
  UNROLLED for (int r = 0; r < tile.rows; r++) {
    UNROLLED for (int v = 0; v < tile.vectors; v++) {
      sums[r][v] = (wrapping)load_ints(p->start + v * LANES);
      if (in_words) sums[r][v] -= (wrapping)splat_int(p->row_terms + row + r);
    }
  }
  const int8_t *const first = p->block + row * stride, *a = first;
  const int8_t *w = p->weights, *const end = w + p->steps * step_bytes(tile.method);
  do {
    UNROLLED for (int i = 0; i < divide_up(advance, CACHE_LINE); i++) {
      __builtin_prefetch(fetch->at += fetch->step, 0, 2);
    }
    if (in_words) add_words(sums, a, stride, w, tile.rows, tile.vectors, is_wide);
    if (tile.method == INT8_FOURS) add_four(sums, a, stride, w, tile.rows, 0, tile.vectors);
    if (tile.method == INT8_EIGHTS) add_eight(sums, a, stride, w, tile.rows, tile.vectors);
    a += 4 * at_once, w += advance;
  } while (w != end);
  w = p->extra_weights;
  for (int64_t i = 0; !in_words && i < p->extra_steps; i++, w += STEP_BYTES) {
    UNROLLED for (int v = 0; v < tile.vectors; v++) {
      add_four(sums, first + p->extra_offsets[2 * i + v], stride, w, tile.rows, v, v + 1);
    }
  }
  UNROLLED for (int r = 0; r < tile.rows; r++) {
    UNROLLED for (int v = 0; v < tile.vectors; v++) out[row + r][v] = sums[r][v];
  }
}

INLINE void multiply_rows(const struct panel *panel, int64_t count, row_sums *out, int vectors,
                          enum int8_method method) {
  const struct panel p = *panel;
  const int64_t tiles = divide_up(count, TILE_ROWS);
  struct fetch fetch = {p.weights + (tiles == 1 ? STREAM_AHEAD : p.steps * step_bytes(method)),
                        divide_up(min(advance_of(method), CACHE_LINE), tiles)};
  const int64_t rest = count % TILE_ROWS, whole = count - rest;
  for (int64_t row = 0; row < whole; row += TILE_ROWS) {
    multiply_tile(&p, &fetch, row, out, (struct tile){TILE_ROWS, vectors, method});
  }
  UNROLLED for (int rows = TILE_ROWS > 4 ? 4 : 2; rows; rows /= 2) {
    const int64_t row = whole + (rest & -2 * rows);
    if (rest & rows) multiply_tile(&p, &fetch, row, out, (struct tile){rows, vectors, method});
  }
}

INLINE void multiply_by(enum int8_method method, const struct panel *p, int64_t count,
                        int64_t width, row_sums *out) {
  if (width > LANES) {
    multiply_rows(p, count, out, 2, method);
  } else {
    multiply_rows(p, count, out, 1, method);
  }
}

void ISA_OF_KERNEL(multiply_int8_panel)(const struct panel *p, enum int8_method method,
                                        int64_t count, int64_t width, row_sums *out) {
  if (method == INT8_WORDS) {
    multiply_by(INT8_WORDS, p, count, width, out);
  } else if (method == INT8_WIDE_WORDS) {
    multiply_by(INT8_WIDE_WORDS, p, count, width, out);
  } else if (method == INT8_FOURS) {
    multiply_by(INT8_FOURS, p, count, width, out);
  } else {
    multiply_by(INT8_EIGHTS, p, count, width, out);
  }
}

void ISA_OF_KERNEL(find_row_terms)(const int8_t *block, int64_t stride, int64_t steps,
                                   int64_t count, int32_t *terms) {
  for (int64_t first = 0; first < count; first += LANES) {
    floats sums[LANES] = {0};
    for (int64_t at = 0; at < steps; at += LANES) {
      const ints exists = first_lanes(min(LANES, steps - at));
      UNROLLED for (int i = 0; i < LANES; i++) {
        const ints a = load_ints(block + (first + i) * stride + 4 * at) & exists;
        sums[i] = (floats)((wrapping)sums[i] + dot_pairs((words)a, (words)((quads)a >> 32)));
      }
    }
    transpose(sums);
    wrapping total = {0};
    UNROLLED for (int i = 0; i < LANES; i++) total += (wrapping)sums[i];
    memcpy(terms + first, &total, sizeof total);
  }
}
