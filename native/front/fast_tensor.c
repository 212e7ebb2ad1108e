/* The tensor getters. Each looks its handle up again after reading, in case the slot was reused. */

#include <stdatomic.h>
#include <string.h>

#include "fast.h"
#include "front.h"

static bool is_still_live(OH_AI_TensorHandle tensor) {
  atomic_thread_fence(memory_order_acquire);
  return find_slot(tensor, SLOT_TENSOR);
}

#define GETTER(function, Result, field)                             \
  bool fast_##function(OH_AI_TensorHandle tensor, Result *result) { \
    const Slot *slot = find_slot(tensor, SLOT_TENSOR);              \
    if (!slot) return false;                                        \
    *result = (Result)slot->tensor.field;                           \
    return is_still_live(tensor);                                   \
  }

GETTER(OH_AI_TensorGetName, const char *, name)
GETTER(OH_AI_TensorGetDataType, OH_AI_DataType, data_type)
GETTER(OH_AI_TensorGetFormat, OH_AI_Format, format)
GETTER(OH_AI_TensorGetData, const void *, data)
GETTER(OH_AI_TensorGetElementNum, int64_t, element_count)
GETTER(OH_AI_TensorGetDataSize, size_t, byte_size)
GETTER(OH_AI_TensorGetAllocator, OH_AI_AllocatorHandle, allocator)

bool fast_OH_AI_TensorGetMutableData(OH_AI_TensorHandle tensor, void **result) {
  const void *data;
  if (!fast_OH_AI_TensorGetData(tensor, &data) || !data) return false;
  *result = (void *)data;
  return true;
}

bool fast_OH_AI_TensorGetShape(OH_AI_TensorHandle tensor, size_t *rank, const int64_t **result) {
  Slot *slot = find_slot(tensor, SLOT_TENSOR);
  if (!slot || !rank) return false;
  TensorState *state = &slot->tensor;
  *rank = state->rank;
  /* Written only if stale, so that threads may share a tensor that none of them changes. */
  if (memcmp(state->shown_shape, state->shape, *rank * sizeof(int64_t)) != 0) {
    memcpy(state->shown_shape, state->shape, sizeof(state->shape));
  }
  *result = state->shown_shape;
  return is_still_live(tensor);
}
