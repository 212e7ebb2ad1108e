// The geometry that the parts of Winograd's convolution share.
#pragma once

#include "args/winograd.h"
#include "panel.h"

#define MOST_SIDE WINOGRAD_MOST_SIDE

// Runs the statement with the constants `tall` and `wide` as the outputs of a tile.
#define FOR_TILE(tile, ...)                \
  do {                                     \
    FOR_ONE_TILE(tile, 4, 4, __VA_ARGS__); \
    FOR_ONE_TILE(tile, 2, 2, __VA_ARGS__); \
    FOR_ONE_TILE(tile, 1, 4, __VA_ARGS__); \
    FOR_ONE_TILE(tile, 4, 1, __VA_ARGS__); \
  } while (0)
#define FOR_ONE_TILE(tile, height, width, ...)     \
  if ((tile)[0] == height && (tile)[1] == width) { \
    const int tall = height, wide = width;         \
    __VA_ARGS__;                                   \
  }

INLINE int taps_of(int tile) { return tile == 1 ? 1 : 3; }
INLINE int side_of(int tile) { return tile + taps_of(tile) - 1; }

// The start after `at`, where each start has `count` members that lie `spacing` apart: the first
// tap of the next piece, or the first output of the next tile.
INLINE int64_t next_start(int64_t at, int64_t spacing, int count) {
  at++;
  return count > 1 && (spacing == 1 || at % spacing == 0) ? at + (count - 1) * spacing : at;
}

// The output channels of a block of panels.
INLINE struct share block_columns(int64_t block, int64_t outputs) {
  struct share panels = share_of(block, WINOGRAD_BLOCK_PANELS, panel_count(outputs));
  return (struct share){panel_columns(panels.begin, outputs).begin,
                        panel_columns(panels.end - 1, outputs).end};
}

struct place {
  int64_t image, top, left;
};

INLINE int64_t offset_of(struct place place, const int64_t strides[3]) {
  return place.image * strides[0] + place.top * strides[1] + place.left * strides[2];
}

// A tile's first output, and how many of its outputs exist: possibly none.
struct tile {
  struct place place;
  int32_t height, width;
  bool is_direct;
};

// Whether a filter has both signs and a weight that is no simple fraction. Any other is meant to
// count or to average, and its sums to be exact or never negative.
bool ISA(is_ordinary_filter)(const struct winograd_args *args);

// Writes some channels of a tile without any transform, up to the clamp.
void ISA(convolve_tile_directly)(const struct winograd_args *args, const struct tile *tile,
                                 struct share channels);
