/* How an op's backward function hands gradients to its inputs. */
#include "ops/broadcast.h"
#include "ops/tape.h"

dpt_status dpt_call_reuse(const dpt_tensor *dy, dpt_tensor *result) {
    if (dpt_tensor_is_sole_owner(dy)) {
        *result = dpt_tensor_detach(dy);
        return DPT_OK;
    }
    return dpt_tensor_create_like(result, dy);
}

/* A gradient that was passed on as it came may be another node's too. */
static dpt_status make_writable(dpt_node *node) {
    if (!node->call.op || dpt_tensor_is_sole_owner(&node->gradient)) {
        node->gradient.storage->version++;
        return DPT_OK;
    }
    DPT_SCOPED shared = dpt_tensor_take(&node->gradient);
    DPT_TRY(dpt_tensor_create_like(&node->gradient, &shared));
    return dpt_tensor_copy(&node->gradient, &shared);
}

/* `outline` gives the gradient's type and shape. */
static dpt_status open_target(dpt_node *node, dpt_device *device, const dpt_tensor *outline,
                              dpt_target *target) {
    const bool has_gradient = dpt_tensor_exists(&node->gradient);
    DPT_REQUIRE(!has_gradient || dpt_tensor_device(&node->gradient) == device,
                "a parameter has moved to another device since it was used");
    DPT_TRY(has_gradient
                ? make_writable(node)
                : dpt_tensor_create(&node->gradient, device, outline->dtype, &outline->shape));
    *target = (dpt_target){node->gradient, has_gradient};
    return DPT_OK;
}

dpt_status dpt_call_target(dpt_call *call, int index, dpt_target *target) {
    const dpt_input *input = &call->inputs[index];
    const dpt_tensor outline = {.dtype = input->given_dtype, .shape = input->value.shape};
    *target = (dpt_target){0};
    return input->source ? open_target(input->source, call->device, &outline, target) : DPT_OK;
}

dpt_status dpt_call_target_reusing(dpt_call *call, int index, const dpt_tensor *dy,
                                   dpt_target *target) {
    dpt_node *source = call->inputs[index].source;
    if (!source || dpt_tensor_exists(&source->gradient)) {
        return dpt_call_target(call, index, target);
    }
    DPT_TRY(dpt_call_reuse(dy, &source->gradient));
    *target = (dpt_target){source->gradient, false};
    return DPT_OK;
}

dpt_status dpt_tape_add_gradient(dpt_node *node, const dpt_tensor *gradient) {
    if (!dpt_tensor_exists(&node->gradient) &&
        (node->call.op || dpt_tensor_is_sole_owner(gradient))) {
        node->gradient = dpt_tensor_detach(gradient);
        return DPT_OK;
    }
    dpt_target target;
    DPT_TRY(open_target(node, dpt_tensor_device(gradient), gradient, &target));
    return target.accumulate ? dpt_combine_into(DPT_ADD, &target.tensor, gradient, &target.tensor)
                             : dpt_tensor_copy(&target.tensor, gradient);
}

dpt_status dpt_call_give(dpt_call *call, int index, dpt_tensor *gradient) {
    DPT_SCOPED given = dpt_tensor_take(gradient);
    const dpt_input *input = &call->inputs[index];
    if (!input->source) {
        return DPT_OK;
    }
    DPT_SCOPED brought = {0};
    DPT_TRY(dpt_op_bring(&given, input->given_device, input->given_dtype, &brought));
    dpt_tensor_release(&given);
    brought.shape = input->value.shape;
    return dpt_tape_add_gradient(input->source, &brought);
}
