// The arithmetic of sizes, positions and masks, in any integer type.
#include "elements.h"

// Division by -1 is apart, because the least integer's quotient would trap.
INLINE int64_t quotient(int64_t a, int64_t b) { return b == -1 ? (int64_t)-(uint64_t)a : a / b; }
INLINE int64_t rest_of(int64_t a, int64_t b) { return b == -1 ? 0 : a % b; }
INLINE bool rounds_up(int64_t a, int64_t b) { return rest_of(a, b) && (a < 0) != (b < 0); }

#define LOOP(operation, value)             \
  case INTEGER_##operation:                \
    for (int64_t i = 0; i < count; i++) {  \
      int64_t a = first[i], b = second[i]; \
      first[i] = (value);                  \
    }                                      \
    break

// The results take the place of `first`.
static void combine(enum integer_operation operation, int64_t *restrict first,
                    const int64_t *restrict second, const int64_t *restrict third, int64_t count) {
  switch (operation) {
    LOOP(ADD, (uint64_t)a + b);
    LOOP(SUBTRACT, (uint64_t)a - b);
    LOOP(MULTIPLY, ((uint64_t)a * b));
    LOOP(DIVIDE, quotient(a, b));
    LOOP(FLOOR_DIVIDE, quotient(a, b) - rounds_up(a, b));
    LOOP(REMAINDER, rest_of(a, b));
    LOOP(MODULO, rest_of(a, b) + (rounds_up(a, b) ? b : 0));
    LOOP(MAXIMUM, max(a, b));
    LOOP(MINIMUM, min(a, b));
    LOOP(DISTANCE, (uint64_t)max(a, b) - min(a, b));
    LOOP(EQUAL, a == b);
    LOOP(NOT_EQUAL, a != b);
    LOOP(LESS, a < b);
    LOOP(LESS_EQUAL, a <= b);
    LOOP(SELECT, a ? b : third[i]);
  }
}

KERNEL(integer_arithmetic) {
  const bool divides = args->operation >= INTEGER_DIVIDE && args->operation <= INTEGER_MODULO;
  EACH_RUN(cursor, args, task) {
    for (int64_t done = 0; done < cursor.length; done += CHUNK) {
      int64_t values[WALK_OPERANDS - 1][CHUNK], count = min(CHUNK, cursor.length - done);
      for (int64_t i = 1; i <= args->inputs; i++) {
        const int64_t step = args->walk.strides[i][0];
        read_integers(args->elements[i], false, cursor.at[i] + done * step, !step, values[i - 1],
                      count);
      }
      for (int64_t i = 0; divides && i < count; i++) {
        if (!values[1][i]) return 1;
      }
      combine(args->operation, values[0], values[1], values[2], count);
      char *out = cursor.at[0] + done * args->walk.strides[0][0];
      write_integers(args->elements[0], values[0], out, count);
    }
  }
  return 0;
}
