/* Multi-head self-attention. Backward works the scores out again, so what is kept grows with the
 * number of tokens and not with its square. */
#include <inttypes.h>

#include "ops/catalog.h"

enum { BATCH, TOKENS, FEATURES };

typedef struct attention_settings {
    int64_t heads;
} attention_settings;

static const attention_settings defaults = {0};

static dpt_status check(dpt_call *call) {
    const int64_t heads = ((const attention_settings *)dpt_call_settings(call))->heads;
    const dpt_shape *qkv = &dpt_call_input(call, 0)->shape;
    DPT_REQUIRE(qkv->rank == 3 && qkv->dims[TOKENS] > 0 && qkv->dims[FEATURES] > 0 &&
                    qkv->dims[FEATURES] % DPT_QKV_SECTIONS == 0,
                "qkv must be {batch, tokens, 3 * width}, not shape %s", DPT_SHAPE_TEXT(qkv));
    const int64_t width = qkv->dims[FEATURES] / DPT_QKV_SECTIONS;
    DPT_REQUIRE(heads > 0 && width % heads == 0,
                "heads (%" PRId64 ") must divide the width of %" PRId64, heads, width);
    call->output.shape = (dpt_shape){3, {qkv->dims[BATCH], qkv->dims[TOKENS], width}};
    return DPT_OK;
}

static dpt_attention attention_of(dpt_call *call) {
    const int64_t heads = ((const attention_settings *)dpt_call_settings(call))->heads;
    const int64_t *dims = call->output.shape.dims;
    return (dpt_attention){.batch = dims[BATCH],
                           .tokens = dims[TOKENS],
                           .heads = heads,
                           .head_size = dims[FEATURES] / heads,
                           .qkv = *dpt_call_input(call, 0),
                           .y = call->output,
                           .log_sums = call->saved};
}

static dpt_status forward(dpt_call *call) {
    dpt_attention attention = attention_of(call);
    const dpt_shape queries = {3, {attention.batch, attention.heads, attention.tokens}};
    DPT_TRY(dpt_tensor_create(&call->saved, call->device, DPT_F32, &queries));
    attention.log_sums = call->saved;
    return call->kernels->attend(&attention);
}

static dpt_status backward(dpt_call *call, dpt_tensor *dy) {
    const dpt_attention attention = attention_of(call);
    DPT_SCOPED dqkv = {0};
    DPT_TRY(dpt_tensor_create_like(&dqkv, &attention.qkv));
    DPT_TRY(call->kernels->attend_backward(&attention, dy, &dqkv));
    return dpt_call_give(call, 0, &dqkv);
}

/* The scores, and the weighted sums. */
static double flops(dpt_call *call) {
    return 2 * 2 * (double)dpt_tensor_count(&call->output) *
           (double)call->output.shape.dims[TOKENS];
}

const dpt_op dpt_op_self_attention = {
    .name = "self_attention",
    .inputs = {"qkv"},
    .settings = {DPT_REQUIRED(attention_settings, heads, DPT_SETTING_INTEGER)},
    .positional_settings = 1,
    DPT_DEFAULTS(defaults),
    .keeps = DPT_KEEP(0) | DPT_KEEP_OUTPUT,
    .check = check,
    .forward = forward,
    .backward = backward,
    .flops = flops,
};
