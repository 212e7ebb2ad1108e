// Convolution by Winograd's F(2,3) or F(4,3): along an axis, `tile` outputs from `tile + 2` inputs,
// with one matrix product for each point. An axis whose `tile` is 1 is not transformed.
//
// A filter is cut into pieces of three taps along a transformed axis, and of one along any other.
// The pieces count as further input channels: a product's depth is each piece's channels in whole
// vectors, except for the last piece's. A piece's taps lie a stride apart, and a tile's outputs a
// dilation apart, so that each is a plain convolution of one phase of the input.
//
// The last pieces may be short. Two taps are zero at the last point of the axis, and a lone tap,
// which goes in the middle, at the first as well. A point's product leaves such pieces out.
#pragma once

#include "common.h"

enum { WINOGRAD_MOST_TILES = 96, WINOGRAD_MOST_SIDE = 6, WINOGRAD_BLOCK_PANELS = 4 };

// Weights that are whole multiples of one over this are meant to give exact sums.
enum { WINOGRAD_EXACT_STEPS = 256 };

enum winograd_point { POINT_FIRST, POINT_INNER, POINT_LAST };

// For each axis and each kind of point, how many pieces count. All count at an inner point.
struct winograd_pieces {
  int64_t counts[2][3];
};

// Transforms filters into [block of panels][point][panel]. A task is one panel.
struct winograd_pack_args {
  const float *filter;
  float *out;
  void *columns;  // Aligned scratch: [a panel's vectors][lanes][3][side] vectors.
  int64_t tile[2], inputs, outputs, kernel[2], stride[2];
  struct winograd_pieces pieces;
  int64_t filter_strides[4];  // Output channel, row, column, input channel: the first or last is 1.
};

// A task transforms some tiles, then multiplies and finishes some blocks of output channels. A
// tile whose inputs would spoil each other's outputs is computed directly, from `filter`.
struct winograd_args {
  const float *x, *filter, *packed, *bias, *residual;
  float *out;
  // Scratch: one plane per point. With one block, a point's products may take the place of the
  // inputs of the point before.
  float *transformed, *products;
  struct window window;
  int64_t residual_strides[3], filter_strides[4];
  int64_t tile[2], inputs, outputs, tiles;
  struct winograd_pieces pieces;
  int64_t transformed_plane, products_plane, products_row;
  int64_t tiles_per_task, blocks_per_task, block_tasks;
  int64_t judges_filter;  // For one that comes in the run: all is direct unless it is ordinary.
  struct function activation;
};
