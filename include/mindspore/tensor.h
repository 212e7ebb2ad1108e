/* Tensors: a name, a type, a shape and perhaps data.
 *
 * Data is borrowed from the caller or lies in the tensor's own buffer. Borrowed memory is never
 * freed, and is touched only by a call that needs the values. The own buffer keeps its address
 * until the tensor ends or its byte size changes. A handle that was destroyed acts as NULL. */

#ifndef OHAI_MINDSPORE_TENSOR_H
#define OHAI_MINDSPORE_TENSOR_H

#include <stddef.h>

#include "data_type.h"
#include "format.h"
#include "status.h"
#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void *OH_AI_TensorHandle;

/* Names the memory of one device. It is valid for the life of the process. */
typedef void *OH_AI_AllocatorHandle;

/* Borrows `data`, whose length must be the byte size; pass NULL and 0 for no data. NULL if the
 * arguments describe no tensor. */
OH_AI_API OH_AI_TensorHandle OH_AI_TensorCreate(const char *name, OH_AI_DataType type,
                                                const int64_t *shape, size_t shape_num,
                                                const void *data, size_t data_len);

/* Clears `*tensor`. A tensor that belongs to a model lives on. */
OH_AI_API void OH_AI_TensorDestroy(OH_AI_TensorHandle *tensor);

/* A deep copy named "<name>_duplicate", for the caller to destroy. NULL if data is missing. */
OH_AI_API OH_AI_TensorHandle OH_AI_TensorClone(OH_AI_TensorHandle tensor);

/* The getter's string lasts until the tensor is renamed or ends. */
OH_AI_API void OH_AI_TensorSetName(OH_AI_TensorHandle tensor, const char *name);
OH_AI_API const char *OH_AI_TensorGetName(const OH_AI_TensorHandle tensor);

/* Converts nothing. A tensor that outgrows its memory has no data, as for OH_AI_TensorSetShape. */
OH_AI_API void OH_AI_TensorSetDataType(OH_AI_TensorHandle tensor, OH_AI_DataType type);
OH_AI_API OH_AI_DataType OH_AI_TensorGetDataType(const OH_AI_TensorHandle tensor);

/* At most 32 dimensions. A tensor that outgrows its own buffer loses it, and one that is larger
 * than the stated length of borrowed memory has no data meanwhile. To change the shape of a model's
 * input, use OH_AI_ModelResize. */
OH_AI_API void OH_AI_TensorSetShape(OH_AI_TensorHandle tensor, const int64_t *shape,
                                    size_t shape_num);

/* The tensor's one array, refreshed by each call. A dimension that is not known yet is -1. */
OH_AI_API const int64_t *OH_AI_TensorGetShape(const OH_AI_TensorHandle tensor, size_t *shape_num);

/* A label only. The getter gives OH_AI_FORMAT_NHWC for NULL. */
OH_AI_API void OH_AI_TensorSetFormat(OH_AI_TensorHandle tensor, OH_AI_Format format);
OH_AI_API OH_AI_Format OH_AI_TensorGetFormat(const OH_AI_TensorHandle tensor);

/* Borrows `data`, aligned as its elements are. NULL leaves the tensor with no data. */
OH_AI_API void OH_AI_TensorSetData(OH_AI_TensorHandle tensor, void *data);

/* As OH_AI_TensorSetData, but checks `data_size` against the byte size and clears the allocator.
 * An output that takes its shape from each result takes any size. */
OH_AI_API OH_AI_Status OH_AI_TensorSetUserData(OH_AI_TensorHandle tensor, void *data,
                                               size_t data_size);

/* The data, or NULL if there is none. */
OH_AI_API const void *OH_AI_TensorGetData(const OH_AI_TensorHandle tensor);

/* The data; if there is none, the own buffer, which starts zeroed and is 64-byte aligned. NULL if
 * the size is not known or the memory cannot be had. */
OH_AI_API void *OH_AI_TensorGetMutableData(const OH_AI_TensorHandle tensor);

/* The element count and the byte size. Both are 0 while a dimension is not known. */
OH_AI_API int64_t OH_AI_TensorGetElementNum(const OH_AI_TensorHandle tensor);
OH_AI_API size_t OH_AI_TensorGetDataSize(const OH_AI_TensorHandle tensor);

/* Give a new tensor the allocator of a model's input or output, and the device that reads or
 * writes it uses its buffer in place. Data that is already attached stays. */
OH_AI_API OH_AI_AllocatorHandle OH_AI_TensorGetAllocator(OH_AI_TensorHandle tensor);
OH_AI_API OH_AI_Status OH_AI_TensorSetAllocator(OH_AI_TensorHandle tensor,
                                                OH_AI_AllocatorHandle allocator);

#ifdef __cplusplus
}
#endif

#endif
