/* Contexts, device infos, and the rules for all handles. */

#include "check.h"

static Context context_of(OH_AI_DeviceType *types, size_t count) {
  Context context = OH_AI_ContextCreate();
  for (size_t i = 0; i < count; i++)
    OH_AI_ContextAddDeviceInfo(context, OH_AI_DeviceInfoCreate(types[i]));
  return context;
}

static OH_AI_Status build_with(Context context) {
  return build_into(OH_AI_ModelCreate(), "dense.ms", context);
}

#define CPU OH_AI_DEVICETYPE_CPU
#define GPU OH_AI_DEVICETYPE_GPU
#define NPU OH_AI_DEVICETYPE_KIRIN_NPU
#define NNRT OH_AI_DEVICETYPE_NNRT
#define BUILD_ON(...) build_with(context_of(LIST(OH_AI_DeviceType, __VA_ARGS__)))

CASE(bad_handles_act_as_null) {
  Context dead = OH_AI_ContextCreate(), variable = dead;
  OH_AI_ContextSetThreadNum(dead, 3);
  OH_AI_ContextDestroy(&variable);
  CHECK(variable == NULL);
  Model model = OH_AI_ModelCreate();
  void *bad[] = {NULL, dead, model, &variable, (void *)1, (void *)UINTPTR_MAX};
  for (size_t i = 0; i < COUNT(bad); i++) {
    size_t count = 7;
    OH_AI_ContextSetThreadNum(bad[i], 5);
    CHECK(OH_AI_ContextGetThreadNum(bad[i]) == 0);
    CHECK(OH_AI_ContextGetThreadAffinityMode(bad[i]) == 0);
    CHECK(!OH_AI_ContextGetEnableParallel(bad[i]));
    CHECK(!OH_AI_ContextGetThreadAffinityCoreList(bad[i], &count) && count == 0);
    CHECK(OH_AI_DeviceInfoGetDeviceType(bad[i]) == OH_AI_DEVICETYPE_INVALID);
    CHECK(!OH_AI_DeviceInfoGetProvider(bad[i]) && !OH_AI_DeviceInfoGetProviderDevice(bad[i]));
    CHECK(OH_AI_TensorGetDataSize(bad[i]) == 0);
    variable = bad[i];
    OH_AI_ContextDestroy(&variable);
    CHECK(variable == NULL);
  }
  OH_AI_ContextDestroy(NULL);
  OK(build_into(model, "dense.ms", cpu_context()));
}

CASE(a_handle_is_never_issued_twice) {
  Context seen[200];
  for (size_t i = 0; i < COUNT(seen); i++) {
    Context context = seen[i] = OH_AI_ContextCreate();
    OH_AI_ContextDestroy(&context);
    for (size_t j = 0; j < i; j++) CHECK(seen[i] != seen[j]);
  }
}

CASE(context_settings) {
  Context context = OH_AI_ContextCreate();
  CHECK(OH_AI_ContextGetThreadNum(context) == 0 && !OH_AI_ContextGetEnableParallel(context));
  OH_AI_ContextSetThreadNum(context, INT32_MIN);
  OH_AI_ContextSetEnableParallel(context, true);
  CHECK(OH_AI_ContextGetThreadNum(context) == INT32_MIN && OH_AI_ContextGetEnableParallel(context));
  int modes[][2] = {{1, 1}, {3, 0}, {2, 2}, {-1, 0}, {1, 1}};
  for (size_t i = 0; i < COUNT(modes); i++) {
    OH_AI_ContextSetThreadAffinityMode(context, modes[i][0]);
    CHECK(OH_AI_ContextGetThreadAffinityMode(context) == modes[i][1]);
  }

  size_t count = 7;
  int32_t cores[] = {5, -1, 999};
  OH_AI_ContextSetThreadAffinityCoreList(context, cores, 3);
  cores[0] = 0;
  OH_AI_ContextSetThreadAffinityCoreList(context, NULL, 2);
  const int32_t *copy = OH_AI_ContextGetThreadAffinityCoreList(context, &count);
  CHECK(count == 3 && copy[0] == 5 && copy[1] == -1 && copy[2] == 999);
  CHECK(copy != OH_AI_ContextGetThreadAffinityCoreList(context, &count));
  free((void *)copy);
  CHECK(!OH_AI_ContextGetThreadAffinityCoreList(context, NULL));
  CHECK(OH_AI_ContextGetThreadAffinityMode(context) == 1);
  OH_AI_ContextSetThreadAffinityCoreList(context, cores, 0);
  CHECK(OH_AI_ContextGetThreadAffinityCoreList(context, &count) && count == 0);
}

