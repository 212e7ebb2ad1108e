/* Exported by OpenHarmony's library, and in none of its headers. */

#ifndef OHAI_UNLISTED_H
#define OHAI_UNLISTED_H

#include "mindspore/context.h"

/* 1: a context is the caller's to destroy, and not its model's. */
OH_AI_API int32_t OH_AI_Inner_ContextNeedDestroy(void);

#endif
