/* The Node.js addon: converts values, and makes a call now or on Node's thread pool. */

#include "binding.h"

#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

#include "ohai.h"

enum { MOST_ARGUMENTS = 6 };

/* ---- Values ---- */

static char *read_text(napi_env env, napi_value from) {
  size_t length;
  if (napi_get_value_string_utf8(env, from, NULL, 0, &length) != napi_ok) return NULL;
  char *text = calloc(length + 1, 1);
  if (text) napi_get_value_string_utf8(env, from, text, length + 1, NULL);
  if (text && strlen(text) == length) return text;
  free(text);
  return NULL;
}

static bool read_handle(napi_env env, napi_value from, void **handle) {
  uint64_t bits = 0;
  napi_status status = napi_get_value_bigint_uint64(env, from, &bits, &(bool){0});
  *handle = (void *)bits;
  return status == napi_ok;
}

static bool read_array(napi_env env, napi_value from, Value *to) {
  uint32_t length;
  if (napi_get_array_length(env, from, &length) != napi_ok) return false;
  void **items = calloc(length + 1ul, sizeof *items);
  if (!items) return false;
  *to = (Value){.kind = HANDLES, .pointer = items, .length = length, .is_owned = true};
  for (uint32_t i = 0; i < length; i++) {
    napi_value item;
    if (napi_get_element(env, from, i, &item) != napi_ok) return false;
    if (to->kind == HANDLES && read_handle(env, item, &items[i])) continue;
    if (i == 0) to->kind = TEXTS;
    if (to->kind != TEXTS || !(items[i] = read_text(env, item))) return false;
  }
  return true;
}

static bool read_value(napi_env env, napi_value from, Value *to) {
  napi_valuetype type = napi_undefined;
  bool truth = false;
  napi_typeof(env, from, &type);
  switch (type) {
    case napi_boolean:
      napi_get_value_bool(env, from, &truth);
      to->integer = truth;
      return true;
    case napi_number:
      napi_get_value_int64(env, from, &to->integer);
      return napi_get_value_double(env, from, &to->real) == napi_ok;
    case napi_bigint:
      return read_handle(env, from, &to->pointer);
    case napi_string:
      *to = (Value){.kind = TEXT, .pointer = read_text(env, from), .is_owned = true};
      return to->pointer;
    case napi_object:
      return napi_get_arraybuffer_info(env, from, &to->pointer, &to->length) == napi_ok ||
             read_array(env, from, to);
    default:
      return type == napi_undefined;
  }
}

static napi_value write_value(napi_env env, Value from) {
  napi_value to = NULL;
  void *copy;
  switch (from.kind) {
    case BOOLEAN:
      napi_get_boolean(env, from.integer, &to);
      break;
    case NUMBER:
      napi_create_double(env, from.real, &to);
      break;
    case HANDLE:
      napi_create_bigint_uint64(env, from.integer, &to);
      break;
    case TEXT:
      napi_create_string_utf8(env, from.pointer, NAPI_AUTO_LENGTH, &to);
      break;
    case BYTES:
      if (napi_create_arraybuffer(env, from.length, &copy, &to) == napi_ok && from.length > 0) {
        memcpy(copy, from.pointer, from.length);
      }
      break;
    case HANDLES:
    case NUMBERS:
      napi_create_array(env, &to);
      for (size_t i = 0; i < from.length; i++) {
        Value item = {.kind = from.kind == HANDLES ? HANDLE : NUMBER};
        memcpy(&item.integer, (int64_t *)from.pointer + i, sizeof item.integer);
        item.real = item.integer;
        napi_set_element(env, to, i, write_value(env, item));
      }
      break;
    default:
      napi_get_undefined(env, &to);
  }
  return to;
}

static void free_value(Value value) {
  for (size_t i = 0; value.kind == TEXTS && i < value.length; i++) {
    free(((char **)value.pointer)[i]);
  }
  if (value.is_owned) free(value.pointer);
}

/* ---- Calls ---- */

typedef struct Call {
  const Function *function;
  Value arguments[MOST_ARGUMENTS];
  Value result;
  /* Of a call on the thread pool. */
  napi_async_work work;
  napi_ref on_done;
  sem_t is_done;
} Call;

/* False after throwing. */
static bool read_arguments(napi_env env, const napi_value *given, size_t count, Call *call) {
  for (size_t i = 0; i < count && i < MOST_ARGUMENTS; i++) {
    if (read_value(env, given[i], &call->arguments[i])) continue;
    napi_throw_type_error(env, NULL, "an argument has the wrong type, or a string has a NUL in it");
    return false;
  }
  return true;
}

static void free_values(const Call *call) {
  for (size_t i = 0; i < MOST_ARGUMENTS; i++) free_value(call->arguments[i]);
  free_value(call->result);
}

