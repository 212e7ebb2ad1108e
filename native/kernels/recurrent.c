#include "kernel.h"

#include "args/recurrent.h"

// Through tanh, which needs one division and no exponential. Its absolute error is what counts.
INLINE floats gate(const float *x, int64_t count) {
  return multiply_add(hyperbolic_tangent(0.5f * load_first(x, count)), splat(0.5f), splat(0.5f));
}

KERNEL(lstm_cell) {
  const int64_t size = args->size;
  struct share rows = share_of(task, args->rows_per_task, args->rows);
  for (int64_t row = rows.begin; row < rows.end; row++) {
    const float *gates = args->gates + row * 4 * size;
    float *cell = args->cell + row * size, *hidden = args->hidden + row * args->hidden_stride;
    EACH_VECTOR(at, count, size, {
      floats candidate = hyperbolic_tangent(load_first(gates + 3 * size + at, count));
      floats kept = gate(gates + 2 * size + at, count) * load_first(cell + at, count);
      store_first(cell + at, multiply_add(gate(gates + at, count), candidate, kept), count);
    });
    EACH_VECTOR(at, count, size, {
      floats state = hyperbolic_tangent(load_first(cell + at, count));
      store_first(hidden + at, gate(gates + size + at, count) * state, count);
    });
  }
  return 0;
}
