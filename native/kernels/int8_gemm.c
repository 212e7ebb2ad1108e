// Convolutions and matrix products in int8.
//
// Windows are gathered into a block of `factor`s, which then passes over each panel of weights.
// What belongs to a row alone or to a column alone is taken off the sums at their start. Sums may
// wrap on the way; the total is still exact.
#include "integers.h"
#include "window.h"

#include "args/int8.h"

#if defined(MULTIPLIES_BYTES)
#include "int8_bytes.h"
#else
#include "int8_words.h"
#endif

#define PANEL_COLUMNS (2 * LANES)
#define STEP_DEPTH 4
#define STEP_BYTES (STEP_DEPTH * PANEL_COLUMNS)
// How far ahead a lone tile reads: about memory's latency times its bandwidth.
#define STREAM_AHEAD 2048
// Runs up to this long are copied a vector at a time for a whole line, in longer loops.
#define SHORT_RUN (3 * FACTOR_LANES)

INLINE void store_factors(factor *p, factors x) { store((float *)p, (floats)x); }

// Lays out `length` inputs, and those that follow them in the last vector.
INLINE void gather_vectors(factor *out, const int8_t *x, int64_t length, int16_t zero_point) {
  int64_t at = 0;
  do {
    store_factors(out + at, load_factors(x + at, zero_point));
  } while ((at += FACTOR_LANES) < length);
}

// The same, but it reads nothing from `end` on.
INLINE void gather_run(factor *out, const int8_t *x, int64_t length, const int8_t *end,
                       int16_t zero_point) {
  const int64_t at_once = end - x - length >= FACTOR_LANES ? length : length & -FACTOR_LANES;
  if (at_once) gather_vectors(out, x, at_once, zero_point);
  for (int64_t at = at_once; at < length; at++) out[at] = to_factor(x[at], zero_point);
}

// Lays out any window, whose corner is at (top, left) of `image`.
NOINLINE void gather_window(const struct int8_gemm_args *args, factor *out, const int8_t *image,
                            int64_t top, int64_t left) {
  const struct window *w = &args->window;
  const int64_t channels = args->channels, line = w->kernel[1] * channels;
  const int64_t tap_stride = w->dilation[1] * w->x_strides[2];
  const struct share down = taps_inside(w, 0, top), across = taps_inside(w, 1, left);
  const int64_t adjacent = tap_stride == channels ? across.end - across.begin : 1;
  const bool padded =
      down.end - down.begin < w->kernel[0] || across.end - across.begin < w->kernel[1];
  // As a word it is 0, so filling bytes serves both kinds of factor.
  const uint8_t padding = to_factor(args->zero_point, args->zero_point);
  if (padded) memset(out, padding, w->kernel[0] * line * sizeof *out);
  for (int64_t y = down.begin; y < down.end; y++) {
    const int8_t *x = image + (top + y * w->dilation[0]) * w->x_strides[1] + left * w->x_strides[2];
    for (int64_t k = across.begin; k < across.end; k += adjacent) {
      gather_run(out + y * line + k * channels, x + k * tap_stride, adjacent * channels,
                 args->x + args->x_extent, args->zero_point);
    }
    if (padded && across.begin < across.end) {
      store_factors(out + y * line + across.end * channels, (factors)splat_byte(padding));
    }
  }
}

// Lays out `pixels` windows along a line, which lie inside the image and have adjacent taps.
INLINE void gather_inner_windows(const struct int8_gemm_args *args, factor *out, const int8_t *x,
                                 int64_t pixels) {
  const struct window *w = &args->window;
  const int64_t run = w->kernel[1] * args->channels, stride = args->block_stride;
  const int64_t step = w->stride[1] * w->x_strides[2];
  const int16_t zero_point = args->zero_point;
  for (int64_t y = 0; y < w->kernel[0]; y++, out += run, x += w->dilation[0] * w->x_strides[1]) {
    if (run > SHORT_RUN) {
      for (int64_t i = 0; i < pixels; i++)
        gather_vectors(out + i * stride, x + i * step, run, zero_point);
      continue;
    }
    for (int64_t at = 0; at < run; at += FACTOR_LANES) {
      for (int64_t i = 0; i < pixels; i++) {
        store_factors(out + i * stride + at, load_factors(x + i * step + at, zero_point));
      }
    }
  }
}

