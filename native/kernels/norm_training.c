// Batch normalisation by a batch's own statistics, and the gradients of batch and layer norms.
#include "kernel.h"

#include "args/norm_training.h"

// Rows that are summed in registers before they join a task's partials.
#define GROUP 8

// Merges `rows` rows into the moments of the `seen` before them. Squares are taken about each
// group's own mean, so a large mean costs no digits, and x is still read only once.
INLINE void absorb_rows(const float *x, float *means, int64_t channels, int64_t seen, int rows) {
  float *squares = means + channels;
  const float share = (float)rows / (seen + rows);
  EACH_VECTOR(c, count, channels, {
    floats values[GROUP], sum = splat(0);
    UNROLLED for (int r = 0; r < rows; r++) {
      __builtin_prefetch(x + GROUP * (channels + c) + r * LANES);
      sum += values[r] = load_first(x + r * channels + c, count);
    }
    const floats mean = sum * (1.0f / rows), old = load_first(means + c, count), gap = mean - old;
    floats spread = gap * (seen * share) * gap;
    UNROLLED for (int r = 0; r < rows; r++) {
      spread = multiply_add(values[r] - mean, values[r] - mean, spread);
    }
    store_first(means + c, old + gap * share, count);
    add_to(squares + c, spread, count);
  });
}

INLINE float *cleared_partials(float *partials, int64_t task, int64_t channels) {
  return memset(partials + task * 2 * channels, 0, 2 * channels * sizeof(float));
}

KERNEL(moments) {
  const int64_t channels = args->channels;
  const struct share rows = share_of(task, args->rows_per_task, args->rows);
  float *partials = cleared_partials(args->partials, task, channels);
  int64_t row = rows.begin;
  for (; row + GROUP <= rows.end; row += GROUP) {
    absorb_rows(args->x + row * channels, partials, channels, row - rows.begin, GROUP);
  }
  for (; row < rows.end; row++) {
    absorb_rows(args->x + row * channels, partials, channels, row - rows.begin, 1);
  }
  return 0;
}

KERNEL(merge_moments) {
  (void)task;
  const int64_t channels = args->channels;
  EACH_VECTOR(c, count, channels, {
    floats mean = splat(0), squares = splat(0);
    const float *part = args->partials + c;
    for (int64_t seen = 0; seen < args->rows; seen += args->rows_per_task, part += 2 * channels) {
      const int64_t rows = min(args->rows_per_task, args->rows - seen);
      const float share = (float)rows / (seen + rows);
      const floats gap = load_first(part, count) - mean;
      mean += gap * share;
      squares += load_first(part + channels, count) + gap * (seen * share) * gap;
    }
    store_first(args->mean + c, mean, count);
    store_first(args->variance + c, squares / (float)args->rows, count);
  });
  return 0;
}

KERNEL(batch_norm) {
  const struct batch_norm_args a = *args;
  const floats low = splat(a.low), high = splat(a.high);
  const struct share rows = share_of(task, a.rows_per_task, a.rows);
  for (int64_t at = rows.begin * a.channels; at < rows.end * a.channels; at += a.channels) {
    EACH_VECTOR(c, count, a.channels, {
      floats centred = load_first(a.x + at + c, count) - load_first(a.mean + c, count);
      floats factor = load_first(a.factor + c, count), offset = load_first(a.offset + c, count);
      store_first(a.out + at + c, clamp(multiply_add(centred, factor, offset), low, high), count);
    });
  }
  return 0;
}

// It repeats batch_norm's arithmetic exactly, which is cheaper than keeping that result.
INLINE floats through_clamp(floats dy, floats centred, floats factor, floats offset, floats high) {
  floats y = multiply_add(centred, factor, offset);
  return (floats)((ints)dy & (y > 0) & (y <= high));
}

INLINE void sum_rows(const struct batch_norm_sums_args *a, float *sums, int64_t row, int rows) {
  const int64_t channels = a->channels;
  const float *x = a->x + row * channels, *dy = a->dy + row * channels;
  const floats high = splat(a->high);
  EACH_VECTOR(c, count, channels, {
    const floats mean = load_first(a->mean + c, count), factor = load_first(a->factor + c, count);
    const floats offset = a->offset ? load_first(a->offset + c, count) : splat(0);
    floats plain = splat(0), weighted = splat(0);
    UNROLLED for (int r = 0; r < rows; r++) {
      __builtin_prefetch((r % 2 ? x : dy) + GROUP * (channels + c) + r / 2 * 2 * LANES);
      floats centred = load_first(x + r * channels + c, count) - mean;
      floats g = load_first(dy + r * channels + c, count);
      if (a->offset) g = through_clamp(g, centred, factor, offset, high);
      plain += g;
      weighted = multiply_add(g, centred, weighted);
    }
    add_to(sums + c, plain, count);
    add_to(sums + channels + c, weighted, count);
  });
}

KERNEL(batch_norm_sums) {
  const struct batch_norm_sums_args a = *args;
  const struct share rows = share_of(task, a.rows_per_task, a.rows);
  float *sums = cleared_partials(a.partials, task, a.channels);
  int64_t row = rows.begin;
  for (; row + GROUP <= rows.end; row += GROUP) sum_rows(&a, sums, row, GROUP);
  for (; row < rows.end; row++) sum_rows(&a, sums, row, 1);
  return 0;
}

KERNEL(batch_norm_gradient) {
  const struct batch_norm_gradient_args a = *args;
  const floats high = splat(a.high);
  const struct share rows = share_of(task, a.rows_per_task, a.rows);
  for (int64_t at = rows.begin * a.channels; at < rows.end * a.channels; at += a.channels) {
    EACH_VECTOR(c, count, a.channels, {
      floats centred = load_first(a.x + at + c, count) - load_first(a.mean + c, count);
      floats g = load_first(a.dy + at + c, count), factor = load_first(a.factor + c, count);
      if (a.offset) g = through_clamp(g, centred, factor, load_first(a.offset + c, count), high);
      if (a.slope) g -= load_first(a.slope + c, count) * centred + load_first(a.shift + c, count);
      store_first(a.dx + at + c, g * factor, count);
    });
  }
  return 0;
}

KERNEL(layer_norm_gradient) {
  const struct layer_norm_gradient_args a = *args;
  const struct share rows = share_of(task, a.rows_per_task, a.rows);
  float *dgamma = cleared_partials(a.partials, task, a.channels), *dbeta = dgamma + a.channels;
  for (int64_t row = rows.begin; row < rows.end; row++) {
    const float *x = a.x + row * a.channels, *dy = a.dy + row * a.channels;
    const float mean = a.mean[row], factor = 1 / sqrtf(a.variance[row] + (float)a.epsilon);
    floats plain = splat(0), weighted = splat(0);
    EACH_VECTOR(c, count, a.channels, {
      floats normal = (load_first(x + c, count) - mean) * factor, g = load_first(dy + c, count);
      floats scaled = g * load_first(a.gamma + c, count);
      plain += scaled;
      weighted = multiply_add(scaled, normal, weighted);
      add_to(dgamma + c, g * normal, count);
      add_to(dbeta + c, g, count);
    });
    const float shift = sum_lanes(plain) / a.channels, slope = sum_lanes(weighted) / a.channels;
    EACH_VECTOR(c, count, a.channels, {
      floats normal = (load_first(x + c, count) - mean) * factor;
      floats scaled = load_first(dy + c, count) * load_first(a.gamma + c, count);
      store_first(a.dx + row * a.channels + c, (scaled - shift - normal * slope) * factor, count);
    });
  }
  return 0;
}
