/* What the training examples share: the digits, an epoch over them, and a score. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <mindspore/model.h>

enum { PIXELS = 64, BRIGHTEST = 16, CLASSES = 10, MOST_DIGITS = 2048 };

typedef struct {
  uint8_t label;
  uint8_t pixels[PIXELS];
} Digit;

typedef struct {
  Digit digits[MOST_DIGITS];
  size_t count;
} Digits;

/* The library has said why on stderr by the time a call fails. */
static void check(OH_AI_Status status) {
  if (status != OH_AI_STATUS_SUCCESS) exit(EXIT_FAILURE);
}

/* The result lasts until the next call. */
static const char *path_in(const char *folder, const char *name) {
  static char path[4096];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  return path;
}

static void read_digits(const char *path, Digits *set) {
  FILE *file = fopen(path, "rb");
  set->count = file ? fread(set->digits, sizeof(Digit), MOST_DIGITS, file) : 0;
  if (file) fclose(file);
  if (set->count == 0) {
    fprintf(stderr, "cannot read any digits from %s\n", path);
    exit(EXIT_FAILURE);
  }
}

static void shuffle(Digits *set) {
  for (size_t last = set->count - 1; last > 0; last--) {
    size_t other = (size_t)rand() % (last + 1);
    Digit moved = set->digits[last];
    set->digits[last] = set->digits[other];
    set->digits[other] = moved;
  }
}

static OH_AI_ContextHandle cpu_context(void) {
  OH_AI_ContextHandle context = OH_AI_ContextCreate();
  OH_AI_ContextAddDeviceInfo(context, OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_CPU));
  return context;
}

static void set_image(OH_AI_TensorHandle images, size_t row, const Digit *digit) {
  float *image = (float *)OH_AI_TensorGetMutableData(images) + row * PIXELS;
  for (size_t i = 0; i < PIXELS; i++) image[i] = (float)digit->pixels[i] / BRIGHTEST;
}

static OH_AI_ShapeInfo with_batch(OH_AI_TensorHandle tensor, size_t batch_size) {
  OH_AI_ShapeInfo info;
  const int64_t *shape = OH_AI_TensorGetShape(tensor, &info.shape_num);
  for (size_t axis = 0; axis < info.shape_num; axis++) info.shape[axis] = shape[axis];
  info.shape[0] = (int64_t)batch_size;
  return info;
}

/* Gives the mean loss. The last batch is filled up with the first digits. */
static float train_epoch(OH_AI_ModelHandle model, const Digits *set) {
  OH_AI_TensorHandle *inputs = OH_AI_ModelGetInputs(model).handle_list;
  size_t batch_size = (size_t)OH_AI_TensorGetElementNum(inputs[1]);
  size_t steps = (set->count + batch_size - 1) / batch_size;
  float total = 0;
  for (size_t step = 0; step < steps; step++) {
    int32_t *labels = OH_AI_TensorGetMutableData(inputs[1]);
    for (size_t row = 0; row < batch_size; row++) {
      const Digit *digit = &set->digits[(step * batch_size + row) % set->count];
      set_image(inputs[0], row, digit);
      labels[row] = digit->label;
    }
    check(OH_AI_RunStep(model, NULL, NULL));
    total += *(const float *)OH_AI_TensorGetData(OH_AI_ModelGetOutputs(model).handle_list[0]);
  }
  return total / (float)steps;
}

static int best_class(const float *scores) {
  int best = 0;
  for (int i = 1; i < CLASSES; i++) {
    if (scores[i] > scores[best]) best = i;
  }
  return best;
}

/* The export takes no labels, and is resized here to take the whole set at once. */
static size_t count_right(const char *trained, const Digits *set) {
  OH_AI_ModelHandle model = OH_AI_ModelCreate();
  check(OH_AI_ModelBuildFromFile(model, trained, OH_AI_MODELTYPE_MINDIR, cpu_context()));
  OH_AI_TensorHandleArray inputs = OH_AI_ModelGetInputs(model);
  OH_AI_ShapeInfo shape = with_batch(inputs.handle_list[0], set->count);
  check(OH_AI_ModelResize(model, inputs, &shape, 1));
  for (size_t row = 0; row < set->count; row++) {
    set_image(inputs.handle_list[0], row, &set->digits[row]);
  }

  OH_AI_TensorHandleArray outputs = OH_AI_ModelGetOutputs(model);
  check(OH_AI_ModelPredict(model, inputs, &outputs, NULL, NULL));
  const float *scores = OH_AI_TensorGetData(outputs.handle_list[0]);
  size_t right = 0;
  for (size_t row = 0; row < set->count; row++) {
    right += best_class(scores + row * CLASSES) == set->digits[row].label;
  }
  OH_AI_ModelDestroy(&model);
  return right;
}
