/* Running a model without Python. While Python offers a shortcut, the model's own tensors have the
 * types and shapes that the plan expects, and none of their buffers is freed. Any other tensor is
 * pinned for the run.
 *
 * These checks must agree with those of capi/running.py and capi/tensor_lists.py. */

#include <pthread.h>
#include <string.h>

#include "fast.h"
#include "front.h"

static bool lists_own_tensors(const OH_AI_TensorHandle *list, const Side *side) {
  for (size_t i = 0; i < side->array.handle_num; i++) {
    if ((uintptr_t)list[i] != side->own[i]->handle) return false;
  }
  return true;
}

static bool get_array(OH_AI_ModelHandle model, bool of_inputs, OH_AI_TensorHandleArray *result) {
  Slot *slot = find_slot(model, SLOT_MODEL);
  const Shortcut *shortcut = slot ? acquire_shortcut(slot, model, false) : NULL;
  if (!shortcut) return false;
  const Side *side = of_inputs ? &shortcut->inputs : &shortcut->outputs;
  *result = side->array;
  bool is_intact = lists_own_tensors(side->array.handle_list, side);
  release_shortcut(slot);
  return is_intact;
}

bool fast_OH_AI_ModelGetInputs(OH_AI_ModelHandle model, OH_AI_TensorHandleArray *result) {
  return get_array(model, true, result);
}

bool fast_OH_AI_ModelGetOutputs(OH_AI_ModelHandle model, OH_AI_TensorHandleArray *result) {
  return get_array(model, false, result);
}

static bool can_read(OH_AI_TensorHandleArray given, const Side *side) {
  return given.handle_list == side->array.handle_list ||
         is_readable(given.handle_list, given.handle_num * sizeof(OH_AI_TensorHandle));
}

/* Whether `given` is plainly not a list of outputs, as an uninitialised struct seldom is. */
static bool is_blank(OH_AI_TensorHandleArray given, OH_AI_TensorHandleArray inputs,
                     const Shortcut *shortcut) {
  return given.handle_num != shortcut->outputs.array.handle_num || !given.handle_list ||
         given.handle_list == inputs.handle_list ||
         given.handle_list == shortcut->inputs.array.handle_list ||
         is_dead_stack(given.handle_list, __builtin_frame_address(0));
}

/* The tensors of one run: its inputs, then its outputs. */
typedef struct Run {
  const Shortcut *shortcut;
  size_t count;
  bool may_overlap;
} Run;

static Slot *own_tensor(const Shortcut *shortcut, size_t index) {
  size_t inputs = shortcut->inputs.array.handle_num;
  return index < inputs ? shortcut->inputs.own[index] : shortcut->outputs.own[index - inputs];
}

static bool has_type_of(const TensorState *a, const TensorState *b) {
  return a->data_type == b->data_type && a->rank == b->rank &&
         memcmp(a->shape, b->shape, a->rank * sizeof(*a->shape)) == 0;
}

static bool can_stand_in(const TensorState *given, const TensorState *own, bool is_input) {
  if (is_input) return given->data_type == own->data_type && given->byte_size == own->byte_size;
  if (given->follows_result) return has_type_of(given, own);
  return given->byte_size >= own->byte_size && given->byte_size > 0;
}

static bool overlaps_earlier(const Shortcut *shortcut, size_t index) {
  uintptr_t start = (uintptr_t)shortcut->buffers[index];
  uintptr_t end = start + own_tensor(shortcut, index)->tensor.byte_size;
  for (size_t i = 0; i < index; i++) {
    uintptr_t other = (uintptr_t)shortcut->buffers[i];
    if (other < end && start < other + own_tensor(shortcut, i)->tensor.byte_size) return true;
  }
  return false;
}

/* Takes the next tensor, from `given` or with NULL the model's own. False if it does not suit. */
static bool take_tensor(Run *run, const OH_AI_TensorHandle *given) {
  const Shortcut *shortcut = run->shortcut;
  size_t index = run->count;
  Slot *own = own_tensor(shortcut, index);
  Slot *slot = !given || (uintptr_t)*given == own->handle ? own : pin_tensor(*given);
  if (!slot) return false;
  shortcut->tensors[run->count++] = slot;
  shortcut->buffers[index] = (void *)slot->tensor.data;
  run->may_overlap |= slot != own || slot->tensor.data != slot->tensor.own_buffer;

  bool is_input = index < shortcut->inputs.array.handle_num;
  if (slot != own && !can_stand_in(&slot->tensor, &own->tensor, is_input)) return false;
  return shortcut->buffers[index] &&
         (is_input || !run->may_overlap || !overlaps_earlier(shortcut, index));
}

/* NULL `outputs` means the model's own. */
static bool run_on(const Shortcut *shortcut, const OH_AI_TensorHandle *inputs,
                   const OH_AI_TensorHandle *outputs) {
  Run run = {.shortcut = shortcut};
  size_t input_count = shortcut->inputs.array.handle_num;
  bool is_fine = true;
  for (size_t i = 0; is_fine && i < input_count; i++) is_fine = take_tensor(&run, &inputs[i]);
  for (size_t i = 0; is_fine && i < shortcut->outputs.array.handle_num; i++) {
    is_fine = take_tensor(&run, outputs ? &outputs[i] : NULL);
  }
  is_fine = is_fine &&
            shortcut->run(shortcut->state, shortcut->buffers, shortcut->buffers + input_count) == 0;
  for (size_t i = 0; i < run.count; i++) {
    if (shortcut->tensors[i] != own_tensor(shortcut, i)) unpin_tensor(shortcut->tensors[i]);
  }
  return is_fine;
}

static bool predict(const Shortcut *shortcut, OH_AI_TensorHandleArray inputs,
                    OH_AI_TensorHandleArray *outputs) {
  if (!shortcut->run || inputs.handle_num != shortcut->inputs.array.handle_num) return false;
  if (!can_read(inputs, &shortcut->inputs)) return false;
  const Side *own = &shortcut->outputs;
  if (!is_blank(*outputs, inputs, shortcut)) {
    const OH_AI_TensorHandle *list = outputs->handle_list;
    if (list != own->array.handle_list && may_be_library_array(list)) return false;
    return can_read(*outputs, own) && run_on(shortcut, inputs.handle_list, list);
  }
  if (!run_on(shortcut, inputs.handle_list, NULL)) return false;
  for (size_t i = 0; i < own->array.handle_num; i++) {
    own->array.handle_list[i] = (OH_AI_TensorHandle)own->own[i]->handle;
  }
  *outputs = own->array;
  return true;
}

bool fast_OH_AI_ModelPredict(OH_AI_ModelHandle model, OH_AI_TensorHandleArray inputs,
                             OH_AI_TensorHandleArray *outputs, OH_AI_KernelCallBack before,
                             OH_AI_KernelCallBack after, OH_AI_Status *result) {
  Slot *slot = find_slot(model, SLOT_MODEL);
  if (!slot || !outputs || before || after) return false;
  int cancel_state = hold_off_cancellation();
  const Shortcut *shortcut = acquire_shortcut(slot, model, true);
  bool is_done = shortcut && predict(shortcut, inputs, outputs);
  if (shortcut) release_shortcut(slot);
  pthread_setcancelstate(cancel_state, NULL);
  *result = OH_AI_STATUS_SUCCESS;
  return is_done;
}
