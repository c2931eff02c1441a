#include "backend/cpu/simd/simd.h"

static dpt_layer_norm_task task_of(const dpt_layer_norm *norm, const dpt_tensor *result) {
    return (dpt_layer_norm_task){.width = dpt_tensor_count(&norm->scale),
                                 .epsilon = norm->epsilon,
                                 .x = dpt_tensor_data(&norm->x),
                                 .scale = dpt_tensor_data(&norm->scale),
                                 .statistics = dpt_tensor_data(&norm->statistics),
                                 .result = dpt_tensor_data(result)};
}

static int64_t rows_of(const dpt_layer_norm *norm) {
    return norm->statistics.shape.dims[0];
}

dpt_status dpt_cpu_layer_norm(const dpt_layer_norm *norm, const dpt_tensor *shift,
                              const dpt_tensor *y) {
    dpt_layer_norm_task task = task_of(norm, y);
    task.shift = dpt_tensor_data(shift);
    dpt_threads_run(dpt_simd_chosen()->layer_norm_job, &task, rows_of(norm),
                    dpt_rows_per_job(task.width));
    return DPT_OK;
}

dpt_status dpt_cpu_layer_norm_backward_sums(const dpt_layer_norm *norm, const dpt_tensor *dy,
                                            const dpt_target *dscale, const dpt_target *dshift) {
    dpt_layer_norm_task task = task_of(norm, &(dpt_tensor){0});
    task.dy = dpt_tensor_data(dy);
    DPT_SCOPED totals = {0};
    DPT_TRY(dpt_cpu_sum_columns(dpt_simd_chosen()->layer_norm_gradient_rows, &task, rows_of(norm),
                                DPT_SUM_ROWS * task.width, &totals));
    const double *sums = dpt_tensor_elements(&totals);
    for (int64_t column = 0; column < task.width; column++) {
        dpt_cpu_deliver(dscale, column, sums[DPT_SUM_SCALE * task.width + column]);
        dpt_cpu_deliver(dshift, column, sums[DPT_SUM_SHIFT * task.width + column]);
    }
    return DPT_OK;
}

dpt_status dpt_cpu_layer_norm_backward(const dpt_layer_norm *norm, const dpt_tensor *dy,
                                       const dpt_target *dx) {
    dpt_layer_norm_task task = task_of(norm, &dx->tensor);
    task.dy = dpt_tensor_data(dy);
    task.accumulate = dx->accumulate;
    dpt_threads_run(dpt_simd_chosen()->layer_norm_backward_job, &task, rows_of(norm),
                    dpt_rows_per_job(task.width));
    return DPT_OK;
}
