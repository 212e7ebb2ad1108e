// Convolutions and matrix products in int8.
//
// Multiplying bytes directly saturates, and many cores multiply words no faster than floats. So
// this uses Winograd's inner product, which trades half of the multiplications for additions:
//
//   a0 w0 + a1 w1 = (a0 + w1) (a1 + w0) - a0 a1 - w0 w1
//
// The last two terms belong to a row alone and to a column alone. Here each symbol is a pair of
// words, so a step covers a depth of four. Sums may wrap on the way; the total is still exact.
#include "integers.h"
#include "window.h"

#include "args/int8.h"

// Eight sums, four vectors of weights, two of inputs and two to work in fill x86's registers.
#define TILE_ROWS 4
#define PANEL_COLUMNS (2 * LANES)
#define STEP_DEPTH 4
#define STEP_BYTES (STEP_DEPTH * PANEL_COLUMNS)
// How far ahead a lone tile reads: about memory's latency times its bandwidth.
#define STREAM_AHEAD 2048

// Widens `length` inputs, and those that follow them in the last vector.
INLINE void widen_vectors(int16_t *out, const int8_t *x, int64_t length, int16_t zero_point) {
  int64_t at = 0;
  do {
    store_words(out + at, widen(x + at) - zero_point);
  } while ((at += WORD_LANES) < length);
}

// The same, but it reads nothing from `end` on.
INLINE void widen_run(int16_t *out, const int8_t *x, int64_t length, const int8_t *end,
                      int16_t zero_point) {
  const int64_t at_once = end - x - length >= WORD_LANES ? length : length & -WORD_LANES;
  if (at_once) widen_vectors(out, x, at_once, zero_point);
  for (int64_t at = at_once; at < length; at++) out[at] = x[at] - zero_point;
}

// Lays out any window, whose corner is at (top, left) of `image`.
static __attribute__((noinline)) void gather_window(const struct int8_gemm_args *args, int16_t *out,
                                                    const int8_t *image, int64_t top,
                                                    int64_t left) {
  const struct window *w = &args->window;
  const int64_t channels = args->channels, line = w->kernel[1] * channels;
  const int64_t tap_stride = w->dilation[1] * w->x_strides[2];
  const struct share down = taps_inside(w, 0, top), across = taps_inside(w, 1, left);
  const int64_t adjacent = tap_stride == channels ? across.end - across.begin : 1;
  const bool padded =
      down.end - down.begin < w->kernel[0] || across.end - across.begin < w->kernel[1];
  if (padded) memset(out, 0, w->kernel[0] * line * sizeof *out);
  for (int64_t y = down.begin; y < down.end; y++) {
    const int8_t *x = image + (top + y * w->dilation[0]) * w->x_strides[1] + left * w->x_strides[2];
    for (int64_t k = across.begin; k < across.end; k += adjacent) {
      widen_run(out + y * line + k * channels, x + k * tap_stride, adjacent * channels,
                args->x + args->x_extent, args->zero_point);
    }
    if (padded && across.begin < across.end) {
      store_words(out + y * line + across.end * channels, (words){0});
    }
  }
}

// Fills the block with `count` rows from `first` on, each padded with zeros to whole vectors.
static void gather_block(const struct int8_gemm_args *args, int64_t first, int64_t count) {
  const struct window w = args->window;
  const int64_t run = w.kernel[1] * args->channels, depth = w.kernel[0] * run;
  const int64_t stride = args->block_stride, run_stride = w.dilation[0] * w.x_strides[1];
  const int64_t pixel_step = w.stride[1] * w.x_strides[2];
  const bool has_runs = w.kernel[1] == 1 || w.dilation[1] * w.x_strides[2] == args->channels;
  const int64_t reach = (w.kernel[1] - 1) * w.dilation[1];
  // From the corners before this one, whole vectors can be read along each run.
  const int64_t limit = args->x_extent - max((w.kernel[0] - 1) * run_stride, 0) - run - WORD_LANES;
  const int8_t *const x = args->x;
  const int16_t zero_point = args->zero_point;
  int16_t *out = args->block;
  for (int64_t line = first / w.output[1], i = first % w.output[1]; count; line++, i = 0) {
    const int64_t image = line / w.output[0] * w.x_strides[0];
    const int64_t top = line % w.output[0] * w.stride[0] - w.before[0];
    const bool is_inside = top >= 0 && top + (w.kernel[0] - 1) * w.dilation[0] < w.input[0];
    const uint64_t lefts = has_runs && is_inside ? max(w.input[1] - reach, 0) : 0;
    int64_t pixels = min(count, w.output[1] - i), left = i * w.stride[1] - w.before[1];
    int64_t corner = image + top * w.x_strides[1] + left * w.x_strides[2];
    for (count -= pixels; pixels; pixels--, left += w.stride[1], corner += pixel_step) {
      if (__builtin_expect((uint64_t)left < lefts && corner < limit, true)) {
        for (int64_t done = 0, from = corner; done < depth; done += run, from += run_stride) {
          widen_vectors(out + done, x + from, run, zero_point);
        }
      } else {
        gather_window(args, out, x + image, top, left);
      }
      if (depth < stride) store_words(out + depth, (words){0});
      out += stride;
    }
  }
}

