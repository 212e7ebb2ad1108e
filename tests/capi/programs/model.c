/* Building, resizing and configuring a model. */

#include "check.h"

#include <sys/mman.h>

static void check_dense(Model model) {
  fill(input(model, 0), FEATURES);
  OK(predict(model));
  CHECK(holds(output(model, 0), SCORES));
}

CASE(build_checks_come_in_order) {
  Model model = OH_AI_ModelCreate();
  Context context = cpu_context(), empty = OH_AI_ContextCreate();
  GIVES(NULLPTR, OH_AI_ModelBuild(NULL, "x", 1, OH_AI_MODELTYPE_INVALID, context));
  GIVES(NULLPTR, OH_AI_ModelBuild(model, NULL, 1, OH_AI_MODELTYPE_INVALID, context));
  GIVES(NULLPTR, OH_AI_ModelBuild(model, "x", 1, OH_AI_MODELTYPE_INVALID, NULL));
  GIVES(NULLPTR, OH_AI_ModelBuildFromFile(model, NULL, MINDIR, context));
  GIVES(PARAM_INVALID, OH_AI_ModelBuild(model, "x", 0, OH_AI_MODELTYPE_INVALID, empty));
  GIVES(INPUT_PARAM_INVALID, OH_AI_ModelBuild(model, "x", 0, MINDIR, empty));
  GIVES(NULLPTR, OH_AI_ModelBuild(model, "x", 1, MINDIR, empty));
  GIVES(ERROR, OH_AI_ModelBuild(model, "x", 1, MINDIR, context));
  const char *paths[] = {"", ".", write_file("text.ms", "not a model"), "missing.ms"};
  for (size_t i = 0; i < COUNT(paths); i++)
    GIVES(ERROR, OH_AI_ModelBuildFromFile(model, paths[i], MINDIR, context));
  SAYS("OH_AI_ModelBuildFromFile: cannot read 'missing.ms'");
  CHECK(OH_AI_ModelGetInputs(model).handle_num == 0 && !OH_AI_ModelGetOutputs(model).handle_list);
  CHECK(!OH_AI_ModelGetInputByTensorName(model, "features"));

  OK(OH_AI_ModelBuildFromFile(model, "dense.ms", MINDIR, context));
  GIVES(MODEL_REBUILD, OH_AI_ModelBuild(model, "x", 0, MINDIR, empty));
  check_dense(model);
}

CASE(the_source_is_not_needed_after_a_build) {
  size_t size;
  char *content = read_file("dense.ms", &size), *unaligned = (char *)malloc(size + 1) + 1;
  Model model = OH_AI_ModelCreate();
  OK(OH_AI_ModelBuild(model, memcpy(unaligned, content, size), size, MINDIR, cpu_context()));
  memset(unaligned, 0xff, size);
  check_dense(model);
  OH_AI_ModelDestroy(&model);

  const char *path = "caf\xc3\xa9 \xff.bin";
  FILE *file = fopen(path, "wb");
  CHECK(fwrite(content, size, 1, file) == 1 && fclose(file) == 0);
  model = build(path);
  write_file(path, "");
  check_dense(model);
}

CASE(wild_sizes_are_refused) {
  size_t page = sysconf(_SC_PAGESIZE);
  char *data = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mprotect(data + page, page, PROT_NONE) == 0);
  Context context = cpu_context();
  Device device = OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_NNRT);
  size_t sizes[] = {page + 1, SIZE_MAX};
  for (size_t i = 0; i < COUNT(sizes); i++) {
    GIVES(ERROR, OH_AI_ModelBuild(OH_AI_ModelCreate(), data, sizes[i], MINDIR, context));
    SAYS("not that much to read");
    GIVES(ERROR, OH_AI_DeviceInfoAddExtension(device, "QuantBuffer", data, sizes[i]));
  }
  OH_AI_ContextSetThreadAffinityCoreList(context, (int32_t *)data, SIZE_MAX);
  size_t count = 1;
  CHECK(OH_AI_ContextGetThreadAffinityCoreList(context, &count) && count == 0);
}

