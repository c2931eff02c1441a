/* Batch normalisation over the last dimension, fused with the bias before it and with the residual
 * sum and ReLU after it. */
#include "dist/link.h"
#include "ops/catalog.h"
#include "ops/collectives.h"
#include "ops/rehearsal.h"
#include "ops/window.h"

enum { X, SCALE, SHIFT, MOVING_MEAN, MOVING_VARIANCE, RESIDUAL, BIAS };

typedef struct norm_settings {
    bool training, sync, relu;
    double momentum, epsilon;
} norm_settings;

static const norm_settings defaults = {.momentum = 0.99, .epsilon = 1e-3};

static int64_t channels_of(const dpt_call *call) {
    const dpt_shape *shape = &dpt_call_input(call, X)->shape;
    return shape->dims[shape->rank - 1];
}

static dpt_status create_rows(const dpt_call *call, int64_t rows, dpt_tensor *tensor) {
    return dpt_tensor_create(tensor, call->device, DPT_F32,
                             &(dpt_shape){2, {rows, channels_of(call)}});
}

static bool is_synchronised(dpt_call *call) {
    const norm_settings *settings = dpt_call_settings(call);
    return settings->training && settings->sync && dpt_link_is_needed(call->device);
}

static dpt_status check(dpt_call *call) {
    const norm_settings *settings = dpt_call_settings(call);
    const dpt_shape *x = &dpt_call_input(call, X)->shape;
    DPT_REQUIRE(x->rank >= 2 && channels_of(call) > 0,
                "the input must be {batch, ..., channels}, not shape %s", DPT_SHAPE_TEXT(x));
    for (int input = SCALE; input <= MOVING_VARIANCE; input++) {
        DPT_TRY(dpt_check_per_channel(call, input, channels_of(call)));
    }
    DPT_TRY(dpt_check_per_channel(call, BIAS, channels_of(call)));
    DPT_REQUIRE(call->inputs[MOVING_MEAN].given_dtype == DPT_F32 &&
                    call->inputs[MOVING_VARIANCE].given_dtype == DPT_F32,
                "the moving statistics must be f32");
    DPT_REQUIRE(settings->momentum >= 0 && settings->momentum <= 1,
                "momentum must be from 0 to 1, not %g", settings->momentum);
    DPT_TRY(dpt_check_epsilon(settings->epsilon));
    const dpt_tensor *residual = dpt_call_input(call, RESIDUAL);
    if (dpt_tensor_exists(residual)) {
        DPT_REQUIRE(dpt_shape_equal(&residual->shape, x),
                    "the residual has shape %s but the input has %s",
                    DPT_SHAPE_TEXT(&residual->shape), DPT_SHAPE_TEXT(x));
        /* Otherwise x alone tells what ReLU cut, and the output can go when its user is done. */
        call->keeps |= settings->relu ? DPT_KEEP_OUTPUT : 0;
    }
    /* The extra pass is a hundredth of a step on a CPU, but a card's time goes in such passes. */
    call->is_cheap_to_repeat = !dpt_tensor_exists(residual) && dpt_rehearsal_device(call)->is_host;
    call->output.shape = *x;
    return DPT_OK;
}

/* Each rank fills its own rows among zeros, so that a sum gathers them all, exactly. */
static dpt_status settle_with_all_ranks(dpt_call *call, const dpt_norm_state *state) {
    const dpt_shape own = {2, {DPT_MOMENT_ROWS, channels_of(call)}};
    DPT_SCOPED moments = {0};
    DPT_SCOPED mine = {0};
    DPT_TRY(create_rows(call, (int64_t)DPT_MOMENT_ROWS * dpt_dist_size(), &moments));
    DPT_TRY(call->kernels->fill(&moments, 0));
    DPT_TRY(
        dpt_tensor_create_within(&mine, &moments, dpt_dist_rank() * dpt_shape_count(&own), &own));
    DPT_TRY(call->kernels->norm_moments(state, dpt_call_input(call, X), &mine, &(dpt_tensor){0}));
    DPT_TRY(dpt_tensor_sum_in_step("batch_norm", &moments));
    return call->kernels->norm_coefficients(state, &moments, &call->saved);
}

static dpt_status settle_from_batch(dpt_call *call, const dpt_norm_state *state) {
    state->moving_mean.storage->version++;
    state->moving_variance.storage->version++;
    if (is_synchronised(call)) {
        return settle_with_all_ranks(call, state);
    }
    DPT_SCOPED moments = {0};
    DPT_TRY(create_rows(call, DPT_MOMENT_ROWS, &moments));
    return call->kernels->norm_moments(state, dpt_call_input(call, X), &moments, &call->saved);
}

