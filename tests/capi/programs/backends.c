/* Models on the real devices, and all devices at once. */

#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static const char *const names[] = {"onnxruntime-cpu", "openvino-cpu", "simulated"};

static void simulate(void) { setenv("OHAI_SIM_DEVICE", write_file("device.cfg", "[device]\n"), 1); }

/* No CPU is listed, so success means that the device has every node. */
static Model build_on(const char *path, const char *name, const char *cache) {
  Device device = OH_AI_CreateNNRTDeviceInfoByName(name);
  CHECK(device != NULL);
  OK(OH_AI_DeviceInfoAddExtension(device, "CachePath", cache, strlen(cache)));
  OK(OH_AI_DeviceInfoAddExtension(device, "ModelName", name, strlen(name)));
  Context context = OH_AI_ContextCreate();
  OH_AI_ContextSetThreadNum(context, 2);
  OH_AI_ContextAddDeviceInfo(context, device);
  Model model = OH_AI_ModelCreate();
  OK(build_into(model, path, context));
  return model;
}

static void check_scores(Model model) {
  fill(input(model, 0), FEATURES);
  OK(predict(model));
  CHECK(holds(output(model, 0), SCORES));
}

CASE(real_devices_take_any_shape) {
  for (size_t i = 0; i < 2; i++) {
    Model model = build_on("dynamic.ms", names[i], "");
    OK(resize(model, DIMS(7, 4)));
    CHECK(has_shape(output(model, 0), DIMS(7, 3)));
    GIVES(ERROR, resize(model, DIMS(1, 5)));
    OK(resize(model, DIMS(1, 4)));
    check_scores(model);
  }
}

CASE(a_second_build_leaves_the_cache_as_it_is) {
  simulate();
  for (size_t i = 0; i < COUNT(names); i++) {
    char path[64];
    snprintf(path, sizeof(path), "%scache.nncache", names[i]);
    struct stat builds[2];
    for (size_t j = 0; j < COUNT(builds); j++) {
      check_scores(build_on("dense.ms", names[i], "."));
      CHECK(stat(path, &builds[j]) == 0);
    }
    CHECK(builds[0].st_ino == builds[1].st_ino); /* Compiling would have replaced the file. */
  }
}

CASE(real_devices_leave_the_environment_as_it_is) {
  for (size_t i = 0; i < 2; i++) check_scores(build_on("dense.ms", names[i], ""));
  CHECK(!getenv("ORT_DISABLE_TELEMETRY") && !getenv("OPENVINO_TELEMETRY_OPTOUT"));
  CHECK(setenv("LATER", "1", 1) == 0 && getenv("LATER"));
}

CASE(real_devices_take_no_signal_that_the_host_blocks_later) {
  for (size_t i = 0; i < 2; i++) check_scores(build_on("dense.ms", names[i], ""));
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &awaited, NULL);
  kill(getpid(), SIGTERM); /* It ends the process if any thread takes it. */
  CHECK(sigwaitinfo(&awaited, NULL) == SIGTERM);
}

CASE(in_a_forked_child_a_real_device_works_or_fails_at_once) {
  Model models[] = {build_on("dense.ms", names[0], ""), build_on("dense.ms", names[1], "")};
  for (size_t i = 0; i < 2; i++) check_scores(models[i]);
  pid_t child = fork();
  if (!child) {
    alarm(60);
    check_scores(models[0]);
    GIVES(OP_EXECUTE_FAILURE, predict(models[1]));
    SAYS("forked");
  }
  for (size_t i = 0; i < 2; i++) OH_AI_ModelDestroy(&models[i]);
  if (!child) exit(0);
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static atomic_size_t turns;
static _Atomic(OH_AI_AllocatorHandle) passed_on;

/* Each run's tensors come from whichever allocator another thread saw last. */
static void *swap_allocators(void *unused) {
  for (int i = 0; i < 6; i++) {
    Model model = build_on("dense.ms", names[turns++ % COUNT(names)], ".");
    OH_AI_AllocatorHandle own = OH_AI_TensorGetAllocator(input(model, 0));
    OH_AI_AllocatorHandle other = atomic_exchange(&passed_on, own);
    Tensor features = blank(DIMS(1, 4)), scores = blank(DIMS(1, 3)), shares = blank(DIMS(1, 3));
    OK(OH_AI_TensorSetAllocator(features, other));
    OK(OH_AI_TensorSetAllocator(scores, own));
    OK(OH_AI_TensorSetAllocator(shares, other));
    OK(predict_with(model, TENSORS(fill(features, FEATURES)), TENSORS(scores, shares)));
    OH_AI_ModelDestroy(&model);
    OK(OH_AI_TensorSetAllocator(scores, other));
    CHECK(holds(scores, SCORES) && holds(features, FEATURES));
    OH_AI_TensorDestroy(&features);
    OH_AI_TensorDestroy(&scores);
    OH_AI_TensorDestroy(&shares);
  }
  return unused;
}

CASE(eight_threads_swap_devices_and_allocators) {
  simulate();
  passed_on = OH_AI_TensorGetAllocator(input(build("dense.ms"), 0));
  on_threads(8, 0, swap_allocators, NULL);
}
