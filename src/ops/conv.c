/* Two-dimensional convolution (cross-correlation) over NHWC images, and max pooling after it. */
#include <inttypes.h>

#include "ops/broadcast.h"
#include "ops/catalog.h"
#include "ops/window.h"

enum { X, WEIGHT, BIAS };
enum { POOL = DPT_POOLED_SIDE };

static const dpt_window_settings defaults = {.stride = {1, 1}, .dilation = {1, 1}, .groups = 1};

static dpt_status check_channels(int64_t channels, const dpt_shape *weight, int64_t groups) {
    DPT_REQUIRE(weight->rank == 4 && dpt_shape_count(weight) > 0,
                "weight must be {filters, height, width, channels / groups}, not shape %s",
                DPT_SHAPE_TEXT(weight));
    DPT_REQUIRE(groups >= 1 && weight->dims[0] % groups == 0,
                "groups (%" PRId64 ") must divide the %" PRId64 " filters", groups,
                weight->dims[0]);
    DPT_REQUIRE(channels == weight->dims[3] * groups,
                "input has %" PRId64 " channel%s but the weights expect %" PRId64, channels,
                channels == 1 ? "" : "s", weight->dims[3] * groups);
    return DPT_OK;
}

/* Libraries take the sides and strides of matrices as 32-bit numbers. */
static bool fits_libraries(const dpt_shape *shape) {
    return dpt_shape_product(shape, 0, 3) <= INT32_MAX &&
           dpt_shape_product(shape, 1, 4) <= INT32_MAX;
}

static dpt_shape unpooled_shape(const dpt_window *window) {
    return (dpt_shape){
        4, {window->batch, window->height.output, window->width.output, window->filters}};
}

static dpt_window pooling_of(const dpt_window *window) {
    const int64_t height = window->height.output;
    const int64_t width = window->width.output;
    return (dpt_window){.height = {height, height / POOL, POOL, POOL, .dilation = 1},
                        .width = {width, width / POOL, POOL, POOL, .dilation = 1},
                        .batch = window->batch,
                        .channels = window->filters,
                        .filters = window->filters,
                        .groups = 1};
}

static dpt_status check(dpt_call *call) {
    dpt_window_settings *settings = dpt_call_settings(call);
    const dpt_shape *x = &dpt_call_input(call, X)->shape;
    const dpt_shape *weight = &dpt_call_input(call, WEIGHT)->shape;
    DPT_TRY(dpt_check_images(x));
    DPT_TRY(check_channels(x->dims[3], weight, settings->groups));
    DPT_TRY(dpt_check_per_channel(call, BIAS, weight->dims[0]));
    settings->kernel[0] = weight->dims[1];
    settings->kernel[1] = weight->dims[2];
    DPT_TRY(dpt_plan_window(call, weight->dims[0]));
    DPT_REQUIRE(fits_libraries(x) && fits_libraries(weight) && fits_libraries(&call->output.shape),
                "too large: going from %s to %s takes over 2^31 - 1 pixels, or values an image",
                DPT_SHAPE_TEXT(x), DPT_SHAPE_TEXT(&call->output.shape));
    for (int side = 1; settings->max_pool && side <= 2; side++) {
        const dpt_shape unpooled = unpooled_shape(&settings->window);
        DPT_REQUIRE(unpooled.dims[side] >= POOL,
                    "the result %s is too small for the 2x2 max pooling after it; use larger "
                    "images or padding = \"same\"",
                    DPT_SHAPE_TEXT(&unpooled));
        call->output.shape.dims[side] /= POOL;
    }
    return DPT_OK;
}

static bool pools_in_kernel(dpt_call *call, const dpt_kernels *kernels, bool is_backward) {
    const dpt_window_settings *settings = dpt_call_settings(call);
    return settings->max_pool && call->output.dtype == DPT_F32 && kernels->can_convolve_pooled &&
           kernels->can_convolve_pooled(&settings->window, is_backward && dpt_call_wants(call, X));
}

static dpt_status create_unpooled(dpt_call *call, dpt_tensor *tensor) {
    const dpt_window_settings *settings = dpt_call_settings(call);
    const dpt_shape shape = unpooled_shape(&settings->window);
    return dpt_tensor_create(tensor, call->device, call->output.dtype, &shape);
}

static dpt_status create_winners(dpt_call *call) {
    const dpt_window_settings *settings = dpt_call_settings(call);
    return settings->max_pool && call->is_recorded
               ? dpt_tensor_create(&call->saved, call->device, DPT_U8, &call->output.shape)
               : DPT_OK;
}

