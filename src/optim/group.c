#include "optim/group.h"

#include <stdlib.h>

#include "core/pool.h"
#include "dist/link.h"
#include "ops/collectives.h"

/* Libraries for devices want each array aligned as an allocation is. */
enum { ALIGNED_FLOATS = DPT_UPDATE_ROW };
_Static_assert(ALIGNED_FLOATS * sizeof(float) % DPT_ALIGNMENT == 0, "rows must be aligned");

void dpt_group_release(dpt_group *group) {
    if (group && --group->references == 0) {
        dpt_buckets_destroy(group->buckets);
        dpt_tensor_release(&group->values);
        dpt_tensor_release(&group->gradients);
        dpt_tensor_release(&group->own_loss);
        dpt_tensor_release(&group->own_squares);
        free(group->offsets);
        free(group);
    }
}

static dpt_status check_parameters(const dpt_tensor *parameters, int count) {
    DPT_REQUIRE(count > 0, "there are no parameters; call the model once, or initialize it, first");
    for (int index = 0; index < count; index++) {
        const dpt_tensor *parameter = &parameters[index];
        DPT_REQUIRE(dpt_tape_leaf(parameter) && dpt_kernels_of(parameter),
                    "parameter %d was not made by nn.parameter or with requires_grad", index + 1);
        DPT_REQUIRE(dpt_tensor_device(parameter) == dpt_tensor_device(parameters),
                    "parameters 1 and %d are on different devices", index + 1);
        for (int other = 0; other < index; other++) {
            DPT_REQUIRE(parameters[other].storage != parameter->storage,
                        "parameters %d and %d are the same tensor", other + 1, index + 1);
        }
    }
    return DPT_OK;
}

static dpt_status adopt(dpt_group *group, const dpt_tensor *parameter, int index) {
    dpt_node *leaf = dpt_tape_leaf(parameter);
    DPT_SCOPED gradient = {0};
    DPT_TRY(dpt_tensor_create_within(&gradient, &group->gradients, group->offsets[index],
                                     &parameter->shape));
    DPT_TRY(dpt_tensor_relocate(parameter, &group->values, group->offsets[index]));
    dpt_tensor_release(&leaf->gradient);
    leaf->gradient = dpt_tensor_take(&gradient);
    dpt_group_release(leaf->group);
    leaf->group = group;
    leaf->group_index = index;
    group->references++;
    return DPT_OK;
}

static dpt_status lay_out(dpt_group *group, const dpt_tensor *parameters, bool is_local) {
    group->offsets = calloc(group->count + 1, sizeof *group->offsets);
    if (!group->offsets) {
        return DPT_FAIL_NO_MEMORY();
    }
    for (int index = 0; index < group->count; index++) {
        group->offsets[index + 1] =
            group->offsets[index] +
            dpt_round_up(dpt_tensor_count(&parameters[index]), ALIGNED_FLOATS);
    }
    dpt_device *device = dpt_tensor_device(parameters);
    const dpt_shape flat = {2, {group->offsets[group->count] / ALIGNED_FLOATS, ALIGNED_FLOATS}};
    DPT_TRY(dpt_op_full(&group->values, device, DPT_F32, &flat, 0));
    DPT_TRY(dpt_op_full(&group->gradients, device, DPT_F32, &flat, 0));
    if (!is_local && dpt_link_is_needed(device)) {
        DPT_TRY(
            dpt_buckets_create(&group->buckets, &group->gradients, group->offsets, group->count));
    }
    for (int index = 0; index < group->count; index++) {
        DPT_TRY(adopt(group, &parameters[index], index));
    }
    return is_local ? DPT_OK
                    : dpt_tensor_broadcast("the broadcast of parameters", &group->values, 0);
}

dpt_status dpt_group_create(dpt_group **group, const dpt_tensor *parameters, int count,
                            bool is_local) {
    DPT_TRY(check_parameters(parameters, count));
    dpt_group *made = calloc(1, sizeof *made);
    if (!made) {
        return DPT_FAIL_NO_MEMORY();
    }
    *made = (dpt_group){.references = 1,
                        .serial = is_local ? 0 : dpt_team_next_serial(),
                        .team = is_local ? NULL : dpt_team_current(),
                        .count = count,
                        .weight = 1};
    dpt_tape_set_hooks(&dpt_group_hooks);
    const dpt_status status = lay_out(made, parameters, is_local);
    if (status != DPT_OK) {
        dpt_group_release(made);
        return status;
    }
    *group = made;
    return DPT_OK;
}
