/* The kernel table: all the arithmetic that a back end provides.
 *
 * A kernel queues its work on the device's compute stream and may return before it is done. Ops
 * have checked shapes, types and devices. Tensors may have no elements, and may start at any
 * multiple of their element's size. An optional tensor that is left out is an empty one, never
 * NULL. Results are overwritten, except through a dpt_target. A kernel takes scratch space from the
 * device's pool.
 *
 * Unless a comment says otherwise, activations and their gradients (x, y, dx, dy, residual, logits)
 * are all f32 or all bf16, and everything else is f32. Arithmetic is at least f32 throughout, and a
 * bf16 result is rounded to nearest even: once, except around a library's bias or weight gradient
 * and inside a GPU's attention.
 */
#ifndef DPT_BACKEND_KERNELS_H
#define DPT_BACKEND_KERNELS_H

#include <inttypes.h>

#include "backend/formulas.h"
#include "backend/score_formulas.h"
#include "backend/update_formulas.h"
#include "core/tensor.h"

/* A result that is either overwritten or added to. An empty tensor is not wanted. */
typedef struct dpt_target {
    dpt_tensor tensor; /* borrowed */
    bool accumulate;
} dpt_target;

/* A row-major walk over `shape` that steps through two tensors, in elements. */
typedef struct dpt_walk {
    dpt_shape shape;
    int64_t strides[2][DPT_MAX_RANK];
    int64_t offsets[2];
} dpt_walk;

/* A tensor seen as outer x length x inner, to work along its middle. */
typedef struct dpt_axis {
    int64_t outer, length, inner;
} dpt_axis;

/* `batch` products C[rows, columns] = A[rows, depth] B[depth, columns] + bias[columns]. */
typedef struct dpt_product {
    int64_t batch, rows, columns, depth;
    bool transpose_a, transpose_b; /* the operand is stored transposed */
} dpt_product;

/* One side of a sliding window. Padding after the input follows from `output`. */
typedef struct dpt_extent {
    int64_t input, output, kernel, stride, dilation, pad_before;
} dpt_extent;

/* A window on NHWC images. Weights are [filters, height.kernel, width.kernel, channels/groups]. */
typedef struct dpt_window {
    dpt_extent height, width;
    int64_t batch, channels, filters, groups;
} dpt_window;

/* A result of max pooling or its gradient, and the winners as `max_pool` has them. */
enum { DPT_POOLED_SIDE = 2 };
typedef struct dpt_pooled {
    const dpt_tensor *values, *winners;
} dpt_pooled;

/* The rows of batch norm's small tensors, each [rows, channels]. */
enum {
    DPT_MOMENT_COUNT,
    DPT_MOMENT_MEAN,
    DPT_MOMENT_SQUARES /* about the mean */,
    DPT_MOMENT_ROWS
};
enum {
    DPT_NORM_MEAN,
    DPT_NORM_INVERSE_DEVIATION,
    DPT_NORM_SCALE, /* y = (x - mean) * scale + shift */
    DPT_NORM_SHIFT,
    DPT_NORM_INVERSE_COUNT, /* 0 when the statistics do not depend on x */
    DPT_NORM_ROWS,
};
enum { DPT_SUM_SHIFT, DPT_SUM_SCALE, DPT_SUM_ROWS }; /* of dy, and of dy times normalised x */

typedef struct dpt_norm_state {
    dpt_tensor scale, shift, moving_mean, moving_variance; /* borrowed */
    dpt_tensor bias; /* optional: the coefficients are those of x + bias, but apply to x */
    float momentum, epsilon;
} dpt_norm_state;

/* What both halves of batch norm's backward pass read. */
typedef struct dpt_norm_gradient {
    dpt_tensor x, coefficients, dy; /* borrowed */
    bool relu;                      /* its mask is worked out from x */
} dpt_norm_gradient;

/* What the first half does beside its sums. All are optional and borrowed. */
typedef struct dpt_norm_extras {
    dpt_tensor y;      /* gives ReLU's mask in place of x, which cannot after a residual sum */
    dpt_tensor masked; /* with y: receives dy under that mask, and may be dy */
    dpt_target dscale, dshift, dbias; /* written in this order, and may be one tensor */
} dpt_norm_extras;

/* Layer norm over the last dimension of x. All are borrowed. */
enum { DPT_ROW_MEAN, DPT_ROW_INVERSE_DEVIATION, DPT_ROW_STATISTICS };
typedef struct dpt_layer_norm {
    dpt_tensor x, scale;
    dpt_tensor statistics; /* [rows, DPT_ROW_STATISTICS]: forward writes them, backward reads */
    float epsilon;
} dpt_layer_norm;

