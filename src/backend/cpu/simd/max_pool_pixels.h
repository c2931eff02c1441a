/* Max pooling, across channels. */
#ifndef DPT_BACKEND_CPU_SIMD_MAX_POOL_PIXELS_H
#define DPT_BACKEND_CPU_SIMD_MAX_POOL_PIXELS_H

#include "backend/cpu/simd/winners.h"
#include "backend/cpu/window.h"

DPT_ALWAYS_INLINE void max_pool_lanes(const dpt_pool_task *task, const dpt_patch *patch,
                                      int64_t output, int64_t channel, int64_t lanes) {
    const dpt_window *window = &task->window;
    const integer_vector zero = {0};
    vector best = (vector){0} - INFINITY;
    integer_vector winner =
        zero + (int32_t)(patch->rows.begin * window->width.kernel + patch->columns.begin);
    for (int64_t row = patch->rows.begin; row < patch->rows.end; row++) {
        const int64_t start = dpt_patch_offset(window, patch, row, 0) + channel;
        for (int64_t column = patch->columns.begin; column < patch->columns.end; column++) {
            const vector value = load(task->from + (start + column * window->channels), lanes);
            const integer_vector wins = outranks(value, best);
            best = pick(wins, value, best);
            winner = choose(wins, zero + (int32_t)(row * window->width.kernel + column), winner);
        }
    }
    store(task->to + output + channel, best, lanes);
    if (task->winners && task->winner_type == DPT_U8) {
        store_winners((uint8_t *)task->winners + output + channel, winner, lanes);
    } else if (task->winners) {
        memcpy((int32_t *)task->winners + output + channel, &winner, lanes * sizeof(int32_t));
    }
}

DPT_ALWAYS_INLINE void max_pool_backward_lanes(const dpt_pool_task *task, const dpt_patch *patch,
                                               int64_t output, int64_t channel, int64_t lanes) {
    const dpt_window *window = &task->window;
    integer_vector winner = {0};
    if (task->winner_type == DPT_U8) {
        winner = load_winners((const uint8_t *)task->winners + output + channel, lanes);
    } else {
        memcpy(&winner, (const int32_t *)task->winners + output + channel, lanes * sizeof(int32_t));
    }
    const vector dy = load(task->from + output + channel, lanes);
    for (int64_t row = patch->rows.begin; row < patch->rows.end; row++) {
        const int64_t start = dpt_patch_offset(window, patch, row, 0) + channel;
        for (int64_t column = patch->columns.begin; column < patch->columns.end; column++) {
            float *dx = task->to + (start + column * window->channels);
            const integer_vector won = winner == (int32_t)(row * window->width.kernel + column);
            store(dx, load(dx, lanes) + pick(won, dy, (vector){0}), lanes);
        }
    }
}

/* Backward when there is an eraser. */
DPT_ALWAYS_INLINE void max_pool_pixels(dpt_pool_task task, dpt_range pixels, dpt_eraser *eraser) {
    const int64_t channels = task.window.channels;
    dpt_patch patch = dpt_patch_at(&task.window, pixels.begin);
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel++) {
        if (eraser && patch.column == 0) {
            dpt_erase_under(eraser, &task.window, &patch);
        }
        int64_t channel = 0;
        for (; channel + LANES <= channels; channel += LANES) {
            eraser ? max_pool_backward_lanes(&task, &patch, pixel * channels, channel, LANES)
                   : max_pool_lanes(&task, &patch, pixel * channels, channel, LANES);
        }
        if (channel < channels) {
            const int64_t lanes = channels - channel;
            eraser ? max_pool_backward_lanes(&task, &patch, pixel * channels, channel, lanes)
                   : max_pool_lanes(&task, &patch, pixel * channels, channel, lanes);
        }
        dpt_patch_advance(&task.window, &patch, pixel + 1);
    }
}

static void max_pool_job(const void *shared, dpt_job job) {
    max_pool_pixels(*(const dpt_pool_task *)shared, job.range, NULL);
}

static void max_pool_backward_job(const void *shared, dpt_job job) {
    const dpt_pool_task *task = shared;
    const int64_t outputs = dpt_window_outputs(&task->window);
    dpt_eraser eraser = dpt_eraser_at(&task->window, task->to, job.range.begin);
    max_pool_pixels(*task, (dpt_range){job.range.begin * outputs, job.range.end * outputs},
                    &eraser);
    dpt_erase_to(&eraser, &task->window, job.range.end, 0);
}

#endif
