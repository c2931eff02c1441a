/* Sums and extremes along an axis. Sums are kept in double precision. */
#include <string.h>

#include "backend/cpu/cpu.h"

enum {
    MAX_PARTS = 64,
    ROWS_IN_F32 = 32,
    COLUMNS_AT_ONCE = 64,
};

typedef struct columns_task {
    dpt_sum_rows *function;
    const void *task;
    int64_t width, stride;
    double *partials; /* a row for each part */
    float *sums;      /* a row for each thread */
} columns_task;

static void columns_job(const void *shared, dpt_job job) {
    const columns_task *task = shared;
    double *partial = task->partials + job.index * task->stride;
    float *sums = task->sums + job.thread * task->stride;
    for (int64_t row = job.range.begin; row < job.range.end; row += ROWS_IN_F32) {
        memset(sums, 0, task->width * sizeof *sums);
        task->function(task->task, (dpt_range){row, dpt_min(row + ROWS_IN_F32, job.range.end)},
                       sums);
        for (int64_t column = 0; column < task->width; column++) {
            partial[column] += sums[column];
        }
    }
}

dpt_status dpt_cpu_sum_columns(dpt_sum_rows *function, const void *task, int64_t rows,
                               int64_t width, dpt_tensor *totals) {
    const int64_t grain =
        dpt_max(dpt_ceil_div(rows, MAX_PARTS), dpt_max(dpt_rows_per_job(width), ROWS_IN_F32));
    const int64_t parts = dpt_max(dpt_ceil_div(rows, grain), 1);
    const int64_t stride = dpt_round_up(width, DPT_LINE_FLOATS);
    DPT_SCOPED sums = {0};
    DPT_TRY(dpt_cpu_scratch(&sums, dpt_threads_count() * stride));
    DPT_TRY(dpt_cpu_scratch(totals, parts * stride * (int64_t)(sizeof(double) / sizeof(float))));
    double *partials = dpt_tensor_data(totals);
    memset(partials, 0, parts * stride * sizeof *partials);

    const columns_task columns = {function, task, width, stride, partials, dpt_tensor_data(&sums)};
    dpt_threads_run(columns_job, &columns, rows, grain);
    for (int64_t part = 1; part < parts; part++) {
        for (int64_t column = 0; column < width; column++) {
            partials[column] += partials[part * stride + column];
        }
    }
    return DPT_OK;
}

typedef struct reduce_task {
    dpt_reduction reduction;
    dpt_axis axis;
    dpt_dtype dtype;
    const void *x;
    const dpt_target *y;
} reduce_task;

static void store_sum(const reduce_task *task, int64_t index, double sum) {
    float *y = dpt_tensor_data(&task->y->tensor);
    if (task->reduction == DPT_MEAN) {
        sum /= (double)dpt_max(task->axis.length, 1);
    }
    y[index] = (float)(task->y->accumulate ? y[index] + sum : sum);
}

/* These reduce `width` neighbouring columns, the first of which starts at x[start] and ends in
 * y[result]. */
static void sum_floats(const reduce_task *task, int64_t start, int64_t result, int64_t width) {
    double sums[COLUMNS_AT_ONCE];
    memset(sums, 0, width * sizeof *sums);
    for (int64_t row = 0; row < task->axis.length; row++) {
        const float *x = (const float *)task->x + start + row * task->axis.inner;
        for (int64_t column = 0; column < width; column++) {
            sums[column] += x[column];
        }
    }
    for (int64_t column = 0; column < width; column++) {
        store_sum(task, result + column, sums[column]);
    }
}

static void sum_integers(const reduce_task *task, int64_t start, int64_t result, int64_t width) {
    const int32_t *x = task->x;
    int32_t *y = dpt_tensor_data(&task->y->tensor);
    for (int64_t column = 0; column < width; column++) {
        int32_t sum = 0;
        for (int64_t row = 0; row < task->axis.length; row++) {
            sum = dpt_binary_integer(DPT_ADD, sum, x[start + row * task->axis.inner + column]);
        }
        y[result + column] = sum;
    }
}

static void find_extremes(const reduce_task *task, int64_t start, int64_t result, int64_t width) {
    const dpt_tensor *y = &task->y->tensor;
    const bool wants_position = task->reduction == DPT_ARGMAX || task->reduction == DPT_ARGMIN;
    for (int64_t column = 0; column < width; column++) {
        double best = dpt_element_get(task->x, task->dtype, start + column);
        int64_t position = 0;
        for (int64_t row = 1; row < task->axis.length; row++) {
            const double value =
                dpt_element_get(task->x, task->dtype, start + row * task->axis.inner + column);
            if (dpt_outranks(task->reduction, value, best)) {
                best = value;
                position = row;
            }
        }
        dpt_element_set(dpt_tensor_data(y), y->dtype, result + column,
                        wants_position ? (double)position : best);
    }
}

static void reduce_job(const void *shared, dpt_job job) {
    const reduce_task *task = shared;
    const dpt_axis axis = task->axis;
    for (int64_t result = job.range.begin; result < job.range.end;) {
        const int64_t column = result % axis.inner;
        const int64_t start = (result - column) * axis.length + column;
        const int64_t width =
            dpt_min(dpt_min(axis.inner - column, job.range.end - result), COLUMNS_AT_ONCE);
        if (task->reduction != DPT_SUM && task->reduction != DPT_MEAN) {
            find_extremes(task, start, result, width);
        } else if (task->dtype == DPT_F32) {
            sum_floats(task, start, result, width);
        } else {
            sum_integers(task, start, result, width);
        }
        result += width;
    }
}

static void add_rows(const void *shared, dpt_range rows, float *restrict sums) {
    const reduce_task *task = shared;
    const int64_t width = task->axis.inner;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *restrict x = (const float *)task->x + row * width;
        for (int64_t column = 0; column < width; column++) {
            sums[column] += x[column];
        }
    }
}

dpt_status dpt_cpu_reduce(dpt_reduction reduction, const dpt_axis *axis, const dpt_tensor *x,
                          const dpt_target *y) {
    const reduce_task task = {reduction, *axis, x->dtype, dpt_tensor_data(x), y};
    /* A bias gradient has few results of many rows each, so threads share the rows instead. */
    if (reduction == DPT_SUM && x->dtype == DPT_F32 && axis->outer == 1 && axis->inner > 1) {
        DPT_SCOPED totals = {0};
        DPT_TRY(dpt_cpu_sum_columns(add_rows, &task, axis->length, axis->inner, &totals));
        const double *sums = dpt_tensor_data(&totals);
        for (int64_t column = 0; column < axis->inner; column++) {
            store_sum(&task, column, sums[column]);
        }
        return DPT_OK;
    }
    dpt_threads_run(reduce_job, &task, axis->outer * axis->inner,
                    dpt_max(dpt_rows_per_job(axis->length), dpt_min(axis->inner, COLUMNS_AT_ONCE)));
    return DPT_OK;
}
