/* Arithmetic and comparisons between two tensors, with broadcasting. */
#include "ops/broadcast.h"
#include "ops/catalog.h"

static dpt_status check(dpt_call *call) {
    if (dpt_binary_compares(call->op->variant)) {
        call->output.dtype = DPT_U8;
    }
    return dpt_broadcast_shapes(&dpt_call_input(call, 0)->shape, &dpt_call_input(call, 1)->shape,
                                &call->output.shape);
}

static dpt_status forward(dpt_call *call) {
    return dpt_combine_into(call->op->variant, dpt_call_input(call, 0), dpt_call_input(call, 1),
                            &call->output);
}

static dpt_status times_partial(const dpt_call *call, dpt_binary partial, const dpt_tensor *dy,
                                dpt_tensor *gradient) {
    DPT_TRY(dpt_combine_new(partial, dpt_call_input(call, 0), dpt_call_input(call, 1), gradient));
    return dpt_combine_into(DPT_MUL, gradient, dy, gradient);
}

/* The gradient by one operand, still in the output's shape. */
static dpt_status operand_gradient(const dpt_call *call, int operand, const dpt_tensor *dy,
                                   dpt_tensor *gradient) {
    const bool is_a = operand == 0;
    switch (call->op->variant) {
    case DPT_MUL:
        return dpt_combine_new(DPT_MUL, dy, dpt_call_input(call, 1 - operand), gradient);
    case DPT_DIV:
        return is_a ? dpt_combine_new(DPT_DIV, dy, dpt_call_input(call, 1), gradient)
                    : times_partial(call, DPT_DIV_BY_B, dy, gradient);
    case DPT_POW:
        return times_partial(call, is_a ? DPT_POW_BY_A : DPT_POW_BY_B, dy, gradient);
    case DPT_MAXIMUM:
        return times_partial(call, is_a ? DPT_MAXIMUM_BY_A : DPT_MAXIMUM_BY_B, dy, gradient);
    case DPT_MINIMUM:
        return times_partial(call, is_a ? DPT_MAXIMUM_BY_B : DPT_MAXIMUM_BY_A, dy, gradient);
    default:
        break;
    }
    if (call->op->variant == DPT_SUB && !is_a) {
        DPT_TRY(dpt_tensor_create_like(gradient, dy));
        return call->kernels->unary(&(dpt_unary){.kind = DPT_NEG}, dy, gradient);
    }
    *gradient = dpt_tensor_detach(dy);
    return DPT_OK;
}

static dpt_status backward(dpt_call *call, dpt_tensor *dy) {
    for (int operand = 0; operand < 2; operand++) {
        if (dpt_call_wants(call, operand)) {
            DPT_SCOPED gradient = {0};
            DPT_TRY(operand_gradient(call, operand, dy, &gradient));
            DPT_TRY(dpt_sum_to_shape(&gradient, &dpt_call_input(call, operand)->shape));
            DPT_TRY(dpt_call_give(call, operand, &gradient));
        }
    }
    return DPT_OK;
}

/* A product keeps an operand only for the other's gradient, so `x * 2` lets x go. */
static dpt_status check_product(dpt_call *call) {
    call->keeps =
        (dpt_call_wants(call, 1) ? DPT_KEEP(0) : 0) | (dpt_call_wants(call, 0) ? DPT_KEEP(1) : 0);
    return check(call);
}

/* Likewise `x / 2`. */
static dpt_status check_quotient(dpt_call *call) {
    call->keeps = DPT_KEEP(1) | (dpt_call_wants(call, 1) ? DPT_KEEP(0) : 0);
    return check(call);
}

#define BINARY(op_name, kind, op_typing)                                                           \
    .name = (op_name), .variant = (kind), .inputs = {"a", "b"}, .takes_numbers = true,             \
    .is_method = true, .typing = (op_typing), .forward = forward

#define LINEAR .check = check, .backward = backward
#define NONLINEAR LINEAR, .keeps = DPT_KEEP(0) | DPT_KEEP(1)

const dpt_op dpt_op_add = {BINARY("add", DPT_ADD, DPT_AS_NUMBERS), LINEAR};
const dpt_op dpt_op_sub = {BINARY("sub", DPT_SUB, DPT_AS_NUMBERS), LINEAR};
const dpt_op dpt_op_mul = {BINARY("mul", DPT_MUL, DPT_AS_NUMBERS), .check = check_product,
                           .backward = backward};
const dpt_op dpt_op_div = {BINARY("div", DPT_DIV, DPT_AS_FLOAT), .check = check_quotient,
                           .backward = backward};
const dpt_op dpt_op_pow = {BINARY("pow", DPT_POW, DPT_AS_FLOAT), NONLINEAR};
const dpt_op dpt_op_maximum = {BINARY("maximum", DPT_MAXIMUM, DPT_AS_NUMBERS), NONLINEAR};
const dpt_op dpt_op_minimum = {BINARY("minimum", DPT_MINIMUM, DPT_AS_NUMBERS), NONLINEAR};
const dpt_op dpt_op_eq = {BINARY("eq", DPT_EQ, DPT_AS_NUMBERS), .check = check};
const dpt_op dpt_op_ne = {BINARY("ne", DPT_NE, DPT_AS_NUMBERS), .check = check};
const dpt_op dpt_op_lt = {BINARY("lt", DPT_LT, DPT_AS_NUMBERS), .check = check};
const dpt_op dpt_op_le = {BINARY("le", DPT_LE, DPT_AS_NUMBERS), .check = check};
const dpt_op dpt_op_gt = {BINARY("gt", DPT_GT, DPT_AS_NUMBERS), .check = check};
const dpt_op dpt_op_ge = {BINARY("ge", DPT_GE, DPT_AS_NUMBERS), .check = check};
