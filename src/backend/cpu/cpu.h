/* The CPU's kernels, as backend/kernels.h describes them, and what they share.
 *
 * Work is cut by shape and thread count alone, never by timing, so that results repeat. */
#ifndef DPT_BACKEND_CPU_CPU_H
#define DPT_BACKEND_CPU_CPU_H

#include "backend/kernels.h"
#include "core/threads.h"

enum { DPT_LINE_FLOATS = 16 }; /* in a cache line */

/* Elements in a job: enough to pay for waking a thread. */
enum { DPT_GRAIN = 1 << 14 };

static inline int64_t dpt_rows_per_job(int64_t row_elements) {
    return dpt_max(DPT_GRAIN / dpt_max(row_elements, 1), 1);
}

#define DPT_ALWAYS_INLINE static inline __attribute__((always_inline))

/* Room for `count` floats, not initialised. */
dpt_status dpt_cpu_scratch(dpt_tensor *scratch, int64_t count);

/* Makes a target ready to be added to, and returns its data; NULL if it is not wanted. */
float *dpt_cpu_open_target(const dpt_target *target);

/* Among `length` elements that lie `step` apart, as argmax finds it. */
int64_t dpt_cpu_position_of_max(const float *x, int64_t length, int64_t step);

/* Adds the terms of some rows to `sums`. */
typedef void dpt_sum_rows(const void *task, dpt_range rows, float *sums);

/* Makes `totals` hold `width` doubles: the sums over `rows` rows. Only a few rows at a time are
 * added in f32, so the error does not grow with their number. */
dpt_status dpt_cpu_sum_columns(dpt_sum_rows *function, const void *task, int64_t rows,
                               int64_t width, dpt_tensor *totals);

/* Writes or adds one element of a target of any float type, if it is wanted. */
static inline void dpt_cpu_deliver(const dpt_target *target, int64_t index, double value) {
    const dpt_tensor *to = &target->tensor;
    if (dpt_tensor_exists(to)) {
        void *data = dpt_tensor_elements(to);
        const double before = target->accumulate ? dpt_element_get(data, to->dtype, index) : 0;
        dpt_element_set(data, to->dtype, index, before + value);
    }
}

/* Of the functions below, only the first three take bf16, and the targets of norms' parameters,
 * which may be one tensor and so cannot be widened apart. The table sees to the rest. */
extern const dpt_kernels dpt_cpu_kernels;

dpt_status dpt_cpu_fill(const dpt_tensor *y, double value);
dpt_status dpt_cpu_cast(const dpt_tensor *x, const dpt_tensor *y);
dpt_status dpt_cpu_copy(const dpt_walk *walk, const dpt_tensor *x, const dpt_tensor *y);
dpt_status dpt_cpu_random(const dpt_distribution *distribution, const dpt_tensor *y);
dpt_status dpt_cpu_normalize_pixels(const dpt_pixel_map *pixels, const dpt_tensor *x,
                                    const dpt_tensor *y);
dpt_status dpt_cpu_unary(const dpt_unary *unary, const dpt_tensor *x, const dpt_tensor *y);
dpt_status dpt_cpu_unary_backward(const dpt_unary *unary, const dpt_tensor *kept,
                                  const dpt_tensor *dy, const dpt_tensor *dx);
dpt_status dpt_cpu_binary(dpt_binary binary, const dpt_walk *walk, const dpt_tensor *a,
                          const dpt_tensor *b, const dpt_tensor *y);
dpt_status dpt_cpu_dropout(const dpt_mask *mask, const dpt_tensor *x, const dpt_tensor *y);
dpt_status dpt_cpu_reduce(dpt_reduction reduction, const dpt_axis *axis, const dpt_tensor *x,
                          const dpt_target *y);
dpt_status dpt_cpu_softmax(const dpt_axis *axis, const dpt_tensor *x, const dpt_tensor *y);
dpt_status dpt_cpu_softmax_backward(const dpt_axis *axis, const dpt_tensor *y, const dpt_tensor *dy,
                                    const dpt_tensor *dx);
