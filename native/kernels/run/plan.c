#include "plan.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "laps.h"
#include "pool.h"

typedef int kernel(const void *args, int64_t task);

// Generated from the headers in args/: for each instruction set, its kernels by number.
extern kernel *const *const kernel_tables[];

// As a thread number: the steps' tasks are still to be shared out.
#define WHOLE_POOL -1
#define HEADER_WORDS ((int64_t)(sizeof(struct step) / sizeof(int64_t)))
// How often a loop of the model's own lets Python see an interrupt.
#define PASSES_BETWEEN_PAUSES 256

// One pass of a loop, whose body has `length` words, inside the passes of the loops around it.
struct pass {
  const struct pass *outer;
  int64_t number, length;
};

// A step as one pass sees it. A kernel's arguments are read once for all its tasks.
struct job {
  const struct run *run;
  const struct pass *pass;
  const int64_t *body;
  struct step step;
  int64_t arguments[MOST_ARGUMENT_WORDS];
  atomic_bool failed;
};

static bool run_step(const struct run *run, const int64_t *at, const struct pass *pass, int thread);

static void add_words(int64_t *restrict sums, const int64_t *at, int64_t count,
                      const struct pass *pass, int64_t factor) {
  if (!pass) {
    for (int64_t i = 0; i < count; i++) sums[i] += factor * at[i];
    return;
  }
  add_words(sums, at, count, pass->outer, factor);
  if (pass->number) add_words(sums, at + pass->length, count, pass->outer, factor * pass->number);
}

static void read_words(void *words, const int64_t *at, int64_t count, const struct pass *pass) {
  memcpy(words, at, count * sizeof(int64_t));
  for (; pass; pass = pass->outer) {
    if (pass->number) add_words(words, at + pass->length, count, pass->outer, pass->number);
  }
}

static void *address_of(const struct run *run, int64_t pointer, int thread) {
  int64_t slot = (uint64_t)pointer >> OFFSET_BITS;
  int64_t offset = pointer & ((INT64_C(1) << OFFSET_BITS) - 1);
  if (slot == SLOT_SCRATCH) offset += thread * run->scratch_stride;
  return (void *)((intptr_t)run->slots[slot] + offset);
}

__attribute__((noinline)) static bool call_kernel(const struct job *job, int64_t task, int thread) {
  int64_t args[MOST_ARGUMENT_WORDS];
  memcpy(args, job->arguments, job->step.words * sizeof(int64_t));
  for (int64_t i = 0; i < job->step.pointers; i++) {
    args[i] = (intptr_t)address_of(job->run, args[i], thread);
  }
  return kernel_tables[job->run->isa][job->step.kind](args, task) == 0;
}

static const int64_t *after(const int64_t *step) {
  return step + HEADER_WORDS + ((const struct step *)step)->words;
}

static bool run_series(const struct run *run, const int64_t *at, const int64_t *end,
                       const struct pass *pass, int thread) {
  for (; at < end; at = after(at)) {
    if (!run_step(run, at, pass, thread)) return false;
  }
  return true;
}

static bool run_task(const struct job *job, int64_t task, int thread) {
  const int64_t *body = job->body;
  if (job->step.kind >= 0) return call_kernel(job, task, thread);
  if (job->step.kind == STEP_LANES) {
    const int64_t *lanes = body + job->step.tasks + 1;
    return run_series(job->run, lanes + body[task], lanes + body[task + 1], job->pass, thread);
  }
  struct pass pass = {job->pass, task, job->step.words / 2};
  return run_series(job->run, body, body + pass.length, &pass, thread);
}

static void run_pooled_task(void *argument, int64_t task, int thread) {
  struct job *job = argument;
  if (!run_task(job, task, thread)) job->failed = true;
}

static bool run_step(const struct run *run, const int64_t *at, const struct pass *pass,
                     int thread) {
  struct job job;
  job.run = run;
  job.pass = pass;
  job.body = at + HEADER_WORDS;
  read_words(&job.step, at, HEADER_WORDS, pass);
  if (job.step.kind >= 0) read_words(job.arguments, job.body, job.step.words, pass);
  if (thread == WHOLE_POOL && job.step.kind != STEP_SERIAL_LOOP) {
    atomic_init(&job.failed, false);
    pool_run(run->pool, run_pooled_task, &job, job.step.tasks);
    return !job.failed;
  }
  for (int64_t task = 0; task < job.step.tasks; task++) {
    if (!run_task(&job, task, thread)) return false;
  }
  return true;
}

enum outcome { GO_ON, PAUSED, FAILED };

// Runs a step that no other step holds, and moves `*at` to the one that comes next.
static enum outcome advance(struct run *run, const int64_t **at) {
  const int64_t *step = *at, *words = step + HEADER_WORDS;
  *at = after(step);
  switch (((const struct step *)step)->kind) {
    case STEP_PAUSE:
      return PAUSED;
    case STEP_LEAVE: {
      const int64_t *pass = address_of(run, words[0], 0), *count = address_of(run, words[1], 0);
      const uint8_t *go_on = address_of(run, words[2], 0);
      if (*pass >= *count || !*go_on) *at += words[3];
      return GO_ON;
    }
    case STEP_APPEND: {
      const int64_t *pass = address_of(run, words[0], 0), bytes = words[3];
      char *items = address_of(run, words[1], 0);
      memcpy(items + *pass * bytes, address_of(run, words[2], 0), bytes);
      return GO_ON;
    }
    case STEP_AGAIN:
      ++*(int64_t *)address_of(run, words[0], 0);
      *at -= words[1];
      if (++run->passes > run->most_passes) return FAILED;
      return run->passes % PASSES_BETWEEN_PAUSES ? GO_ON : PAUSED;
    default:
      return run_step(run, step, NULL, WHOLE_POOL) ? GO_ON : FAILED;
  }
}

int64_t run_steps(struct run *run, int64_t position) {
  const int64_t *at = run->plan + position, *end = run->plan + run->words, *last = at;
  enum outcome outcome = GO_ON;
  if (position == 0) run->passes = 0;
  while (at < end && outcome == GO_ON) {
    last = at;
    if (run->laps) laps_reach(run->laps, at - run->plan);
    outcome = advance(run, &at);
  }
  // A pause is part of its lap, because the caller's work is.
  if (run->laps && outcome != PAUSED) laps_reach(run->laps, run->words);
  if (at == end || outcome == FAILED) pool_rest(run->pool);
  return outcome == FAILED ? ~(last - run->plan) : at - run->plan;
}

int run_plan(void *state, void *const *inputs, void *const *outputs) {
  struct run *run = state;
  char **slot = run->slots + SLOT_FIRST_INPUT;
  for (int64_t i = 0; i < run->inputs; i++) *slot++ = inputs[i];
  for (int64_t i = 0; i < run->outputs; i++) *slot++ = outputs[i];
  int64_t position = 0;
  while (position >= 0 && position < run->words) position = run_steps(run, position);
  return position < 0;
}
