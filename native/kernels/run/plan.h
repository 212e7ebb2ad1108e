// A plan is a series of 64-bit words: for each step a header, then its arguments.
//
// Plans hold no addresses. A pointer argument is a slot number above an offset, and each run
// looks the slot up, so one plan serves any workspace and any caller's buffers.
#pragma once

#include <stdint.h>

enum { OFFSET_BITS = 40, MOST_ARGUMENT_WORDS = 96 };

// The first slots. SLOT_SCRATCH is each thread's own memory; the inputs and outputs follow it.
enum { SLOT_NULL, SLOT_SCRATCH, SLOT_FIRST_INPUT };

// Steps that hold other steps; kernels are numbered from 0. Inside a task, steps run in order on
// that task's thread.
enum {
  // `tasks` passes over a body, which is followed by what each pass adds to each of its words.
  STEP_SERIAL_LOOP = -1,
  STEP_PARALLEL_LOOP = -2,
  // `tasks + 1` positions, then the series of steps between them: one series for each task.
  STEP_LANES = -3
};

// Steps that steer a run. No other step holds them. `pass` and `count` point to 64-bit integers,
// and a distance is in words from the end of the step.
enum {
  STEP_PAUSE = -4,   // Returns to the caller, which has work to do.
  STEP_LEAVE = -5,   // (pass, count, go_on, distance): skips ahead if the loop is over.
  STEP_APPEND = -6,  // (pass, items, item, bytes): stores this pass's item.
  STEP_AGAIN = -7    // (pass, distance): counts the pass, and goes back.
};

struct step {
  int64_t kind, tasks, pointers, words;
};

struct pool;
struct laps;

struct run {
  const int64_t *plan;
  int64_t words;
  char **slots;
  int64_t inputs, outputs;
  int64_t scratch_stride;       // Bytes from one thread's scratch to the next.
  int64_t passes, most_passes;  // STEP_AGAIN fails if a run takes it too often.
  int64_t isa;
  struct pool *pool;
  struct laps *laps;  // Null unless the run is timed.
};

// Runs from a position until the end or a pause. Returns the position to go on from, or the
// complement of that of a step which failed.
int64_t run_steps(struct run *run, int64_t position);

// Runs the whole plan on these buffers. Returns 0 if it succeeded.
int run_plan(void *run, void *const *inputs, void *const *outputs);
