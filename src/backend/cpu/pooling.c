/* Max and average pooling. Windows may overlap, so backward gives each image to one thread. */
#include <string.h>

#include "backend/cpu/cpu.h"
#include "backend/cpu/simd/simd.h"
#include "backend/cpu/window.h"

static dpt_status run_forward(dpt_job_function *function, dpt_pool_task task) {
    const dpt_window *window = &task.window;
    dpt_threads_run(function, &task, window->batch * dpt_window_outputs(window),
                    dpt_rows_per_job(window->channels));
    return DPT_OK;
}

static dpt_status run_backward(dpt_job_function *function, dpt_pool_task task) {
    const dpt_window *window = &task.window;
    dpt_threads_run(function, &task, window->batch,
                    dpt_rows_per_job(dpt_window_inputs(window) * window->channels));
    return DPT_OK;
}

/* Zeroes dx for a job's images, and returns their output pixels. */
static dpt_range clear_images(const dpt_pool_task *task, dpt_range images) {
    const int64_t size = dpt_window_inputs(&task->window) * task->window.channels;
    const int64_t outputs = dpt_window_outputs(&task->window);
    memset(task->to + images.begin * size, 0, (images.end - images.begin) * size * sizeof(float));
    return (dpt_range){images.begin * outputs, images.end * outputs};
}

dpt_status dpt_cpu_max_pool(const dpt_window *window, const dpt_tensor *x, const dpt_tensor *y,
                            const dpt_tensor *winners) {
    return run_forward(dpt_simd_chosen()->max_pool_job,
                       (dpt_pool_task){*window, dpt_tensor_data(x), dpt_tensor_data(y),
                                       dpt_tensor_data(winners), winners->dtype});
}

dpt_status dpt_cpu_max_pool_backward(const dpt_window *window, const dpt_tensor *winners,
                                     const dpt_tensor *dy, const dpt_tensor *dx) {
    return run_backward(dpt_simd_chosen()->max_pool_backward_job,
                        (dpt_pool_task){*window, dpt_tensor_data(dy), dpt_tensor_data(dx),
                                        dpt_tensor_data(winners), winners->dtype});
}

/* Adds each window's mean to its output pixel or, backward, spreads the pixel over its window. */
static void average(const dpt_pool_task *task, dpt_range pixels, bool is_backward) {
    const dpt_window *window = &task->window;
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel++) {
        const dpt_patch patch = dpt_patch_at(window, pixel);
        const float share = 1 / (float)((patch.rows.end - patch.rows.begin) *
                                        (patch.columns.end - patch.columns.begin));
        const int64_t output = pixel * window->channels;
        for (int64_t row = patch.rows.begin; row < patch.rows.end; row++) {
            for (int64_t column = patch.columns.begin; column < patch.columns.end; column++) {
                const int64_t input = dpt_patch_offset(window, &patch, row, column);
                const float *restrict from = task->from + (is_backward ? output : input);
                float *restrict to = task->to + (is_backward ? input : output);
                for (int64_t channel = 0; channel < window->channels; channel++) {
                    to[channel] += from[channel] * share;
                }
            }
        }
    }
}

static void average_job(const void *shared, dpt_job job) {
    const dpt_pool_task *task = shared;
    const int64_t channels = task->window.channels;
    memset(task->to + job.range.begin * channels, 0,
           (job.range.end - job.range.begin) * channels * sizeof(float));
    average(task, job.range, false);
}

static void average_backward_job(const void *shared, dpt_job job) {
    average(shared, clear_images(shared, job.range), true);
}

dpt_status dpt_cpu_average_pool(const dpt_window *window, const dpt_tensor *x,
                                const dpt_tensor *y) {
    return run_forward(
        average_job,
        (dpt_pool_task){.window = *window, .from = dpt_tensor_data(x), .to = dpt_tensor_data(y)});
}

dpt_status dpt_cpu_average_pool_backward(const dpt_window *window, const dpt_tensor *dy,
                                         const dpt_tensor *dx) {
    return run_backward(
        average_backward_job,
        (dpt_pool_task){.window = *window, .from = dpt_tensor_data(dy), .to = dpt_tensor_data(dx)});
}
