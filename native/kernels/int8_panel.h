// The product of a block of rows with one panel of int8 weights, and the bytes that it ends as.
#pragma once

#include "int8_rescale.h"
#include "kernel.h"

#define PANEL_COLUMNS (2 * LANES)
#define STEP_BYTES (4 * PANEL_COLUMNS)

typedef wrapping row_sums[2];

INLINE int64_t step_bytes(enum int8_method method) {
  return method == INT8_WORDS ? STEP_BYTES / 2 : STEP_BYTES;
}

// `struct int8_gemm_args` describes these. The panel that is needed next follows this one.
struct panel {
  const int8_t *block, *weights, *extra_weights;
  const int32_t *start, *row_terms, *extra_offsets;
  int64_t block_stride, steps, extra_steps;
};

// The sums of `count` rows, for at least `width` columns.
void ISA_OF_KERNEL(multiply_int8_panel)(const struct panel *p, enum int8_method method,
                                        int64_t count, int64_t width, row_sums *out);

// What INT8_WORDS takes off each row's sums. It goes on to the end of a vector of rows.
void ISA_OF_KERNEL(find_row_terms)(const int8_t *block, int64_t stride, int64_t steps,
                                   int64_t count, int32_t *terms);

struct panel_grid {
  const int32_t *multiplier, *exponent;
  struct byte_grid target;
  struct estimator estimators[2];
};

INLINE struct panel_grid panel_grid(const int32_t *multiplier, const int32_t *exponent,
                                    const struct int8_target *target) {
  struct panel_grid grid = {multiplier, exponent, .target = byte_grid(target, LAYER_DOUBT)};
  UNROLLED for (int v = 0; v < 2; v++) {
    grid.estimators[v] =
        estimator(load_ints(multiplier + v * LANES), load_ints(exponent + v * LANES), &grid.target);
  }
  return grid;
}

INLINE void store_two_rows(int8_t *out, int64_t stride, const row_sums sums[2],
                           const struct panel_grid *grid, int64_t width, bool has_second) {
  floats estimates[4];
  UNROLLED for (int i = 0; i < 4; i++) {
    estimates[i] = estimate(to_floats((ints)sums[i / 2][i % 2]), grid->estimators + i % 2);
  }
  bytes pair;
  if (!from_estimates(&pair, estimates, &grid->target)) {
    ints steps[4];
    for (int i = 0; i < 4; i++) {
      const int at = i % 2 * LANES;
      steps[i] = rescale((ints)sums[i / 2][i % 2], load_ints(grid->multiplier + at),
                         load_ints(grid->exponent + at));
    }
    pair = from_steps(steps, &grid->target);
  }
  UNROLLED for (int i = 0; i < 2; i++) {
    if (i && !has_second) break;
    if (width == PANEL_COLUMNS) {
      store_half(out + i * stride, pair, i);
    } else if (width == LANES) {
      store_quarter(out + i * stride, pair, 2 * i);
    } else {
      int8_t row[BYTE_LANES];
      store_half(row, pair, i);
      copy_few(out + i * stride, row, width);
    }
  }
}
