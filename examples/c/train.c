/* Trains the digits network from random weights, exports it, loads the export and scores it on
 * digits that it never saw. It uses only the NDK, so it also builds for a phone.
 *
 *   cc examples/c/train.c $(ohai-config --cflags --libs) -o train
 *   ./train examples/digits trained.ms
 */

#include "digits.h"

enum { EPOCHS = 12, FINE_EPOCHS = 3 };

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
