/* What ohai adds to the NDK. A program that uses these does not link on OpenHarmony. */

#ifndef OHAI_H
#define OHAI_H

#include "mindspore/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Why the calling thread's last failed call failed, as one line; "" if none has. The string lasts
 * until that thread's next failure. */
OH_AI_API const char *OHAI_LastError(void);

#ifdef __cplusplus
}
#endif

#endif
