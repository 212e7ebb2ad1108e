// Kernels whose addresses come from tensor data. Indices are int32, or int64 if `wide`.
#pragma once

#include "common.h"

enum { SCATTER_RANK = 8 };

// [outer][length][row] to [outer][count][row], in bytes. A negative index counts from the end,
// and one that is still outside gives zeros. A task is some of the output rows.
struct gather_args {
  const char *x;
  const void *indices;
  char *out;
  int64_t outer, length, count, row_bytes, wide, rows_per_task;
};

enum scatter_mode { SCATTER_UPDATE, SCATTER_ADD, SCATTER_MAXIMUM };

// Copies `x` (null: zeros) to `out`, then merges `count` rows of updates into it, each at the
// row that `depth` indices name. A task owns some rows of `out` and applies only their updates,
// in order: repeated indices need no atomics, and give one result on any number of threads.
struct scatter_args {
  const float *x;
  const void *indices;
  const float *updates;
  float *out;
  int64_t count, depth, shape[SCATTER_RANK], rows, row_length, wide, mode, rows_per_task;
  int64_t counts_back;  // Whether a negative index counts from the end.
};
