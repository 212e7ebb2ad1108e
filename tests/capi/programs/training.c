/* Training trainable.ms: dense.ms's scores, a squared error and SGD. */

#include <math.h>
#include <sys/stat.h>

#include "check.h"

#define NO_QUANT OH_AI_NO_QUANT
#define INVALID OH_AI_MODELTYPE_INVALID

static Model build_trainable(const char *path) {
  Model model = OH_AI_ModelCreate();
  OK(OH_AI_TrainModelBuildFromFile(model, path, MINDIR, cpu_context(), NULL));
  fill(input(model, 0), FEATURES);
  fill(input(model, 1), VALUES(0, 0, 0));
  return model;
}

static Tensor weight(Model model, const char *name) {
  Tensors weights = OH_AI_ModelGetWeights(model);
  Tensor found = NULL;
  for (size_t i = 0; i < weights.handle_num; i++) {
    if (same(OH_AI_TensorGetName(weights.handle_list[i]), name)) found = weights.handle_list[i];
  }
  free(weights.handle_list);
  return found;
}

static float first(Tensor tensor) { return *(const float *)OH_AI_TensorGetData(tensor); }

CASE(the_training_configuration) {
  OH_AI_TrainCfgHandle config = OH_AI_TrainCfgCreate();
  size_t count;
  char **names = OH_AI_TrainCfgGetLossName(config, &count);
  CHECK(count == 3 && same(names[0], "loss_fct") && same(names[1], "_loss_fn") &&
        same(names[2], "SigmoidCrossEntropy"));
  for (size_t i = 0; i < count; i++) free(names[i]);
  free(names);
  OH_AI_TrainCfgSetLossName(config, (const char *[]){"mine", NULL}, 1);
  OH_AI_TrainCfgSetLossName(config, (const char *[]){"other", NULL}, 2);
  OH_AI_TrainCfgSetLossName(config, NULL, 0);
  CHECK(same(OH_AI_TrainCfgGetLossName(config, &count)[0], "mine") && count == 1);
  CHECK(!OH_AI_TrainCfgGetLossName(config, NULL) && !OH_AI_TrainCfgGetLossName(NULL, &count) &&
        !count);
  CHECK(OH_AI_TrainCfgGetOptimizationLevel(config) == OH_AI_KO0);
  OH_AI_TrainCfgSetOptimizationLevel(config, OH_AI_KOPTIMIZATIONTYPE);
  CHECK(OH_AI_TrainCfgGetOptimizationLevel(config) == OH_AI_KOPTIMIZATIONTYPE);
  OH_AI_TrainCfgDestroy(&config);
  CHECK(!config && OH_AI_TrainCfgGetOptimizationLevel(config) == OH_AI_KO0);
}

