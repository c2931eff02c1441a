/* Optimizer steps. */
#include "backend/cpu/cpu.h"
#include "backend/cpu/simd/simd.h"

typedef struct update_task {
    const dpt_update *update;
    const dpt_update_buffers *buffers;
} update_task;

static void update_rows(const update_task *task, int64_t owner, dpt_range rows) {
    const dpt_update_buffers *buffers = task->buffers;
    const float *terms = dpt_tensor_data(&buffers->terms);
    const float *squares = dpt_tensor_data(&buffers->squares);
    const float square = squares ? squares[dpt_tensor_count(&buffers->squares) > 1 ? owner : 0] : 0;
    const int64_t first = rows.begin * DPT_UPDATE_ROW;
    float *state = dpt_tensor_data(&buffers->state);
    const dpt_update_span span = {
        .update = task->update,
        .terms = dpt_update_terms_of(task->update, terms + owner * DPT_TERM_COLUMNS, square),
        .count = (rows.end - rows.begin) * DPT_UPDATE_ROW,
        .slot_stride = dpt_tensor_count(&buffers->values),
        .values = (float *)dpt_tensor_data(&buffers->values) + first,
        .gradients = (float *)dpt_tensor_elements(&buffers->gradients) + first,
        .state = dpt_update_slots(task->update->form) > 0 ? state + first : state};
    const float *guard = dpt_tensor_data(&buffers->guard);
    if (span.terms.is_frozen || (guard && !isfinite(*guard))) {
        memset(span.gradients, 0, span.count * sizeof(float));
    } else {
        dpt_simd_chosen()->update_span(&span);
    }
}

static void update_job(const void *shared, dpt_job job) {
    const update_task *task = shared;
    const int32_t *owners = dpt_tensor_data(&task->buffers->owners);
    int64_t begin = job.range.begin;
    for (int64_t end = begin + 1; end <= job.range.end; end++) {
        if (end == job.range.end || owners[end] != owners[begin]) {
            update_rows(task, owners[begin], (dpt_range){begin, end});
            begin = end;
        }
    }
}

dpt_status dpt_cpu_update(const dpt_update *update, const dpt_update_buffers *buffers) {
    /* Four streams from memory need longer runs than usual to keep the prefetcher going. */
    dpt_threads_run(update_job, &(update_task){update, buffers}, dpt_tensor_count(&buffers->owners),
                    (int64_t)4 * DPT_GRAIN / DPT_UPDATE_ROW);
    return DPT_OK;
}
