#include "isa.h"

#include <stdbool.h>
#include <string.h>

static bool is(const char *name, const char *wanted) { return strcmp(name, wanted) == 0; }

#if defined(__x86_64__)

#include <cpuid.h>

// The builtin also asks whether the system saves the registers, but older compilers' lacks these.
static bool has_f16c(void) {
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

static bool has_avx_vnni(void) {
  const unsigned avx_vnni = 1 << 4;
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & avx_vnni);
}

int isa_is_supported(const char *name) {
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c();
  const bool avx512 = avx2 && __builtin_cpu_supports("bmi2") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
  if (is(name, "avx512vnni")) return avx512 && __builtin_cpu_supports("avx512vnni");
  if (is(name, "avx512")) return avx512;
  if (is(name, "avxvnni")) return avx2 && has_avx_vnni();
  if (is(name, "avx2")) return avx2;
  return is(name, "sse2");
}

#else

#include <sys/auxv.h>

int isa_is_supported(const char *name) {
  if (is(name, "neondot")) return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  return is(name, "neon");
}

#endif