CASE(a_context_serves_one_successful_build) {
  Context context = cpu_context();
  Model first = OH_AI_ModelCreate(), second = OH_AI_ModelCreate();
  GIVES(ERROR, OH_AI_ModelBuildFromFile(second, "missing.ms", MINDIR, context));
  OK(OH_AI_ModelBuildFromFile(first, "dense.ms", MINDIR, context));
  CHECK(OH_AI_ContextGetThreadNum(context) == 0);
  GIVES(MODEL_REBUILD, OH_AI_ModelBuildFromFile(first, "dense.ms", MINDIR, context));
  OH_AI_ContextSetThreadNum(context, -1);
  fill(input(first, 0), FEATURES);
  OK(predict(first));
  GIVES(PARAM_INVALID, OH_AI_ModelBuildFromFile(build("pair.ms"), "dense.ms", MINDIR, context));
  OH_AI_ModelDestroy(&first);
  GIVES(PARAM_INVALID, OH_AI_ModelBuildFromFile(second, "dense.ms", MINDIR, context));
  CHECK(OH_AI_ContextGetThreadNum(context) == -1);
}

CASE(what_a_build_makes_of_the_settings) {
  Context context = cpu_context();
  OH_AI_ContextSetThreadNum(context, -1);
  GIVES(NULLPTR, build_with(context));

  context = cpu_context();
  OH_AI_ContextSetThreadNum(context, INT32_MAX);
  OH_AI_ContextSetThreadAffinityMode(context, 2);
  OH_AI_ContextSetThreadAffinityCoreList(context, LIST(int32_t, -4, 100000));
  OH_AI_ContextSetEnableParallel(context, true);
  OK(build_with(context));

  GIVES(NULLPTR, build_with(OH_AI_ContextCreate()));
  GIVES(NULLPTR, BUILD_ON(CPU, CPU, CPU, CPU));
  GIVES(NULLPTR, BUILD_ON(CPU, GPU));
  GIVES(NULLPTR, BUILD_ON(NPU, CPU));
  OK(BUILD_ON(CPU, CPU, CPU));

  context = OH_AI_ContextCreate();
  Device cpu = OH_AI_DeviceInfoCreate(CPU);
  OH_AI_DeviceInfoSetEnableFP16(cpu, true);
  OH_AI_DeviceInfoSetProvider(cpu, "nobody");
  OH_AI_ContextAddDeviceInfo(context, NULL);
  for (int i = 0; i < 4; i++) OH_AI_ContextAddDeviceInfo(context, cpu);
  Model model = OH_AI_ModelCreate();
  OK(build_into(model, "dense.ms", context));
  CHECK(OH_AI_TensorGetDataType(input(model, 0)) == FLOAT32);
}

