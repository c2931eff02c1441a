/* The tape: the record of calls through which gradients flow back. */
#ifndef DPT_OPS_TAPE_H
#define DPT_OPS_TAPE_H

#include "ops/op.h"

typedef struct dpt_node dpt_node;

/* Watches the gradients of the leaves that name it as their group. */
typedef struct dpt_tape_hooks {
    /* Before any gradient is written. It may change the value that backward starts from. */
    dpt_status (*begin)(const dpt_tensor *root, dpt_node *const *leaves, int64_t count,
                        double *seed);
    /* The leaf's gradient is complete, or at least queued on its device. */
    void (*ready)(dpt_node *leaf);
    /* Between ops. */
    dpt_status (*poll)(void);
    /* After every `begin` that succeeded. Returns the status of the whole pass. */
    dpt_status (*end)(dpt_status status);
    /* A leaf is done with its group. */
    void (*leave)(dpt_node *leaf);
} dpt_tape_hooks;

void dpt_tape_set_hooks(const dpt_tape_hooks *hooks);

/* A recorded call or, when `call.op` is NULL, a leaf: a tensor made with requires_grad. */
struct dpt_node {
    dpt_history history;
    uint64_t sequence;   /* later nodes are higher */
    dpt_tensor gradient; /* so far; a leaf's outlasts backward */
    dpt_call call;
    bool is_spent; /* backward has run, and released what the call kept */

    struct dpt_group *group; /* a leaf's, for the hooks; its gradient then stays where it is */
    int group_index;
    bool is_frozen; /* a leaf that calls take as a constant */

    int64_t uses;   /* during backward, by nodes that have yet to run */
    dpt_node *next; /* in the queue for destruction, or the stack of recomputation */
    dpt_input inputs[];
};

/* Turns recording on or off, and returns what it was. */
bool dpt_tape_set_recording(bool is_recording);

/* Turns recomputation on or off, and returns what it was. The calls of one stretch keep only what
 * came from outside it; see recompute.h. */
bool dpt_tape_set_recomputing(bool is_recomputing);

/* Releases the elements, and leaves the type and shape. */
void dpt_tape_forget(dpt_tensor *tensor);

/* Makes an f32 tensor without history a leaf. */
dpt_status dpt_tape_make_leaf(dpt_tensor *tensor);

/* Drops a leaf's gradient, and takes it out of its group. */
void dpt_tape_forget_gradient(dpt_node *leaf);

/* The tensor's node if it is a leaf, or NULL. */
dpt_node *dpt_tape_leaf(const dpt_tensor *tensor);

/* Whether gradients flow into the tensor. */
bool dpt_tape_is_tracked(const dpt_tensor *tensor);

/* For dpt_op_apply: a node that holds the inputs, and then its output, with only what backward
 * reads left in the node. */
dpt_status dpt_tape_open(const dpt_op *op, const dpt_tensor *inputs, int count, dpt_node **node);
dpt_tensor dpt_tape_close(dpt_node *node);

/* Releases a call's tensors and sources. */
void dpt_tape_spend(dpt_node *node);

/* Adds to the node's gradient so far, which may come to share the elements. */
dpt_status dpt_tape_add_gradient(dpt_node *node, const dpt_tensor *gradient);

/* Adds the gradient of a one-element tensor to the leaves that it came from. */
dpt_status dpt_tape_backward(const dpt_tensor *root);

const dpt_tape_hooks *dpt_tape_get_hooks(void);

#endif
