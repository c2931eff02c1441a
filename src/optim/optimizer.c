#include "optim/optimizer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/profile.h"
#include "dist/collectives.h"
#include "optim/group.h"

struct dpt_optimizer {
    dpt_rule rule;
    dpt_group *group;
    dpt_tensor state, owners, terms, squares; /* as in dpt_update_buffers */
    dpt_tensor health, last_health;           /* of the coming step, and of the one before */
    float (*host_terms)[DPT_TERM_COLUMNS];
    bool has_new_terms;
    int count;
    dpt_tensor parameters[];
};

static dpt_status map_owners(dpt_optimizer *optimizer, dpt_device *device) {
    const int64_t *offsets = optimizer->group->offsets;
    const dpt_shape rows = {1, {offsets[optimizer->count] / DPT_UPDATE_ROW}};
    DPT_TRY(dpt_tensor_create(&optimizer->owners, device, DPT_I32, &rows));
    int32_t *owners = calloc(rows.dims[0] + 1, sizeof *owners);
    if (!owners) {
        return DPT_FAIL_NO_MEMORY();
    }
    for (int index = 0; index < optimizer->count; index++) {
        for (int64_t at = offsets[index]; at < offsets[index + 1]; at += DPT_UPDATE_ROW) {
            owners[at / DPT_UPDATE_ROW] = index;
        }
    }
    const dpt_status status = dpt_tensor_write(&optimizer->owners, owners);
    free(owners);
    return status;
}

static dpt_status make_terms(dpt_optimizer *optimizer, dpt_device *device) {
    optimizer->host_terms = calloc(optimizer->count, sizeof *optimizer->host_terms);
    if (!optimizer->host_terms) {
        return DPT_FAIL_NO_MEMORY();
    }
    for (int index = 0; index < optimizer->count; index++) {
        DPT_TRY(dpt_optimizer_set_terms(optimizer, index, 1, 0));
    }
    return dpt_tensor_create(&optimizer->terms, device, DPT_F32,
                             &(dpt_shape){2, {optimizer->count, DPT_TERM_COLUMNS}});
}

static dpt_status bind(dpt_optimizer *optimizer, bool is_local) {
    DPT_TRY(dpt_group_create(&optimizer->group, optimizer->parameters, optimizer->count, is_local));
    const dpt_rule *rule = &optimizer->rule;
    dpt_device *device = dpt_tensor_device(&optimizer->group->values);
    DPT_TRY(map_owners(optimizer, device));
    DPT_TRY(make_terms(optimizer, device));
    if (rule->clipnorm > 0 || rule->global_clipnorm > 0) {
        const dpt_shape norms = {1, {rule->clipnorm > 0 ? optimizer->count : 1}};
        DPT_TRY(dpt_tensor_create(&optimizer->squares, device, DPT_F32, &norms));
    }
    dpt_shape shape = optimizer->group->values.shape;
    shape.dims[0] *= dpt_update_slots(dpt_rule_form(rule));
    return dpt_op_full(&optimizer->state, device, DPT_F32, &shape, rule->initial_accumulator_value);
}

dpt_status dpt_optimizer_create(dpt_optimizer **optimizer, const dpt_rule *rule,
                                const dpt_tensor *parameters, int count, bool is_local) {
    dpt_optimizer *made = calloc(1, sizeof *made + count * sizeof made->parameters[0]);
    if (!made) {
        return DPT_FAIL_NO_MEMORY();
    }
    made->rule = *rule;
    for (; made->count < count; made->count++) {
        made->parameters[made->count] = dpt_tensor_share(&parameters[made->count]);
    }
    const dpt_status status = bind(made, is_local);
    if (status != DPT_OK) {
        dpt_optimizer_destroy(made);
        return DPT_FAIL(status, "bind: %s", dpt_error_message());
    }
    *optimizer = made;
    return DPT_OK;
}

