/* What an optimizer's step does to one element, written once for every back end. The rules are
 * those of Keras 3. */
#ifndef DPT_BACKEND_UPDATE_FORMULAS_H
#define DPT_BACKEND_UPDATE_FORMULAS_H

#include "backend/formulas.h"

/* A rule, with those of its options that change what it remembers. */
typedef enum dpt_update_form {
    DPT_SGD,
    DPT_SGD_MOMENTUM,
    DPT_RMSPROP,
    DPT_RMSPROP_MOMENTUM,
    DPT_RMSPROP_CENTERED,
    DPT_RMSPROP_CENTERED_MOMENTUM,
    DPT_ADAGRAD,
    DPT_ADADELTA,
    DPT_ADAM, /* it and its kin come last */
    DPT_AMSGRAD,
    DPT_ADAMAX,
    DPT_NADAM,
    DPT_UPDATE_FORMS,
} dpt_update_form;

enum { DPT_MAX_SLOTS = 3 };

/* How many values a form remembers for each element. */
DPT_SHARED int dpt_update_slots(dpt_update_form form) {
    switch (form) {
    case DPT_SGD:
        return 0;
    case DPT_SGD_MOMENTUM:
    case DPT_RMSPROP:
    case DPT_ADAGRAD:
        return 1;
    case DPT_RMSPROP_CENTERED_MOMENTUM:
    case DPT_AMSGRAD:
        return 3;
    default:
        return 2;
    }
}

/* One step. Moving averages take `gain` of each new value. */
typedef struct dpt_update {
    dpt_update_form form;
    float rate;
    float momentum;
    bool nesterov;
    bool rate_in_velocity; /* SGD remembers steps, and not gradients */
    float mean_gain, square_gain;
    float inner_epsilon, outer_epsilon; /* under the root, and beside it */
    float mean_weight, gradient_weight; /* of Adam's kin, bias corrections included */
    float clip_value;                   /* infinity for none */
    float clip_norm;
} dpt_update;

/* The columns of the table that has a row for each parameter. */
enum { DPT_TERM_RATE_FACTOR, DPT_TERM_WEIGHT_DECAY, DPT_TERM_IS_FROZEN, DPT_TERM_COLUMNS };

/* What the elements of one parameter share. */
typedef struct dpt_update_terms {
    bool is_frozen;
    float rate;
    float shrinkage; /* the part of the value that weight decay takes */
    float gradient_scale;
} dpt_update_terms;

/* `square` is that of the norm to clip by, or 0. An infinite one gives NaN and not a silent 0. */
DPT_SHARED dpt_update_terms dpt_update_terms_of(const dpt_update *update, const float *row,
                                                float square) {
    const float rate = update->rate * row[DPT_TERM_RATE_FACTOR];
    const float norm = sqrtf(square);
    float scale = norm <= update->clip_norm ? 1 : update->clip_norm / norm;
    scale = isinf(norm) ? NAN : scale;
    const dpt_update_terms terms = {row[DPT_TERM_IS_FROZEN] != 0, rate,
                                    rate * row[DPT_TERM_WEIGHT_DECAY], scale};
    return terms;
}

/* State that gets no gradient decays into subnormal numbers, which are slow on many processors. */
DPT_SHARED float dpt_flush_tiny(float x) {
    return fabsf(x) < FLT_MIN ? 0 : x;
}

/* These two update what they are given, and return it. */
DPT_SHARED float dpt_follow(float *average, float value, float gain) {
    *average = dpt_flush_tiny(*average + (value - *average) * gain);
    return *average;
}

DPT_SHARED float dpt_coast(float *velocity, float push, float momentum) {
    *velocity = dpt_flush_tiny(momentum * *velocity + push);
    return *velocity;
}

DPT_SHARED float dpt_update_root(const dpt_update *update, float square) {
    return sqrtf(square + update->inner_epsilon) + update->outer_epsilon;
}

/* The functions named for a rule return what to subtract from the value. */
DPT_SHARED float dpt_momentum_step(const dpt_update *update, float rate, float gradient,
                                   float *slots) {
    const float push = gradient * (update->rate_in_velocity ? rate : 1);
    const float velocity = dpt_coast(&slots[0], push, update->momentum);
    return (update->rate_in_velocity ? 1 : rate) *
           (update->nesterov ? push + update->momentum * velocity : velocity);
}

