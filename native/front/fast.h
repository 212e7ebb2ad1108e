/* The common cases of the hottest calls, served without Python.
 *
 * The thunk of X tries `fast_X` if it is declared here. False leaves the call to Python, which
 * serves every case and reports every error. */

#ifndef OHAI_FAST_H
#define OHAI_FAST_H

#include "mindspore/model.h"

bool fast_OH_AI_TensorGetName(OH_AI_TensorHandle tensor, const char **result);
bool fast_OH_AI_TensorGetDataType(OH_AI_TensorHandle tensor, OH_AI_DataType *result);
bool fast_OH_AI_TensorGetShape(OH_AI_TensorHandle tensor, size_t *rank, const int64_t **result);
bool fast_OH_AI_TensorGetFormat(OH_AI_TensorHandle tensor, OH_AI_Format *result);
bool fast_OH_AI_TensorGetData(OH_AI_TensorHandle tensor, const void **result);
bool fast_OH_AI_TensorGetMutableData(OH_AI_TensorHandle tensor, void **result);
bool fast_OH_AI_TensorGetElementNum(OH_AI_TensorHandle tensor, int64_t *result);
bool fast_OH_AI_TensorGetDataSize(OH_AI_TensorHandle tensor, size_t *result);
bool fast_OH_AI_TensorGetAllocator(OH_AI_TensorHandle tensor, OH_AI_AllocatorHandle *result);
bool fast_OH_AI_TensorSetData(OH_AI_TensorHandle tensor, void *data);
bool fast_OH_AI_TensorSetUserData(OH_AI_TensorHandle tensor, void *data, size_t size,
                                  OH_AI_Status *result);

bool fast_OH_AI_ModelGetInputs(OH_AI_ModelHandle model, OH_AI_TensorHandleArray *result);
bool fast_OH_AI_ModelGetOutputs(OH_AI_ModelHandle model, OH_AI_TensorHandleArray *result);
bool fast_OH_AI_ModelPredict(OH_AI_ModelHandle model, OH_AI_TensorHandleArray inputs,
                             OH_AI_TensorHandleArray *outputs, OH_AI_KernelCallBack before,
                             OH_AI_KernelCallBack after, OH_AI_Status *result);

#endif