CASE(models_that_cannot_train) {
  enum { ERROR = -1, NULLPTR = -2, PARAM = -3, UNINITIALIZED = -9 };
  struct {
    Model model;
    int mode, setting, exporting;
  } rows[] = {{NULL, PARAM, PARAM, PARAM},
              {OH_AI_ModelCreate(), UNINITIALIZED, NULLPTR, ERROR},
              {filled_pair(), ERROR, ERROR, ERROR}};
  for (size_t i = 0; i < COUNT(rows); i++) {
    Model model = rows[i].model;
    char *data = "stale";
    size_t size = 5;
    CHECK((int)OH_AI_ModelSetTrainMode(model, true) == rows[i].mode);
    CHECK((int)OH_AI_ModelSetLearningRate(model, 1) == rows[i].setting);
    CHECK((int)OH_AI_ModelSetupVirtualBatch(model, 2, -1, -1) == rows[i].setting);
    CHECK((int)OH_AI_ModelUpdateWeights(model, TENSORS(blank(DIMS(1)))) == rows[i].setting);
    CHECK((int)OH_AI_ExportModel(model, INVALID, "out", NO_QUANT, true, NULL, 0) ==
          rows[i].exporting);
    CHECK((int)OH_AI_ExportModelBuffer(model, MINDIR, &data, &size, NO_QUANT, true, NULL, 0) ==
          rows[i].exporting);
    CHECK((int)OH_AI_ExportWeightsCollaborateWithMicro(model, MINDIR, "out", true, false, NULL,
                                                       0) == rows[i].exporting);
    CHECK(!data && !size && !OH_AI_ModelGetTrainMode(model) &&
          OH_AI_ModelGetLearningRate(model) == 0);
    CHECK(!OH_AI_ModelGetWeights(model).handle_list);
    GIVES(PARAM_INVALID, OH_AI_ExportModel(model, MINDIR, NULL, NO_QUANT, true, NULL, 0));
    GIVES(PARAM_INVALID, OH_AI_ExportModel(model, MINDIR, "out", NO_QUANT, true, NULL, 1));
    GIVES(PARAM_INVALID,
          OH_AI_ExportModelBuffer(model, MINDIR, &data, NULL, NO_QUANT, true, NULL, 0));
  }
  GIVES(PARAM_INVALID, OH_AI_RunStep(NULL, NULL, NULL));
  GIVES(NULLPTR, OH_AI_RunStep(rows[1].model, NULL, NULL));
  GIVES(ERROR, OH_AI_TrainModelBuild(rows[1].model, "x", 0, MINDIR, cpu_context(), NULL));
  OK(OH_AI_ModelSetTrainMode(rows[2].model, false));
  OK(OH_AI_RunStep(rows[2].model, NULL, NULL));
  CHECK(holds(output(rows[2].model, 0), SUM));
}

CASE(training_needs_the_cpu) {
  Model model = OH_AI_ModelCreate();
  Context context = OH_AI_ContextCreate();
  OH_AI_ContextAddDeviceInfo(context, OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_NNRT));
  GIVES(ERROR, OH_AI_TrainModelBuildFromFile(model, "trainable.ms", MINDIR, context, NULL));
  SAYS("training runs on the CPU");
  OH_AI_ContextAddDeviceInfo(context, OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_CPU));
  OK(OH_AI_TrainModelBuildFromFile(model, "trainable.ms", MINDIR, context, NULL));
}

CASE(an_inference_build_does_not_train) {
  Model models[] = {build("trainable.ms"), build("trainable.ms")};
  for (size_t run = 0; run < 4; run++) {
    Model model = models[run % 2];
    fill(input(model, 0), FEATURES);
    fill(input(model, 1), VALUES(0, 0, 0));
    OK(predict(model));
    CHECK(holds(output(model, 0), VALUES((21 * 21 + 12 * 12 + 3 * 3) / 3.0f)));
  }
}

/* Whether a run in this mode writes to the memory. */
static bool uses(Model model, bool training, char *memory, size_t size) {
  memset(memory, 0x55, size);
  OK(OH_AI_ModelSetTrainMode(model, training));
  for (size_t i = 0; i < 2; i++) OH_AI_TensorGetMutableData(input(model, i));
  OK(OH_AI_RunStep(model, NULL, NULL));
  for (size_t i = 0; i < size; i++) {
    if (memory[i] != 0x55) return true;
  }
  return false;
}

CASE(a_workspace_outlasts_new_plans) {
  Model model = build_trainable("trainable.ms");
  static char memory[1 << 20];
  OH_AI_ModelSetWorkspace(model, memory, sizeof(memory));
  OK(OH_AI_ModelSetupVirtualBatch(model, 2, -1, -1));
  CHECK(uses(model, true, memory, sizeof(memory)));
}

static int steps_seen;

static bool count_step(Tensors inputs, Tensors outputs, OH_AI_CallBackParam node) {
  steps_seen += inputs.handle_num && outputs.handle_num && same(node.node_name, "scores");
  return true;
}