DPT_SHARED float dpt_rmsprop_step(dpt_update_form form, const dpt_update *update, float rate,
                                  float gradient, float *slots) {
    const bool is_centered = form == DPT_RMSPROP_CENTERED || form == DPT_RMSPROP_CENTERED_MOMENTUM;
    float square = dpt_follow(&slots[0], gradient * gradient, update->square_gain);
    if (is_centered) {
        const float mean = dpt_follow(&slots[1], gradient, update->square_gain);
        square = dpt_relu(square - mean * mean); /* rounding can take it below 0 */
    }
    const float step = rate * gradient / dpt_update_root(update, square);
    if (form == DPT_RMSPROP_MOMENTUM) {
        return dpt_coast(&slots[1], step, update->momentum);
    }
    return form == DPT_RMSPROP_CENTERED_MOMENTUM ? dpt_coast(&slots[2], step, update->momentum)
                                                 : step;
}

DPT_SHARED float dpt_adagrad_step(const dpt_update *update, float rate, float gradient,
                                  float *slots) {
    slots[0] += gradient * gradient;
    return rate * gradient / dpt_update_root(update, slots[0]);
}

DPT_SHARED float dpt_adadelta_step(const dpt_update *update, float rate, float gradient,
                                   float *slots) {
    const float square = dpt_follow(&slots[0], gradient * gradient, update->square_gain);
    const float step =
        dpt_update_root(update, slots[1]) * gradient / dpt_update_root(update, square);
    dpt_follow(&slots[1], step * step, update->square_gain);
    return rate * step;
}

DPT_SHARED float dpt_adam_step(dpt_update_form form, const dpt_update *update, float rate,
                               float gradient, float *slots) {
    float direction = update->mean_weight * dpt_follow(&slots[0], gradient, update->mean_gain);
    if (form == DPT_NADAM) {
        direction += update->gradient_weight * gradient;
    }
    if (form == DPT_ADAMAX) {
        const float faded = dpt_flush_tiny(slots[1] - slots[1] * update->square_gain);
        slots[1] = dpt_binary_value(DPT_MAXIMUM, faded, fabsf(gradient));
        return rate * direction / (slots[1] + update->outer_epsilon);
    }
    float square = dpt_follow(&slots[1], gradient * gradient, update->square_gain);
    if (form == DPT_AMSGRAD) {
        slots[2] = dpt_binary_value(DPT_MAXIMUM, slots[2], square);
        square = slots[2];
    }
    return rate * direction / (sqrtf(square) + update->outer_epsilon);
}

/* The element's next value. `form` comes apart from `update`, so that it can be a constant. */
DPT_SHARED float dpt_update_value(dpt_update_form form, const dpt_update *update,
                                  const dpt_update_terms *terms, float value, float gradient,
                                  float *slots) {
    const dpt_unary clip = {DPT_CLAMP, -update->clip_value, update->clip_value, 0};
    gradient = dpt_unary_value(clip, gradient * terms->gradient_scale);
    value -= value * terms->shrinkage;
    switch (form) {
    case DPT_SGD:
        return value - terms->rate * gradient;
    case DPT_SGD_MOMENTUM:
        return value - dpt_momentum_step(update, terms->rate, gradient, slots);
    case DPT_RMSPROP:
    case DPT_RMSPROP_MOMENTUM:
    case DPT_RMSPROP_CENTERED:
    case DPT_RMSPROP_CENTERED_MOMENTUM:
        return value - dpt_rmsprop_step(form, update, terms->rate, gradient, slots);
    case DPT_ADAGRAD:
        return value - dpt_adagrad_step(update, terms->rate, gradient, slots);
    case DPT_ADADELTA:
        return value - dpt_adadelta_step(update, terms->rate, gradient, slots);
    default:
        return value - dpt_adam_step(form, update, terms->rate, gradient, slots);
    }
}

/* l1 |x| + l2 x^2: a weight's penalty or, with l2 alone, its part of a squared norm. */
typedef struct dpt_penalty {
    float l1, l2;
} dpt_penalty;

DPT_SHARED float dpt_penalty_value(dpt_penalty penalty, float x) {
    return fabsf(x) * (penalty.l1 + penalty.l2 * fabsf(x));
}

DPT_SHARED float dpt_penalty_slope(dpt_penalty penalty, float x) {
    return (x == 0 ? 0 : copysignf(penalty.l1, x)) + 2 * penalty.l2 * x;
}

#endif
