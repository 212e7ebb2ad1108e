/* The name that mindspore/tensor.h has in MindSpore Lite's source tree. */

#include "../mindspore/tensor.h"
