/* The NNRT device list, and models on the simulated device. */

#include "check.h"

#define NAME "NPU_test"

static void simulate(const char *settings) {
  char text[256];
  snprintf(text, sizeof(text), "[device]\nname = " NAME "\n%s\n", settings);
  setenv("OHAI_SIM_DEVICE", write_file("device.cfg", text), 1);
}

static Device npu(void) { return OH_AI_CreateNNRTDeviceInfoByName(NAME); }

static Context device_context(Device device, bool with_cpu) {
  Context context = with_cpu ? cpu_context() : OH_AI_ContextCreate();
  OH_AI_ContextAddDeviceInfo(context, device);
  return context;
}

static Model build_on(const char *path, Device device, bool with_cpu) {
  Model model = OH_AI_ModelCreate();
  return build_into(model, path, device_context(device, with_cpu)) ? NULL : model;
}

static Tensor like(Tensor tensor) {
  size_t rank;
  const int64_t *shape = OH_AI_TensorGetShape(tensor, &rank);
  Tensor twin = blank(shape, rank);
  OK(OH_AI_TensorSetAllocator(twin, OH_AI_TensorGetAllocator(tensor)));
  return twin;
}

static bool is_on_cpu(Tensor tensor) {
  return OH_AI_TensorGetAllocator(tensor) == OH_AI_TensorGetAllocator(input(build("pair.ms"), 0));
}

CASE(the_device_list) {
  simulate("type = gpu");
  size_t count;
  NNRTDeviceDesc *all = OH_AI_GetAllNNRTDeviceDescs(&count), *variable = all;
  CHECK(count >= 1 && OH_AI_GetElementOfNNRTDeviceDescs(all, 0) == all);
  CHECK(OH_AI_GetElementOfNNRTDeviceDescs(all, count - 1) ==
        (void *)((char *)all + 144 * (count - 1)));
  CHECK(!OH_AI_GetElementOfNNRTDeviceDescs(all, count) &&
        !OH_AI_GetElementOfNNRTDeviceDescs(NULL, 0));
  CHECK(same(OH_AI_GetNameFromNNRTDeviceDesc(all), NAME));
  CHECK(OH_AI_GetTypeFromNNRTDeviceDesc(all) == OH_AI_NNRTDEVICE_GPU);
  size_t id = OH_AI_GetDeviceIdFromNNRTDeviceDesc(all);
  CHECK(id != 0 && OH_AI_DeviceInfoGetDeviceId(npu()) == id);
  CHECK(OH_AI_DeviceInfoGetDeviceId(OH_AI_CreateNNRTDeviceInfoByType(OH_AI_NNRTDEVICE_GPU)) == id);
  CHECK(!OH_AI_CreateNNRTDeviceInfoByName("NPU_") && !OH_AI_CreateNNRTDeviceInfoByName(NULL));
  CHECK(!OH_AI_CreateNNRTDeviceInfoByType(OH_AI_NNRTDEVICE_CPU) &&
        !OH_AI_GetAllNNRTDeviceDescs(NULL));

  OH_AI_DestroyAllNNRTDeviceDescs(&variable);
  OH_AI_DestroyAllNNRTDeviceDescs(&variable);
  OH_AI_DestroyAllNNRTDeviceDescs(NULL);
  CHECK(!variable && !OH_AI_GetNameFromNNRTDeviceDesc(all) &&
        !OH_AI_GetNameFromNNRTDeviceDesc(NULL));
  CHECK(OH_AI_GetDeviceIdFromNNRTDeviceDesc(NULL) == 0);
  CHECK(OH_AI_GetTypeFromNNRTDeviceDesc(NULL) == OH_AI_NNRTDEVICE_OTHERS);
}

CASE(a_kirin_phone_lists_its_two_devices_and_no_others) {
  setenv("OHAI_SIM_DEVICE", "kirin", 1);
  size_t count;
  NNRTDeviceDesc *all = OH_AI_GetAllNNRTDeviceDescs(&count);
  CHECK(count == 2 && strncmp(OH_AI_GetNameFromNNRTDeviceDesc(all), "NPU_", 4) == 0);
  CHECK(same(OH_AI_GetNameFromNNRTDeviceDesc(OH_AI_GetElementOfNNRTDeviceDescs(all, 1)), "HIAI_F"));
  CHECK(
      build_on("dense.ms", OH_AI_CreateNNRTDeviceInfoByType(OH_AI_NNRTDEVICE_ACCELERATOR), false));
  CHECK(!build_on("dense.ms", OH_AI_CreateNNRTDeviceInfoByName("HIAI_F"), true));
  SAYS("takes only third-party models");
}

CASE(placement_says_where_each_node_runs) {
  simulate("except_operators = SubFusion");
  size_t count = 9;
  CHECK(!OHAI_ModelGetPlacement(OH_AI_ModelCreate(), &count) && count == 0);
  Model model = build_on("pair.ms", npu(), true);
  CHECK(!OHAI_ModelGetPlacement(model, NULL));
  const OHAI_Placement *places = OHAI_ModelGetPlacement(model, &count);
  CHECK(count == 2 && same(places[0].type, "AddFusion") && *places[0].node);
  CHECK(same(places[0].device, NAME) && same(places[0].reason, ""));
  CHECK(same(places[1].device, "CPU") && strstr(places[1].reason, "not configured to take"));
  places = OHAI_ModelGetPlacement(build("pair.ms"), &count);
  CHECK(count == 2 && same(places[0].device, "CPU") && same(places[0].reason, ""));
}

