/* Losses and metrics. Sums along a row are kept in double precision. */

#include "backend/cpu/cpu.h"

static dpt_status check_labels(const dpt_scoring *scoring) {
    const int32_t *values = dpt_tensor_data(&scoring->labels);
    const int64_t classes = dpt_score_classes(&scoring->rule);
    for (int64_t row = 0; values && row < scoring->rule.rows; row++) {
        if (values[row] < 0 || values[row] >= classes) {
            return dpt_fail_label(values[row], row, classes);
        }
    }
    return DPT_OK;
}

typedef struct score_task {
    dpt_score_rule rule;
    const float *outputs, *targets, *class_weights;
    const int32_t *labels;
    float *scores, *gradient;
} score_task;

static void normalise(const dpt_score_rule *rule, const float *x, dpt_score_row *row) {
    row->highest = x[dpt_cpu_position_of_max(x, rule->columns, 1)];
    double sum = 0;
    for (int64_t column = 0; column < rule->columns; column++) {
        sum += dpt_score_power(rule, row, x[column]);
    }
    row->sum = (float)sum;
    row->log_sum = (float)log(sum);
}

static float weight_of(const score_task *task, const dpt_score_row *row) {
    if (!task->class_weights) {
        return 1;
    }
    if (!row->targets) {
        return task->class_weights[row->label];
    }
    const int64_t position = dpt_cpu_position_of_max(row->targets, task->rule.columns, 1);
    return task->class_weights[dpt_score_class(&task->rule, row->targets[position], position)];
}

static void score_row(const score_task *task, int64_t index) {
    const dpt_score_rule rule = task->rule;
    const int64_t start = index * rule.columns;
    const float *x = task->outputs + start;
    dpt_score_row row = {.targets = task->targets ? task->targets + start : NULL,
                         .label = task->labels ? task->labels[index] : 0};
    if (rule.measure == DPT_CROSS_ENTROPY) {
        normalise(&rule, x, &row);
    } else if (dpt_measure_ranks(rule.measure)) {
        row.labelled = x[row.label];
    }
    double terms = 0;
    double mass = 0;
    for (int64_t column = 0; column < rule.columns; column++) {
        terms += dpt_score_term(&rule, &row, column, x[column]);
        mass +=
            rule.measure == DPT_CROSS_ENTROPY ? dpt_score_mass(&rule, &row, column, x[column]) : 0;
    }
    row.mass = (float)mass;
    const float weight = weight_of(task, &row);
    task->scores[index] = weight * dpt_score_of_row(&rule, &row, (float)terms);
    const float factor = dpt_score_of_row(&rule, &row, weight / (float)rule.rows);
    for (int64_t column = 0; task->gradient && column < rule.columns; column++) {
        task->gradient[start + column] = factor * dpt_score_slope(&rule, &row, column, x[column]);
    }
}

static void score_job(const void *task, dpt_job job) {
    for (int64_t row = job.range.begin; row < job.range.end; row++) {
        score_row(task, row);
    }
}

dpt_status dpt_cpu_score(const dpt_scoring *scoring, const dpt_tensor *mean,
                         const dpt_tensor *gradient) {
    const dpt_score_rule *rule = &scoring->rule;
    DPT_TRY(check_labels(scoring));
    DPT_SCOPED scores = {0};
    DPT_TRY(dpt_cpu_scratch(&scores, rule->rows));
    const score_task task = {.rule = *rule,
                             .outputs = dpt_tensor_data(&scoring->outputs),
                             .targets = dpt_tensor_data(&scoring->targets),
                             .class_weights = dpt_tensor_data(&scoring->class_weights),
                             .labels = dpt_tensor_data(&scoring->labels),
                             .scores = dpt_tensor_data(&scores),
                             .gradient = dpt_tensor_data(gradient)};
    dpt_threads_run(score_job, &task, rule->rows, dpt_rows_per_job(rule->columns));
    return dpt_cpu_reduce(DPT_MEAN, &(dpt_axis){1, rule->rows, 1}, &scores,
                          &(dpt_target){.tensor = *mean});
}
