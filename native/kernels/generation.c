#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "kernel.h"

#include "args/generation.h"

KERNEL(range) {
  struct share part = share_of(task, args->per_task, args->count);
  if (args->element == ELEMENT_FLOAT32) {
    const double start = args->start ? *(const float *)args->start : args->first;
    const double delta = args->delta ? *(const float *)args->delta : 1;
    for (int64_t i = part.begin; i < part.end; i++) ((float *)args->out)[i] = start + i * delta;
    return 0;
  }
  const bool wide = args->element == ELEMENT_INT64;
  const uint64_t start = args->start ? index_at(args->start, 0, wide) : args->first;
  const uint64_t delta = args->delta ? index_at(args->delta, 0, wide) : 1;
  for (int64_t i = part.begin; i < part.end; i++) {
    store_index(args->out, i, wide, start + i * delta);
  }
  return 0;
}

// From the system in each task, so that nothing is kept and a forked child repeats nothing.
static uint64_t fresh_seed(int64_t task) {
  uint64_t seed;
  if (syscall(SYS_getrandom, &seed, sizeof seed, 0) == sizeof seed) return seed;
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return ((uint64_t)now.tv_sec << 30 | now.tv_nsec) ^ (uint64_t)task << 48;
}

// Two vectors in [0, 1), from the SplitMix64 generator.
INLINE void draw_uniform(uint64_t *state, floats drawn[2]) {
  uint64_t bits[LANES];
  for (int i = 0; i < LANES; i++) {
    uint64_t z = *state += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    bits[i] = z ^ z >> 31;
  }
  unsigneds halves[2];
  memcpy(halves, bits, sizeof halves);
  for (int i = 0; i < 2; i++) drawn[i] = to_floats((ints)(halves[i] >> 8)) * 0x1p-24f;
}

// Box and Muller's transform.
INLINE void make_normal(floats drawn[2]) {
  floats radius = square_root(-2 * logarithm_of_normal(1 - drawn[0]));
  floats angle = drawn[1] * 6.283185307f;
  for (int i = 0; i < 2; i++) drawn[i] = radius * sine_of_bounded(angle, i);
}

KERNEL(random) {
  struct share part = share_of(task, args->per_task, args->count);
  const floats mean = splat(args->mean), scale = splat(args->scale);
  uint64_t state = fresh_seed(task);
  for (int64_t at = part.begin; at < part.end;) {
    floats drawn[2];
    draw_uniform(&state, drawn);
    if (args->is_normal) make_normal(drawn);
    for (int i = 0; i < 2 && at < part.end; i++, at += LANES) {
      store_first(args->out + at, multiply_add(drawn[i], scale, mean), part.end - at);
    }
  }
  return 0;
}
