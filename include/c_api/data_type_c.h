/* The name that mindspore/data_type.h has in MindSpore Lite's source tree. */

#include "../mindspore/data_type.h"