CASE(steps_change_the_live_weights) {
  Model model = build_trainable("trainable");
  Tensor bias = weight(model, "bias"), variable = bias;
  OH_AI_TensorDestroy(&variable);
  Tensors scores = OH_AI_ModelGetOutputs(model);
  OK(OH_AI_RunStep(model, NULL, NULL));
  CHECK(!OH_AI_ModelGetTrainMode(model) && holds(scores.handle_list[0], SCORES) &&
        holds(bias, VALUES(1, 2, 3)));

  OK(OH_AI_ModelSetTrainMode(model, true));
  GIVES(ERROR, OH_AI_ModelSetLearningRate(model, -1));
  OK(OH_AI_ModelSetLearningRate(model, 0.015f));
  CHECK(OH_AI_ModelGetTrainMode(model) && OH_AI_ModelGetLearningRate(model) == 0.015f);
  OK(OH_AI_RunStep(model, count_step, count_step));
  CHECK(steps_seen == 2 && OH_AI_ModelGetOutputs(model).handle_list != scores.handle_list);
  CHECK(holds(output(model, 0), VALUES((21 * 21 + 12 * 12 + 3 * 3) / 3.0f)));
  CHECK(holds(bias, VALUES(1 - 0.21f, 2 - 0.12f, 3 - 0.03f)));

  OK(OH_AI_ModelSetupVirtualBatch(model, 2, -1, -1));
  OK(OH_AI_RunStep(model, NULL, NULL));
  CHECK(OH_AI_ModelGetLearningRate(model) == 0.0075f && holds(bias, VALUES(0.79f)));
  OK(predict(model));
  CHECK(first(bias) < 0.7f);
  OK(OH_AI_ModelSetTrainMode(model, false));
  CHECK(OH_AI_ModelGetOutputs(model).handle_list == scores.handle_list);
  OH_AI_ModelDestroy(&model);
  CHECK(!OH_AI_TensorGetData(bias));
}

CASE(updating_weights) {
  Model model = build_trainable("trainable.ms");
  Tensor bias = weight(model, "bias");
  Tensor fresh = OH_AI_TensorCreate("bias", FLOAT32, DIMS(3), (float[]){0, 0, 0}, 12);
  GIVES(INPUT_PARAM_INVALID, OH_AI_ModelUpdateWeights(model, (Tensors){0, NULL}));
  GIVES(NULLPTR, OH_AI_ModelUpdateWeights(model, TENSORS(fresh, NULL)));
  GIVES(ERROR, OH_AI_ModelUpdateWeights(model, TENSORS(fresh, fill(blank(DIMS(1)), VALUES(1)))));
  GIVES(PARAM_INVALID, OH_AI_ModelUpdateWeights(
                           model, TENSORS(OH_AI_TensorCreate("bias", INT32, DIMS(3), NULL, 0))));
  CHECK(holds(bias, VALUES(1, 2, 3)));
  OK(OH_AI_ModelUpdateWeights(model, TENSORS(fresh)));
  OK(OH_AI_RunStep(model, NULL, NULL));
  CHECK(holds(bias, VALUES(0, 0, 0)) && holds(output(model, 0), VALUES(20, 10, 0)));

  fill(bias, VALUES(1, 2, 3));
  OK(OH_AI_ModelUpdateWeights(model, OH_AI_ModelGetWeights(model)));
  OK(OH_AI_RunStep(model, NULL, NULL));
  CHECK(holds(output(model, 0), SCORES));
}

