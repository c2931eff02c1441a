/* Layer norm's passes. A row is read several times, but from the first-level cache. */
#ifndef DPT_BACKEND_CPU_SIMD_LAYER_NORM_ROWS_H
#define DPT_BACKEND_CPU_SIMD_LAYER_NORM_ROWS_H

#include "backend/cpu/simd/simd.h"

static void layer_norm_job(const void *shared, dpt_job job) {
    const dpt_layer_norm_task task = *(const dpt_layer_norm_task *)shared;
    for (int64_t row = job.range.begin; row < job.range.end; row++) {
        const float *x = task.x + row * task.width;
        float *y = task.result + row * task.width;
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int64_t i = 0; i < task.width; i++) {
            sum += x[i];
        }
        const float mean = (float)(sum / (double)task.width);
        double squares = 0;
#pragma omp simd reduction(+ : squares)
        for (int64_t i = 0; i < task.width; i++) {
            squares += (double)(x[i] - mean) * (x[i] - mean);
        }
        const float inverse = (float)(1 / sqrt(squares / (double)task.width + task.epsilon));
#pragma omp simd
        for (int64_t i = 0; i < task.width; i++) {
            y[i] = (x[i] - mean) * inverse * task.scale[i] + task.shift[i];
        }
        task.statistics[row * DPT_ROW_STATISTICS + DPT_ROW_MEAN] = mean;
        task.statistics[row * DPT_ROW_STATISTICS + DPT_ROW_INVERSE_DEVIATION] = inverse;
    }
}

static void layer_norm_gradient_rows(const void *shared, dpt_range rows, float *sums) {
    const dpt_layer_norm_task task = *(const dpt_layer_norm_task *)shared;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *x = task.x + row * task.width;
        const float *dy = task.dy + row * task.width;
        const float mean = task.statistics[row * DPT_ROW_STATISTICS + DPT_ROW_MEAN];
        const float inverse = task.statistics[row * DPT_ROW_STATISTICS + DPT_ROW_INVERSE_DEVIATION];
#pragma omp simd
        for (int64_t i = 0; i < task.width; i++) {
            sums[i] += dy[i];
            sums[task.width + i] += dy[i] * (x[i] - mean) * inverse;
        }
    }
}

static void layer_norm_backward_job(const void *shared, dpt_job job) {
    const dpt_layer_norm_task task = *(const dpt_layer_norm_task *)shared;
    for (int64_t row = job.range.begin; row < job.range.end; row++) {
        const float *x = task.x + row * task.width;
        const float *dy = task.dy + row * task.width;
        float *dx = task.result + row * task.width;
        const float mean = task.statistics[row * DPT_ROW_STATISTICS + DPT_ROW_MEAN];
        const float inverse = task.statistics[row * DPT_ROW_STATISTICS + DPT_ROW_INVERSE_DEVIATION];
        double sum = 0;
        double weighted = 0;
#pragma omp simd reduction(+ : sum, weighted)
        for (int64_t i = 0; i < task.width; i++) {
            const float gradient = dy[i] * task.scale[i];
            sum += gradient;
            weighted += gradient * (x[i] - mean) * inverse;
        }
        const float offset = (float)(sum / (double)task.width);
        const float slope = (float)(weighted / (double)task.width) * inverse;
#pragma omp simd
        for (int64_t i = 0; i < task.width; i++) {
            const float own = (dy[i] * task.scale[i] - offset - (x[i] - mean) * slope) * inverse;
            dx[i] = task.accumulate ? dx[i] + own : own;
        }
    }
}

#endif