CASE(truncated_models_are_refused) {
  size_t size;
  char *content = read_file("dense.ms", &size);
  for (size_t kept = 1; kept < size - 16; kept += 13) {
    GIVES(ERROR, OH_AI_ModelBuild(OH_AI_ModelCreate(), content, kept, MINDIR, cpu_context()));
    CHECK(!strstr(OHAI_LastError(), "internal error"));
  }
}

CASE(the_models_own_tensors) {
  Model model = build("pair.ms");
  Tensors inputs = OH_AI_ModelGetInputs(model), outputs = OH_AI_ModelGetOutputs(model);
  CHECK(inputs.handle_num == 2 && outputs.handle_num == 2);
  Tensor b = inputs.handle_list[1], sum = outputs.handle_list[0], variable = sum;
  CHECK(OH_AI_ModelGetInputByTensorName(model, "b") == b &&
        OH_AI_ModelGetOutputByTensorName(model, "sum") == sum);
  CHECK(!OH_AI_ModelGetInputByTensorName(model, "sum") &&
        !OH_AI_ModelGetOutputByTensorName(model, "Sum"));
  CHECK(!OH_AI_ModelGetInputByTensorName(model, NULL) &&
        !OH_AI_ModelGetOutputByTensorName(NULL, "sum"));
  CHECK(OH_AI_TensorGetFormat(b) == OH_AI_FORMAT_NCHW && !OH_AI_TensorGetData(b));
  OH_AI_TensorDestroy(&variable);
  CHECK(!variable && has_shape(sum, DIMS(1, 3)) && !OH_AI_TensorGetData(sum));

  Tensor mine = inputs.handle_list[0] = blank(DIMS(3));
  OH_AI_TensorDestroy(&inputs.handle_list[1]);
  CHECK(OH_AI_ModelGetInputs(model).handle_list == inputs.handle_list);
  CHECK(inputs.handle_list[0] == mine && inputs.handle_list[1] == b);
  OH_AI_TensorDestroy((Tensor[]){outputs.handle_list[0] = blank(DIMS(3))});
  CHECK(output(model, 0) == sum);

  OH_AI_ModelDestroy(&model);
  CHECK(!model && !OH_AI_TensorGetName(b) && !OH_AI_TensorGetName(sum) && has_shape(mine, DIMS(3)));
}

CASE(resize_checks_come_in_order) {
  Model model = filled_pair(), unbuilt = OH_AI_ModelCreate();
  Tensors inputs = OH_AI_ModelGetInputs(model);
  Tensor a = input(model, 0), b = input(model, 1);
  OH_AI_ShapeInfo good[] = {{2, {4, 3}}, {2, {4, 3}}}, clashing[] = {{2, {4, 3}}, {2, {4, 2}}};
  OH_AI_ShapeInfo bad[] = {{1, {-1}}, {1, {INT32_MAX + 1LL}}, {33, {0}}};
  GIVES(NULLPTR, OH_AI_ModelResize(NULL, inputs, bad, 2));
  GIVES(NULLPTR, OH_AI_ModelResize(model, inputs, NULL, 2));
  for (size_t i = 0; i < COUNT(bad); i++)
    GIVES(PARAM_INVALID, OH_AI_ModelResize(unbuilt, inputs, bad + i, 1));
  GIVES(NULLPTR, OH_AI_ModelResize(unbuilt, inputs, good, 2));
  GIVES(INPUT_PARAM_INVALID, OH_AI_ModelResize(model, inputs, good, 1));
  GIVES(INPUT_PARAM_INVALID, OH_AI_ModelResize(model, TENSORS(a), good, 2));
  GIVES(NULLPTR, OH_AI_ModelResize(model, (Tensors){2, NULL}, good, 2));
  GIVES(NULLPTR, OH_AI_ModelResize(model, TENSORS(b, NULL), good, 2));
  GIVES(NULLPTR, OH_AI_ModelResize(model, TENSORS(b, model), good, 2));
  GIVES(PARAM_INVALID, OH_AI_ModelResize(model, TENSORS(b, a), good, 2));
  GIVES(ERROR, OH_AI_ModelResize(model, inputs, clashing, 2));
  SAYS("[4,2]");
  CHECK(has_shape(a, DIMS(1, 3)));
  OK(predict(model));
  CHECK(holds(output(model, 0), SUM));
}