/* softmax(q k' / sqrt(head_size)) v, for each sample and head. All are borrowed. */
enum { DPT_QUERY, DPT_KEY, DPT_VALUE, DPT_QKV_SECTIONS };
typedef struct dpt_attention {
    int64_t batch, tokens, heads, head_size;
    dpt_tensor qkv;      /* activations, [batch, tokens, 3, heads, head_size] */
    dpt_tensor y;        /* activations, [batch, tokens, heads, head_size] */
    dpt_tensor log_sums; /* [batch, heads, tokens]: log sum exp of each query's scaled scores */
} dpt_attention;

static inline float dpt_attention_scale(const dpt_attention *attention) {
    return 1 / sqrtf((float)attention->head_size);
}

enum { DPT_MAX_PIXEL_CHANNELS = 4 };

/* y = pixel * scale + shift, by channel. */
typedef struct dpt_pixel_map {
    float scale[DPT_MAX_PIXEL_CHANNELS];
    float shift[DPT_MAX_PIXEL_CHANNELS];
} dpt_pixel_map;

/* What a loss or a metric reads. All are borrowed, and there are either labels or targets. */
typedef struct dpt_scoring {
    dpt_score_rule rule;
    dpt_tensor outputs;       /* f32 or bf16 */
    dpt_tensor labels;        /* i32, one for each row */
    dpt_tensor targets;       /* one for each output */
    dpt_tensor class_weights; /* optional */
} dpt_scoring;

/* `row` counts from 0. */
static inline dpt_status dpt_fail_label(int32_t label, int64_t row, int64_t classes) {
    return DPT_FAIL(DPT_INVALID,
                    "label %" PRId32 " in row %" PRId64 " is out of range: with %" PRId64
                    " classes, labels run from 0 to %" PRId64,
                    label, row + 1, classes, classes - 1);
}

/* Flat buffers are cut into rows of this many elements, each within one parameter. */
enum { DPT_UPDATE_ROW = 64 };

/* What an optimizer's step works on. All are borrowed. */
typedef struct dpt_update_buffers {
    dpt_tensor values, gradients;
    dpt_tensor state;   /* dpt_update_slots arrays, each as long as `values` */
    dpt_tensor owners;  /* i32: the parameter of each row, from 0 */
    dpt_tensor terms;   /* [parameters, DPT_TERM_COLUMNS] */
    dpt_tensor squares; /* optional: of the norm to clip by, one for all or for each parameter */
    dpt_tensor guard;   /* optional: unless its one element is finite, nothing is updated */
} dpt_update_buffers;

