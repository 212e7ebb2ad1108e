#include "panel.h"

// Twelve sums, the weights and one broadcast fill x86's sixteen registers.
#define MOST_ROWS 6
#define MOST_VECTORS 3
#define ROWS_FOR(vectors) ((vectors) == MOST_VECTORS ? 4 : MOST_ROWS)
// A lone row has few sums, so it keeps this many copies of each and adds them at the end.
#define LONE_ROW_COPIES 4
// How far ahead a lone row reads: about memory's latency times its bandwidth.
#define STREAM_AHEAD 2048

typedef floats tile[MOST_ROWS][MOST_VECTORS];

INLINE floats load_weights(const struct panel_product *p, const char *b, int vector, int format) {
  int at = vector * LANES;
  if (format == WEIGHTS_HALF) return load_half((const uint16_t *)b + at);
  if (format == WEIGHTS_FLOAT) return load((const float *)b + at);
  return multiply_add(to_floats(load_int8(b + at)), load(p->scale + at), load(p->shift + at));
}

INLINE void start_tile(const struct panel_product *p, tile sums, int rows, int vectors) {
  UNROLLED for (int v = 0; v < vectors; v++) {
    int64_t count = v + 1 < vectors ? LANES : p->columns - v * LANES;
    floats bias = p->bias ? load_first(p->bias + v * LANES, count) : splat(0);
    UNROLLED for (int r = 0; r < rows; r++) sums[r][v] = bias;
  }
}

// `last` is the number of columns in the last vector.
INLINE void store_tile(const struct panel_product *p, tile sums, int64_t row, int rows, int vectors,
                       int64_t last) {
  if (p->residual) {
    UNROLLED for (int r = 0; r < rows; r++) {
      const float *residual = p->residual + p->residual_rows[row + r];
      UNROLLED for (int v = 0; v < vectors; v++) {
        sums[r][v] += load_first(residual + v * LANES, v + 1 < vectors ? LANES : last);
      }
    }
  }
  if (p->clamps) {
    floats low = splat(p->low), high = splat(p->high);
    UNROLLED for (int r = 0; r < rows; r++) {
      UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = clamp(sums[r][v], low, high);
    }
  }
  float *base = p->c;
  const int64_t *offsets = p->c_rows + row;
  UNROLLED for (int r = 0; r < rows; r++) {
    float *c = base + offsets[r];
    UNROLLED for (int v = 0; v < vectors; v++) {
      store_first(c + v * LANES, sums[r][v], v + 1 < vectors ? LANES : last);
    }
  }
}

INLINE void finish_tile(const struct panel_product *p, tile sums, int64_t row, int rows,
                        int vectors) {
  int64_t last = p->columns - (vectors - 1) * LANES;
  if (last == LANES) {
    store_tile(p, sums, row, rows, vectors, LANES);
  } else {
    store_tile(p, sums, row, rows, vectors, last);
  }
}

INLINE void add_outer_product(tile sums, const float *const *a, int64_t k, const char *b, int rows,
                              int vectors) {
  floats weights[MOST_VECTORS];
  UNROLLED for (int v = 0; v < vectors; v++) weights[v] = load((const float *)b + v * LANES);
  UNROLLED for (int r = 0; r < rows; r++) {
    floats x = splat(a[r][k]);
    UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = accumulate(sums[r][v], x, weights[v]);
  }
}

// Multiplies one tile. `fetch` advances by `fetch_step` bytes for every two rows of the panel.
// With `packed`, the strides are those of a panel and of adjacent inputs, and so are constants.
INLINE const char *multiply_tile(const struct panel_product *p, int64_t row, const char *fetch,
                                 int64_t fetch_step, int rows, int vectors, bool packed) {
  const int64_t a_step = packed ? 1 : p->a_step;
  const int64_t b_step = packed ? vectors * (int64_t)sizeof(floats) : p->b_row_bytes;
  tile sums;
  start_tile(p, sums, rows, vectors);
  const float *a[MOST_ROWS];
  UNROLLED for (int r = 0; r < rows; r++) a[r] = p->a + p->a_rows[row + r];
  const char *b = p->b;
  for (int64_t outer = 0; outer < p->runs[0]; outer++) {
    for (int64_t inner = 0; inner < p->runs[1]; inner++) {
      int64_t k = outer * p->run_strides[0] + inner * p->run_strides[1];
      for (int64_t fours = p->run_length / 4; fours; fours--, k += 4 * a_step, b += 4 * b_step) {
        UNROLLED for (int i = 0; i < 4; i++) {
          if (i % 2 == 0) __builtin_prefetch(fetch += fetch_step, 0, 2);
          add_outer_product(sums, a, k + i * a_step, b + i * b_step, rows, vectors);
        }
      }
      for (int64_t rest = p->run_length % 4; rest; rest--, k += a_step, b += b_step) {
        add_outer_product(sums, a, k, b, rows, vectors);
      }
    }
  }
  finish_tile(p, sums, row, rows, vectors);
  return fetch;
}

