// Kernels whose addresses come from tensor data. Indices are int32, or int64 if `wide`. A
// negative index counts from the end, and one that is still outside fails the step.
#pragma once

#include "elementwise.h"

enum { SCATTER_RANK = 8 };

// [outer][length][row] to [outer][count][row], in bytes. A task is some of the output rows.
struct gather_args {
  const char *x;
  const void *indices;
  char *out;
  int64_t outer, length, count, row_bytes, wide, rows_per_task;
};

// `count` rows of `x`, each named by `depth` indices. A task is some of them.
struct gather_slices_args {
  const char *x;
  const void *indices;
  char *out;
  int64_t count, depth, shape[SCATTER_RANK], row_bytes, wide, rows_per_task;
};

// The operands are the items, their indices, and a tensor in which each index counts steps of
// `stride` bytes from the walk's position. Items are read from there, or if it `scatters`, written.
struct index_elements_args {
  char *operands[WALK_OPERANDS];
  struct walk walk;
  int64_t length, stride, item, wide, scatters;
};

enum scatter_mode { SCATTER_UPDATE, SCATTER_ADD, SCATTER_MAXIMUM };

// Copies `x` (null: zeros) to `out`, unless they are one, then merges `count` rows of updates into
// it, each at the row that `depth` indices name. A task owns some rows of `out` and applies only
// their updates, in order: repeated indices need no atomics, and give one result on any threads.
struct scatter_args {
  const float *x;
  const void *indices;
  const float *updates;
  float *out;
  int64_t count, depth, shape[SCATTER_RANK], rows, row_length, wide, mode, rows_per_task;
  int64_t counts_back;  // Whether a negative index counts from the end.
};

// [steps][batch][row] with the first `lengths[i]` steps of sequence i reversed. Strides are bytes,
// for a step and a sequence. A task is some sequences.
struct reverse_sequences_args {
  const char *x;
  const void *lengths;
  char *out;
  int64_t steps, batch, strides[2], row_bytes, wide, sequences_per_task;
};
