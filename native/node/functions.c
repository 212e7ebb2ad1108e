/* The C functions that JavaScript may call.
 *
 * A buffer or a list brings its own length, and what C gives through a pointer is the result.
 * A status becomes undefined, or the message of the failure. */

#include <stdlib.h>
#include <string.h>

#include "binding.h"
#include "hilog/log.h"
#include "ohai.h"
#include "rawfile/raw_file_manager.h"

/* ---- Arguments ---- */

#define POINTER(i) a[i].pointer
#define INTEGER(i) a[i].integer
#define REAL(i) a[i].real
#define LIST(i) a[i].pointer, a[i].length
#define PACKED(i, Type) a[i].pointer, a[i].length / sizeof(Type)
#define TENSORS(i) ((OH_AI_TensorHandleArray){a[i].length, a[i].pointer})
#define VARIABLE(i) (&(void *){a[i].pointer})
#define MINDIR OH_AI_MODELTYPE_MINDIR

/* ---- Results ---- */

#define nothing(call) ((call), (Value){.kind = NOTHING})
#define boolean(call) ((Value){.kind = BOOLEAN, .integer = (call)})
#define number(call) ((Value){.kind = NUMBER, .real = (call)})
#define signed_enum(call) number((int32_t)(call))
#define handle(call) ((Value){.kind = HANDLE, .integer = (uintptr_t)(call)})
#define as_is(call) (call)

static Value text(const char *string) {
  return (Value){.kind = TEXT, .pointer = strdup(string ? string : ""), .is_owned = true};
}

static Value status(OH_AI_Status code) {
  return code == OH_AI_STATUS_SUCCESS ? (Value){.kind = NOTHING} : text(OHAI_LastError());
}

static Value tensors(OH_AI_TensorHandleArray array) {
  return (Value){.kind = HANDLES, .pointer = array.handle_list, .length = array.handle_num};
}

static Value malloc_tensors(OH_AI_TensorHandleArray array) {
  Value result = tensors(array);
  result.is_owned = true;
  return result;
}

/* ---- What takes more than one call ---- */

/* The handle, or the failure: that can be read only on the thread that met it. */
static Value create_context(void) {
  OH_AI_ContextHandle context = OH_AI_ContextCreate();
  return context ? handle(context) : text(OHAI_LastError());
}

static Value tensor_shape(OH_AI_TensorHandle tensor) {
  Value shape = {.kind = NUMBERS};
  shape.pointer = (void *)OH_AI_TensorGetShape(tensor, &shape.length);
  return shape;
}

static Value tensor_bytes(OH_AI_TensorHandle tensor) {
  Value bytes = {.kind = BYTES, .pointer = (void *)OH_AI_TensorGetData(tensor)};
  bytes.length = bytes.pointer ? OH_AI_TensorGetDataSize(tensor) : 0;
  return bytes;
}

/* Lending anew would enter Python, and so wait for any build on another thread. */
static OH_AI_Status lend_bytes(OH_AI_TensorHandle tensor, void *data, size_t size) {
  if (size == 0 || OH_AI_TensorGetData(tensor) == data) return OH_AI_STATUS_SUCCESS;
  return OH_AI_TensorSetUserData(tensor, data, size);
}

static OH_AI_Status predict(OH_AI_ModelHandle model) {
  OH_AI_TensorHandleArray outputs = {0};
  return OH_AI_ModelPredict(model, OH_AI_ModelGetInputs(model), &outputs, NULL, NULL);
}

static void add_loss_names(OH_AI_TrainCfgHandle config, char **added, size_t added_count) {
  size_t count = 0;
  char **present = OH_AI_TrainCfgGetLossName(config, &count);
  const char **all = calloc(count + added_count, sizeof *all);
  for (size_t i = 0; all && i < count + added_count; i++) {
    all[i] = i < count ? present[i] : added[i - count];
  }
  OH_AI_TrainCfgSetLossName(config, all, count + added_count);
  for (size_t i = 0; i < count; i++) free(present[i]);
  free(present);
  free(all);
}

