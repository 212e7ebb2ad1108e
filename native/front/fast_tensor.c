/* The tensor getters, and lending a tensor memory. A slot may be reused at any time, so a getter
 * looks its handle up again after reading, and a setter pins it. */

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

static void attach(TensorState *state, Attachment attachment) {
  state->attachment = attachment;
  state->data = attachment.address;
}

bool fast_OH_AI_TensorSetData(OH_AI_TensorHandle tensor, void *data) {
  Slot *slot = pin_tensor(tensor);
  if (!slot) return false;
  TensorState *state = &slot->tensor;
  size_t room = state->byte_size ? state->byte_size : SIZE_MAX;
  bool suits = !state->is_weight;
  if (suits) attach(state, (Attachment){.address = (uintptr_t)data, .room = room});
  unpin_tensor(slot);
  return suits;
}

bool fast_OH_AI_TensorSetUserData(OH_AI_TensorHandle tensor, void *data, size_t size,
                                  OH_AI_Status *result) {
  Slot *slot = pin_tensor(tensor);
  if (!slot) return false;
  TensorState *state = &slot->tensor;
  bool takes_any_room = state->byte_size == 0 || state->follows_result;
  bool fits = takes_any_room ? size >= state->byte_size : size == state->byte_size;
  bool suits = fits && !state->is_weight;
  if (suits) {
    attach(state, (Attachment){.address = (uintptr_t)data, .room = size, .is_room_stated = true});
    state->allocator = NULL;
  }
  unpin_tensor(slot);
  *result = OH_AI_STATUS_SUCCESS;
  return suits;
}