typedef struct dpt_kernels {
    /* Any type. `value` is one that the type can hold. */
    dpt_status (*fill)(const dpt_tensor *y, double value);
    dpt_status (*cast)(const dpt_tensor *x, const dpt_tensor *y);
    /* Any type. The walk's first tensor is x and its second y. */
    dpt_status (*copy)(const dpt_walk *walk, const dpt_tensor *x, const dpt_tensor *y);
    /* y is f32 or bf16. */
    dpt_status (*random)(const dpt_distribution *distribution, const dpt_tensor *y);
    /* x is u8, with at most DPT_MAX_PIXEL_CHANNELS in its last dimension. */
    dpt_status (*normalize_pixels)(const dpt_pixel_map *map, const dpt_tensor *x,
                                   const dpt_tensor *y);

    dpt_status (*unary)(const dpt_unary *unary, const dpt_tensor *x, const dpt_tensor *y);
    /* `kept` is x or y, as dpt_unary_keeps_output says. dx may be dy. */
    dpt_status (*unary_backward)(const dpt_unary *unary, const dpt_tensor *kept,
                                 const dpt_tensor *dy, const dpt_tensor *dx);
    /* a and b are read along the walk. They and y are all i32, or each f32 or bf16 in any mix; for
     * a comparison y is u8. y may be an operand of its own shape. */
    dpt_status (*binary)(dpt_binary binary, const dpt_walk *walk, const dpt_tensor *a,
                         const dpt_tensor *b, const dpt_tensor *y);
    /* Its own backward pass. */
    dpt_status (*dropout)(const dpt_mask *mask, const dpt_tensor *x, const dpt_tensor *y);

    /* x and y are both i32, or each f32 or bf16; for a position y is i32. Only sums of floats
     * accumulate. */
    dpt_status (*reduce)(dpt_reduction reduction, const dpt_axis *axis, const dpt_tensor *x,
                         const dpt_target *y);
    dpt_status (*softmax)(const dpt_axis *axis, const dpt_tensor *x, const dpt_tensor *y);
    dpt_status (*softmax_backward)(const dpt_axis *axis, const dpt_tensor *y, const dpt_tensor *dy,
                                   const dpt_tensor *dx);
    /* The mean of the rows' scores, 0 for none. A label out of range is a failure, which an
     * asynchronous device reports when it is next synchronised. `gradient` is optional, f32, and
     * only for losses. */
    dpt_status (*score)(const dpt_scoring *scoring, const dpt_tensor *mean,
                        const dpt_tensor *gradient);

    /* a, b and weights have the type of the activations. A target has that type, or is f32. `bias`
     * is optional, and absent when c accumulates. */
    dpt_status (*matmul)(const dpt_product *product, const dpt_tensor *a, const dpt_tensor *b,
                         const dpt_tensor *bias, const dpt_target *c);
    dpt_status (*convolve)(const dpt_window *window, const dpt_tensor *x, const dpt_tensor *weight,
                           const dpt_tensor *bias, const dpt_tensor *y);
    dpt_status (*convolve_backward)(const dpt_window *window, const dpt_tensor *x,
                                    const dpt_tensor *weight, const dpt_tensor *dy,
                                    const dpt_target *dx, const dpt_target *dweight);
    /* Optional: about how much scratch those two take. A card's libraries need a plan to say. */
    double (*convolve_scratch_bytes)(const dpt_window *window, bool is_backward);

    /* Optional, and in f32: `convolve` and then a 2x2 `max_pool`, with no tensor between them. */
    bool (*can_convolve_pooled)(const dpt_window *window, bool wants_dx);
    dpt_status (*convolve_pooled)(const dpt_window *window, const dpt_tensor *x,
                                  const dpt_tensor *weight, const dpt_tensor *bias,
                                  const dpt_pooled *y);
    dpt_status (*convolve_pooled_backward)(const dpt_window *window, const dpt_tensor *x,
                                           const dpt_tensor *weight, const dpt_pooled *dy,
                                           const dpt_target *dx, const dpt_target *dweight);

    /* Padded cells are ignored. `winners` is optional and shaped as y: the first cell of each
     * window to hold its maximum, as u8, or as i32 for windows of over 256 cells. */
    dpt_status (*max_pool)(const dpt_window *window, const dpt_tensor *x, const dpt_tensor *y,
                           const dpt_tensor *winners);
    dpt_status (*max_pool_backward)(const dpt_window *window, const dpt_tensor *winners,
                                    const dpt_tensor *dy, const dpt_tensor *dx);
    dpt_status (*average_pool)(const dpt_window *window, const dpt_tensor *x, const dpt_tensor *y);
    dpt_status (*average_pool_backward)(const dpt_window *window, const dpt_tensor *dy,
                                        const dpt_tensor *dx);

    /* Batch norm over the last dimension, in stages, so that ranks can meet between them. Given the
     * optional `coefficients`, the first stage does the second too. */
    dpt_status (*norm_moments)(const dpt_norm_state *state, const dpt_tensor *x,
                               const dpt_tensor *moments, const dpt_tensor *coefficients);
    /* Merges the moments of one or more ranks and updates the moving statistics. Without moments,
     * or when they count nothing, it uses the moving statistics as they are. */
    dpt_status (*norm_coefficients)(const dpt_norm_state *state, const dpt_tensor *moments,
                                    const dpt_tensor *coefficients);
    dpt_status (*norm_apply)(const dpt_tensor *x, const dpt_tensor *coefficients,
                             const dpt_tensor *residual, bool relu, const dpt_tensor *y);
    dpt_status (*norm_backward_sums)(const dpt_norm_gradient *gradient,
                                     const dpt_norm_extras *extras, const dpt_tensor *sums);
    /* dx may be dy. */
    dpt_status (*norm_backward)(const dpt_norm_gradient *gradient, const dpt_tensor *sums,
                                const dpt_tensor *dx);

    dpt_status (*layer_norm)(const dpt_layer_norm *norm, const dpt_tensor *shift,
                             const dpt_tensor *y);
    /* dscale is written before dshift, which may be the same tensor. */
    dpt_status (*layer_norm_backward_sums)(const dpt_layer_norm *norm, const dpt_tensor *dy,
                                           const dpt_target *dscale, const dpt_target *dshift);
    /* dx may be dy. */
    dpt_status (*layer_norm_backward)(const dpt_layer_norm *norm, const dpt_tensor *dy,
                                      const dpt_target *dx);

    /* Writes y and log_sums. Backward reads them, and works the scores out again. */
    dpt_status (*attend)(const dpt_attention *attention);
    dpt_status (*attend_backward)(const dpt_attention *attention, const dpt_tensor *dy,
                                  const dpt_tensor *dqkv);

    /* One optimizer step, which also clears the gradients. */
    dpt_status (*update)(const dpt_update *update, const dpt_update_buffers *buffers);
    /* All are f32, and y and dy have one element. The sum is the same on any number of threads. */
    dpt_status (*penalty)(const dpt_penalty *penalty, const dpt_tensor *x, const dpt_target *y);
    dpt_status (*penalty_backward)(const dpt_penalty *penalty, const dpt_tensor *x,
                                   const dpt_tensor *dy, const dpt_target *dx);
} dpt_kernels;

static inline const dpt_kernels *dpt_kernels_of(const dpt_tensor *tensor) {
    return dpt_tensor_device(tensor)->kernels;
}

#endif