// Fills the block with `count` rows from `first` on, each followed by a vector of zeros.
static void gather_block(const struct int8_gemm_args *args, int64_t first, int64_t count) {
  const struct window *w = &args->window;
  const int64_t run = w->kernel[1] * args->channels, stride = args->block_stride;
  const bool has_runs = w->kernel[1] == 1 || w->dilation[1] * w->x_strides[2] == args->channels;
  // The windows before this one end inside the image.
  const int64_t room = w->input[1] + w->before[1] - (w->kernel[1] - 1) * w->dilation[1];
  const int64_t inner_end = has_runs && w->x_strides[2] > 0 ? divide_up(room, w->stride[1]) : 0;
  factor *out = args->block;
  for (int64_t line = first / w->output[1], i = first % w->output[1], rest = count; rest;
       line++, i = 0) {
    const int8_t *image = args->x + line / w->output[0] * w->x_strides[0];
    const int64_t top = line % w->output[0] * w->stride[0] - w->before[0];
    const int64_t bottom = top + (w->kernel[0] - 1) * w->dilation[0];
    const int64_t end = min(i + rest, w->output[1]);
    int64_t quick_end = top >= 0 && bottom < w->input[0] ? min(end, inner_end) : 0;
    // Whole vectors are read, so the last few windows of the tensor take the careful way.
    const int8_t *furthest = image + max(top * w->x_strides[1], bottom * w->x_strides[1]) + run;
    while (quick_end > i &&
           furthest + ((quick_end - 1) * w->stride[1] - w->before[1]) * w->x_strides[2] +
                   FACTOR_LANES >
               args->x + args->x_extent) {
      quick_end--;
    }
    rest -= end - i;
    for (int64_t pixels; i < end; i += pixels, out += pixels * stride) {
      const int64_t left = i * w->stride[1] - w->before[1];
      if (left >= 0 && i < quick_end) {
        pixels = quick_end - i;
        gather_inner_windows(args, out, image + top * w->x_strides[1] + left * w->x_strides[2],
                             pixels);
      } else {
        pixels = 1;
        gather_window(args, out, image, top, left);
      }
    }
  }
  const int64_t depth = w->kernel[0] * run;
  if (depth % FACTOR_LANES == 0) return;
  for (out = (factor *)args->block + depth; count; count--, out += stride) {
    store_factors(out, (factors){0});
  }
}

// What each row's sums start from.
static void sum_rows(const struct int8_gemm_args *args, int64_t count, int64_t depth,
                     uint32_t *terms) {
  const int64_t stride = args->block_stride;
  const factor *block = args->block;
  for (int64_t first = 0; first < count; first += LANES) {
    floats sums[LANES] = {0};
    for (int64_t at = 0; at < depth; at += FACTOR_LANES) {
      UNROLLED for (int i = 0; i < LANES; i++) {
        // The rows past `count` hold anything, so this may wrap.
        factors a = (factors)load_ints(block + (first + i) * stride + at);
        sums[i] = (floats)((wrapping)sums[i] + row_terms(a, args->weight_zero_point));
      }
    }
    transpose(sums);
    wrapping total = {0};
    UNROLLED for (int i = 0; i < LANES; i++) total -= (wrapping)sums[i];
    memcpy(terms + first, &total, sizeof total);
  }
}

// The product of the block with one panel.
struct panel {
  const factor *block;
  const int8_t *weights, *fetch;
  const uint32_t *starts;
  const int32_t *column_terms;
  int64_t block_stride, steps, fetch_step;
};

typedef wrapping row_sums[2];

INLINE void multiply_tile(struct panel *p, int64_t row, row_sums *out, int rows, int vectors) {
  const int64_t stride = p->block_stride, fetch_step = p->fetch_step;
  row_sums sums[TILE_ROWS];
  UNROLLED for (int v = 0; v < vectors; v++) {
    wrapping terms = (wrapping)load_ints(p->column_terms + v * LANES);
    UNROLLED for (int r = 0; r < rows; r++) sums[r][v] = p->starts[row + r] - terms;
  }
  const factor *a = p->block + row * stride;
  const int8_t *w = p->weights, *end = w + p->steps * STEP_BYTES, *fetch = p->fetch;
  do {
    __builtin_prefetch(fetch += fetch_step, 0, 2);
    if (STEP_BYTES > CACHE_LINE && fetch_step > CACHE_LINE)
      __builtin_prefetch(fetch + CACHE_LINE, 0, 2);
    add_step(sums, a, stride, w, rows, vectors);
    a += STEP_DEPTH, w += STEP_BYTES;
  } while (w != end);
  p->fetch = fetch;
  UNROLLED for (int r = 0; r < rows; r++) {
    UNROLLED for (int v = 0; v < vectors; v++) out[row + r][v] = sums[r][v];
  }
}