void dpt_optimizer_destroy(dpt_optimizer *optimizer) {
    if (optimizer) {
        for (int index = 0; index < optimizer->count; index++) {
            dpt_tensor_release(&optimizer->parameters[index]);
        }
        dpt_tensor_release(&optimizer->state);
        dpt_tensor_release(&optimizer->owners);
        dpt_tensor_release(&optimizer->terms);
        dpt_tensor_release(&optimizer->squares);
        dpt_optimizer_guard(optimizer, false);
        dpt_tensor_release(&optimizer->last_health);
        free(optimizer->host_terms);
        dpt_group_release(optimizer->group);
        free(optimizer);
    }
}

bool dpt_optimizer_is_bound(const dpt_optimizer *optimizer) {
    for (int index = 0; index < optimizer->count; index++) {
        if (dpt_tape_leaf(&optimizer->parameters[index])->group != optimizer->group) {
            return false;
        }
    }
    return !optimizer->group->team || optimizer->group->team == dpt_team_current();
}

dpt_tensor dpt_optimizer_values(const dpt_optimizer *optimizer) {
    return dpt_tensor_share(&optimizer->group->values);
}

dpt_tensor dpt_optimizer_gradients(const dpt_optimizer *optimizer) {
    return dpt_tensor_share(&optimizer->group->gradients);
}

dpt_status dpt_optimizer_set_terms(dpt_optimizer *optimizer, int parameter, double rate_factor,
                                   double weight_decay) {
    DPT_REQUIRE(parameter >= 0 && parameter < optimizer->count,
                "the optimizer has no such parameter");
    optimizer->host_terms[parameter][DPT_TERM_RATE_FACTOR] = (float)rate_factor;
    optimizer->host_terms[parameter][DPT_TERM_WEIGHT_DECAY] = (float)weight_decay;
    optimizer->has_new_terms = true;
    return DPT_OK;
}

const char *dpt_optimizer_slot_name(const dpt_optimizer *optimizer, int slot) {
    return dpt_rule_slot_name(&optimizer->rule, slot);
}

dpt_status dpt_optimizer_view_slot(const dpt_optimizer *optimizer, int slot, int parameter,
                                   dpt_tensor *view) {
    DPT_REQUIRE(dpt_optimizer_slot_name(optimizer, slot) && parameter >= 0 &&
                    parameter < optimizer->count,
                "the optimizer has no such array");
    const int64_t *offsets = optimizer->group->offsets;
    return dpt_tensor_create_within(view, &optimizer->state,
                                    slot * offsets[optimizer->count] + offsets[parameter],
                                    &optimizer->parameters[parameter].shape);
}

void dpt_optimizer_accumulate(dpt_optimizer *optimizer, double weight, bool is_last) {
    dpt_group *group = optimizer->group;
    group->is_carrying = group->defers;
    group->weight = weight;
    group->defers = !is_last;
}

bool dpt_optimizer_is_carrying(const dpt_optimizer *optimizer) {
    return optimizer->group->is_carrying;
}

dpt_status dpt_optimizer_guard(dpt_optimizer *optimizer, bool is_guarded) {
    dpt_group *group = optimizer->group;
    if (!group) {
        return DPT_OK;
    }
    dpt_tensor_release(&optimizer->health);
    dpt_tensor_release(&group->own_loss);
    dpt_tensor_release(&group->own_squares);
    if (!is_guarded) {
        return DPT_OK;
    }
    const dpt_shape number = {0};
    DPT_TRY(dpt_op_full(&optimizer->health, dpt_tensor_device(&group->values), DPT_F32,
                        &(dpt_shape){1, {DPT_HEALTH_SIZE}}, 0));
    DPT_TRY(dpt_tensor_create_within(&group->own_loss, &optimizer->health, DPT_HEALTH_OF_OWN_LOSS,
                                     &number));
    return dpt_tensor_create_within(&group->own_squares, &optimizer->health,
                                    DPT_HEALTH_OF_OWN_GRADIENTS, &number);
}

dpt_tensor dpt_optimizer_take_health(dpt_optimizer *optimizer) {
    return dpt_tensor_take(&optimizer->last_health);
}

