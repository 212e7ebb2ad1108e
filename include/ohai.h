/* What ohai adds to the NDK. A program that uses these does not link on OpenHarmony.
 *
 * The NDK's rules hold: any thread may call, what is passed in is copied unless it says otherwise,
 * and a dead handle acts as NULL. */

#ifndef OHAI_H
#define OHAI_H

#include "mindspore/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Why the calling thread's last failed call failed, as one line; "" if none has. The string lasts
 * until that thread's next failure. */
OH_AI_API const char *OHAI_LastError(void);

/* Whatever is then built, loaded or queried with this context must be encrypted with `key`: 16
 * bytes, or 32 hexadecimal digits. NULL returns to plain models. */
OH_AI_API OH_AI_Status OHAI_ContextSetKey(OH_AI_ContextHandle context, const void *key,
                                          size_t size);

/* ---- Memory ---- */

/* In bytes. Instances of one model share all but the workspace. */
typedef struct OHAI_Memory {
  size_t weights;   /* The block of packed weights, with slack for alignment. */
  size_t workspace; /* The working memory of a run, with slack for alignment. */
  size_t constants; /* The file's content, and what was decoded or folded from it. */
} OHAI_Memory;

/* What a model would take on the CPU, built with `context` (NULL for the default threads) and
 * resized to `shapes` (none for the file's own). Nothing is built, and the context stays free. */
OH_AI_API OH_AI_Status OHAI_QueryMemory(const void *data, size_t size, OH_AI_ContextHandle context,
                                        const OH_AI_ShapeInfo *shapes, size_t shape_num,
                                        OHAI_Memory *memory);
OH_AI_API OH_AI_Status OHAI_QueryMemoryFromFile(const char *path, OH_AI_ContextHandle context,
                                                const OH_AI_ShapeInfo *shapes, size_t shape_num,
                                                OHAI_Memory *memory);

/* What a built model holds now. */
OH_AI_API OH_AI_Status OHAI_ModelGetMemory(OH_AI_ModelHandle model, OHAI_Memory *memory);

/* Before the build, which packs the weights into `block` or fails if it is too small. The block
 * must outlive the model. Instances of one model may be given the same block. */
OH_AI_API OH_AI_Status OHAI_ModelSetWeightBlock(OH_AI_ModelHandle model, void *block, size_t size);

/* After the build. Runs use `workspace` and keep nothing in it, so models that never run at once
 * may share it. One that is too small is refused; NULL returns to the model's own memory. */
OH_AI_API OH_AI_Status OHAI_ModelSetWorkspace(OH_AI_ModelHandle model, void *workspace,
                                              size_t size);

/* ---- Devices ---- */

typedef struct OHAI_Placement {
  const char *node;
  const char *type;
  const char *device; /* An NNRT device's name, or "CPU". */
  const char *reason; /* Why the context's device left it to the CPU; otherwise "". */
} OHAI_Placement;

/* Where each node of a built model runs at the current shapes, in order. The list lasts until the
 * next such call on the model, or the model's end. */
OH_AI_API const OHAI_Placement *OHAI_ModelGetPlacement(OH_AI_ModelHandle model, size_t *num);

/* ---- Profiles and dumps. During a dump, a model runs node by node. ---- */

/* Totals over the profiled runs. Nodes that run as one are timed under the name of one of them. */
typedef struct OHAI_Timing {
  const char *name; /* Of the node, or else the same as `type`. */
  const char *type;
  uint64_t calls;
  double seconds;
} OHAI_Timing;

/* Starts afresh. The results stay readable after the stop. */
OH_AI_API OH_AI_Status OHAI_ModelStartProfile(OH_AI_ModelHandle model);
OH_AI_API OH_AI_Status OHAI_ModelStopProfile(OH_AI_ModelHandle model);

/* Slowest first. The list lasts until the next such call on the model, or the model's end. */
OH_AI_API const OHAI_Timing *OHAI_ModelGetProfile(OH_AI_ModelHandle model, bool by_type,
                                                  size_t *num);

