#include "walk.h"

#include "args/indexing.h"

// The place on an axis that an index names, or -1.
INLINE int64_t checked_index(const void *indices, int64_t position, bool wide, int64_t length) {
  int64_t index = index_at(indices, position, wide);
  if (index < 0) index += length;
  return (uint64_t)index < (uint64_t)length ? index : -1;
}

INLINE int gather_rows(const struct gather_args *args, struct share rows, int64_t row_bytes) {
  const int64_t length = args->length;
  const char *x = args->x + rows.begin / args->count * length * row_bytes;
  int64_t position = rows.begin % args->count;
  for (int64_t row = rows.begin; row < rows.end; row++) {
    const int64_t index = checked_index(args->indices, position, args->wide, length);
    if (index < 0) return 1;
    memcpy(args->out + row * row_bytes, x + index * row_bytes, row_bytes);
    if (++position == args->count) position = 0, x += length * row_bytes;
  }
  return 0;
}

KERNEL(gather) {
  struct share rows = share_of(task, args->rows_per_task, args->outer * args->count);
  return args->row_bytes == 4 ? gather_rows(args, rows, 4)
                              : gather_rows(args, rows, args->row_bytes);
}

INLINE void copy_bytes(char *out, const char *x, int64_t count) {
  if (count == 4) memcpy(out, x, 4);  // Which needs no call.
  if (count != 4) memcpy(out, x, count);
}

KERNEL(gather_slices) {
  struct share rows = share_of(task, args->rows_per_task, args->count);
  for (int64_t row = rows.begin; row < rows.end; row++) {
    int64_t source = 0;
    for (int64_t axis = 0; axis < args->depth; axis++) {
      const int64_t size = args->shape[axis];
      const int64_t index =
          checked_index(args->indices, row * args->depth + axis, args->wide, size);
      if (index < 0) return 1;
      source = source * size + index;
    }
    copy_bytes(args->out + row * args->row_bytes, args->x + source * args->row_bytes,
               args->row_bytes);
  }
  return 0;
}

KERNEL(index_elements) {
  const int64_t (*strides)[WALK_RANK] = args->walk.strides;
  EACH_RUN(cursor, args, task) {
    for (int64_t i = 0; i < cursor.length; i++) {
      const char *given = cursor.at[1] + i * strides[1][0];
      const int64_t index = checked_index(given, 0, args->wide, args->length);
      if (index < 0) return 1;
      char *item = cursor.at[0] + i * strides[0][0];
      char *place = cursor.at[2] + i * strides[2][0] + index * args->stride;
      copy_bytes(args->scatters ? place : item, args->scatters ? item : place, args->item);
    }
  }
  return 0;
}

// How many updates ahead a scatter asks for its destination.
#define SCATTER_AHEAD 64

INLINE floats merged(enum scatter_mode mode, floats old, floats update) {
  if (mode == SCATTER_ADD) return old + update;
  // As in fmax, a NaN loses to a number.
  return mode == SCATTER_MAXIMUM ? choose(old != old, update, at_least(old, update)) : update;
}

INLINE float merged_value(enum scatter_mode mode, float old, float update) {
  if (mode != SCATTER_MAXIMUM) return mode == SCATTER_ADD ? old + update : update;
  if (__builtin_expect(old != old, 0)) return update;
  return update > old ? update : old;
}

// The quick way for one task that takes every update, each one value at one int32 index. It leaves
// the last few, and stops at an index that is negative or too large. Gives how many it has done.
INLINE int64_t scatter_ordinary_values(const struct scatter_args *args, enum scatter_mode mode) {
  const int32_t *indices = args->indices;
  const float *updates = args->updates;
  float *const target = args->out;
  const int64_t end = args->count - SCATTER_AHEAD;
  const uint64_t rows = args->rows;
  int64_t i = 0;
  _Pragma("GCC unroll 4") for (; i < end; i++) {
    const uint64_t row = indices[i];
    if (row >= rows) break;
    __builtin_prefetch((void *)((uintptr_t)target + indices[i + SCATTER_AHEAD] * sizeof(float)), 1);
    target[row] = merged_value(mode, target[row], updates[i]);
  }
  return i;
}

