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
} dpt_conv;

static inline dpt_eraser dpt_conv_eraser(const dpt_conv *conv, int64_t image) {
    return dpt_eraser_at(&conv->window, conv->is_dx_blank ? conv->dx : NULL, image);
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

/* About how much scratch a convolution takes, for estimates of memory. */
double dpt_cpu_conv_scratch_bytes(const dpt_window *window, bool is_backward);

#endif
