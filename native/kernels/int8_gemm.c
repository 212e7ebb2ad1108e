// Convolutions and matrix products in int8.
//
// Windows are gathered into a block of rows, which then passes over each panel of weights.
#include "int8_panel.h"
#include "window.h"

// Runs of up to this many vectors are copied a vector at a time for a whole line, in longer loops.
#define SHORT_RUN 3

// Words keep their signs.
INLINE int8_t offset_of(const struct int8_gemm_args *args) {
  return args->method == INT8_WORDS ? 0 : (int8_t)BYTE_OFFSET;
}

// Lays out `length` inputs, and those that follow them in the last vector.
INLINE void gather_vectors(int8_t *out, const int8_t *x, int64_t length, int8_t offset) {
  int64_t at = 0;
  do {
    store_bytes(out + at, load_bytes(x + at) ^ offset);
  } while ((at += BYTE_LANES) < length);
}

// The same, but it reads nothing from `end` on.
INLINE void gather_run(int8_t *out, const int8_t *x, int64_t length, const int8_t *end,
                       int8_t offset) {
  const int64_t at_once = end - x - length >= BYTE_LANES ? length : length & -BYTE_LANES;
  if (at_once) gather_vectors(out, x, at_once, offset);
  for (int64_t at = at_once; at < length; at++) out[at] = x[at] ^ offset;
}

// Lays out any window, whose corner is at (top, left) of `image`.
NOINLINE void gather_window(const struct int8_gemm_args *args, int8_t *out, const int8_t *image,
                            int64_t top, int64_t left) {
  const struct window *w = &args->window;
  const int64_t channels = args->channels, line = w->kernel[1] * channels;
  const int64_t tap_stride = w->dilation[1] * w->x_strides[2];
  const struct share down = taps_inside(w, 0, top), across = taps_inside(w, 1, left);
  const int64_t adjacent = tap_stride == channels ? across.end - across.begin : 1;
  const bool padded =
      down.end - down.begin < w->kernel[0] || across.end - across.begin < w->kernel[1];
  const int8_t offset = offset_of(args), padding = args->padding ^ offset;
  if (padded) memset(out, padding, w->kernel[0] * line);
  for (int64_t y = down.begin; y < down.end; y++) {
    const int8_t *x = image + (top + y * w->dilation[0]) * w->x_strides[1] + left * w->x_strides[2];
    for (int64_t k = across.begin; k < across.end; k += adjacent) {
      gather_run(out + y * line + k * channels, x + k * tap_stride, adjacent * channels,
                 args->x + args->x_extent, offset);
    }
    if (padded && across.begin < across.end) {
      store_bytes(out + y * line + across.end * channels, splat_byte(padding));
    }
  }
}

INLINE void lay_out(int8_t *out, const int8_t *x, bool as_words) {
  store_bytes(out, as_words ? (bytes)widen(x) : load_bytes(x) ^ (int8_t)BYTE_OFFSET);
}

// In place, and so from its end.
INLINE void widen_row(int8_t *row, int64_t steps) {
  for (int64_t at = (2 * steps - 1) / WORD_LANES * WORD_LANES; at >= 0; at -= WORD_LANES) {
    store_bytes(row + 2 * at, (bytes)widen(row + at));
  }
}

// Lays out `pixels` windows along a line, which lie inside the image and have adjacent taps.
INLINE void gather_inner_windows(const struct int8_gemm_args *args, int8_t *out, const int8_t *x,
                                 int64_t pixels, bool as_words) {
  const struct window *w = &args->window;
  const int64_t run = w->kernel[1] * args->channels, stride = args->block_stride;
  const int64_t step = w->stride[1] * w->x_strides[2], down = w->dilation[0] * w->x_strides[1];
  const int size = as_words ? 2 : 1, piece = BYTE_LANES / size;
  for (int64_t y = 0; y < w->kernel[0]; y++, out += size * run, x += down) {
    if (run > SHORT_RUN * piece) {
      for (int64_t i = 0; i < pixels; i++) {
        for (int64_t at = 0; at < run; at += piece) {
          lay_out(out + i * stride + size * at, x + i * step + at, as_words);
        }
      }
      continue;
    }
    for (int64_t at = 0; at < run; at += piece) {
      for (int64_t i = 0; i < pixels; i++) {
        lay_out(out + i * stride + size * at, x + i * step + at, as_words);
      }
    }
  }
}

