// The check that keeps NaN and overflow out of a model's weights.
#include "kernel.h"

#include "args/bounds.h"

INLINE ints magnitude_bits(floats x) { return (ints)x & INT32_MAX; }

// NaN if there is one: as integers, magnitudes keep their order and NaN comes after infinity.
static float largest_magnitude(const float *x, int64_t size) {
  ints largest = {0};
  EACH_VECTOR(at, count, size, {
    const ints bits = magnitude_bits(load_first(x + at, count)), is_larger = bits > largest;
    largest = (bits & is_larger) | (largest & ~is_larger);
  });
  int32_t bits = 0;
  for (int i = 0; i < LANES; i++) bits = max(bits, largest[i]);
  float magnitude;
  memcpy(&magnitude, &bits, sizeof magnitude);
  return magnitude;
}

KERNEL(within) {
  const struct share part = share_of(task, args->per_task, args->size);
  const float *x = args->x + part.begin;
  const int64_t size = part.end - part.begin;
  if (args->factor) {
    const double factor = largest_magnitude(args->factor, args->factor_size);
    return !(factor * largest_magnitude(x, size) <= args->high);
  }
  const float low = args->low, high = args->high;
  ints is_inside = first_lanes(LANES);
  EACH_VECTOR(at, count, size, {
    const floats values = load_first(x + at, count);
    is_inside &= (values >= low) & (values <= high);
  });
  for (int i = 0; i < LANES; i++) {
    if (!is_inside[i]) return 1;
  }
  return 0;
}
