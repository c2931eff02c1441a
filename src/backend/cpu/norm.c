/* Batch normalisation. The passes over whole activations are in simd/norm_rows.h. */
#include "backend/cpu/cpu.h"
#include "backend/cpu/simd/simd.h"
#include "backend/norm_statistics.h"

static int64_t channels_of(const dpt_tensor *x) {
    return x->shape.dims[x->shape.rank - 1];
}

static int64_t rows_of(const dpt_tensor *x) {
    return dpt_shape_product(&x->shape, 0, x->shape.rank - 1);
}

/* The mean of a few rows. One would not do: the first is a corner, which padding sets apart. */
static void guess_mean(const dpt_tensor *x, float *guess) {
    enum { SAMPLED_ROWS = 17 }; /* a prime, so that they seldom share a place in their images */
    const int64_t channels = channels_of(x);
    const float *values = dpt_tensor_data(x);
    for (int64_t channel = 0; channel < channels; channel++) {
        guess[channel] = values[channel];
    }
    for (int64_t sample = 1; sample < SAMPLED_ROWS; sample++) {
        const float *row = values + rows_of(x) * sample / SAMPLED_ROWS * channels;
        for (int64_t channel = 0; channel < channels; channel++) {
            guess[channel] += (row[channel] - values[channel]) / SAMPLED_ROWS;
        }
    }
}

/* Sums are taken about a guess at the mean, so that a large mean does not swamp the variance. */
static dpt_status measure(const dpt_tensor *x, const dpt_tensor *moments) {
    const int64_t channels = channels_of(x);
    const double count = (double)rows_of(x);
    if (count == 0) {
        return dpt_cpu_fill(moments, 0);
    }
    DPT_SCOPED guess = {0};
    DPT_TRY(dpt_cpu_scratch(&guess, channels));
    guess_mean(x, dpt_tensor_data(&guess));
    const dpt_norm_task task = {
        .channels = channels, .x = dpt_tensor_data(x), .guess = dpt_tensor_data(&guess)};
    DPT_SCOPED totals = {0};
    DPT_TRY(dpt_cpu_sum_columns(dpt_simd_chosen()->norm_moment_rows, &task, rows_of(x),
                                2 * channels, &totals));
    const double *sums = dpt_tensor_data(&totals);
    float *result = dpt_tensor_data(moments);
    for (int64_t channel = 0; channel < channels; channel++) {
        const double offset = sums[channel] / count;
        const double squares = sums[channels + channel] - offset * sums[channel];
        result[DPT_MOMENT_COUNT * channels + channel] = (float)count;
        result[DPT_MOMENT_MEAN * channels + channel] = (float)(task.guess[channel] + offset);
        result[DPT_MOMENT_SQUARES * channels + channel] = squares < 0 ? 0 : (float)squares;
    }
    return DPT_OK;
}

dpt_status dpt_cpu_norm_coefficients(const dpt_norm_state *state, const dpt_tensor *moments,
                                     const dpt_tensor *coefficients) {
    const dpt_norm_arrays arrays = dpt_norm_arrays_of(state, moments, coefficients);
    for (int64_t channel = 0; channel < arrays.channels; channel++) {
        dpt_norm_settle(&arrays, channel);
    }
    return DPT_OK;
}

dpt_status dpt_cpu_norm_moments(const dpt_norm_state *state, const dpt_tensor *x,
                                const dpt_tensor *moments, const dpt_tensor *coefficients) {
    DPT_TRY(measure(x, moments));
    return dpt_tensor_exists(coefficients) ? dpt_cpu_norm_coefficients(state, moments, coefficients)
                                           : DPT_OK;
}

dpt_status dpt_cpu_norm_apply(const dpt_tensor *x, const dpt_tensor *coefficients,
                              const dpt_tensor *residual, bool relu, const dpt_tensor *y) {
    const dpt_norm_task task = {.channels = channels_of(x),
                                .relu = relu,
                                .x = dpt_tensor_data(x),
                                .coefficients = dpt_tensor_data(coefficients),
                                .residual = dpt_tensor_data(residual),
                                .y = dpt_tensor_data(y)};
    dpt_threads_run(dpt_simd_chosen()->norm_apply_job, &task, rows_of(x),
                    dpt_rows_per_job(task.channels));
    return DPT_OK;
}

static dpt_norm_task backward_task(const dpt_norm_gradient *gradient) {
    return (dpt_norm_task){.channels = channels_of(&gradient->x),
                           .relu = gradient->relu,
                           .x = dpt_tensor_data(&gradient->x),
                           .coefficients = dpt_tensor_elements(&gradient->coefficients),
                           .dy = dpt_tensor_data(&gradient->dy)};
}

dpt_status dpt_cpu_norm_backward_sums(const dpt_norm_gradient *gradient,
                                      const dpt_norm_extras *extras, const dpt_tensor *sums) {
    dpt_norm_task task = backward_task(gradient);
    task.y = dpt_tensor_data(&extras->y);
    task.masked = dpt_tensor_data(&extras->masked);
    const int64_t channels = task.channels;
    DPT_SCOPED totals = {0};
    DPT_TRY(dpt_cpu_sum_columns(dpt_simd_chosen()->norm_gradient_rows, &task, rows_of(&gradient->x),
                                2 * channels, &totals));
    const double *total = dpt_tensor_data(&totals);
    const float *inverse_deviation = task.coefficients + DPT_NORM_INVERSE_DEVIATION * channels;
    float *result = dpt_tensor_data(sums);
    for (int64_t channel = 0; channel < channels; channel++) {
        const float dscale = (float)(total[channels + channel] * inverse_deviation[channel]);
        const float dshift = (float)total[channel];
        result[DPT_SUM_SCALE * channels + channel] = dscale;
        result[DPT_SUM_SHIFT * channels + channel] = dshift;
        dpt_cpu_deliver(&extras->dscale, channel, dscale);
        dpt_cpu_deliver(&extras->dshift, channel, dshift);
        dpt_cpu_deliver(&extras->dbias, channel,
                        dpt_norm_bias_gradient(task.coefficients + channel, channels, dshift));
    }
    return DPT_OK;
}

dpt_status dpt_cpu_norm_backward(const dpt_norm_gradient *gradient, const dpt_tensor *sums,
                                 const dpt_tensor *dx) {
    dpt_norm_task task = backward_task(gradient);
    const int64_t channels = task.channels;
    DPT_SCOPED corrections = {0};
    DPT_TRY(dpt_cpu_scratch(&corrections, 2 * channels));
    float *offset = dpt_tensor_data(&corrections);
    float *slope = offset + channels;
    const float *total = dpt_tensor_data(sums);
    for (int64_t channel = 0; channel < channels; channel++) {
        const float *coefficient = task.coefficients + channel;
        const float inverse_count = coefficient[DPT_NORM_INVERSE_COUNT * channels];
        offset[channel] = total[DPT_SUM_SHIFT * channels + channel] * inverse_count;
        slope[channel] = total[DPT_SUM_SCALE * channels + channel] * inverse_count *
                         coefficient[DPT_NORM_INVERSE_DEVIATION * channels];
    }
    task.offset = offset;
    task.slope = slope;
    task.dx = dpt_tensor_data(dx);
    dpt_threads_run(dpt_simd_chosen()->norm_backward_job, &task, rows_of(&gradient->x),
                    dpt_rows_per_job(channels));
    return DPT_OK;
}
