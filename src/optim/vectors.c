#include "optim/vectors.h"

#include "backend/kernels.h"
#include "core/profile.h"
#include "core/threads.h"
#include "ops/op.h"

enum { GRAIN = 1 << 16 };

static const float GEM_EPSILON = 1e-12F;
static const float GEM_MAX_GAIN = 5;

static int64_t aligned_count(const dpt_tensor *tensor) {
    return dpt_round_up(dpt_tensor_count(tensor), DPT_UPDATE_ROW);
}

dpt_status dpt_vector_gather(const dpt_tensor *tensors, int count, dpt_tensor *flat) {
    DPT_REQUIRE(count > 0, "there are no tensors to gather");
    dpt_shape shape = {1, {0}};
    for (int index = 0; index < count; index++) {
        DPT_REQUIRE(tensors[index].dtype == DPT_F32 && dpt_kernels_of(&tensors[index]) &&
                        dpt_tensor_device(&tensors[index]) == dpt_tensor_device(tensors),
                    "only f32 tensors of one device can be gathered");
        shape.dims[0] += aligned_count(&tensors[index]);
    }
    DPT_TRY(dpt_op_full(flat, dpt_tensor_device(tensors), DPT_F32, &shape, 0));
    int64_t offset = 0;
    for (int index = 0; index < count; index++) {
        DPT_TRY(dpt_tensor_relocate(&tensors[index], flat, offset));
        offset += aligned_count(&tensors[index]);
    }
    return DPT_OK;
}

static dpt_status check_operands(const char *name, const dpt_tensor *const *operands, int count) {
    for (int index = 0; index < count; index++) {
        const dpt_tensor *operand = operands[index];
        DPT_REQUIRE(operand->dtype == DPT_F32 && dpt_tensor_device(operand)->is_host,
                    "%s takes f32 tensors on the cpu, not %s on %s", name,
                    dpt_dtype_names[operand->dtype], dpt_tensor_device(operand)->name);
        DPT_REQUIRE(dpt_shape_equal(&operand->shape, &operands[0]->shape),
                    "%s: the shapes %s and %s differ", name, DPT_SHAPE_TEXT(&operands[0]->shape),
                    DPT_SHAPE_TEXT(&operand->shape));
    }
    return DPT_OK;
}

typedef struct addition {
    float *into;
    float scale;
    const float *x, *minus;
} addition;

static void add_job(const void *shared, dpt_job job) {
    const addition task = *(const addition *)shared;
    /* Operands may coincide, but never overlap in part. */
#pragma omp simd
    for (int64_t i = job.range.begin; i < job.range.end; i++) {
        task.into[i] += task.scale * (task.minus ? task.x[i] - task.minus[i] : task.x[i]);
    }
}

dpt_status dpt_vector_add_scaled(const dpt_tensor *into, double scale, const dpt_tensor *x,
                                 const dpt_tensor *minus) {
    DPT_TRY(check_operands("add_scaled", (const dpt_tensor *[]){into, x, minus}, minus ? 3 : 2));
    const double began = dpt_profile_begin(NULL);
    const addition task = {dpt_tensor_data(into), (float)scale, dpt_tensor_data(x),
                           minus ? dpt_tensor_data(minus) : NULL};
    into->storage->version++;
    dpt_threads_run(add_job, &task, dpt_tensor_count(into), GRAIN);
    dpt_profile_end(NULL, "add_scaled", "update", began);
    return DPT_OK;
}

static void gem_job(const void *shared, dpt_job job) {
    const dpt_gem gem = *(const dpt_gem *)shared;
    const float *center = dpt_tensor_elements(gem.center);
    float *change = dpt_tensor_elements(gem.change);
    float *velocity = dpt_tensor_elements(gem.velocity);
    float *seen = dpt_tensor_elements(gem.seen);
    float *weights = dpt_tensor_elements(gem.weights);
    const dpt_unary limit = {.kind = DPT_CLAMP, .min = 0, .max = GEM_MAX_GAIN};
#pragma omp simd
    for (int64_t i = job.range.begin; i < job.range.end; i++) {
        const float step = -gem.rate * change[i];
        const float wanted = gem.kappa * fabsf(dpt_coast(&velocity[i], step, gem.momentum));
        const float missing = wanted - fabsf(center[i] - seen[i]);
        change[i] = step * dpt_unary_value(limit, missing / (fabsf(step) + GEM_EPSILON));
        seen[i] = center[i];
        weights[i] = center[i] + change[i];
    }
}

dpt_status dpt_vector_gem(const dpt_gem *gem) {
    const dpt_tensor *operands[] = {gem->center, gem->change, gem->velocity, gem->seen,
                                    gem->weights};
    DPT_TRY(check_operands("gem", operands, DPT_COUNT_OF(operands)));
    const double began = dpt_profile_begin(NULL);
    for (int index = 1; index < DPT_COUNT_OF(operands); index++) {
        operands[index]->storage->version++;
    }
    dpt_threads_run(gem_job, gem, dpt_tensor_count(gem->weights), GRAIN);
    dpt_profile_end(NULL, "gem", "update", began);
    return DPT_OK;
}