CASE(exporting) {
  Model model = build_trainable("trainable.ms");
  fill(weight(model, "bias"), VALUES(0, 0, 0));
  GIVES(PARAM_INVALID, OH_AI_ExportModel(model, INVALID, "out", NO_QUANT, true, NULL, 0));
  GIVES(ERROR, OH_AI_ExportModel(model, MINDIR, "out", NO_QUANT, true, LIST(char *, "nothing")));
  const char *paths[] = {"", ".", "missing/out"};
  for (size_t i = 0; i < COUNT(paths); i++)
    GIVES(ERROR, OH_AI_ExportModel(model, MINDIR, paths[i], NO_QUANT, true, NULL, 0));

  OK(OH_AI_ExportModel(model, MINDIR, "out", NO_QUANT, true, LIST(char *, "scores")));
  Model exported = build("out.ms");
  fill(input(exported, 0), FEATURES);
  OK(predict(exported));
  CHECK(OH_AI_ModelGetInputs(exported).handle_num == 1 &&
        holds(output(exported, 0), VALUES(20, 10, 0)));

  char *data;
  size_t size;
  OK(OH_AI_ExportModelBuffer(model, MINDIR, &data, &size, NO_QUANT, false, NULL, 0));
  OK(OH_AI_TrainModelBuild(exported = OH_AI_ModelCreate(), data, size, MINDIR, cpu_context(),
                           OH_AI_TrainCfgCreate()));
  free(data);
  CHECK(holds(weight(exported, "bias"), VALUES(0, 0, 0)));

  GIVES(NOT_SUPPORT,
        OH_AI_ExportWeightsCollaborateWithMicro(model, MINDIR, "micro", false, false, NULL, 0));
  OK(OH_AI_ExportWeightsCollaborateWithMicro(model, MINDIR, "micro", true, true,
                                             LIST(char *, "bias")));
  read_file("micro", &size);
  CHECK(size == 12 * 2 + 4 + 3 * 2);
}

CASE(a_checkpoint_is_loaded_from_where_it_was_saved) {
  size_t size;
  const char *content = read_file("trainable.ms", &size);
  FILE *file = fopen("user.ckpt", "wb");
  CHECK(file && fwrite(content, 1, size, file) == size && fclose(file) == 0);
  Model model = build_trainable("user.ckpt");
  fill(weight(model, "bias"), VALUES(7, 8, 9));
  OK(OH_AI_ExportModel(model, MINDIR, "user.ckpt", NO_QUANT, false, NULL, 0));
  CHECK(holds(weight(build_trainable("user.ckpt"), "bias"), VALUES(7, 8, 9)));
  struct stat saved;
  CHECK(stat("user.ckpt.ms", &saved) == 0 && (saved.st_mode & 0777) == 0600);
}

CASE(a_step_runs_straight_after_the_build) {
  Model model = OH_AI_ModelCreate();
  OK(OH_AI_TrainModelBuildFromFile(model, "trainable.ms", MINDIR, cpu_context(), NULL));
  OK(OH_AI_RunStep(model, NULL, NULL));
  CHECK(holds(output(model, 0), VALUES(1, 2, 3)));
}

CASE(a_step_on_nan_fails) {
  Model model = build_trainable("trainable.ms");
  OK(OH_AI_ModelSetTrainMode(model, true));
  *(float *)OH_AI_TensorGetMutableData(input(model, 0)) = NAN;
  GIVES(ERROR, OH_AI_RunStep(model, NULL, NULL));
  SAYS("holds nan at [0,0]");
  CHECK(holds(weight(model, "bias"), VALUES(1, 2, 3)));
}

CASE(a_weight_takes_no_foreign_memory) {
  Model model = build_trainable("trainable.ms");
  Tensor bias = weight(model, "bias");
  float mine[] = {7, 8, 9};
  GIVES(NOT_SUPPORT, OH_AI_TensorSetUserData(bias, mine, sizeof mine));
  OH_AI_TensorSetData(bias, mine);
  SAYS("shows a weight");
  CHECK(holds(bias, VALUES(1, 2, 3)));
}

CASE(each_quantization_gives_another_file) {
  Model model = build_trainable("trainable.ms");
  OH_AI_QuantizationType kinds[] = {NO_QUANT, OH_AI_WEIGHT_QUANT, OH_AI_FULL_QUANT};
  size_t sizes[COUNT(kinds)];
  for (size_t i = 0; i < COUNT(kinds); i++) {
    char *data;
    OK(OH_AI_ExportModelBuffer(model, MINDIR, &data, &sizes[i], kinds[i], true, NULL, 0));
    free(data);
  }
  CHECK(sizes[0] != sizes[1] && sizes[0] != sizes[2] && sizes[1] != sizes[2]);
}
