/* The softmax inside attention, along one query's scores. */
#ifndef DPT_BACKEND_CPU_SIMD_ATTENTION_ROWS_H
#define DPT_BACKEND_CPU_SIMD_ATTENTION_ROWS_H

#include "backend/cpu/simd/vector.h"

/* Fills the last vector, so that no loop needs a tail. Returns the padded length. */
DPT_ALWAYS_INLINE int64_t pad_row(float *row, int64_t count, float value) {
    const int64_t padded = dpt_round_up(count, LANES);
    for (int64_t i = count; i < padded; i++) {
        row[i] = value;
    }
    return padded;
}

static float weigh_scores(dpt_query_scores row) {
    const int64_t padded = pad_row(row.scores, row.count, -INFINITY);
    vector highs = (vector){0} - INFINITY;
    for (int64_t i = 0; i < padded; i += LANES) {
        const vector scores = load(row.scores + i, LANES);
        highs = pick(scores > highs, scores, highs);
    }
    float highest = highs[0];
    for (int lane = 1; lane < LANES; lane++) {
        highest = highs[lane] > highest ? highs[lane] : highest;
    }
    vector sums = {0};
    for (int64_t i = 0; i < padded; i += LANES) {
        const vector weights = exponential((load(row.scores + i, LANES) - highest) * row.scale);
        store(row.scores + i, weights, LANES);
        sums += weights;
    }
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++) {
        sum += sums[lane];
    }
    for (int64_t i = 0; i < padded; i += LANES) {
        store(row.scores + i, load(row.scores + i, LANES) * (1 / sum), LANES);
    }
    return highest * row.scale + logf(sum);
}

static void weigh_scores_backward(dpt_query_scores row, float log_sum, float mean,
                                  float *gradients) {
    const int64_t padded = pad_row(row.scores, row.count, -INFINITY);
    pad_row(gradients, row.count, 0);
    for (int64_t i = 0; i < padded; i += LANES) {
        /* The rounding of a huge log sum must not give a weight above 1. */
        const vector logs = load(row.scores + i, LANES) * row.scale - log_sum;
        const vector weights = exponential(pick(logs > 0, (vector){0}, logs));
        store(row.scores + i, weights, LANES);
        store(gradients + i, (load(gradients + i, LANES) - mean) * weights * row.scale, LANES);
    }
}

#endif
