/* One misuse in each CASE. test_strict.py knows the report that each must give. */

#include "../programs/check.h"

static bool is_failing_mode(void) {
  return same(getenv("OHAI_STRICT"), "error") && !getenv("OHAI_STRICT_IGNORE");
}

/* A call that succeeds, unless strict mode is to fail it. */
#define FORGIVEN(call) CHECK(((call) == OH_AI_STATUS_SUCCESS) != is_failing_mode())

static Device cpu(void) { return OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_CPU); }

/* Starting once for all of them keeps the test quick. */
CASE(all) {
  for (size_t i = 0; i < case_count; i++) {
    if (cases[i].run == all) continue;
    fprintf(stderr, "case %s\n", cases[i].name);
    cases[i].run();
  }
}

CASE(correct_use) {
  Model model = filled_pair();
  OK(predict(model));
  OK(predict_with(model, OH_AI_ModelGetInputs(model), OH_AI_ModelGetOutputs(model)));
  OK(resize(model, DIMS(1, 2)));
  float lent[] = {1, 2};
  fill(input(model, 0), VALUES(0, 0));
  OK(OH_AI_TensorSetUserData(input(model, 1), lent, sizeof(lent)));
  Tensor sum = blank(DIMS(1, 2)), copy = OH_AI_TensorClone(input(model, 0));
  OK(OH_AI_TensorSetAllocator(sum, OH_AI_TensorGetAllocator(output(model, 0))));
  OK(predict_with(model, TENSORS(copy, input(model, 1)), TENSORS(sum, output(model, 1))));
  CHECK(holds(sum, VALUES(1, 2)));
  OH_AI_TensorDestroy(&sum);
  OH_AI_ModelDestroy(&model);

  Tensor made = OH_AI_TensorCreate("made", FLOAT32, DIMS(1), lent, sizeof(float));
  OH_AI_TensorSetData(made, lent + 1);
  OH_AI_TensorDestroy(&made);
}

/* ---- Memory ---- */

CASE(int64_into_int32) {
  Model model = build("scatter.ms");
  *(int64_t *)OH_AI_TensorGetMutableData(input(model, 0)) = 1;
  FORGIVEN(predict(model));
}

CASE(write_past_a_created_tensor) {
  Tensor tensor = blank(DIMS(100000));
  memset(OH_AI_TensorGetMutableData(tensor), 0, 100000 * sizeof(double));
  OH_AI_TensorDestroy(&tensor);
}

CASE(input_never_written) {
  Model model = build("pair.ms");
  fill(input(model, 0), VALUES(1, 2, 3));
  CHECK(OH_AI_TensorGetMutableData(input(model, 1)));
  FORGIVEN(predict(model));
  CHECK(is_failing_mode() || holds(output(model, 0), VALUES(1, 2, 3)));
}

CASE(input_partly_written) {
  Model model = build("dense.ms");
  memset(OH_AI_TensorGetMutableData(input(model, 0)), 0, 4);
  FORGIVEN(predict(model));
}

CASE(training_input_never_written) {
  Model model = OH_AI_ModelCreate();
  OK(OH_AI_TrainModelBuildFromFile(model, "trainable.ms", MINDIR, cpu_context(), NULL));
  fill(input(model, 0), FEATURES);
  CHECK(OH_AI_TensorGetMutableData(input(model, 1)));
  FORGIVEN(OH_AI_RunStep(model, NULL, NULL));
}

CASE(train_mode_set_within_a_virtual_batch) {
  Model model = OH_AI_ModelCreate();
  OK(OH_AI_TrainModelBuildFromFile(model, "trainable.ms", MINDIR, cpu_context(), NULL));
  fill(input(model, 0), FEATURES);
  fill(input(model, 1), VALUES(0, 0, 0));
  OK(OH_AI_ModelSetupVirtualBatch(model, 2, -1, -1));
  OK(OH_AI_ModelSetTrainMode(model, true));
  OK(OH_AI_ModelSetTrainMode(model, true));
  OK(OH_AI_RunStep(model, NULL, NULL));
  FORGIVEN(OH_AI_ModelSetTrainMode(model, true));
}

