/* Max and average pooling. Neither keeps its input: max pooling keeps a byte for each result. */
#include <inttypes.h>

#include "ops/catalog.h"
#include "ops/window.h"

static const dpt_window_settings defaults = {
    .kernel = {2, 2}, .stride = {DPT_UNSET, DPT_UNSET}, .dilation = {1, 1}, .groups = 1};

static const dpt_window *window_of(dpt_call *call) {
    return &((const dpt_window_settings *)dpt_call_settings(call))->window;
}

static dpt_status check(dpt_call *call) {
    dpt_window_settings *settings = dpt_call_settings(call);
    const dpt_shape *x = &dpt_call_input(call, 0)->shape;
    DPT_TRY(dpt_check_images(x));
    for (int side = 0; side < 2; side++) {
        if (settings->stride[side] == DPT_UNSET) {
            settings->stride[side] = settings->kernel[side];
        }
    }
    DPT_TRY(dpt_plan_window(call, x->dims[3]));
    for (int side = 0; side < 2; side++) {
        DPT_REQUIRE(settings->padding.cells[side] < settings->kernel[side],
                    "padding (%" PRId64 ") must be less than the kernel (%" PRId64
                    "), or a window would hold nothing",
                    settings->padding.cells[side], settings->kernel[side]);
    }
    return DPT_OK;
}

static dpt_status create_winners(dpt_call *call) {
    const dpt_window *window = window_of(call);
    const bool is_small = window->height.kernel * window->width.kernel <= UINT8_MAX + 1;
    return dpt_tensor_create(&call->saved, call->device, is_small ? DPT_U8 : DPT_I32,
                             &call->output.shape);
}

static dpt_status max_forward(dpt_call *call) {
    if (call->is_recorded) {
        DPT_TRY(create_winners(call));
    }
    return call->kernels->max_pool(window_of(call), dpt_call_input(call, 0), &call->output,
                                   &call->saved);
}

static dpt_status average_forward(dpt_call *call) {
    return call->kernels->average_pool(window_of(call), dpt_call_input(call, 0), &call->output);
}

static dpt_status backward(dpt_call *call, dpt_tensor *dy) {
    DPT_SCOPED dx = {0};
    DPT_TRY(dpt_tensor_create(&dx, call->device, dy->dtype, &dpt_call_input(call, 0)->shape));
    DPT_TRY(call->op == &dpt_op_max_pool
                ? call->kernels->max_pool_backward(window_of(call), &call->saved, dy, &dx)
                : call->kernels->average_pool_backward(window_of(call), dy, &dx));
    return dpt_call_give(call, 0, &dx);
}

#define POOLING                                                                                    \
    .inputs = {"x"},                                                                               \
    .settings = {DPT_OPTIONAL(dpt_window_settings, kernel, DPT_SETTING_PAIR),                      \
                 DPT_OPTIONAL(dpt_window_settings, stride, DPT_SETTING_PAIR),                      \
                 DPT_OPTIONAL(dpt_window_settings, padding, DPT_SETTING_PADDING)},                 \
    DPT_DEFAULTS(defaults), .check = check, .backward = backward

const dpt_op dpt_op_max_pool = {
    .name = "max_pool", .forward = max_forward, .create_saved = create_winners, POOLING};
const dpt_op dpt_op_avg_pool = {.name = "avg_pool", .forward = average_forward, POOLING};