static dpt_status apply_coefficients(dpt_call *call) {
    const norm_settings *settings = dpt_call_settings(call);
    return call->kernels->norm_apply(dpt_call_input(call, X), &call->saved,
                                     dpt_call_input(call, RESIDUAL), settings->relu, &call->output);
}

static dpt_status forward(dpt_call *call) {
    const norm_settings *settings = dpt_call_settings(call);
    const dpt_norm_state state = {.scale = *dpt_call_input(call, SCALE),
                                  .shift = *dpt_call_input(call, SHIFT),
                                  .moving_mean = *dpt_call_input(call, MOVING_MEAN),
                                  .moving_variance = *dpt_call_input(call, MOVING_VARIANCE),
                                  .bias = *dpt_call_input(call, BIAS),
                                  .momentum = (float)settings->momentum,
                                  .epsilon = (float)settings->epsilon};
    DPT_TRY(create_rows(call, DPT_NORM_ROWS, &call->saved));
    DPT_TRY(settings->training
                ? settle_from_batch(call, &state)
                : call->kernels->norm_coefficients(&state, &(dpt_tensor){0}, &call->saved));
    return apply_coefficients(call);
}

/* The parameters get this rank's sums, since their gradients are summed across ranks later. */
static dpt_status sum_gradient(dpt_call *call, const dpt_norm_gradient *gradient,
                               const dpt_tensor *masked, dpt_tensor *sums) {
    dpt_norm_extras extras = {.y = call->output, .masked = *masked};
    DPT_TRY(dpt_call_target(call, SCALE, &extras.dscale));
    DPT_TRY(dpt_call_target(call, SHIFT, &extras.dshift));
    DPT_TRY(dpt_call_target(call, BIAS, &extras.dbias));
    DPT_TRY(create_rows(call, DPT_SUM_ROWS, sums));
    DPT_TRY(call->kernels->norm_backward_sums(gradient, &extras, sums));
    return is_synchronised(call) ? dpt_tensor_sum_in_step("the backward pass of batch_norm", sums)
                                 : DPT_OK;
}

/* After a residual sum, the first pass leaves ReLU's mask applied to dy. That is the residual's
 * gradient, and spares the second pass reading the output. */
static dpt_status backward(dpt_call *call, dpt_tensor *dy) {
    const norm_settings *settings = dpt_call_settings(call);
    const bool masks_dy = call->keeps & DPT_KEEP_OUTPUT;
    dpt_norm_gradient gradient = {*dpt_call_input(call, X), call->saved, *dy,
                                  settings->relu && !masks_dy};
    DPT_SCOPED sums = {0};
    DPT_SCOPED masked = {0};
    if (masks_dy) {
        DPT_TRY(dpt_call_reuse(dy, &masked));
    }
    DPT_TRY(sum_gradient(call, &gradient, &masked, &sums));
    if (masks_dy) {
        dpt_tensor_release(dy);
        *dy = dpt_tensor_take(&masked);
        gradient.dy = *dy;
    }
    DPT_SCOPED dresidual = dpt_call_wants(call, RESIDUAL) ? dpt_tensor_detach(dy) : (dpt_tensor){0};
    DPT_SCOPED dx = {0};
    DPT_TRY(dpt_call_reuse(dy, &dx));
    DPT_TRY(call->kernels->norm_backward(&gradient, &sums, &dx));
    dpt_tensor_release(dy);
    DPT_TRY(dpt_call_give(call, RESIDUAL, &dresidual));
    return dpt_call_give(call, X, &dx);
}

const dpt_op dpt_op_batch_norm = {
    .name = "batch_norm",
    .inputs = {"x", "scale", "shift", "moving_mean", "moving_variance", "residual", "bias"},
    .optional_inputs = 2,
    .companions = 1U << RESIDUAL,
    .settings = {DPT_OPTIONAL(norm_settings, training, DPT_SETTING_BOOLEAN),
                 DPT_OPTIONAL(norm_settings, momentum, DPT_SETTING_NUMBER),
                 DPT_OPTIONAL(norm_settings, epsilon, DPT_SETTING_NUMBER),
                 DPT_OPTIONAL(norm_settings, sync, DPT_SETTING_BOOLEAN),
                 DPT_OPTIONAL(norm_settings, relu, DPT_SETTING_BOOLEAN)},
    DPT_DEFAULTS(defaults),
    .keeps = DPT_KEEP(X),
    .check = check,
    .forward = forward,
    .repeat = apply_coefficients,
    .repeat_reads = DPT_KEEP(X) | DPT_KEEP(RESIDUAL),
    .backward = backward,
};
