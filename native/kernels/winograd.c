// The interpolation points are 0, 1, -1 and infinity, and for F(4,3) also 2 and -1/2: that pair
// rounds about half as much as the usual 2 and -2, for a few more additions.
#include "args/winograd.h"
#include "panel.h"

#define MOST_SIDE WINOGRAD_MOST_SIDE

INLINE void transform_filter(const floats g[3], floats out[MOST_SIDE], int tile) {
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

INLINE void transform_input(const floats d[MOST_SIDE], floats out[MOST_SIDE], int tile) {
  if (tile == 2) {
    out[0] = d[0] - d[2], out[1] = d[1] + d[2], out[2] = d[2] - d[1], out[3] = d[3] - d[1];
    return;
  }
  floats odd = d[3] - d[1], even = d[4] - d[2];
  floats shared = multiply_add(d[3], splat(-1.5f), even);
  floats opposed = multiply_add(d[2], splat(-1.5f), odd);
  out[0] = multiply_add(odd, splat(-1.5f), (d[0] - d[2]) + even);
  out[1] = shared + opposed;
  out[2] = shared - opposed;
  out[3] = multiply_add(odd, splat(0.5f), even);
  out[4] = multiply_add(odd, splat(-2), even);
  out[5] = multiply_add(even, splat(-1.5f), (d[5] - d[3]) - odd);
}

INLINE void transform_output(const floats m[MOST_SIDE], floats out[MOST_SIDE], int tile) {
  floats sum = m[1] + m[2], difference = m[1] - m[2];
  if (tile == 2) {
    out[0] = m[0] + sum, out[1] = difference + m[3];
    return;
  }
  out[0] = (m[0] + sum) + (m[3] + m[4]);
  out[1] = multiply_add(m[3], splat(2), multiply_add(m[4], splat(-0.5f), difference));
  out[2] = multiply_add(m[3], splat(4), multiply_add(m[4], splat(0.25f), sum));
  out[3] = multiply_add(m[3], splat(8), multiply_add(m[4], splat(-0.125f), difference + m[5]));
}

// The output channels of a block of panels.
INLINE struct share block_columns(int64_t block, int64_t block_panels, int64_t outputs) {
  struct share panels = share_of(block, block_panels, panel_count(outputs));
  return (struct share){panel_columns(panels.begin, outputs).begin,
                        panel_columns(panels.end - 1, outputs).end};
}

// The nine taps of LANES rows of the depth, each as a vector over the outputs from `first` on.
INLINE void load_taps(const struct winograd_pack_args *args, int64_t first, int64_t row,
                      floats taps[3][3][LANES]) {
  const int64_t *strides = args->filter_strides, padded = round_up(args->inputs, LANES);
  const int64_t piece = row / padded, input = row % padded, across = divide_up(args->kernel[1], 3);
  const int64_t inputs = min(LANES, args->inputs - input);
  for (int tap = 0; tap < 9; tap++) {
    const int64_t y = piece / across * 3 + tap / 3, x = piece % across * 3 + tap % 3;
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
    memcpy(taps[tap / 3][tap % 3], square, sizeof square);
  }
}

INLINE void pack_panel(const struct winograd_pack_args *args, int64_t index, int tile) {
  const int side = tile + 2;
  const int64_t depth = args->depth;
  struct share span = panel_columns(index, args->outputs);
  struct share block = block_columns(index / args->block_panels, args->block_panels, args->outputs);
  const int64_t width = round_up(span.end - span.begin, LANES);
  const int64_t point_stride = round_up(block.end - block.begin, LANES) * depth;
  float *panel = args->out + (block.begin * side * side + span.begin - block.begin) * depth;
  for (int64_t first = 0; first < depth; first += LANES) {
    const int64_t count = min(LANES, depth - first);
    floats(*const columns)[LANES][3][MOST_SIDE] = args->columns;
    floats taps[3][3][LANES], points[MOST_SIDE];
    for (int v = 0; v < width / LANES; v++) {
      load_taps(args, span.begin + v * LANES, first, taps);
      for (int i = 0; i < count; i++) {
        UNROLLED for (int x = 0; x < 3; x++) {
          floats column[3] = {taps[0][x][i], taps[1][x][i], taps[2][x][i]};
          transform_filter(column, columns[v][i][x], tile);
        }
      }
    }
    // A row of points at a time: the points lie whole pages apart, and would evict each other.
    for (int y = 0; y < side; y++) {
      float *out = panel + y * side * point_stride + first * width;
      for (int i = 0; i < count; i++) {
        for (int v = 0; v < width / LANES; v++, out += LANES) {
          floats row[3] = {columns[v][i][0][y], columns[v][i][1][y], columns[v][i][2][y]};
          transform_filter(row, points, tile);
          UNROLLED for (int x = 0; x < side; x++) store(out + x * point_stride, points[x]);
        }
      }
    }
  }
}

KERNEL(winograd_pack) {
  if (args->tile == 2) pack_panel(args, task, 2);
  if (args->tile == 4) pack_panel(args, task, 4);
  return 0;
}

struct place {
  int64_t image, top, left;  // Of a tile's first output.
};

INLINE struct place place_of(const struct window *w, int64_t index, int tile) {
  int64_t across = divide_up(w->output[1], tile), down = divide_up(w->output[0], tile);
  return (struct place){index / across / down, index / across % down * tile, index % across * tile};
}

INLINE void advance(struct place *place, const struct window *w, int tile) {
  if ((place->left += tile) < w->output[1]) return;
  place->left = 0;
  if ((place->top += tile) < w->output[0]) return;
  place->top = 0, place->image++;
}

INLINE int64_t offset_of(struct place place, const int64_t strides[3]) {
  return place.image * strides[0] + place.top * strides[1] + place.left * strides[2];
}

// `corner` is the place of the first input. With `edge`, part of the tile may be padding.
INLINE void gather_vector(const struct winograd_args *args, struct place corner, const float *x,
                          int64_t count, float *out, int tile, bool edge) {
  const struct window *w = &args->window;
  const int side = tile + 2;
  const int64_t row_stride = w->x_strides[1], pixel_stride = w->x_strides[2];
  const int64_t plane = args->transformed_plane;
  const uint64_t height = w->input[0], width = w->input[1];
  floats columns[MOST_SIDE][MOST_SIDE], line[MOST_SIDE], points[MOST_SIDE];
  UNROLLED for (int j = 0; j < side; j++, x += pixel_stride) {
    bool column_inside = !edge || (uint64_t)(corner.left + j) < width;
    OPAQUE(x);
    UNROLLED for (int i = 0; i < side; i++) {
      bool inside = column_inside && (!edge || (uint64_t)(corner.top + i) < height);
      line[i] = inside ? load_first(x + i * row_stride, count) : splat(0);
    }
    transform_input(line, columns[j], tile);
  }
  UNROLLED for (int i = 0; i < side; i++) {
    UNROLLED for (int j = 0; j < side; j++) line[j] = columns[j][i];
    transform_input(line, points, tile);
    UNROLLED for (int j = 0; j < side; j++, out += plane) {
      OPAQUE(out);
      store(out, points[j]);
    }
  }
}

// Transforms every channel of one square of inputs.
INLINE void gather_square(const struct winograd_args *args, struct place corner, float *out,
                          int tile) {
  const struct window *w = &args->window;
  const int64_t inputs = args->inputs;
  const bool inside = corner.top >= 0 && corner.top + tile + 2 <= w->input[0] && corner.left >= 0 &&
                      corner.left + tile + 2 <= w->input[1];
  const float *x = args->x + offset_of(corner, w->x_strides);
  int64_t c = 0;
  for (; inside && c + LANES <= inputs; c += LANES) {
    gather_vector(args, corner, x + c, LANES, out + c, tile, false);
  }
  for (; c + LANES <= inputs; c += LANES) {
    gather_vector(args, corner, x + c, LANES, out + c, tile, true);
  }
  if (c < inputs) gather_vector(args, corner, x + c, inputs - c, out + c, tile, true);
}

INLINE void gather_tiles(const struct winograd_args *args, struct share tiles, int tile) {
  const struct window *w = &args->window;
  struct place place = place_of(w, tiles.begin, tile);
  float *out = args->transformed;
  for (int64_t t = tiles.begin; t < tiles.end; t++, advance(&place, w, tile)) {
    const int64_t top = place.top - w->before[0], left = place.left - w->before[1];
    for (int64_t y = 0; y < w->kernel[0]; y += 3) {
      for (int64_t x = 0; x < w->kernel[1]; x += 3, out += round_up(args->inputs, LANES)) {
        gather_square(args, (struct place){place.image, top + y, left + x}, out, tile);
      }
    }
  }
}

// Finishes `height` by `width` outputs of a tile, for one vector of channels.
INLINE void scatter_vector(const struct winograd_args *args, const float *products, float *out,
                           const float *residual, int64_t channel, int64_t count, int tile,
                           int64_t height, int64_t width) {
  const int side = tile + 2;
  const int64_t plane = args->products_plane;
  floats rows[MOST_SIDE][MOST_SIDE], line[MOST_SIDE], pixels[MOST_SIDE];
  UNROLLED for (int i = 0; i < side; i++) {
    UNROLLED for (int j = 0; j < side; j++, products += plane) {
      OPAQUE(products);
      line[j] = load(products);
    }
    // The transforms add the point at 1 to every output once.
    if (i == 1 && args->bias) line[1] += load_first(args->bias + channel, count);
    transform_output(line, rows[i], tile);
  }
  const floats low = splat(args->activation.low), high = splat(args->activation.high);
  const int64_t row_stride = args->window.out_strides[1],
                pixel_stride = args->window.out_strides[2];
  out += channel;
  UNROLLED for (int j = 0; j < tile; j++, out += pixel_stride) {
    if (j >= width) break;
    OPAQUE(out);
    UNROLLED for (int i = 0; i < side; i++) line[i] = rows[i][j];
    transform_output(line, pixels, tile);
    if (residual) {
      const float *addend = residual + j * args->residual_strides[2] + channel;
      UNROLLED for (int i = 0; i < tile; i++, addend += args->residual_strides[1]) {
        if (i < height) pixels[i] += load_first(addend, count);
      }
    }
    UNROLLED for (int i = 0; i < tile; i++) {
      if (i < height) store_first(out + i * row_stride, clamp(pixels[i], low, high), count);
    }
  }
}

INLINE void scatter_tiles(const struct winograd_args *args, struct share tiles,
                          struct share channels, int tile) {
  const struct window *w = &args->window;
  struct place place = place_of(w, tiles.begin, tile);
  for (int64_t t = 0; t < tiles.end - tiles.begin; t++, advance(&place, w, tile)) {
    const float *products = args->products + t * args->products_row - channels.begin;
    int64_t height = min(tile, w->output[0] - place.top);
    int64_t width = min(tile, w->output[1] - place.left);
    float *out = args->out + offset_of(place, w->out_strides);
    const float *residual = args->residual;
    if (residual) residual += offset_of(place, args->residual_strides);
    int64_t c = channels.begin;
    for (; height == tile && width == tile && c + LANES <= channels.end; c += LANES) {
      scatter_vector(args, products + c, out, residual, c, LANES, tile, tile, tile);
    }
    for (; c < channels.end; c += LANES) {
      int64_t count = min(LANES, channels.end - c);
      scatter_vector(args, products + c, out, residual, c, count, tile, height, width);
    }
    if (args->activation.kind <= FUNCTION_CLAMP) continue;
    const int64_t count = channels.end - channels.begin;
    const int64_t adjacent = w->out_strides[2] == count ? width : 1;
    for (int64_t i = 0; i < height; i++) {
      for (int64_t j = 0; j < width; j += adjacent) {
        float *pixel = out + i * w->out_strides[1] + j * w->out_strides[2] + channels.begin;
        finish(&args->activation, pixel, adjacent * count);
      }
    }
  }
}

static void multiply_block(const struct winograd_args *args, struct panel_product *p, int64_t block,
                           int64_t tiles) {
  const int64_t points = (args->tile + 2) * (args->tile + 2);
  struct share panels = share_of(block, args->block_panels, panel_count(args->outputs));
  const int64_t first = panel_columns(panels.begin, args->outputs).begin;
  p->upcoming = (const char *)(args->filter + first * points * args->depth);
  for (int64_t point = 0; point < points; point++) {
    p->a = args->transformed + point * args->transformed_plane;
    for (int64_t panel = panels.begin; panel < panels.end; panel++) {
      struct share span = panel_columns(panel, args->outputs);
      p->columns = round_up(span.end - span.begin, LANES);
      p->c = args->products + point * args->products_plane + span.begin - first;
      p->b = p->upcoming;
      p->b_row_bytes = p->columns * sizeof(float);
      p->upcoming = p->b + args->depth * p->b_row_bytes;
      ISA(multiply_panel)(p, tiles);
    }
  }
}

// Functions of their own, because together they leave the compiler short of registers.
NOINLINE void gather(const struct winograd_args *args, struct share tiles) {
  if (args->tile == 2) gather_tiles(args, tiles, 2);
  if (args->tile == 4) gather_tiles(args, tiles, 4);
}

NOINLINE void scatter(const struct winograd_args *args, struct share tiles, struct share channels) {
  if (args->tile == 2) scatter_tiles(args, tiles, channels, 2);
  if (args->tile == 4) scatter_tiles(args, tiles, channels, 4);
}

KERNEL(winograd) {
  struct share tiles = share_of(task / args->block_tasks, args->tiles_per_task, args->tiles);
  struct share blocks = share_of(task % args->block_tasks, args->blocks_per_task,
                                 divide_up(panel_count(args->outputs), args->block_panels));
  int64_t a_rows[WINOGRAD_MOST_TILES], c_rows[WINOGRAD_MOST_TILES];
  for (int64_t t = 0; t < tiles.end - tiles.begin; t++) {
    a_rows[t] = t * round_up(args->depth, LANES), c_rows[t] = t * args->products_row;
  }
  struct panel_product product = {.a_rows = a_rows, .c_rows = c_rows, .depth = args->depth};
  gather(args, tiles);
  for (int64_t block = blocks.begin; block < blocks.end; block++) {
    multiply_block(args, &product, block, tiles.end - tiles.begin);
    scatter(args, tiles, block_columns(block, args->block_panels, args->outputs));
  }
  return 0;
}
