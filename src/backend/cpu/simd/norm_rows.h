/* Batch norm's passes over activations. A result may overwrite the input at the same index, which
 * `omp simd` allows and `restrict` would not. */
#ifndef DPT_BACKEND_CPU_SIMD_NORM_ROWS_H
#define DPT_BACKEND_CPU_SIMD_NORM_ROWS_H

#include "backend/cpu/simd/simd.h"

/* Where backward learns which results ReLU cut. */
typedef enum relu_source { NO_RELU, RELU_FROM_X, RELU_FROM_Y } relu_source;

static relu_source relu_source_of(const dpt_norm_task *task) {
    if (task->y) {
        return RELU_FROM_Y;
    }
    return task->relu ? RELU_FROM_X : NO_RELU;
}

DPT_ALWAYS_INLINE float coefficient(const dpt_norm_task *task, int row, int64_t channel) {
    return task->coefficients[row * task->channels + channel];
}

DPT_ALWAYS_INLINE float normalised(const dpt_norm_task *task, int64_t start, int64_t channel) {
    return dpt_norm_value(task->x[start + channel], coefficient(task, DPT_NORM_MEAN, channel),
                          coefficient(task, DPT_NORM_SCALE, channel),
                          coefficient(task, DPT_NORM_SHIFT, channel));
}

DPT_ALWAYS_INLINE float centred(const dpt_norm_task *task, int64_t start, int64_t channel) {
    return task->x[start + channel] - coefficient(task, DPT_NORM_MEAN, channel);
}

DPT_ALWAYS_INLINE float masked_gradient(const dpt_norm_task *task, relu_source source,
                                        int64_t start, int64_t channel) {
    const float dy = task->dy[start + channel];
    if (source == NO_RELU) {
        return dy;
    }
    const float y =
        source == RELU_FROM_Y ? task->y[start + channel] : normalised(task, start, channel);
    return y <= 0 ? 0 : dy;
}

static void norm_moment_rows(const void *shared, dpt_range rows, float *sums) {
    const dpt_norm_task task = *(const dpt_norm_task *)shared;
    for (int64_t row = rows.begin; row < rows.end; row++) {
#pragma omp simd
        for (int64_t channel = 0; channel < task.channels; channel++) {
            const float difference = task.x[row * task.channels + channel] - task.guess[channel];
            sums[channel] += difference;
            sums[task.channels + channel] += difference * difference;
        }
    }
}

DPT_ALWAYS_INLINE void apply_rows(dpt_norm_task task, dpt_range rows, bool adds) {
    const float lowest = task.relu ? 0 : -INFINITY;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const int64_t start = row * task.channels;
#pragma omp simd
        for (int64_t channel = 0; channel < task.channels; channel++) {
            float value = normalised(&task, start, channel);
            value = adds ? value + task.residual[start + channel] : value;
            task.y[start + channel] = value < lowest ? lowest : value;
        }
    }
}

static void norm_apply_job(const void *shared, dpt_job job) {
    const dpt_norm_task *task = shared;
    if (task->residual) {
        apply_rows(*task, job.range, true);
    } else {
        apply_rows(*task, job.range, false);
    }
}

DPT_ALWAYS_INLINE void gradient_rows(dpt_norm_task task, relu_source source, dpt_range rows,
                                     float *sums) {
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const int64_t start = row * task.channels;
#pragma omp simd
        for (int64_t channel = 0; channel < task.channels; channel++) {
            const float gradient = masked_gradient(&task, source, start, channel);
            const float weighted = gradient * centred(&task, start, channel);
            if (source == RELU_FROM_Y) {
                task.masked[start + channel] = gradient;
            }
            sums[channel] += gradient;
            sums[task.channels + channel] += weighted;
        }
    }
}

static void norm_gradient_rows(const void *shared, dpt_range rows, float *sums) {
    const dpt_norm_task *task = shared;
    switch (relu_source_of(task)) {
    case NO_RELU:
        gradient_rows(*task, NO_RELU, rows, sums);
        break;
    case RELU_FROM_X:
        gradient_rows(*task, RELU_FROM_X, rows, sums);
        break;
    case RELU_FROM_Y:
        gradient_rows(*task, RELU_FROM_Y, rows, sums);
        break;
    }
}

DPT_ALWAYS_INLINE void backward_rows(dpt_norm_task task, relu_source source, dpt_range rows) {
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const int64_t start = row * task.channels;
#pragma omp simd
        for (int64_t channel = 0; channel < task.channels; channel++) {
            const float gradient = masked_gradient(&task, source, start, channel);
            const float correction =
                task.offset[channel] + centred(&task, start, channel) * task.slope[channel];
            task.dx[start + channel] =
                coefficient(&task, DPT_NORM_SCALE, channel) * (gradient - correction);
        }
    }
}

static void norm_backward_job(const void *shared, dpt_job job) {
    const dpt_norm_task *task = shared;
    if (task->relu) {
        backward_rows(*task, RELU_FROM_X, job.range);
    } else {
        backward_rows(*task, NO_RELU, job.range);
    }
}

#endif