/* NAME(...arguments) */
static napi_value call_now(napi_env env, napi_callback_info info) {
  napi_value given[MOST_ARGUMENTS], result = NULL;
  size_t count = MOST_ARGUMENTS;
  void *function;
  napi_get_cb_info(env, info, &count, given, NULL, &function);
  Call call = {.function = function};
  if (read_arguments(env, given, count, &call)) {
    call.result = call.function->call(call.arguments);
    result = write_value(env, call.result);
  }
  free_values(&call);
  return result;
}

static void execute(napi_env env, void *data) {
  (void)env;
  Call *call = data;
  call->result = call->function->call(call->arguments);
  sem_post(&call->is_done);
}

static void complete(napi_env env, napi_status status, void *data) {
  (void)status;
  Call *call = data;
  napi_value on_done, result = write_value(env, call->result);
  napi_get_reference_value(env, call->on_done, &on_done);
  napi_call_function(env, on_done, on_done, 1, &result, NULL);
  napi_delete_reference(env, call->on_done);
  napi_delete_async_work(env, call->work);
  free_values(call);
  free(call);
}

/* NAME.start(onDone, ...arguments) gives a ticket, which is good until onDone(result) is called.
 * Until then onDone must keep the arguments alive. */
static napi_value start_call(napi_env env, napi_callback_info info) {
  napi_value given[1 + MOST_ARGUMENTS];
  size_t count = 1 + MOST_ARGUMENTS;
  void *function;
  napi_get_cb_info(env, info, &count, given, NULL, &function);
  Call prepared = {.function = function}, *call = NULL;
  if (!read_arguments(env, given + 1, count - 1, &prepared) || !(call = malloc(sizeof *call))) {
    free_values(&prepared);
    return NULL;
  }
  *call = prepared;
  sem_init(&call->is_done, 0, 0);
  napi_value name = write_value(env, (Value){.kind = TEXT, .pointer = "ohai"});
  napi_create_reference(env, given[0], 1, &call->on_done);
  napi_create_async_work(env, NULL, name, execute, complete, call, &call->work);
  napi_queue_async_work(env, call->work);
  return write_value(env, (Value){.kind = HANDLE, .pointer = call});
}

static void *handle_argument(napi_env env, napi_callback_info info) {
  napi_value given;
  void *handle;
  napi_get_cb_info(env, info, &(size_t){1}, &given, NULL, NULL);
  read_handle(env, given, &handle);
  return handle;
}

/* wait(ticket) blocks until that call has ended, and gives its result. Once for a ticket. */
static napi_value wait_for_call(napi_env env, napi_callback_info info) {
  Call *call = handle_argument(env, info);
  while (sem_wait(&call->is_done) != 0) continue;
  return write_value(env, call->result);
}

/* ---- Models. A FinalizationRegistry would not free those that a Worker leaves behind. ---- */

typedef struct Owner {
  OH_AI_ModelHandle model;
  int64_t bytes;
} Owner;

static void destroy_model(napi_env env, void *data, void *hint) {
  (void)hint;
  Owner *owner = data;
  OH_AI_ModelDestroy(&owner->model);
  napi_adjust_external_memory(env, -owner->bytes, &(int64_t){0});
  free(owner);
}

/* own(model) gives an object, with which the model ends. */
static napi_value own_model(napi_env env, napi_callback_info info) {
  napi_value result = NULL;
  Owner *owner = calloc(1, sizeof *owner);
  if (!owner) return NULL;
  owner->model = handle_argument(env, info);
  napi_create_external(env, owner, destroy_model, NULL, &result);
  return result;
}

/* weigh(owner) tells the garbage collector what a built model holds, so that it comes in time. */
static napi_value weigh_model(napi_env env, napi_callback_info info) {
  enum { THREADS_AND_PLANS = 1 << 20 };
  napi_value given;
  void *data;
  napi_get_cb_info(env, info, &(size_t){1}, &given, NULL, NULL);
  if (napi_get_value_external(env, given, &data) != napi_ok) return NULL;
  Owner *owner = data;
  OHAI_Memory memory = {0};
  OHAI_ModelGetMemory(owner->model, &memory);
  int64_t bytes = THREADS_AND_PLANS + memory.weights + memory.workspace + memory.constants;
  napi_adjust_external_memory(env, bytes - owner->bytes, &(int64_t){0});
  owner->bytes = bytes;
  return NULL;
}

/* ---- The module ---- */

static napi_value define(napi_env env, napi_value object, const char *name, napi_callback callback,
                         const Function *function) {
  napi_value value;
  napi_create_function(env, name, NAPI_AUTO_LENGTH, callback, (void *)function, &value);
  napi_set_named_property(env, object, name, value);
  return value;
}

OH_AI_API napi_value napi_register_module_v1(napi_env env, napi_value exports) {
  for (const Function *function = FUNCTIONS; function->name; function++) {
    napi_value direct = define(env, exports, function->name, call_now, function);
    define(env, direct, "start", start_call, function);
  }
  define(env, exports, "wait", wait_for_call, NULL);
  define(env, exports, "own", own_model, NULL);
  define(env, exports, "weigh", weigh_model, NULL);
  return exports;
}