CASE(a_missing_device_needs_the_cpu) {
  Device missing[] = {OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_NNRT),
                      OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_NNRT)};
  for (size_t i = 0; i < COUNT(missing); i++) OH_AI_DeviceInfoSetDeviceId(missing[i], 12345);
  CHECK(!build_on("dense.ms", missing[0], false));
  CHECK(is_on_cpu(input(build_on("dense.ms", missing[1], true), 0)));
}

CASE(zero_copy_tensors_outlive_their_model) {
  simulate("");
  Model model = build_on("dense.ms", npu(), false);
  CHECK(!is_on_cpu(input(model, 0)) && !is_on_cpu(output(model, 1)));
  Tensor features = fill(like(input(model, 0)), FEATURES), scores = like(output(model, 0));
  OK(predict_with(model, TENSORS(features), TENSORS(scores, like(output(model, 1)))));
  OH_AI_ModelDestroy(&model);
  CHECK(holds(scores, SCORES));

  const void *address = OH_AI_TensorGetData(scores);
  Tensor successor = like(scores);
  OH_AI_TensorDestroy(&scores);
  CHECK(OH_AI_TensorGetMutableData(successor) == address && holds(successor, VALUES(0, 0, 0)));
}

CASE(a_configuration_pins_nodes_to_the_cpu) {
  simulate("");
  Model model = OH_AI_ModelCreate();
  OK(OH_AI_ModelLoadConfig(model, write_file("model.cfg", "[execution_plan]\nnobody=backend:CPU")));
  GIVES(ERROR, build_into(model, "dense.ms", device_context(npu(), true)));
  OK(OH_AI_ModelLoadConfig(model, write_file("model.cfg", "[execution_plan]\nshares=backend:CPU")));
  GIVES(ERROR, build_into(model, "dense.ms", device_context(npu(), false)));
  OK(build_into(model, "dense.ms", device_context(npu(), true)));
  CHECK(!is_on_cpu(input(model, 0)) && is_on_cpu(output(model, 1)));
}

CASE(extensions_reach_the_device) {
  simulate("");
  Device device = npu();
  Context context = device_context(device, false);
  OK(OH_AI_DeviceInfoAddExtension(device, "InputDims", (char *)(int32_t[]){-1, 4}, 8));
  OK(OH_AI_DeviceInfoAddExtension(device, "DynamicDims", (char *)(int32_t[]){1, 5, 9}, 8));
  Model model = OH_AI_ModelCreate();
  OK(build_into(model, "dense.ms", context));
  OK(resize(model, DIMS(5, 4)));
  GIVES(ERROR, resize(model, DIMS(9, 4)));
  GIVES(ERROR, resize(build_on("dense.ms", npu(), false), DIMS(5, 4)));
}

CASE(a_device_with_fixed_shapes_refuses_even_the_current_ones) {
  simulate("");
  GIVES(ERROR, resize(build_on("dense.ms", npu(), false), DIMS(1, 4)));
  simulate("features = dynamic_shapes");
  OK(resize(build_on("dense.ms", npu(), false), DIMS(1, 4)));
}

static OH_AI_Status run_on_image(Model model, const char *config) {
  uint8_t pixels[] = {10, 20, 30};
  Tensor image =
      OH_AI_TensorCreate("raw", OH_AI_DATATYPE_NUMBERTYPE_UINT8, DIMS(1, 1, 1, 3), pixels, 3);
  return OH_AI_ModelPredictWithConfig(model, TENSORS(image), &(Tensors){0, NULL}, config, NULL,
                                      NULL);
}

CASE(failures_and_preprocessing_have_their_statuses) {
  const char *swap = "swap_func:rbuv_swap_switch=true";
  simulate("");
  Device device = npu();
  OK(OH_AI_DeviceInfoAddExtension(device, "AIPP", write_file("aipp.json", "[{}]"), 9));
  Model model = build_on("image.ms", device, false);
  OK(run_on_image(model, swap));
  CHECK(holds(output(model, 0), VALUES(60, 40, 20)));
  GIVES(AIPP_INFER_ERROR, run_on_image(model, "no_func:a=1"));

  simulate("features = fp16");
  GIVES(AIPP_NOT_SUPPORTED, run_on_image(build_on("image.ms", npu(), false), swap));

  simulate("fail = lost");
  fill(input(model = build_on("dense.ms", npu(), false), 0), FEATURES);
  GIVES(OP_EXECUTE_FAILURE, predict(model));
  simulate("fail = run");
  fill(input(model = build_on("dense.ms", npu(), false), 0), FEATURES);
  GIVES(ERROR, predict(model));
}

static void *churn(void *unused) {
  for (int i = 0; i < 5; i++) {
    Model model = build_on("dense.ms", npu(), true);
    Tensor features = fill(like(input(model, 0)), FEATURES);
    OK(predict_with(model, TENSORS(features), (Tensors){0, NULL}));
    CHECK(holds(output(model, 0), SCORES));
    OH_AI_ModelDestroy(&model);
    OH_AI_TensorDestroy(&features);
  }
  return unused;
}

CASE(eight_threads_share_a_device) {
  simulate("except_operators = Softmax");
  on_threads(8, 0, churn, NULL);
}
