/* Where a model runs: contexts, device infos and the list of NNRT devices.
 *
 * A handle that was destroyed, or is of another kind, acts as NULL. Given NULL, a setter does
 * nothing and a getter gives 0, false or NULL unless it says otherwise. A result marked "malloc"
 * is new on each call, and is the caller's to free. */

#ifndef OHAI_MINDSPORE_CONTEXT_H
#define OHAI_MINDSPORE_CONTEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "status.h"
#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void *OH_AI_ContextHandle;
typedef void *OH_AI_DeviceInfoHandle;

/* ---- Contexts ---- */

/* A context with no devices yet. It serves one successful build, which copies its settings. */
OH_AI_API OH_AI_ContextHandle OH_AI_ContextCreate(void);

/* Safe before or after the model is destroyed. Clears `*context`. */
OH_AI_API void OH_AI_ContextDestroy(OH_AI_ContextHandle *context);

/* 0, the default, lets the library choose. A build caps the count, and refuses a negative one. */
OH_AI_API void OH_AI_ContextSetThreadNum(OH_AI_ContextHandle context, int32_t thread_num);
OH_AI_API int32_t OH_AI_ContextGetThreadNum(const OH_AI_ContextHandle context);

/* Which cores the workers prefer: 1 big, 2 little. Any other value means 0, no preference. */
OH_AI_API void OH_AI_ContextSetThreadAffinityMode(OH_AI_ContextHandle context, int mode);
OH_AI_API int OH_AI_ContextGetThreadAffinityMode(const OH_AI_ContextHandle context);

/* The cores for the workers, outranking the mode. Those that do not exist are skipped. */
OH_AI_API void OH_AI_ContextSetThreadAffinityCoreList(OH_AI_ContextHandle context,
                                                      const int32_t *core_list, size_t core_num);
/* malloc, even when the list is empty. */
OH_AI_API const int32_t *OH_AI_ContextGetThreadAffinityCoreList(const OH_AI_ContextHandle context,
                                                                size_t *core_num);

/* Stored, with no effect: threads share the work of one operator at a time. */
OH_AI_API void OH_AI_ContextSetEnableParallel(OH_AI_ContextHandle context, bool is_parallel);
OH_AI_API bool OH_AI_ContextGetEnableParallel(const OH_AI_ContextHandle context);

/* A build needs one to three entries. NULL is ignored, so a failed NNRT look-up may be added. */
OH_AI_API void OH_AI_ContextAddDeviceInfo(OH_AI_ContextHandle context,
                                          OH_AI_DeviceInfoHandle device_info);

/* ---- Device infos. A setting on a type that lacks it behaves as on NULL. ---- */

/* NULL for an unknown type. Once added to contexts, the handle ends with the last of them. */
OH_AI_API OH_AI_DeviceInfoHandle OH_AI_DeviceInfoCreate(OH_AI_DeviceType device_type);

/* Ends the handle and clears `*device_info`. Contexts keep their entries. */
OH_AI_API void OH_AI_DeviceInfoDestroy(OH_AI_DeviceInfoHandle *device_info);

/* OH_AI_DEVICETYPE_INVALID for NULL. */
OH_AI_API OH_AI_DeviceType OH_AI_DeviceInfoGetDeviceType(const OH_AI_DeviceInfoHandle device_info);

/* Two names that are stored, with no effect. The getters' results are malloc. */
OH_AI_API void OH_AI_DeviceInfoSetProvider(OH_AI_DeviceInfoHandle device_info,
                                           const char *provider);
OH_AI_API const char *OH_AI_DeviceInfoGetProvider(const OH_AI_DeviceInfoHandle device_info);
OH_AI_API void OH_AI_DeviceInfoSetProviderDevice(OH_AI_DeviceInfoHandle device_info,
                                                 const char *device);
OH_AI_API const char *OH_AI_DeviceInfoGetProviderDevice(const OH_AI_DeviceInfoHandle device_info);

