#include "ops/rehearsal.h"

#include <math.h>
#include <stdlib.h>

#include "core/pool.h"
#include "ops/recompute.h"

static struct rehearsal {
    dpt_device *device; /* NULL while it is off */
    double bytes_before;
    dpt_costs costs;
    dpt_node **calls; /* the recorded ones, in order, each held */
    int64_t count, capacity;
} rehearsal;

bool dpt_rehearsal_is_on(void) {
    return rehearsal.device != NULL;
}

const dpt_device *dpt_rehearsal_device(const dpt_call *call) {
    return dpt_rehearsal_is_on() ? rehearsal.device : call->device;
}

/* Some tensors are real even now: casts of weights, and those that a layer makes for itself. */
static double live_bytes(void) {
    return dpt_tensor_placeholder_bytes() + (double)dpt_pool_measure(rehearsal.device).live -
           rehearsal.bytes_before;
}

/* As a pool does, it collects garbage before it grows. */
static void note_peak(double scratch) {
    if (live_bytes() + scratch > rehearsal.costs.peak_bytes) {
        dpt_pool_collect();
        rehearsal.costs.peak_bytes = fmax(rehearsal.costs.peak_bytes, live_bytes() + scratch);
    }
}

dpt_status dpt_rehearsal_begin(dpt_device *device) {
    DPT_REQUIRE(!dpt_rehearsal_is_on(), "the costs of another model are being worked out");
    dpt_pool_collect();
    rehearsal.device = device;
    rehearsal.bytes_before = live_bytes();
    return DPT_OK;
}

void dpt_rehearsal_end(void) {
    const struct rehearsal ended = rehearsal;
    rehearsal = (struct rehearsal){0};
    for (int64_t index = 0; index < ended.count; index++) {
        dpt_tape_spend(ended.calls[index]);
        dpt_history_release(&ended.calls[index]->history);
    }
    free(ended.calls);
}

/* The CPU's kernels work on an f32 copy of each bf16 tensor. */
static double widened(const dpt_tensor *tensor) {
    const bool is_widened =
        rehearsal.device->is_host && dpt_tensor_exists(tensor) && tensor->dtype == DPT_BF16;
    return is_widened ? (double)dpt_tensor_count(tensor) * sizeof(float) : 0;
}

/* For the tensors that the call holds. */
static double scratch_of(dpt_call *call, bool is_backward) {
    double bytes = widened(&call->output);
    for (int index = 0; index < call->input_count; index++) {
        bytes += widened(dpt_call_input(call, index));
    }
    if (call->op->scratch_bytes) {
        bytes += call->op->scratch_bytes(call, rehearsal.device, is_backward);
    }
    return call->op->forward ? bytes : 0;
}

static double flops_of(dpt_call *call) {
    return call->op->flops ? call->op->flops(call) : 0;
}

static dpt_status hold(dpt_node *node) {
    if (rehearsal.count == rehearsal.capacity) {
        const int64_t capacity = 2 * rehearsal.capacity + 64;
        dpt_node **calls = realloc(rehearsal.calls, capacity * sizeof(dpt_node *));
        if (!calls) {
            return DPT_FAIL_NO_MEMORY();
        }
        rehearsal.calls = calls;
        rehearsal.capacity = capacity;
    }
    rehearsal.calls[rehearsal.count++] = node;
    node->history.references++;
    return DPT_OK;
}

dpt_status dpt_rehearsal_note(dpt_node *node) {
    dpt_call *call = &node->call;
    if (!dpt_rehearsal_is_on()) {
        return DPT_OK;
    }
    rehearsal.costs.forward_flops += flops_of(call);
    if (call->op->create_saved && call->is_recorded && !call->kernels) {
        DPT_TRY(call->op->create_saved(call));
    }
    note_peak(scratch_of(call, false));
    return call->is_recorded ? hold(node) : DPT_OK;
}

/* A parameter's gradient has its place already, and earlier calls are no part of the step. */
static bool takes_gradient(const dpt_node *node) {
    return node && node->call.op && rehearsal.count > 0 &&
           node->sequence >= rehearsal.calls[0]->sequence;
}

/* Products add into a gradient that exists. Other ops make theirs apart or, if it has the size of
 * dy and nobody else holds that, in dy. */
static dpt_status make_gradient(const dpt_call *call, int index, const dpt_tensor *dy,
                                dpt_tensor *gradient) {
    const dpt_input *input = &call->inputs[index];
    const bool is_like_dy = dpt_shape_count(&input->value.shape) == dpt_tensor_count(dy) &&
                            input->given_dtype == dy->dtype;
    if (call->op->flops && dpt_tensor_exists(&input->source->gradient)) {
        *gradient = dpt_tensor_detach(&input->source->gradient);
    } else if (!call->op->flops && is_like_dy && dpt_tensor_is_sole_owner(dy)) {
        *gradient = dpt_tensor_detach(dy);
    } else {
        return dpt_tensor_create(gradient, dpt_device_placeholder(), input->given_dtype,
                                 &input->value.shape);
    }
    return DPT_OK;
}

static dpt_status walk_call(dpt_node *node) {
    dpt_call *call = &node->call;
    DPT_SCOPED dy = dpt_tensor_take(&node->gradient);
    if (!dpt_tensor_exists(&dy)) {
        return DPT_OK;
    }
    DPT_TRY(dpt_recompute_prepare(node));
    const double flops = flops_of(call) * (call->input_count == 1 ? DPT_FACTORS : 1);
    const double scratch = scratch_of(call, true) + (call->op->forward ? widened(&dy) : 0);
    for (int index = 0; index < call->input_count; index++) {
        dpt_node *source = call->inputs[index].source;
        rehearsal.costs.backward_flops += source && index < DPT_FACTORS ? flops : 0;
        if (!takes_gradient(source)) {
            continue;
        }
        DPT_SCOPED gradient = {0};
        DPT_TRY(make_gradient(call, index, &dy, &gradient));
        note_peak(scratch + (call->op->forward ? widened(&gradient) : 0));
        if (!dpt_tensor_exists(&source->gradient)) {
            source->gradient = dpt_tensor_take(&gradient);
        }
    }
    note_peak(scratch);
    return DPT_OK;
}

dpt_status dpt_rehearsal_backward(const dpt_tensor *outputs, int count, dpt_costs *costs) {
    DPT_REQUIRE(dpt_rehearsal_is_on(), "no rehearsal is on");
    for (int index = 0; index < count; index++) {
        dpt_node *root = (dpt_node *)outputs[index].history;
        if (takes_gradient(root) && !dpt_tensor_exists(&root->gradient)) {
            DPT_TRY(dpt_tensor_create(&root->gradient, dpt_device_placeholder(),
                                      outputs[index].dtype, &outputs[index].shape));
        }
    }
    dpt_pool_collect();
    rehearsal.costs.kept_bytes = live_bytes();
    note_peak(0);
    for (int64_t index = rehearsal.count - 1; index >= 0; index--) {
        DPT_TRY(walk_call(rehearsal.calls[index]));
        dpt_tape_spend(rehearsal.calls[index]);
    }
    *costs = rehearsal.costs;
    return DPT_OK;
}