CASE(request_never_written) {
  OHAI_ManagerHandle manager = OHAI_ManagerCreate(1);
  OHAI_ModelId id;
  OK(OHAI_ManagerLoadFromFile(manager, "image.ms", NULL, &id));
  Tensor pixel = blank(DIMS(1, 1, 1, 3));
  CHECK(OH_AI_TensorGetMutableData(pixel));
  FORGIVEN(OHAI_ManagerRun(manager, id, TENSORS(pixel), TENSORS(blank(DIMS(0)))));
}

CASE(buffer_outgrown) { OH_AI_TensorSetShape(fill(blank(DIMS(1)), VALUES(1)), DIMS(2)); }

CASE(set_data_is_freed) {
  float stack[1];
  Tensor tensor = blank(DIMS(1));
  OK(OH_AI_TensorSetAllocator(tensor, OH_AI_TensorGetAllocator(input(build("pair.ms"), 0))));
  OH_AI_TensorSetData(tensor, stack);
  OH_AI_TensorDestroy(&tensor);
}

CASE(set_data_is_freed_with_the_model) {
  float stack[3];
  Model model = build("pair.ms");
  OH_AI_TensorSetData(input(model, 0), stack);
  OH_AI_ModelDestroy(&model);
}

CASE(own_buffer_put_back) {
  float stack[1];
  Tensor tensor = blank(DIMS(1));
  void *own = OH_AI_TensorGetMutableData(tensor);
  OH_AI_TensorSetData(tensor, stack);
  OH_AI_TensorSetData(tensor, own);
}

CASE(data_kept_through_a_resize) {
  Model model = filled_pair();
  OK(resize(model, DIMS(1, 3)));
  fill(input(model, 0), VALUES(1, 2, 3));
  FORGIVEN(predict(model));
}

CASE(allocator_outlived) {
  Model model = build("pair.ms");
  OH_AI_AllocatorHandle allocator = OH_AI_TensorGetAllocator(input(model, 0));
  OH_AI_ModelDestroy(&model);
  FORGIVEN(OH_AI_TensorSetAllocator(blank(DIMS(1)), allocator));
}

/* ---- Handles and ownership ---- */

CASE(dead_handle) {
  Model model = filled_pair(), stale = model;
  OH_AI_ModelDestroy(&model);
  GIVES(NULLPTR, predict_with(stale, (Tensors){0, NULL}, (Tensors){0, NULL}));
}

CASE(destroyed_twice) {
  Context context = cpu_context(), stale = context;
  OH_AI_ContextDestroy(&context);
  OH_AI_ContextDestroy(&stale);
  CHECK(!stale);
}

CASE(destroyed_as_another_kind) {
  Model model = OH_AI_ModelCreate();
  OH_AI_ContextDestroy(&model);
}

CASE(device_info_of_a_context_destroyed) {
  Device device = cpu();
  OH_AI_ContextAddDeviceInfo(OH_AI_ContextCreate(), device);
  OH_AI_DeviceInfoDestroy(&device);
  CHECK(!device);
}

CASE(device_info_added_twice) {
  Context context = OH_AI_ContextCreate();
  Device device = cpu();
  OH_AI_ContextAddDeviceInfo(context, device);
  OH_AI_ContextAddDeviceInfo(context, device);
}

CASE(device_info_in_two_contexts) {
  Device device = cpu();
  OH_AI_ContextAddDeviceInfo(OH_AI_ContextCreate(), device);
  OH_AI_ContextAddDeviceInfo(OH_AI_ContextCreate(), device);
}

CASE(context_of_a_failed_build) {
  Context context = cpu_context();
  GIVES(ERROR, OH_AI_ModelBuildFromFile(OH_AI_ModelCreate(), "missing.ms", MINDIR, context));
  FORGIVEN(OH_AI_ModelBuildFromFile(OH_AI_ModelCreate(), "pair.ms", MINDIR, context));
}

CASE(models_tensor_destroyed) {
  Tensor tensor = input(build("pair.ms"), 0);
  OH_AI_TensorDestroy(&tensor);
}

CASE(tensor_stored_in_a_models_array) {
  Model model = build("pair.ms");
  OH_AI_ModelGetInputs(model).handle_list[1] = blank(DIMS(1, 3));
  OH_AI_ModelDestroy(&model);
}

CASE(array_entry_cleared) {
  Model model = build("pair.ms");
  OH_AI_ModelGetInputs(model).handle_list[0] = NULL;
  OH_AI_ModelGetInputs(model);
  CHECK(input(model, 0));
}

