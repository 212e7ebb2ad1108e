// The interpolation points are 0, 1, -1 and infinity, and for F(4,3) also 2 and -1/2: that pair
// rounds about half as much as the usual 2 and -2, for a few more additions.
#include "args/winograd.h"
#include "panel.h"

#define MOST_SIDE 6

INLINE void transform_filter(const floats g[3], floats out[MOST_SIDE], int tile) {
  floats ends = g[0] + g[2];
  if (tile == 2) {
    out[0] = g[0], out[1] = (ends + g[1]) * 0.5f, out[2] = (ends - g[1]) * 0.5f, out[3] = g[2];
    return;
  }
  out[0] = g[0];
  out[1] = (ends + g[1]) / -3;
  out[2] = (ends - g[1]) / 3;
  out[3] = (g[0] + 2 * g[1] + 4 * g[2]) / 15;
  out[4] = (16 * g[0] - 8 * g[1] + 4 * g[2]) / -15;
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

KERNEL(winograd_pack) {
  const int side = args->tile + 2;
  const int64_t *strides = args->filter_strides, inputs = args->inputs;
  struct share span = panel_columns(task, args->outputs);
  struct share block = block_columns(task / args->block_panels, args->block_panels, args->outputs);
  const int64_t width = round_up(span.end - span.begin, LANES);
  const int64_t point_stride = round_up(block.end - block.begin, LANES) * inputs;
  float *panel = args->out + (block.begin * side * side + span.begin - block.begin) * inputs;
  for (int64_t input = 0; input < inputs; input++) {
    for (int64_t first = span.begin; first < span.end; first += LANES) {
      floats columns[3][MOST_SIDE], points[MOST_SIDE];
      for (int x = 0; x < 3; x++) {
        floats taps[3] = {0};
        const float *filter = args->filter + x * strides[2] + input * strides[3];
        for (int64_t lane = 0; lane < min(LANES, span.end - first); lane++) {
          for (int y = 0; y < 3; y++) {
            taps[y][lane] = filter[(first + lane) * strides[0] + y * strides[1]];
          }
        }
        transform_filter(taps, columns[x], args->tile);
      }
      float *out = panel + input * width + first - span.begin;
      for (int y = 0; y < side; y++) {
        transform_filter((floats[]){columns[0][y], columns[1][y], columns[2][y]}, points, side - 2);
        for (int x = 0; x < side; x++) store(out + (y * side + x) * point_stride, points[x]);
      }
    }
  }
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
INLINE void gather_vector(const struct winograd_args *args, struct place corner, int64_t channel,
                          int64_t count, float *out, int tile, bool edge) {
  const struct window *w = &args->window;
  const int side = tile + 2;
  const int64_t row_stride = w->x_strides[1], pixel_stride = w->x_strides[2];
  const int64_t plane = args->transformed_plane;
  const float *x = args->x + offset_of(corner, w->x_strides) + channel;
  floats rows[MOST_SIDE][MOST_SIDE], line[MOST_SIDE], points[MOST_SIDE];
  UNROLLED for (int i = 0; i < side; i++, x += row_stride) {
    bool row_inside = !edge || (uint64_t)(corner.top + i) < (uint64_t)w->input[0];
    UNROLLED for (int j = 0; j < side; j++) {
      bool inside = row_inside && (!edge || (uint64_t)(corner.left + j) < (uint64_t)w->input[1]);
      line[j] = inside ? load_first(x + j * pixel_stride, count) : splat(0);
    }
    transform_input(line, rows[i], tile);
  }
  UNROLLED for (int j = 0; j < side; j++, out += plane) {
    UNROLLED for (int i = 0; i < side; i++) line[i] = rows[i][j];
    transform_input(line, points, tile);
    UNROLLED for (int i = 0; i < side; i++) store(out + i * side * plane, points[i]);
  }
}

INLINE void gather_tiles(const struct winograd_args *args, struct share tiles, int tile) {
  const struct window *w = &args->window;
  const int64_t inputs = args->inputs;
  struct place place = place_of(w, tiles.begin, tile);
  float *out = args->transformed;
  for (int64_t t = tiles.begin; t < tiles.end; t++, advance(&place, w, tile)) {
    struct place corner = {place.image, place.top - w->before[0], place.left - w->before[1]};
    bool inside = corner.top >= 0 && corner.top + tile + 2 <= w->input[0] && corner.left >= 0 &&
                  corner.left + tile + 2 <= w->input[1];
    int64_t c = 0;
    for (; inside && c + LANES <= inputs; c += LANES, out += LANES) {
      gather_vector(args, corner, c, LANES, out, tile, false);
    }
    for (; c + LANES <= inputs; c += LANES, out += LANES) {
      gather_vector(args, corner, c, LANES, out, tile, true);
    }
    if (c < inputs) gather_vector(args, corner, c, inputs - c, out, tile, true), out += LANES;
  }
}

// Finishes `height` by `width` outputs of a tile, for one vector of channels.
INLINE void scatter_vector(const struct winograd_args *args, const float *products,
                           struct place place, int64_t channel, int64_t count, int tile,
                           int64_t height, int64_t width) {
  const int side = tile + 2;
  const int64_t plane = args->products_plane;
  floats columns[MOST_SIDE][MOST_SIDE], line[MOST_SIDE], pixels[MOST_SIDE];
  UNROLLED for (int j = 0; j < side; j++, products += plane) {
    UNROLLED for (int i = 0; i < side; i++) line[i] = load(products + i * side * plane);
    transform_output(line, columns[j], tile);
  }
  const floats bias = args->bias ? load_first(args->bias + channel, count) : splat(0);
  const floats low = splat(args->activation.low), high = splat(args->activation.high);
  const int64_t *strides = args->window.out_strides, *residual_strides = args->residual_strides;
  const int64_t pixel_stride = strides[2], residual_stride = residual_strides[2];
  float *out = args->out + offset_of(place, strides) + channel;
  UNROLLED for (int i = 0; i < tile; i++, out += strides[1]) {
    if (i >= height) break;
    UNROLLED for (int j = 0; j < side; j++) line[j] = columns[j][i];
    transform_output(line, pixels, tile);
    if (args->residual) {
      const float *residual =
          args->residual + offset_of(place, residual_strides) + i * residual_strides[1] + channel;
      UNROLLED for (int j = 0; j < tile; j++) {
        if (j < width) pixels[j] += load_first(residual + j * residual_stride, count);
      }
    }
    UNROLLED for (int j = 0; j < tile; j++) {
      if (j < width) store_first(out + j * pixel_stride, clamp(pixels[j] + bias, low, high), count);
    }
  }
}

INLINE void scatter_tiles(const struct winograd_args *args, struct share tiles,
                          struct share channels, int tile) {
  const struct window *w = &args->window;
  struct place place = place_of(w, tiles.begin, tile);
  for (int64_t t = 0; t < tiles.end - tiles.begin; t++, advance(&place, w, tile)) {
    const float *products = args->products + t * args->products_row;
    int64_t height = min(tile, w->output[0] - place.top);
    int64_t width = min(tile, w->output[1] - place.left);
    int64_t c = channels.begin;
    for (; height == tile && width == tile && c + LANES <= channels.end; c += LANES) {
      scatter_vector(args, products + c - channels.begin, place, c, LANES, tile, tile, tile);
    }
    for (; c < channels.end; c += LANES) {
      int64_t count = min(LANES, channels.end - c);
      scatter_vector(args, products + c - channels.begin, place, c, count, tile, height, width);
    }
    if (args->activation.kind <= FUNCTION_CLAMP) continue;
    float *out = args->out + offset_of(place, w->out_strides) + channels.begin;
    for (int64_t i = 0; i < height; i++) {
      for (int64_t j = 0; j < width; j++) {
        float *pixel = out + i * w->out_strides[1] + j * w->out_strides[2];
        finish(&args->activation, pixel, channels.end - channels.begin);
      }
    }
  }
}

static void multiply_block(const struct winograd_args *args, struct panel_product *p, int64_t block,
                           int64_t tiles) {
  const int64_t points = (args->tile + 2) * (args->tile + 2);
  struct share panels = share_of(block, args->block_panels, panel_count(args->outputs));
  const int64_t first = panel_columns(panels.begin, args->outputs).begin;
  p->upcoming = (const char *)(args->filter + first * points * args->inputs);
  for (int64_t point = 0; point < points; point++) {
    p->a = args->transformed + point * args->transformed_plane;
    for (int64_t panel = panels.begin; panel < panels.end; panel++) {
      struct share span = panel_columns(panel, args->outputs);
      p->columns = round_up(span.end - span.begin, LANES);
      p->c = args->products + point * args->products_plane + span.begin - first;
      p->b = p->upcoming;
      p->b_row_bytes = p->columns * sizeof(float);
      p->upcoming = p->b + args->inputs * p->b_row_bytes;
      ISA(multiply_panel)(p, tiles);
    }
  }
}

INLINE void convolve(const struct winograd_args *args, int64_t task, int tile) {
  struct share tiles = share_of(task / args->block_tasks, args->tiles_per_task, args->tiles);
  struct share blocks = share_of(task % args->block_tasks, args->blocks_per_task,
                                 divide_up(panel_count(args->outputs), args->block_panels));
  int64_t a_rows[WINOGRAD_MOST_TILES], c_rows[WINOGRAD_MOST_TILES];
  for (int64_t t = 0; t < tiles.end - tiles.begin; t++) {
    a_rows[t] = t * round_up(args->inputs, LANES), c_rows[t] = t * args->products_row;
  }
  struct panel_product product = {.a_rows = a_rows, .c_rows = c_rows, .depth = args->inputs};
  gather_tiles(args, tiles, tile);
  for (int64_t block = blocks.begin; block < blocks.end; block++) {
    multiply_block(args, &product, block, tiles.end - tiles.begin);
    scatter_tiles(args, tiles, block_columns(block, args->block_panels, args->outputs), tile);
  }
}

KERNEL(winograd) {
  if (args->tile == 2) convolve(args, task, 2);
  if (args->tile == 4) convolve(args, task, 4);
  return 0;
}
