/* The sums over weights that penalties and clipping need. */
#include "backend/cpu/cpu.h"

enum { PENALTY_COLUMNS = 64 };

typedef struct penalty_task {
    dpt_penalty penalty;
    const float *x;
    float dy;
    float *dx;
} penalty_task;

static void penalty_rows(const void *shared, dpt_range rows, float *restrict sums) {
    const penalty_task task = *(const penalty_task *)shared;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        for (int column = 0; column < PENALTY_COLUMNS; column++) {
            sums[column] += dpt_penalty_value(task.penalty, task.x[row * PENALTY_COLUMNS + column]);
        }
    }
}

dpt_status dpt_cpu_penalty(const dpt_penalty *penalty, const dpt_tensor *x, const dpt_target *y) {
    const penalty_task task = {.penalty = *penalty, .x = dpt_tensor_data(x)};
    const int64_t count = dpt_tensor_count(x);
    const int64_t rows = count / PENALTY_COLUMNS;
    DPT_SCOPED totals = {0};
    DPT_TRY(dpt_cpu_sum_columns(penalty_rows, &task, rows, PENALTY_COLUMNS, &totals));
    double sum = 0;
    for (int column = 0; column < PENALTY_COLUMNS; column++) {
        sum += ((const double *)dpt_tensor_data(&totals))[column];
    }
    for (int64_t i = rows * PENALTY_COLUMNS; i < count; i++) {
        sum += dpt_penalty_value(*penalty, task.x[i]);
    }
    *dpt_cpu_open_target(y) += (float)sum;
    return DPT_OK;
}

static void penalty_backward_job(const void *shared, dpt_job job) {
    const penalty_task task = *(const penalty_task *)shared;
    for (int64_t i = job.range.begin; i < job.range.end; i++) {
        task.dx[i] += task.dy * dpt_penalty_slope(task.penalty, task.x[i]);
    }
}

dpt_status dpt_cpu_penalty_backward(const dpt_penalty *penalty, const dpt_tensor *x,
                                    const dpt_tensor *dy, const dpt_target *dx) {
    const penalty_task task = {*penalty, dpt_tensor_data(x), *(const float *)dpt_tensor_data(dy),
                               dpt_cpu_open_target(dx)};
    dpt_threads_run(penalty_backward_job, &task, dpt_tensor_count(x), (int64_t)4 * DPT_GRAIN);
    return DPT_OK;
}
