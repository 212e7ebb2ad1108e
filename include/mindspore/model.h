/* Building, running, training and exporting models.
 *
 * Any thread may make any call. Calls that build, run or change one model take turns, and one made
 * from that model's own callback fails. A handle that was destroyed acts as NULL. A result marked
 * "malloc" is new on each call, and is the caller's to free. */

#ifndef OHAI_MINDSPORE_MODEL_H
#define OHAI_MINDSPORE_MODEL_H

#include <stdbool.h>

#include "context.h"
#include "status.h"
#include "tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void *OH_AI_ModelHandle;
typedef void *OH_AI_TrainCfgHandle;

typedef struct OH_AI_TensorHandleArray {
  size_t handle_num;
  OH_AI_TensorHandle *handle_list;
} OH_AI_TensorHandleArray;

#define OH_AI_MAX_SHAPE_NUM 32

typedef struct OH_AI_ShapeInfo {
  size_t shape_num;
  int64_t shape[OH_AI_MAX_SHAPE_NUM];
} OH_AI_ShapeInfo;

typedef struct OH_AI_CallBackParam {
  char *node_name;
  char *node_type; /* The operator's name in the schema, such as "Conv2DFusion". */
} OH_AI_CallBackParam;

/* Called on the running thread, before or after a node. The handles and strings end when it
 * returns; OH_AI_TensorClone keeps a value. The result is ignored. */
typedef bool (*OH_AI_KernelCallBack)(const OH_AI_TensorHandleArray inputs,
                                     const OH_AI_TensorHandleArray outputs,
                                     const OH_AI_CallBackParam kernel_info);

/* ---- Inference ---- */

OH_AI_API OH_AI_ModelHandle OH_AI_ModelCreate(void);

/* Ends the model with its tensors and arrays, and clears `*model`. Safe while it is running. */
OH_AI_API void OH_AI_ModelDestroy(OH_AI_ModelHandle *model);

/* Reads per-node placement and the folder of external weights. Call it before the build. */
OH_AI_API OH_AI_Status OH_AI_ModelLoadConfig(OH_AI_ModelHandle model, const char *config_path);

/* Neither the bytes nor the file are needed afterwards. A failed build may be tried again. */
OH_AI_API OH_AI_Status OH_AI_ModelBuild(OH_AI_ModelHandle model, const void *model_data,
                                        size_t data_size, OH_AI_ModelType model_type,
                                        const OH_AI_ContextHandle model_context);
OH_AI_API OH_AI_Status OH_AI_ModelBuildFromFile(OH_AI_ModelHandle model, const char *model_path,
                                                OH_AI_ModelType model_type,
                                                const OH_AI_ContextHandle model_context);

/* The model's own tensors, in the file's order; {0, NULL} before the build. The arrays last as
 * long as the model. A caller may store its tensors in them, and still owns those. */
OH_AI_API OH_AI_TensorHandleArray OH_AI_ModelGetInputs(const OH_AI_ModelHandle model);
OH_AI_API OH_AI_TensorHandleArray OH_AI_ModelGetOutputs(const OH_AI_ModelHandle model);

/* The model's own tensor of exactly that name, or NULL. */
OH_AI_API OH_AI_TensorHandle OH_AI_ModelGetInputByTensorName(const OH_AI_ModelHandle model,
                                                             const char *tensor_name);
OH_AI_API OH_AI_TensorHandle OH_AI_ModelGetOutputByTensorName(const OH_AI_ModelHandle model,
                                                              const char *tensor_name);

/* `inputs` are the model's own, all of them, with a shape each; `shape_num` 0 keeps a shape.
 * Tensors whose shape changes lose their data. A failure changes nothing. */
OH_AI_API OH_AI_Status OH_AI_ModelResize(OH_AI_ModelHandle model,
                                         const OH_AI_TensorHandleArray inputs,
                                         OH_AI_ShapeInfo *shape_infos, size_t shape_info_num);

/* Inputs are matched by position, type and byte size. If `*outputs` lists one live tensor per
 * output, the results go there. Otherwise, and it may be uninitialised, they go to the model's own
 * outputs and `*outputs` is set to those. Either callback may be NULL. */
OH_AI_API OH_AI_Status OH_AI_ModelPredict(OH_AI_ModelHandle model,
                                          const OH_AI_TensorHandleArray inputs,
                                          OH_AI_TensorHandleArray *outputs,
                                          const OH_AI_KernelCallBack before,
                                          const OH_AI_KernelCallBack after);

/* A run on the caller's raw images, which the device prepares as the text `config` says. */
OH_AI_API OH_AI_Status OH_AI_ModelPredictWithConfig(
    OH_AI_ModelHandle model, const OH_AI_TensorHandleArray inputs, OH_AI_TensorHandleArray *outputs,
    const char *config, const OH_AI_KernelCallBack before, const OH_AI_KernelCallBack after);

/* ---- Training ---- */