// What each row adds to all its sums: a0 a1, and the row times the weights' zero point.
static void sum_rows(const struct int8_gemm_args *args, int64_t count, uint32_t *excess) {
  const int64_t stride = args->block_stride;
  const int16_t zero_point = args->weight_zero_point;
  for (int64_t first = 0; first < count; first += LANES) {
    floats sums[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) {
      const int16_t *row = args->block + min(first + i, count - 1) * stride;
      wrapping sum = {0};
      for (int64_t at = 0; at < stride; at += WORD_LANES) {
        words a = load_words(row + at);
        sum += dot_pairs(a, (words)((quads)a >> 32) + zero_point);
      }
      sums[i] = (floats)sum;
    }
    transpose(sums);
    wrapping total = {0};
    UNROLLED for (int i = 0; i < LANES; i++) total -= (wrapping)sums[i];
    memcpy(excess + first, &total, sizeof total);
  }
}

// The product of the block with one panel.
struct panel {
  const int16_t *block;
  const int8_t *weights, *fetch;
  const uint32_t *row_terms;
  const int32_t *crossed;
  const float *scale, *shift;
  char *out;
  int64_t block_stride, out_stride, steps, fetch_step, width;  // `out_stride` is in bytes.
  bool gives_floats;
  struct byte_bounds bounds;
};

typedef wrapping tile[TILE_ROWS][2];

// With `whole`, the results are int8 and fill their vectors.
INLINE void store_tile(const struct panel *p, tile sums, int64_t row, int rows, int vectors,
                       bool whole) {
  const int64_t stride = p->out_stride;
  char *out = p->out + row * stride;
  floats results[TILE_ROWS * 2] = {0};
  UNROLLED for (int v = 0; v < vectors; v++) {
    floats scale = load(p->scale + v * LANES), shift = load(p->shift + v * LANES);
    UNROLLED for (int r = 0; r < rows; r++) {
      results[r * vectors + v] = multiply_add(to_floats((ints)sums[r][v]), scale, shift);
    }
  }
  if (!whole && p->gives_floats) {
    UNROLLED for (int i = 0; i < rows * vectors; i++) {
      int at = i % vectors * LANES;
      store_first((float *)(out + i / vectors * stride) + at, results[i], p->width - at);
    }
    return;
  }
  bytes narrowed[2];
  UNROLLED for (int i = 0; i < rows * vectors; i += 4) {
    narrowed[i / 4] = round_to_bytes(results + i, &p->bounds);
  }
  UNROLLED for (int r = 0; r < rows; r++, out += stride) {
    if (!whole) {
      copy_few(out, (const char *)narrowed + r * vectors * LANES, p->width);
    } else if (vectors == 2) {
      store_half(out, narrowed[r / 2], r % 2);
    } else {
      store_quarter(out, narrowed[0], r);
    }
  }
}

INLINE void add_step(tile sums, const int16_t *a, int64_t stride, const int8_t *w, int rows,
                     int vectors) {
  words w0[2], w1[2];
  UNROLLED for (int v = 0; v < vectors; v++) {
    w0[v] = widen(w + v * WORD_LANES), w1[v] = widen(w + STEP_BYTES / 2 + v * WORD_LANES);
  }
  UNROLLED for (int r = 0; r < rows; r++) {
    words a0 = splat_pair(a + r * stride), a1 = splat_pair(a + r * stride + 2);
    if (vectors == 2) {
      accumulate_two(sums[r], a0, w1, a1, w0);
    } else {
      sums[r][0] += dot_pairs(a0 + w1[0], a1 + w0[0]);
    }
  }
}