CASE(resizing_drops_only_the_data_that_it_must) {
  Model model = filled_pair();
  Tensors inputs = OH_AI_ModelGetInputs(model);
  Tensor a = input(model, 0), b = input(model, 1), sum = output(model, 0);
  OK(predict(model));
  OK(OH_AI_ModelResize(model, inputs, (OH_AI_ShapeInfo[2]){{0}}, 2));
  CHECK(holds(a, VALUES(10, 20, 30)) && holds(sum, SUM));

  OH_AI_TensorSetData(a, (float[3]){0});
  OK(OH_AI_ModelResize(model, inputs, (OH_AI_ShapeInfo[2]){{2, {2, 3}}}, 2));
  CHECK(has_shape(a, DIMS(2, 3)) && has_shape(sum, DIMS(2, 3)) && holds(b, VALUES(1, 2, 3)));
  CHECK(!OH_AI_TensorGetData(a) && !OH_AI_TensorGetData(sum));
  fill(a, VALUES(10, 20, 30, 40, 50, 60));
  OK(predict(model));
  CHECK(holds(sum, VALUES(11, 22, 33, 41, 52, 63)));
}

CASE(unknown_dimensions) {
  Model model = build("dynamic.ms");
  Tensor x = input(model, 0);
  CHECK(has_shape(x, DIMS(-1, 4)) && !OH_AI_TensorGetMutableData(x));
  CHECK(OH_AI_ModelCalcWorkspaceSize(model) == 0 && OH_AI_TensorGetDataSize(output(model, 0)) == 0);
  OK(OH_AI_ModelResize(model, TENSORS(x), (OH_AI_ShapeInfo[1]){{0}}, 1));
  GIVES(INPUT_TENSOR_ERROR, predict(model));
  OH_AI_TensorSetData(x, (float[4]){0});
  GIVES(ERROR, predict(model));
  GIVES(ERROR, resize(model, DIMS(1, 5)));
  OK(resize(model, DIMS(1, 4)));
  check_dense(model);
  OK(resize(model, DIMS(0, 4)));
  OK(predict(model));
  CHECK(has_shape(output(model, 0), DIMS(0, 3)));
}

static OH_AI_Status load_config(const char *text) {
  return OH_AI_ModelLoadConfig(OH_AI_ModelCreate(), write_file("model.cfg", text));
}

CASE(configuration_files) {
  Model model = OH_AI_ModelCreate();
  GIVES(NULLPTR, OH_AI_ModelLoadConfig(NULL, "model.cfg"));
  GIVES(NULLPTR, OH_AI_ModelLoadConfig(model, NULL));
  const char *paths[] = {"", ".", "missing.cfg"};
  for (size_t i = 0; i < COUNT(paths); i++) GIVES(ERROR, OH_AI_ModelLoadConfig(model, paths[i]));
  GIVES(ERROR, load_config("[execution_plan]\nscores=\n"));
  GIVES(ERROR, load_config("[execution_plan]\nscores=data_type:float16;fast\n"));
  GIVES(ERROR, load_config("\xef\xbb\xbf[execution_plan]\r\n scores = backend:GPU\r\n"));
  OK(load_config(""));
  OK(load_config("scores=\n[common]\nscores=\n\xff\n[execution_plan]\n#scores=\n"));
  OK(load_config("[execution_plan]\nscores=\"data_type:int4;x:y\"\nscores=\nnobody=backend:CPU\n"));
  OK(OH_AI_ModelLoadConfig(model, "model.cfg"));
  OK(build_into(model, "dense.ms", cpu_context()));
  GIVES(ERROR, OH_AI_ModelLoadConfig(model, "model.cfg"));
  check_dense(model);
}

