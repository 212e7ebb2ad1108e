/* The name that mindspore/model.h has in MindSpore Lite's source tree, where it declares four
 * functions that the NDK leaves out. */

#ifndef OHAI_C_API_MODEL_C_H
#define OHAI_C_API_MODEL_C_H

#include "../mindspore/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Bytes of working memory that a run needs at the current shapes; 0 if they are not known. */
OH_AI_API size_t OH_AI_ModelCalcWorkspaceSize(OH_AI_ModelHandle model);

/* Runs use this memory, at any alignment, and keep nothing in it, so models that never run at once
 * may share it. NULL, or too little now or after a resize, puts the model back on its own. */
OH_AI_API void OH_AI_ModelSetWorkspace(OH_AI_ModelHandle model, void *workspace,
                                       size_t workspace_size);

/* Both give OH_AI_STATUS_LITE_NOT_SUPPORT. Use OH_AI_RunStep and OH_AI_ExportModel. */
OH_AI_API OH_AI_Status OH_AI_ModelRunStep(OH_AI_ModelHandle model,
                                          const OH_AI_KernelCallBack before,
                                          const OH_AI_KernelCallBack after);
OH_AI_API OH_AI_Status OH_AI_ModelExportWeight(const OH_AI_ModelHandle model,
                                               const char *export_path);

#ifdef __cplusplus
}
#endif

#endif
