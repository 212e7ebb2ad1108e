/* A test program is a set of CASEs. It runs the one named on its command line, in a folder that
 * holds the models of tests/helpers/c_models.py. */

#ifndef CHECK_H
#define CHECK_H

#define _GNU_SOURCE

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "include/c_api/model_c.h"
#include "ohai.h"

typedef OH_AI_ContextHandle Context;
typedef OH_AI_DeviceInfoHandle Device;
typedef OH_AI_ModelHandle Model;
typedef OH_AI_TensorHandle Tensor;
typedef OH_AI_TensorHandleArray Tensors;

#define FLOAT32 OH_AI_DATATYPE_NUMBERTYPE_FLOAT32
#define INT32 OH_AI_DATATYPE_NUMBERTYPE_INT32
#define MINDIR OH_AI_MODELTYPE_MINDIR
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

/* Each expands to two arguments: an array and its length. */
#define LIST(Type, ...) (Type[]){__VA_ARGS__}, COUNT(((Type[]){__VA_ARGS__}))
#define DIMS(...) LIST(int64_t, __VA_ARGS__)
#define VALUES(...) LIST(float, __VA_ARGS__)

#define TENSORS(...) ((Tensors){COUNT(((Tensor[]){__VA_ARGS__})), (Tensor[]){__VA_ARGS__}})

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == OH_AI_STATUS_SUCCESS)
#define GIVES(status, call) CHECK((call) == OH_AI_STATUS_LITE_##status)
#define SAYS(text) CHECK(strstr(OHAI_LastError(), text) != NULL)

static inline void check(bool holds, const char *text, const char *file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s\n", file, line, text);
  _exit(1);
}

static struct {
  const char *name;
  void (*run)(void);
} cases[64];
static size_t case_count;

#define CASE(function)                                              \
  static void function(void);                                       \
  __attribute__((constructor)) static void enrol_##function(void) { \
    cases[case_count].name = #function;                             \
    cases[case_count++].run = function;                             \
  }                                                                 \
  static void function(void)

int main(int argc, char **argv) {
  for (size_t i = 0; argc == 2 && i < case_count; i++) {
    if (strcmp(argv[1], cases[i].name) == 0) {
      cases[i].run();
      return 0;
    }
  }
  return 2;
}

static inline bool same(const char *a, const char *b) { return a && strcmp(a, b) == 0; }

static inline Context cpu_context(void) {
  Context context = OH_AI_ContextCreate();
  OH_AI_ContextAddDeviceInfo(context, OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_CPU));
  return context;
}

/* Builds, and destroys the context. */
static inline OH_AI_Status build_into(Model model, const char *path, Context context) {
  OH_AI_Status status = OH_AI_ModelBuildFromFile(model, path, MINDIR, context);
  OH_AI_ContextDestroy(&context);
  return status;
}

static inline Model build(const char *path) {
  Model model = OH_AI_ModelCreate();
  OK(build_into(model, path, cpu_context()));
  return model;
}

static inline Tensor input(Model model, size_t i) {
  return OH_AI_ModelGetInputs(model).handle_list[i];
}
static inline Tensor output(Model model, size_t i) {
  return OH_AI_ModelGetOutputs(model).handle_list[i];
}

static inline OH_AI_Status predict_with(Model model, Tensors inputs, Tensors outputs) {
  return OH_AI_ModelPredict(model, inputs, &outputs, NULL, NULL);
}

static inline OH_AI_Status predict(Model model) {
  return predict_with(model, OH_AI_ModelGetInputs(model), (Tensors){0, NULL});
}

/* Gives every input this shape. */
static inline OH_AI_Status resize(Model model, const int64_t *dims, size_t rank) {
  OH_AI_ShapeInfo shapes[2] = {{.shape_num = rank}, {.shape_num = rank}};
  for (size_t i = 0; i < COUNT(shapes); i++) memcpy(shapes[i].shape, dims, rank * sizeof(*dims));
  Tensors inputs = OH_AI_ModelGetInputs(model);
  return OH_AI_ModelResize(model, inputs, shapes, inputs.handle_num);
}

static inline Tensor blank(const int64_t *dims, size_t rank) {
  return OH_AI_TensorCreate("mine", FLOAT32, dims, rank, NULL, 0);
}

static inline Tensor fill(Tensor tensor, const float *values, size_t count) {
  CHECK(OH_AI_TensorGetDataSize(tensor) == count * sizeof(float));
  memcpy(OH_AI_TensorGetMutableData(tensor), values, count * sizeof(float));
  return tensor;
}

static inline bool are_near(const float *actual, const float *expected, size_t count) {
  for (size_t i = 0; actual && i < count; i++) {
    if (!(fabsf(actual[i] - expected[i]) <= 1e-5f * fmaxf(1, fabsf(expected[i])))) return false;
  }
  return actual != NULL;
}

static inline bool holds(Tensor tensor, const float *expected, size_t count) {
  return OH_AI_TensorGetDataSize(tensor) >= count * sizeof(float) &&
         are_near(OH_AI_TensorGetData(tensor), expected, count);
}

static inline bool has_shape(Tensor tensor, const int64_t *dims, size_t rank) {
  size_t actual_rank;
  const int64_t *actual = OH_AI_TensorGetShape(tensor, &actual_rank);
  return actual && actual_rank == rank && memcmp(actual, dims, rank * sizeof(*dims)) == 0;
}

/* pair.ms with its inputs filled, and what it then gives. */
static inline Model filled_pair(void) {
  Model model = build("pair.ms");
  fill(input(model, 0), VALUES(10, 20, 30));
  fill(input(model, 1), VALUES(1, 2, 3));
  return model;
}
#define SUM VALUES(11, 22, 33)
#define DIFFERENCE VALUES(9, 18, 27)

/* An input for dense.ms, and its scores. */
#define FEATURES VALUES(1, 2, 3, 4)
#define SCORES VALUES(21, 12, 3)

static inline char *read_file(const char *path, size_t *size) {
  FILE *file = fopen(path, "rb");
  CHECK(file && fseek(file, 0, SEEK_END) == 0);
  *size = ftell(file);
  rewind(file);
  char *content = malloc(*size);
  CHECK(fread(content, 1, *size, file) == *size);
  fclose(file);
  return content;
}

static inline const char *write_file(const char *path, const char *text) {
  FILE *file = fopen(path, "wb");
  CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0);
  return path;
}

/* Runs `work(argument)` on that many threads at once. A `stack_size` of 0 is the default. */
static inline void on_threads(size_t count, size_t stack_size, void *(*work)(void *),
                              void *argument) {
  pthread_t threads[count];
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack_size) CHECK(pthread_attr_setstacksize(&attributes, stack_size) == 0);
  for (size_t i = 0; i < count; i++)
    CHECK(!pthread_create(&threads[i], &attributes, work, argument));
  for (size_t i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

#endif
