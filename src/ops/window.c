#include "ops/window.h"

#include <inttypes.h>

/* Far beyond any real window, and small enough that products of these cannot overflow. */
enum { MAX_SETTING = 1 << 15 };

dpt_status dpt_check_images(const dpt_shape *shape) {
    DPT_REQUIRE(shape->rank == 4 && dpt_shape_product(shape, 1, 4) > 0,
                "the input must be images, {batch, height, width, channels}, not shape %s",
                DPT_SHAPE_TEXT(shape));
    return DPT_OK;
}

dpt_status dpt_check_per_channel(const dpt_call *call, int input, int64_t channels) {
    const dpt_tensor *tensor = dpt_call_input(call, input);
    DPT_REQUIRE(!dpt_tensor_exists(tensor) ||
                    dpt_shape_equal(&tensor->shape, &(dpt_shape){1, {channels}}),
                "%s must have shape {%" PRId64 "}, a value for each channel, not %s",
                call->op->inputs[input], channels, DPT_SHAPE_TEXT(&tensor->shape));
    return DPT_OK;
}

dpt_status dpt_check_epsilon(double epsilon) {
    DPT_REQUIRE(epsilon >= FLT_MIN && epsilon <= FLT_MAX, "epsilon must be from %g to %g, not %g",
                FLT_MIN, FLT_MAX, epsilon);
    return DPT_OK;
}

static dpt_status check_range(const char *name, int64_t value, int64_t lowest) {
    DPT_REQUIRE(value >= lowest && value <= MAX_SETTING,
                "%s must be from %" PRId64 " to %d, not %" PRId64, name, lowest, MAX_SETTING,
                value);
    return DPT_OK;
}

static dpt_status plan_extent(const dpt_window_settings *settings, const dpt_shape *images,
                              int side, dpt_extent *extent) {
    *extent = (dpt_extent){.input = images->dims[1 + side],
                           .kernel = settings->kernel[side],
                           .stride = settings->stride[side],
                           .dilation = settings->dilation[side],
                           .pad_before = settings->padding.cells[side]};
    DPT_TRY(check_range("kernel", extent->kernel, 1));
    DPT_TRY(check_range("stride", extent->stride, 1));
    DPT_TRY(check_range("dilation", extent->dilation, 1));
    DPT_TRY(check_range("padding", extent->pad_before, 0));
    const int64_t span = (extent->kernel - 1) * extent->dilation + 1;
    if (settings->padding.is_same) {
        extent->output = dpt_ceil_div(extent->input, extent->stride);
        const int64_t covered = (extent->output - 1) * extent->stride + span;
        extent->pad_before = dpt_max(covered - extent->input, 0) / 2;
        return DPT_OK;
    }
    const int64_t padded = extent->input + 2 * extent->pad_before;
    DPT_REQUIRE(padded >= span,
                "the input %s is too small: its %s is %" PRId64 " with padding, and the kernel "
                "spans %" PRId64 "; use larger images or padding = \"same\"",
                DPT_SHAPE_TEXT(images), side == 0 ? "height" : "width", padded, span);
    extent->output = (padded - span) / extent->stride + 1;
    return DPT_OK;
}

dpt_status dpt_plan_window(dpt_call *call, int64_t filters) {
    dpt_window_settings *settings = dpt_call_settings(call);
    const dpt_shape *images = &dpt_call_input(call, 0)->shape;
    dpt_window *window = &settings->window;
    *window = (dpt_window){.batch = images->dims[0],
                           .channels = images->dims[3],
                           .filters = filters,
                           .groups = settings->groups};
    DPT_TRY(plan_extent(settings, images, 0, &window->height));
    DPT_TRY(plan_extent(settings, images, 1, &window->width));
    call->output.shape =
        (dpt_shape){4, {window->batch, window->height.output, window->width.output, filters}};
    return dpt_shape_check(&call->output.shape);
}
