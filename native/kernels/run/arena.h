// Places blocks that come and go in one stretch of memory.
#pragma once

#include <stdint.h>

enum { ARENA_ALIGNMENT = 64 };

// An event is a block's number when it is taken, and the complement of that when it is given back.
// `room` is working memory: two words for each block, and two more.
// Returns the bytes that the arena needs, or -1 if they are beyond counting.
int64_t lay_out_arena(const int64_t *events, int64_t count, const int64_t *sizes, int64_t *offsets,
                      int64_t *room);