CASE(device_settings_apply_by_type) {
  CHECK(!OH_AI_DeviceInfoCreate(OH_AI_DEVICETYPE_INVALID) && !OH_AI_DeviceInfoCreate(3));
  OH_AI_DeviceType types[] = {CPU, GPU, NPU, NNRT};
  for (size_t i = 0; i < COUNT(types); i++) {
    Device device = OH_AI_DeviceInfoCreate(types[i]);
    bool is_nnrt = types[i] == NNRT, is_npu = types[i] == NPU;
    CHECK(OH_AI_DeviceInfoGetDeviceType(device) == types[i]);
    CHECK(same(OH_AI_DeviceInfoGetProvider(device), "") &&
          same(OH_AI_DeviceInfoGetProviderDevice(device), ""));
    CHECK(!OH_AI_DeviceInfoGetEnableFP16(device) && OH_AI_DeviceInfoGetDeviceId(device) == 0);
    CHECK(OH_AI_DeviceInfoGetFrequency(device) == (is_npu ? 3 : -1));

    OH_AI_DeviceInfoSetProvider(device, "\xff vendor");
    OH_AI_DeviceInfoSetProvider(device, NULL);
    OH_AI_DeviceInfoSetProviderDevice(device, "chip");
    OH_AI_DeviceInfoSetEnableFP16(device, true);
    OH_AI_DeviceInfoSetFrequency(device, 99);
    OH_AI_DeviceInfoSetDeviceId(device, SIZE_MAX);
    OH_AI_DeviceInfoSetPerformanceMode(device, 77);
    OH_AI_DeviceInfoSetPriority(device, 88);
    const char *provider = OH_AI_DeviceInfoGetProvider(device);
    CHECK(same(provider, "\xff vendor") && same(OH_AI_DeviceInfoGetProviderDevice(device), "chip"));
    free((void *)provider);
    CHECK(OH_AI_DeviceInfoGetEnableFP16(device) == !is_npu);
    CHECK(OH_AI_DeviceInfoGetFrequency(device) == (is_npu ? 99 : -1));
    CHECK(OH_AI_DeviceInfoGetDeviceId(device) == (is_nnrt ? SIZE_MAX : 0));
    CHECK(OH_AI_DeviceInfoGetPerformanceMode(device) == (is_nnrt ? 77 : 0));
    CHECK(OH_AI_DeviceInfoGetPriority(device) == (is_nnrt ? 88 : 0));
  }
}

CASE(extensions_are_checked_by_name) {
  Device nnrt = OH_AI_DeviceInfoCreate(NNRT), cpu = OH_AI_DeviceInfoCreate(CPU);
  GIVES(NULLPTR, OH_AI_DeviceInfoAddExtension(NULL, "CachePath", "x", 1));
  GIVES(NULLPTR, OH_AI_DeviceInfoAddExtension(cpu, NULL, "x", 1));
  GIVES(NULLPTR, OH_AI_DeviceInfoAddExtension(cpu, "CachePath", NULL, 0));
  GIVES(ERROR, OH_AI_DeviceInfoAddExtension(cpu, "CachePath", "x", 1));
  GIVES(ERROR, OH_AI_DeviceInfoAddExtension(nnrt, "cachepath", "x", 1));
  const char *names[] = {
      "CachePath",     "CacheVersion", "ModelName", "QuantBuffer", "QuantConfigData",
      "isProfiling",   "opLayout",     "InputDims", "DynamicDims", "BandMode",
      "NPU_FM_SHARED", "AIPP",         "AIPP"};
  for (size_t i = 0; i < COUNT(names); i++)
    OK(OH_AI_DeviceInfoAddExtension(nnrt, names[i], "x", i % 2));
}

CASE(contexts_share_a_device_info) {
  Context first = OH_AI_ContextCreate(), second = OH_AI_ContextCreate();
  Device device = OH_AI_DeviceInfoCreate(CPU);
  OH_AI_ContextAddDeviceInfo(first, device);
  OH_AI_ContextAddDeviceInfo(second, device);
  OH_AI_ContextDestroy(&first);
  CHECK(OH_AI_DeviceInfoGetDeviceType(device) == CPU);
  OH_AI_ContextDestroy(&second);
  CHECK(OH_AI_DeviceInfoGetDeviceType(device) == OH_AI_DEVICETYPE_INVALID);

  Context context = OH_AI_ContextCreate();
  Device variable = device = OH_AI_DeviceInfoCreate(CPU);
  OH_AI_ContextAddDeviceInfo(context, device);
  OH_AI_DeviceInfoDestroy(&variable);
  CHECK(!variable && OH_AI_DeviceInfoGetDeviceType(device) == OH_AI_DEVICETYPE_INVALID);
  OK(build_with(context));
}
