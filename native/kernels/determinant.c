// Determinants, by Gaussian elimination with partial pivoting.
#include "kernel.h"

#include "args/determinant.h"

#include <math.h>

// The row from `column` down that is largest there, or holds a NaN.
static int64_t pivot_row(const double *matrix, int64_t side, int64_t column) {
  int64_t best = column;
  for (int64_t row = column + 1; row < side; row++) {
    const double entry = matrix[row * side + column];
    if (isnan(entry) || fabs(entry) > fabs(matrix[best * side + column])) best = row;
  }
  return best;
}

static double eliminate(double *matrix, int64_t side) {
  // Kept apart, because the product of some pivots may overflow where that of all does not.
  double fraction = 1;
  int exponent = 0;
  for (int64_t k = 0; k < side; k++) {
    double *top = matrix + k * side, *pivot = matrix + pivot_row(matrix, side, k) * side;
    if (pivot[k] == 0) return 0;
    for (int64_t j = k; j < side; j++) {
      const double entry = top[j];
      top[j] = pivot[j], pivot[j] = entry;
    }
    for (double *row = top + side; row < matrix + side * side; row += side) {
      const double factor = row[k] / top[k];
      for (int64_t j = k + 1; j < side; j++) row[j] -= factor * top[j];
    }
    int shift;
    fraction = frexp(fraction * (pivot == top ? top[k] : -top[k]), &shift);
    exponent += shift;
  }
  return ldexp(fraction, exponent);
}

KERNEL(determinant) {
  const struct share matrices = share_of(task, args->per_task, args->count);
  const int64_t size = args->side * args->side;
  for (int64_t at = matrices.begin; at < matrices.end; at++) {
    for (int64_t i = 0; i < size; i++) args->matrix[i] = args->x[at * size + i];
    args->out[at] = eliminate(args->matrix, args->side);
  }
  return 0;
}
