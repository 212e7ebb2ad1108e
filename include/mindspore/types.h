/* The small enums of the MindSpore Lite NDK. */

#ifndef OHAI_MINDSPORE_TYPES_H
#define OHAI_MINDSPORE_TYPES_H

#ifndef OH_AI_API
#define OH_AI_API __attribute__((visibility("default")))
#endif

/* `__extension__` marks the enums that have a value beyond int, which -pedantic would refuse. */
__extension__ typedef enum OH_AI_ModelType {
  OH_AI_MODELTYPE_MINDIR = 0, /* A .ms file. */
  OH_AI_MODELTYPE_INVALID = 0xFFFFFFFF,
} OH_AI_ModelType;

/* As on OpenHarmony, a model builds only for the CPU and for NNRT. */
typedef enum OH_AI_DeviceType {
  OH_AI_DEVICETYPE_CPU = 0,
  OH_AI_DEVICETYPE_GPU = 1,
  OH_AI_DEVICETYPE_KIRIN_NPU = 2,
  OH_AI_DEVICETYPE_NNRT = 60,
  OH_AI_DEVICETYPE_INVALID = 100,
} OH_AI_DeviceType;

typedef enum OH_AI_NNRTDeviceType {
  OH_AI_NNRTDEVICE_OTHERS = 0,
  OH_AI_NNRTDEVICE_CPU = 1,
  OH_AI_NNRTDEVICE_GPU = 2,
  OH_AI_NNRTDEVICE_ACCELERATOR = 3,
} OH_AI_NNRTDeviceType;

/* How much power an NNRT device may spend on speed. */
typedef enum OH_AI_PerformanceMode {
  OH_AI_PERFORMANCE_NONE = 0,
  OH_AI_PERFORMANCE_LOW = 1,
  OH_AI_PERFORMANCE_MEDIUM = 2,
  OH_AI_PERFORMANCE_HIGH = 3,
  OH_AI_PERFORMANCE_EXTREME = 4,
} OH_AI_PerformanceMode;

/* A model's rank among those that share an NNRT device. */
typedef enum OH_AI_Priority {
  OH_AI_PRIORITY_NONE = 0,
  OH_AI_PRIORITY_LOW = 1,
  OH_AI_PRIORITY_MEDIUM = 2,
  OH_AI_PRIORITY_HIGH = 3,
} OH_AI_Priority;

/* How much of training may use float16. ohai trains in float32 at every level. */
__extension__ typedef enum OH_AI_OptimizationLevel {
  OH_AI_KO0 = 0,
  OH_AI_KO2 = 2,
  OH_AI_KO3 = 3,
  OH_AI_KAUTO = 4,
  OH_AI_KOPTIMIZATIONTYPE = 0xFFFFFFFF,
} OH_AI_OptimizationLevel;

/* WEIGHT_QUANT exports int8 weights, and FULL_QUANT a network that also computes in int8. */
__extension__ typedef enum OH_AI_QuantizationType {
  OH_AI_NO_QUANT = 0,
  OH_AI_WEIGHT_QUANT = 1,
  OH_AI_FULL_QUANT = 2,
  OH_AI_UNKNOWN_QUANT_TYPE = 0xFFFFFFFF,
} OH_AI_QuantizationType;

/* One entry of the NNRT device list. Read it with the functions of context.h. */
typedef struct NNRTDeviceDesc NNRTDeviceDesc;

#endif
