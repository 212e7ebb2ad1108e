// ArgMax, ArgMin and TopK. Values become int32 scores, of which the highest is the best.
#include "kernel.h"

#include "args/rows.h"

INLINE ints scores_of(const struct best_args *args, floats x) {
  if (!args->is_float) return args->largest ? (ints)x : ~(ints)x;
  x = args->largest ? x : -x;
  ints bits = (ints)choose(x == x, x, splat(-INFINITY)), sign = bits >> 31;
  return ((bits & INT32_MAX) ^ sign) - sign;  // Both zeros score 0.
}

INLINE ints pick(ints mask, ints if_set, ints if_clear) {
  return (ints)choose(mask, (floats)if_set, (floats)if_clear);
}

// The best of each of `count` adjacent lines.
static void best_of_columns(const struct best_args *args, const float *x, int32_t *out,
                            int64_t count) {
  ints best = scores_of(args, load_first(x, count)), places = {0};
  for (int32_t i = 1; i < args->length; i++) {
    ints scores = scores_of(args, load_first(x + i * args->inner, count)), wins = scores > best;
    best = pick(wins, scores, best), places = pick(wins, (ints){0} + i, places);
  }
  store_first((float *)out, (floats)places, count);
}

// A score above a place, so that a higher key is better and no two are equal.
INLINE uint64_t key_of(int32_t score, int64_t place) {
  return (uint64_t)((uint32_t)score ^ 1u << 31) << 32 | (uint32_t)~place;
}

INLINE int32_t score_in(uint64_t key) { return key >> 32 ^ 1u << 31; }
INLINE int32_t place_in(uint64_t key) { return ~key; }

// The best of a line of adjacent values. Each lane finds its own, and then they meet.
static int32_t best_of_run(const struct best_args *args, const float *x) {
  const ints worst = (ints){0} + INT32_MIN;
  ints best = worst, starts = {0};
  EACH_VECTOR(at, count, args->length, {
    ints scores = scores_of(args, load_first(x + at, count));
    ints wins = (scores > best) & first_lanes(count);
    best = pick(wins, scores, best), starts = pick(wins, (ints){0} + (int32_t)at, starts);
  });
  uint64_t winner = 0;
  for (int i = 0; i < LANES; i++) {
    uint64_t key = key_of(best[i], starts[i] + i);
    winner = key > winner ? key : winner;
  }
  return place_in(winner);
}

// Puts `key` at `at` or below it, in a heap whose root is its least key.
static void sink(uint64_t *heap, int64_t size, int64_t at, uint64_t key) {
  for (int64_t child; (child = 2 * at + 1) < size; at = child) {
    child += child + 1 < size && heap[child + 1] < heap[child];
    if (key < heap[child]) break;
    heap[at] = heap[child];
  }
  heap[at] = key;
}

static void make_heap(uint64_t *heap, int64_t size) {
  for (int64_t at = size / 2 - 1; at >= 0; at--) sink(heap, size, at, heap[at]);
}

INLINE floats load_line(const float *x, int64_t stride, int64_t count) {
  if (stride == 1) return load_first(x, count);
  float values[LANES] = {0};
  for (int64_t i = 0; i < count; i++) memcpy(values + i, x + i * stride, sizeof(float));
  return load(values);
}

static void best_of_line(const struct best_args *args, const float *x, int32_t *out) {
  const int64_t size = args->count, stride = args->inner;
  uint64_t *heap = args->heap;
  EACH_VECTOR(at, count, args->length, {
    ints scores = scores_of(args, load_line(x + at * stride, stride, count));
    // Few of a whole vocabulary ever enter the heap.
    const bool matters = at < size || any_lane(scores > score_in(heap[0]));
    for (int64_t i = 0; matters && i < count; i++) {
      const uint64_t key = key_of(scores[i], at + i);
      if (at + i < size) heap[at + i] = key;
      if (at + i == size - 1) make_heap(heap, size);
      if (at + i >= size && key > heap[0]) sink(heap, size, 0, key);
    }
  });
  if (!args->ranked) {
    for (int64_t i = 0; i < size; i++) heap[i] = (uint32_t)heap[i];
    make_heap(heap, size);
  }
  for (int64_t last = size - 1; last >= 0; last--) {
    out[last * stride] = place_in(heap[0]);
    sink(heap, last, 0, heap[last]);
  }
}

KERNEL(best) {
  const int64_t inner = args->inner;
  struct share lines = share_of(task, args->per_task, args->outer * inner);
  for (int64_t line = lines.begin, taken; line < lines.end; line += taken) {
    const int64_t column = line % inner;
    const float *x = (const float *)args->x + (line - column) * args->length + column;
    int32_t *out = args->out + (line - column) * args->count + column;
    taken = args->count > 1 ? 1 : min(min(inner - column, lines.end - line), LANES);
    if (args->count > 1) {
      best_of_line(args, x, out);
    } else if (inner > 1) {
      best_of_columns(args, x, out, taken);
    } else {
      *out = best_of_run(args, x);
    }
  }
  return 0;
}