/* Writes the profile as a trace that Perfetto opens. */
OH_AI_API OH_AI_Status OHAI_ModelSaveTrace(OH_AI_ModelHandle model, const char *path);

typedef enum OHAI_DumpFlag {
  OHAI_DUMP_INPUTS = 1,
  OHAI_DUMP_OUTPUTS = 2,
  OHAI_DUMP_FIRST_NAN = 4
} OHAI_DumpFlag;

/* Keeps the latest run's tensors, of `nodes` or with none of all, in a new numbered folder under
 * `folder`. Whatever the flags, a node that fails is saved there as a model with its inputs. */
OH_AI_API OH_AI_Status OHAI_ModelStartDump(OH_AI_ModelHandle model, const char *folder,
                                           uint32_t flags, const char *const *nodes,
                                           size_t node_num);
OH_AI_API OH_AI_Status OHAI_ModelStopDump(OH_AI_ModelHandle model);

/* ---- Custom operators ---- */

typedef struct OHAI_KernelTensor {
  OH_AI_DataType data_type;
  OH_AI_ShapeInfo shape;
  size_t element_num;
  void *data; /* Dense, and aligned for its type. An input's must not be written. */
} OHAI_KernelTensor;

typedef struct OHAI_Attribute {
  const char *name;
  const char *value; /* `size` bytes, and then a zero. */
  size_t size;
} OHAI_Attribute;

/* One node. Everything in it lasts for the call only. */
typedef struct OHAI_KernelCall {
  const OHAI_KernelTensor *inputs;
  size_t input_num;
  OHAI_KernelTensor *outputs;
  size_t output_num;
  const OHAI_Attribute *attributes;
  size_t attribute_num;
  const char *error; /* A function that fails may point this at a reason that outlives it. */
} OHAI_KernelCall;

/* A shape rule checks the inputs and attributes, which come from an untrusted file, and sets each
 * output's `data_type` and `shape`. An input's `data` is NULL unless it is known already; a rule
 * that needs it returns OH_AI_STATUS_LITE_INFER_INVALID, and is asked again during each run.
 *
 * A kernel gets only what its rule accepted, and fills the outputs. Either may be called from
 * several threads at once. */
typedef OH_AI_Status (*OHAI_KernelFunction)(OHAI_KernelCall *call);

/* Models built from now on run `Custom` nodes of `type` with these two functions of a shared
 * library, which need not link to ohai. A model file alone never causes code to be loaded. */
OH_AI_API OH_AI_Status OHAI_RegisterKernel(const char *type, const char *library,
                                           const char *shape_rule, const char *kernel);

/* ---- The model manager ---- */

#define OHAI_STATUS_QUEUE_FULL ((OH_AI_Status)0xFFFFFCE0) /* -800 */
#define OHAI_STATUS_CANCELLED ((OH_AI_Status)0xFFFFFCDF)  /* -801 */

typedef void *OHAI_ManagerHandle;

/* Never 0, and never issued twice by one manager. */
typedef uint64_t OHAI_ModelId;

/* A shape for each input. */
typedef struct OHAI_ShapeSet {
  const OH_AI_ShapeInfo *shapes;
  size_t shape_num;
} OHAI_ShapeSet;

/* Zeroed, it gives the defaults. Declared shapes are planned at once, and are then the only ones
 * that requests may have. */
typedef struct OHAI_LoadOptions {
  OH_AI_ContextHandle context; /* NULL for one thread on the CPU. It may serve many loads. */
  int32_t priority;            /* Waiting requests of a higher priority run first. */
  const int64_t *batch_sizes;
  size_t batch_size_num;
  const OHAI_ShapeSet *shape_sets;
  size_t shape_set_num;
} OHAI_LoadOptions;

