/* Convolutions that are matrix products on the tensors as they lie: 1x1 kernels, and maps so small
 * that most taps see only padding. */
#include "backend/cpu/conv.h"
#include "backend/cpu/gemm.h"

enum { MAX_TAP_OUTPUTS = 4 };

/* y[rows, filters] += x[rows, depth] weight[filters, depth]', within the three tensors. */
typedef struct slab {
    int64_t rows, depth;
    int64_t x_offset, x_stride;
    int64_t weight_offset;
    int64_t y_offset, y_stride;
} slab;

static int64_t filter_size(const dpt_window *window) {
    return dpt_window_cells(window) * window->channels;
}

/* The first slab of an output pixel overwrites it. */
static void slab_forward(const dpt_conv *conv, const slab *part, bool is_first) {
    dpt_gemm_spread(&(dpt_gemm){
        .rows = part->rows,
        .columns = conv->window.filters,
        .depth = part->depth,
        .a = {conv->x + part->x_offset, part->x_stride, false},
        .b = {conv->weight + part->weight_offset, filter_size(&conv->window), true},
        .c = conv->y + part->y_offset,
        .c_stride = part->y_stride,
        .accumulate = !is_first,
        .bias = is_first ? conv->bias : NULL,
    });
}

static void slab_backward(const dpt_conv *conv, const slab *part, bool is_first) {
    (void)is_first;
    if (conv->dx) {
        dpt_gemm_spread(&(dpt_gemm){
            .rows = part->rows,
            .columns = part->depth,
            .depth = conv->window.filters,
            .a = {conv->dy + part->y_offset, part->y_stride, false},
            .b = {conv->weight + part->weight_offset, filter_size(&conv->window), false},
            .c = conv->dx + part->x_offset,
            .c_stride = part->x_stride,
            .accumulate = !conv->is_dx_blank,
        });
    }
    if (conv->dweight) {
        dpt_gemm_spread(&(dpt_gemm){
            .rows = conv->window.filters,
            .columns = part->depth,
            .depth = part->rows,
            .a = {conv->dy + part->y_offset, part->y_stride, true},
            .b = {conv->x + part->x_offset, part->x_stride, false},
            .c = conv->dweight + part->weight_offset,
            .c_stride = filter_size(&conv->window),
            .accumulate = true,
        });
    }
}

static bool is_identity(const dpt_extent *extent) {
    return extent->kernel == 1 && extent->stride == 1 && extent->output == extent->input;
}

static bool pointwise_suits(const dpt_window *window) {
    return window->groups == 1 && is_identity(&window->height) && is_identity(&window->width);
}

static slab all_pixels(const dpt_window *window) {
    return (slab){.rows = window->batch * dpt_window_outputs(window),
                  .depth = window->channels,
                  .x_stride = window->channels,
                  .y_stride = window->filters};
}

static dpt_status pointwise_forward(const dpt_conv *conv) {
    const slab whole = all_pixels(&conv->window);
    slab_forward(conv, &whole, true);
    return DPT_OK;
}

static dpt_status pointwise_backward(const dpt_conv *conv) {
    const slab whole = all_pixels(&conv->window);
    slab_backward(conv, &whole, true);
    return DPT_OK;
}

const dpt_conv_algorithm dpt_conv_pointwise = {pointwise_suits, pointwise_forward,
                                               pointwise_backward, NULL};

static bool taps_suit(const dpt_window *window) {
    return window->groups == 1 && window->width.dilation == 1 &&
           dpt_window_outputs(window) <= MAX_TAP_OUTPUTS;
}

/* A slab is one output pixel of every image, under one row of taps, which is contiguous in both
 * the input and the weights. */
static dpt_status visit_taps(const dpt_conv *conv,
                             void (*visit)(const dpt_conv *, const slab *, bool is_first)) {
    const dpt_window *window = &conv->window;
    for (int64_t pixel = 0; pixel < dpt_window_outputs(window); pixel++) {
        const dpt_patch patch = dpt_patch_at(window, pixel);
        slab part = {.rows = window->batch,
                     .x_stride = dpt_window_inputs(window) * window->channels,
                     .y_offset = pixel * window->filters,
                     .y_stride = dpt_window_outputs(window) * window->filters};
        if (patch.rows.begin == patch.rows.end || patch.columns.begin == patch.columns.end) {
            visit(conv, &part, true); /* with no depth, which leaves the bias */
            continue;
        }
        part.depth = (patch.columns.end - patch.columns.begin) * window->channels;
        for (int64_t row = patch.rows.begin; row < patch.rows.end; row++) {
            part.x_offset = dpt_patch_offset(window, &patch, row, patch.columns.begin);
            part.weight_offset =
                (row * window->width.kernel + patch.columns.begin) * window->channels;
            visit(conv, &part, row == patch.rows.begin);
        }
    }
    return DPT_OK;
}

static dpt_status taps_forward(const dpt_conv *conv) {
    return visit_taps(conv, slab_forward);
}

static dpt_status taps_backward(const dpt_conv *conv) {
    dpt_eraser eraser = dpt_conv_eraser(conv, 0);
    dpt_erase_to(&eraser, &conv->window, conv->window.batch, 0);
    dpt_conv adding = *conv;
    adding.is_dx_blank = false;
    return visit_taps(&adding, slab_backward);
}

const dpt_conv_algorithm dpt_conv_taps = {taps_suit, taps_forward, taps_backward, NULL};
