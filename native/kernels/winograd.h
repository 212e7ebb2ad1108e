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

INLINE int kind_of_point(int point, int tile) {
  if (tile == 1) return POINT_INNER;
  return point == 0 ? POINT_FIRST : point == side_of(tile) - 1 ? POINT_LAST : POINT_INNER;
}

// The depth of the product at a point of these kinds.
INLINE int64_t depth_at(const struct winograd_pieces *pieces, int64_t inputs, int down,
                        int across) {
  const int64_t count = pieces->counts[0][down] * pieces->counts[1][across];
  return count ? (count - 1) * round_up(inputs, LANES) + inputs : 0;
}

// The depths at all points together.
INLINE int64_t whole_depth(const struct winograd_pieces *pieces, int64_t inputs, int tall,
                           int wide) {
  int64_t depth = 0;
  for (int i = 0; i < side_of(tall); i++) {
    for (int j = 0; j < side_of(wide); j++) {
      depth += depth_at(pieces, inputs, kind_of_point(i, tall), kind_of_point(j, wide));
    }
  }
  return depth;
}

// A piece of the filter. Along each axis, `first` is where its three taps would start.
struct piece {
  int64_t index[2], first[2];
};

// Runs the statement for each piece.
#define EACH_PIECE(piece, pieces, stride, tall, wide, ...)                               \
  for (int64_t row_ = 0, y_ = 0; row_ < (pieces)->counts[0][POINT_INNER];                \
       row_++, y_ = next_start(y_, (stride)[0], taps_of(tall))) {                        \
    for (int64_t column_ = 0, x_ = 0; column_ < (pieces)->counts[1][POINT_INNER];        \
         column_++, x_ = next_start(x_, (stride)[1], taps_of(wide))) {                   \
      const struct piece piece = {{row_, column_},                                       \
                                  {y_ - is_lone_tap(pieces, 0, row_) * (stride)[0],      \
                                   x_ - is_lone_tap(pieces, 1, column_) * (stride)[1]}}; \
      __VA_ARGS__;                                                                       \
    }                                                                                    \
  }

INLINE bool is_lone_tap(const struct winograd_pieces *pieces, int axis, int64_t index) {
  return index >= pieces->counts[axis][POINT_FIRST];
}

// Where a piece's channels start in the depth at a point, or -1 if it does not count there.
INLINE int64_t start_of(const struct winograd_pieces *pieces, struct piece piece, int64_t inputs,
                        int down, int across) {
  const int64_t rows = pieces->counts[0][down], columns = pieces->counts[1][across];
  if (piece.index[0] >= rows || piece.index[1] >= columns) return -1;
  return (piece.index[0] * columns + piece.index[1]) * round_up(inputs, LANES);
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