INLINE void multiply_rows(struct panel *panel, int64_t count, row_sums *out, int vectors) {
  struct panel p = *panel;
  const int64_t rest = count % TILE_ROWS, whole = count - rest;
  for (int64_t row = 0; row < whole; row += TILE_ROWS) {
    multiply_tile(&p, row, out, TILE_ROWS, vectors);
  }
  if (TILE_ROWS > 4 && rest & 4) multiply_tile(&p, whole, out, 4, vectors);
  if (rest & 2) multiply_tile(&p, whole + (rest & 4), out, 2, vectors);
  if (rest & 1) multiply_tile(&p, count - 1, out, 1, vectors);
}

NOINLINE void multiply_panel(struct panel *p, int64_t count, row_sums *out, int64_t width) {
  if (width > LANES) {
    multiply_rows(p, count, out, 2);
  } else {
    multiply_rows(p, count, out, 1);
  }
}

// Turns the sums of one panel into results.
static void finish_panel(const struct int8_gemm_args *args, row_sums *sums, int64_t first_row,
                         int64_t count, int64_t column) {
  const int64_t width = min(PANEL_COLUMNS, args->columns - column);
  const int64_t stride = args->window.out_strides[2], corner = first_row * stride + column;
  floats scale[2], shift[2];
  UNROLLED for (int v = 0; v < 2; v++) {
    scale[v] = load(args->scale + column + v * LANES);
    shift[v] = load(args->shift + column + v * LANES);
  }
  if (args->gives_floats) {
    for (int64_t r = 0; r < count; r++) {
      float *out = (float *)args->out + corner + r * stride;
      UNROLLED for (int v = 0; v < 2; v++) {
        floats result = multiply_add(to_floats((ints)sums[r][v]), scale[v], shift[v]);
        if (v * LANES < width) store_first(out + v * LANES, result, width - v * LANES);
      }
    }
    return;
  }
  const struct byte_bounds bounds = byte_bounds(args->low, args->high);
  int8_t *out = (int8_t *)args->out + corner;
  for (int64_t r = 0; r < count; r += 2, out += 2 * stride) {
    floats steps[4];
    UNROLLED for (int i = 0; i < 4; i++) {
      steps[i] = multiply_add(to_floats((ints)sums[r + i / 2][i % 2]), scale[i % 2], shift[i % 2]);
    }
    const bytes pair = round_to_bytes(steps, &bounds);
    UNROLLED for (int i = 0; i < 2; i++) {
      if (r + i == count) break;
      if (width == PANEL_COLUMNS) {
        store_half(out + i * stride, pair, i);
      } else if (width == LANES) {
        store_quarter(out + i * stride, pair, 2 * i);
      } else {
        int8_t row[BYTE_LANES];
        store_half(row, pair, i);
        copy_few(out + i * stride, row, width);
      }
    }
  }
}

KERNEL(int8_gemm) {
  const struct window *w = &args->window;
  const int64_t depth = w->kernel[0] * w->kernel[1] * args->channels;
  uint32_t starts[INT8_GEMM_MOST_BLOCK_ROWS] = {0};
  row_sums *const sums = args->sums;
  struct panel p = {
      .block = args->block,
      .starts = starts,
      .block_stride = args->block_stride,
      .steps = divide_up(depth, STEP_DEPTH),
  };
  const int64_t panel_bytes = p.steps * STEP_BYTES;
  struct share rows = share_of(task / args->column_tasks, args->rows_per_task, args->rows);
  struct share panels = share_of(task % args->column_tasks, args->panels_per_task,
                                 divide_up(args->columns, PANEL_COLUMNS));
  for (int64_t row = rows.begin; row < rows.end; row += args->block_rows) {
    const int64_t count = min(args->block_rows, rows.end - row);
    gather_block(args, row, count);
    if (has_row_terms(args->weight_zero_point)) sum_rows(args, count, depth, starts);
    // The tiles share the job of fetching the next panel.
    p.fetch_step = divide_up(STEP_BYTES, divide_up(count, TILE_ROWS));
    for (int64_t panel = panels.begin; panel < panels.end; panel++) {
      const int64_t column = panel * PANEL_COLUMNS;
      p.column_terms = args->column_terms + column;
      p.weights = args->weights + panel * panel_bytes;
      p.fetch = p.weights + (count <= TILE_ROWS ? STREAM_AHEAD : panel_bytes);
      multiply_panel(&p, count, sums, args->columns - column);
      finish_panel(args, sums, row, count, column);
    }
  }
  return 0;
}
