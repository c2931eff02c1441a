#include "ops/tape.h"

#include <stdlib.h>

static struct {
    bool is_paused;
    uint64_t sequence;
    bool is_recomputing;
    uint64_t stretch_begin; /* the sequence when that was turned on */
    const dpt_tape_hooks *hooks;
    dpt_node *doomed;
    bool is_destroying;
} tape;

void dpt_tape_set_hooks(const dpt_tape_hooks *hooks) {
    tape.hooks = hooks;
}

const dpt_tape_hooks *dpt_tape_get_hooks(void) {
    return tape.hooks;
}

bool dpt_tape_set_recording(bool is_recording) {
    const bool previous = !tape.is_paused;
    tape.is_paused = !is_recording;
    return previous;
}

bool dpt_tape_set_recomputing(bool is_recomputing) {
    const bool previous = tape.is_recomputing;
    tape.stretch_begin = previous ? tape.stretch_begin : tape.sequence;
    tape.is_recomputing = is_recomputing;
    return previous;
}

void dpt_tape_spend(dpt_node *node) {
    dpt_call *call = &node->call;
    for (int index = 0; index < call->input_count; index++) {
        dpt_tensor_release(&call->inputs[index].value);
        dpt_history_release((dpt_history *)call->inputs[index].source);
    }
    call->input_count = 0;
    dpt_tensor_release(&call->output);
    dpt_tensor_release(&call->saved);
    dpt_tensor_release(&node->gradient);
    node->is_spent = true;
}

/* Through a queue, since recursion along a long chain would overflow the stack. */
static void destroy(dpt_history *history) {
    dpt_node *node = (dpt_node *)history;
    node->next = tape.doomed;
    tape.doomed = node;
    if (tape.is_destroying) {
        return;
    }
    tape.is_destroying = true;
    while (tape.doomed) {
        node = tape.doomed;
        tape.doomed = node->next;
        if (node->group) {
            tape.hooks->leave(node);
        }
        dpt_tape_spend(node);
        free(node);
    }
    tape.is_destroying = false;
}

static dpt_node *create_node(int input_count) {
    dpt_node *node = calloc(1, sizeof *node + input_count * sizeof node->inputs[0]);
    if (node) {
        node->history = (dpt_history){.references = 1, .destroy = destroy};
        node->sequence = tape.sequence++;
    }
    return node;
}

dpt_status dpt_tape_make_leaf(dpt_tensor *tensor) {
    DPT_REQUIRE(tensor->dtype == DPT_F32,
                "only f32 tensors can require gradients, and this one is %s",
                dpt_dtype_names[tensor->dtype]);
    tensor->history = (dpt_history *)create_node(0);
    return tensor->history ? DPT_OK : DPT_FAIL_NO_MEMORY();
}

void dpt_tape_forget_gradient(dpt_node *leaf) {
    if (leaf->group) {
        tape.hooks->leave(leaf);
        leaf->group = NULL;
    }
    dpt_tensor_release(&leaf->gradient);
}

dpt_node *dpt_tape_leaf(const dpt_tensor *tensor) {
    dpt_node *node = (dpt_node *)tensor->history;
    return node && !node->call.op ? node : NULL;
}

bool dpt_tape_is_tracked(const dpt_tensor *tensor) {
    return tensor->history && !((const dpt_node *)tensor->history)->is_frozen;
}

static uint64_t version_of(const dpt_tensor *tensor) {
    return tensor->storage ? tensor->storage->version : 0;
}

/* A result that a script has assigned to is no longer what its call would make. */
static bool can_be_recomputed(const dpt_tensor *tracked) {
    const dpt_node *source = (const dpt_node *)tracked->history;
    const bool is_in_stretch = tape.is_recomputing && source->sequence >= tape.stretch_begin;
    return source->call.op && (is_in_stretch || source->call.is_cheap_to_repeat) &&
           version_of(tracked) == source->call.output_version;
}

dpt_status dpt_tape_open(const dpt_op *op, const dpt_tensor *inputs, int count, dpt_node **node) {
    *node = create_node(count);
    if (!*node) {
        return DPT_FAIL_NO_MEMORY();
    }
    dpt_call *call = &(*node)->call;
    *call = (dpt_call){.op = op, .keeps = op->keeps, .input_count = count};
    call->inputs = (*node)->inputs;
    for (int index = 0; index < count; index++) {
        call->inputs[index].value = dpt_tensor_detach(&inputs[index]);
        call->inputs[index].given_dtype = inputs[index].dtype;
        call->inputs[index].given_device =
            inputs[index].storage ? dpt_tensor_device(&inputs[index]) : NULL;
        if (dpt_tape_is_tracked(&inputs[index]) && op->backward && !tape.is_paused) {
            inputs[index].history->references++;
            call->inputs[index].source = (dpt_node *)inputs[index].history;
            call->inputs[index].is_recomputed = can_be_recomputed(&inputs[index]);
            call->is_recorded = true;
        }
    }
    return DPT_OK;
}

void dpt_tape_forget(dpt_tensor *tensor) {
    const dpt_tensor outline = {.dtype = tensor->dtype, .shape = tensor->shape};
    dpt_tensor_release(tensor);
    *tensor = outline;
}

/* Returns the version of the elements. */
static uint64_t keep_or_forget(dpt_tensor *tensor, bool is_kept) {
    const uint64_t version = version_of(tensor);
    if (!is_kept) {
        dpt_tape_forget(tensor);
    }
    return version;
}

dpt_tensor dpt_tape_close(dpt_node *node) {
    dpt_call *call = &node->call;
    dpt_tensor output = dpt_tensor_detach(&call->output);
    if (!call->is_recorded) {
        return output;
    }
    const unsigned needed = call->keeps | (tape.is_recomputing ? dpt_op_repeat_reads(call->op) : 0);
    for (int index = 0; index < call->input_count; index++) {
        dpt_input *input = &call->inputs[index];
        input->version = keep_or_forget(&input->value, dpt_call_is_among(call, index, needed) &&
                                                           !input->is_recomputed);
    }
    call->output_version =
        keep_or_forget(&call->output, call->keeps & DPT_KEEP_OUTPUT && !tape.is_recomputing);
    node->history.references++;
    output.history = &node->history;
    return output;
}
