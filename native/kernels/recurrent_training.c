#include "kernel.h"

#include "args/recurrent_training.h"

enum { HIDDEN, CELL, LSTM_GATES, LSTM_PARTS = LSTM_GATES + 4 };
enum { INPUT_GATE, FORGET_GATE, CANDIDATE, OUTPUT_GATE };
enum { RECALLED = HIDDEN + 1, GRU_GATES, GRU_PARTS = GRU_GATES + 3 };
enum { UPDATE_GATE, RESET_GATE };

// One vector of each part of a row, inside EACH_VECTOR(at, count, size, ...).
#define PART(row, part) load_first((row) + (part) * size + at, count)
#define SET_PART(row, part, value) store_first((row) + (part) * size + at, value, count)

// A gradient fades over a long sequence, and products of subnormal numbers are very slow.
INLINE floats flushed(floats x) { return choose(absolute(x) < 0x1p-100f, splat(0), x); }

INLINE floats through_sigmoid(floats dy, floats y) { return flushed(dy * y * (1 - y)); }
INLINE floats through_tanh(floats dy, floats y) { return flushed(dy * (1 - y * y)); }

KERNEL(lstm_recording) {
  (void)task;
  const struct lstm_recording_args a = *args;
  const int64_t size = a.size;
  for (int64_t row = 0; row < a.rows; row++) {
    float *record = a.record + row * LSTM_PARTS * size, *next = a.next + row * LSTM_PARTS * size;
    float *gates = record + LSTM_GATES * size;
    EACH_VECTOR(at, count, size, {
      const floats admit = sigmoid(PART(gates, a.places[INPUT_GATE]));
      const floats retain = sigmoid(PART(gates, a.places[FORGET_GATE]));
      const floats candidate = hyperbolic_tangent(PART(gates, a.places[CANDIDATE]));
      SET_PART(gates, a.places[INPUT_GATE], admit);
      SET_PART(gates, a.places[FORGET_GATE], retain);
      SET_PART(gates, a.places[CANDIDATE], candidate);
      SET_PART(next, CELL, multiply_add(admit, candidate, retain * PART(record, CELL)));
    });
    EACH_VECTOR(at, count, size, {
      const floats emit = sigmoid(PART(gates, a.places[OUTPUT_GATE]));
      const floats hidden = emit * hyperbolic_tangent(PART(next, CELL));
      SET_PART(gates, a.places[OUTPUT_GATE], emit);
      SET_PART(next, HIDDEN, hidden);
      SET_PART(a.y + row * a.y_stride, 0, hidden);
    });
  }
  return 0;
}

KERNEL(lstm_gradient) {
  (void)task;
  const struct lstm_gradient_args a = *args;
  const int64_t size = a.size;
  for (int64_t row = 0; row < a.rows; row++) {
    const float *record = a.record + row * LSTM_PARTS * size, *gates = record + LSTM_GATES * size;
    float *dgates = a.dgates + row * 4 * size;
    EACH_VECTOR(at, count, size, {
      const floats admit = PART(gates, INPUT_GATE), retain = PART(gates, FORGET_GATE);
      const floats candidate = PART(gates, CANDIDATE), emit = PART(gates, OUTPUT_GATE);
      const floats shown = hyperbolic_tangent(PART(a.next + row * LSTM_PARTS * size, CELL));
      const floats dh = PART(a.dh, row) + PART(a.dy + row * a.dy_stride, 0);
      const floats dc = PART(a.dc, row) + through_tanh(dh * emit, shown);
      SET_PART(dgates, INPUT_GATE, through_sigmoid(dc * candidate, admit));
      SET_PART(dgates, FORGET_GATE, through_sigmoid(dc * PART(record, CELL), retain));
      SET_PART(dgates, CANDIDATE, through_tanh(dc * admit, candidate));
      SET_PART(dgates, OUTPUT_GATE, through_sigmoid(dh * shown, emit));
      SET_PART(a.dc, row, flushed(dc * retain));
    });
  }
  return 0;
}

