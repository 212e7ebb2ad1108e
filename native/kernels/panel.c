#include "panel.h"

// Twelve sums, the weights and one broadcast fill AVX2's sixteen registers. They also keep
// AVX-512's multipliers busy, so it uses the same tiles.
#define MOST_ROWS 6
#define MOST_VECTORS PANEL_MOST_VECTORS
#define ROWS_FOR(vectors) ((vectors) == MOST_VECTORS ? 4 : MOST_ROWS)
// A core reads memory about twice as fast in several streams as in one. A lone row reads its panel
// as this many stretches abreast, which also gives it enough sums to fill the pipeline.
#define STREAMS 4

typedef floats tile[MOST_ROWS][MOST_VECTORS];

// What the tiles of one panel share.
struct sweep {
  floats bias[MOST_VECTORS];
  // The upcoming panel is prefetched as two streams, a step for every four rows of this one.
  const char *fetch;
  int64_t fetch_step, fetch_spacing;
};

// int8 weights come without their scale and shift.
INLINE floats load_weights(const char *b, int vector, int format) {
  int at = vector * LANES;
  if (format == WEIGHTS_HALF) return load_half((const uint16_t *)b + at);
  return format == WEIGHTS_INT8 ? to_floats(load_int8(b + at)) : load((const float *)b + at);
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
  if (p->slopes) {
    UNROLLED for (int v = 0; v < vectors; v++) {
      floats slope = load_first(p->slopes + v * LANES, v + 1 < vectors ? LANES : last);
      UNROLLED for (int r = 0; r < rows; r++) {
        sums[r][v] = choose(sums[r][v] < 0, sums[r][v] * slope, sums[r][v]);
      }
    }
  }
  if (p->has_low) {
    floats low = splat(p->low);
    UNROLLED for (int r = 0; r < rows; r++) {
      UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = at_least(sums[r][v], low);
    }
  }
  if (p->has_high) {
    floats high = splat(p->high);
    UNROLLED for (int r = 0; r < rows; r++) {
      UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = at_most(sums[r][v], high);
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
  if (__builtin_expect(last == LANES, 1)) {
    store_tile(p, sums, row, rows, vectors, LANES);
  } else {
    store_tile(p, sums, row, rows, vectors, last);
  }
}

// Adds to the sums of each row from the vector `first` on.
INLINE void add_outer_product(tile sums, int first, const float *const *a, int64_t k, const char *b,
                              int rows, int vectors) {
  floats weights[MOST_VECTORS];
  UNROLLED for (int v = 0; v < vectors; v++) weights[v] = load((const float *)b + v * LANES);
  UNROLLED for (int r = 0; r < rows; r++) {
    floats x = splat(a[r][k]), *own = sums[r] + first;
    UNROLLED for (int v = 0; v < vectors; v++) own[v] = accumulate(own[v], x, weights[v]);
  }
}

// Unless `indexed`, a row's inputs are adjacent and so are the panel's rows.
INLINE void multiply_tile(const struct panel_product *p, struct sweep *sweep, int64_t row, int rows,
                          int vectors, bool indexed) {
  // One vector gives too few sums to fill the pipeline, so a second set takes every other term.
  const bool alternates = vectors == 1;
  tile sums = {0};
  const float *a[MOST_ROWS];
  UNROLLED for (int r = 0; r < rows; r++) {
    a[r] = p->a + p->a_rows[row + r];
    OPAQUE(a[r]);
    UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = sweep->bias[v];
  }
  if (p->is_far) {
    UNROLLED for (int r = 0; r < rows; r++) {
      __builtin_prefetch(p->c + p->c_rows[row + r], 1);
      if (p->residual) __builtin_prefetch(p->residual + p->residual_rows[row + r]);
    }
  }
  const int64_t b_step = indexed ? p->b_row_bytes : vectors * (int64_t)sizeof(floats);
  const int64_t *offsets = p->depth_offsets, depth = p->depth, fetch_step = sweep->fetch_step;
  const int64_t spacing = sweep->fetch_spacing;
  const char *b = p->b, *fetch = sweep->fetch;
  int64_t k = 0;
  for (const int64_t whole = depth & -4; k < whole; k += 4, fetch += fetch_step) {
    OPAQUE(fetch);
    UNROLLED for (int i = 0; i < 4; i++, b += b_step) {
      if (i % 2 == 0) __builtin_prefetch(fetch + i / 2 * spacing, 0, 2);
      add_outer_product(sums, alternates ? i % 2 : 0, a, indexed ? offsets[k + i] : k + i, b, rows,
                        vectors);
      if (indexed) OPAQUE(b);
    }
    OPAQUE(k);
  }
  for (; k < depth; k++, b += b_step) {
    add_outer_product(sums, 0, a, indexed ? offsets[k] : k, b, rows, vectors);
    OPAQUE(k);
  }
  sweep->fetch = fetch;
  UNROLLED for (int r = 0; r < rows; r++) {
    if (alternates) sums[r][0] += sums[r][1];
  }
  finish_tile(p, sums, row, rows, vectors);
}

INLINE void multiply_lone_row(const struct panel_product *p, const struct sweep *sweep, int64_t row,
                              int vectors, int format) {
  tile sums = {0};
  floats inputs[2] = {0};  // Their sum, which int8's shift multiplies.
  const int64_t *offsets = p->depth_offsets, depth = p->depth, b_step = p->b_row_bytes;
  const float *a = p->a + p->a_rows[row];
  const char *b = p->b, *upcoming = b + depth * b_step;
  const int64_t stretch = offsets ? 0 : depth / STREAMS;
  for (int64_t k = 0; k < stretch; k++, b += b_step, upcoming += STREAMS * b_step) {
    // The stretches of a compact panel are too short for the processor to prefetch by itself.
    const int step_bytes = format == WEIGHTS_FLOAT ? 0 : STREAMS * 2 * sizeof(floats) >> format;
    UNROLLED for (int at = 0; at < step_bytes; at += CACHE_LINE) {
      __builtin_prefetch(upcoming + at, 0, 2);
    }
    UNROLLED for (int s = 0; s < STREAMS; s++) {
      floats x = splat(a[s * stretch + k]);
      inputs[s % 2] += x;
      UNROLLED for (int v = 0; v < vectors; v++) {
        sums[s][v] = accumulate(sums[s][v], x, load_weights(b + s * stretch * b_step, v, format));
      }
    }
  }
  b = p->b + STREAMS * stretch * b_step;
  for (int64_t k = STREAMS * stretch; k < depth; k++, b += b_step) {
    floats x = splat(a[offsets ? offsets[k] : k]);
    inputs[0] += x;
    UNROLLED for (int v = 0; v < vectors; v++) {
      sums[0][v] = accumulate(sums[0][v], x, load_weights(b, v, format));
    }
  }
  UNROLLED for (int v = 0; v < vectors; v++) {
    floats sum = (sums[0][v] + sums[1][v]) + (sums[2][v] + sums[3][v]);
    if (format == WEIGHTS_INT8) {
      floats shifted = (inputs[0] + inputs[1]) * load(p->shift + v * LANES);
      sum = multiply_add(sum, load(p->scale + v * LANES), shifted);
    }
    sums[0][v] = sum + sweep->bias[v];
  }
  finish_tile(p, sums, row, 1, vectors);
}

INLINE void multiply_lone_rows(const struct panel_product *p, const struct sweep *sweep,
                               int64_t rows, int vectors) {
  for (int64_t row = 0; row < rows; row++) {
    if (p->format == WEIGHTS_INT8) multiply_lone_row(p, sweep, row, vectors, WEIGHTS_INT8);
    if (p->format == WEIGHTS_HALF) multiply_lone_row(p, sweep, row, vectors, WEIGHTS_HALF);
    if (p->format == WEIGHTS_FLOAT) multiply_lone_row(p, sweep, row, vectors, WEIGHTS_FLOAT);
  }
}

NOINLINE void multiply_row_by_row(const struct panel_product *p, const struct sweep *sweep,
                                  int64_t rows, int vectors) {
  if (vectors == 1) multiply_lone_rows(p, sweep, rows, 1);
  if (vectors == 2) multiply_lone_rows(p, sweep, rows, 2);
  if (vectors == 3) multiply_lone_rows(p, sweep, rows, 3);
}

// Each shape of tile is a function of its own, which gives the register allocator an easy job.
typedef void tile_loop(const struct panel_product *p, struct sweep *sweep, int64_t row,
                       int64_t end);

#define TILE_LOOP(name, rows, vectors, indexed)                                             \
  static void name##_##rows##x##vectors(const struct panel_product *p, struct sweep *sweep, \
                                        int64_t row, int64_t end) {                         \
    for (; row < end; row += rows) {                                                        \
      OPAQUE(row);                                                                          \
      multiply_tile(p, sweep, row, rows, vectors, indexed);                                 \
    }                                                                                       \
  }
#define TILE_LOOPS(rows, vectors) \
  TILE_LOOP(adjacent, rows, vectors, false) TILE_LOOP(indexed, rows, vectors, true)
#define TILE_ENTRY(rows, vectors) \
  [rows][vectors] = {adjacent_##rows##x##vectors, indexed_##rows##x##vectors},
// clang-format off
#define TILE_SHAPES(each)                                \
  each(2, 1) each(3, 1) each(4, 1) each(5, 1) each(6, 1) \
  each(2, 2) each(3, 2) each(4, 2) each(5, 2) each(6, 2) \
  each(2, 3) each(3, 3) each(4, 3)

TILE_SHAPES(TILE_LOOPS)
static tile_loop *const tile_loops[MOST_ROWS + 1][MOST_VECTORS + 1][2] = {TILE_SHAPES(TILE_ENTRY)};
// clang-format on

void ISA(multiply_panel)(const struct panel_product *p, int64_t rows) {
  const int vectors = (uint32_t)(p->columns + LANES - 1) / LANES;
  struct sweep sweep;
  UNROLLED for (int v = 0; v < MOST_VECTORS; v++) {
    bool has_bias = p->bias && v < vectors;
    sweep.bias[v] = has_bias ? load_first(p->bias + v * LANES, p->columns - v * LANES) : splat(0);
  }
  if (rows == 1 || p->format != WEIGHTS_FLOAT) {
    multiply_row_by_row(p, &sweep, rows, vectors);
    return;
  }
  // Tiles of nearly equal height: 49 rows are 4 of six and 5 of five, and no slow tile of one.
  const uint32_t tiles = vectors == MOST_VECTORS ? divide_up(rows, ROWS_FOR(MOST_VECTORS))
                                                 : divide_up(rows, MOST_ROWS);
  const uint32_t height = (uint32_t)rows / tiles, tall_rows = (uint32_t)rows % tiles * (height + 1);
  sweep.fetch = p->upcoming ? p->upcoming : p->b;
  const uint32_t row_bytes = p->upcoming ? vectors * sizeof(floats) >> p->upcoming_format : 0;
  sweep.fetch_step = (2 * row_bytes + tiles - 1) / tiles;
  sweep.fetch_spacing = p->depth / 2 * row_bytes;
  const bool indexed = p->depth_offsets != NULL;
  if (tall_rows) tile_loops[height + 1][vectors][indexed](p, &sweep, 0, tall_rows);
  tile_loops[height][vectors][indexed](p, &sweep, tall_rows, rows);
}

INLINE void widen_rows(const struct panel_product *p, float *out, int vectors, int format) {
  floats scale[MOST_VECTORS], shift[MOST_VECTORS];
  UNROLLED for (int v = 0; v < vectors && format == WEIGHTS_INT8; v++) {
    scale[v] = load(p->scale + v * LANES), shift[v] = load(p->shift + v * LANES);
  }
  const int64_t step = p->b_row_bytes;
  for (const char *b = p->b, *end = b + p->depth * step; b < end; b += step) {
    UNROLLED for (int v = 0; v < vectors; v++, out += LANES) {
      floats weights = load_weights(b, v, format);
      store(out, format == WEIGHTS_INT8 ? multiply_add(weights, scale[v], shift[v]) : weights);
    }
  }
}

void ISA(widen_panel)(const struct panel_product *p, float *out) {
  UNROLLED for (int vectors = 1; vectors <= MOST_VECTORS; vectors++) {
    if (vectors != divide_up(p->columns, LANES)) continue;
    if (p->format == WEIGHTS_INT8) widen_rows(p, out, vectors, WEIGHTS_INT8);
    if (p->format == WEIGHTS_HALF) widen_rows(p, out, vectors, WEIGHTS_HALF);
  }
}