static OH_AI_Status train_with(OH_AI_TrainCfgHandle config) {
  return OH_AI_TrainModelBuildFromFile(OH_AI_ModelCreate(), "trainable.ms", MINDIR, cpu_context(),
                                       config);
}

CASE(training_configuration_destroyed) {
  OH_AI_TrainCfgHandle config = OH_AI_TrainCfgCreate();
  OK(train_with(config));
  OH_AI_TrainCfgDestroy(&config);
}

CASE(training_configuration_used_twice) {
  OH_AI_TrainCfgHandle config = OH_AI_TrainCfgCreate();
  OK(train_with(config));
  FORGIVEN(train_with(config));
}

/* ---- Callbacks and threads ---- */

static Model watched;
static void (*action)(Tensor);

static bool act_once(Tensors inputs, Tensors outputs, OH_AI_CallBackParam node) {
  (void)outputs, (void)node;
  if (action) action(inputs.handle_list[0]);
  action = NULL;
  return true;
}

static void during_a_run(void (*act)(Tensor)) {
  watched = filled_pair();
  action = act;
  Tensors outputs = {0, NULL};
  OK(OH_AI_ModelPredict(watched, OH_AI_ModelGetInputs(watched), &outputs, act_once, NULL));
}

static void read_name(Tensor tensor) { OH_AI_TensorGetName(tensor); }

CASE(callbacks_tensor_read) { during_a_run(read_name); }

static void destroy_watched(Tensor unused) {
  (void)unused;
  OH_AI_ModelDestroy(&watched);
}

CASE(destroyed_while_running) { during_a_run(destroy_watched); }

static pthread_t rival;

static void *run_watched(void *unused) {
  CHECK((predict(watched) == OH_AI_STATUS_SUCCESS) != same(getenv("OHAI_STRICT"), "error"));
  return unused;
}

/* Returns once the rival's call is reported, which the test sends to a file. */
static void start_a_rival(Tensor unused) {
  off_t logged = lseek(STDERR_FILENO, 0, SEEK_CUR);
  CHECK(logged >= 0 && pthread_create(&rival, NULL, run_watched, unused) == 0);
  while (getenv("OHAI_STRICT") && lseek(STDERR_FILENO, 0, SEEK_CUR) == logged) usleep(1000);
}

CASE(two_threads_on_one_model) {
  during_a_run(start_a_rival);
  pthread_join(rival, NULL);
}

/* ---- Arguments ---- */

CASE(outputs_uninitialised) {
  Model model = filled_pair();
  OK(predict_with(model, OH_AI_ModelGetInputs(model), (Tensors){12345, (Tensor *)8}));
}

CASE(outputs_uninitialised_with_the_right_count) {
  Model model = filled_pair();
  OK(predict_with(model, OH_AI_ModelGetInputs(model), (Tensors){2, (Tensor *)8}));
}

CASE(output_destroyed) {
  Model model = filled_pair();
  Tensor sum = blank(DIMS(1, 3));
  Tensors outputs = TENSORS(sum, output(model, 1));
  OH_AI_TensorDestroy(&sum);
  FORGIVEN(predict_with(model, OH_AI_ModelGetInputs(model), outputs));
}

CASE(outputs_null) {
  Model model = filled_pair();
  GIVES(NULLPTR, OH_AI_ModelPredict(model, OH_AI_ModelGetInputs(model), NULL, NULL, NULL));
}

CASE(output_without_a_size) {
  Model model = filled_pair();
  Tensors outputs = TENSORS(blank(DIMS(0)), output(model, 1));
  FORGIVEN(predict_with(model, OH_AI_ModelGetInputs(model), outputs));
}

CASE(inputs_unreadable) {
  GIVES(ERROR, predict_with(filled_pair(), (Tensors){2, (Tensor *)8}, (Tensors){0, NULL}));
}

CASE(plain_run_after_a_configured_one) {
  Model model = build("dense.ms");
  Tensors inputs = TENSORS(fill(blank(DIMS(1, 4)), FEATURES)), outputs = {0, NULL};
  OK(OH_AI_ModelPredictWithConfig(model, inputs, &outputs, "text", NULL, NULL));
  FORGIVEN(predict_with(model, inputs, outputs));
}

