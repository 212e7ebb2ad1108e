/* The part of Node-API that ohai calls, so that it builds the same with and without Node's headers.
 * The ABI is stable, and the tests compile this file after those headers to compare the two. */

#ifndef OHAI_NODE_ABI_H
#define OHAI_NODE_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef NAPI_VERSION
typedef struct napi_env__ *napi_env;
typedef struct napi_value__ *napi_value;
typedef struct napi_ref__ *napi_ref;
typedef struct napi_callback_info__ *napi_callback_info;
typedef struct napi_async_work__ *napi_async_work;
typedef struct napi_threadsafe_function__ *napi_threadsafe_function;

typedef enum { napi_ok, napi_invalid_arg } napi_status;
typedef enum { napi_tsfn_nonblocking } napi_threadsafe_function_call_mode;
typedef enum {
  napi_undefined,
  napi_null,
  napi_boolean,
  napi_number,
  napi_string,
  napi_symbol,
  napi_object,
  napi_function,
  napi_external,
  napi_bigint,
} napi_valuetype;

typedef napi_value (*napi_callback)(napi_env, napi_callback_info);
typedef void (*napi_finalize)(napi_env, void *data, void *hint);
typedef void (*napi_async_execute_callback)(napi_env, void *data);
typedef void (*napi_async_complete_callback)(napi_env, napi_status, void *data);

#define NAPI_AUTO_LENGTH SIZE_MAX
#endif

/* Weak, because a program without Node may link a library that names them. */
#define NODE_API __attribute__((weak, visibility("default"))) napi_status

NODE_API napi_typeof(napi_env, napi_value, napi_valuetype *);
NODE_API napi_get_value_bool(napi_env, napi_value, bool *);
NODE_API napi_get_value_double(napi_env, napi_value, double *);
NODE_API napi_get_value_int64(napi_env, napi_value, int64_t *);
NODE_API napi_get_value_bigint_uint64(napi_env, napi_value, uint64_t *, bool *is_lossless);
NODE_API napi_get_value_string_utf8(napi_env, napi_value, char *, size_t room, size_t *length);
NODE_API napi_get_value_external(napi_env, napi_value, void **);
NODE_API napi_get_arraybuffer_info(napi_env, napi_value, void **data, size_t *size);
NODE_API napi_get_array_length(napi_env, napi_value, uint32_t *);
NODE_API napi_get_element(napi_env, napi_value, uint32_t index, napi_value *);
NODE_API napi_get_named_property(napi_env, napi_value, const char *name, napi_value *);

NODE_API napi_get_undefined(napi_env, napi_value *);
NODE_API napi_get_boolean(napi_env, bool, napi_value *);
NODE_API napi_create_double(napi_env, double, napi_value *);
NODE_API napi_create_bigint_uint64(napi_env, uint64_t, napi_value *);
NODE_API napi_create_string_utf8(napi_env, const char *, size_t length, napi_value *);
NODE_API napi_create_external(napi_env, void *data, napi_finalize, void *hint, napi_value *);
NODE_API napi_create_arraybuffer(napi_env, size_t size, void **data, napi_value *);
NODE_API napi_create_array(napi_env, napi_value *);
NODE_API napi_create_object(napi_env, napi_value *);
NODE_API napi_set_element(napi_env, napi_value, uint32_t index, napi_value);
NODE_API napi_set_named_property(napi_env, napi_value, const char *name, napi_value);

NODE_API napi_create_function(napi_env, const char *name, size_t length, napi_callback, void *data,
                              napi_value *);
NODE_API napi_get_cb_info(napi_env, napi_callback_info, size_t *count, napi_value *arguments,
                          napi_value *receiver, void **data);
NODE_API napi_call_function(napi_env, napi_value receiver, napi_value function, size_t count,
                            const napi_value *arguments, napi_value *);
NODE_API napi_throw_type_error(napi_env, const char *code, const char *message);

NODE_API napi_create_reference(napi_env, napi_value, uint32_t count, napi_ref *);
NODE_API napi_get_reference_value(napi_env, napi_ref, napi_value *);
NODE_API napi_delete_reference(napi_env, napi_ref);
NODE_API napi_adjust_external_memory(napi_env, int64_t change, int64_t *total);

NODE_API napi_create_async_work(napi_env, napi_value resource, napi_value name,
                                napi_async_execute_callback, napi_async_complete_callback,
                                void *data, napi_async_work *);
NODE_API napi_queue_async_work(napi_env, napi_async_work);
NODE_API napi_delete_async_work(napi_env, napi_async_work);
NODE_API napi_call_threadsafe_function(napi_threadsafe_function, void *data,
                                       napi_threadsafe_function_call_mode);

#endif
