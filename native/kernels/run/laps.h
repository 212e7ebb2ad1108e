// A stopwatch for the parts of a plan. The clock is read only where one part gives way to another.
#pragma once

#include <stdint.h>

enum { NO_PART = -1 };

// Times are nanoseconds of CLOCK_MONOTONIC.
struct lap {
  int64_t part, start, duration;
};

struct laps {
  const int64_t *ends;  // The position after each part's steps.
  int64_t parts;
  int64_t *calls, *durations;  // For each part, over all its laps.
  struct lap *kept;            // The first `room` laps.
  int64_t count, room;
  struct lap current;
};

// The step at `position` is about to run. A position past the last part stops the watch.
void laps_reach(struct laps *laps, int64_t position);
