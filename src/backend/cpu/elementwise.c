/* Kernels in which element i of the result depends on element i of the inputs. */
#include <string.h>

#include "backend/cpu/simd/simd.h"

typedef struct map_task {
    const void *settings;
    const dpt_tensor *x, *dy, *y;
} map_task;

static dpt_status map(dpt_job_function *function, map_task task) {
    dpt_threads_run(function, &task, dpt_tensor_count(task.y), DPT_GRAIN);
    return DPT_OK;
}

static void fill_job(const void *shared, dpt_job job) {
    const map_task *task = shared;
    const double value = *(const double *)task->settings;
    const dpt_dtype dtype = task->y->dtype;
    char *y = dpt_tensor_data(task->y);
    if (value == 0 && !signbit(value)) {
        const size_t size = dpt_dtype_size(dtype);
        memset(y + job.range.begin * size, 0, (job.range.end - job.range.begin) * size);
        return;
    }
    for (int64_t i = job.range.begin; i < job.range.end; i++) {
        dpt_element_set(y, dtype, i, value);
    }
}

dpt_status dpt_cpu_fill(const dpt_tensor *y, double value) {
    return map(fill_job, (map_task){.settings = &value, .y = y});
}

float *dpt_cpu_open_target(const dpt_target *target) {
    if (dpt_tensor_exists(&target->tensor) && !target->accumulate) {
        dpt_cpu_fill(&target->tensor, 0);
    }
    return dpt_tensor_data(&target->tensor);
}

static void cast_job(const void *shared, dpt_job job) {
    const map_task *task = shared;
    const dpt_dtype from = task->x->dtype;
    const dpt_dtype to = task->y->dtype;
    const void *x = dpt_tensor_data(task->x);
    void *y = dpt_tensor_data(task->y);
    if (from == DPT_BF16 && to == DPT_F32) {
        for (int64_t i = job.range.begin; i < job.range.end; i++) {
            ((float *)y)[i] = dpt_bf16_to_float(((const uint16_t *)x)[i]);
        }
    } else if (from == DPT_F32 && to == DPT_BF16) {
        for (int64_t i = job.range.begin; i < job.range.end; i++) {
            ((uint16_t *)y)[i] = dpt_bf16_from_float(((const float *)x)[i]);
        }
    } else {
        for (int64_t i = job.range.begin; i < job.range.end; i++) {
            dpt_element_set(y, to, i, dpt_element_get(x, from, i));
        }
    }
}

dpt_status dpt_cpu_cast(const dpt_tensor *x, const dpt_tensor *y) {
    return map(cast_job, (map_task){.x = x, .y = y});
}

static void random_job(const void *shared, dpt_job job) {
    const map_task *task = shared;
    float *y = dpt_tensor_data(task->y);
    dpt_random_block block = {0};
    for (int64_t i = job.range.begin; i < job.range.end; i++) {
        y[i] = dpt_distribution_at(task->settings, i, i == job.range.begin, &block);
    }
}

dpt_status dpt_cpu_random(const dpt_distribution *distribution, const dpt_tensor *y) {
    return map(random_job, (map_task){.settings = distribution, .y = y});
}

static void dropout_job(const void *shared, dpt_job job) {
    const map_task *task = shared;
    dpt_simd_chosen()->dropout(task->settings, dpt_tensor_data(task->x), dpt_tensor_data(task->y),
                               job.range);
}

dpt_status dpt_cpu_dropout(const dpt_mask *mask, const dpt_tensor *x, const dpt_tensor *y) {
    return map(dropout_job, (map_task){.settings = mask, .x = x, .y = y});
}

static void normalize_job(const void *shared, dpt_job job) {
    enum { RUN = 48 }; /* whole vectors, and whole pixels of 1 to 4 channels */
    const map_task *task = shared;
    const dpt_pixel_map *pixels = task->settings;
    const int64_t channels = task->x->shape.dims[task->x->shape.rank - 1];
    float scale[RUN];
    float shift[RUN];
    for (int i = 0; i < RUN; i++) {
        scale[i] = pixels->scale[(job.range.begin + i) % channels];
        shift[i] = pixels->shift[(job.range.begin + i) % channels];
    }
    for (int64_t start = job.range.begin; start < job.range.end; start += RUN) {
        const uint8_t *restrict x = (const uint8_t *)dpt_tensor_data(task->x) + start;
        float *restrict y = (float *)dpt_tensor_data(task->y) + start;
        const int64_t length = dpt_min(RUN, job.range.end - start);
        for (int64_t i = 0; i < length; i++) {
            y[i] = (float)x[i] * scale[i] + shift[i];
        }
    }
}

dpt_status dpt_cpu_normalize_pixels(const dpt_pixel_map *pixels, const dpt_tensor *x,
                                    const dpt_tensor *y) {
    return map(normalize_job, (map_task){.settings = pixels, .x = x, .y = y});
}

DPT_ALWAYS_INLINE void unary_span(dpt_unary unary, const map_task *task, dpt_range range) {
    const float *x = dpt_tensor_data(task->x);
    float *y = dpt_tensor_data(task->y);
    if (!task->dy) {
        for (int64_t i = range.begin; i < range.end; i++) {
            y[i] = dpt_unary_value(unary, x[i]);
        }
        return;
    }
    const float *dy = dpt_tensor_data(task->dy);
    for (int64_t i = range.begin; i < range.end; i++) {
        y[i] = dpt_unary_gradient(unary, x[i], dy[i]);
    }
}

static void unary_job(const void *shared, dpt_job job) {
    const map_task *task = shared;
    const dpt_unary *unary = task->settings;
    /* A constant kind lets the compiler vectorise the one that networks are full of. */
    if (unary->kind == DPT_RELU) {
        unary_span((dpt_unary){.kind = DPT_RELU}, task, job.range);
    } else if (unary->kind == DPT_GELU) {
        dpt_simd_chosen()->gelu(dpt_tensor_data(task->x),
                                task->dy ? dpt_tensor_data(task->dy) : NULL,
                                dpt_tensor_data(task->y), job.range);
    } else {
        unary_span(*unary, task, job.range);
    }
}

dpt_status dpt_cpu_unary(const dpt_unary *unary, const dpt_tensor *x, const dpt_tensor *y) {
    return map(unary_job, (map_task){.settings = unary, .x = x, .y = y});
}

dpt_status dpt_cpu_unary_backward(const dpt_unary *unary, const dpt_tensor *kept,
                                  const dpt_tensor *dy, const dpt_tensor *dx) {
    return map(unary_job, (map_task){.settings = unary, .x = kept, .dy = dy, .y = dx});
}
