/* Running a model on its own tensors. While Python offers a shortcut, those tensors have the types
 * and shapes that the plan expects, and none of their buffers is freed. */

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

static bool are_own_inputs(OH_AI_TensorHandleArray given, const Side *inputs) {
  if (given.handle_num != inputs->array.handle_num) return false;
  bool can_read = given.handle_list == inputs->array.handle_list ||
                  is_readable(given.handle_list, given.handle_num * sizeof(OH_AI_TensorHandle));
  return can_read && lists_own_tensors(given.handle_list, inputs);
}

/* Whether `given` is plainly not a list of outputs, as an uninitialised struct seldom is. */
static bool is_blank(OH_AI_TensorHandleArray given, OH_AI_TensorHandleArray inputs,
                     const Shortcut *shortcut) {
  return given.handle_num != shortcut->outputs.array.handle_num || !given.handle_list ||
         given.handle_list == inputs.handle_list ||
         given.handle_list == shortcut->inputs.array.handle_list;
}

/* A list on the heap may be another model's array, which only Python can tell. */
static bool are_own_outputs(OH_AI_TensorHandleArray given, const Side *outputs) {
  bool can_read = given.handle_list == outputs->array.handle_list ||
                  is_on_stack(given.handle_list, given.handle_num * sizeof(OH_AI_TensorHandle));
  return can_read && lists_own_tensors(given.handle_list, outputs);
}

static const TensorState *tensor_at(const Shortcut *shortcut, size_t index) {
  size_t inputs = shortcut->inputs.array.handle_num;
  return &(index < inputs ? shortcut->inputs.own[index] : shortcut->outputs.own[index - inputs])
              ->tensor;
}

/* Fills in `buffers`. False if one is missing, or an output overlaps another buffer. */
static bool gather_buffers(const Shortcut *shortcut) {
  size_t inputs = shortcut->inputs.array.handle_num;
  size_t count = inputs + shortcut->outputs.array.handle_num;
  bool may_overlap = false;
  for (size_t i = 0; i < count; i++) {
    const TensorState *tensor = tensor_at(shortcut, i);
    uintptr_t start = tensor->data;
    if (!start) return false;
    shortcut->buffers[i] = (void *)start;
    may_overlap |= tensor->is_borrowed;
    if (i < inputs || !may_overlap) continue;
    for (size_t j = 0; j < i; j++) {
      uintptr_t other = (uintptr_t)shortcut->buffers[j];
      if (start < other + tensor_at(shortcut, j)->byte_size && other < start + tensor->byte_size) {
        return false;
      }
    }
  }
  return true;
}

static bool predict(const Shortcut *shortcut, OH_AI_TensorHandleArray inputs,
                    OH_AI_TensorHandleArray *outputs) {
  if (!shortcut->run || !are_own_inputs(inputs, &shortcut->inputs)) return false;
  const Side *own = &shortcut->outputs;
  bool must_set = is_blank(*outputs, inputs, shortcut);
  if (!must_set && !are_own_outputs(*outputs, own)) return false;
  if (!gather_buffers(shortcut)) return false;
  void *const *buffers = shortcut->buffers;
  if (shortcut->run(shortcut->state, buffers, buffers + inputs.handle_num) != 0) return false;
  if (must_set) {
    for (size_t i = 0; i < own->array.handle_num; i++) {
      own->array.handle_list[i] = (OH_AI_TensorHandle)own->own[i]->handle;
    }
    *outputs = own->array;
  }
  return true;
}

bool fast_OH_AI_ModelPredict(OH_AI_ModelHandle model, OH_AI_TensorHandleArray inputs,
                             OH_AI_TensorHandleArray *outputs, OH_AI_KernelCallBack before,
                             OH_AI_KernelCallBack after, OH_AI_Status *result) {
  Slot *slot = find_slot(model, SLOT_MODEL);
  if (!slot || !outputs || before || after) return false;
  const Shortcut *shortcut = acquire_shortcut(slot, model, true);
  if (!shortcut) return false;
  bool is_done = predict(shortcut, inputs, outputs);
  release_shortcut(slot);
  *result = OH_AI_STATUS_SUCCESS;
  return is_done;
}
