// Matrix products and the packing of their weights.
#include "panel.h"

// The offsets of `count` positions in a nest, from position `first` on.
static void nest_offsets(const struct nest *nest, int64_t first, int64_t count, int64_t *offsets) {
  const int64_t step = nest->strides[2];
  int64_t inner = first, middle = 0, outer = 0;
  if (first >= nest->inner) {
    int64_t line = first / nest->inner;
    inner = first % nest->inner, middle = line % nest->middle, outer = line / nest->middle;
  }
  for (; count; inner = 0) {
    const int64_t run = min(count, nest->inner - inner);
    int64_t offset = outer * nest->strides[0] + middle * nest->strides[1] + inner * step;
    for (int64_t i = 0; i < run; i++, offset += step) offsets[i] = offset;
    offsets += run, count -= run;
    if (++middle == nest->middle) middle = 0, outer++;
  }
}

// Packs LANES rows of a panel whose columns lie along the rows of the source.
INLINE void pack_transposed(const float *b, int64_t stride, int64_t columns, float *out,
                            int64_t width) {
  for (int64_t first = 0; first < width; first += LANES) {
    floats square[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) {
      square[i] = first + i < columns ? load(b + (first + i) * stride) : splat(0);
    }
    transpose(square);
    UNROLLED for (int i = 0; i < LANES; i++) store(out + i * width + first, square[i]);
  }
}

INLINE void pack_row(const float *b, int64_t stride, int64_t columns, float *out, int64_t width) {
  if (stride == 1 && columns == 2 * LANES) {
    memcpy(out, b, 2 * sizeof(floats));
  } else if (stride == 1) {
    EACH_VECTOR(at, count, columns, store(out + at, load_first(b + at, count)));
  } else {
    for (int64_t i = 0; i < width; i++) out[i] = i < columns ? b[i * stride] : 0;
  }
}

#define PACK_CHUNK 64

// Packs the rows of some panels from `first` on, at most PACK_CHUNK of them.
static void pack_chunk(const struct pack_args *args, struct share panels, int64_t first,
                       bool transposes) {
  const int64_t stride = args->column_stride, run = args->depth_offsets.inner;
  int64_t offsets[PACK_CHUNK], rows = min(PACK_CHUNK, args->depth - first);
  nest_offsets(&args->depth_offsets, first, rows, offsets);
  for (int64_t panel = panels.begin; panel < panels.end; panel++) {
    struct share span = panel_columns(panel, args->columns);
    int64_t columns = span.end - span.begin, width = round_up(columns, LANES);
    const float *b = args->b + span.begin * stride;
    float *out = args->out + span.begin * args->depth + first * width;
    for (int64_t k = 0; k < rows;) {
      bool in_one_run = run == args->depth || (first + k) % run + LANES <= run;
      if (transposes && k + LANES <= rows && in_one_run) {
        pack_transposed(b + offsets[k], stride, columns, out + k * width, width);
        k += LANES;
      } else {
        pack_row(b + offsets[k], stride, columns, out + k * width, width);
        k++;
      }
    }
  }
}

KERNEL(pack) {
  const bool transposes = args->column_stride != 1 && args->depth_offsets.strides[2] == 1;
  struct share panels = share_of(task, args->panels_per_task, panel_count(args->columns));
  // The source is read along its rows, whichever side of the matrix those are.
  const int64_t abreast = transposes ? 1 : panels.end - panels.begin;
  for (int64_t panel = panels.begin; panel < panels.end; panel += abreast) {
    for (int64_t first = 0; first < args->depth; first += PACK_CHUNK) {
      pack_chunk(args, (struct share){panel, panel + abreast}, first, transposes);
    }
  }
  return 0;
}

