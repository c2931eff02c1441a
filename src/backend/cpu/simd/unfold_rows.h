/* The copies of im2col. With few channels a run is a dozen bytes, too short to call memcpy for. */
#ifndef DPT_BACKEND_CPU_SIMD_UNFOLD_ROWS_H
#define DPT_BACKEND_CPU_SIMD_UNFOLD_ROWS_H

#include "backend/cpu/simd/vector.h"
#include "backend/cpu/window.h"

DPT_ALWAYS_INLINE void exchange_lanes(float *unfolded, float *input, int64_t lanes, bool folds) {
    if (folds) {
        store(input, load(input, lanes) + load(unfolded, lanes), lanes);
    } else {
        store(unfolded, load(input, lanes), lanes);
    }
}

DPT_ALWAYS_INLINE void exchange(float *unfolded, float *input, int64_t count, bool folds) {
    int64_t done = 0;
    for (; done + LANES < count; done += LANES) {
        exchange_lanes(unfolded + done, input + done, LANES, folds);
    }
    exchange_lanes(unfolded + done, input + done, count - done, folds);
}

/* `count` windows in a line, which all meet the input with the taps of the first. */
DPT_ALWAYS_INLINE void exchange_windows(const dpt_window *window, const dpt_patch *first,
                                        int64_t count, float *rows, float *input, bool folds) {
    const int64_t channels = window->channels / window->groups;
    const int64_t depth = dpt_window_cells(window) * channels;
    const int64_t step = window->width.stride * window->channels;
    const int64_t across = first->columns.end - first->columns.begin;
    const int64_t taps_at_once = window->groups == 1 && window->width.dilation == 1 ? across : 1;
    if (!folds && across * (first->rows.end - first->rows.begin) < dpt_window_cells(window)) {
        memset(rows, 0, count * depth * sizeof *rows);
    }
    for (int64_t row = first->rows.begin; row < first->rows.end; row++) {
        for (int64_t tap = first->columns.begin; tap < first->columns.end; tap += taps_at_once) {
            float *unfolded = rows + (row * window->width.kernel + tap) * channels;
            float *cell = input + dpt_patch_offset(window, first, row, tap);
            for (int64_t index = 0; index < count; index++) {
                exchange(unfolded + index * depth, cell + index * step, taps_at_once * channels,
                         folds);
            }
        }
    }
}

DPT_ALWAYS_INLINE void exchange_pixels(const dpt_unfolding *unfolding, float *input, bool folds) {
    enum { MOST_AT_ONCE = 64 }; /* so that their rows stay in cache from one tap to the next */
    const dpt_window window = *unfolding->window;
    const dpt_range pixels = unfolding->pixels;
    const int64_t channels = window.channels / window.groups;
    const int64_t depth = dpt_window_cells(&window) * channels;
    /* Windows from this column on hang over the right edge. */
    const int64_t room =
        window.width.input - dpt_extent_input(&window.width, 0, window.width.kernel - 1);
    const int64_t edge = dpt_ceil_div(dpt_max(room, 0), window.width.stride);
    dpt_patch patch = dpt_patch_at(&window, pixels.begin);
    for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
        const bool is_inside = patch.columns.begin == 0 && patch.column < edge;
        const int64_t alike = is_inside ? dpt_min(edge, window.width.output) - patch.column : 1;
        const int64_t count = dpt_min(dpt_min(alike, MOST_AT_ONCE), pixels.end - pixel);
        exchange_windows(&window, &patch, count, unfolding->rows + (pixel - pixels.begin) * depth,
                         input + unfolding->group * channels, folds);
        pixel += count;
        patch.column += count - 1;
        dpt_patch_advance(&window, &patch, pixel);
    }
}

static void unfold(const dpt_unfolding *unfolding, const float *x) {
    exchange_pixels(unfolding, (float *)x, false);
}

static void fold(const dpt_unfolding *unfolding, float *dx) {
    exchange_pixels(unfolding, dx, true);
}

#endif