// Fills the block with `count` rows from `first` on. What follows a row meets only zero weights.
static void gather_block(const struct int8_gemm_args *args, int64_t first, int64_t count) {
  const struct window *w = &args->window;
  const int64_t run = w->kernel[1] * args->channels, stride = args->block_stride;
  const bool has_runs = w->kernel[1] == 1 || w->dilation[1] * w->x_strides[2] == args->channels;
  // The windows before this one end inside the image.
  const int64_t room = w->input[1] + w->before[1] - (w->kernel[1] - 1) * w->dilation[1];
  const int64_t inner_end = has_runs && w->x_strides[2] > 0 ? divide_up(room, w->stride[1]) : 0;
  const bool as_words = args->method == INT8_WORDS;
  int8_t *out = args->block;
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
                   BYTE_LANES >
               args->x + args->x_extent) {
      quick_end--;
    }
    rest -= end - i;
    for (int64_t pixels; i < end; i += pixels, out += pixels * stride) {
      const int64_t left = i * w->stride[1] - w->before[1];
      if (left >= 0 && i < quick_end) {
        pixels = quick_end - i;
        const int8_t *corner = image + top * w->x_strides[1] + left * w->x_strides[2];
        if (as_words) gather_inner_windows(args, out, corner, pixels, true);
        if (!as_words) gather_inner_windows(args, out, corner, pixels, false);
      } else {
        pixels = 1;
        gather_window(args, out, image, top, left);
        if (as_words) widen_row(out, args->steps);
      }
    }
  }
}

static void finish_as_floats(const struct int8_gemm_args *args, int64_t first_row, int64_t count,
                             int64_t column) {
  const int64_t width = args->columns - column, stride = args->window.out_strides[2];
  const row_sums *sums = args->sums;
  for (int v = 0; v < 2 && v * LANES < width; v++) {
    const int64_t at = column + v * LANES;
    const floats scale = load(args->scale + at) * *args->x_scale, bias = load(args->bias + at);
    // This zero point may lie far outside int8, so it is taken out in floats.
    const floats excess = load(args->total + at) * (float)*args->x_zero_point;
    float *out = (float *)args->out + first_row * stride + at;
    for (int64_t r = 0; r < count; r++, out += stride) {
      floats result = multiply_add(to_floats((ints)sums[r][v]) - excess, scale, bias);
      store_first(out, result, width - v * LANES);
    }
  }
}

static void finish_as_bytes(const struct int8_gemm_args *args, int64_t first_row, int64_t count,
                            int64_t column) {
  const int64_t width = min(PANEL_COLUMNS, args->columns - column);
  const int64_t stride = args->window.out_strides[2];
  const struct panel_grid grid =
      panel_grid(args->multiplier + column, args->exponent + column, &args->target);
  const row_sums *sums = args->sums;
  int8_t *out = (int8_t *)args->out + first_row * stride + column;
  for (int64_t r = 0; r < count; r += 2, out += 2 * stride) {
    store_two_rows(out, stride, sums + r, &grid, width, r + 1 < count);
  }
}

KERNEL(int8_gemm) {
  struct panel p = {.block = args->block,
                    .row_terms = args->row_terms,
                    .block_stride = args->block_stride,
                    .steps = args->steps};
  const int64_t panel_bytes = p.steps * step_bytes(args->method);
  struct share rows = share_of(task / args->column_tasks, args->rows_per_task, args->rows);
  struct share panels = share_of(task % args->column_tasks, args->panels_per_task,
                                 divide_up(args->columns, PANEL_COLUMNS));
  for (int64_t row = rows.begin; row < rows.end; row += args->block_rows) {
    const int64_t count = min(args->block_rows, rows.end - row);
    gather_block(args, row, count);
    if (args->method == INT8_WORDS) {
      ISA_OF_KERNEL(find_row_terms)(p.block, p.block_stride, p.steps, count, args->row_terms);
    }
    for (int64_t panel = panels.begin; panel < panels.end; panel++) {
      const int64_t column = panel * PANEL_COLUMNS, extra = args->extra_starts[panel];
      p.start = args->start + column;
      p.weights = args->weights + panel * panel_bytes;
      p.extra_steps = args->extra_starts[panel + 1] - extra;
      p.extra_weights = args->extra_weights + extra * STEP_BYTES;
      p.extra_offsets = args->extra_offsets + 2 * extra;
      ISA_OF_KERNEL(multiply_int8_panel)(&p, args->method, count, args->columns - column,
                                         args->sums);
      if (args->gives_floats) {
        finish_as_floats(args, row, count, column);
      } else {
        finish_as_bytes(args, row, count, column);
      }
    }
  }
  return 0;
}
