#include "kernel.h"

#include "args/recurrent.h"

// Through tanh, which needs one division and no exponential. Its absolute error is what counts.
INLINE floats logistic(floats x) {
  return multiply_add(hyperbolic_tangent(0.5f * x), splat(0.5f), splat(0.5f));
}

INLINE floats gate(const float *x, int64_t count) { return logistic(load_first(x, count)); }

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

KERNEL(gru_cell) {
  const int64_t size = args->size;
  struct share rows = share_of(task, args->rows_per_task, args->rows);
  for (int64_t row = rows.begin; row < rows.end; row++) {
    const float *given = args->from_input + row * 3 * size;
    const float *recalled = args->from_state + row * 3 * size;
    float *state = args->state + row * size, *out = args->out + row * size;
    const int64_t length = args->lengths ? index_at(args->lengths, row, args->wide) : args->steps;
    if (length < 0 || length > args->steps) return 1;
    if (args->time >= length) {
      memset(out, 0, size * sizeof(float));
      continue;
    }
    EACH_VECTOR(at, count, size, {
      const int64_t second = size + at, third = 2 * size + at;
      floats update = logistic(load_first(given + at, count) + load_first(recalled + at, count));
      floats reset =
          logistic(load_first(given + second, count) + load_first(recalled + second, count));
      floats candidate = hyperbolic_tangent(multiply_add(reset, load_first(recalled + third, count),
                                                         load_first(given + third, count)));
      floats next = multiply_add(update, load_first(state + at, count) - candidate, candidate);
      store_first(state + at, next, count);
      store_first(out + at, next, count);
    });
  }
  return 0;
}
