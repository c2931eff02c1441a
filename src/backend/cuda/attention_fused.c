#include "backend/cuda/attention_fused.h"

#include "backend/cuda/execution.h"

/* Gives three roles in a row the sections of a packed tensor. */
static void locate_sections(const dpt_attention *attention, const dpt_tensor *packed,
                            void *sections[DPT_QKV_SECTIONS]) {
    const size_t bytes = attention->heads * attention->head_size * dpt_dtype_size(packed->dtype);
    for (int index = 0; index < DPT_QKV_SECTIONS; index++) {
        sections[index] = (char *)dpt_tensor_elements(packed) + index * bytes;
    }
}

/* `addresses` holds those that only backward has. */
static dpt_status execute(const dpt_fused_plan *plan, const dpt_attention *attention,
                          void *addresses[DPT_FUSED_ROLES]) {
    _Alignas(DPT_ENGINE_ALIGNMENT) static float scale;
    _Alignas(DPT_ENGINE_ALIGNMENT) static float one = 1;
    scale = dpt_attention_scale(attention);
    addresses[DPT_FUSED_SCALE] = &scale;
    addresses[DPT_FUSED_ONE] = &one;
    addresses[DPT_FUSED_Y] = dpt_tensor_data(&attention->y);
    addresses[DPT_FUSED_LOG_SUMS] = dpt_tensor_data(&attention->log_sums);
    locate_sections(attention, &attention->qkv, &addresses[DPT_FUSED_QUERY]);

    int64_t ids[DPT_FUSED_ROLES];
    void *used[DPT_FUSED_ROLES];
    int count = 0;
    for (dpt_fused_role role = 0; role < DPT_FUSED_ROLES; role++) {
        if (plan->tensors[role]) {
            ids[count] = dpt_engine_id(role);
            used[count++] = addresses[role];
        }
    }
    DPT_SCOPED workspace = {0};
    if (plan->engine.workspace_bytes > 0) {
        DPT_TRY(dpt_cuda_scratch(&workspace, plan->engine.workspace_bytes));
    }
    return dpt_execution_queue(&plan->engine, &(dpt_execution){"attention", count, ids, used,
                                                               dpt_tensor_data(&workspace)});
}

dpt_status dpt_fused_attend(const dpt_fused_plan *plan, const dpt_attention *attention) {
    return execute(plan, attention, (void *[DPT_FUSED_ROLES]){0});
}

dpt_status dpt_fused_attend_backward(const dpt_fused_plan *plan, const dpt_attention *attention,
                                     const dpt_tensor *dy, const dpt_tensor *dqkv) {
    DPT_SCOPED means = {0};
    DPT_SCOPED dquery_sums = {0};
    DPT_TRY(dpt_cuda_scratch(&means, dpt_tensor_bytes(&attention->log_sums)));
    if (plan->tensors[DPT_FUSED_DQUERY_SUMS]) {
        DPT_TRY(dpt_cuda_scratch(&dquery_sums, dpt_tensor_count(dy) * sizeof(float)));
    }
    void *addresses[DPT_FUSED_ROLES] = {[DPT_FUSED_DY] = dpt_tensor_data(dy),
                                        [DPT_FUSED_MEANS] = dpt_tensor_data(&means),
                                        [DPT_FUSED_DQUERY_SUMS] = dpt_tensor_data(&dquery_sums)};
    locate_sections(attention, dqkv, &addresses[DPT_FUSED_DQUERY]);
    return execute(plan, attention, addresses);
}