INLINE void multiply_tile(struct panel *p, int64_t row, int rows, int vectors, bool whole) {
  const int64_t stride = p->block_stride, fetch_step = p->fetch_step;
  tile sums;
  UNROLLED for (int v = 0; v < vectors; v++) {
    wrapping crossed = (wrapping)load_ints(p->crossed + v * LANES);
    UNROLLED for (int r = 0; r < rows; r++) sums[r][v] = p->row_terms[row + r] - crossed;
  }
  const int16_t *a = p->block + row * stride;
  const int8_t *w = p->weights, *end = w + p->steps * STEP_BYTES, *fetch = p->fetch;
  do {
    __builtin_prefetch(fetch += fetch_step, 0, 2);
    add_step(sums, a, stride, w, rows, vectors);
    a += STEP_DEPTH, w += STEP_BYTES;
  } while (w != end);
  p->fetch = fetch;
  store_tile(p, sums, row, rows, vectors, whole);
}

INLINE void multiply_rows(struct panel *p, int64_t count, int vectors, bool whole) {
  for (int64_t row = 0; row + TILE_ROWS <= count; row += TILE_ROWS) {
    multiply_tile(p, row, TILE_ROWS, vectors, whole);
  }
  if (count & 2) multiply_tile(p, count & -TILE_ROWS, 2, vectors, whole);
  if (count & 1) multiply_tile(p, count - 1, 1, vectors, whole);
}

// Each is a function of its own, which gives the register allocator an easy job.
#define PANEL_FUNCTION(name, vectors, whole) \
  static void name(struct panel *p, int64_t count) { multiply_rows(p, count, vectors, whole); }

PANEL_FUNCTION(any_single, 1, false)
PANEL_FUNCTION(whole_single, 1, true)
PANEL_FUNCTION(any_double, 2, false)
PANEL_FUNCTION(whole_double, 2, true)
static void (*const panel_functions[2][2])(struct panel *, int64_t) = {{any_single, whole_single},
                                                                       {any_double, whole_double}};

KERNEL(int8_gemm) {
  const struct window *w = &args->window;
  const int64_t item = args->gives_floats ? sizeof(float) : 1;
  uint32_t row_terms[INT8_GEMM_MOST_BLOCK_ROWS];
  struct panel p = {
      .block = args->block,
      .block_stride = args->block_stride,
      .out_stride = w->out_strides[2] * item,
      .gives_floats = args->gives_floats,
      .row_terms = row_terms,
      .steps = divide_up(w->kernel[0] * w->kernel[1] * args->channels, STEP_DEPTH),
      .bounds = byte_bounds(args->low, args->high),
  };
  const int64_t panel_bytes = p.steps * STEP_BYTES;
  struct share rows = share_of(task / args->column_tasks, args->rows_per_task, args->rows);
  struct share panels = share_of(task % args->column_tasks, args->panels_per_task,
                                 divide_up(args->columns, PANEL_COLUMNS));
  for (int64_t row = rows.begin; row < rows.end; row += args->block_rows) {
    const int64_t count = min(args->block_rows, rows.end - row);
    gather_block(args, row, count);
    sum_rows(args, count, row_terms);
    // The tiles share the job of fetching the next panel.
    p.fetch_step = divide_up(STEP_BYTES, divide_up(count, TILE_ROWS));
    for (int64_t panel = panels.begin; panel < panels.end; panel++) {
      const int64_t column = panel * PANEL_COLUMNS;
      p.width = min(PANEL_COLUMNS, args->columns - column);
      p.crossed = args->crossed + column;
      p.scale = args->scale + column, p.shift = args->shift + column;
      p.out = (char *)args->out + row * p.out_stride + column * item;
      p.weights = args->weights + panel * panel_bytes;
      p.fetch = p.weights + (count <= TILE_ROWS ? STREAM_AHEAD : panel_bytes);
      panel_functions[p.width > LANES][!p.gives_floats && p.width % LANES == 0](&p, count);
    }
  }
  return 0;
}
