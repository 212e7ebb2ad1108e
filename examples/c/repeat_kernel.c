/* A custom operator: repeats each float along the last axis, as often as the attribute `times`
 * says, or else a second input. The library needs ohai's header, but does not link to it.
 *
 *   cc -shared -fPIC repeat_kernel.c -o librepeat.so $(ohai-config --cflags)
 *
 *   OHAI_RegisterKernel("Repeat", "./librepeat.so", "repeat_shape", "repeat_run");
 *   ohai.register_kernel("Repeat", "./librepeat.so", "repeat_shape", "repeat_run")
 */

#include <ohai.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TIMES = 1000 };

static OH_AI_Status refuse(OHAI_KernelCall *call, const char *reason) {
  call->error = reason;
  return OH_AI_STATUS_LITE_INFER_ERROR;
}

/* 0 if there is none. */
static long number_attribute(const OHAI_KernelCall *call, const char *name) {
  for (size_t i = 0; i < call->attribute_num; i++) {
    const OHAI_Attribute *attribute = &call->attributes[i];
    if (strcmp(attribute->name, name) == 0) return strtol(attribute->value, NULL, 10);
  }
  return 0;
}

OH_AI_Status repeat_shape(OHAI_KernelCall *call) {
  if (call->input_num < 1 || call->input_num > 2 || call->output_num != 1) {
    return refuse(call, "it has one or two inputs, and one output");
  }
  const OHAI_KernelTensor *x = &call->inputs[0];
  if (x->data_type != OH_AI_DATATYPE_NUMBERTYPE_FLOAT32 || x->shape.shape_num == 0) {
    return refuse(call, "it takes float32 with at least one axis");
  }
  long times = number_attribute(call, "times");
  if (call->input_num == 2) {
    const OHAI_KernelTensor *count = &call->inputs[1];
    if (count->data_type != OH_AI_DATATYPE_NUMBERTYPE_INT32 || count->element_num != 1) {
      return refuse(call, "the count is one int32");
    }
    if (!count->data) return OH_AI_STATUS_LITE_INFER_INVALID;
    times = *(const int32_t *)count->data;
  }
  if (times < 1 || times > MOST_TIMES) return refuse(call, "it repeats from 1 to 1000 times");

  OHAI_KernelTensor *y = &call->outputs[0];
  y->data_type = x->data_type;
  y->shape = x->shape;
  y->shape.shape[y->shape.shape_num - 1] *= times;
  return OH_AI_STATUS_SUCCESS;
}

OH_AI_Status repeat_run(OHAI_KernelCall *call) {
  const float *x = call->inputs[0].data;
  float *y = call->outputs[0].data;
  size_t given = call->inputs[0].element_num, made = call->outputs[0].element_num;
  for (size_t i = 0; i < made; i++) y[i] = x[i / (made / given)];
  return OH_AI_STATUS_SUCCESS;
}
