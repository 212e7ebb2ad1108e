// All data movement: slices, joins, pads, tiles and transposes are copies between strides.
#include "walk.h"

// Below this many bytes, calling memcpy costs more than it saves.
#define SHORT_RUN 512

INLINE void copy_run(char *out, int64_t out_step, const char *x, int64_t step, int64_t length,
                     int64_t item) {
  if (out_step == item && step == item && item == sizeof(float) && length * item < SHORT_RUN) {
    EACH_VECTOR(at, count, length,
                store_first((float *)out + at, load_first((const float *)x + at, count), count));
  } else if (out_step == item && step == item) {
    memmove(out, x, length * item);
  } else if (out_step == item && step == 0) {
    char value[sizeof(int64_t)];
    memcpy(value, x, item);
    for (int64_t i = 0; i < length; i++) memcpy(out + i * item, value, item);
  } else {
    for (int64_t i = 0; i < length; i++) memcpy(out + i * out_step, x + i * step, item);
  }
}

KERNEL(copy) {
  const int64_t out_step = args->walk.strides[0][0], step = args->walk.strides[1][0];
  EACH_RUN(cursor, args, task) {
    if (args->item == 4) {
      copy_run(cursor.at[0], out_step, cursor.at[1], step, cursor.length, 4);
    } else if (args->item == 1) {
      copy_run(cursor.at[0], out_step, cursor.at[1], step, cursor.length, 1);
    } else if (args->item == 2) {
      copy_run(cursor.at[0], out_step, cursor.at[1], step, cursor.length, 2);
    } else {
      copy_run(cursor.at[0], out_step, cursor.at[1], step, cursor.length, 8);
    }
  }
  return 0;
}

// out[row][column] = x[column][row], for at most LANES of each.
INLINE void transpose_square(float *out, int64_t out_stride, const float *x, int64_t x_stride,
                             int64_t rows, int64_t columns) {
  floats square[LANES];
  UNROLLED for (int i = 0; i < LANES; i++) {
    square[i] = i < columns ? load_first(x + i * x_stride, rows) : splat(0);
  }
  transpose(square);
  UNROLLED for (int i = 0; i < LANES; i++) {
    if (i < rows) store_first(out + i * out_stride, square[i], columns);
  }
}

static void transpose_matrix(const struct transpose_args *args, float *out, const float *x,
                             struct share rows) {
  enum { BLOCK = 32 };  // Whole cache lines of both sides.
  const int64_t out_stride = args->out_stride, x_stride = args->x_stride;
  for (int64_t first = 0; first < args->columns; first += BLOCK) {
    const int64_t end = min(first + BLOCK, args->columns);
    for (int64_t row = rows.begin; row < rows.end; row += LANES) {
      for (int64_t column = first; column < end; column += LANES) {
        float *to = out + row * out_stride + column;
        const float *from = x + column * x_stride + row;
        if (row + LANES <= rows.end && column + LANES <= end) {
          transpose_square(to, out_stride, from, x_stride, LANES, LANES);
        } else {
          transpose_square(to, out_stride, from, x_stride, rows.end - row, end - column);
        }
      }
    }
  }
}

KERNEL(transpose) {
  struct share rows = share_of(task % args->row_tasks, args->rows_per_task, args->rows);
  EACH_RUN(cursor, args, task / args->row_tasks) {
    for (int64_t i = 0; i < cursor.length; i++) {
      transpose_matrix(args, (float *)(cursor.at[0] + i * args->walk.strides[0][0]),
                       (const float *)(cursor.at[1] + i * args->walk.strides[1][0]), rows);
    }
  }
  return 0;
}
