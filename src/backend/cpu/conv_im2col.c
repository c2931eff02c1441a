/* Any convolution: each thread unfolds a block of windows into rows, and multiplies them. */
#include <string.h>

#include "backend/cpu/conv.h"
#include "backend/cpu/cpu.h"
#include "backend/cpu/gemm.h"
#include "backend/cpu/simd/simd.h"

/* Enough rows to pay for packing the weights at each call. */
enum { BLOCK_ROWS = 512 };

typedef struct im2col_task {
    const dpt_conv *conv;
    int64_t filters; /* of a group */
    int64_t depth;   /* of an unfolded row */
    int64_t block_rows;
    float *blocks;   /* one for each thread */
    int64_t parts;   /* runs of images, in backward */
    float *partials; /* a weight gradient for each part but the first */
} im2col_task;

static im2col_task plan(const dpt_conv *conv) {
    const dpt_window *window = &conv->window;
    const int64_t pixels = window->batch * dpt_window_outputs(window);
    const int64_t jobs = dpt_round_up(dpt_ceil_div(pixels, BLOCK_ROWS), dpt_threads_count());
    return (im2col_task){.conv = conv,
                         .filters = window->filters / window->groups,
                         .depth = dpt_window_cells(window) * (window->channels / window->groups),
                         .block_rows = dpt_ceil_div(pixels, jobs),
                         .parts = dpt_min(dpt_threads_count(), window->batch)};
}

static double scratch_floats(const dpt_window *window, bool is_backward) {
    const im2col_task task = plan(&(dpt_conv){.window = *window});
    const int64_t partial_rows = is_backward ? (task.parts - 1) * window->filters : 0;
    return (double)(dpt_threads_count() * task.block_rows + partial_rows) * (double)task.depth;
}

static dpt_status prepare(const dpt_conv *conv, im2col_task *task, dpt_tensor *blocks) {
    *task = plan(conv);
    DPT_TRY(dpt_cpu_scratch(blocks, dpt_threads_count() * task->block_rows * task->depth));
    task->blocks = dpt_tensor_data(blocks);
    return DPT_OK;
}

static void forward_job(const void *shared, dpt_job job) {
    const im2col_task *task = shared;
    const dpt_conv *conv = task->conv;
    float *block = task->blocks + job.thread * task->block_rows * task->depth;
    for (int64_t group = 0; group < conv->window.groups; group++) {
        const int64_t filter = group * task->filters;
        dpt_simd_chosen()->unfold(&(dpt_unfolding){&conv->window, job.range, group, block},
                                  conv->x);
        dpt_gemm_run(&(dpt_gemm){
            .rows = job.range.end - job.range.begin,
            .columns = task->filters,
            .depth = task->depth,
            .a = {block, task->depth, false},
            .b = {conv->weight + filter * task->depth, task->depth, true},
            .c = conv->y + job.range.begin * conv->window.filters + filter,
            .c_stride = conv->window.filters,
            .bias = conv->bias ? conv->bias + filter : NULL,
        });
    }
}

static dpt_status forward(const dpt_conv *conv) {
    im2col_task task;
    DPT_SCOPED blocks = {0};
    DPT_TRY(prepare(conv, &task, &blocks));
    dpt_threads_run(forward_job, &task, conv->window.batch * dpt_window_outputs(&conv->window),
                    task.block_rows);
    return DPT_OK;
}

static void backward_block(const im2col_task *task, dpt_range pixels, int64_t group, float *block,
                           float *dweight) {
    const dpt_conv *conv = task->conv;
    const int64_t filter = group * task->filters;
    const float *dy = conv->dy + pixels.begin * conv->window.filters + filter;
    const dpt_unfolding unfolding = {&conv->window, pixels, group, block};
    if (dweight) {
        dpt_simd_chosen()->unfold(&unfolding, conv->x);
        dpt_gemm_run(&(dpt_gemm){
            .rows = task->filters,
            .columns = task->depth,
            .depth = pixels.end - pixels.begin,
            .a = {dy, conv->window.filters, true},
            .b = {block, task->depth, false},
            .c = dweight + filter * task->depth,
            .c_stride = task->depth,
            .accumulate = true,
        });
    }
    if (conv->dx) {
        dpt_gemm_run(&(dpt_gemm){
            .rows = pixels.end - pixels.begin,
            .columns = task->depth,
            .depth = task->filters,
            .a = {dy, conv->window.filters, false},
            .b = {conv->weight + filter * task->depth, task->depth, false},
            .c = block,
            .c_stride = task->depth,
        });
        dpt_simd_chosen()->fold(&unfolding, conv->dx);
    }
}

static int64_t weight_count(const im2col_task *task) {
    return task->conv->window.filters * task->depth;
}

/* Windows overlap, so a part takes whole images and no two add to the same element. */
static void backward_job(const void *shared, dpt_job job) {
    const im2col_task *task = shared;
    const dpt_window *window = &task->conv->window;
    float *block = task->blocks + job.thread * task->block_rows * task->depth;
    float *dweight = task->conv->dweight;
    if (dweight && job.index > 0) {
        dweight = task->partials + (job.index - 1) * weight_count(task);
        memset(dweight, 0, weight_count(task) * sizeof *dweight);
    }
    const dpt_range images = dpt_range_split(window->batch, task->parts, job.index);
    dpt_eraser eraser = dpt_conv_eraser(task->conv, images.begin);
    const int64_t end = images.end * dpt_window_outputs(window);
    for (int64_t pixel = images.begin * dpt_window_outputs(window); pixel < end;
         pixel += task->block_rows) {
        const dpt_range pixels = {pixel, dpt_min(pixel + task->block_rows, end)};
        const dpt_patch last = dpt_patch_at(window, pixels.end - 1);
        dpt_erase_under(&eraser, window, &last);
        for (int64_t group = 0; group < window->groups; group++) {
            backward_block(task, pixels, group, block, dweight);
        }
    }
    dpt_erase_to(&eraser, window, images.end, 0);
}

static void merge_job(const void *shared, dpt_job job) {
    const im2col_task *task = shared;
    float *restrict dweight = task->conv->dweight;
    for (int64_t part = 1; part < task->parts; part++) {
        const float *restrict partial = task->partials + (part - 1) * weight_count(task);
        for (int64_t i = job.range.begin; i < job.range.end; i++) {
            dweight[i] += partial[i];
        }
    }
}

static dpt_status backward(const dpt_conv *conv) {
    im2col_task task;
    DPT_SCOPED blocks = {0};
    DPT_SCOPED partials = {0};
    DPT_TRY(prepare(conv, &task, &blocks));
    if (conv->dweight) {
        DPT_TRY(dpt_cpu_scratch(&partials, (task.parts - 1) * weight_count(&task)));
        task.partials = dpt_tensor_data(&partials);
    }
    dpt_threads_run(backward_job, &task, task.parts, 1);
    if (conv->dweight) {
        dpt_threads_run(merge_job, &task, weight_count(&task), DPT_GRAIN);
    }
    return DPT_OK;
}

const dpt_conv_algorithm dpt_conv_im2col = {
    .forward = forward, .backward = backward, .scratch_floats = scratch_floats};
