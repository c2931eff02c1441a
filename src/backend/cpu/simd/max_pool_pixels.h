/* Max pooling, across channels. */
#ifndef DPT_BACKEND_CPU_SIMD_MAX_POOL_PIXELS_H
#define DPT_BACKEND_CPU_SIMD_MAX_POOL_PIXELS_H

#include "backend/cpu/simd/vector.h"
#include "backend/cpu/window.h"

typedef uint8_t byte_vector __attribute__((vector_size(LANES)));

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
            /* As dpt_outranks: only NaN fails to be at most infinity. */
            const integer_vector wins = ~(value <= best) & (best <= INFINITY);
            best = pick(wins, value, best);
            winner = choose(wins, zero + (int32_t)(row * window->width.kernel + column), winner);
        }
    }
    store(task->to + output + channel, best, lanes);
    if (task->winners && task->winner_type == DPT_U8) {
        const byte_vector bytes = __builtin_convertvector(winner, byte_vector);
        memcpy((uint8_t *)task->winners + output + channel, &bytes, lanes);
    } else if (task->winners) {
        memcpy((int32_t *)task->winners + output + channel, &winner, lanes * sizeof(int32_t));
    }
}

static void max_pool_job(const void *shared, dpt_job job) {
    const dpt_pool_task task = *(const dpt_pool_task *)shared;
    const int64_t channels = task.window.channels;
    for (int64_t pixel = job.range.begin; pixel < job.range.end; pixel++) {
        const dpt_patch patch = dpt_patch_at(&task.window, pixel);
        int64_t channel = 0;
        for (; channel + LANES <= channels; channel += LANES) {
            max_pool_lanes(&task, &patch, pixel * channels, channel, LANES);
        }
        if (channel < channels) {
            max_pool_lanes(&task, &patch, pixel * channels, channel, channels - channel);
        }
    }
}

#endif
