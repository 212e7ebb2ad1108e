/* Opens the library by hand, from the path in its argument. Prints the last error of a failure. */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "ohai.h"

#define CALL(function, ...) ((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__)

static void *reopened(void *library) {
  dlclose(library);
  library = dlopen("libmindspore_lite_ndk.so", RTLD_NOW | RTLD_NOLOAD);
  if (!library) exit(2);
  return library;
}

int main(int argc, char **argv) {
  void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  char model_path[4096];
  if (!library || !realpath("dense.ms", model_path) || chdir("/") != 0) return 2;
  OH_AI_ContextHandle context = CALL(OH_AI_ContextCreate);
  CALL(OH_AI_ContextAddDeviceInfo, context, CALL(OH_AI_DeviceInfoCreate, OH_AI_DEVICETYPE_CPU));

  library = reopened(library);
  OH_AI_ModelHandle model = CALL(OH_AI_ModelCreate);
  OH_AI_Status status =
      CALL(OH_AI_ModelBuildFromFile, model, model_path, OH_AI_MODELTYPE_MINDIR, context);
  if (status == OH_AI_STATUS_SUCCESS) {
    OH_AI_TensorHandleArray inputs = CALL(OH_AI_ModelGetInputs, model), outputs = {0, NULL};
    CALL(OH_AI_TensorGetMutableData, inputs.handle_list[0]);
    library = reopened(library);
    status = CALL(OH_AI_ModelPredict, model, inputs, &outputs, NULL, NULL);
  }
  printf("%d %s", (int)status, CALL(OHAI_LastError));
  dlclose(library); /* Its exit handlers are still to run. */
  return 0;
}
