/* What a host that was built with a leak checker needs. The symbols are NULL in any other. */

#include "front.h"

__attribute__((weak, visibility("default"))) void __lsan_disable(void);
__attribute__((weak, visibility("default"))) void __lsan_enable(void);

bool host_checks_leaks(void) { return __lsan_disable; }

void excuse_allocations(bool is_excused) {
  if (host_checks_leaks()) (is_excused ? __lsan_disable : __lsan_enable)();
}
