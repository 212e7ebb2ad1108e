/* A native module over OpenHarmony's additions to Node-API. */

#include "napi/native_api.h"

static napi_threadsafe_function listener;
static napi_async_work work;

static void execute(napi_env env, void *data) {
  (void)env;
  napi_call_threadsafe_function_with_priority(listener, data, napi_priority_high, true);
}

static void complete(napi_env env, napi_status status, void *data) {
  (void)status, (void)data;
  napi_release_threadsafe_function(listener, napi_tsfn_release);
  napi_delete_async_work(env, work);
}

/* notify(name, callback) calls back from another thread, and gives {name, callback}. */
static napi_value notify(napi_env env, napi_callback_info info) {
  napi_value given[2], result;
  napi_get_cb_info(env, info, &(size_t){2}, given, NULL, NULL);
  napi_create_threadsafe_function(env, given[1], NULL, given[0], 0, 1, NULL, NULL, NULL, NULL,
                                  &listener);
  napi_create_async_work(env, NULL, given[0], execute, complete, NULL, &work);
  napi_queue_async_work_with_qos(env, work, napi_qos_utility);
  const char *keys[] = {"name", "callback"};
  napi_create_object_with_named_properties(env, &result, 2, keys, given);
  return result;
}

NAPI_MODULE_INIT() {
  static int starts;
  napi_value count;
  napi_create_int32(env, ++starts, &count);
  napi_property_descriptor members[] = {{.utf8name = "notify", .method = notify},
                                        {.utf8name = "starts", .value = count}};
  napi_define_properties(env, exports, 2, members);
  return exports;
}
