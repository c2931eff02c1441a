/* The shape rules that the ops of layers share. */
#ifndef DPT_OPS_WINDOW_H
#define DPT_OPS_WINDOW_H

#include "ops/op.h"

/* Pairs are by height and width. */
typedef struct dpt_window_settings {
    int64_t kernel[2], stride[2], dilation[2];
    int64_t groups;
    dpt_padding padding;
    bool max_pool;     /* a convolution's result is pooled, 2x2 */
    dpt_window window; /* worked out from the rest */
} dpt_window_settings;

/* Requires NHWC images that have pixels and channels; there may be none of them. */
dpt_status dpt_check_images(const dpt_shape *shape);

/* Requires that an input, if it was given, has one value for each of `channels`. */
dpt_status dpt_check_per_channel(const dpt_call *call, int input, int64_t channels);

/* Requires a norm's epsilon to be positive and finite even in f32. */
dpt_status dpt_check_epsilon(double epsilon);

/* Slides the window in the call's settings over its first input, and sets the output's shape. */
dpt_status dpt_plan_window(dpt_call *call, int64_t filters);

#endif
