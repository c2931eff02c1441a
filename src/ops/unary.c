/* Functions of one element. */
#include "ops/catalog.h"

typedef struct constants {
    double min, max, slope;
} constants;

static const constants usual = {-INFINITY, INFINITY, 1};
static const constants leaky = {-INFINITY, INFINITY, 0.3};

static dpt_unary unary_of(dpt_call *call) {
    const constants *given = dpt_call_settings(call);
    return (dpt_unary){call->op->variant, (float)given->min, (float)given->max,
                       (float)given->slope};
}

static dpt_status check(dpt_call *call) {
    const constants *given = dpt_call_settings(call);
    DPT_REQUIRE(given->min <= given->max, "min (%g) must be at most max (%g)", given->min,
                given->max);
    DPT_REQUIRE(fabs(given->slope) <= FLT_MAX, "%s must be a finite number, not %g",
                call->op->settings[0].name, given->slope);
    call->output.shape = dpt_call_input(call, 0)->shape;
    call->keeps = dpt_unary_keeps_output(call->op->variant) ? DPT_KEEP_OUTPUT : DPT_KEEP(0);
    return DPT_OK;
}

static dpt_status forward(dpt_call *call) {
    const dpt_unary unary = unary_of(call);
    return call->kernels->unary(&unary, dpt_call_input(call, 0), &call->output);
}

static dpt_status backward(dpt_call *call, dpt_tensor *dy) {
    const dpt_unary unary = unary_of(call);
    const dpt_tensor *kept =
        call->keeps == DPT_KEEP_OUTPUT ? &call->output : dpt_call_input(call, 0);
    DPT_SCOPED dx = {0};
    DPT_TRY(dpt_call_reuse(dy, &dx));
    DPT_TRY(call->kernels->unary_backward(&unary, kept, dy, &dx));
    return dpt_call_give(call, 0, &dx);
}

#define UNARY_WITH(op_name, kind, initial)                                                         \
    .name = (op_name), .variant = (kind), .inputs = {"x"}, .is_method = true,                      \
    .typing = DPT_AS_FLOAT, DPT_DEFAULTS(initial), .check = check, .forward = forward,             \
    .backward = backward
#define UNARY(op_name, kind) UNARY_WITH(op_name, kind, usual)

const dpt_op dpt_op_neg = {UNARY("neg", DPT_NEG)};
const dpt_op dpt_op_abs = {UNARY("abs", DPT_ABS)};
const dpt_op dpt_op_exp = {UNARY("exp", DPT_EXP)};
const dpt_op dpt_op_log = {UNARY("log", DPT_LOG)};
const dpt_op dpt_op_sqrt = {UNARY("sqrt", DPT_SQRT)};
const dpt_op dpt_op_relu = {UNARY("relu", DPT_RELU)};
const dpt_op dpt_op_sigmoid = {UNARY("sigmoid", DPT_SIGMOID)};
const dpt_op dpt_op_tanh = {UNARY("tanh", DPT_TANH)};
const dpt_op dpt_op_clamp = {
    UNARY("clamp", DPT_CLAMP),
    .settings = {DPT_OPTIONAL(constants, min, DPT_SETTING_NUMBER),
                 DPT_OPTIONAL(constants, max, DPT_SETTING_NUMBER)},
    .positional_settings = 2,
};
const dpt_op dpt_op_gelu = {UNARY("gelu", DPT_GELU)};
const dpt_op dpt_op_silu = {UNARY("silu", DPT_SILU)};
const dpt_op dpt_op_elu = {
    UNARY("elu", DPT_ELU),
    .settings = {{"alpha", DPT_SETTING_NUMBER, offsetof(constants, slope), false}},
    .positional_settings = 1,
};
const dpt_op dpt_op_leaky_relu = {
    UNARY_WITH("leaky_relu", DPT_LEAKY_RELU, leaky),
    .settings = {DPT_OPTIONAL(constants, slope, DPT_SETTING_NUMBER)},
    .positional_settings = 1,
};
