// 3x3 convolutions in int8 with 16 products for 4 outputs, and not 36. The sums are still exact.
#include "int8_panel.h"

#define POINTS INT8_WINOGRAD_POINTS

// A tile of 2x2 outputs, which begin at (y, x).
struct place {
  int64_t image, y, x;
};

INLINE struct place place_of(const struct window *w, int64_t tile) {
  const int64_t down = divide_up(w->output[0], 2), across = divide_up(w->output[1], 2);
  return (struct place){tile / across / down, tile / across % down * 2, tile % across * 2};
}

INLINE void advance(struct place *at, const struct window *w) {
  if ((at->x += 2) < w->output[1]) return;
  at->x = 0;
  if ((at->y += 2) >= w->output[0]) at->y = 0, at->image++;
}

INLINE void spread(words *a, words *b, words *c, words *d) {
  const words first = *a - *c, second = *b + *c, third = *c - *b, fourth = *b - *d;
  *a = first, *b = second, *c = third, *d = fourth;
}

// Writes one row of each point's part of the block.
INLINE void transform_tile(const struct int8_winograd_args *args, struct place at, int8_t *row) {
  const struct window *w = &args->window;
  const int64_t channels = args->channels, point_stride = args->block_tiles * args->block_stride;
  const int8_t *pixels[POINTS];
  UNROLLED for (int i = 0; i < POINTS; i++) {
    const int64_t y = at.y + i / 4 - w->before[0], x = at.x + i % 4 - w->before[1];
    const bool exists = (uint64_t)y < (uint64_t)w->input[0] && (uint64_t)x < (uint64_t)w->input[1];
    const int64_t offset = at.image * w->x_strides[0] + y * w->x_strides[1] + x * w->x_strides[2];
    pixels[i] = exists ? args->x + offset : args->padding;
  }
  for (int64_t next = 0; next < channels; next += WORD_LANES) {
    const int64_t channel = min(next, channels - WORD_LANES);
    words v[POINTS];
    UNROLLED for (int i = 0; i < POINTS; i++) v[i] = widen(pixels[i] + channel);
    UNROLLED for (int i = 0; i < 4; i++) spread(v + i, v + i + 4, v + i + 8, v + i + 12);
    UNROLLED for (int i = 0; i < POINTS; i += 4) spread(v + i, v + i + 1, v + i + 2, v + i + 3);
    int8_t *out = row + 2 * channel;
    UNROLLED for (int i = 0; i < POINTS; i++, out += point_stride) store_bytes(out, (bytes)v[i]);
  }
}

// Turns the sums of one panel into outputs.
static void finish_tiles(const struct int8_winograd_args *args, struct place at, int64_t count,
                         int64_t column) {
  const struct window window = args->window, *w = &window;
  const int64_t width = min(PANEL_COLUMNS, args->columns - column), apart = args->block_tiles;
  const struct panel_grid grid =
      panel_grid(args->multiplier + column, args->exponent + column, &args->target);
  for (const row_sums *sums = args->sums; count; count--, sums++, advance(&at, w)) {
    row_sums results[2][2];
    UNROLLED for (int v = 0; v < 2; v++) {
      const wrapping start = (wrapping)load_ints(args->start + column + v * LANES);
      wrapping lines[2][4];
      UNROLLED for (int i = 0; i < 4; i++) {
        const wrapping b = sums[(i + 4) * apart][v], c = sums[(i + 8) * apart][v];
        lines[0][i] = sums[i * apart][v] + b + c;
        lines[1][i] = b - c - sums[(i + 12) * apart][v];
      }
      UNROLLED for (int y = 0; y < 2; y++) {
        const wrapping *line = lines[y];
        results[y][0][v] = (wrapping)((ints)(line[0] + line[1] + line[2]) >> 2) + start;
        results[y][1][v] = (wrapping)((ints)(line[1] - line[2] - line[3]) >> 2) + start;
      }
    }
    int8_t *out = args->out + at.image * w->out_strides[0] + at.y * w->out_strides[1] +
                  at.x * w->out_strides[2] + column;
    UNROLLED for (int y = 0; y < 2; y++, out += w->out_strides[1]) {
      if (at.y + y == w->output[0]) break;
      store_two_rows(out, w->out_strides[2], results[y], &grid, width, at.x + 1 < w->output[1]);
    }
  }
}

KERNEL(int8_winograd) {
  const int64_t stride = args->block_stride;
  struct panel p = {.block_stride = stride, .steps = args->channels / 2};
  struct share tiles = share_of(task, args->tiles_per_task, args->tiles);
  for (int64_t tile = tiles.begin; tile < tiles.end; tile += args->block_tiles) {
    const int64_t count = min(args->block_tiles, tiles.end - tile);
    const struct place first = place_of(&args->window, tile);
    struct place at = first;
    for (int64_t i = 0; i < count; i++, advance(&at, &args->window)) {
      transform_tile(args, at, (int8_t *)args->block + i * stride);
    }
    ISA_OF_KERNEL(find_row_terms)(args->block, stride, p.steps, POINTS * args->block_tiles,
                                  args->row_terms);
    p.weights = args->weights, p.start = args->point_starts;
    for (int64_t column = 0; column < args->columns; column += PANEL_COLUMNS) {
      for (int64_t point = 0; point < POINTS; point++) {
        const int64_t row = point * args->block_tiles;
        p.block = (const int8_t *)args->block + row * stride, p.row_terms = args->row_terms + row;
        ISA_OF_KERNEL(multiply_int8_panel)(&p, INT8_WIDE_WORDS, count, args->columns - column,
                                           (row_sums *)args->sums + row);
        p.weights += p.steps * STEP_BYTES, p.start += PANEL_COLUMNS;
      }
      finish_tiles(args, first, count, column);
    }
  }
  return 0;
}