INLINE void multiply_lone_row(const struct panel_product *p, int64_t row, int vectors, int format) {
  tile sums = {0};
  start_tile(p, sums, 1, vectors);
  const int64_t a_step = p->a_step, b_step = p->b_row_bytes;
  const char *b = p->b;
  for (int64_t outer = 0; outer < p->runs[0]; outer++) {
    for (int64_t inner = 0; inner < p->runs[1]; inner++) {
      const float *a =
          p->a + p->a_rows[row] + outer * p->run_strides[0] + inner * p->run_strides[1];
      int64_t left = p->run_length;
      for (; left >= LONE_ROW_COPIES; left -= LONE_ROW_COPIES) {
        UNROLLED for (int copy = 0; copy < LONE_ROW_COPIES; copy++, a += a_step, b += b_step) {
          if (copy % (1 << format) == 0) __builtin_prefetch(b + STREAM_AHEAD);
          UNROLLED for (int v = 0; v < vectors; v++) {
            sums[copy][v] = accumulate(sums[copy][v], splat(*a), load_weights(p, b, v, format));
          }
        }
      }
      for (; left; left--, a += a_step, b += b_step) {
        UNROLLED for (int v = 0; v < vectors; v++) {
          sums[0][v] = accumulate(sums[0][v], splat(*a), load_weights(p, b, v, format));
        }
      }
    }
  }
  UNROLLED for (int v = 0; v < vectors; v++) {
    sums[0][v] = (sums[0][v] + sums[1][v]) + (sums[2][v] + sums[3][v]);
  }
  finish_tile(p, sums, row, 1, vectors);
}

// Each shape of tile is a function of its own, which gives the register allocator an easy job.
typedef const char *tile_loop(const struct panel_product *p, int64_t row, int64_t tiles,
                              const char *fetch, int64_t fetch_step);

#define TILE_LOOP(name, rows, vectors, packed)                                                   \
  static const char *name##_##rows##x##vectors(const struct panel_product *p, int64_t row,       \
                                               int64_t tiles, const char *fetch, int64_t step) { \
    for (; tiles; tiles--, row += rows) {                                                        \
      fetch = multiply_tile(p, row, fetch, step, rows, vectors, packed);                         \
    }                                                                                            \
    return fetch;                                                                                \
  }
#define TILE_LOOPS(rows, vectors) \
  TILE_LOOP(strided, rows, vectors, false) TILE_LOOP(packed, rows, vectors, true)
#define TILE_ENTRY(rows, vectors) \
  [rows][vectors] = {strided_##rows##x##vectors, packed_##rows##x##vectors},
// clang-format off
#define TILE_SHAPES(each)                                \
  each(2, 1) each(3, 1) each(4, 1) each(5, 1) each(6, 1) \
  each(2, 2) each(3, 2) each(4, 2) each(5, 2) each(6, 2) \
  each(2, 3) each(3, 3) each(4, 3)
// clang-format on

TILE_SHAPES(TILE_LOOPS)
static tile_loop *const tile_loops[MOST_ROWS + 1][MOST_VECTORS + 1][2] = {TILE_SHAPES(TILE_ENTRY)};

INLINE void multiply_lone_rows(const struct panel_product *p, int64_t rows, int vectors) {
  for (int64_t row = 0; row < rows; row++) {
    if (p->format == WEIGHTS_INT8) multiply_lone_row(p, row, vectors, WEIGHTS_INT8);
    if (p->format == WEIGHTS_HALF) multiply_lone_row(p, row, vectors, WEIGHTS_HALF);
    if (p->format == WEIGHTS_FLOAT) multiply_lone_row(p, row, vectors, WEIGHTS_FLOAT);
  }
}

void ISA(multiply_panel)(const struct panel_product *p, int64_t rows) {
  int vectors = divide_up(p->columns, LANES);
  if (rows == 1 || p->format != WEIGHTS_FLOAT) {
    if (vectors == 1) multiply_lone_rows(p, rows, 1);
    if (vectors == 2) multiply_lone_rows(p, rows, 2);
    if (vectors == 3) multiply_lone_rows(p, rows, 3);
    return;
  }
  // Tiles of nearly equal height: 49 rows are 4 of six and 5 of five, and no slow tile of one.
  uint32_t tiles = vectors == MOST_VECTORS ? divide_up(rows, ROWS_FOR(MOST_VECTORS))
                                           : divide_up(rows, MOST_ROWS);
  uint32_t height = (uint32_t)rows / tiles, taller = (uint32_t)rows % tiles;
  uint32_t row_bytes = vectors * sizeof(floats);
  bool packed = p->a_step == 1 && p->b_row_bytes == row_bytes;
  const char *fetch = p->upcoming ? p->upcoming : p->b;
  int64_t step = p->upcoming ? (2 * row_bytes + tiles - 1) / tiles : 0;
  if (taller) fetch = tile_loops[height + 1][vectors][packed](p, 0, taller, fetch, step);
  tile_loops[height][vectors][packed](p, taller * (height + 1), tiles - taller, fetch, step);
}

void ISA(widen_panel)(const struct panel_product *p, float *out) {
  int vectors = divide_up(p->columns, LANES);
  const char *b = p->b;
  for (int64_t k = p->runs[0] * p->runs[1] * p->run_length; k; k--, b += p->b_row_bytes) {
    __builtin_prefetch(b + STREAM_AHEAD);
    for (int v = 0; v < vectors; v++, out += LANES) store(out, load_weights(p, b, v, p->format));
  }
}
