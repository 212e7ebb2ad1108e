/* The name that mindspore/status.h has in MindSpore Lite's source tree. */

#include "../mindspore/status.h"
