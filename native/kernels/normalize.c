// Softmax and layer normalisation. Each goes over a few rows at a time, pass by pass, so that one
// row's closing sum overlaps the next row's work.
#include "reduce.h"

#define GROUP 4

// Writes x * scale + mask, and gives its largest value. A NaN shows later, in the sum.
INLINE float write_scores(const struct softmax_args *args, int64_t row) {
  const float *x = args->x + row * args->length;
  const float *mask = args->mask ? args->mask + row * args->mask_stride : NULL;
  float *out = args->out + row * args->length;
  const floats scale = splat(args->scale), nothing = splat(-INFINITY);
  const int64_t length = args->length;
  floats peak = nothing;
  EACH_VECTOR(at, count, length, {
    floats score = load_first(x + at, count) * scale;
    if (mask) score += load_first(mask + at, count);
    store_first(out + at, score, count);
    peak = at_least(peak, count == LANES ? score : choose(first_lanes(count), score, nothing));
  });
  EACH_HALVING(distance, peak = at_least(peak, swap_lanes(peak, distance)));
  return peak[0];
}

// The sum of e^(score - peak). With `keeps`, the terms replace the scores.
INTERLEAVED static float sum_weights(float *scores, int64_t length, float peak, bool keeps) {
  floats total = splat(0);
  int64_t at = 0;
  while (at + ABREAST * LANES <= length) {
    floats partial = splat(0);
    for (int terms = 0; terms < SUM_BLOCK && at + ABREAST * LANES <= length; terms++) {
      floats weights[ABREAST];
      UNROLLED for (int i = 0; i < ABREAST; i++) {
        weights[i] = exp_bounded(load(scores + at + i * LANES) - peak);
      }
      UNROLLED for (int i = 0; i < ABREAST; i++, at += LANES) {
        if (keeps) store(scores + at, weights[i]);
        partial += weights[i];
      }
    }
    total += partial;
  }
  for (; at < length; at += LANES) {
    int64_t count = min(LANES, length - at);
    floats weight = exp_bounded(load_first(scores + at, count) - peak);
    if (keeps) store_first(scores + at, weight, count);
    total += choose(first_lanes(count), weight, splat(0));
  }
  return sum_lanes(total);
}

KERNEL(softmax) {
  const int64_t length = args->length;
  const bool logarithm = args->logarithm;
  struct share rows = share_of(task, args->rows_per_task, args->rows);
  for (int64_t first = rows.begin; first < rows.end; first += GROUP) {
    const int64_t group = min(GROUP, rows.end - first);
    float peaks[GROUP], sums[GROUP], *out = args->out + first * length;
    for (int i = 0; i < group; i++) peaks[i] = write_scores(args, first + i);
    for (int i = 0; i < group; i++) {
      sums[i] = sum_weights(out + i * length, length, peaks[i], !logarithm);
    }
    for (int i = 0; i < group; i++, out += length) {
      if (args->clears_nan && isnan(sums[i])) {
        memset(out, 0, length * sizeof(float));
        continue;
      }
      const float peak = peaks[i], term = logarithm ? logf(sums[i]) : 1 / sums[i];
      EACH_VECTOR(at, count, length, {
        floats value = load_first(out + at, count);
        store_first(out + at, logarithm ? value - peak - term : value * term, count);
      });
    }
  }
  return 0;
}

KERNEL(normalize) {
  const int64_t length = args->length;
  const float *gamma = args->gamma, *beta = args->beta;
  struct share rows = share_of(task, args->rows_per_task, args->rows);
  for (int64_t first = rows.begin; first < rows.end; first += GROUP) {
    const int64_t group = min(GROUP, rows.end - first);
    const float *x = args->x + first * length;
    float means[GROUP] = {0}, factors[GROUP], *out = args->out + first * length;
    for (int i = 0; i < group && !args->uncentred; i++) {
      means[i] = fold_run(REDUCTION_SUM, x + i * length, length, 0) / length;
    }
    for (int i = 0; i < group; i++) {
      float squares = fold_run(REDUCTION_SUM_OF_SQUARES, x + i * length, length, means[i]);
      factors[i] = 1 / sqrtf(squares / length + (float)args->epsilon);
      if (args->mean) args->mean[first + i] = means[i];
      if (args->variance) args->variance[first + i] = squares / length;
    }
    for (int i = 0; i < group; i++, x += length, out += length) {
      const float mean = means[i], factor = factors[i];
      EACH_VECTOR(at, count, length, {
        floats value = (load_first(x + at, count) - mean) * factor;
        if (gamma) value *= load_first(gamma + at, count);
        if (beta) value += load_first(beta + at, count);
        store_first(out + at, value, count);
      });
    }
  }
  return 0;
}
