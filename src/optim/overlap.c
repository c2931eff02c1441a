/* Sums gradients across ranks while backward runs: the tape's hooks, driving groups' buckets. */
#include <stdio.h>
#include <string.h>

#include "core/context.h"
#include "core/profile.h"
#include "dist/collectives.h"
#include "optim/group.h"

/* The groups that the running pass reaches, latest first, which is an order that ranks share. */
static dpt_group *in_pass;

static void join_pass(dpt_group *group) {
    dpt_group **link = &in_pass;
    while (*link && (*link)->serial > group->serial) {
        link = &(*link)->next_in_pass;
    }
    if (*link != group) {
        group->next_in_pass = *link;
        *link = group;
        group->references++;
        dpt_buckets_begin(group->buckets, &group->own_squares);
    }
}

static void leave_pass(void) {
    while (in_pass) {
        dpt_group *group = in_pass;
        in_pass = group->next_in_pass;
        dpt_group_release(group);
    }
}

/* What an earlier pass summed must enter the next sum once, not once for each rank. */
static dpt_status unsum(dpt_group *group) {
    const bool is_spare = group->is_summed && dpt_dist_rank() != 0;
    group->is_summed = false;
    return is_spare ? dpt_kernels_of(&group->gradients)->fill(&group->gradients, 0) : DPT_OK;
}

static dpt_status meet_ranks(void) {
    char call[128] = "backward, to the parameters of optimizer";
    for (const dpt_group *group = in_pass; group; group = group->next_in_pass) {
        const size_t used = strlen(call);
        snprintf(call + used, sizeof call - used, " %d", group->serial);
    }
    DPT_TRY(dpt_dist_barrier(call));
    for (dpt_group *group = in_pass; group; group = group->next_in_pass) {
        DPT_TRY(unsum(group));
    }
    return DPT_OK;
}

static dpt_status enlist(const dpt_node *leaf) {
    dpt_group *group = leaf->group;
    if (group->defers) {
        group->is_sum_owed = true;
        return unsum(group);
    }
    join_pass(group);
    dpt_buckets_expect(group->buckets, leaf->group_index);
    return DPT_OK;
}

static dpt_status open_pass(dpt_node *const *leaves, int64_t count, double *seed) {
    double weight = 1;
    bool is_shared = false;
    for (int64_t index = 0; index < count; index++) {
        dpt_group *group = leaves[index]->group;
        if (!group) {
            continue;
        }
        group->is_carrying = false;
        group->has_seen_loss = false;
        weight = group->weight == 1 ? weight : group->weight;
        if (group->buckets) {
            is_shared = true;
            DPT_TRY(enlist(leaves[index]));
        }
    }
    if (is_shared && !dpt_context_share()) {
        *seed = 1 / (double)dpt_dist_size();
    }
    *seed *= weight;
    return in_pass ? meet_ranks() : DPT_OK;
}

/* A loss that is not finite may still have finite gradients. Adding 0 times it to one of them lets
 * every rank learn of it from the sums, with no message of its own and no wait for the device. */
static dpt_status show_loss(dpt_group *group, const dpt_tensor *root) {
    dpt_device *device = dpt_tensor_device(&group->gradients);
    DPT_SCOPED loss = {0};
    DPT_SCOPED first = {0};
    group->has_seen_loss = true;
    DPT_TRY(dpt_op_bring(root, device, DPT_F32, &loss));
    DPT_TRY(dpt_tensor_create_within(&first, &group->gradients, 0, &(dpt_shape){0}));
    DPT_TRY(device->kernels->penalty(&(dpt_penalty){0}, &loss, &(dpt_target){first, true}));
    return device->kernels->penalty(&(dpt_penalty){0}, &loss, &(dpt_target){group->own_loss, true});
}

static dpt_status begin(const dpt_tensor *root, dpt_node *const *leaves, int64_t count,
                        double *seed) {
    dpt_status status = open_pass(leaves, count, seed);
    const bool has_samples = !dpt_context_share() || dpt_context_share()->count > 0;
    for (int64_t index = 0; status == DPT_OK && has_samples && index < count; index++) {
        dpt_group *group = leaves[index]->group;
        if (group && dpt_tensor_exists(&group->own_loss) && !group->has_seen_loss &&
            dpt_tensor_count(&group->gradients) > 0) {
            status = show_loss(group, root);
        }
    }
    if (status != DPT_OK) {
        leave_pass();
    }
    return status;
}

static void ready(dpt_node *leaf) {
    if (leaf->group->buckets && !leaf->group->defers) {
        dpt_buckets_mark_ready(leaf->group->buckets, leaf->group_index);
    }
}

static dpt_status poll(void) {
    bool all_launched = true;
    for (dpt_group *group = in_pass; group && all_launched; group = group->next_in_pass) {
        dpt_device *device = dpt_tensor_device(&group->gradients);
        const double began = dpt_profile_begin(device);
        DPT_TRY(dpt_buckets_advance(group->buckets, &all_launched));
        dpt_profile_end(device, "allreduce", "poll", began);
    }
    return DPT_OK;
}

static dpt_status end(dpt_status status) {
    for (dpt_group *group = in_pass; group && status == DPT_OK; group = group->next_in_pass) {
        dpt_device *device = dpt_tensor_device(&group->gradients);
        const double began = dpt_profile_begin(device);
        status = dpt_buckets_finish(group->buckets);
        dpt_profile_end(device, "allreduce", "wait", began);
        group->is_summed = true;
        group->is_sum_owed = false;
    }
    if (status != DPT_OK && in_pass) {
        /* The groups are never released, since MPI may yet write to them. */
        dpt_buckets_abandon();
        in_pass = NULL;
    }
    leave_pass();
    return status;
}

dpt_status dpt_group_settle(dpt_group *group) {
    if (!group->is_sum_owed) {
        return DPT_OK;
    }
    DPT_REQUIRE(!in_pass, "a backward pass is running");
    join_pass(group);
    const dpt_status status = meet_ranks();
    if (status != DPT_OK) {
        leave_pass();
        return status;
    }
    return end(DPT_OK);
}

static void leave(dpt_node *leaf) {
    dpt_group_release(leaf->group);
}

const dpt_tape_hooks dpt_group_hooks = {begin, ready, poll, end, leave};
