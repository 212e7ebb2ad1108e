// Straight-line arithmetic that takes a model's sizes to the numbers in its plan.
//
// Values are whole numbers or the bits of doubles. Each formula reads earlier values, by their
// positions, and appends one.
#pragma once

#include <stdint.h>

enum formula_kind {
  FORMULA_ADD,
  FORMULA_MULTIPLY,
  FORMULA_DIVIDE,  // Rounds down.
  FORMULA_MINIMUM,
  FORMULA_MAXIMUM,
  FORMULA_IS_POSITIVE,
  FORMULA_PICK,  // b if a is not 0, and else c. They may be of either kind.
  FORMULA_TO_REAL,
  FORMULA_IS_ZERO,
  FORMULA_IS_NEGATIVE,
  FORMULA_REQUIRE,  // That a and b are equal.
  // These read doubles.
  FORMULA_REAL_ADD,
  FORMULA_REAL_MULTIPLY,
  FORMULA_REAL_DIVIDE,
  FORMULA_REAL_MINIMUM,
  FORMULA_REAL_MAXIMUM,
  FORMULA_REAL_IS_POSITIVE,
  FORMULA_REAL_FLOOR,
  FORMULA_REAL_TO_FLOAT32,
  FORMULA_REAL_IS_ZERO,
  FORMULA_REAL_IS_NEGATIVE
};

struct formula {
  int32_t kind, a, b, c;
};

// `values` has room for `count` more after the `given` ones. Returns 0 if a requirement is not met
// or a result does not fit.
int evaluate_formulas(const struct formula *formulas, int64_t count, int64_t *values,
                      int64_t given);
