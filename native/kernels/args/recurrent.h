// The element-wise halves of a recurrent step; the products are ordinary steps. Rows are the
// batch, and `gates` holds each row's gates one after another.
#pragma once

#include "common.h"

// Gates are input, output, forget, candidate, before their activations. Updates `cell` in place.
struct lstm_cell_args {
  const float *gates;
  float *cell, *hidden;
  int64_t rows, size, hidden_stride, rows_per_task;
};

// hidden = update * previous + (1 - update) * candidate, all activated already.
struct gru_blend_args {
  const float *update, *candidate, *previous;
  float *hidden;
  int64_t rows, size, update_stride, previous_stride, hidden_stride, rows_per_task;
};
