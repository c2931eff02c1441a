/* Tells the stand-ins' trace what our own kernels are for, and how many bytes of tensors each reads
 * and writes. It covers those of a step of ResNet or ViT; the trace calls any other "unknown".
 *
 * A tensor counts once for each launch that reads it and once for each that writes it. The partial
 * results of a reduction, and arrays with one value for each channel or row, are left out. */
#include "backend/cuda/card.h"
#include "stand_ins/queue.h"

/* The linker's --wrap sends the plug-in's calls here. */
dpt_kernels real_kernels(void) __asm__("__real_dpt_cuda_own_kernels");
dpt_kernels announcing_kernels(void) __asm__("__wrap_dpt_cuda_own_kernels");
dpt_status real_add_bias(const dpt_tensor *bias,
                         const dpt_tensor *y) __asm__("__real_dpt_cuda_add_bias");
dpt_status announcing_add_bias(const dpt_tensor *bias,
                               const dpt_tensor *y) __asm__("__wrap_dpt_cuda_add_bias");

static dpt_kernels real;

static dpt_status conclude(dpt_status status) {
    stand_in_announce(NULL, 0);
    return status;
}

#define ANNOUNCED(bytes, call) (stand_in_announce(__func__, bytes), conclude(call))

static size_t size(const dpt_tensor *tensor) {
    return dpt_tensor_exists(tensor) ? dpt_tensor_bytes(tensor) : 0;
}

static size_t target_size(const dpt_target *target) {
    return size(&target->tensor) * (target->accumulate ? 2 : 1);
}

/* A walk may visit only a part of a tensor, or visit its elements many times. */
static size_t walked_size(const dpt_walk *walk, const dpt_tensor *tensor) {
    return dpt_min(dpt_shape_count(&walk->shape), dpt_tensor_count(tensor)) *
           dpt_dtype_size(tensor->dtype);
}

static dpt_status fill(const dpt_tensor *y, double value) {
    return ANNOUNCED(size(y), real.fill(y, value));
}

static dpt_status cast(const dpt_tensor *x, const dpt_tensor *y) {
    return ANNOUNCED(size(x) + size(y), real.cast(x, y));
}

static dpt_status copy(const dpt_walk *walk, const dpt_tensor *x, const dpt_tensor *y) {
    return ANNOUNCED(walked_size(walk, x) + walked_size(walk, y), real.copy(walk, x, y));
}

static dpt_status normalize_pixels(const dpt_pixel_map *map, const dpt_tensor *x,
                                   const dpt_tensor *y) {
    return ANNOUNCED(size(x) + size(y), real.normalize_pixels(map, x, y));
}

static dpt_status unary(const dpt_unary *kind, const dpt_tensor *x, const dpt_tensor *y) {
    return ANNOUNCED(size(x) + size(y), real.unary(kind, x, y));
}

static dpt_status unary_backward(const dpt_unary *kind, const dpt_tensor *kept,
                                 const dpt_tensor *dy, const dpt_tensor *dx) {
    return ANNOUNCED(size(kept) + size(dy) + size(dx), real.unary_backward(kind, kept, dy, dx));
}

static dpt_status binary(dpt_binary kind, const dpt_walk *walk, const dpt_tensor *a,
                         const dpt_tensor *b, const dpt_tensor *y) {
    return ANNOUNCED(walked_size(walk, a) + walked_size(walk, b) + size(y),
                     real.binary(kind, walk, a, b, y));
}

static dpt_status reduce(dpt_reduction kind, const dpt_axis *axis, const dpt_tensor *x,
                         const dpt_target *y) {
    return ANNOUNCED(size(x) + target_size(y), real.reduce(kind, axis, x, y));
}

static dpt_status score(const dpt_scoring *scoring, const dpt_tensor *mean,
                        const dpt_tensor *gradient) {
    return ANNOUNCED(size(&scoring->outputs) + size(&scoring->targets) + size(gradient),
                     real.score(scoring, mean, gradient));
}

static dpt_status max_pool(const dpt_window *window, const dpt_tensor *x, const dpt_tensor *y,
                           const dpt_tensor *winners) {
    return ANNOUNCED(size(x) + size(y) + size(winners), real.max_pool(window, x, y, winners));
}

