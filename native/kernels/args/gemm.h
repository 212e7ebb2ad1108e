#pragma once

#include "common.h"

enum weight_format { WEIGHTS_FLOAT, WEIGHTS_HALF, WEIGHTS_INT8 };

enum { GEMM_MOST_BLOCK_ROWS = 192, PANEL_MOST_VECTORS = 3 };

// Lays a matrix out in panels: columns are taken two vectors at a time (the last panel may have
// one or three), and each panel is stored row by row, padded with zeros. A task is some panels.
struct pack_args {
  const float *b;
  float *out;
  int64_t depth, columns;
  struct nest depth_offsets;
  int64_t column_stride, panels_per_task;
};

// c = activation(a b + bias + residual).
//
// Rows are found through nests, and a row's inputs through a table, so this is also convolution:
// a row is an output pixel, and the table holds the window's taps.
struct gemm_args {
  const float *a;
  // Null if a row's inputs are adjacent, and either `b` is in panels or there is one row.
  const int64_t *depth_offsets;
  const void *b;
  const float *bias, *residual;  // Either may be null.
  const float *slopes;           // For each column, what multiplies a negative result; or null.
  const float *scale, *shift;    // For int8 weights, per column, padded to whole vectors.
  float *c;
  float *panel;  // Room to widen one panel of compact weights, or null to widen them in passing.
  int64_t rows, columns;
  struct nest a_rows, c_rows, residual_rows;
  int64_t depth, format;
  int64_t is_far;        // Whether `c` and the residual are too large to be in the cache.
  int64_t b_row_stride;  // 0 if `b` is in panels. Otherwise `columns` is whole vectors.
  int64_t rows_per_task, panels_per_task, column_tasks;
  int64_t block_rows;  // How many rows pass over a panel before the next is taken.
  int64_t turn;        // If it is odd, a task takes its panels from the last to the first.
  struct function activation;
};

// c[i][j] = a[i] . b[j] + bias[j]: for too few rows to repay packing `b`. A task is some columns.
struct dot_args {
  const float *a, *b, *bias;
  float *c;
  int64_t rows, columns, depth;
  int64_t a_stride, b_stride, c_stride, columns_per_task;
  struct function activation;
};
