#include "plan.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "pool.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

typedef int kernel(const void *args, int64_t task);

// Generated from the headers in args/: for each instruction set, its kernels by number.
extern kernel *const *const kernel_tables[];

// As a thread number: the steps' tasks are still to be shared out.
#define WHOLE_POOL -1
#define HEADER_WORDS ((int64_t)(sizeof(struct step) / sizeof(int64_t)))

static const int64_t *run_series(const struct run *run, const int64_t *at, const int64_t *end,
                                 int thread);

static int call_kernel(const struct run *run, const struct step *step, int64_t task, int thread) {
  int64_t args[MOST_ARGUMENT_WORDS];
  memcpy(args, step + 1, step->words * sizeof(int64_t));
  for (int64_t i = 0; i < step->pointers; i++) {
    int64_t slot = (uint64_t)args[i] >> OFFSET_BITS;
    int64_t offset = args[i] & ((INT64_C(1) << OFFSET_BITS) - 1);
    if (slot == SLOT_SCRATCH) offset += thread * run->scratch_stride;
    args[i] = (intptr_t)run->slots[slot] + offset;
  }
  return kernel_tables[run->isa][step->kind](args, task);
}

__attribute__((noinline)) static bool run_pass(const struct run *run, const struct step *loop,
                                               int64_t pass, int thread) {
  const int64_t length = loop->words / 2, *first = (const int64_t *)(loop + 1);
  for (int64_t at = 0, words; at < length; at += words) {
    int64_t step[MOST_LOOP_WORDS];
    words = HEADER_WORDS + ((const struct step *)(first + at))->words;
    for (int64_t i = 0; i < words; i++) step[i] = first[at + i] + pass * first[length + at + i];
    if (run_series(run, step, step + words, thread)) return false;
  }
  return true;
}

static bool run_task(const struct run *run, const struct step *step, int64_t task, int thread) {
  if (step->kind >= 0) return call_kernel(run, step, task, thread) == 0;
  if (step->kind != STEP_LANES) return run_pass(run, step, task, thread);
  const int64_t *bounds = (const int64_t *)(step + 1), *lanes = bounds + step->tasks + 1;
  return run_series(run, lanes + bounds[task], lanes + bounds[task + 1], thread) == NULL;
}

struct job {
  const struct run *run;
  const struct step *step;
  atomic_bool failed;
};

static void run_job(void *argument, int64_t task, int thread) {
  struct job *job = argument;
  if (!run_task(job->run, job->step, task, thread)) job->failed = true;
}

static bool run_step(const struct run *run, const struct step *step, int thread) {
  if (thread == WHOLE_POOL && step->kind != STEP_SERIAL_LOOP) {
    struct job job = {run, step, false};
    pool_run(run->pool, run_job, &job, step->tasks);
    return !job.failed;
  }
  for (int64_t task = 0; task < step->tasks; task++) {
    if (!run_task(run, step, task, thread)) return false;
  }
  return true;
}

// Returns null, or the step that failed.
static const int64_t *run_series(const struct run *run, const int64_t *at, const int64_t *end,
                                 int thread) {
  while (at < end) {
    const struct step *step = (const struct step *)at;
    if (!run_step(run, step, thread)) return at;
    at += HEADER_WORDS + step->words;
  }
  return NULL;
}

int64_t run_steps(const struct run *run, int64_t begin, int64_t end) {
  const int64_t *failed = run_series(run, run->plan + begin, run->plan + end, WHOLE_POOL);
  if (end == run->words) pool_rest(run->pool);
  return failed ? failed - run->plan : -1;
}

int run_plan(void *state, void *const *inputs, void *const *outputs) {
  const struct run *run = state;
  char **slot = run->slots + SLOT_FIRST_INPUT;
  for (int64_t i = 0; i < run->inputs; i++) *slot++ = inputs[i];
  for (int64_t i = 0; i < run->outputs; i++) *slot++ = outputs[i];
  return run_steps(run, 0, run->words) >= 0;
}

int isa_is_supported(const char *name) {
#if defined(__x86_64__)
  unsigned eax, ebx, ecx, edx;
  if (strcmp(name, "avx512") == 0) {
    return isa_is_supported("avx2") && __builtin_cpu_supports("bmi2") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
  }
  if (strcmp(name, "avx2") == 0) {
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  }
  return strcmp(name, "sse2") == 0;
#else
  return strcmp(name, "neon") == 0;
#endif
}
