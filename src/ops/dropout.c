/* Dropout. Backward draws the mask again instead of keeping it. */
#include "core/context.h"
#include "dist/dist.h"
#include "ops/catalog.h"

typedef struct dropout_settings {
    double rate;
    dpt_mask mask;
} dropout_settings;

static const dropout_settings defaults = {0};

static dpt_status check(dpt_call *call) {
    const dropout_settings *settings = dpt_call_settings(call);
    DPT_REQUIRE(settings->rate >= 0 && settings->rate < 1 && (float)settings->rate < 1,
                "rate must be at least 0 and below 1, not %g", settings->rate);
    call->output.shape = dpt_call_input(call, 0)->shape;
    return DPT_OK;
}

/* An element's place in the global batch decides its fate, whichever rank holds it. */
static int64_t offset_in_batch(const dpt_tensor *x) {
    const int64_t count = dpt_tensor_count(x);
    return dpt_context_share() ? dpt_context_noise_offset(count) : dpt_dist_rank() * count;
}

static dpt_status apply_mask(dpt_call *call) {
    const dropout_settings *settings = dpt_call_settings(call);
    return call->kernels->dropout(&settings->mask, dpt_call_input(call, 0), &call->output);
}

static dpt_status forward(dpt_call *call) {
    dropout_settings *settings = dpt_call_settings(call);
    const dpt_tensor *x = dpt_call_input(call, 0);
    settings->mask = (dpt_mask){dpt_context_noise_key(), offset_in_batch(x), (float)settings->rate};
    return apply_mask(call);
}

static dpt_status backward(dpt_call *call, dpt_tensor *dy) {
    const dropout_settings *settings = dpt_call_settings(call);
    DPT_SCOPED dx = {0};
    DPT_TRY(dpt_call_reuse(dy, &dx));
    DPT_TRY(call->kernels->dropout(&settings->mask, dy, &dx));
    return dpt_call_give(call, 0, &dx);
}

const dpt_op dpt_op_dropout = {
    .name = "dropout",
    .inputs = {"x"},
    .settings = {DPT_REQUIRED(dropout_settings, rate, DPT_SETTING_NUMBER)},
    .positional_settings = 1,
    DPT_DEFAULTS(defaults),
    .check = check,
    .forward = forward,
    .repeat = apply_mask,
    .repeat_reads = DPT_KEEP(0),
    .backward = backward,
};
