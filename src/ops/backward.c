/* The backward pass. Calls run in the reverse of the order in which they were made, so every rank
 * meets its collectives, and adds up its gradients, in the same order. */
#include <stdlib.h>

#include "core/context.h"
#include "core/profile.h"
#include "ops/broadcast.h"
#include "ops/recompute.h"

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

static dpt_status add_gradient(dpt_node *node, const dpt_tensor *gradient) {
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
    return add_gradient(input->source, &brought);
}

/* The nodes that the root came from, each held until the pass is over. */
typedef struct graph {
    dpt_node **nodes;
    int64_t count, capacity;
    int64_t calls; /* once sorted, these come first and the leaves follow */
} graph;

static void graph_release(graph *pass) {
    for (int64_t index = 0; index < pass->count; index++) {
        dpt_node *node = pass->nodes[index];
        node->uses = 0;
        if (node->call.op) {
            dpt_tensor_release(&node->gradient);
        }
        dpt_history_release(&node->history);
    }
    free(pass->nodes);
}

static dpt_status graph_use(graph *pass, dpt_node *node) {
    if (node->uses == 0) {
        if (pass->count == pass->capacity) {
            const int64_t capacity = 2 * pass->capacity + 64;
            dpt_node **nodes = realloc(pass->nodes, capacity * sizeof(dpt_node *));
            if (!nodes) {
                return DPT_FAIL_NO_MEMORY();
            }
            pass->nodes = nodes;
            pass->capacity = capacity;
        }
        pass->nodes[pass->count++] = node;
        pass->calls += node->call.op != NULL;
        node->history.references++;
    }
    node->uses++;
    return DPT_OK;
}

static bool has_changed(const dpt_tensor *kept, uint64_t version) {
    return kept->storage && kept->storage->version != version;
}

static dpt_status check_intact(const dpt_node *node) {
    const dpt_call *call = &node->call;
    DPT_REQUIRE(!node->is_spent,
                "an earlier backward pass has used up the record of %s; compute the result again, "
                "or cut it off with :detach()",
                call->op->name);
    bool is_stale = has_changed(&call->output, call->output_version);
    for (int index = 0; index < call->input_count; index++) {
        is_stale |= has_changed(dpt_call_input(call, index), call->inputs[index].version);
    }
    DPT_REQUIRE(!is_stale,
                "a tensor that %s used was changed afterwards, by assign or an optimizer step",
                call->op->name);
    return DPT_OK;
}

static int later_calls_first(const void *left, const void *right) {
    const dpt_node *a = *(dpt_node *const *)left;
    const dpt_node *b = *(dpt_node *const *)right;
    if (!a->call.op != !b->call.op) {
        return a->call.op ? -1 : 1;
    }
    return (a->sequence < b->sequence) - (a->sequence > b->sequence);
}

/* Finds every mistake that it can before any gradient changes or any rank is told. */
static dpt_status graph_collect(graph *pass, dpt_node *root) {
    DPT_TRY(graph_use(pass, root));
    for (int64_t index = 0; index < pass->count; index++) {
        const dpt_node *node = pass->nodes[index];
        if (node->call.op) {
            DPT_TRY(check_intact(node));
        }
        for (int input = 0; input < node->call.input_count; input++) {
            if (dpt_call_wants(&node->call, input)) {
                DPT_TRY(graph_use(pass, node->inputs[input].source));
            }
        }
    }
    if (pass->nodes) {
        qsort(pass->nodes, pass->count, sizeof(dpt_node *), later_calls_first);
    }
    return DPT_OK;
}

static void finish_use(dpt_node *node) {
    if (node && --node->uses == 0 && node->group) {
        dpt_tape_get_hooks()->ready(node);
    }
}

