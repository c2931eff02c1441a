#include "ops/recompute.h"

/* The source of the first input among `wanted` that is gone and cannot be had from it yet. */
static dpt_node *first_missing(const dpt_call *call, unsigned wanted) {
    for (int index = 0; index < call->input_count; index++) {
        const dpt_input *input = &call->inputs[index];
        if (input->is_recomputed && dpt_call_is_among(call, index, wanted) &&
            !dpt_tensor_exists(&input->source->call.output)) {
            return input->source;
        }
    }
    return NULL;
}

static dpt_status fetch_inputs(dpt_call *call, unsigned wanted) {
    for (int index = 0; index < call->input_count; index++) {
        dpt_input *input = &call->inputs[index];
        if (input->is_recomputed && dpt_call_is_among(call, index, wanted)) {
            const dpt_tensor outline = input->value;
            DPT_TRY(dpt_op_cast(&input->source->call.output, outline.dtype, &input->value));
            input->value.shape = outline.shape;
            input->version = input->value.storage->version;
            input->is_recomputed = false;
        }
    }
    return DPT_OK;
}

/* Through a stack of its own, since a block may be a long chain. A result stays with its call until
 * that call's backward, which comes after those of all that read it. */
static dpt_status restore_output(dpt_node *wanted) {
    wanted->next = NULL;
    for (dpt_node *top = wanted; top;) {
        dpt_call *call = &top->call;
        dpt_node *missing = first_missing(call, dpt_op_repeat_reads(call->op));
        if (missing) {
            missing->next = top;
            top = missing;
            continue;
        }
        DPT_TRY(fetch_inputs(call, dpt_op_repeat_reads(call->op)));
        DPT_TRY(dpt_op_repeat(call));
        call->output_version = call->output.storage->version;
        top = top->next;
    }
    return DPT_OK;
}

dpt_status dpt_recompute_prepare(dpt_node *node) {
    dpt_call *call = &node->call;
    if (!(call->keeps & DPT_KEEP_OUTPUT)) {
        dpt_tape_forget(&call->output);
    } else if (!dpt_tensor_exists(&call->output)) {
        DPT_TRY(restore_output(node));
    }
    for (dpt_node *missing = NULL; (missing = first_missing(call, call->keeps));) {
        DPT_TRY(restore_output(missing));
    }
    return fetch_inputs(call, call->keeps);
}
