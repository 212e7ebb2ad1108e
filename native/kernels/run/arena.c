#include "arena.h"

#include <string.h>

// Past this many gaps that are too small, the arena grows instead.
#define MOST_TRIES 128
#define MOST_BYTES (INT64_C(1) << 61)

struct gap {
  int64_t start, end;
};

// In order. The last has no end.
struct gaps {
  struct gap *list;
  int64_t count;
};

static void remove_gap(struct gaps *gaps, int64_t at) {
  memmove(gaps->list + at, gaps->list + at + 1, (--gaps->count - at) * sizeof(struct gap));
}

// The lowest gap that fits, which keeps reusing what the cache holds.
static int64_t take(struct gaps *gaps, int64_t bytes) {
  int64_t at = 0;
  while (gaps->list[at].end - gaps->list[at].start < bytes) {
    at = at < MOST_TRIES ? at + 1 : gaps->count - 1;
  }
  int64_t start = gaps->list[at].start;
  gaps->list[at].start += bytes;
  if (gaps->list[at].start == gaps->list[at].end) remove_gap(gaps, at);
  return start;
}

static void give_back(struct gaps *gaps, struct gap freed) {
  struct gap *list = gaps->list;
  int64_t next = 0;
  for (int64_t high = gaps->count - 1; next < high;) {
    int64_t middle = (next + high) / 2;
    if (list[middle].start < freed.end) {
      next = middle + 1;
    } else {
      high = middle;
    }
  }
  if (list[next].start == freed.end) {
    list[next].start = freed.start;
  } else {
    memmove(list + next + 1, list + next, (gaps->count++ - next) * sizeof(struct gap));
    list[next] = freed;
  }
  if (next && list[next - 1].end == freed.start) {
    list[next - 1].end = list[next].end;
    remove_gap(gaps, next);
  }
}

int64_t lay_out_arena(const int64_t *events, int64_t count, const int64_t *sizes, int64_t *offsets,
                      int64_t *room) {
  struct gaps gaps = {(struct gap *)room, 1};
  gaps.list[0] = (struct gap){0, INT64_MAX};
  int64_t peak = 0;
  for (int64_t i = 0; i < count; i++) {
    int64_t block = events[i] < 0 ? ~events[i] : events[i];
    if (sizes[block] < 0 || sizes[block] > MOST_BYTES || peak > MOST_BYTES) return -1;
    int64_t bytes = (sizes[block] + ARENA_ALIGNMENT - 1) & -ARENA_ALIGNMENT;
    if (events[i] >= 0) {
      offsets[block] = take(&gaps, bytes);
      if (offsets[block] + bytes > peak) peak = offsets[block] + bytes;
    } else if (bytes) {
      give_back(&gaps, (struct gap){offsets[block], offsets[block] + bytes});
    }
  }
  return peak;
}