static void aim_at_panel(struct panel_product *p, const struct gemm_args *args, int64_t panel) {
  const int64_t depth = args->depth;
  const int64_t item = sizeof(float) >> args->format;
  struct share span = panel_columns(panel, args->columns);
  p->columns = span.end - span.begin;
  p->c = args->c + span.begin;
  p->bias = args->bias ? args->bias + span.begin : NULL;
  p->residual = args->residual ? args->residual + span.begin : NULL;
  p->slopes = args->slopes ? args->slopes + span.begin : NULL;
  p->scale = args->scale ? args->scale + span.begin : NULL;
  p->shift = args->shift ? args->shift + span.begin : NULL;
  p->format = args->format;
  int64_t width = round_up(p->columns, LANES);
  p->b = (const char *)args->b + span.begin * item * (args->b_row_stride ? 1 : depth);
  p->b_row_bytes = item * (args->b_row_stride ? args->b_row_stride : width);
  // The next panel, or the next layer's first, lies beside this one.
  const int64_t onward = args->turn & 1 ? -depth : depth;
  p->upcoming = args->b_row_stride ? NULL : p->b + onward * p->b_row_bytes;
  p->upcoming_format = args->format;
  if (args->panel) {
    ISA(widen_panel)(p, args->panel);
    p->b = (const char *)args->panel;
    p->b_row_bytes = width * sizeof(float), p->format = WEIGHTS_FLOAT;
  }
}

KERNEL(gemm) {
  int64_t a_rows[GEMM_MOST_BLOCK_ROWS], c_rows[GEMM_MOST_BLOCK_ROWS];
  int64_t residual_rows[GEMM_MOST_BLOCK_ROWS];
  struct panel_product product = {
      .a = args->a,
      .a_rows = a_rows,
      .c_rows = c_rows,
      .residual_rows = residual_rows,
      .depth_offsets = args->depth_offsets,
      .depth = args->depth,
      .is_far = args->is_far,
      .has_low = args->activation.low != -INFINITY,
      .has_high = args->activation.high != INFINITY,
      .low = args->activation.low,
      .high = args->activation.high,
  };
  struct share rows = share_of(task / args->column_tasks, args->rows_per_task, args->rows);
  struct share panels =
      share_of(task % args->column_tasks, args->panels_per_task, panel_count(args->columns));
  int64_t first_column = panel_columns(panels.begin, args->columns).begin;
  int64_t columns = panel_columns(panels.end - 1, args->columns).end - first_column;

  for (int64_t row = rows.begin; row < rows.end; row += args->block_rows) {
    int64_t count = min(args->block_rows, rows.end - row);
    nest_offsets(&args->a_rows, row, count, a_rows);
    nest_offsets(&args->c_rows, row, count, c_rows);
    if (args->residual) nest_offsets(&args->residual_rows, row, count, residual_rows);
    for (int64_t i = 0; i < panels.end - panels.begin; i++) {
      aim_at_panel(&product, args, args->turn & 1 ? panels.end - 1 - i : panels.begin + i);
      ISA(multiply_panel)(&product, count);
    }
    if (args->activation.kind <= FUNCTION_CLAMP) continue;
    for (int64_t i = 0, adjacent; i < count; i += adjacent) {
      adjacent = 1;
      while (i + adjacent < count && c_rows[i + adjacent] == c_rows[i] + adjacent * columns) {
        adjacent++;
      }
      finish(&args->activation, args->c + c_rows[i] + first_column, adjacent * columns);
    }
  }
  return 0;
}

KERNEL(dot) {
  struct share columns = share_of(task, args->columns_per_task, args->columns);
  const int64_t depth = args->depth;
  for (int64_t first = columns.begin; first < columns.end; first += LANES) {
    const int64_t width = min(LANES, columns.end - first);
    const float *b[LANES];
    UNROLLED for (int j = 0; j < LANES; j++) {
      b[j] = args->b + (first + min(j, width - 1)) * args->b_stride;
    }
    for (int64_t row = 0; row < args->rows; row++) {
      const float *a = args->a + row * args->a_stride;
      floats sums[LANES] = {0};
      EACH_VECTOR(k, count, depth, {
        floats x = load_first(a + k, count);
        UNROLLED for (int j = 0; j < LANES; j++) {
          sums[j] = multiply_add(x, load_first(b[j] + k, count), sums[j]);
        }
      });
      transpose(sums);
      floats total = args->bias ? load_first(args->bias + first, width) : splat(0);
      UNROLLED for (int j = 0; j < LANES; j++) total += sums[j];
      total = clamp(total, splat(args->activation.low), splat(args->activation.high));
      store_first(args->c + row * args->c_stride + first, total, width);
    }
  }
  for (int64_t row = 0; row < args->rows; row++) {
    float *c = args->c + row * args->c_stride + columns.begin;
    finish(&args->activation, c, columns.end - columns.begin);
  }
  return 0;
}
