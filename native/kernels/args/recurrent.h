// The element-wise half of a recurrent layer's step; its products are ordinary steps. Rows are the
// batch, and `gates` holds each row's gates one after another.
#pragma once

#include "common.h"

// Gates are input, output, forget, candidate, before their activations. Updates `cell` in place.
struct lstm_cell_args {
  const float *gates;
  float *cell, *hidden;
  int64_t rows, size, hidden_stride, rows_per_task;
};

// A GRU that applies its reset gate after the recurrent product. Gates are update, reset and
// candidate, in two shares that are still to be combined. Updates `state` in place and copies it
// to `out`; but a row whose length `time` has reached keeps its state and gives zeros.
struct gru_cell_args {
  const float *from_input, *from_state;
  const void *lengths;  // Null, or integers from 0 to `steps`: int64 if `wide`, else int32.
  float *state, *out;
  int64_t rows, size, rows_per_task, time, steps, wide;
};
