/* What the NDK's libc++ brings in unasked, and GCC's library does not. Apps rely on it unawares. */

#ifndef OHAI_LIBCXX_H
#define OHAI_LIBCXX_H

#ifdef __cplusplus
/* The includer may be inside `extern "C"`. */
extern "C++" {
#include <algorithm>
#include <array>
#include <atomic>
#include <cassert>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

/* libstdc++ has these only from release 14. */
namespace std {
using ::acosf;
using ::asinf;
using ::atan2f;
using ::atanf;
using ::ceilf;
using ::cosf;
using ::coshf;
using ::expf;
using ::fabsf;
using ::floorf;
using ::fmodf;
using ::frexpf;
using ::ldexpf;
using ::log10f;
using ::logf;
using ::modff;
using ::powf;
using ::sinf;
using ::sinhf;
using ::sqrtf;
using ::tanf;
using ::tanhf;
}  // namespace std
}
#endif

#endif