/* All of it lasts until the model is unloaded. */
typedef struct OHAI_ModelInfo {
  /* Each OHAI_ManagerDescribe gives these the current shapes, which are the latest request's. A
   * program that uses the model from one thread may fill them and run with them. */
  OH_AI_TensorHandleArray inputs;
  OH_AI_TensorHandleArray outputs;
  const OHAI_ShapeSet *shape_sets; /* Those allowed; none if any will do. */
  size_t shape_set_num;
  int32_t priority;
  OH_AI_ModelHandle model; /* Only for OHAI_ModelGetMemory, placement, profiles and dumps. */
} OHAI_ModelInfo;

/* Answers a request, exactly once, on a worker or on the thread that cancelled it. The outputs
 * end when it returns. After a failure there are none, and OHAI_LastError says why. A listener may
 * call anything but OHAI_ManagerStop, OHAI_ManagerUnload and OHAI_ManagerDestroy. */
typedef void (*OHAI_Listener)(OHAI_ModelId id, OH_AI_Status status, OH_AI_TensorHandleArray outputs,
                              void *user_data);

/* At most `workers` queued requests run at once; 0 is one for each CPU. */
OH_AI_API OHAI_ManagerHandle OHAI_ManagerCreate(size_t workers);

/* Unloads every model, cancelling what waits. */
OH_AI_API void OHAI_ManagerDestroy(OHAI_ManagerHandle *manager);

/* `options` may be NULL. */
OH_AI_API OH_AI_Status OHAI_ManagerLoad(OHAI_ManagerHandle manager, const void *data, size_t size,
                                        const OHAI_LoadOptions *options, OHAI_ModelId *id);
OH_AI_API OH_AI_Status OHAI_ManagerLoadFromFile(OHAI_ManagerHandle manager, const char *path,
                                                const OHAI_LoadOptions *options, OHAI_ModelId *id);

/* Stops the model, and frees it. */
OH_AI_API OH_AI_Status OHAI_ManagerUnload(OHAI_ManagerHandle manager, OHAI_ModelId id, bool cancel);

OH_AI_API OH_AI_Status OHAI_ManagerDescribe(OHAI_ManagerHandle manager, OHAI_ModelId id,
                                            OHAI_ModelInfo *info);

/* Of all models, counting once what they share. */
OH_AI_API OH_AI_Status OHAI_ManagerGetMemory(OHAI_ManagerHandle manager, OHAI_Memory *memory);

/* Runs one model now, on this thread, at the shapes of `inputs`. Each of `outputs` takes its
 * result's type and shape; one with borrowed data must have room. */
OH_AI_API OH_AI_Status OHAI_ManagerRun(OHAI_ManagerHandle manager, OHAI_ModelId id,
                                       OH_AI_TensorHandleArray inputs,
                                       OH_AI_TensorHandleArray outputs);

/* Accepts requests, of which `capacity` may wait. */
OH_AI_API OH_AI_Status OHAI_ManagerStart(OHAI_ManagerHandle manager, OHAI_ModelId id,
                                         size_t capacity, OHAI_Listener listener);

/* Queues a copy of the inputs, and never waits: a full queue gives OHAI_STATUS_QUEUE_FULL. The
 * listener gets `user_data` if and only if this succeeds. */
OH_AI_API OH_AI_Status OHAI_ManagerSubmit(OHAI_ManagerHandle manager, OHAI_ModelId id,
                                          OH_AI_TensorHandleArray inputs, void *user_data);

/* Makes the source's outputs the target's inputs; a target of 0 undoes that. The listener of the
 * model that accepted a request then gets the outputs of the last model in the chain. */
OH_AI_API OH_AI_Status OHAI_ManagerConnect(OHAI_ManagerHandle manager, OHAI_ModelId source,
                                           OHAI_ModelId target);

/* Accepts no more, and returns once each accepted request is answered. Those that still wait are
 * run or, with `cancel`, answered with OHAI_STATUS_CANCELLED. */
OH_AI_API OH_AI_Status OHAI_ManagerStop(OHAI_ManagerHandle manager, OHAI_ModelId id, bool cancel);

#ifdef __cplusplus
}
#endif

#endif
