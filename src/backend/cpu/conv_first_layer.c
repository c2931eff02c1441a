/* A 3x3 convolution of gray or RGB pixels with the pooling after it, as small networks begin. Its
 * unpooled result would be their largest tensor by far, and has too little arithmetic behind it to
 * pay for a trip to memory, so it stays in registers. */
#include "backend/cpu/conv.h"
#include "backend/cpu/simd/simd.h"

enum { ROWS = DPT_FIRST_LAYER_ROWS, OVERHANG = 2 };

typedef struct first_layer_task {
    const dpt_conv *conv;
    int64_t lines, pixels; /* of a pooled image */
    int64_t row_stride, weight_count;
    float *rows;    /* some for each thread */
    float *weights; /* turned; backward, a gradient for each job */
} first_layer_task;

static bool suits(const dpt_window *window) {
    return dpt_conv_is_plain_3x3(window) && (window->channels == 1 || window->channels == 3);
}

static void copy_padded(const first_layer_task *task, int64_t line, float *rows) {
    const dpt_window *window = &task->conv->window;
    const int64_t width = window->width.input * window->channels;
    const int64_t before = dpt_min(window->width.pad_before * window->channels, task->row_stride);
    const int64_t count = dpt_min(width, task->row_stride - before);
    const float *image = task->conv->x + line / task->lines * window->height.input * width;
    const int64_t top = line % task->lines * DPT_POOLED_SIDE - window->height.pad_before;
    for (int64_t row = top; row < top + ROWS; row++, rows += task->row_stride) {
        if (row >= 0 && row < window->height.input) {
            memcpy(rows + before, image + row * width, count * sizeof *rows);
        } else {
            memset(rows, 0, task->row_stride * sizeof *rows);
        }
    }
}

static void lines_job(const void *shared, dpt_job job) {
    const first_layer_task *task = shared;
    const dpt_conv *conv = task->conv;
    const dpt_simd *simd = dpt_simd_chosen();
    float *rows = task->rows + task->row_stride * ROWS * job.thread;
    memset(rows, 0, ROWS * task->row_stride * sizeof *rows);
    for (int64_t line = job.range.begin; line < job.range.end; line++) {
        const int64_t start = line * task->pixels * conv->window.filters;
        copy_padded(task, line, rows);
        (conv->y ? simd->first_layer : simd->first_layer_backward)(&(dpt_first_layer_line){
            .rows = rows,
            .row_stride = task->row_stride,
            .channels = conv->window.channels,
            .filters = conv->window.filters,
            .pixels = task->pixels,
            .weights = task->weights + (conv->y ? 0 : job.index * task->weight_count),
            .bias = conv->bias,
            .values = (conv->y ? conv->y : (float *)conv->dy) + start,
            .winners = conv->winners ? conv->winners + start : NULL,
        });
    }
}

static void add_turned(const dpt_conv *conv, const float *gradient) {
    const int64_t depth = dpt_window_cells(&conv->window) * conv->window.channels;
    for (int64_t tap = 0; tap < depth; tap++) {
        for (int64_t filter = 0; filter < conv->window.filters; filter++) {
            conv->dweight[filter * depth + tap] += *gradient++;
        }
    }
}

/* Forward when there is a y, else backward. */
static dpt_status run(const dpt_conv *conv) {
    enum { JOBS_PER_THREAD = 8 };
    const dpt_window *window = &conv->window;
    first_layer_task task = {.conv = conv,
                             .lines = window->height.output / DPT_POOLED_SIDE,
                             .pixels = window->width.output / DPT_POOLED_SIDE};
    const int64_t columns =
        dpt_round_up(task.pixels, DPT_FIRST_LAYER_PIXELS) * DPT_POOLED_SIDE + OVERHANG;
    task.row_stride = dpt_round_up(columns * window->channels, DPT_LINE_FLOATS);
    task.weight_count = dpt_round_up(dpt_window_cells(window) * window->channels * window->filters,
                                     DPT_LINE_FLOATS);
    const int64_t threads = dpt_threads_count();
    const int64_t lines = window->batch * task.lines;
    const int64_t grain = dpt_ceil_div(lines, threads * JOBS_PER_THREAD);
    const int64_t sets = conv->y ? 1 : dpt_ceil_div(lines, grain);
    DPT_SCOPED rows = {0};
    DPT_SCOPED weights = {0};
    DPT_TRY(dpt_cpu_scratch(&rows, threads * ROWS * task.row_stride));
    DPT_TRY(dpt_cpu_scratch(&weights, sets * task.weight_count));
    task.rows = dpt_tensor_data(&rows);
    task.weights = dpt_tensor_data(&weights);
    if (conv->y) {
        dpt_conv_turn_weights(conv, false, task.weights);
    } else {
        memset(task.weights, 0, sets * task.weight_count * sizeof *task.weights);
    }
    dpt_threads_run(lines_job, &task, lines, grain);
    for (int64_t set = 0; !conv->y && set < sets; set++) {
        add_turned(conv, task.weights + set * task.weight_count);
    }
    return DPT_OK;
}

const dpt_conv_algorithm dpt_conv_first_layer = {suits, run, run, NULL};
