/* Layer normalisation over the last dimension. */
#include "ops/catalog.h"
#include "ops/window.h"

enum { X, SCALE, SHIFT };

typedef struct norm_settings {
    double epsilon;
} norm_settings;

static const norm_settings defaults = {.epsilon = 1e-3};

static dpt_status check(dpt_call *call) {
    const norm_settings *settings = dpt_call_settings(call);
    const dpt_shape *x = &dpt_call_input(call, X)->shape;
    DPT_REQUIRE(x->rank >= 1 && x->dims[x->rank - 1] > 0,
                "the input must be {..., features}, not shape %s", DPT_SHAPE_TEXT(x));
    DPT_TRY(dpt_check_per_channel(call, SCALE, x->dims[x->rank - 1]));
    DPT_TRY(dpt_check_per_channel(call, SHIFT, x->dims[x->rank - 1]));
    DPT_TRY(dpt_check_epsilon(settings->epsilon));
    call->output.shape = *x;
    return DPT_OK;
}

static dpt_layer_norm norm_of(dpt_call *call) {
    const norm_settings *settings = dpt_call_settings(call);
    return (dpt_layer_norm){*dpt_call_input(call, X), *dpt_call_input(call, SCALE), call->saved,
                            (float)settings->epsilon};
}

static dpt_status forward(dpt_call *call) {
    const dpt_shape *x = &dpt_call_input(call, X)->shape;
    const dpt_shape statistics = {2, {dpt_shape_product(x, 0, x->rank - 1), DPT_ROW_STATISTICS}};
    DPT_TRY(dpt_tensor_create(&call->saved, call->device, DPT_F32, &statistics));
    const dpt_layer_norm norm = norm_of(call);
    return call->kernels->layer_norm(&norm, dpt_call_input(call, SHIFT), &call->output);
}

static dpt_status backward(dpt_call *call, dpt_tensor *dy) {
    const dpt_layer_norm norm = norm_of(call);
    dpt_target dscale;
    dpt_target dshift;
    dpt_target dx;
    DPT_TRY(dpt_call_target(call, SCALE, &dscale));
    DPT_TRY(dpt_call_target(call, SHIFT, &dshift));
    if (dpt_call_wants(call, SCALE) || dpt_call_wants(call, SHIFT)) {
        DPT_TRY(call->kernels->layer_norm_backward_sums(&norm, dy, &dscale, &dshift));
    }
    DPT_TRY(dpt_call_target_reusing(call, X, dy, &dx));
    return dpt_call_wants(call, X) ? call->kernels->layer_norm_backward(&norm, dy, &dx) : DPT_OK;
}

const dpt_op dpt_op_layer_norm = {
    .name = "layer_norm",
    .inputs = {"x", "scale", "shift"},
    .settings = {DPT_OPTIONAL(norm_settings, epsilon, DPT_SETTING_NUMBER)},
    DPT_DEFAULTS(defaults),
    .keeps = DPT_KEEP(X) | DPT_KEEP(SCALE),
    .check = check,
    .forward = forward,
    .backward = backward,
};
