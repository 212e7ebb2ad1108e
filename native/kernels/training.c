// Optimisers, dropout, and the kernels that labels steer.
#include "kernel.h"

#include "args/training.h"

typedef uint32_t words __attribute__((vector_size(4 * LANES)));

KERNEL(descend) {
  const struct share part = share_of(task, args->per_task, args->size);
  const float *gradient = args->gradient + part.begin;
  float *weight = args->weight + part.begin, *velocity = args->velocity + part.begin;
  const float rate = *args->rate, momentum = *args->momentum;
  const float decay = args->decay, undamped = 1 - args->dampening;
  const bool starts = args->first && *args->first > 0, coasts = !args->first || momentum > 0;
  const bool nesterov = args->nesterov;
  EACH_VECTOR(at, count, part.end - part.begin, {
    floats w = load_first(weight + at, count), g = load_first(gradient + at, count);
    if (decay) g += decay * w;
    if (starts || coasts) {
      floats v = starts ? g : momentum * load_first(velocity + at, count) + undamped * g;
      store_first(velocity + at, v, count);
      if (coasts) g = nesterov ? g + momentum * v : v;
    }
    store_first(weight + at, w - rate * g, count);
  });
  return 0;
}

KERNEL(adam) {
  double corrected = *args->rate;
  if (args->power1) {
    if (!(*args->power1 < 1 && *args->power2 <= 1)) return 1;
    corrected *= sqrt(1.0 - *args->power2) / (1.0 - *args->power1);
  }
  const struct share part = share_of(task, args->per_task, args->size);
  const float *gradient = args->gradient + part.begin;
  float *weight = args->weight + part.begin;
  float *moment1 = args->moment1 + part.begin, *moment2 = args->moment2 + part.begin;
  const float rate = corrected, beta1 = *args->beta1, beta2 = *args->beta2;
  const float epsilon = *args->epsilon, decay = args->decay ? *args->decay : 0;
  const bool nesterov = args->nesterov;
  EACH_VECTOR(at, count, part.end - part.begin, {
    floats w = load_first(weight + at, count), g = load_first(gradient + at, count);
    floats m = load_first(moment1 + at, count), v = load_first(moment2 + at, count);
    m += (g - m) * (1 - beta1);
    v += (g * g - v) * (1 - beta2);
    store_first(moment1 + at, m, count);
    store_first(moment2 + at, v, count);
    floats step = (nesterov ? beta1 * m + (1 - beta1) * g : m) / (square_root(v) + epsilon);
    if (decay) step += decay * w;
    store_first(weight + at, w - rate * step, count);
  });
  return 0;
}

// MurmurHash3's finaliser: each bit of the result depends on every bit of x.
INLINE words scrambled(words x) {
  x = (x ^ x >> 16) * 0x85ebca6bu;
  x = (x ^ x >> 13) * 0xc2b2ae35u;
  return x ^ x >> 16;
}

KERNEL(dropout) {
  const struct dropout_args a = *args;
  const struct share part = share_of(task, a.per_task, a.size);
  const words seed = scrambled(scrambled((words){0} + (uint32_t)a.key[0]) + (uint32_t)a.stream);
  const words step = scrambled(seed ^ (uint32_t)a.key[1]);
  const int32_t threshold = a.probability * (1 << 30);
  words positions;
  for (int i = 0; i < LANES; i++) positions[i] = part.begin + i;
  EACH_VECTOR(at, count, part.end - part.begin, {
    ints draws = (ints)(scrambled(scrambled(positions ^ seed) + step) >> 2);
    floats mask = choose(draws < threshold, splat(1), splat(0));
    floats x = load_first(a.x + part.begin + at, count);
    store_first(a.mask + part.begin + at, mask, count);
    store_first(a.out + part.begin + at, x * mask * (float)a.scale, count);
    positions += LANES;
  });
  return 0;
}

KERNEL(at_labels) {
  (void)task;
  for (int64_t row = 0; row < args->rows; row++) {
    const int64_t label = index_at(args->labels, row, args->wide);
    if ((uint64_t)label >= (uint64_t)args->classes) return 1;
    float *score = args->scores + row * args->score_stride + label;
    float *value = args->values + row * args->value_stride;
    if (args->adds) {
      *score += *value;
    } else {
      *value = *score;
    }
  }
  return 0;
}

KERNEL(segment_sum) {
  const int64_t length = args->row_length;
  const struct share owned = share_of(task, args->rows_per_task, args->rows);
  memset(args->out + owned.begin * length, 0, (owned.end - owned.begin) * length * sizeof(float));
  for (int64_t i = 0; i < args->count; i++) {
    const int64_t row = index_at(args->ids, i, args->wide);
    if (row < owned.begin || row >= owned.end) continue;
    const float *x = args->x + i * length;
    float *out = args->out + row * length;
    EACH_VECTOR(at, count, length, add_to(out + at, load_first(x + at, count), count));
  }
  return 0;
}
