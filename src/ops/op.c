#include "ops/op.h"

#include <string.h>

#include "core/profile.h"
#include "ops/rehearsal.h"

static bool tracing;

bool dpt_op_set_tracing(bool is_tracing) {
    const bool previous = tracing;
    tracing = is_tracing;
    return previous;
}

dpt_status dpt_op_check_usable(const dpt_tensor *tensor) {
    DPT_REQUIRE(tracing || dpt_tensor_device(tensor) != dpt_device_placeholder(),
                "a tensor has no data: it was kept from the pass that only works out shapes");
    return DPT_OK;
}

dpt_status dpt_op_full(dpt_tensor *y, dpt_device *device, dpt_dtype dtype, const dpt_shape *shape,
                       double value) {
    DPT_SCOPED result = {0};
    DPT_TRY(dpt_tensor_create(&result, device, dtype, shape));
    if (device->kernels) {
        DPT_TRY(device->kernels->fill(&result, value));
    }
    *y = dpt_tensor_take(&result);
    return DPT_OK;
}

/* One placeholder among the inputs makes the whole call a matter of shapes. */
static dpt_status find_device(dpt_call *call) {
    dpt_device *real = NULL;
    bool has_placeholder = false;
    for (int index = 0; index < call->input_count; index++) {
        const dpt_tensor *input = dpt_call_input(call, index);
        if (!dpt_tensor_exists(input)) {
            continue;
        }
        DPT_TRY(dpt_op_check_usable(input));
        dpt_device *device = dpt_tensor_device(input);
        if (device == dpt_device_placeholder()) {
            has_placeholder = true;
            continue;
        }
        DPT_REQUIRE(!real || real == device,
                    "the tensors are on different devices, %s and %s; move one with :to",
                    real->name, device->name);
        real = device;
    }
    call->device = has_placeholder || !real ? dpt_device_placeholder() : real;
    call->kernels = call->device->kernels;
    return DPT_OK;
}

static bool follows_activations(const dpt_op *op, int index) {
    return index == 0 || op->companions >> index & 1;
}

static dpt_dtype layer_type(const dpt_call *call) {
    for (int index = 0; index < call->input_count; index++) {
        if (follows_activations(call->op, index) && call->inputs[index].given_dtype == DPT_BF16) {
            return DPT_BF16;
        }
    }
    return DPT_F32;
}

static dpt_dtype result_type(const dpt_call *call) {
    const dpt_typing typing = call->op->typing;
    if (typing == DPT_AS_LAYER || typing == DPT_AS_PRODUCT) {
        return layer_type(call);
    }
    if (typing == DPT_FLOAT_AND_LABELS) {
        return DPT_F32;
    }
    dpt_dtype highest = typing == DPT_AS_COMMON ? DPT_U8 : DPT_I32;
    bool needs_float = typing == DPT_AS_FLOAT;
    for (int index = 0; index < call->input_count; index++) {
        const dpt_tensor *input = dpt_call_input(call, index);
        if (input->storage->is_number) {
            needs_float |= input->dtype == DPT_F32;
        } else if (input->dtype > highest) {
            highest = input->dtype;
        }
    }
    return needs_float && !dpt_dtype_is_float(highest) ? DPT_F32 : highest;
}

static dpt_status operand_type(const dpt_call *call, int index, dpt_dtype *dtype) {
    const dpt_op *op = call->op;
    const dpt_dtype given = call->inputs[index].given_dtype;
    *dtype = call->output.dtype;
    if (op->typing == DPT_FLOAT_AND_LABELS && index == 1) {
        DPT_REQUIRE(!dpt_dtype_is_float(given),
                    "%s must be integers, not %s; convert with :to \"i32\"", op->inputs[index],
                    dpt_dtype_names[given]);
        *dtype = DPT_I32;
    } else if (op->typing == DPT_AS_LAYER || op->typing == DPT_FLOAT_AND_LABELS) {
        DPT_REQUIRE(dpt_dtype_is_float(given),
                    "%s must be f32 or bf16, not %s; convert with :to \"f32\"", op->inputs[index],
                    dpt_dtype_names[given]);
        *dtype = op->typing == DPT_FLOAT_AND_LABELS ? given : *dtype;
        *dtype = follows_activations(op, index) ? *dtype : DPT_F32;
    } else if (op->takes_numbers && op->backward && dpt_dtype_is_float(*dtype)) {
        /* Arithmetic takes floats in any mix, so nothing is rounded before its result. */
        *dtype = dpt_dtype_is_float(given) ? given : DPT_F32;
    }
    return DPT_OK;
}

static dpt_status settle_type(dpt_call *call, int index) {
    dpt_dtype dtype = DPT_F32;
    DPT_TRY(operand_type(call, index, &dtype));
    DPT_SCOPED given = dpt_tensor_take(&call->inputs[index].value);
    return dpt_op_cast(&given, dtype, &call->inputs[index].value);
}

static dpt_status make_output(dpt_call *call, dpt_status (*fill)(dpt_call *call)) {
    const dpt_shape shape = call->output.shape;
    if (!fill) {
        call->output = dpt_tensor_detach(dpt_call_input(call, 0));
        call->output.shape = shape;
        return DPT_OK;
    }
    DPT_TRY(dpt_tensor_create(&call->output, call->device, call->output.dtype, &shape));
    if (!call->kernels) {
        return DPT_OK;
    }
    const double began = dpt_profile_begin(call->device);
    DPT_TRY(fill(call));
    dpt_profile_end(call->device, call->op->name, "forward", began);
    return DPT_OK;
}

dpt_status dpt_op_repeat(dpt_call *call) {
    const dpt_op *op = call->op;
    if (!op->repeat && call->kernels) {
        dpt_tensor_release(&call->saved);
    }
    const dpt_status status = make_output(call, op->repeat ? op->repeat : op->forward);
    if (status != DPT_OK) {
        dpt_tape_forget(&call->output);
    }
    return status;
}

static dpt_status run(dpt_call *call) {
    DPT_TRY(find_device(call));
    call->is_recorded &= call->kernels != NULL || dpt_rehearsal_is_on();
    call->output.dtype = result_type(call);
    for (int index = 0; index < call->input_count; index++) {
        if (dpt_tensor_exists(dpt_call_input(call, index))) {
            DPT_TRY(settle_type(call, index));
        }
    }
    DPT_TRY(call->op->check(call));
    return make_output(call, call->op->forward);
}

dpt_status dpt_op_apply(const dpt_op *op, const dpt_tensor *inputs, int count, const void *settings,
                        dpt_tensor *output) {
    dpt_node *node = NULL;
    DPT_TRY(dpt_tape_open(op, inputs, count, &node));
    if (op->settings_bytes > 0) {
        memcpy(&node->call.settings, settings ? settings : op->defaults, op->settings_bytes);
    }
    dpt_status status = run(&node->call);
    if (status == DPT_OK && tracing) {
        status = dpt_rehearsal_note(node);
    }
    if (status == DPT_OK) {
        *output = dpt_tape_close(node);
    } else {
        dpt_error_set("%s: %s", op->name, dpt_error_message());
    }
    dpt_history_release(&node->history);
    return status;
}
