/* A group: parameters whose values lie in one flat buffer and whose gradients lie in another, at
 * fixed addresses. Backward sums the group's gradients across ranks.
 *
 * Each of its parameters holds a count of the group. So ranks agree on what is summed, whenever
 * each one's collector frees an optimizer. */
#ifndef DPT_OPTIM_GROUP_H
#define DPT_OPTIM_GROUP_H

#include "dist/buckets.h"
#include "dist/teams.h"
#include "ops/tape.h"

typedef struct dpt_group {
    int64_t references;
    int serial;           /* the same on every rank */
    const dpt_team *team; /* in which it was made; NULL if it is local */
    int count;
    int64_t *offsets; /* of each parameter, and of the end */
    dpt_tensor values, gradients;
    dpt_buckets *buckets; /* with several ranks */
    bool is_summed;       /* the gradients hold a sum across ranks */
    bool is_sum_owed;     /* or what a deferred pass left on this rank */
    double weight;        /* of backward's seed */
    bool defers;          /* backward keeps its gradients on this rank */
    bool is_carrying;     /* the gradients are those of an update's earlier batches, untouched */
    /* If guarded: one number each, of this rank's part in the update. */
    dpt_tensor own_loss, own_squares;
    bool has_seen_loss; /* of the running pass */
    struct dpt_group *next_in_pass;
} dpt_group;

/* Collective. Takes distinct leaves of one device out of any earlier group, gives them rank 0's
 * values and clears their gradients. One that `is_local` has nothing to do with other ranks. */
dpt_status dpt_group_create(dpt_group **group, const dpt_tensor *parameters, int count,
                            bool is_local);
void dpt_group_release(dpt_group *group);

/* Collective if a sum is owed, which it is when an update's last batch had no backward pass. */
dpt_status dpt_group_settle(dpt_group *group);

extern const dpt_tape_hooks dpt_group_hooks;

#endif
