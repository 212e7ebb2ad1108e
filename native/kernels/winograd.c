// The interpolation points are 0, 1, -1 and infinity, and for F(4,3) also 2 and -1/2: that pair
// rounds about half as much as the usual 2 and -2, for a few more additions.
#include "winograd.h"

// A tile's rounding errors are in proportion to its largest input, so it is computed directly if
// the energy of its points is this many times that of a window. Even inputs give up to 1000 times.
#define MOST_ENERGY_RATIO 0x1p18f

INLINE void transform_input(const floats d[MOST_SIDE], floats out[MOST_SIDE], int tile) {
  if (tile == 1) {
    out[0] = d[0];
    return;
  }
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
  if (tile == 1) {
    out[0] = m[0];
    return;
  }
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

// The distance between the inputs of a tile.
INLINE int64_t spacing_of(const struct window *w, int axis) {
  return w->stride[axis] * w->dilation[axis];
}

// Of one tile in a plane of transformed inputs.
INLINE int64_t row_length(const struct winograd_args *args) {
  return round_up(depth_at(&args->pieces, args->inputs, POINT_INNER, POINT_INNER), LANES);
}

// Tiles come in groups that interleave, one for each phase of the dilation.
INLINE int64_t tiles_along(const struct window *w, int axis, int tile) {
  const int64_t phases = tile == 1 ? 1 : w->dilation[axis];
  return divide_up(w->output[axis], phases * tile) * phases;
}

INLINE int64_t first_output(const struct window *w, int axis, int64_t index, int tile) {
  return index + index / w->dilation[axis] * w->dilation[axis] * (tile - 1);
}

INLINE int outputs_from(const struct window *w, int axis, int64_t first, int tile) {
  const int64_t room = w->output[axis] - first, dilation = w->dilation[axis];
  return room > (tile - 1) * dilation ? tile : max(divide_up(room, dilation), 0);
}

INLINE void find_tiles(const struct window *w, struct share share, struct tile *tiles, int tall,
                       int wide) {
  const int64_t down = tiles_along(w, 0, tall), across = tiles_along(w, 1, wide);
  int64_t row = share.begin / across % down, column = share.begin % across;
  struct place place = {share.begin / across / down, first_output(w, 0, row, tall),
                        first_output(w, 1, column, wide)};
  for (int64_t t = 0; t < share.end - share.begin; t++) {
    tiles[t] = (struct tile){place, outputs_from(w, 0, place.top, tall),
                             outputs_from(w, 1, place.left, wide), false};
    place.left = next_start(place.left, w->dilation[1], wide);
    if (++column < across) continue;
    place.left = column = 0, place.top = next_start(place.top, w->dilation[0], tall);
    if (++row == down) place.top = row = 0, place.image++;
  }
}

// Where a piece's channels start in the depth, for each kind of point. Null is all zeros.
typedef int64_t starts[3][3];

// `corner` is the place of the first input. With `edge`, part of the tile may be padding.
//
// Gives the energy of some points. Along an axis, the outer two hold every input between them, and
// the second an even level.
INLINE floats gather_vector(const struct winograd_args *args, struct place corner, const float *x,
                            int64_t count, float *out, starts starts, int tall, int wide,
                            bool edge) {
  const struct window *w = &args->window;
  const int64_t down = spacing_of(w, 0), across = spacing_of(w, 1);
  const int64_t row_stride = w->x_strides[1] * down, pixel_stride = w->x_strides[2] * across;
  const int64_t plane = args->transformed_plane;
  const uint64_t height = w->input[0], width = w->input[1];
  floats columns[MOST_SIDE][MOST_SIDE], line[MOST_SIDE], points[MOST_SIDE];
  UNROLLED for (int j = 0; j < side_of(wide); j++, x += pixel_stride) {
    bool column_inside = !edge || (uint64_t)(corner.left + j * across) < width;
    OPAQUE(x);
    UNROLLED for (int i = 0; i < side_of(tall); i++) {
      bool inside = column_inside && (!edge || (uint64_t)(corner.top + i * down) < height);
      line[i] = inside ? load_first(x + i * row_stride, count) : splat(0);
    }
    transform_input(line, columns[j], tall);
  }
  floats energy = {0};
  UNROLLED for (int i = 0; i < side_of(tall); i++) {
    UNROLLED for (int j = 0; j < side_of(wide); j++) line[j] = columns[j][i];
    transform_input(line, points, wide);
    UNROLLED for (int j = 0; j < side_of(wide); j++, out += plane) {
      const int down = kind_of_point(i, tall), across = kind_of_point(j, wide);
      const int64_t start = starts ? starts[down][across] : 0;
      OPAQUE(out);
      if ((down == POINT_INNER && across == POINT_INNER) || start >= 0)
        store(out + start, points[j]);
      if ((i <= 1 || down == POINT_LAST) && (j <= 1 || across == POINT_LAST)) {
        energy = multiply_add(points[j], points[j], energy);
      }
    }
  }
  return energy;
}

INLINE bool is_inside(const struct window *w, int axis, int64_t first, int tile) {
  return first >= 0 && first + (side_of(tile) - 1) * spacing_of(w, axis) < w->input[axis];
}

// Transforms every channel of the inputs that one piece of the filter meets.
INLINE floats gather_piece(const struct winograd_args *args, struct place corner, float *out,
                           starts starts, int tall, int wide) {
  const struct window *w = &args->window;
  const int64_t inputs = args->inputs;
  const bool inside = is_inside(w, 0, corner.top, tall) && is_inside(w, 1, corner.left, wide);
  const float *x = args->x + offset_of(corner, w->x_strides);
  // A whole first piece, as a 3x3 filter is, starts at 0 at every point.
  const bool is_plain = starts[POINT_LAST][POINT_LAST] == 0;
  floats energy = {0};
  int64_t c = 0;
  for (; inside && is_plain && c + LANES <= inputs; c += LANES) {
    energy += gather_vector(args, corner, x + c, LANES, out + c, NULL, tall, wide, false);
  }
  for (; inside && c + LANES <= inputs; c += LANES) {
    energy += gather_vector(args, corner, x + c, LANES, out + c, starts, tall, wide, false);
  }
  for (; c + LANES <= inputs; c += LANES) {
    energy += gather_vector(args, corner, x + c, LANES, out + c, starts, tall, wide, true);
  }
  if (c < inputs)
    energy += gather_vector(args, corner, x + c, inputs - c, out + c, starts, tall, wide, true);
  return energy;
}

// Along an axis, one of the `which` = 0 or 1 inputs of which each window of a tile holds at least
// one; for padding, the nearest that is not. Gives -1 if there is none.
INLINE int64_t middle_input(const struct window *w, int axis, int64_t origin, int tile, int which) {
  const int64_t step = tile == 1 ? w->dilation[axis] : spacing_of(w, axis);
  const bool has_three_taps = w->kernel[axis] > 2 * w->stride[axis];
  const int index = has_three_taps ? tile / 2 + which : 1 + which * (tile - 2);
  int64_t at = origin + (tile == 1 ? w->kernel[axis] / 2 : index) * step;
  if (at < 0) at += round_up(-at, step);
  if (at >= w->input[axis]) at -= round_up(at - w->input[axis] + 1, step);
  return max(at, -1);
}

// Whether an input is not finite, or a window is all zeros or far weaker than the rest of the tile.
// `origin` is the place of its first input.
INLINE bool is_uneven(const struct winograd_args *args, struct place origin,
                      floats energy_of_points, int tall, int wide) {
  const struct window *w = &args->window;
  const float needed = sum_lanes(energy_of_points) * (1 / MOST_ENERGY_RATIO);
  if (!(needed < INFINITY)) return true;
  UNROLLED for (int i = 0; i < min(tall, 2); i++) {
    UNROLLED for (int j = 0; j < min(wide, 2); j++) {
      struct place middle = {origin.image, middle_input(w, 0, origin.top, tall, i),
                             middle_input(w, 1, origin.left, wide, j)};
      if (middle.top < 0 || middle.left < 0) return needed > 0;
      const float *x = args->x + offset_of(middle, w->x_strides);
      floats energy = load_first(x, args->inputs);
      if (any_lane(energy * energy >= needed)) continue;  // As is nearly always so.
      energy = splat(0);
      EACH_VECTOR(c, count, args->inputs,
                  energy += load_first(x + c, count) * load_first(x + c, count));
      if (sum_lanes(energy) < needed) return true;
    }
  }
  return false;
}

INLINE struct place origin_of(const struct window *w, struct place output) {
  return (struct place){output.image, output.top * w->stride[0] - w->before[0],
                        output.left * w->stride[1] - w->before[1]};
}

INLINE void gather_tiles(const struct winograd_args *given, struct tile *tiles, int64_t count,
                         int tall, int wide) {
  const struct winograd_args own = *given, *args = &own;  // No store can change a copy.
  const struct window *w = &args->window;
  const int64_t length = row_length(args);
  floats energies[WINOGRAD_MOST_TILES];
  memset(energies, 0, count * sizeof *energies);
  EACH_PIECE(piece, &args->pieces, w->stride, tall, wide, {
    starts starts;
    for (int i = 0; i < 9; i++) {
      starts[i / 3][i % 3] = start_of(&args->pieces, piece, args->inputs, i / 3, i % 3);
    }
    const bool is_last = starts[POINT_INNER][POINT_INNER] + round_up(args->inputs, LANES) == length;
    for (int64_t t = 0; t < count; t++) {
      const struct place origin = origin_of(w, tiles[t].place);
      const struct place corner = {origin.image, origin.top + piece.first[0] * w->dilation[0],
                                   origin.left + piece.first[1] * w->dilation[1]};
      energies[t] += gather_piece(args, corner, args->transformed + t * length, starts, tall, wide);
      if (is_last) tiles[t].is_direct = is_uneven(args, origin, energies[t], tall, wide);
    }
  })
}

// Finishes `height` by `width` outputs of a tile, for one vector of channels.
INLINE void scatter_vector(const struct winograd_args *args, const float *products, float *out,
                           const float *residual, int64_t channel, int64_t count, int tall,
                           int wide, int64_t height, int64_t width) {
  const int64_t plane = args->products_plane, *dilation = args->window.dilation;
  floats rows[MOST_SIDE][MOST_SIDE], line[MOST_SIDE], pixels[MOST_SIDE];
  UNROLLED for (int i = 0; i < side_of(tall); i++) {
    UNROLLED for (int j = 0; j < side_of(wide); j++, products += plane) {
      OPAQUE(products);
      line[j] = load(products);
    }
    // The transforms add the point at 1 to every output once.
    if (i == (tall > 1) && args->bias) line[wide > 1] += load_first(args->bias + channel, count);
    transform_output(line, rows[i], wide);
  }
  const floats low = splat(args->activation.low), high = splat(args->activation.high);
  const int64_t row_stride = args->window.out_strides[1] * dilation[0];
  const int64_t pixel_stride = args->window.out_strides[2] * dilation[1];
  out += channel;
  UNROLLED for (int j = 0; j < wide; j++, out += pixel_stride) {
    if (j >= width) break;
    OPAQUE(out);
    UNROLLED for (int i = 0; i < side_of(tall); i++) line[i] = rows[i][j];
    transform_output(line, pixels, tall);
    if (residual) {
      const float *addend = residual + j * dilation[1] * args->residual_strides[2] + channel;
      UNROLLED for (int i = 0; i < tall; i++, addend += dilation[0] * args->residual_strides[1]) {
        if (i < height) pixels[i] += load_first(addend, count);
      }
    }
    UNROLLED for (int i = 0; i < tall; i++) {
      if (i < height) store_first(out + i * row_stride, clamp(pixels[i], low, high), count);
    }
  }
}

INLINE void scatter_tile(const struct winograd_args *args, const struct tile *tile,
                         const float *products, struct share channels, int tall, int wide) {
  const int64_t height = tile->height, width = tile->width;
  float *out = args->out + offset_of(tile->place, args->window.out_strides);
  const float *residual = args->residual;
  if (residual) residual += offset_of(tile->place, args->residual_strides);
  int64_t c = channels.begin;
  for (; height == tall && width == wide && c + LANES <= channels.end; c += LANES) {
    scatter_vector(args, products + c, out, residual, c, LANES, tall, wide, tall, wide);
  }
  for (; c < channels.end; c += LANES) {
    int64_t count = min(LANES, channels.end - c);
    scatter_vector(args, products + c, out, residual, c, count, tall, wide, height, width);
  }
}

// Applies what the clamp has not.
INLINE void finish_tile(const struct winograd_args *args, const struct tile *tile,
                        struct share channels) {
  if (args->activation.kind <= FUNCTION_CLAMP) return;
  const struct window *w = &args->window;
  const int64_t count = channels.end - channels.begin;
  const int64_t row_stride = w->out_strides[1] * w->dilation[0];
  const int64_t pixel_stride = w->out_strides[2] * w->dilation[1];
  const int64_t adjacent = pixel_stride == count ? tile->width : 1;
  float *out = args->out + offset_of(tile->place, w->out_strides) + channels.begin;
  for (int64_t i = 0; i < tile->height; i++) {
    for (int64_t j = 0; j < tile->width; j += adjacent) {
      finish(&args->activation, out + i * row_stride + j * pixel_stride, adjacent * count);
    }
  }
}

INLINE void scatter_tiles(const struct winograd_args *given, const struct tile *tiles,
                          int64_t count, struct share channels, int tall, int wide) {
  const struct winograd_args own = *given, *args = &own;
  for (int64_t t = 0; t < count; t++) {
    const float *products = args->products + t * args->products_row - channels.begin;
    if (tiles[t].is_direct) {
      ISA(convolve_tile_directly)(given, &tiles[t], channels);
    } else {
      scatter_tile(args, &tiles[t], products, channels, tall, wide);
    }
    finish_tile(given, &tiles[t], channels);
  }
}

// The tiles that take part in a product. Along an axis, only a tile's last output needs the last
// point, and at the image's edge that output may not exist.
struct rows {
  int64_t count, inputs[WINOGRAD_MOST_TILES], products[WINOGRAD_MOST_TILES];
};

// `rows` is for a point that is the last down or not, and the last across or not.
static void list_rows(const struct winograd_args *args, const struct tile *tiles, int64_t count,
                      struct rows rows[2][2]) {
  const int64_t length = row_length(args), products_row = args->products_row;
  UNROLLED for (int i = 0; i < 4; i++) {
    const int64_t height = i / 2 ? args->tile[0] : 0, width = i % 2 ? args->tile[1] : 0;
    struct rows *own = &rows[i / 2][i % 2];
    int64_t listed = 0;
    for (int64_t t = 0; t < count; t++) {
      own->inputs[listed] = t * length, own->products[listed] = t * products_row;
      listed += tiles[t].height >= height && tiles[t].width >= width;
    }
    own->count = listed;
  }
}

static void multiply_block(const struct winograd_args *args, struct rows rows[2][2],
                           int64_t block) {
  const int tall = args->tile[0], wide = args->tile[1];
  struct share panels = share_of(block, WINOGRAD_BLOCK_PANELS, panel_count(args->outputs));
  const int64_t first = panel_columns(panels.begin, args->outputs).begin;
  const float *packed = args->packed + first * whole_depth(&args->pieces, args->inputs, tall, wide);
  struct panel_product p = {.a = args->transformed, .upcoming = (const char *)packed};
  float *products = args->products - first;
  for (int i = 0; i < side_of(tall); i++) {
    for (int j = 0; j < side_of(wide); j++) {
      const int down = kind_of_point(i, tall), across = kind_of_point(j, wide);
      const struct rows *own = &rows[down == POINT_LAST][across == POINT_LAST];
      p.a_rows = own->inputs, p.c_rows = own->products;
      p.depth = depth_at(&args->pieces, args->inputs, down, across);
      for (int64_t panel = panels.begin; panel < panels.end; panel++) {
        struct share span = panel_columns(panel, args->outputs);
        p.columns = round_up(span.end - span.begin, LANES);
        p.c = products + span.begin;
        p.b = p.upcoming;
        p.b_row_bytes = p.columns * sizeof(float);
        p.upcoming = p.b + p.depth * p.b_row_bytes;
        if (own->count) ISA(multiply_panel)(&p, own->count);
      }
      p.a += args->transformed_plane, products += args->products_plane;
    }
  }
}

// Functions of their own, because together they leave the compiler short of registers.
NOINLINE void gather(const struct winograd_args *args, struct tile *tiles, int64_t count) {
  FOR_TILE(args->tile, gather_tiles(args, tiles, count, tall, wide));
}

NOINLINE void scatter(const struct winograd_args *args, const struct tile *tiles, int64_t count,
                      struct share channels) {
  FOR_TILE(args->tile, scatter_tiles(args, tiles, count, channels, tall, wide));
}

KERNEL(winograd) {
  struct share share = share_of(task / args->block_tasks, args->tiles_per_task, args->tiles);
  struct share blocks = share_of(task % args->block_tasks, args->blocks_per_task,
                                 divide_up(panel_count(args->outputs), WINOGRAD_BLOCK_PANELS));
  const int64_t count = share.end - share.begin;
  const bool transforms = !args->judges_filter || ISA(is_ordinary_filter)(args);
  struct tile tiles[WINOGRAD_MOST_TILES];
  FOR_TILE(args->tile, find_tiles(&args->window, share, tiles, tall, wide));
  for (int64_t t = 0; t < count; t++) tiles[t].is_direct = !transforms;
  struct rows rows[2][2];
  list_rows(args, tiles, count, rows);
  if (transforms) gather(args, tiles, count);
  for (int64_t block = blocks.begin; block < blocks.end; block++) {
    if (transforms) multiply_block(args, rows, block);
    scatter(args, tiles, count, block_columns(block, args->outputs));
  }
  return 0;
}
