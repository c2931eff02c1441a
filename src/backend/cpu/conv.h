/* The algorithms behind convolution. Forward overwrites y; backward adds to dx and dweight. */
#ifndef DPT_BACKEND_CPU_CONV_H
#define DPT_BACKEND_CPU_CONV_H

#include "backend/cpu/window.h"

/* The batch is not empty. `bias`, `dx` and `dweight` may be NULL. */
typedef struct dpt_conv {
    dpt_window window;
    const float *x, *weight, *bias, *dy;
    float *y, *dx, *dweight;
    bool is_dx_blank; /* it has yet to be zeroed */
    bool is_pooled;   /* y and dy are those of a 2x2 max pooling after the convolution */
    uint8_t *winners; /* of that; may be NULL in forward */
} dpt_conv;

static inline dpt_eraser dpt_conv_eraser(const dpt_conv *conv, int64_t image) {
    return dpt_eraser_at(&conv->window, conv->is_dx_blank ? conv->dx : NULL, image);
}

static inline bool dpt_conv_is_plain_3x3(const dpt_window *window) {
    const dpt_extent *down = &window->height;
    const dpt_extent *across = &window->width;
    return window->groups == 1 && down->kernel == 3 && down->stride == 1 && down->dilation == 1 &&
           across->kernel == 3 && across->stride == 1 && across->dilation == 1;
}

typedef struct dpt_conv_algorithm {
    bool (*suits)(const dpt_window *window);
    dpt_status (*forward)(const dpt_conv *conv);
    dpt_status (*backward)(const dpt_conv *conv);
    double (*scratch_floats)(const dpt_window *window, bool is_backward); /* NULL for none */
} dpt_conv_algorithm;

extern const dpt_conv_algorithm dpt_conv_pointwise;
extern const dpt_conv_algorithm dpt_conv_taps;
extern const dpt_conv_algorithm dpt_conv_winograd;
extern const dpt_conv_algorithm dpt_conv_im2col;
extern const dpt_conv_algorithm dpt_conv_first_layer; /* always pooled, and without dx */

/* Copies the weights as [height, width, channels, filters] or, with `by_channel`, as [channels,
 * height, width, filters]. */
void dpt_conv_turn_weights(const dpt_conv *conv, bool by_channel, float *turned);

#endif
