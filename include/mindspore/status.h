/* What a call reports. After a failure, OHAI_LastError of ohai.h gives the reason. */

#ifndef OHAI_MINDSPORE_STATUS_H
#define OHAI_MINDSPORE_STATUS_H

#include <stdint.h>

/* The top four bits of a status name the component that raised it. */
__extension__ enum OH_AI_CompCode {
  OH_AI_COMPCODE_CORE = 0,
  OH_AI_COMPCODE_MD = 0x10000000,
  OH_AI_COMPCODE_ME = 0x20000000,
  OH_AI_COMPCODE_MC = 0x30000000,
  OH_AI_COMPCODE_LITE = 0xF0000000,
};

/* Unsigned. The comments give each value as %d prints it. */
__extension__ typedef enum OH_AI_Status {
  OH_AI_STATUS_SUCCESS = 0,
  OH_AI_STATUS_CORE_FAILED = 1,
  OH_AI_STATUS_LITE_ERROR = 0xFFFFFFFF,               /* -1 */
  OH_AI_STATUS_LITE_NULLPTR = 0xFFFFFFFE,             /* -2 */
  OH_AI_STATUS_LITE_PARAM_INVALID = 0xFFFFFFFD,       /* -3 */
  OH_AI_STATUS_LITE_NO_CHANGE = 0xFFFFFFFC,           /* -4 */
  OH_AI_STATUS_LITE_SUCCESS_EXIT = 0xFFFFFFFB,        /* -5 */
  OH_AI_STATUS_LITE_MEMORY_FAILED = 0xFFFFFFFA,       /* -6 */
  OH_AI_STATUS_LITE_NOT_SUPPORT = 0xFFFFFFF9,         /* -7 */
  OH_AI_STATUS_LITE_THREADPOOL_ERROR = 0xFFFFFFF8,    /* -8 */
  OH_AI_STATUS_LITE_UNINITIALIZED_OBJ = 0xFFFFFFF7,   /* -9 */
  OH_AI_STATUS_LITE_OUT_OF_TENSOR_RANGE = 0xFFFFFF9C, /* -100 */
  OH_AI_STATUS_LITE_INPUT_TENSOR_ERROR = 0xFFFFFF9B,  /* -101 */
  OH_AI_STATUS_LITE_REENTRANT_ERROR = 0xFFFFFF9A,     /* -102 */
  OH_AI_STATUS_LITE_GRAPH_FILE_ERROR = 0xFFFFFF38,    /* -200 */
  OH_AI_STATUS_LITE_NOT_FIND_OP = 0xFFFFFED4,         /* -300 */
  OH_AI_STATUS_LITE_INVALID_OP_NAME = 0xFFFFFED3,     /* -301 */
  OH_AI_STATUS_LITE_INVALID_OP_ATTR = 0xFFFFFED2,     /* -302 */
  OH_AI_STATUS_LITE_OP_EXECUTE_FAILURE = 0xFFFFFED1,  /* -303 */
  OH_AI_STATUS_LITE_FORMAT_ERROR = 0xFFFFFE70,        /* -400 */
  OH_AI_STATUS_LITE_INFER_ERROR = 0xFFFFFE0C,         /* -500 */
  OH_AI_STATUS_LITE_INFER_INVALID = 0xFFFFFE0B,       /* -501 */
  OH_AI_STATUS_LITE_INPUT_PARAM_INVALID = 0xFFFFFDA8, /* -600 */
  OH_AI_STATUS_LITE_AIPP_NOT_SUPPORTED = 0xFFFFFD44,  /* -700 */
  OH_AI_STATUS_LITE_AIPP_INFER_ERROR = 0xFFFFFD43,    /* -701 */
} OH_AI_Status;

/* -12, for building a model twice. The NDK's enum lacks it, so some programs define it. */
#ifndef OH_AI_STATUS_LITE_MODEL_REBUILD
#define OH_AI_STATUS_LITE_MODEL_REBUILD ((OH_AI_Status)0xFFFFFFF4)
#endif

#endif
