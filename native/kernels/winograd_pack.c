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
INLINE void load_taps(const struct winograd_pack_args *args, int64_t first, struct piece piece,
                      int64_t input, floats taps[3][3][LANES], int tall, int wide) {
  const int64_t *strides = args->filter_strides, inputs = min(LANES, args->inputs - input);
  for (int tap = 0; tap < taps_of(tall) * taps_of(wide); tap++) {
    const int row = tap / taps_of(wide), column = tap % taps_of(wide);
    const int64_t y = piece.first[0] + row * args->stride[0];
    const int64_t x = piece.first[1] + column * args->stride[1];
    const bool exists = (row == 1 || !is_lone_tap(&args->pieces, 0, piece.index[0])) &&
                        (column == 1 || !is_lone_tap(&args->pieces, 1, piece.index[1])) &&
                        y < args->kernel[0] && x < args->kernel[1];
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

// Where a piece lies in one panel, at each point.
struct places {
  float *start[MOST_SIDE][MOST_SIDE];
  int64_t rows[MOST_SIDE][MOST_SIDE];  // From there to the end of the depth, if it counts.
};

// Packs LANES input channels of a piece.
INLINE void pack_rows(const struct winograd_pack_args *args, struct share span, struct piece piece,
                      int64_t input, const struct places *places, int tall, int wide) {
  const int64_t vectors = divide_up(span.end - span.begin, LANES);
  floats(*const columns)[LANES][3][MOST_SIDE] = args->columns;
  floats taps[3][3][LANES], line[3], points[MOST_SIDE];
  for (int v = 0; v < vectors; v++) {
    load_taps(args, span.begin + v * LANES, piece, input, taps, tall, wide);
    for (int i = 0; i < LANES; i++) {
      UNROLLED for (int x = 0; x < taps_of(wide); x++) {
        UNROLLED for (int y = 0; y < taps_of(tall); y++) line[y] = taps[y][x][i];
        transform_filter(line, columns[v][i][x], tall);
      }
    }
  }
  // A row of points at a time: the points lie whole pages apart, and would evict each other.
  for (int y = 0; y < side_of(tall); y++) {
    for (int64_t i = 0, at = input * vectors * LANES; i < LANES; i++) {
      for (int v = 0; v < vectors; v++, at += LANES) {
        UNROLLED for (int x = 0; x < taps_of(wide); x++) line[x] = columns[v][i][x][y];
        transform_filter(line, points, wide);
        UNROLLED for (int x = 0; x < side_of(wide); x++) {
          if (input + i < places->rows[y][x]) store(places->start[y][x] + at, points[x]);
        }
      }
    }
  }
}

INLINE void pack_piece(const struct winograd_pack_args *args, int64_t panel, struct piece piece,
                       int tall, int wide) {
  const struct share span = panel_columns(panel, args->outputs);
  const struct share block = block_columns(panel / WINOGRAD_BLOCK_PANELS, args->outputs);
  const int64_t inputs = args->inputs, width = round_up(span.end - span.begin, LANES);
  float *point = args->out + block.begin * whole_depth(&args->pieces, inputs, tall, wide);
  struct places places;
  for (int i = 0; i < side_of(tall); i++) {
    for (int j = 0; j < side_of(wide); j++) {
      const int down = kind_of_point(i, tall), across = kind_of_point(j, wide);
      const int64_t depth = depth_at(&args->pieces, inputs, down, across);
      const int64_t start = start_of(&args->pieces, piece, inputs, down, across);
      places.start[i][j] = point + (span.begin - block.begin) * depth + max(start, 0) * width;
      places.rows[i][j] = start < 0 ? 0 : depth - start;
      point += round_up(block.end - block.begin, LANES) * depth;
    }
  }
  for (int64_t input = 0; input < inputs; input += LANES) {
    pack_rows(args, span, piece, input, &places, tall, wide);
  }
}

KERNEL(winograd_pack) {
  FOR_TILE(args->tile, EACH_PIECE(piece, &args->pieces, args->stride, tall, wide,
                                  pack_piece(args, task, piece, tall, wide)));
  return 0;
}
