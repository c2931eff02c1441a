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

static const dpt_conv_algorithm *choose_for(const dpt_conv *conv) {
    const bool is_first_layer = conv->is_pooled && dpt_conv_first_layer.suits(&conv->window);
    return is_first_layer ? &dpt_conv_first_layer : choose(&conv->window);
}

bool dpt_cpu_can_convolve_pooled(const dpt_window *window, bool wants_dx) {
    return choose(window) == &dpt_conv_winograd ||
           (dpt_conv_first_layer.suits(window) && !wants_dx);
}

static dpt_conv conv_of(const dpt_window *window, const dpt_tensor *x, const dpt_tensor *weight) {
    return (dpt_conv){
        .window = *window, .x = dpt_tensor_data(x), .weight = dpt_tensor_data(weight)};
}

static dpt_conv with_pooling(dpt_conv conv, const dpt_pooled *pooled) {
    conv.is_pooled = true;
    conv.winners = dpt_tensor_data(pooled->winners);
    return conv;
}

static dpt_status forward(dpt_conv conv, const dpt_tensor *bias, const dpt_tensor *y) {
    conv.bias = dpt_tensor_data(bias);
    conv.y = dpt_tensor_data(y);
    return conv.window.batch > 0 ? choose_for(&conv)->forward(&conv) : DPT_OK;
}

static dpt_status backward(dpt_conv conv, const dpt_tensor *dy, const dpt_target *dx,
                           const dpt_target *dweight) {
    conv.dy = dpt_tensor_data(dy);
    conv.dx = dpt_tensor_data(&dx->tensor);
    conv.is_dx_blank = !dx->accumulate;
    conv.dweight = dpt_cpu_open_target(dweight);
    const bool has_work = conv.window.batch > 0 && (conv.dx || conv.dweight);
    return has_work ? choose_for(&conv)->backward(&conv) : DPT_OK;
}

dpt_status dpt_cpu_convolve(const dpt_window *window, const dpt_tensor *x, const dpt_tensor *weight,
                            const dpt_tensor *bias, const dpt_tensor *y) {
    return forward(conv_of(window, x, weight), bias, y);
}

dpt_status dpt_cpu_convolve_backward(const dpt_window *window, const dpt_tensor *x,
                                     const dpt_tensor *weight, const dpt_tensor *dy,
                                     const dpt_target *dx, const dpt_target *dweight) {
    return backward(conv_of(window, x, weight), dy, dx, dweight);
}

dpt_status dpt_cpu_convolve_pooled(const dpt_window *window, const dpt_tensor *x,
                                   const dpt_tensor *weight, const dpt_tensor *bias,
                                   const dpt_pooled *y) {
    return forward(with_pooling(conv_of(window, x, weight), y), bias, y->values);
}

dpt_status dpt_cpu_convolve_pooled_backward(const dpt_window *window, const dpt_tensor *x,
                                            const dpt_tensor *weight, const dpt_pooled *dy,
                                            const dpt_target *dx, const dpt_target *dweight) {
    return backward(with_pooling(conv_of(window, x, weight), dy), dy->values, dx, dweight);
}

void dpt_conv_turn_weights(const dpt_conv *conv, bool by_channel, float *turned) {
    const dpt_window *window = &conv->window;
    const int64_t taps = dpt_window_cells(window);
    const int64_t tap_step = (by_channel ? 1 : window->channels) * window->filters;
    const int64_t channel_step = (by_channel ? taps : 1) * window->filters;
    const float *weight = conv->weight;
    for (int64_t filter = 0; filter < window->filters; filter++) {
        for (int64_t tap = 0; tap < taps; tap++) {
            for (int64_t channel = 0; channel < window->channels; channel++) {
                turned[tap * tap_step + channel * channel_step + filter] = *weight++;
            }
        }
    }
}

double dpt_cpu_conv_scratch_bytes(const dpt_window *window, bool is_backward) {
    const dpt_conv_algorithm *algorithm = choose(window);
    const bool has_scratch = window->batch > 0 && algorithm->scratch_floats;
    return has_scratch ? sizeof(float) * algorithm->scratch_floats(window, is_backward) : 0;
}