/* Ranks that froze different parameters would drift apart without a word, so they compare. */
static dpt_status note_freezing(dpt_optimizer *optimizer) {
    bool has_changed = false;
    uint32_t digest = 0;
    for (int index = 0; index < optimizer->count; index++) {
        const bool is_frozen = dpt_tape_leaf(&optimizer->parameters[index])->is_frozen;
        float *noted = &optimizer->host_terms[index][DPT_TERM_IS_FROZEN];
        has_changed |= is_frozen != (*noted != 0);
        *noted = is_frozen;
        digest = digest * 3 + is_frozen;
    }
    optimizer->has_new_terms |= has_changed;
    if (!has_changed || !optimizer->group->buckets) {
        return DPT_OK;
    }
    char call[64];
    snprintf(call, sizeof call, "step, with frozen parameters %08" PRIx32, digest);
    return dpt_dist_barrier(call);
}

/* The gradients are sums by now, so every rank finds the same norms without asking the others. */
static dpt_status measure_norms(const dpt_optimizer *optimizer, dpt_update_buffers *buffers) {
    const dpt_kernels *kernels = dpt_kernels_of(&buffers->gradients);
    const dpt_penalty square = {.l2 = 1};
    const bool clips_all = optimizer->rule.global_clipnorm > 0;
    if (clips_all && dpt_tensor_exists(&buffers->guard)) {
        buffers->squares = buffers->guard;
    }
    const dpt_tensor total = clips_all ? buffers->squares : buffers->guard;
    if (dpt_tensor_exists(&total)) {
        DPT_TRY(kernels->penalty(&square, &buffers->gradients, &(dpt_target){.tensor = total}));
    }
    for (int index = 0; optimizer->rule.clipnorm > 0 && index < optimizer->count; index++) {
        DPT_SCOPED own = {0};
        DPT_TRY(dpt_tensor_create_within(&own, &optimizer->squares, index, &(dpt_shape){0}));
        DPT_TRY(kernels->penalty(&square, &dpt_tape_leaf(&optimizer->parameters[index])->gradient,
                                 &(dpt_target){.tensor = own}));
    }
    return DPT_OK;
}

static dpt_status apply(const dpt_optimizer *optimizer, const dpt_update *update) {
    const dpt_group *group = optimizer->group;
    DPT_SCOPED guard = {0};
    if (dpt_tensor_exists(&optimizer->health)) {
        DPT_TRY(dpt_tensor_create_within(&guard, &optimizer->health, DPT_HEALTH_OF_SUMS,
                                         &(dpt_shape){1, {1}}));
    }
    dpt_update_buffers buffers = {group->values,
                                  group->gradients,
                                  optimizer->state,
                                  optimizer->owners,
                                  optimizer->terms,
                                  optimizer->squares,
                                  guard};
    dpt_device *device = dpt_tensor_device(&group->values);
    const double began = dpt_profile_begin(device);
    DPT_TRY(measure_norms(optimizer, &buffers));
    DPT_TRY(device->kernels->update(update, &buffers));
    dpt_profile_end(device, dpt_rule_names[optimizer->rule.kind], "update", began);
    return DPT_OK;
}

dpt_status dpt_optimizer_step(dpt_optimizer *optimizer, double rate, int64_t step) {
    DPT_REQUIRE(dpt_optimizer_is_bound(optimizer), "step: the parameters have since been moved, or "
                                                   "bound to another optimizer or in another team");
    DPT_TRY(dpt_group_settle(optimizer->group));
    DPT_TRY(note_freezing(optimizer));
    if (optimizer->has_new_terms) {
        DPT_TRY(dpt_tensor_write(&optimizer->terms, optimizer->host_terms));
        optimizer->has_new_terms = false;
    }
    for (int index = 0; index < optimizer->count; index++) {
        const dpt_node *leaf = dpt_tape_leaf(&optimizer->parameters[index]);
        optimizer->parameters[index].storage->version += !leaf->is_frozen;
        leaf->gradient.storage->version++;
    }
    const dpt_update update = dpt_rule_update(&optimizer->rule, rate, step);
    DPT_TRY(apply(optimizer, &update));
    optimizer->group->is_summed = false;
    optimizer->group->is_carrying = false;
    dpt_tensor_release(&optimizer->last_health);
    optimizer->last_health = dpt_tensor_take(&optimizer->health);
    return dpt_optimizer_guard(optimizer, dpt_tensor_exists(&optimizer->last_health));
}