static dpt_status max_pool_backward(const dpt_window *window, const dpt_tensor *winners,
                                    const dpt_tensor *dy, const dpt_tensor *dx) {
    return ANNOUNCED(size(winners) + size(dy) + size(dx),
                     real.max_pool_backward(window, winners, dy, dx));
}

static dpt_status norm_moments(const dpt_norm_state *state, const dpt_tensor *x,
                               const dpt_tensor *moments, const dpt_tensor *coefficients) {
    return ANNOUNCED(size(x), real.norm_moments(state, x, moments, coefficients));
}

static dpt_status norm_coefficients(const dpt_norm_state *state, const dpt_tensor *moments,
                                    const dpt_tensor *coefficients) {
    return ANNOUNCED(0, real.norm_coefficients(state, moments, coefficients));
}

static dpt_status norm_apply(const dpt_tensor *x, const dpt_tensor *coefficients,
                             const dpt_tensor *residual, bool relu, const dpt_tensor *y) {
    return ANNOUNCED(size(x) + size(residual) + size(y),
                     real.norm_apply(x, coefficients, residual, relu, y));
}

static size_t gradient_size(const dpt_norm_gradient *gradient) {
    return size(&gradient->x) + size(&gradient->dy);
}

static dpt_status norm_backward_sums(const dpt_norm_gradient *gradient,
                                     const dpt_norm_extras *extras, const dpt_tensor *sums) {
    return ANNOUNCED(gradient_size(gradient) + size(&extras->y) + size(&extras->masked),
                     real.norm_backward_sums(gradient, extras, sums));
}

static dpt_status norm_backward(const dpt_norm_gradient *gradient, const dpt_tensor *sums,
                                const dpt_tensor *dx) {
    return ANNOUNCED(gradient_size(gradient) + size(dx), real.norm_backward(gradient, sums, dx));
}

static dpt_status layer_norm(const dpt_layer_norm *norm, const dpt_tensor *shift,
                             const dpt_tensor *y) {
    return ANNOUNCED(size(&norm->x) + size(y), real.layer_norm(norm, shift, y));
}

static dpt_status layer_norm_backward_sums(const dpt_layer_norm *norm, const dpt_tensor *dy,
                                           const dpt_target *dscale, const dpt_target *dshift) {
    return ANNOUNCED(size(&norm->x) + size(dy),
                     real.layer_norm_backward_sums(norm, dy, dscale, dshift));
}

static dpt_status layer_norm_backward(const dpt_layer_norm *norm, const dpt_tensor *dy,
                                      const dpt_target *dx) {
    return ANNOUNCED(size(&norm->x) + size(dy) + target_size(dx),
                     real.layer_norm_backward(norm, dy, dx));
}

static dpt_status update(const dpt_update *rule, const dpt_update_buffers *buffers) {
    return ANNOUNCED(
        2 * (size(&buffers->values) + size(&buffers->gradients) + size(&buffers->state)) +
            size(&buffers->owners),
        real.update(rule, buffers));
}

static dpt_status penalty(const dpt_penalty *weights, const dpt_tensor *x, const dpt_target *y) {
    return ANNOUNCED(size(x), real.penalty(weights, x, y));
}

dpt_kernels announcing_kernels(void) {
    real = real_kernels();
    dpt_kernels table = real;
    table.fill = fill;
    table.cast = cast;
    table.copy = copy;
    table.normalize_pixels = normalize_pixels;
    table.unary = unary;
    table.unary_backward = unary_backward;
    table.binary = binary;
    table.reduce = reduce;
    table.score = score;
    table.max_pool = max_pool;
    table.max_pool_backward = max_pool_backward;
    table.norm_moments = norm_moments;
    table.norm_coefficients = norm_coefficients;
    table.norm_apply = norm_apply;
    table.norm_backward_sums = norm_backward_sums;
    table.norm_backward = norm_backward;
    table.layer_norm = layer_norm;
    table.layer_norm_backward_sums = layer_norm_backward_sums;
    table.layer_norm_backward = layer_norm_backward;
    table.update = update;
    table.penalty = penalty;
    return table;
}

dpt_status announcing_add_bias(const dpt_tensor *bias, const dpt_tensor *y) {
    stand_in_announce("add_bias", 2 * size(y));
    return conclude(real_add_bias(bias, y));
}