dpt_status dpt_cpu_score(const dpt_scoring *scoring, const dpt_tensor *mean,
                         const dpt_tensor *gradient);
dpt_status dpt_cpu_matmul(const dpt_product *product, const dpt_tensor *a, const dpt_tensor *b,
                          const dpt_tensor *bias, const dpt_target *c);
dpt_status dpt_cpu_convolve(const dpt_window *window, const dpt_tensor *x, const dpt_tensor *weight,
                            const dpt_tensor *bias, const dpt_tensor *y);
dpt_status dpt_cpu_convolve_backward(const dpt_window *window, const dpt_tensor *x,
                                     const dpt_tensor *weight, const dpt_tensor *dy,
                                     const dpt_target *dx, const dpt_target *dweight);
double dpt_cpu_conv_scratch_bytes(const dpt_window *window, bool is_backward);
bool dpt_cpu_can_convolve_pooled(const dpt_window *window, bool wants_dx);
dpt_status dpt_cpu_convolve_pooled(const dpt_window *window, const dpt_tensor *x,
                                   const dpt_tensor *weight, const dpt_tensor *bias,
                                   const dpt_pooled *y);
dpt_status dpt_cpu_convolve_pooled_backward(const dpt_window *window, const dpt_tensor *x,
                                            const dpt_tensor *weight, const dpt_pooled *dy,
                                            const dpt_target *dx, const dpt_target *dweight);
dpt_status dpt_cpu_max_pool(const dpt_window *window, const dpt_tensor *x, const dpt_tensor *y,
                            const dpt_tensor *winners);
dpt_status dpt_cpu_max_pool_backward(const dpt_window *window, const dpt_tensor *winners,
                                     const dpt_tensor *dy, const dpt_tensor *dx);
dpt_status dpt_cpu_average_pool(const dpt_window *window, const dpt_tensor *x, const dpt_tensor *y);
dpt_status dpt_cpu_average_pool_backward(const dpt_window *window, const dpt_tensor *dy,
                                         const dpt_tensor *dx);
dpt_status dpt_cpu_norm_moments(const dpt_norm_state *state, const dpt_tensor *x,
                                const dpt_tensor *moments, const dpt_tensor *coefficients);
dpt_status dpt_cpu_norm_coefficients(const dpt_norm_state *state, const dpt_tensor *moments,
                                     const dpt_tensor *coefficients);
dpt_status dpt_cpu_norm_apply(const dpt_tensor *x, const dpt_tensor *coefficients,
                              const dpt_tensor *residual, bool relu, const dpt_tensor *y);
dpt_status dpt_cpu_norm_backward_sums(const dpt_norm_gradient *gradient,
                                      const dpt_norm_extras *extras, const dpt_tensor *sums);
dpt_status dpt_cpu_norm_backward(const dpt_norm_gradient *gradient, const dpt_tensor *sums,
                                 const dpt_tensor *dx);
dpt_status dpt_cpu_layer_norm(const dpt_layer_norm *norm, const dpt_tensor *shift,
                              const dpt_tensor *y);
dpt_status dpt_cpu_layer_norm_backward_sums(const dpt_layer_norm *norm, const dpt_tensor *dy,
                                            const dpt_target *dscale, const dpt_target *dshift);
dpt_status dpt_cpu_layer_norm_backward(const dpt_layer_norm *norm, const dpt_tensor *dy,
                                       const dpt_target *dx);
dpt_status dpt_cpu_attend(const dpt_attention *attention);
dpt_status dpt_cpu_attend_backward(const dpt_attention *attention, const dpt_tensor *dy,
                                   const dpt_tensor *dqkv);
dpt_status dpt_cpu_update(const dpt_update *update, const dpt_update_buffers *buffers);
dpt_status dpt_cpu_penalty(const dpt_penalty *penalty, const dpt_tensor *x, const dpt_target *y);
dpt_status dpt_cpu_penalty_backward(const dpt_penalty *penalty, const dpt_tensor *x,
                                    const dpt_tensor *dy, const dpt_target *dx);

#endif
