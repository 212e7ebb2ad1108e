/* libace_napi.z.so: OpenHarmony's additions to Node-API, in terms of Node's own functions. */

#include "../node/abi.h"
#include "napi/common.h"

#pragma GCC visibility push(default)

napi_status napi_queue_async_work_with_qos(napi_env env, napi_async_work work, napi_qos_t qos) {
  if (qos > napi_qos_user_initiated) return napi_invalid_arg;
  return napi_queue_async_work(env, work);
}

napi_status napi_call_threadsafe_function_with_priority(napi_threadsafe_function function,
                                                        void *data, napi_task_priority priority,
                                                        bool is_tail) {
  (void)is_tail;
  if (!function || priority > napi_priority_idle) return napi_invalid_arg;
  return napi_call_threadsafe_function(function, data, napi_tsfn_nonblocking);
}

napi_status napi_create_object_with_named_properties(napi_env env, napi_value *result, size_t count,
                                                     const char **keys, const napi_value *values) {
  if (count > 0 && (!keys || !values)) return napi_invalid_arg;
  napi_status status = napi_create_object(env, result);
  for (size_t i = 0; i < count && status == napi_ok; i++) {
    status = napi_set_named_property(env, *result, keys[i], values[i]);
  }
  return status;
}
