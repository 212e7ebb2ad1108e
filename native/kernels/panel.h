// The product of some rows with one panel of weights: the inner loop of every dense layer and
// convolution.
#pragma once

#include "kernel.h"

#include "args/gemm.h"

struct panel_product {
  const float *a, *bias, *residual, *slopes, *scale, *shift;
  float *c;
  const int64_t *a_rows, *c_rows, *residual_rows;
  const int64_t *depth_offsets;
  int64_t depth;
  const char *b;
  int64_t b_row_bytes, format, columns;
  // Memory to pull into the cache meanwhile, as large as this panel in its own format; null for
  // none.
  const char *upcoming;
  int64_t upcoming_format;
  bool is_far;  // Whether `c` and the residual are unlikely to be in the cache.
  bool has_low, has_high;
  float low, high;
};

void ISA(multiply_panel)(const struct panel_product *product, int64_t rows);

// Writes a panel of compact weights as floats.
void ISA(widen_panel)(const struct panel_product *product, float *out);

// An odd vector joins the last panel: alone it would give too few sums to fill the pipeline.
INLINE int64_t panel_count(int64_t columns) { return max(divide_up(columns, LANES) / 2, 1); }

INLINE struct share panel_columns(int64_t panel, int64_t columns) {
  bool last = panel + 1 == panel_count(columns);
  return (struct share){panel * 2 * LANES, last ? columns : (panel + 1) * 2 * LANES};
}