/* An empty share adds nothing. A seed of 0 does not ensure that, since 0 times infinity is NaN. */
static dpt_status pass_over_leaves(dpt_call *call) {
    for (int index = 0; index < call->input_count; index++) {
        dpt_node *leaf = call->inputs[index].source;
        if (leaf && !leaf->call.op) {
            if (!dpt_tensor_exists(&leaf->gradient)) {
                DPT_TRY(dpt_op_full(&leaf->gradient, call->inputs[index].given_device, DPT_F32,
                                    &dpt_call_input(call, index)->shape, 0));
            }
            call->inputs[index].source = NULL;
            finish_use(leaf);
            dpt_history_release(&leaf->history);
        }
    }
    return DPT_OK;
}

static dpt_status run_call(dpt_node *node) {
    dpt_call *call = &node->call;
    if (dpt_context_share() && dpt_context_share()->count == 0) {
        DPT_TRY(pass_over_leaves(call));
    }
    DPT_SCOPED dy = dpt_tensor_take(&node->gradient);
    /* Nothing reaches a call whose result went only into statistics. */
    if (dpt_tensor_exists(&dy)) {
        DPT_TRY(dpt_recompute_prepare(node));
        const double began = dpt_profile_begin(call->device);
        const dpt_status status = call->op->backward(call, &dy);
        if (status != DPT_OK) {
            return DPT_FAIL(status, "%s: %s", call->op->name, dpt_error_message());
        }
        dpt_profile_end(call->device, call->op->name, "backward", began);
    }
    for (int index = 0; index < call->input_count; index++) {
        finish_use(call->inputs[index].source);
    }
    dpt_tape_spend(node);
    return DPT_OK;
}

static dpt_status start_from(const dpt_tensor *root, double seed) {
    DPT_SCOPED gradient = {0};
    DPT_TRY(dpt_op_full(&gradient, dpt_tensor_device(root), root->dtype, &root->shape, seed));
    DPT_TRY(add_gradient((dpt_node *)root->history, &gradient));
    finish_use((dpt_node *)root->history);
    return DPT_OK;
}

static dpt_status run_graph(const graph *pass, const dpt_tensor *root, double seed) {
    const dpt_tape_hooks *hooks = dpt_tape_get_hooks();
    DPT_TRY(start_from(root, seed));
    for (int64_t index = 0; index < pass->calls; index++) {
        DPT_TRY(run_call(pass->nodes[index]));
        if (hooks) {
            DPT_TRY(hooks->poll());
        }
    }
    return DPT_OK;
}

static dpt_status run_backward(const dpt_tensor *root, graph *pass) {
    DPT_REQUIRE(dpt_tape_is_tracked(root),
                "the tensor does not depend on any that has requires_grad, or was "
                "computed under no_grad or from frozen layers alone");
    DPT_REQUIRE(dpt_tensor_count(root) == 1,
                "the tensor must have one element, but its shape is %s; take :mean() or :sum()",
                DPT_SHAPE_TEXT(&root->shape));
    DPT_TRY(graph_collect(pass, (dpt_node *)root->history));

    /* Weighting here, and not where gradients are summed, keeps synchronised batch norm right. */
    const dpt_share *share = dpt_context_share();
    double seed = share ? (double)share->count / (double)dpt_max(share->total, 1) : 1;
    const dpt_tape_hooks *hooks = dpt_tape_get_hooks();
    if (!hooks) {
        return run_graph(pass, root, seed);
    }
    DPT_TRY(hooks->begin(root, pass->nodes + pass->calls, pass->count - pass->calls, &seed));
    return hooks->end(run_graph(pass, root, seed));
}

dpt_status dpt_tape_backward(const dpt_tensor *root) {
    /* The pool may run finalizers, which can do anything that a script can. */
    static bool is_running;
    DPT_REQUIRE(!is_running, "backward: another backward pass is running");
    DPT_SCOPED held = dpt_tensor_share(root);
    is_running = true;
    graph pass = {0};
    const dpt_status status = run_backward(&held, &pass);
    graph_release(&pass);
    is_running = false;
    return status == DPT_OK ? DPT_OK : DPT_FAIL(status, "backward: %s", dpt_error_message());
}