KERNEL(gru_gates) {
  (void)task;
  const struct gru_gates_args a = *args;
  const int64_t size = a.size;
  for (int64_t row = 0; row < a.rows; row++) {
    float *record = a.record + row * GRU_PARTS * size, *gates = record + GRU_GATES * size;
    float *shares = a.shares + row * 3 * size;
    EACH_VECTOR(at, count, size, {
      const floats update = sigmoid(PART(gates, UPDATE_GATE) + PART(shares, UPDATE_GATE));
      const floats reset = sigmoid(PART(gates, RESET_GATE) + PART(shares, RESET_GATE));
      SET_PART(gates, UPDATE_GATE, update);
      SET_PART(gates, RESET_GATE, reset);
      if (a.resets_after) {
        SET_PART(record, RECALLED, PART(shares, CANDIDATE));
        SET_PART(shares, CANDIDATE, reset * PART(shares, CANDIDATE));
      } else {
        SET_PART(record, RECALLED, reset * PART(record, HIDDEN));
      }
    });
  }
  return 0;
}

KERNEL(gru_state) {
  (void)task;
  const struct gru_state_args a = *args;
  const int64_t size = a.size;
  for (int64_t row = 0; row < a.rows; row++) {
    float *record = a.record + row * GRU_PARTS * size, *gates = record + GRU_GATES * size;
    const int64_t length = a.lengths ? a.lengths[row] : a.steps;
    if (length < 0 || length > a.steps) return 1;
    const bool has_ended = a.time >= length;
    EACH_VECTOR(at, count, size, {
      const floats share = PART(a.shares + row * 3 * size, CANDIDATE), old = PART(record, HIDDEN);
      const floats candidate = hyperbolic_tangent(PART(gates, CANDIDATE) + share);
      const floats hidden = multiply_add(PART(gates, UPDATE_GATE), old - candidate, candidate);
      SET_PART(gates, CANDIDATE, candidate);
      SET_PART(a.next + row * GRU_PARTS * size, HIDDEN, has_ended ? old : hidden);
      SET_PART(a.y + row * a.y_stride, 0, has_ended ? splat(0) : hidden);
    });
  }
  return 0;
}

KERNEL(gru_state_gradient) {
  (void)task;
  const struct gru_state_gradient_args a = *args;
  const int64_t size = a.size;
  for (int64_t row = 0; row < a.rows; row++) {
    const float *record = a.record + row * GRU_PARTS * size, *gates = record + GRU_GATES * size;
    float *dgates = a.dgates + row * 3 * size;
    if (a.lengths && a.time >= a.lengths[row]) {
      memset(dgates, 0, 3 * size * sizeof(float));
      continue;
    }
    EACH_VECTOR(at, count, size, {
      const floats update = PART(gates, UPDATE_GATE), candidate = PART(gates, CANDIDATE);
      const floats dh = PART(a.dh, row) + PART(a.dy + row * a.dy_stride, 0);
      const floats change = PART(record, HIDDEN) - candidate;
      SET_PART(dgates, UPDATE_GATE, through_sigmoid(dh * change, update));
      SET_PART(dgates, CANDIDATE, through_tanh(dh * (1 - update), candidate));
      SET_PART(a.dh, row, flushed(dh * update));
    });
  }
  return 0;
}

KERNEL(gru_gates_gradient) {
  (void)task;
  const struct gru_gates_gradient_args a = *args;
  const int64_t size = a.size;
  for (int64_t row = 0; row < a.rows; row++) {
    const float *record = a.record + row * GRU_PARTS * size, *gates = record + GRU_GATES * size;
    float *dgates = a.dgates + row * 3 * size;
    if (a.dshares) {
      float *dshares = a.dshares + row * 3 * size;
      EACH_VECTOR(at, count, size, {
        const floats reset = PART(gates, RESET_GATE), dcandidate = PART(dgates, CANDIDATE);
        const floats dreset = through_sigmoid(dcandidate * PART(record, RECALLED), reset);
        SET_PART(dgates, RESET_GATE, dreset);
        SET_PART(dshares, UPDATE_GATE, PART(dgates, UPDATE_GATE));
        SET_PART(dshares, RESET_GATE, dreset);
        SET_PART(dshares, CANDIDATE, dcandidate * reset);
      });
    } else {
      EACH_VECTOR(at, count, size, {
        const floats reset = PART(gates, RESET_GATE), drecalled = PART(a.drecalled, row);
        SET_PART(dgates, RESET_GATE, through_sigmoid(drecalled * PART(record, HIDDEN), reset));
        SET_PART(a.dh, row, multiply_add(drecalled, reset, PART(a.dh, row)));
      });
    }
  }
  return 0;
}
