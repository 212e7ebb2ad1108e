#include "formulas.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

static double as_real(int64_t bits) {
  double real;
  memcpy(&real, &bits, sizeof real);
  return real;
}

static bool give(int64_t *result, int64_t whole) {
  *result = whole;
  return true;
}

static bool give_real(int64_t *result, double real) {
  memcpy(result, &real, sizeof real);
  return isfinite(real);
}

static bool evaluate(enum formula_kind kind, int64_t a, int64_t b, int64_t c, int64_t *result) {
  double x = as_real(a), y = as_real(b);
  switch (kind) {
    case FORMULA_ADD:
      return !__builtin_add_overflow(a, b, result);
    case FORMULA_MULTIPLY:
      return !__builtin_mul_overflow(a, b, result);
    case FORMULA_DIVIDE:
      return b && a != INT64_MIN && give(result, a / b - (a % b && (a < 0) != (b < 0)));
    case FORMULA_MINIMUM:
      return give(result, a < b ? a : b);
    case FORMULA_MAXIMUM:
      return give(result, a > b ? a : b);
    case FORMULA_IS_POSITIVE:
      return give(result, a > 0);
    case FORMULA_PICK:
      return give(result, a ? b : c);
    case FORMULA_TO_REAL:
      return give_real(result, (double)a);
    case FORMULA_IS_ZERO:
      return give(result, a == 0);
    case FORMULA_IS_NEGATIVE:
      return give(result, a < 0);
    case FORMULA_REQUIRE:
      return a == b && give(result, 0);
    case FORMULA_REAL_ADD:
      return give_real(result, x + y);
    case FORMULA_REAL_MULTIPLY:
      return give_real(result, x * y);
    case FORMULA_REAL_DIVIDE:
      return give_real(result, x / y);
    case FORMULA_REAL_MINIMUM:
      return give_real(result, x < y ? x : y);
    case FORMULA_REAL_MAXIMUM:
      return give_real(result, x > y ? x : y);
    case FORMULA_REAL_IS_POSITIVE:
      return give(result, x > 0);
    case FORMULA_REAL_FLOOR:
      return fabs(x) < 0x1p63 && give(result, (int64_t)floor(x));
    case FORMULA_REAL_TO_FLOAT32:
      return give_real(result, (float)x);
    case FORMULA_REAL_IS_ZERO:
      return give(result, x == 0);
    case FORMULA_REAL_IS_NEGATIVE:
      return give(result, x < 0);
  }
  return false;
}

int evaluate_formulas(const struct formula *formulas, int64_t count, int64_t *values,
                      int64_t given) {
  for (int64_t i = 0; i < count; i++) {
    struct formula f = formulas[i];
    if (!evaluate(f.kind, values[f.a], values[f.b], values[f.c], values + given + i)) return 0;
  }
  return 1;
}
