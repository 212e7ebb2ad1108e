// The element-wise half of an LSTM's step; its products are ordinary steps. Rows are the batch,
// and `gates` holds each row's gates one after another.
#pragma once

#include "common.h"

// Gates are input, output, forget, candidate, before their activations. Updates `cell` in place.
struct lstm_cell_args {
  const float *gates;
  float *cell, *hidden;
  int64_t rows, size, hidden_stride, rows_per_task;
};
