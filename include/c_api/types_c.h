/* The name that mindspore/types.h has in MindSpore Lite's source tree. */

#include "../mindspore/types.h"
