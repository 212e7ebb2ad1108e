// The element-wise halves of a recurrent layer's pass, forwards and backwards. Each is one task.
//
// Rows are the batch. A row of the record holds the states before a pass and that pass's gates,
// each `size` long. `next` is the record of the pass after. Gradients that travel back from pass to
// pass are dense, and are updated in place.
#pragma once

#include "common.h"

// An LSTM's record is h, c and four gates. `places` says which of those are the input, forget,
// candidate and output gate. They come without their activations and are left with them.
struct lstm_recording_args {
  float *record, *next, *y;
  int64_t rows, size, y_stride;
  int64_t places[4];
};

// For gates in the order input, forget, candidate, output. Their gradients are those before the
// activations. `dh` is only read: the product with the recurrent weights replaces it.
struct lstm_gradient_args {
  const float *record, *next, *dy, *dh;
  float *dc, *dgates;
  int64_t rows, size, dy_stride;
};

// A GRU's record is h, what it recalls, and the update, reset and candidate gates, which at first
// hold the input's share. It recalls h times the reset gate or, if it `resets_after`, the state's
// share of the candidate. A row whose length `time` has reached keeps its state and gives zeros.
// Lengths are int32 from 0 to `steps`, or null.

// Finishes the update and reset gates, and what is recalled. `shares` are the state's, for three
// gates; if it `resets_after`, the third is multiplied by the reset gate.
struct gru_gates_args {
  float *record, *shares;
  int64_t rows, size, resets_after;
};

// Finishes the candidate and the state.
struct gru_state_args {
  const float *shares;
  const int32_t *lengths;
  float *record, *next, *y;
  int64_t rows, size, y_stride, time, steps;
};

// The gradients of the update gate and the candidate. Leaves in `dh` what bypasses the gates.
struct gru_state_gradient_args {
  const float *record, *dy;
  const int32_t *lengths;
  float *dh, *dgates;
  int64_t rows, size, dy_stride, time;
};

// The gradient of the reset gate. Given `dshares`, the layer resets after its product, and this
// fills them. Otherwise it takes `drecalled`, and adds to `dh`.
struct gru_gates_gradient_args {
  const float *record, *drecalled;
  float *dh, *dgates, *dshares;
  int64_t rows, size;
};
