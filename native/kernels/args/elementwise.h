// Kernels that visit every position of a shape, with strides for each operand.
#pragma once

#include "common.h"

enum { WALK_RANK = 6, WALK_OPERANDS = 4 };

// Dimensions run from the innermost out, and strides are bytes. Operand 0 is the output. Except
// in a copy, the output's innermost stride is one element, and an input's is that or zero.
struct walk {
  int64_t rank, shape[WALK_RANK], strides[WALK_OPERANDS][WALK_RANK];
  int64_t total, per_task;
};

enum operation {
  // float32 to float32, followed by the activation.
  OPERATION_APPLY,
  OPERATION_ADD,
  OPERATION_SUBTRACT,
  OPERATION_MULTIPLY,
  OPERATION_DIVIDE,
  OPERATION_MAXIMUM,
  OPERATION_MINIMUM,
  OPERATION_SQUARED_DIFFERENCE,
  OPERATION_PRELU,
  OPERATION_POWER,
  OPERATION_REMAINDER,  // With the sign of the dividend.
  OPERATION_MODULO,     // With the sign of the divisor.
  OPERATION_MULTIPLY_ADD,
  OPERATION_MULTIPLY_THEN_ADD,  // It rounds twice, as two steps would.
  // The same, for gradients: of dy, the tensor that ActivationGrad is given, and any parameter.
  OPERATION_RELU_GRADIENT,  // Up to a ceiling.
  OPERATION_LEAKY_RELU_GRADIENT,
  OPERATION_ELU_GRADIENT,
  OPERATION_SIGMOID_GRADIENT,
  OPERATION_TANH_GRADIENT,
  OPERATION_HSIGMOID_GRADIENT,
  OPERATION_HSWISH_GRADIENT,
  OPERATION_GELU_GRADIENT,
  OPERATION_ABS_GRADIENT,
  // float32 to bool.
  OPERATION_EQUAL,
  OPERATION_NOT_EQUAL,
  OPERATION_LESS,
  OPERATION_LESS_EQUAL,
  OPERATION_IS_INFINITE,
  OPERATION_IS_FINITE,
  // A bool and two values of any 4-byte type.
  OPERATION_SELECT,
  // int32, which wraps.
  OPERATION_INT_ADD,
  OPERATION_INT_SUBTRACT,
  OPERATION_INT_MULTIPLY,
  OPERATION_INT_EQUAL,
  OPERATION_INT_NOT_EQUAL,
  OPERATION_INT_LESS,
  OPERATION_INT_LESS_EQUAL,
  // bool.
  OPERATION_AND,
  OPERATION_OR,
  OPERATION_NOT
};

struct elementwise_args {
  char *operands[WALK_OPERANDS];
  struct walk walk;
  int64_t operation;
  struct function activation;
};

// A stage's operands are numbered: first the walk's, then the result of each stage, and from
// POINTWISE_FIRST_NUMBER on, `numbers`.
enum { POINTWISE_MOST_STAGES = 8, POINTWISE_FIRST_NUMBER = 12, POINTWISE_BLOCK = 512 };

struct pointwise_stage {
  int64_t operation, sources[3];
  struct function activation;
};

// Float operations one after another, on a block at a time. Only the last writes the output.
struct pointwise_args {
  char *operands[WALK_OPERANDS];
  const struct pointwise_stage *stages;
  const float *numbers;
  float *blocks;  // Scratch: one for each stage but the last.
  struct walk walk;
  int64_t count;
};

enum element {
  ELEMENT_BOOL,
  ELEMENT_INT8,
  ELEMENT_UINT8,
  ELEMENT_INT32,
  ELEMENT_INT64,
  ELEMENT_FLOAT32,
  ELEMENT_FLOAT16
};

// Converts between two types, but not to float16. A float that an integer cannot hold gives some
// integer.
struct cast_args {
  char *operands[WALK_OPERANDS];
  struct walk walk;
  int64_t source, target;
};

enum integer_operation {
  INTEGER_ADD,
  INTEGER_SUBTRACT,
  INTEGER_MULTIPLY,
  INTEGER_DIVIDE,  // Towards zero.
  INTEGER_FLOOR_DIVIDE,
  INTEGER_REMAINDER,
  INTEGER_MODULO,
  INTEGER_MAXIMUM,
  INTEGER_MINIMUM,
  INTEGER_DISTANCE,
  INTEGER_EQUAL,
  INTEGER_NOT_EQUAL,
  INTEGER_LESS,
  INTEGER_LESS_EQUAL,
  INTEGER_SELECT
};

// Arithmetic in int64, which wraps, on integers and bools: each operand has an element of its own.
// It fails at a divisor of 0.
struct integer_arithmetic_args {
  char *operands[WALK_OPERANDS];
  struct walk walk;
  int64_t operation, inputs, elements[WALK_OPERANDS];
};

// Copies items of 1, 2, 4 or 8 bytes between any strides.
struct copy_args {
  char *operands[WALK_OPERANDS];
  struct walk walk;
  int64_t item;
};

// Copies 4-byte items; each position of the walk is a matrix whose rows become columns. A task
// is `rows_per_task` output rows of `walk.per_task` matrices.
struct transpose_args {
  char *operands[WALK_OPERANDS];
  struct walk walk;
  int64_t rows, columns, out_stride, x_stride, rows_per_task, row_tasks;
};
