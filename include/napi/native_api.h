/* Node-API as an app's native module sees it: Node's own, and three of OpenHarmony's additions.
 * Link ace_napi.z for those three. The `node` that loads the module has the rest. */

#ifndef OHAI_NAPI_NATIVE_API_H
#define OHAI_NAPI_NATIVE_API_H

#if __has_include(<node_api.h>)
#include <node_api.h>
#elif __has_include(<node/node_api.h>)
#include <node/node_api.h>
#else
#error "node_api.h is missing: install Node.js with its headers, or `npm install node-api-headers`"
#endif

#include "../ohai_libcxx.h"
#include "common.h"

EXTERN_C_START

/* Every app registers its module so, and some releases of Node's headers would warn of that. */
NAPI_EXTERN void ohai_module_register(napi_module *module) __asm__("napi_module_register");
#define napi_module_register ohai_module_register

/* Node has one queue of each kind, so these two keep to the order of the calls. */
NAPI_EXTERN napi_status napi_queue_async_work_with_qos(napi_env env, napi_async_work work,
                                                       napi_qos_t qos);
NAPI_EXTERN napi_status napi_call_threadsafe_function_with_priority(napi_threadsafe_function func,
                                                                    void *data,
                                                                    napi_task_priority priority,
                                                                    bool isTail);

/* A new object, in which each of `keys` has the value at the same index. */
NAPI_EXTERN napi_status napi_create_object_with_named_properties(napi_env env, napi_value *result,
                                                                 size_t property_count,
                                                                 const char **keys,
                                                                 const napi_value *values);

EXTERN_C_END

#endif
