/* Classifies handwritten digits that the model was not trained on. Uses only the NDK's functions,
 * so it builds for OpenHarmony as it is.
 *
 *   cc classify.c -o classify $(ohai-config --cflags --libs)
 *   ./classify ../digits/digits.ms ../digits/test.bin
 */

#include <mindspore/model.h>
#include <stdio.h>

enum { SIDE = 8, PIXELS = SIDE * SIDE, FULL_INK = 16, CLASSES = 10, SHOWN = 8 };

/* A record of test.bin. */
typedef struct {
  uint8_t label;
  uint8_t pixels[PIXELS];
} Digit;

/* NULL on failure; the library has then said why on stderr. */
static OH_AI_ModelHandle load_model(const char *path) {
  OH_AI_ContextHandle context = OH_AI_ContextCreate();
  OH_AI_ContextAddDeviceInfo(context, OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_CPU));
  OH_AI_ModelHandle model = OH_AI_ModelCreate();
  if (OH_AI_ModelBuildFromFile(model, path, OH_AI_MODELTYPE_MINDIR, context) !=
      OH_AI_STATUS_SUCCESS) {
    OH_AI_ModelDestroy(&model);
  }
  OH_AI_ContextDestroy(&context);
  return model;
}

static bool is_floats(OH_AI_TensorHandleArray tensors, int64_t count) {
  return tensors.handle_num == 1 && OH_AI_TensorGetElementNum(tensors.handle_list[0]) == count &&
         OH_AI_TensorGetDataType(tensors.handle_list[0]) == OH_AI_DATATYPE_NUMBERTYPE_FLOAT32;
}

/* The class with the highest score, or -1 on failure. */
static int classify(OH_AI_ModelHandle model, const Digit *digit) {
  OH_AI_TensorHandleArray inputs = OH_AI_ModelGetInputs(model), outputs = {0, NULL};
  float *image = OH_AI_TensorGetMutableData(inputs.handle_list[0]);
  if (!image) return -1;
  for (int i = 0; i < PIXELS; i++) image[i] = (float)digit->pixels[i] / FULL_INK;

  if (OH_AI_ModelPredict(model, inputs, &outputs, NULL, NULL) != OH_AI_STATUS_SUCCESS) return -1;

  const float *scores = OH_AI_TensorGetData(outputs.handle_list[0]);
  int best = 0;
  for (int i = 1; i < CLASSES; i++) {
    if (scores[i] > scores[best]) best = i;
  }
  return best;
}

static void draw(const Digit *digits, const int *guesses, int count) {
  for (int row = 0; row < SIDE; row++) {
    for (int i = 0; i < count; i++) {
      for (int column = 0; column < SIDE; column++) {
        int ink = digits[i].pixels[row * SIDE + column];
        putchar(ink >= FULL_INK ? '@' : " .+#"[ink * 4 / FULL_INK]);
      }
      printf("  ");
    }
    putchar('\n');
  }
  for (int i = 0; i < count; i++)
    printf("%d %-8s", guesses[i], guesses[i] == digits[i].label ? "right" : "wrong");
  printf("\n\n");
}

/* Gives the program's exit status. */
static int classify_all(OH_AI_ModelHandle model, FILE *file) {
  if (!is_floats(OH_AI_ModelGetInputs(model), PIXELS) ||
      !is_floats(OH_AI_ModelGetOutputs(model), CLASSES)) {
    fprintf(stderr, "the model must take %d pixels and give %d scores\n", PIXELS, CLASSES);
    return 1;
  }
  Digit digits[SHOWN];
  int guesses[SHOWN], count, total = 0, right = 0;
  while ((count = (int)fread(digits, sizeof(Digit), SHOWN, file)) > 0) {
    for (int i = 0; i < count; i++) {
      guesses[i] = classify(model, &digits[i]);
      if (guesses[i] < 0) return 1;
      right += guesses[i] == digits[i].label;
    }
    if (total == 0) draw(digits, guesses, count);
    total += count;
  }
  if (total == 0) {
    fprintf(stderr, "the file holds no digits\n");
    return 1;
  }
  printf("accuracy: %d of %d held-out digits (%.1f%%)\n", right, total, 100.0 * right / total);
  return 0;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s MODEL.ms DIGITS.bin\n", argv[0]);
    return 2;
  }
  FILE *file = fopen(argv[2], "rb");
  if (!file) {
    perror(argv[2]);
    return 1;
  }
  OH_AI_ModelHandle model = load_model(argv[1]);
  int status = model ? classify_all(model, file) : 1;
  OH_AI_ModelDestroy(&model);
  fclose(file);
  return status;
}