/* A build copies the settings, so the object may be destroyed at any time. */
OH_AI_API OH_AI_TrainCfgHandle OH_AI_TrainCfgCreate(void);
OH_AI_API void OH_AI_TrainCfgDestroy(OH_AI_TrainCfgHandle *train_cfg);

/* A node whose name contains one of these is a loss. The defaults are "loss_fct", "_loss_fn" and
 * "SigmoidCrossEntropy". The getter's array and each of its strings are malloc. */
OH_AI_API char **OH_AI_TrainCfgGetLossName(OH_AI_TrainCfgHandle train_cfg, size_t *num);
OH_AI_API void OH_AI_TrainCfgSetLossName(OH_AI_TrainCfgHandle train_cfg, const char **loss_name,
                                         size_t num);

OH_AI_API OH_AI_OptimizationLevel
OH_AI_TrainCfgGetOptimizationLevel(OH_AI_TrainCfgHandle train_cfg);
OH_AI_API void OH_AI_TrainCfgSetOptimizationLevel(OH_AI_TrainCfgHandle train_cfg,
                                                  OH_AI_OptimizationLevel level);

/* As the builds for inference. A NULL `train_cfg` means the defaults. */
OH_AI_API OH_AI_Status OH_AI_TrainModelBuild(OH_AI_ModelHandle model, const void *model_data,
                                             size_t data_size, OH_AI_ModelType model_type,
                                             const OH_AI_ContextHandle model_context,
                                             const OH_AI_TrainCfgHandle train_cfg);
OH_AI_API OH_AI_Status OH_AI_TrainModelBuildFromFile(OH_AI_ModelHandle model,
                                                     const char *model_path,
                                                     OH_AI_ModelType model_type,
                                                     const OH_AI_ContextHandle model_context,
                                                     const OH_AI_TrainCfgHandle train_cfg);

/* One run on the model's own inputs and outputs. In train mode it updates the weights. */
OH_AI_API OH_AI_Status OH_AI_RunStep(OH_AI_ModelHandle model, const OH_AI_KernelCallBack before,
                                     const OH_AI_KernelCallBack after);

/* Each mode has outputs of its own: call OH_AI_ModelGetOutputs after switching. */
OH_AI_API OH_AI_Status OH_AI_ModelSetTrainMode(OH_AI_ModelHandle model, bool train);
OH_AI_API bool OH_AI_ModelGetTrainMode(OH_AI_ModelHandle model);

/* The getter gives 0 for a model with no optimiser. */
OH_AI_API OH_AI_Status OH_AI_ModelSetLearningRate(OH_AI_ModelHandle model, float learning_rate);
OH_AI_API float OH_AI_ModelGetLearningRate(OH_AI_ModelHandle model);

/* Sums the gradients of that many steps into one update; 1 or less switches it off. A negative
 * `lr` or batch-norm `momentum` means the current one divided by the multiplier. */
OH_AI_API OH_AI_Status OH_AI_ModelSetupVirtualBatch(OH_AI_ModelHandle model,
                                                    int virtual_batch_multiplier, float lr,
                                                    float momentum);

/* The list is malloc. Its tensors are the model's, and show the weights as they change. */
OH_AI_API OH_AI_TensorHandleArray OH_AI_ModelGetWeights(OH_AI_ModelHandle model);

/* Copies each tensor into the weight of its name, which takes its shape. A failure changes
 * nothing. */
OH_AI_API OH_AI_Status OH_AI_ModelUpdateWeights(OH_AI_ModelHandle model,
                                                const OH_AI_TensorHandleArray new_weights);

/* Adds ".ms" to a path without it; a failure leaves the old file whole. An inference export keeps
 * only what the `num` named outputs need, or all outputs if `num` is 0. */
OH_AI_API OH_AI_Status OH_AI_ExportModel(OH_AI_ModelHandle model, OH_AI_ModelType model_type,
                                         const char *model_file,
                                         OH_AI_QuantizationType quantization_type,
                                         bool export_inference_only, char **output_tensor_name,
                                         size_t num);

/* `model_data` is the address of a `char *`, which receives a malloc block, or NULL on failure. */
OH_AI_API OH_AI_Status OH_AI_ExportModelBuffer(OH_AI_ModelHandle model, OH_AI_ModelType model_type,
                                               void *model_data, size_t *data_size,
                                               OH_AI_QuantizationType quantization_type,
                                               bool export_inference_only,
                                               char **output_tensor_name, size_t num);

/* Writes the inference graph's constants end to end, with the dimensions in front of those that
 * are named. `is_inference` must be true. */
OH_AI_API OH_AI_Status OH_AI_ExportWeightsCollaborateWithMicro(
    OH_AI_ModelHandle model, OH_AI_ModelType model_type, const char *weight_file, bool is_inference,
    bool enable_fp16, char **changeable_weights_name, size_t num);

#ifdef __cplusplus
}
#endif

#endif
