/* The name that mindspore/context.h has in MindSpore Lite's source tree. */

#include "../mindspore/context.h"
