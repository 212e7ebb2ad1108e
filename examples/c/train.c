/* Trains the digits network from random weights, exports it, loads the export and scores it on
 * digits that it never saw. It uses only the NDK, so it also builds for a phone.
 *
 *   cc examples/c/train.c $(ohai-config --cflags --libs) -o train
 *   ./train examples/digits trained.ms
 */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <mindspore/model.h>

enum {
  PIXELS = 64,
  BRIGHTEST = 16,
  CLASSES = 10,
  MOST_DIGITS = 2048,
  EPOCHS = 12,
  FINE_EPOCHS = 3
};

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

static void train(const char *untrained, Digits *set, const char *trained) {
  OH_AI_ModelHandle model = OH_AI_ModelCreate();
  check(
      OH_AI_TrainModelBuildFromFile(model, untrained, OH_AI_MODELTYPE_MINDIR, cpu_context(), NULL));
  check(OH_AI_ModelSetTrainMode(model, true));
  for (int epoch = 1; epoch <= EPOCHS; epoch++) {
    shuffle(set);
    printf("epoch %2d  loss %.4f\n", epoch, train_epoch(model, set));
    if (epoch == EPOCHS - FINE_EPOCHS) {
      check(OH_AI_ModelSetLearningRate(model, OH_AI_ModelGetLearningRate(model) / 10));
    }
  }
  check(OH_AI_ExportModel(model, OH_AI_MODELTYPE_MINDIR, trained, OH_AI_NO_QUANT, true, NULL, 0));
  OH_AI_ModelDestroy(&model);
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
  OH_AI_ShapeInfo shape = {4, {(int64_t)set->count, 8, 8, 1}};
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

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s DIGITS_FOLDER OUTPUT.ms\n", argv[0]);
    return EXIT_FAILURE;
  }
  static Digits training, held_out;
  read_digits(path_in(argv[1], "train.bin"), &training);
  read_digits(path_in(argv[1], "test.bin"), &held_out);

  train(path_in(argv[1], "digits_train.ms"), &training, argv[2]);
  size_t right = count_right(argv[2], &held_out);
  printf("accuracy %.1f%% (%zu of %zu held-out digits)\n",
         100.0 * (double)right / (double)held_out.count, right, held_out.count);
  return EXIT_SUCCESS;
}
