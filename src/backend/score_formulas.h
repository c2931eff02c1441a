/* What losses and metrics do with one element of a row, written once for every back end.
 *
 * A row's score comes from the sum of its elements' terms. Cross-entropy first needs the row's
 * normaliser, and its gradient the sum of the elements' masses too. */
#ifndef DPT_BACKEND_SCORE_FORMULAS_H
#define DPT_BACKEND_SCORE_FORMULAS_H

#include "backend/formulas.h"

typedef enum dpt_measure {
    DPT_CROSS_ENTROPY,
    DPT_BINARY_CROSS_ENTROPY,
    DPT_BINARY_ACCURACY,
    DPT_ACCURACY, /* the first of equal outputs is chosen */
    DPT_TOP_K,    /* all that tie with the kth are */
} dpt_measure;

typedef struct dpt_score_rule {
    dpt_measure measure;
    int64_t rows, columns;
    bool probabilities; /* the outputs are, instead of logits */
    float smoothing;
    int64_t k;
} dpt_score_rule;

/* Probabilities are kept this far from 0 and 1. */
#define DPT_PROBABILITY_MARGIN 1e-7F

DPT_SHARED bool dpt_measure_is_binary(dpt_measure measure) {
    return measure == DPT_BINARY_CROSS_ENTROPY || measure == DPT_BINARY_ACCURACY;
}

DPT_SHARED bool dpt_measure_ranks(dpt_measure measure) {
    return measure == DPT_ACCURACY || measure == DPT_TOP_K;
}

/* How many values a label can have. */
DPT_SHARED int64_t dpt_score_classes(const dpt_score_rule *rule) {
    return dpt_measure_is_binary(rule->measure) && rule->columns == 1 ? 2 : rule->columns;
}

typedef struct dpt_score_row {
    const float *targets; /* NULL where the label stands for them */
    int32_t label;
    float labelled;     /* the label's output, for the measures that rank */
    float highest;      /* of the logits */
    float sum, log_sum; /* of dpt_score_power */
    float mass;         /* the sum of dpt_score_mass */
} dpt_score_row;

DPT_SHARED float dpt_score_power(const dpt_score_rule *rule, const dpt_score_row *row, float x) {
    return rule->probabilities ? x : expf(x - row->highest);
}

DPT_SHARED float dpt_score_target(const dpt_score_rule *rule, const dpt_score_row *row,
                                  int64_t column) {
    const bool is_binary = dpt_measure_is_binary(rule->measure);
    float target = is_binary ? (float)row->label : (float)(column == row->label);
    if (row->targets) {
        target = row->targets[column];
    }
    return target * (1 - rule->smoothing) +
           rule->smoothing / (is_binary ? 2 : (float)rule->columns);
}

DPT_SHARED float dpt_probability_clamp(float p) {
    const dpt_unary clamp = {DPT_CLAMP, DPT_PROBABILITY_MARGIN, 1 - DPT_PROBABILITY_MARGIN, 0};
    return dpt_unary_value(clamp, p);
}

/* No gradient passes where the clamp has acted. */
DPT_SHARED bool dpt_probability_is_clamped(float p) {
    return p < DPT_PROBABILITY_MARGIN || p > 1 - DPT_PROBABILITY_MARGIN;
}

/* Whether an output comes before the label's. NaN comes first, as in argmax. */
DPT_SHARED bool dpt_score_precedes(const dpt_score_rule *rule, const dpt_score_row *row,
                                   int64_t column, float x) {
    if (rule->measure == DPT_ACCURACY && column < row->label) {
        return isnan(x) || x >= row->labelled;
    }
    return !isnan(row->labelled) && !(x <= row->labelled);
}

DPT_SHARED float dpt_score_term(const dpt_score_rule *rule, const dpt_score_row *row,
                                int64_t column, float x) {
    if (dpt_measure_ranks(rule->measure)) {
        return (float)dpt_score_precedes(rule, row, column, x);
    }
    const float target = dpt_score_target(rule, row, column);
    if (rule->measure == DPT_BINARY_ACCURACY) {
        return (float)(target == (float)(x > (rule->probabilities ? 0.5F : 0)));
    }
    if (rule->measure == DPT_BINARY_CROSS_ENTROPY) {
        const float p = dpt_probability_clamp(x);
        return rule->probabilities ? -target * logf(p) - (1 - target) * log1pf(-p)
                                   : dpt_relu(x) - x * target + log1pf(expf(-fabsf(x)));
    }
    /* A class that is masked with minus infinity costs nothing unless it is wanted. */
    if (target == 0) {
        return 0;
    }
    return target * (rule->probabilities ? -logf(dpt_probability_clamp(x / row->sum))
                                         : row->highest - x + row->log_sum);
}

DPT_SHARED float dpt_score_mass(const dpt_score_rule *rule, const dpt_score_row *row,
                                int64_t column, float x) {
    const bool is_clamped = rule->probabilities && dpt_probability_is_clamped(x / row->sum);
    return is_clamped ? 0 : dpt_score_target(rule, row, column);
}

/* The derivative of a loss's sum of terms. */
DPT_SHARED float dpt_score_slope(const dpt_score_rule *rule, const dpt_score_row *row,
                                 int64_t column, float x) {
    const float target = dpt_score_target(rule, row, column);
    if (rule->measure == DPT_BINARY_CROSS_ENTROPY) {
        if (!rule->probabilities) {
            return dpt_sigmoid(x) - target;
        }
        return dpt_probability_is_clamped(x) ? 0 : (x - target) / (x * (1 - x));
    }
    if (!rule->probabilities) {
        return dpt_score_power(rule, row, x) / row->sum * row->mass - target;
    }
    return row->mass / row->sum - (dpt_probability_is_clamped(x / row->sum) ? 0 : target / x);
}

/* A row's score, given the sum of its terms. For a loss it is linear in them. */
DPT_SHARED float dpt_score_of_row(const dpt_score_rule *rule, const dpt_score_row *row,
                                  float terms) {
    if (rule->measure == DPT_ACCURACY) {
        return (float)(terms == 0);
    }
    if (rule->measure == DPT_TOP_K) {
        return (float)(terms < (float)rule->k && !isnan(row->labelled));
    }
    return rule->measure == DPT_CROSS_ENTROPY ? terms : terms / (float)rule->columns;
}

/* The class whose weight a row has, given its highest target and where that is. */
DPT_SHARED int64_t dpt_score_class(const dpt_score_rule *rule, float highest, int64_t position) {
    return dpt_score_classes(rule) > rule->columns ? highest > 0.5F : position;
}

#endif