static int raw_file_descriptor(const RawFile64 *file) {
  RawFileDescriptor64 descriptor;
  return OH_ResourceManager_GetRawFileDescriptor64(file, &descriptor) ? descriptor.fd : -1;
}

/* ---- The list: the kind of result, the function and its arguments ---- */

// clang-format off
#define EACH_FUNCTION(X) \
  X(text, OHAI_LastError) \
  X(as_is, create_context) \
  X(nothing, OH_AI_ContextDestroy, VARIABLE(0)) \
  X(nothing, OH_AI_ContextSetThreadNum, POINTER(0), INTEGER(1)) \
  X(nothing, OH_AI_ContextSetThreadAffinityMode, POINTER(0), INTEGER(1)) \
  X(nothing, OH_AI_ContextSetThreadAffinityCoreList, POINTER(0), PACKED(1, int32_t)) \
  X(nothing, OH_AI_ContextAddDeviceInfo, POINTER(0), POINTER(1)) \
  X(handle, OH_AI_DeviceInfoCreate, INTEGER(0)) \
  X(nothing, OH_AI_DeviceInfoSetEnableFP16, POINTER(0), INTEGER(1)) \
  X(nothing, OH_AI_DeviceInfoSetDeviceId, POINTER(0), INTEGER(1)) \
  X(nothing, OH_AI_DeviceInfoSetPerformanceMode, POINTER(0), INTEGER(1)) \
  X(nothing, OH_AI_DeviceInfoSetPriority, POINTER(0), INTEGER(1)) \
  X(status, OH_AI_DeviceInfoAddExtension, POINTER(0), POINTER(1), LIST(2)) \
  \
  X(handle, OH_AI_GetAllNNRTDeviceDescs, POINTER(0)) \
  X(handle, OH_AI_GetElementOfNNRTDeviceDescs, POINTER(0), INTEGER(1)) \
  X(nothing, OH_AI_DestroyAllNNRTDeviceDescs, &(NNRTDeviceDesc *){POINTER(0)}) \
  X(handle, OH_AI_GetDeviceIdFromNNRTDeviceDesc, POINTER(0)) \
  X(text, OH_AI_GetNameFromNNRTDeviceDesc, POINTER(0)) \
  X(number, OH_AI_GetTypeFromNNRTDeviceDesc, POINTER(0)) \
  \
  X(handle, OH_AI_TensorCreate, POINTER(0), INTEGER(1), PACKED(2, int64_t), LIST(3)) \
  X(nothing, OH_AI_TensorDestroy, VARIABLE(0)) \
  X(text, OH_AI_TensorGetName, POINTER(0)) \
  X(number, OH_AI_TensorGetDataType, POINTER(0)) \
  X(signed_enum, OH_AI_TensorGetFormat, POINTER(0)) \
  X(number, OH_AI_TensorGetElementNum, POINTER(0)) \
  X(number, OH_AI_TensorGetDataSize, POINTER(0)) \
  X(as_is, tensor_shape, POINTER(0)) \
  X(as_is, tensor_bytes, POINTER(0)) \
  X(status, lend_bytes, POINTER(0), LIST(1)) \
  \
  X(handle, OH_AI_ModelCreate) \
  X(status, OH_AI_ModelBuild, POINTER(0), LIST(1), MINDIR, POINTER(2)) \
  X(status, OH_AI_ModelBuildFromFile, POINTER(0), POINTER(1), MINDIR, POINTER(2)) \
  X(tensors, OH_AI_ModelGetInputs, POINTER(0)) \
  X(tensors, OH_AI_ModelGetOutputs, POINTER(0)) \
  X(status, OH_AI_ModelResize, POINTER(0), TENSORS(1), PACKED(2, OH_AI_ShapeInfo)) \
  X(status, predict, POINTER(0)) \
  \
  X(handle, OH_AI_TrainCfgCreate) \
  X(nothing, OH_AI_TrainCfgDestroy, VARIABLE(0)) \
  X(nothing, OH_AI_TrainCfgSetOptimizationLevel, POINTER(0), INTEGER(1)) \
  X(nothing, add_loss_names, POINTER(0), LIST(1)) \
  X(status, OH_AI_TrainModelBuild, POINTER(0), LIST(1), MINDIR, POINTER(2), POINTER(3)) \
  X(status, OH_AI_TrainModelBuildFromFile, POINTER(0), POINTER(1), MINDIR, POINTER(2), POINTER(3)) \
  X(status, OH_AI_RunStep, POINTER(0), NULL, NULL) \
  X(boolean, OH_AI_ModelGetTrainMode, POINTER(0)) \
  X(status, OH_AI_ModelSetTrainMode, POINTER(0), INTEGER(1)) \
  X(number, OH_AI_ModelGetLearningRate, POINTER(0)) \
  X(status, OH_AI_ModelSetLearningRate, POINTER(0), REAL(1)) \
  X(status, OH_AI_ModelSetupVirtualBatch, POINTER(0), INTEGER(1), REAL(2), REAL(3)) \
  X(malloc_tensors, OH_AI_ModelGetWeights, POINTER(0)) \
  X(status, OH_AI_ModelUpdateWeights, POINTER(0), TENSORS(1)) \
  X(status, OH_AI_ExportModel, POINTER(0), MINDIR, POINTER(1), INTEGER(2), INTEGER(3), LIST(4)) \
  X(status, OH_AI_ExportWeightsCollaborateWithMicro, POINTER(0), MINDIR, POINTER(1), INTEGER(2), \
    INTEGER(3), LIST(4)) \
  \
  X(number, OH_LOG_PrintMsg, LOG_APP, INTEGER(0), INTEGER(1), POINTER(2), POINTER(3)) \
  X(boolean, OH_LOG_IsLoggable, INTEGER(0), POINTER(1), INTEGER(2)) \
  X(nothing, OH_LOG_SetLogLevel, INTEGER(0), INTEGER(1)) \
  \
  X(handle, OHAI_OpenResourceManager, POINTER(0)) \
  X(nothing, OH_ResourceManager_ReleaseNativeResourceManager, POINTER(0)) \
  X(handle, OH_ResourceManager_OpenRawFile64, POINTER(0), POINTER(1)) \
  X(number, OH_ResourceManager_GetRawFileSize64, POINTER(0)) \
  X(number, OH_ResourceManager_ReadRawFile64, POINTER(0), LIST(1)) \
  X(number, raw_file_descriptor, POINTER(0)) \
  X(boolean, OH_ResourceManager_ReleaseRawFileDescriptor64, \
    &(RawFileDescriptor64){.fd = INTEGER(0)}) \
  X(nothing, OH_ResourceManager_CloseRawFile64, POINTER(0)) \
  X(handle, OH_ResourceManager_OpenRawDir, POINTER(0), POINTER(1)) \
  X(boolean, OH_ResourceManager_IsRawDir, POINTER(0), POINTER(1)) \
  X(number, OH_ResourceManager_GetRawFileCount, POINTER(0)) \
  X(text, OH_ResourceManager_GetRawFileName, POINTER(0), INTEGER(1)) \
  X(nothing, OH_ResourceManager_CloseRawDir, POINTER(0))
// clang-format on

#define DEFINE(result, name, ...)            \
  static Value call_##name(const Value *a) { \
    (void)a;                                 \
    return result(name(__VA_ARGS__));        \
  }
EACH_FUNCTION(DEFINE)

#define ENTRY(result, name, ...) {#name, call_##name},
const Function FUNCTIONS[] = {EACH_FUNCTION(ENTRY){NULL, NULL}};
