/* A fused plan against the matrix products. Results are compared on the card, by their largest
 * difference as a share of the largest value, so that one wrong element shows. */
#include "backend/cuda/attention_fused.h"
#include "backend/cuda/parts.h"

/* Each form rounds a term's factor and then the sum, by up to 2^-8, and the fused backward also
 * reads a rounded y. This is eight such roundings. */
static const float BF16_TOLERANCE = 0x1p-5F;
/* Log sums are f32 in both. One key too many among 577 moves them by about this much. */
static const float LOG_SUM_TOLERANCE = 0x1p-13F;

static dpt_status create(dpt_tensor *tensor, dpt_dtype dtype, const dpt_shape *shape) {
    DPT_TRY(dpt_tensor_create(tensor, dpt_cuda_device(), dtype, shape));
    return dpt_cuda_device()->kernels->fill(tensor, NAN);
}

static dpt_status draw(dpt_tensor *tensor, const dpt_shape *shape, uint64_t key) {
    DPT_TRY(dpt_tensor_create(tensor, dpt_cuda_device(), DPT_BF16, shape));
    const dpt_distribution centred = {DPT_UNIFORM, key, .scale = 3, .shift = -1.5F};
    return dpt_cuda_device()->kernels->random(&centred, tensor);
}

/* Overwrites the tensor with its absolute values. */
static dpt_status read_largest(const dpt_tensor *tensor, float *largest) {
    dpt_device *device = dpt_cuda_device();
    const dpt_shape *shape = &tensor->shape;
    DPT_SCOPED of_rows = {0};
    DPT_SCOPED of_all = {0};
    const int64_t rows = dpt_shape_product(shape, 0, shape->rank - 1);
    DPT_TRY(dpt_tensor_create(&of_rows, device, tensor->dtype, &(dpt_shape){1, {rows}}));
    DPT_TRY(dpt_tensor_create(&of_all, device, tensor->dtype, &(dpt_shape){1, {1}}));
    DPT_TRY(device->kernels->unary(&(dpt_unary){.kind = DPT_ABS}, tensor, tensor));
    DPT_TRY(device->kernels->reduce(DPT_MAX, &(dpt_axis){rows, shape->dims[shape->rank - 1], 1},
                                    tensor, &(dpt_target){.tensor = of_rows}));
    DPT_TRY(device->kernels->reduce(DPT_MAX, &(dpt_axis){1, rows, 1}, &of_rows,
                                    &(dpt_target){.tensor = of_all}));
    /* It outlives a wait that fails. */
    _Alignas(float) static char element[sizeof(float)];
    DPT_TRY(device->table->copy(
        device, DPT_STREAM_COMPUTE,
        &(dpt_copy){element, dpt_tensor_data(&of_all), dpt_tensor_bytes(&of_all), DPT_TO_HOST}));
    /* Not the device's own wait, which would use up the report of a bad label. */
    DPT_TRY(dpt_cuda_wait_for_stream(DPT_STREAM_COMPUTE));
    *largest = (float)dpt_element_get(element, tensor->dtype, 0);
    return DPT_OK;
}

/* Overwrites both. */
static dpt_status compare(const char *what, const dpt_tensor *found, const dpt_tensor *expected,
                          float tolerance) {
    const dpt_walk in_order = {.shape = {1, {dpt_tensor_count(found)}}, .strides = {{1}, {1}}};
    float difference = NAN;
    float size = NAN;
    DPT_TRY(dpt_cuda_device()->kernels->binary(DPT_SUB, &in_order, found, expected, found));
    DPT_TRY(read_largest(found, &difference));
    DPT_TRY(read_largest(expected, &size));
    DPT_REQUIRE(difference <= tolerance * size, "cuDNN's fused form is off by %.2g in %s",
                difference / size, what);
    return DPT_OK;
}

static dpt_status try_forward(const dpt_fused_plan *plan, const dpt_attention *expected) {
    DPT_SCOPED y = {0};
    DPT_SCOPED log_sums = {0};
    DPT_TRY(create(&y, DPT_BF16, &expected->y.shape));
    DPT_TRY(create(&log_sums, DPT_F32, &expected->log_sums.shape));
    dpt_attention fused = *expected;
    fused.y = y;
    fused.log_sums = log_sums;
    DPT_TRY(dpt_fused_attend(plan, &fused));
    DPT_TRY(compare("the result", &y, &expected->y, BF16_TOLERANCE));
    return compare("the log sums", &log_sums, &expected->log_sums, LOG_SUM_TOLERANCE);
}

static dpt_status try_backward(const dpt_fused_plan *plan, const dpt_attention *attention) {
    DPT_SCOPED dy = {0};
    DPT_SCOPED expected = {0};
    DPT_SCOPED found = {0};
    DPT_TRY(draw(&dy, &attention->y.shape, 2));
    DPT_TRY(create(&expected, DPT_BF16, &attention->qkv.shape));
    DPT_TRY(dpt_cuda_attend_backward_by_products(attention, &dy, &expected));
    DPT_TRY(create(&found, DPT_BF16, &attention->qkv.shape));
    DPT_TRY(dpt_fused_attend_backward(plan, attention, &dy, &found));
    return compare("the gradient", &found, &expected, BF16_TOLERANCE);
}

dpt_status dpt_fused_try(const dpt_fused_plan *plan, const dpt_fused_problem *problem) {
    const int64_t batch = problem->batch;
    const int64_t tokens = problem->tokens;
    const int64_t width = problem->heads * problem->head_size;
    DPT_SCOPED qkv = {0};
    DPT_SCOPED y = {0};
    DPT_SCOPED log_sums = {0};
    DPT_TRY(draw(&qkv, &(dpt_shape){3, {batch, tokens, DPT_QKV_SECTIONS * width}}, 1));
    DPT_TRY(create(&y, DPT_BF16, &(dpt_shape){3, {batch, tokens, width}}));
    DPT_TRY(create(&log_sums, DPT_F32, &(dpt_shape){3, {batch, problem->heads, tokens}}));
    const dpt_attention attention = {batch, tokens, problem->heads, problem->head_size,
                                     qkv,   y,      log_sums};
    DPT_TRY(dpt_cuda_attend_by_products(&attention));
    return problem->pass == DPT_FUSED_FORWARD ? try_forward(plan, &attention)
                                              : try_backward(plan, &attention);
}
