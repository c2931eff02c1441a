/* Batch norm's arithmetic for each channel, written once for every back end. */
#ifndef DPT_BACKEND_NORM_STATISTICS_H
#define DPT_BACKEND_NORM_STATISTICS_H

#include "backend/kernels.h"

/* The arguments of norm_coefficients, as addresses on their device. */
typedef struct dpt_norm_arrays {
    int64_t channels;
    int64_t moment_values; /* of all ranks; 0 if there are none */
    const float *moments, *scale, *shift, *bias;
    float *moving_mean, *moving_variance, *coefficients;
    float momentum, epsilon;
} dpt_norm_arrays;

static inline dpt_norm_arrays dpt_norm_arrays_of(const dpt_norm_state *state,
                                                 const dpt_tensor *moments,
                                                 const dpt_tensor *coefficients) {
    const dpt_norm_arrays arrays = {dpt_tensor_count(&state->scale),
                                    dpt_tensor_exists(moments) ? dpt_tensor_count(moments) : 0,
                                    (const float *)dpt_tensor_data(moments),
                                    (const float *)dpt_tensor_elements(&state->scale),
                                    (const float *)dpt_tensor_elements(&state->shift),
                                    (const float *)dpt_tensor_data(&state->bias),
                                    (float *)dpt_tensor_elements(&state->moving_mean),
                                    (float *)dpt_tensor_elements(&state->moving_variance),
                                    (float *)dpt_tensor_data(coefficients),
                                    state->momentum,
                                    state->epsilon};
    return arrays;
}

typedef struct dpt_norm_sample {
    double count, mean, squares;
} dpt_norm_sample;

/* Chan's rule for joining samples. */
DPT_SHARED dpt_norm_sample dpt_norm_merge_ranks(const dpt_norm_arrays *arrays, int64_t channel) {
    const int64_t channels = arrays->channels;
    dpt_norm_sample all = {0, 0, 0};
    for (int64_t at = channel; at < arrays->moment_values; at += DPT_MOMENT_ROWS * channels) {
        const float *moments = arrays->moments + at;
        const double count = moments[DPT_MOMENT_COUNT * channels];
        if (count > 0) {
            const double difference = moments[DPT_MOMENT_MEAN * channels] - all.mean;
            const double weight = count / (all.count + count);
            all.squares += moments[DPT_MOMENT_SQUARES * channels] +
                           difference * difference * all.count * weight;
            all.mean += difference * weight;
            all.count += count;
        }
    }
    return all;
}

/* Does norm_coefficients for one channel. */
DPT_SHARED void dpt_norm_settle(const dpt_norm_arrays *arrays, int64_t channel) {
    const double bias = arrays->bias ? arrays->bias[channel] : 0;
    dpt_norm_sample batch = dpt_norm_merge_ranks(arrays, channel);
    batch.mean += bias;
    double mean = arrays->moving_mean[channel];
    double variance = arrays->moving_variance[channel];
    /* A batch with a NaN shows it in its output, and must not spoil the model for later ones. */
    if (batch.count > 0 && isfinite(batch.mean + batch.squares)) {
        const double gain = 1 - (double)arrays->momentum;
        arrays->moving_mean[channel] = (float)(mean + (batch.mean - mean) * gain);
        arrays->moving_variance[channel] =
            (float)(variance + (batch.squares / batch.count - variance) * gain);
    }
    if (batch.count > 0) {
        mean = batch.mean;
        variance = batch.squares / batch.count;
    }
    const double inverse_deviation = 1 / sqrt(variance + arrays->epsilon);
    const int64_t channels = arrays->channels;
    float *result = arrays->coefficients + channel;
    result[DPT_NORM_MEAN * channels] = (float)(mean - bias);
    result[DPT_NORM_INVERSE_DEVIATION * channels] = (float)inverse_deviation;
    result[DPT_NORM_SCALE * channels] = (float)(arrays->scale[channel] * inverse_deviation);
    result[DPT_NORM_SHIFT * channels] = arrays->shift[channel];
    result[DPT_NORM_INVERSE_COUNT * channels] = batch.count > 0 ? (float)(1 / batch.count) : 0;
}

/* `coefficient` is the channel's first. A batch's own mean takes the bias away again. */
DPT_SHARED float dpt_norm_bias_gradient(const float *coefficient, int64_t channels, float dshift) {
    const bool is_from_batch = coefficient[DPT_NORM_INVERSE_COUNT * channels] > 0;
    return is_from_batch ? 0 : coefficient[DPT_NORM_SCALE * channels] * dshift;
}

#endif
