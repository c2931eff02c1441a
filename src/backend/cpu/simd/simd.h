/* The inner loops that gain from wide vectors. variant.c is compiled once for each instruction set
 * and fills one of these tables; the processor picks among them at start-up. */
#ifndef DPT_BACKEND_CPU_SIMD_SIMD_H
#define DPT_BACKEND_CPU_SIMD_SIMD_H

#include "backend/cpu/cpu.h"
#include "backend/cpu/gemm.h"

enum {
    DPT_WINOGRAD_TILE = 4, /* output pixels along a tile's side */
    DPT_WINOGRAD_SIDE = 6, /* input pixels along it */
    DPT_WINOGRAD_PLANES = DPT_WINOGRAD_SIDE * DPT_WINOGRAD_SIDE,
};

/* 36 matrices, each with a row for every tile or filter and a column for every channel. */
typedef struct dpt_planes {
    float *data;
    int64_t plane_stride, row_stride;
} dpt_planes;

/* `count` tiles side by side in one image, and their rows of the planes. */
typedef struct dpt_tile_row {
    float *image;
    int64_t height, width, channels;
    int64_t top, left; /* of the first tile; tiles may hang over any edge */
    int64_t count;
    dpt_planes planes;
    bool is_pooled; /* the image has a cell for each 2x2 of a tile's */
    uint8_t *winners;
} dpt_tile_row;

/* One line of a pooled 3x3 convolution of 1 or 3 channels. */
enum { DPT_FIRST_LAYER_ROWS = 4, DPT_FIRST_LAYER_PIXELS = 3 };
typedef struct dpt_first_layer_line {
    const float *rows; /* the padded input under it, wide enough for a multiple of those pixels */
    int64_t row_stride, channels, filters, pixels;
    float *weights; /* or their gradient, which is added to: [3, 3, channels, filters] */
    const float *bias;
    float *values; /* y or dy */
    uint8_t *winners;
} dpt_first_layer_line;

/* Backward computes dx = scale * (masked dy - offset - (x - mean) * slope). */
typedef struct dpt_norm_task {
    int64_t channels;
    bool relu;
    const float *x, *coefficients, *residual, *dy, *offset, *slope;
    float *y, *masked, *dx;
    const float *guess; /* at each channel's mean, which moments are summed about */
} dpt_norm_task;

typedef struct dpt_layer_norm_task {
    int64_t width;
    float epsilon;
    const float *x, *scale, *shift, *dy;
    float *statistics;
    float *result;   /* y, or dx */
    bool accumulate; /* into dx */
} dpt_layer_norm_task;

/* One query's scores, in room that is a whole number of DPT_WIDEST_VECTOR. */
enum { DPT_WIDEST_VECTOR = 16 };
typedef struct dpt_query_scores {
    float *scores;
    int64_t count;
    float scale;
} dpt_query_scores;

typedef struct dpt_pool_task {
    dpt_window window;
    const float *from;
    float *to;
    void *winners;
    dpt_dtype winner_type;
} dpt_pool_task;

/* The windows of some output pixels, within one group of channels, as the rows of a matrix. */
typedef struct dpt_unfolding {
    const dpt_window *window;
    dpt_range pixels;
    int64_t group;
    float *rows;
} dpt_unfolding;

/* Elements of one parameter. */
typedef struct dpt_update_span {
    const dpt_update *update;
    dpt_update_terms terms;
    int64_t count, slot_stride;
    float *values, *gradients, *state;
} dpt_update_span;

typedef struct dpt_simd {
    const char *name;

    /* No side is empty. NULL where OpenBLAS does better, as it does without fused multiply-add. */
    void (*multiply)(const dpt_gemm *gemm, dpt_gemm_room *room);

    void (*input_to_planes)(dpt_tile_row tiles);
    void (*planes_to_output)(dpt_tile_row tiles, const float *bias);
    void (*gradient_to_planes)(dpt_tile_row tiles);
    void (*planes_add_to_input)(dpt_tile_row tiles);
    void (*filter_to_planes)(const float *filter, int64_t channels, dpt_planes planes);
    void (*planes_add_to_filter)(float *filter, int64_t channels, dpt_planes planes);

    dpt_sum_rows *norm_moment_rows;   /* of d = x - guess, then of d * d */
    dpt_sum_rows *norm_gradient_rows; /* of masked dy, then of that times x - mean */
    dpt_job_function *norm_apply_job;
    dpt_job_function *norm_backward_job;

    dpt_job_function *layer_norm_job; /* over rows, as is the next */
    dpt_job_function *layer_norm_backward_job;
    dpt_sum_rows *layer_norm_gradient_rows; /* of dy, then of dy times normalised x */

    /* Turns scores into weights, and returns their log sum. */
    float (*weigh_scores)(dpt_query_scores row);
    /* The same from a known log sum. It also turns `gradients`, of the weights, into those of the
     * scores; `mean` is their mean under the weights. */
    void (*weigh_scores_backward)(dpt_query_scores row, float log_sum, float mean,
                                  float *gradients);

    /* Of elements in `range`. Without dy the value, and with it the gradient. */
    void (*gelu)(const float *x, const float *dy, float *result, dpt_range range);
    void (*dropout)(const dpt_mask *mask, const float *x, float *y, dpt_range range);

    void (*first_layer)(const dpt_first_layer_line *line);
    void (*first_layer_backward)(const dpt_first_layer_line *line);

    void (*unfold)(const dpt_unfolding *unfolding, const float *x);
    void (*fold)(const dpt_unfolding *unfolding, float *dx); /* adds */

    dpt_job_function *max_pool_job;          /* over output pixels */
    dpt_job_function *max_pool_backward_job; /* over images */
    void (*update_span)(const dpt_update_span *span);
} dpt_simd;

extern const dpt_simd dpt_simd_baseline, dpt_simd_avx2, dpt_simd_avx512;

const dpt_simd *dpt_simd_chosen(void);

#endif
