// Convolution with stride 1 by Winograd's F(2,3) or F(4,3): `tile` outputs a side from
// `tile + 2` inputs, with one matrix product for each of the (tile + 2)^2 points.
//
// A larger filter is cut into pieces of 3x3, which count as further input channels. The products'
// `depth` is then each piece's channels in whole vectors, except for the last piece's.
#pragma once

#include "common.h"

enum { WINOGRAD_MOST_TILES = 96, WINOGRAD_MOST_SIDE = 6 };

// Transforms filters into [block of panels][point][panel]. A task is one panel.
struct winograd_pack_args {
  const float *filter;
  float *out;
  void *columns;  // Aligned scratch: [a panel's vectors][lanes][3][side] vectors.
  int64_t tile, inputs, outputs, depth, kernel[2];
  int64_t filter_strides[4];  // Output channel, row, column, input channel: the first or last is 1.
  int64_t block_panels;
};

// A task transforms some tiles, then multiplies and finishes some blocks of output channels.
struct winograd_args {
  const float *x, *filter, *bias, *residual;
  float *out;
  float *transformed, *products;  // Scratch: one plane per point.
  struct window window;
  int64_t residual_strides[3];
  int64_t tile, inputs, outputs, depth, tiles;
  int64_t transformed_plane, products_plane, products_row;
  int64_t block_panels, tiles_per_task, blocks_per_task, block_tasks;
  struct function activation;
};