CASE(a_configuration_names_the_folder_of_the_weights) {
  size_t size;
  char *content = read_file("external/wide.ms", &size);
  Model model = OH_AI_ModelCreate();
  GIVES(ERROR, OH_AI_ModelBuild(model, content, size, MINDIR, cpu_context()));
  OK(OH_AI_ModelLoadConfig(model, write_file("model.cfg", "[model_file]\nmindir_path=external\n")));
  GIVES(ERROR,
        OH_AI_ModelLoadConfig(model, write_file("model.cfg", "[execution_plan]\nscores=\n")));
  OK(OH_AI_ModelBuild(model, content, size, MINDIR, cpu_context()));
  CHECK(has_shape(output(model, 0), DIMS(1, 512)));
}

CASE(a_callers_workspace) {
  Model model = build("wide.ms");
  size_t size = OH_AI_ModelCalcWorkspaceSize(model);
  CHECK(size > 0 && !OH_AI_ModelCalcWorkspaceSize(NULL) &&
        !OH_AI_ModelCalcWorkspaceSize(OH_AI_ModelCreate()));
  *(float *)OH_AI_TensorGetMutableData(input(model, 0)) = 1;
  OK(predict(model));
  Tensor expected = OH_AI_TensorClone(output(model, 0));
  char *memory = calloc(size + 1, 1), *zeros = calloc(size + 1, 1);

  /* The size to give, and whether the run then uses it. */
  size_t trials[][2] = {{size, true}, {size / 2, false}, {size, true}, {0, false}};
  for (size_t i = 0; i < COUNT(trials); i++) {
    OH_AI_ModelSetWorkspace(model, trials[i][0] ? memory + 1 : NULL, trials[i][0]);
    memset(memory, 0, size + 1);
    OK(predict(model));
    CHECK(holds(output(model, 0), OH_AI_TensorGetData(expected), 512));
    CHECK((memcmp(memory, zeros, size + 1) != 0) == trials[i][1]);
  }

  OH_AI_ModelSetWorkspace(model, memory, size);
  OK(resize(model, DIMS(256, 512)));
  *(float *)OH_AI_TensorGetMutableData(input(model, 0)) = 1;
  OK(predict(model));
  CHECK(holds(output(model, 0), OH_AI_TensorGetData(expected), 512) &&
        !memcmp(memory, zeros, size));
}

int32_t OH_AI_Inner_ContextNeedDestroy(void);

CASE(functions_outside_the_ndk) {
  GIVES(NOT_SUPPORT, OH_AI_ModelRunStep(OH_AI_ModelCreate(), NULL, NULL));
  GIVES(NOT_SUPPORT, OH_AI_ModelExportWeight(OH_AI_ModelCreate(), "weights"));
  CHECK(OH_AI_Inner_ContextNeedDestroy() == 1);
}

#define KEY "00112233445566778899aabbccddeeff"

static Context keyed(const void *key, size_t size) {
  Context context = cpu_context();
  OK(OHAI_ContextSetKey(context, key, size));
  return context;
}

CASE(a_context_carries_the_key_of_an_encrypted_model) {
  Model model = OH_AI_ModelCreate();
  GIVES(ERROR, build_into(model, "secret.ms", keyed(NULL, 0)));
  SAYS("OHAI_ContextSetKey");
  GIVES(ERROR, build_into(model, "secret.ms", keyed((char[16]){0}, 16)));
  SAYS("the key is wrong");
  GIVES(PARAM_INVALID, OHAI_ContextSetKey(cpu_context(), KEY, 31));
  CHECK(!strstr(OHAI_LastError(), "0011"));
  OK(build_into(model, "secret.ms", keyed(KEY, 32)));
  fill(input(model, 0), FEATURES);
  OK(predict(model));
  CHECK(holds(output(model, 0), VALUES(60, 70, 80)));

  OHAI_LoadOptions options = {.context = keyed(KEY, 32)};
  OK(OHAI_QueryMemoryFromFile("secret.ms", options.context, NULL, 0, &(OHAI_Memory){0}));
  OK(OHAI_ManagerLoadFromFile(OHAI_ManagerCreate(1), "secret.ms", &options, &(OHAI_ModelId){0}));
  OK(OH_AI_TrainModelBuildFromFile(OH_AI_ModelCreate(), "secret.ms", MINDIR, options.context,
                                   NULL));
}
