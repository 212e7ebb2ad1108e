/* The name that mindspore/format.h has in MindSpore Lite's source tree. */

#include "../mindspore/format.h"