// With `simple`, each update is one value at one int32 index.
INLINE int scatter_rows(const struct scatter_args *args, struct share owned, enum scatter_mode mode,
                        bool simple) {
  const int64_t length = simple ? 1 : args->row_length, depth = simple ? 1 : args->depth;
  const int64_t updates = args->count;
  const bool wide = !simple && args->wide;
  const bool owns_all = owned.end - owned.begin == args->rows;
  const int64_t done = simple && owns_all ? scatter_ordinary_values(args, mode) : 0;
  const float *update = args->updates + done;
  float *const target = args->out, unowned = 0;
  const int64_t first_size = args->shape[0];
  for (int64_t i = done; i < updates; i++, update += length) {
    if (depth == 1 && i + SCATTER_AHEAD < updates) {  // Unchecked, as a prefetch cannot fault.
      uint64_t row = index_at(args->indices, i + SCATTER_AHEAD, wide);
      __builtin_prefetch((void *)((uintptr_t)target + row * length * sizeof(float)), 1);
    }
    int64_t row = 0;
    for (int64_t axis = 0; axis < depth; axis++) {
      int64_t index = index_at(args->indices, i * depth + axis, wide);
      const int64_t size = axis ? args->shape[axis] : first_size;
      if (__builtin_expect((uint64_t)index >= (uint64_t)size, 0)) {
        if (index >= 0 || !args->counts_back || (index += size) < 0) return 1;
      }
      row = row * size + index;
    }
    const bool is_owned = (uint64_t)(row - owned.begin) < (uint64_t)(owned.end - owned.begin);
    float *out = target + row * length;
    if (length == 1) {
      out = is_owned ? out : &unowned;  // A branch here would be mispredicted half the time.
      *out = merged_value(mode, *out, *update);
    } else if (is_owned) {
      EACH_VECTOR(at, count, length, {
        floats old = load_first(out + at, count);
        store_first(out + at, merged(mode, old, load_first(update + at, count)), count);
      });
    }
  }
  return 0;
}

INLINE int scatter_in_mode(const struct scatter_args *args, struct share owned,
                           enum scatter_mode mode) {
  bool simple = args->row_length == 1 && args->depth == 1 && !args->wide;
  return simple ? scatter_rows(args, owned, mode, true) : scatter_rows(args, owned, mode, false);
}

KERNEL(scatter) {
  struct share owned = share_of(task, args->rows_per_task, args->rows);
  const int64_t first = owned.begin * args->row_length;
  const size_t bytes = (owned.end - owned.begin) * args->row_length * sizeof(float);
  if (!args->x) {
    memset(args->out + first, 0, bytes);
  } else if (args->x != args->out) {
    memcpy(args->out + first, args->x + first, bytes);
  }
  if (args->mode == SCATTER_ADD) return scatter_in_mode(args, owned, SCATTER_ADD);
  if (args->mode == SCATTER_MAXIMUM) return scatter_in_mode(args, owned, SCATTER_MAXIMUM);
  return scatter_in_mode(args, owned, SCATTER_UPDATE);
}

KERNEL(reverse_sequences) {
  struct share sequences = share_of(task, args->sequences_per_task, args->batch);
  for (int64_t i = sequences.begin; i < sequences.end; i++) {
    const int64_t length = index_at(args->lengths, i, args->wide), first = i * args->strides[1];
    if (length < 0 || length > args->steps) return 1;
    for (int64_t step = 0; step < args->steps; step++) {
      const int64_t source = step < length ? length - 1 - step : step;
      memcpy(args->out + first + step * args->strides[0],
             args->x + first + source * args->strides[0], args->row_bytes);
    }
  }
  return 0;
}
