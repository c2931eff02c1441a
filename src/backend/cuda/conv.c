/* Convolutions on cuDNN. Each shape is planned once. A tensor that a plan cannot take as it is, by
 * its address or its type, goes through scratch space. */
#include <stdio.h>
#include <string.h>

#include "backend/cuda/cache.h"
#include "backend/cuda/conv_plan.h"
#include "backend/cuda/execution.h"
#include "backend/cuda/parts.h"

static void destroy_plan(void *plan) {
    dpt_conv_plan_destroy(plan);
}

static dpt_cache plans = {.destroy = destroy_plan};

static dpt_cache_key key_of(const dpt_conv_problem *problem) {
    enum { SETTINGS = 5 };
    dpt_cache_key key = {{problem->result, problem->dtype, problem->accumulate,
                          problem->arithmetic.is_strict, problem->arithmetic.is_deterministic}};
    _Static_assert(SETTINGS * sizeof key.words[0] + sizeof problem->window <= sizeof key,
                   "a key holds a problem");
    memcpy(&key.words[SETTINGS], &problem->window, sizeof problem->window);
    return key;
}

static dpt_status make_plan(const dpt_conv_problem *problem, size_t most_workspace,
                            dpt_conv_plan **plan) {
    const dpt_cache_key key = key_of(problem);
    dpt_engine_card card;
    DPT_TRY(dpt_execution_card(&card));
    DPT_TRY(dpt_conv_plan_create(card, problem, most_workspace, plan));
    return dpt_cache_store(&plans, &key, *plan);
}

/* When the pool cannot give a plan its workspace, a leaner plan takes its place for good. A
 * deterministic run fails instead, since its bits would depend on the card's free memory. */
static dpt_status prepare(const dpt_conv_problem *problem, dpt_conv_plan **plan,
                          dpt_tensor *workspace) {
    const dpt_cache_key key = key_of(problem);
    *plan = dpt_cache_find(&plans, &key);
    if (!*plan) {
        DPT_TRY(make_plan(problem, SIZE_MAX, plan));
    }
    while ((*plan)->engine.workspace_bytes > 0) {
        const dpt_status status = dpt_cuda_scratch(workspace, (*plan)->engine.workspace_bytes);
        if (status != DPT_NO_MEMORY || problem->arithmetic.is_deterministic) {
            return status;
        }
        char shortage[DPT_MESSAGE_BYTES];
        snprintf(shortage, sizeof shortage, "%s", dpt_error_message());
        if (make_plan(problem, (*plan)->engine.workspace_bytes / 2, plan) != DPT_OK) {
            return DPT_FAIL(DPT_NO_MEMORY, "%s", shortage);
        }
    }
    return DPT_OK;
}

static dpt_status execute(const dpt_conv_problem *problem, void *const addresses[DPT_CONV_ROLES]) {
    const int64_t ids[] = {dpt_engine_id(DPT_CONV_X), dpt_engine_id(DPT_CONV_WEIGHT),
                           dpt_engine_id(DPT_CONV_Y)};
    dpt_conv_plan *plan = NULL;
    DPT_SCOPED workspace = {0};
    DPT_TRY(prepare(problem, &plan, &workspace));
    return dpt_execution_queue(&plan->engine,
                               &(dpt_execution){"a convolution", DPT_CONV_ROLES, ids, addresses,
                                                dpt_tensor_data(&workspace)});
}

/* Returns through `aligned` the tensor itself, or else `copy`, which it makes. */
static dpt_status align_input(const dpt_tensor *tensor, dpt_tensor *copy,
                              const dpt_tensor **aligned) {
    *aligned = dpt_execution_is_aligned(tensor) ? tensor : copy;
    if (*aligned == tensor) {
        return DPT_OK;
    }
    dpt_device *device = dpt_cuda_device();
    DPT_TRY(dpt_tensor_create(copy, device, tensor->dtype, &tensor->shape));
    return device->table->copy(device, DPT_STREAM_COMPUTE,
                               &(dpt_copy){dpt_tensor_data(copy), dpt_tensor_data(tensor),
                                           dpt_tensor_bytes(tensor), DPT_ON_DEVICE});
}

static dpt_status deliver(const dpt_tensor *result, const dpt_target *target) {
    const dpt_kernels *kernels = dpt_cuda_device()->kernels;
    if (!target->accumulate) {
        return kernels->cast(result, &target->tensor);
    }
    const dpt_walk in_order = {.shape = {1, {dpt_tensor_count(result)}}, .strides = {{1}, {1}}};
    return kernels->binary(DPT_ADD, &in_order, &target->tensor, result, &target->tensor);
}

/* Computes the tensor in the role `result` from those in the other two. */
static dpt_status compute(const dpt_window *window, dpt_conv_role result,
                          const dpt_tensor *const tensors[DPT_CONV_ROLES],
                          const dpt_target *target) {
    if (dpt_tensor_count(&target->tensor) == 0 || !dpt_tensor_exists(&target->tensor)) {
        return DPT_OK;
    }
    if (window->batch == 0) {
        return dpt_cuda_clear_target(target);
    }
    const dpt_conv_role first = (result + 1) % DPT_CONV_ROLES;
    const dpt_conv_role second = (result + 2) % DPT_CONV_ROLES;
    const dpt_tensor *used[DPT_CONV_ROLES];
    DPT_SCOPED first_copy = {0};
    DPT_SCOPED second_copy = {0};
    DPT_TRY(align_input(tensors[first], &first_copy, &used[first]));
    DPT_TRY(align_input(tensors[second], &second_copy, &used[second]));

    /* No engine writes f32 from bf16 operands. */
    const dpt_dtype dtype = tensors[first]->dtype;
    const bool is_direct =
        target->tensor.dtype == dtype && dpt_execution_is_aligned(&target->tensor);
    DPT_SCOPED staged = {0};
    if (!is_direct) {
        DPT_TRY(dpt_tensor_create(&staged, dpt_cuda_device(), dtype, &target->tensor.shape));
    }
    used[result] = is_direct ? &target->tensor : &staged;

    const dpt_conv_problem problem = {.window = *window,
                                      .result = result,
                                      .dtype = dtype,
                                      .accumulate = is_direct && target->accumulate,
                                      .arithmetic = dpt_cuda_device()->arithmetic};
    void *const addresses[] = {dpt_tensor_data(used[DPT_CONV_X]),
                               dpt_tensor_data(used[DPT_CONV_WEIGHT]),
                               dpt_tensor_data(used[DPT_CONV_Y])};
    DPT_TRY(execute(&problem, addresses));
    return is_direct ? DPT_OK : deliver(&staged, target);
}

dpt_status dpt_cuda_convolve(const dpt_window *window, const dpt_tensor *x,
                             const dpt_tensor *weight, const dpt_tensor *bias,
                             const dpt_tensor *y) {
    const dpt_tensor *const tensors[] = {x, weight, y};
    DPT_TRY(compute(window, DPT_CONV_Y, tensors, &(dpt_target){.tensor = *y}));
    return dpt_tensor_exists(bias) && window->batch > 0 ? dpt_cuda_add_bias(bias, y) : DPT_OK;
}

dpt_status dpt_cuda_convolve_backward(const dpt_window *window, const dpt_tensor *x,
                                      const dpt_tensor *weight, const dpt_tensor *dy,
                                      const dpt_target *dx, const dpt_target *dweight) {
    const dpt_tensor *const tensors[] = {x, weight, dy};
    DPT_TRY(compute(window, DPT_CONV_X, tensors, dx));
    return compute(window, DPT_CONV_WEIGHT, tensors, dweight);
}