static dpt_status forward(dpt_call *call) {
    const dpt_window_settings *settings = dpt_call_settings(call);
    const dpt_window *window = &settings->window;
    const dpt_tensor *x = dpt_call_input(call, X);
    const dpt_tensor *weight = dpt_call_input(call, WEIGHT);
    const dpt_tensor *bias = dpt_call_input(call, BIAS);
    if (!settings->max_pool) {
        return call->kernels->convolve(window, x, weight, bias, &call->output);
    }
    DPT_TRY(create_winners(call));
    if (pools_in_kernel(call, call->kernels, false)) {
        return call->kernels->convolve_pooled(window, x, weight, bias,
                                              &(dpt_pooled){&call->output, &call->saved});
    }
    const dpt_window pooling = pooling_of(window);
    DPT_SCOPED unpooled = {0};
    DPT_TRY(create_unpooled(call, &unpooled));
    DPT_TRY(call->kernels->convolve(window, x, weight, bias, &unpooled));
    return call->kernels->max_pool(&pooling, &unpooled, &call->output, &call->saved);
}

static dpt_status convolve_backward(dpt_call *call, const dpt_tensor *dy, bool for_x,
                                    bool for_weight) {
    const dpt_window_settings *settings = dpt_call_settings(call);
    const dpt_tensor *x = dpt_call_input(call, X);
    const dpt_tensor *weight = dpt_call_input(call, WEIGHT);
    dpt_target dx = {0};
    dpt_target dweight = {0};
    if (for_x) {
        DPT_TRY(dpt_call_target(call, X, &dx));
    }
    if (for_weight) {
        DPT_TRY(dpt_call_target(call, WEIGHT, &dweight));
    }
    if (pools_in_kernel(call, call->kernels, true)) {
        return call->kernels->convolve_pooled_backward(
            &settings->window, x, weight, &(dpt_pooled){dy, &call->saved}, &dx, &dweight);
    }
    return call->kernels->convolve_backward(&settings->window, x, weight, dy, &dx, &dweight);
}

static dpt_status unpool(dpt_call *call, dpt_tensor *dy) {
    const dpt_window_settings *settings = dpt_call_settings(call);
    const dpt_window pooling = pooling_of(&settings->window);
    DPT_SCOPED pooled = dpt_tensor_take(dy);
    DPT_TRY(create_unpooled(call, dy));
    return call->kernels->max_pool_backward(&pooling, &call->saved, &pooled, dy);
}

static dpt_status backward(dpt_call *call, dpt_tensor *dy) {
    const dpt_window_settings *settings = dpt_call_settings(call);
    dpt_target dbias;
    DPT_TRY(dpt_call_target(call, BIAS, &dbias));
    DPT_TRY(dpt_sum_rows_into(dy, &dbias));
    if (settings->max_pool && !pools_in_kernel(call, call->kernels, true)) {
        DPT_TRY(unpool(call, dy));
    }
    if (call->inputs[X].source != call->inputs[WEIGHT].source) {
        return convolve_backward(call, dy, true, true);
    }
    if (!dpt_call_wants(call, X)) {
        return DPT_OK;
    }
    /* A tensor convolved with itself has one gradient, which the kernel cannot write twice over. */
    DPT_TRY(convolve_backward(call, dy, true, false));
    return convolve_backward(call, dy, false, true);
}

static double unpooled_count(dpt_call *call) {
    const dpt_window_settings *settings = dpt_call_settings(call);
    const dpt_shape shape = unpooled_shape(&settings->window);
    return (double)dpt_shape_count(&shape);
}

static double flops(dpt_call *call) {
    const int64_t taps = dpt_shape_product(&dpt_call_input(call, WEIGHT)->shape, 1, 4);
    return 2 * unpooled_count(call) * (double)taps;
}

static double scratch_bytes(dpt_call *call, const dpt_device *device, bool is_backward) {
    const dpt_window_settings *settings = dpt_call_settings(call);
    const dpt_dtype dtype = call->output.dtype;
    const dpt_kernels *kernels = device->kernels;
    double bytes = kernels->convolve_scratch_bytes
                       ? kernels->convolve_scratch_bytes(&settings->window, is_backward)
                       : 0;
    if (settings->max_pool && !pools_in_kernel(call, kernels, is_backward)) {
        const size_t widened = device->is_host && dtype == DPT_BF16 ? sizeof(float) : 0;
        bytes += unpooled_count(call) * (double)(dpt_dtype_size(dtype) + widened);
    }
    return bytes;
}

const dpt_op dpt_op_conv2d = {
    .name = "conv2d",
    .inputs = {"x", "weight", "bias"},
    .optional_inputs = 1,
    .companions = 1U << WEIGHT,
    .settings = {DPT_OPTIONAL(dpt_window_settings, stride, DPT_SETTING_PAIR),
                 DPT_OPTIONAL(dpt_window_settings, dilation, DPT_SETTING_PAIR),
                 DPT_OPTIONAL(dpt_window_settings, groups, DPT_SETTING_INTEGER),
                 DPT_OPTIONAL(dpt_window_settings, padding, DPT_SETTING_PADDING),
                 DPT_OPTIONAL(dpt_window_settings, max_pool, DPT_SETTING_BOOLEAN)},
    DPT_DEFAULTS(defaults),
    .keeps = DPT_KEEP(X) | DPT_KEEP(WEIGHT),
    .check = check,
    .forward = forward,
    .backward = backward,
    .flops = flops,
    .scratch_bytes = scratch_bytes,
    .create_saved = create_winners,
};