CASE(resize_to_no_dimensions) {
  Model model = build("dense.ms");
  FORGIVEN(OH_AI_ModelResize(model, OH_AI_ModelGetInputs(model), &(OH_AI_ShapeInfo){0}, 1));
}

CASE(resize_to_too_many_dimensions) {
  Model model = build("dense.ms");
  OH_AI_ShapeInfo shape = {.shape_num = 33};
  GIVES(PARAM_INVALID, OH_AI_ModelResize(model, OH_AI_ModelGetInputs(model), &shape, 1));
}

CASE(resize_of_null) {
  OH_AI_ShapeInfo shape = {2, {1, 4}};
  GIVES(NULLPTR, OH_AI_ModelResize(build("dense.ms"), TENSORS(NULL), &shape, 1));
}

CASE(nine_dimensions) { CHECK(!blank(DIMS(1, 1, 1, 1, 1, 1, 1, 1, 1)) == is_failing_mode()); }

CASE(shape_without_a_rank) { CHECK(!OH_AI_TensorGetShape(blank(DIMS(1)), NULL)); }

CASE(count_of_a_failed_getter) {
  size_t rank = 7;
  CHECK(!OH_AI_TensorGetShape(NULL, &rank) && rank == 0);
}

CASE(padded_format) { OH_AI_TensorSetFormat(blank(DIMS(1, 1, 1, 3)), OH_AI_FORMAT_NC4HW4); }

CASE(models_format_changed) {
  OH_AI_TensorSetFormat(input(build("image.ms"), 0), OH_AI_FORMAT_NCHW);
}

CASE(past_the_device_list) {
  size_t count;
  NNRTDeviceDesc *list = OH_AI_GetAllNNRTDeviceDescs(&count);
  CHECK(list && !OH_AI_GetElementOfNNRTDeviceDescs(list, count));
}

CASE(device_list_read_after_its_end) {
  size_t count;
  NNRTDeviceDesc *list = OH_AI_GetAllNNRTDeviceDescs(&count), *stale = list;
  OH_AI_DestroyAllNNRTDeviceDescs(&list);
  CHECK(!OH_AI_GetNameFromNNRTDeviceDesc(stale));
}

CASE(device_list_destroyed_twice) {
  size_t count;
  NNRTDeviceDesc *list = OH_AI_GetAllNNRTDeviceDescs(&count), *stale = list;
  OH_AI_DestroyAllNNRTDeviceDescs(&list);
  OH_AI_DestroyAllNNRTDeviceDescs(&stale);
}

static OH_AI_Status build_cached(const char *path, const char *name, const char *version) {
  Context context = cpu_context();
  Device npu = OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_NNRT);
  OK(OH_AI_DeviceInfoAddExtension(npu, "CachePath", getenv("CACHE"), strlen(getenv("CACHE"))));
  OK(OH_AI_DeviceInfoAddExtension(npu, "ModelName", name, strlen(name)));
  OK(OH_AI_DeviceInfoAddExtension(npu, "CacheVersion", version, strlen(version)));
  OH_AI_ContextAddDeviceInfo(context, npu);
  return build_into(OH_AI_ModelCreate(), path, context);
}

CASE(cache_shared) {
  OK(build_cached("dense.ms", "net", "1"));
  OK(build_cached("dense.ms", "net", "1"));
  OK(build_cached("pair.ms", "other", "1"));
  OK(build_cached("pair.ms", "net", "2"));
  FORGIVEN(build_cached("dense.ms", "net", "2"));
}

CASE(rate_of_no_model) { CHECK(OH_AI_ModelGetLearningRate(NULL) == 0); }

CASE(export_without_a_path) {
  Model model = OH_AI_ModelCreate();
  GIVES(PARAM_INVALID, OH_AI_ExportModel(model, MINDIR, NULL, OH_AI_NO_QUANT, true, NULL, 0));
}

CASE(export_without_names) {
  Model model = OH_AI_ModelCreate();
  GIVES(PARAM_INVALID, OH_AI_ExportModel(model, MINDIR, "out", OH_AI_NO_QUANT, true, NULL, 2));
}

CASE(export_without_a_place) {
  size_t size;
  GIVES(PARAM_INVALID, OH_AI_ExportModelBuffer(OH_AI_ModelCreate(), MINDIR, NULL, &size,
                                               OH_AI_NO_QUANT, true, NULL, 0));
}
