#include "backend/cpu/conv.h"

#include "backend/cpu/cpu.h"

/* From the shape alone, and not from the batch size, so that every rank rounds alike. */
static const dpt_conv_algorithm *choose(const dpt_window *window) {
    static const dpt_conv_algorithm *const preferred[] = {&dpt_conv_pointwise, &dpt_conv_taps,
                                                          &dpt_conv_winograd};
    for (int index = 0; index < DPT_COUNT_OF(preferred); index++) {
        if (preferred[index]->suits(window)) {
            return preferred[index];
        }
    }
    return &dpt_conv_im2col;
}

dpt_status dpt_cpu_convolve(const dpt_window *window, const dpt_tensor *x, const dpt_tensor *weight,
                            const dpt_tensor *bias, const dpt_tensor *y) {
    const dpt_conv conv = {.window = *window,
                           .x = dpt_tensor_data(x),
                           .weight = dpt_tensor_data(weight),
                           .bias = dpt_tensor_data(bias),
                           .y = dpt_tensor_data(y)};
    return window->batch > 0 ? choose(window)->forward(&conv) : DPT_OK;
}

dpt_status dpt_cpu_convolve_backward(const dpt_window *window, const dpt_tensor *x,
                                     const dpt_tensor *weight, const dpt_tensor *dy,
                                     const dpt_target *dx, const dpt_target *dweight) {
    const dpt_conv conv = {.window = *window,
                           .x = dpt_tensor_data(x),
                           .weight = dpt_tensor_data(weight),
                           .dy = dpt_tensor_data(dy),
                           .dx = dpt_tensor_data(&dx->tensor),
                           .is_dx_blank = !dx->accumulate,
                           .dweight = dpt_cpu_open_target(dweight)};
    return window->batch > 0 ? choose(window)->backward(&conv) : DPT_OK;
}

double dpt_cpu_conv_scratch_bytes(const dpt_window *window, bool is_backward) {
    const dpt_conv_algorithm *algorithm = choose(window);
    const bool has_scratch = window->batch > 0 && algorithm->scratch_floats;
    return has_scratch ? sizeof(float) * algorithm->scratch_floats(window, is_backward) : 0;
}
