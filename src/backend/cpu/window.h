/* Where a sliding window meets its input. */
#ifndef DPT_BACKEND_CPU_WINDOW_H
#define DPT_BACKEND_CPU_WINDOW_H

#include <string.h>

#include "backend/kernels.h"

/* The input position under a tap; outside [0, input) it is padding. */
static inline int64_t dpt_extent_input(const dpt_extent *extent, int64_t output, int64_t tap) {
    return output * extent->stride - extent->pad_before + tap * extent->dilation;
}

/* The taps that land on the input; may be empty. */
static inline dpt_range dpt_extent_taps(const dpt_extent *extent, int64_t output) {
    const int64_t origin = dpt_extent_input(extent, output, 0);
    int64_t skipped = dpt_max(-origin, 0);
    int64_t reached = dpt_max(extent->input - origin, 0);
    if (extent->dilation > 1) {
        skipped = dpt_ceil_div(skipped, extent->dilation);
        reached = dpt_ceil_div(reached, extent->dilation);
    }
    return (dpt_range){dpt_min(skipped, extent->kernel), dpt_min(reached, extent->kernel)};
}

/* The window of one output pixel. */
typedef struct dpt_patch {
    int64_t image, row, column; /* of the output pixel */
    dpt_range rows, columns;    /* of the taps that land on the input */
} dpt_patch;

/* `pixel` counts through the whole batch of outputs. */
static inline dpt_patch dpt_patch_at(const dpt_window *window, int64_t pixel) {
    const int64_t line = pixel / window->width.output;
    dpt_patch patch = {.image = line / window->height.output,
                       .row = line % window->height.output,
                       .column = pixel % window->width.output};
    patch.rows = dpt_extent_taps(&window->height, patch.row);
    patch.columns = dpt_extent_taps(&window->width, patch.column);
    return patch;
}

/* Moves on to the next pixel, which is `pixel`. Only a new line pays for divisions. */
static inline void dpt_patch_advance(const dpt_window *window, dpt_patch *patch, int64_t pixel) {
    if (++patch->column < window->width.output) {
        patch->columns = dpt_extent_taps(&window->width, patch->column);
    } else {
        *patch = dpt_patch_at(window, pixel);
    }
}

/* Where the input pixel under a tap starts. */
static inline int64_t dpt_patch_offset(const dpt_window *window, const dpt_patch *patch,
                                       int64_t tap_row, int64_t tap_column) {
    const int64_t row = dpt_extent_input(&window->height, patch->row, tap_row);
    const int64_t column = dpt_extent_input(&window->width, patch->column, tap_column);
    return ((patch->image * window->height.input + row) * window->width.input + column) *
           window->channels;
}

static inline int64_t dpt_window_cells(const dpt_window *window) {
    return window->height.kernel * window->width.kernel;
}

/* In one image. */
static inline int64_t dpt_window_outputs(const dpt_window *window) {
    return window->height.output * window->width.output;
}

static inline int64_t dpt_window_inputs(const dpt_window *window) {
    return window->height.input * window->width.input;
}

/* Zeroes an input's gradient just ahead of the windows that add to it, so that they find it in
 * cache. Without `gradient` it does nothing. */
typedef struct dpt_eraser {
    float *gradient;
    int64_t reached;
} dpt_eraser;

static inline dpt_eraser dpt_eraser_at(const dpt_window *window, float *gradient, int64_t image) {
    return (dpt_eraser){gradient, image * dpt_window_inputs(window) * window->channels};
}

/* As far as the first `rows` rows of `image`, or all that it has. */
static inline void dpt_erase_to(dpt_eraser *eraser, const dpt_window *window, int64_t image,
                                int64_t rows) {
    const int64_t lines =
        image * window->height.input + dpt_min(dpt_max(rows, 0), window->height.input);
    const int64_t end = lines * window->width.input * window->channels;
    if (eraser->gradient && end > eraser->reached) {
        memset(eraser->gradient + eraser->reached, 0, (end - eraser->reached) * sizeof(float));
        eraser->reached = end;
    }
}

static inline void dpt_erase_under(dpt_eraser *eraser, const dpt_window *window,
                                   const dpt_patch *patch) {
    const int64_t last = dpt_extent_input(&window->height, patch->row, window->height.kernel - 1);
    dpt_erase_to(eraser, window, patch->image, last + 1);
}

#endif
