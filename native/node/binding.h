/* How JavaScript calls C. functions.c lists what it may call, and binding.c makes the calls.
 *
 * Only ohai's own JavaScript calls these, so they check no more than memory safety needs. */

#ifndef OHAI_NODE_BINDING_H
#define OHAI_NODE_BINDING_H

#include "abi.h"

/* A value on its way between the languages. It names nothing of Node's, so any thread may use it.
 */
typedef struct Value {
  enum {
    NOTHING, /* undefined */
    BOOLEAN,
    NUMBER,
    HANDLE, /* A bigint. */
    TEXT,
    BYTES,   /* An ArrayBuffer. An argument's is borrowed, and a result's is copied. */
    TEXTS,   /* An array of strings. Only as an argument. */
    HANDLES, /* An array of bigints. */
    NUMBERS, /* An array of int64_t. Only as a result. */
  } kind;
  union {
    int64_t integer;
    void *pointer;
  };
  double real;   /* An argument that is a number has both this and `integer`. */
  size_t length; /* Of bytes or of an array. */
  bool is_owned; /* Whether `pointer` is to be freed after the call. */
} Value;

typedef struct Function {
  const char *name;
  Value (*call)(const Value *arguments);
} Function;

/* Ends with an entry that has no name. */
extern const Function FUNCTIONS[];

#endif
