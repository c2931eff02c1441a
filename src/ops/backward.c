/* The backward pass. Calls run in the reverse of the order in which they were made, so every rank
 * meets its collectives, and adds up its gradients, in the same order. */
#include <stdlib.h>

#include "core/context.h"
#include "core/profile.h"
#include "ops/recompute.h"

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
    DPT_TRY(dpt_tape_add_gradient((dpt_node *)root->history, &gradient));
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
