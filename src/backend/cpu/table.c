/* The CPU's kernel table. Its arithmetic is all f32: a bf16 argument is widened into scratch for
 * the call, and a bf16 result rounded from it. So only what is kept for backward is halved, and
 * each kernel is written once. */
#include "backend/cpu/cpu.h"

enum { MAX_WIDENED = 6 };

typedef struct widening {
    dpt_status status;
    int count;
    dpt_tensor wide[MAX_WIDENED];
    const dpt_tensor *result_of[MAX_WIDENED]; /* NULL for an input */
} widening;

static const dpt_tensor *widen(widening *all, const dpt_tensor *tensor, bool is_read,
                               bool is_written) {
    if (all->status != DPT_OK || !dpt_tensor_exists(tensor) || tensor->dtype != DPT_BF16) {
        return tensor;
    }
    dpt_tensor *wide = &all->wide[all->count];
    all->status = dpt_tensor_create(wide, dpt_tensor_device(tensor), DPT_F32, &tensor->shape);
    if (all->status != DPT_OK) {
        return tensor;
    }
    all->result_of[all->count++] = is_written ? tensor : NULL;
    if (is_read) {
        dpt_cpu_cast(tensor, wide);
    }
    return wide;
}

static const dpt_tensor *input(widening *all, const dpt_tensor *tensor) {
    return widen(all, tensor, true, false);
}

static const dpt_tensor *output(widening *all, const dpt_tensor *tensor) {
    return widen(all, tensor, false, true);
}

static dpt_target target(widening *all, const dpt_target *given) {
    return (dpt_target){*widen(all, &given->tensor, given->accumulate, true), given->accumulate};
}

static dpt_status finish(widening *all, dpt_status status) {
    for (int index = 0; index < all->count; index++) {
        if (status == DPT_OK && all->result_of[index]) {
            dpt_cpu_cast(&all->wide[index], all->result_of[index]);
        }
        dpt_tensor_release(&all->wide[index]);
    }
    return status;
}

/* Makes the call unless widening has failed. */
#define RUN(all, call) finish(&(all), (all).status == DPT_OK ? (call) : (all).status)

static dpt_norm_gradient norm_inputs(widening *all, const dpt_norm_gradient *given) {
    dpt_norm_gradient wide = *given;
    wide.x = *input(all, &given->x);
    wide.dy = *input(all, &given->dy);
    return wide;
}

static dpt_status draw(const dpt_distribution *distribution, const dpt_tensor *y) {
    widening all = {0};
    y = output(&all, y);
    return RUN(all, dpt_cpu_random(distribution, y));
}

static dpt_status normalize_pixels(const dpt_pixel_map *pixels, const dpt_tensor *x,
                                   const dpt_tensor *y) {
    widening all = {0};
    y = output(&all, y);
    return RUN(all, dpt_cpu_normalize_pixels(pixels, x, y));
}

static dpt_status unary(const dpt_unary *kind, const dpt_tensor *x, const dpt_tensor *y) {
    widening all = {0};
    x = input(&all, x);
    y = output(&all, y);
    return RUN(all, dpt_cpu_unary(kind, x, y));
}

static dpt_status unary_backward(const dpt_unary *kind, const dpt_tensor *kept,
                                 const dpt_tensor *dy, const dpt_tensor *dx) {
    widening all = {0};
    kept = input(&all, kept);
    dy = input(&all, dy);
    dx = output(&all, dx);
    return RUN(all, dpt_cpu_unary_backward(kind, kept, dy, dx));
}

static dpt_status binary(dpt_binary kind, const dpt_walk *walk, const dpt_tensor *a,
                         const dpt_tensor *b, const dpt_tensor *y) {
    widening all = {0};
    a = input(&all, a);
    b = input(&all, b);
    y = output(&all, y);
    return RUN(all, dpt_cpu_binary(kind, walk, a, b, y));
}

static dpt_status dropout(const dpt_mask *mask, const dpt_tensor *x, const dpt_tensor *y) {
    widening all = {0};
    x = input(&all, x);
    y = output(&all, y);
    return RUN(all, dpt_cpu_dropout(mask, x, y));
}

static dpt_status reduce(dpt_reduction reduction, const dpt_axis *axis, const dpt_tensor *x,
                         const dpt_target *y) {
    widening all = {0};
    x = input(&all, x);
    const dpt_target wide_y = target(&all, y);
    return RUN(all, dpt_cpu_reduce(reduction, axis, x, &wide_y));
}