/* CPU, GPU and NNRT: permits half precision. Tensor types stay. The CPU holds large weights as
 * float16, and computes in float32. */
OH_AI_API void OH_AI_DeviceInfoSetEnableFP16(OH_AI_DeviceInfoHandle device_info, bool is_fp16);
OH_AI_API bool OH_AI_DeviceInfoGetEnableFP16(const OH_AI_DeviceInfoHandle device_info);

/* KIRIN_NPU: 3 by default. The getter gives -1 for NULL. */
OH_AI_API void OH_AI_DeviceInfoSetFrequency(OH_AI_DeviceInfoHandle device_info, int frequency);
OH_AI_API int OH_AI_DeviceInfoGetFrequency(const OH_AI_DeviceInfoHandle device_info);

/* NNRT: an id from the device list. 0, the default, means the first device. */
OH_AI_API void OH_AI_DeviceInfoSetDeviceId(OH_AI_DeviceInfoHandle device_info, size_t device_id);
OH_AI_API size_t OH_AI_DeviceInfoGetDeviceId(const OH_AI_DeviceInfoHandle device_info);

/* NNRT: a device that has no such modes ignores it. */
OH_AI_API void OH_AI_DeviceInfoSetPerformanceMode(OH_AI_DeviceInfoHandle device_info,
                                                  OH_AI_PerformanceMode mode);
OH_AI_API OH_AI_PerformanceMode
OH_AI_DeviceInfoGetPerformanceMode(const OH_AI_DeviceInfoHandle device_info);

/* NNRT: a device that has no priorities ignores it. */
OH_AI_API void OH_AI_DeviceInfoSetPriority(OH_AI_DeviceInfoHandle device_info,
                                           OH_AI_Priority priority);
OH_AI_API OH_AI_Priority OH_AI_DeviceInfoGetPriority(const OH_AI_DeviceInfoHandle device_info);

/* NNRT: copies `value_size` bytes, which the build checks. `name` is one of CachePath,
 * CacheVersion, ModelName, QuantBuffer, QuantConfigData, isProfiling, opLayout, InputDims,
 * DynamicDims, BandMode, NPU_FM_SHARED and AIPP. */
OH_AI_API OH_AI_Status OH_AI_DeviceInfoAddExtension(OH_AI_DeviceInfoHandle device_info,
                                                    const char *name, const char *value,
                                                    size_t value_size);

/* ---- The NNRT device list ---- */

/* A new list, which is also its first entry. NULL, with `*num` 0, if there are no devices. */
OH_AI_API NNRTDeviceDesc *OH_AI_GetAllNNRTDeviceDescs(size_t *num);

/* NULL past the end. */
OH_AI_API NNRTDeviceDesc *OH_AI_GetElementOfNNRTDeviceDescs(NNRTDeviceDesc *descs, size_t index);

/* Frees the list, with its entries and their names, and clears `*desc`. */
OH_AI_API void OH_AI_DestroyAllNNRTDeviceDescs(NNRTDeviceDesc **desc);

/* Never 0 for a device, and the same in every process. */
OH_AI_API size_t OH_AI_GetDeviceIdFromNNRTDeviceDesc(const NNRTDeviceDesc *desc);
OH_AI_API const char *OH_AI_GetNameFromNNRTDeviceDesc(const NNRTDeviceDesc *desc);
OH_AI_API OH_AI_NNRTDeviceType OH_AI_GetTypeFromNNRTDeviceDesc(const NNRTDeviceDesc *desc);

/* An NNRT device info for the first device that matches, or NULL if none does. */
OH_AI_API OH_AI_DeviceInfoHandle OH_AI_CreateNNRTDeviceInfoByName(const char *name);
OH_AI_API OH_AI_DeviceInfoHandle OH_AI_CreateNNRTDeviceInfoByType(OH_AI_NNRTDeviceType type);

#ifdef __cplusplus
}
#endif

#endif
