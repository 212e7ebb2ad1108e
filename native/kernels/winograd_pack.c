// The filter's side of Winograd's convolution. winograd.c names the interpolation points.
#include "winograd.h"

INLINE void transform_filter(const floats g[3], floats out[MOST_SIDE], int tile) {
  if (tile == 1) {
    out[0] = g[0];
    return;
  }
  floats ends = g[0] + g[2];
  if (tile == 2) {
    out[0] = g[0], out[1] = (ends + g[1]) * 0.5f, out[2] = (ends - g[1]) * 0.5f, out[3] = g[2];
    return;
  }
  out[0] = g[0];
  out[1] = (ends + g[1]) * (-1.0f / 3);
  out[2] = (ends - g[1]) * (1.0f / 3);
  out[3] = (g[0] + 2 * g[1] + 4 * g[2]) * (1.0f / 15);
  out[4] = (16 * g[0] - 8 * g[1] + 4 * g[2]) * (-1.0f / 15);
  out[5] = g[2];
}

// The taps of a piece for LANES input channels, each as a vector over the outputs from `first` on.
INLINE void load_taps(const struct winograd_pack_args *args, int64_t first, struct place piece,
                      int64_t input, floats taps[3][3][LANES], int tall, int wide) {
  const int64_t *strides = args->filter_strides, inputs = min(LANES, args->inputs - input);
  for (int tap = 0; tap < taps_of(tall) * taps_of(wide); tap++) {
    const int row = tap / taps_of(wide), column = tap % taps_of(wide);
    const int64_t y = piece.top + row * args->stride[0], x = piece.left + column * args->stride[1];
    const bool exists = y < args->kernel[0] && x < args->kernel[1];
    const int64_t outputs = exists ? min(LANES, args->outputs - first) : 0;
    const float *filter =
        args->filter + first * strides[0] + y * strides[1] + x * strides[2] + input * strides[3];
    floats square[LANES] = {0};
    if (strides[3] == 1) {
      UNROLLED for (int o = 0; o < LANES; o++) {
        if (o < outputs) square[o] = load_first(filter + o * strides[0], inputs);
      }
      transpose(square);
    } else {
      UNROLLED for (int i = 0; i < LANES; i++) {
        if (exists && i < inputs) square[i] = load_first(filter + i * strides[3], outputs);
      }
    }
    memcpy(taps[row][column], square, sizeof square);
  }
}

// Packs LANES input channels of a piece into `rows` of a panel.
INLINE void pack_rows(const struct winograd_pack_args *args, struct share span, struct place piece,
                      int64_t input, float *rows, int64_t count, int64_t point_stride, int tall,
                      int wide) {
  const int64_t vectors = divide_up(span.end - span.begin, LANES);
  floats(*const columns)[LANES][3][MOST_SIDE] = args->columns;
  floats taps[3][3][LANES], line[3], points[MOST_SIDE];
  for (int v = 0; v < vectors; v++) {
    load_taps(args, span.begin + v * LANES, piece, input, taps, tall, wide);
    for (int i = 0; i < count; i++) {
      UNROLLED for (int x = 0; x < taps_of(wide); x++) {
        UNROLLED for (int y = 0; y < taps_of(tall); y++) line[y] = taps[y][x][i];
        transform_filter(line, columns[v][i][x], tall);
      }
    }
  }
  // A row of points at a time: the points lie whole pages apart, and would evict each other.
  for (int y = 0; y < side_of(tall); y++) {
    float *out = rows + y * side_of(wide) * point_stride;
    for (int i = 0; i < count; i++) {
      for (int v = 0; v < vectors; v++, out += LANES) {
        UNROLLED for (int x = 0; x < taps_of(wide); x++) line[x] = columns[v][i][x][y];
        transform_filter(line, points, wide);
        UNROLLED for (int x = 0; x < side_of(wide); x++) store(out + x * point_stride, points[x]);
      }
    }
  }
}

INLINE void pack_panel(const struct winograd_pack_args *args, int64_t index, int tall, int wide) {
  const int64_t depth = args->depth, points = side_of(tall) * side_of(wide);
  struct share span = panel_columns(index, args->outputs);
  struct share block = block_columns(index / WINOGRAD_BLOCK_PANELS, args->outputs);
  const int64_t width = round_up(span.end - span.begin, LANES);
  const int64_t point_stride = round_up(block.end - block.begin, LANES) * depth;
  float *panel = args->out + (block.begin * points + span.begin - block.begin) * depth;
  int64_t row = 0;
  for (int64_t y = 0; y < args->kernel[0]; y = next_start(y, args->stride[0], taps_of(tall))) {
    for (int64_t x = 0; x < args->kernel[1]; x = next_start(x, args->stride[1], taps_of(wide))) {
      for (int64_t input = 0; input < args->inputs; input += LANES, row += LANES) {
        pack_rows(args, span, (struct place){0, y, x}, input, panel + row * width,
                  min(LANES, depth - row), point_stride, tall, wide);
      }
    }
  }
}

KERNEL(winograd_pack) {
  FOR_TILE(args->tile, pack_panel(args, task, tall, wide));
  return 0;
}
