// Integer reductions and running sums: plain loops, which the compiler makes vectors of.
#include "kernel.h"

#include "args/rows.h"

INLINE int64_t neutral(enum reduction reduction) {
  if (reduction == REDUCTION_MAXIMUM) return INT64_MIN;
  return reduction == REDUCTION_MINIMUM ? INT64_MAX : reduction == REDUCTION_PRODUCT;
}

INLINE int64_t absorb(enum reduction reduction, int64_t total, int64_t x) {
  const uint64_t bits = x;
  if (reduction == REDUCTION_MAXIMUM) return max(total, x);
  if (reduction == REDUCTION_MINIMUM) return min(total, x);
  if (reduction == REDUCTION_PRODUCT) return total * bits;
  if (reduction == REDUCTION_SUM_OF_SQUARES) return total + bits * bits;
  return total + (reduction == REDUCTION_SUM_OF_MAGNITUDES && x < 0 ? -bits : bits);
}

#define MOST_COLUMNS 256

// The adjacent lines from `line` on, within one outer position and a task's share.
struct columns {
  int64_t start, count;  // `start` is the offset of the first line's first element.
};

INLINE struct columns columns_at(int64_t line, int64_t end, int64_t length, int64_t inner) {
  const int64_t column = line % inner, count = min(min(inner - column, end - line), MOST_COLUMNS);
  return (struct columns){(line - column) * length + column, count};
}

INLINE void reduce_lines(const struct reduce_integers_args *args, struct share lines,
                         enum reduction reduction, bool wide) {
  const int64_t length = args->length, inner = args->inner;
  for (int64_t line = lines.begin; inner == 1 && line < lines.end; line++) {
    int64_t total = neutral(reduction);
    for (int64_t i = 0; i < length; i++) {
      total = absorb(reduction, total, index_at(args->x, line * length + i, wide));
    }
    store_index(args->out, line, wide, total);
  }
  for (int64_t line = lines.begin; inner > 1 && line < lines.end;) {
    struct columns columns = columns_at(line, lines.end, length, inner);
    int64_t totals[MOST_COLUMNS];
    for (int64_t j = 0; j < columns.count; j++) totals[j] = neutral(reduction);
    for (int64_t i = 0, at = columns.start; i < length; i++, at += inner) {
      for (int64_t j = 0; j < columns.count; j++) {
        totals[j] = absorb(reduction, totals[j], index_at(args->x, at + j, wide));
      }
    }
    for (int64_t j = 0; j < columns.count; j++) store_index(args->out, line++, wide, totals[j]);
  }
}

#define SPECIALISED(kind)                                    \
  case kind:                                                 \
    if (args->wide) reduce_lines(args, lines, kind, true);   \
    if (!args->wide) reduce_lines(args, lines, kind, false); \
    break

KERNEL(reduce_integers) {
  struct share lines = share_of(task, args->per_task, args->outer * args->inner);
  switch ((enum reduction)args->reduction) {
    SPECIALISED(REDUCTION_SUM);
    SPECIALISED(REDUCTION_SUM_OF_SQUARES);
    SPECIALISED(REDUCTION_SUM_OF_MAGNITUDES);
    SPECIALISED(REDUCTION_PRODUCT);
    SPECIALISED(REDUCTION_MAXIMUM);
    SPECIALISED(REDUCTION_MINIMUM);
  }
  return 0;
}

#define ACCUMULATE(name, type)                                                                  \
  static void name(const struct cumulative_sum_args *args, struct columns columns) {            \
    const int64_t step = args->reverse ? -args->inner : args->inner;                            \
    const int64_t first = columns.start + (args->reverse ? args->length - 1 : 0) * args->inner; \
    const type *x = (const type *)args->x + first;                                              \
    type *out = (type *)args->out + first, total = 0;                                           \
    for (int64_t j = 0; j < columns.count; j++) out[j] = args->exclusive ? 0 : x[j];            \
    if (args->exclusive) x -= step;                                                             \
    if (columns.count == 1) total = *out;                                                       \
    for (int64_t i = 1, at = step; i < args->length; i++, at += step) {                         \
      if (columns.count == 1) {                                                                 \
        out[at] = total += x[at];                                                               \
        continue;                                                                               \
      }                                                                                         \
      for (int64_t j = at; j < at + columns.count; j++) out[j] = out[j - step] + x[j];          \
    }                                                                                           \
  }

ACCUMULATE(accumulate_floats, float)
ACCUMULATE(accumulate_int32, uint32_t)
ACCUMULATE(accumulate_int64, uint64_t)

KERNEL(cumulative_sum) {
  struct share lines = share_of(task, args->per_task, args->outer * args->inner);
  for (int64_t line = lines.begin; line < lines.end;) {
    struct columns columns = columns_at(line, lines.end, args->length, args->inner);
    if (args->element == ELEMENT_FLOAT32) accumulate_floats(args, columns);
    if (args->element == ELEMENT_INT32) accumulate_int32(args, columns);
    if (args->element == ELEMENT_INT64) accumulate_int64(args, columns);
    line += columns.count;
  }
  return 0;
}
