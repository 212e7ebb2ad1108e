#include "reduce.h"

// Folds down `vectors` adjacent vectors of columns.
INLINE void fold_columns(const struct reduce_args *args, enum reduction reduction, const float *x,
                         float *out, int vectors, int64_t count) {
  const floats nothing = splat(neutral(reduction));
  floats totals[PARTIALS] = {nothing, nothing, nothing, nothing};
  for (int64_t left = args->length; left > 0; left -= SUM_BLOCK) {
    floats partials[PARTIALS] = {nothing, nothing, nothing, nothing};
    for (int64_t terms = min(left, SUM_BLOCK); terms; terms--, x += args->inner) {
      UNROLLED for (int v = 0; v < vectors; v++) {
        partials[v] = absorb(reduction, partials[v], load_first(x + v * LANES, count));
      }
    }
    UNROLLED for (int v = 0; v < vectors; v++) totals[v] = merge(reduction, totals[v], partials[v]);
  }
  UNROLLED for (int v = 0; v < vectors; v++) {
    store_first(out + v * LANES, totals[v] * (float)args->scale, count);
  }
}

INLINE void reduce_part(const struct reduce_args *args, struct share part, enum reduction kind) {
  const int64_t inner = args->inner, length = args->length;
  for (int64_t at = part.begin; at < part.end;) {
    if (inner == 1) {
      args->out[at] = fold_run(kind, args->x + at * length, length, 0) * args->scale;
      at++;
      continue;
    }
    const int64_t column = at % inner, columns = min(inner - column, part.end - at);
    const float *x = args->x + (at - column) * length + column;
    if (columns >= PARTIALS * LANES) {
      fold_columns(args, kind, x, args->out + at, PARTIALS, LANES);
      at += PARTIALS * LANES;
    } else {
      fold_columns(args, kind, x, args->out + at, 1, min(columns, LANES));
      at += min(columns, LANES);
    }
  }
}

#define SPECIALISED(kind)          \
  case kind:                       \
    reduce_part(args, part, kind); \
    break

KERNEL(reduce) {
  struct share part = share_of(task, args->per_task, args->outer * args->inner);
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