static dpt_status softmax(const dpt_axis *axis, const dpt_tensor *x, const dpt_tensor *y) {
    widening all = {0};
    x = input(&all, x);
    y = output(&all, y);
    return RUN(all, dpt_cpu_softmax(axis, x, y));
}

static dpt_status softmax_backward(const dpt_axis *axis, const dpt_tensor *y, const dpt_tensor *dy,
                                   const dpt_tensor *dx) {
    widening all = {0};
    y = input(&all, y);
    dy = input(&all, dy);
    dx = output(&all, dx);
    return RUN(all, dpt_cpu_softmax_backward(axis, y, dy, dx));
}

static dpt_status score(const dpt_scoring *scoring, const dpt_tensor *mean,
                        const dpt_tensor *gradient) {
    widening all = {0};
    dpt_scoring wide = *scoring;
    wide.outputs = *input(&all, &scoring->outputs);
    return RUN(all, dpt_cpu_score(&wide, mean, gradient));
}

static dpt_status matmul(const dpt_product *product, const dpt_tensor *a, const dpt_tensor *b,
                         const dpt_tensor *bias, const dpt_target *c) {
    widening all = {0};
    a = input(&all, a);
    b = input(&all, b);
    const dpt_target wide_c = target(&all, c);
    return RUN(all, dpt_cpu_matmul(product, a, b, bias, &wide_c));
}

static dpt_status convolve(const dpt_window *window, const dpt_tensor *x, const dpt_tensor *weight,
                           const dpt_tensor *bias, const dpt_tensor *y) {
    widening all = {0};
    x = input(&all, x);
    weight = input(&all, weight);
    y = output(&all, y);
    return RUN(all, dpt_cpu_convolve(window, x, weight, bias, y));
}

static dpt_status convolve_backward(const dpt_window *window, const dpt_tensor *x,
                                    const dpt_tensor *weight, const dpt_tensor *dy,
                                    const dpt_target *dx, const dpt_target *dweight) {
    widening all = {0};
    x = input(&all, x);
    weight = input(&all, weight);
    dy = input(&all, dy);
    const dpt_target wide_dx = target(&all, dx);
    const dpt_target wide_dweight = target(&all, dweight);
    return RUN(all, dpt_cpu_convolve_backward(window, x, weight, dy, &wide_dx, &wide_dweight));
}

static dpt_status max_pool(const dpt_window *window, const dpt_tensor *x, const dpt_tensor *y,
                           const dpt_tensor *winners) {
    widening all = {0};
    x = input(&all, x);
    y = output(&all, y);
    return RUN(all, dpt_cpu_max_pool(window, x, y, winners));
}

static dpt_status max_pool_backward(const dpt_window *window, const dpt_tensor *winners,
                                    const dpt_tensor *dy, const dpt_tensor *dx) {
    widening all = {0};
    dy = input(&all, dy);
    dx = output(&all, dx);
    return RUN(all, dpt_cpu_max_pool_backward(window, winners, dy, dx));
}

static dpt_status average_pool(const dpt_window *window, const dpt_tensor *x, const dpt_tensor *y) {
    widening all = {0};
    x = input(&all, x);
    y = output(&all, y);
    return RUN(all, dpt_cpu_average_pool(window, x, y));
}

static dpt_status average_pool_backward(const dpt_window *window, const dpt_tensor *dy,
                                        const dpt_tensor *dx) {
    widening all = {0};
    dy = input(&all, dy);
    dx = output(&all, dx);
    return RUN(all, dpt_cpu_average_pool_backward(window, dy, dx));
}

static dpt_status norm_moments(const dpt_norm_state *state, const dpt_tensor *x,
                               const dpt_tensor *moments, const dpt_tensor *coefficients) {
    widening all = {0};
    x = input(&all, x);
    return RUN(all, dpt_cpu_norm_moments(state, x, moments, coefficients));
}

static dpt_status norm_apply(const dpt_tensor *x, const dpt_tensor *coefficients,
                             const dpt_tensor *residual, bool relu, const dpt_tensor *y) {
    widening all = {0};
    x = input(&all, x);
    residual = input(&all, residual);
    y = output(&all, y);
    return RUN(all, dpt_cpu_norm_apply(x, coefficients, residual, relu, y));
}

