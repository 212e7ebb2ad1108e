/* Adapts a recurrent network, which reads a digit row by row, to someone who writes with a slant.
 * It trains in two sittings with a checkpoint between them, then exports the network in float, with
 * int8 weights and in full int8, and scores each. It uses only the NDK.
 *
 *   cc examples/c/personalize.c $(ohai-config --cflags --libs) -o personalize
 *   ./personalize examples/digits OUTPUT_FOLDER
 */

#include <string.h>

#include "digits.h"

enum { SIDE = 8, EPOCHS_PER_SITTING = 5, STEPS_PER_UPDATE = 2 };

/* Moves the top rows to the right and the bottom rows to the left. */
static void slant(Digits *set) {
  for (size_t index = 0; index < set->count; index++) {
    uint8_t *pixels = set->digits[index].pixels, slanted[PIXELS] = {0};
    for (int at = 0; at < PIXELS; at++) {
      int row = at / SIDE, column = at % SIDE + (SIDE - 1 - 2 * row) / 3;
      if (column >= 0 && column < SIDE) slanted[row * SIDE + column] = pixels[at];
    }
    memcpy(pixels, slanted, PIXELS);
  }
}

/* The first sitting and a later one start alike, and differ only in their file. */
static OH_AI_ModelHandle start_sitting(const char *path) {
  OH_AI_ModelHandle model = OH_AI_ModelCreate();
  check(OH_AI_TrainModelBuildFromFile(model, path, OH_AI_MODELTYPE_MINDIR, cpu_context(), NULL));
  check(OH_AI_ModelSetupVirtualBatch(model, STEPS_PER_UPDATE, -1, -1));
  check(OH_AI_ModelSetTrainMode(model, true));
  return model;
}

static void train(OH_AI_ModelHandle model, Digits *set) {
  for (int epoch = 0; epoch < EPOCHS_PER_SITTING; epoch++) {
    shuffle(set);
    printf("loss %.4f\n", train_epoch(model, set));
  }
}

static void export_and_score(OH_AI_ModelHandle model, OH_AI_QuantizationType quantization,
                             const char *folder, const char *name, const Digits *set) {
  const char *path = path_in(folder, name);
  check(OH_AI_ExportModel(model, OH_AI_MODELTYPE_MINDIR, path, quantization, true, NULL, 0));
  size_t right = count_right(path, set);
  printf("%-10s accuracy %.1f%%\n", name, 100.0 * (double)right / (double)set->count);
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s DIGITS_FOLDER OUTPUT_FOLDER\n", argv[0]);
    return EXIT_FAILURE;
  }
  const char *given = argv[1], *folder = argv[2];
  static Digits training, held_out;
  read_digits(path_in(given, "train.bin"), &training);
  read_digits(path_in(given, "test.bin"), &held_out);
  slant(&training);
  slant(&held_out);

  OH_AI_ModelHandle model = start_sitting(path_in(given, "rows_train.ms"));
  export_and_score(model, OH_AI_NO_QUANT, folder, "before.ms", &held_out);
  train(model, &training);
  const char *checkpoint = path_in(folder, "checkpoint.ms");
  check(
      OH_AI_ExportModel(model, OH_AI_MODELTYPE_MINDIR, checkpoint, OH_AI_NO_QUANT, false, NULL, 0));
  OH_AI_ModelDestroy(&model);

  model = start_sitting(checkpoint);
  train(model, &training);
  check(OH_AI_ModelSetTrainMode(model, false)); /* This applies a half-finished virtual batch. */
  export_and_score(model, OH_AI_NO_QUANT, folder, "float.ms", &held_out);
  export_and_score(model, OH_AI_WEIGHT_QUANT, folder, "weights.ms", &held_out);
  export_and_score(model, OH_AI_FULL_QUANT, folder, "full.ms", &held_out);
  OH_AI_ModelDestroy(&model);
  return EXIT_SUCCESS;
}
