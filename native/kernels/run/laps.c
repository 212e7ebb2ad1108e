#include "laps.h"

#include <time.h>

static int64_t part_at(const struct laps *laps, int64_t position) {
  int64_t low = 0, high = laps->parts;
  while (low < high) {
    int64_t middle = (low + high) / 2;
    if (laps->ends[middle] > position) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low < laps->parts ? low : NO_PART;
}

void laps_reach(struct laps *laps, int64_t position) {
  const int64_t part = part_at(laps, position);
  struct lap ended = laps->current;
  if (part == ended.part) return;
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
  laps->current = (struct lap){part, now, 0};
  if (ended.part == NO_PART) return;
  ended.duration = now - ended.start;
  laps->calls[ended.part]++;
  laps->durations[ended.part] += ended.duration;
  if (laps->count < laps->room) laps->kept[laps->count++] = ended;
}