static dpt_status norm_backward_sums(const dpt_norm_gradient *gradient,
                                     const dpt_norm_extras *extras, const dpt_tensor *sums) {
    widening all = {0};
    const dpt_norm_gradient wide = norm_inputs(&all, gradient);
    dpt_norm_extras wide_extras = *extras;
    wide_extras.y = *input(&all, &extras->y);
    wide_extras.masked = *output(&all, &extras->masked);
    return RUN(all, dpt_cpu_norm_backward_sums(&wide, &wide_extras, sums));
}

static dpt_status norm_backward(const dpt_norm_gradient *gradient, const dpt_tensor *sums,
                                const dpt_tensor *dx) {
    widening all = {0};
    const dpt_norm_gradient wide = norm_inputs(&all, gradient);
    dx = output(&all, dx);
    return RUN(all, dpt_cpu_norm_backward(&wide, sums, dx));
}

static dpt_status layer_norm(const dpt_layer_norm *norm, const dpt_tensor *shift,
                             const dpt_tensor *y) {
    widening all = {0};
    dpt_layer_norm wide = *norm;
    wide.x = *input(&all, &norm->x);
    y = output(&all, y);
    return RUN(all, dpt_cpu_layer_norm(&wide, shift, y));
}

static dpt_status layer_norm_backward_sums(const dpt_layer_norm *norm, const dpt_tensor *dy,
                                           const dpt_target *dscale, const dpt_target *dshift) {
    widening all = {0};
    dpt_layer_norm wide = *norm;
    wide.x = *input(&all, &norm->x);
    dy = input(&all, dy);
    return RUN(all, dpt_cpu_layer_norm_backward_sums(&wide, dy, dscale, dshift));
}

static dpt_status layer_norm_backward(const dpt_layer_norm *norm, const dpt_tensor *dy,
                                      const dpt_target *dx) {
    widening all = {0};
    dpt_layer_norm wide = *norm;
    wide.x = *input(&all, &norm->x);
    dy = input(&all, dy);
    const dpt_target wide_dx = target(&all, dx);
    return RUN(all, dpt_cpu_layer_norm_backward(&wide, dy, &wide_dx));
}

static dpt_status attend(const dpt_attention *attention) {
    widening all = {0};
    dpt_attention wide = *attention;
    wide.qkv = *input(&all, &attention->qkv);
    wide.y = *output(&all, &attention->y);
    return RUN(all, dpt_cpu_attend(&wide));
}

static dpt_status attend_backward(const dpt_attention *attention, const dpt_tensor *dy,
                                  const dpt_tensor *dqkv) {
    widening all = {0};
    dpt_attention wide = *attention;
    wide.qkv = *input(&all, &attention->qkv);
    wide.y = *input(&all, &attention->y);
    dy = input(&all, dy);
    dqkv = output(&all, dqkv);
    return RUN(all, dpt_cpu_attend_backward(&wide, dy, dqkv));
}

const dpt_kernels dpt_cpu_kernels = {
    .fill = dpt_cpu_fill,
    .cast = dpt_cpu_cast,
    .copy = dpt_cpu_copy,
    .random = draw,
    .normalize_pixels = normalize_pixels,
    .unary = unary,
    .unary_backward = unary_backward,
    .binary = binary,
    .dropout = dropout,
    .reduce = reduce,
    .softmax = softmax,
    .softmax_backward = softmax_backward,
    .score = score,
    .matmul = matmul,
    .convolve = convolve,
    .convolve_backward = convolve_backward,
    .convolve_scratch_bytes = dpt_cpu_conv_scratch_bytes,
    .can_convolve_pooled = dpt_cpu_can_convolve_pooled,
    .convolve_pooled = dpt_cpu_convolve_pooled,
    .convolve_pooled_backward = dpt_cpu_convolve_pooled_backward,
    .max_pool = max_pool,
    .max_pool_backward = max_pool_backward,
    .average_pool = average_pool,
    .average_pool_backward = average_pool_backward,
    .norm_moments = norm_moments,
    .norm_coefficients = dpt_cpu_norm_coefficients,
    .norm_apply = norm_apply,
    .norm_backward_sums = norm_backward_sums,
    .norm_backward = norm_backward,
    .layer_norm = layer_norm,
    .layer_norm_backward_sums = layer_norm_backward_sums,
    .layer_norm_backward = layer_norm_backward,
    .attend = attend,
    .attend_backward = attend_backward,
    .update = dpt_cpu_update,
    .penalty = dpt_cpu_penalty,
    .penalty_backward = dpt_cpu_penalty_backward,
};
