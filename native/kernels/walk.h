// Visits a task's part of a `struct walk`, a run of the innermost dimension at a time.
#pragma once

#include "kernel.h"

#include "args/elementwise.h"

struct cursor {
  char *at[WALK_OPERANDS];
  int64_t length;  // Of the current run; 0 when the task is done.
  int64_t left, index[WALK_RANK];
};

INLINE struct cursor start_walk(const struct walk *walk, char *const *operands, int64_t task) {
  struct share part = share_of(task, walk->per_task, walk->total);
  struct cursor cursor = {.left = part.end - part.begin};
  UNROLLED for (int i = 0; i < WALK_OPERANDS; i++) cursor.at[i] = operands[i];
  for (int64_t axis = 0, rest = part.begin; rest; rest /= walk->shape[axis++]) {
    cursor.index[axis] = rest % walk->shape[axis];
    UNROLLED for (int i = 0; i < WALK_OPERANDS; i++) {
      cursor.at[i] += cursor.index[axis] * walk->strides[i][axis];
    }
  }
  cursor.length = min(walk->shape[0] - cursor.index[0], cursor.left);
  return cursor;
}

INLINE void next_run(struct cursor *cursor, const struct walk *walk) {
  cursor->left -= cursor->length;
  cursor->length = min(walk->shape[0], cursor->left);
  if (!cursor->left) return;
  for (int axis = 0;; axis++) {
    bool wraps = axis == 0 || cursor->index[axis] + 1 == walk->shape[axis];
    int64_t move = wraps ? -cursor->index[axis] : 1;
    if (!move) continue;
    cursor->index[axis] += move;
    UNROLLED for (int i = 0; i < WALK_OPERANDS; i++) cursor->at[i] += move * walk->strides[i][axis];
    if (!wraps) return;
  }
}

#define EACH_RUN(cursor, args, task)                                                            \
  for (struct cursor cursor = start_walk(&(args)->walk, (args)->operands, task); cursor.length; \
       next_run(&cursor, &(args)->walk))
