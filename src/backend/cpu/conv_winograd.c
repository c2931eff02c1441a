/* 3x3 convolution by Winograd's F(4x4, 3x3), which needs a quarter of the products.
 *
 * With V = B'dB for each 6x6 input tile and U = GgG' for each filter, M = VU' is 36 matrix
 * products, one for each plane, and an output tile is A'MA. Backward is the adjoint: dM = A dy A',
 * dU += dM'V, dV = dM U, and then dg += G'dU G and dx += B dV B'.
 *
 * With many channels, all threads work on one block of tiles at a time, sharing out its rows of
 * tiles and then its planes, so that there is one dU however many they are. With few, the planes
 * are the larger cost, and each thread takes its own images in blocks that stay in its cache. */
#include "backend/cpu/conv.h"
#include "backend/cpu/cpu.h"
#include "backend/cpu/gemm.h"
#include "backend/cpu/simd/simd.h"

enum {
    TILE = DPT_WINOGRAD_TILE,
    PLANES = DPT_WINOGRAD_PLANES,
    TAPS = 9,
    SHARED_TILES = 256,
    MOST_OWN_PAIRS = 128 * 128, /* of a channel and a filter, for a thread to have its own dU */
    OWN_FLOATS = 100000,        /* in its V and M, which most second-level caches hold */
    FEWEST_OWN_TILES = 48,      /* that pay for reading U */
    MIN_CHANNELS = 8,           /* below this the transforms cost more than they save */
    FILTERS_PER_JOB = 8,
};

typedef struct winograd_task {
    const dpt_conv *conv;
    const dpt_simd *simd;
    int64_t tiles_across, tiles_down;
    int64_t block_rows; /* rows of tiles, counted through the batch */
    int64_t parts;      /* runs of images that threads take alone; 0 if they share each block */
    dpt_range rows, block;
    int parity;             /* of the rows being added into dx */
    dpt_planes u, du, v, m; /* but for u, the first of a set for each part */
    bool is_u_turned; /* it has a row for each channel, so small products need not transpose it */
} winograd_task;

static bool suits(const dpt_window *window) {
    return dpt_conv_is_plain_3x3(window) && window->channels >= MIN_CHANNELS &&
           window->filters >= MIN_CHANNELS;
}

/* A spare cache line between planes keeps a tile's 36 values out of the same cache set. */
static dpt_status allocate_planes(dpt_planes *planes, dpt_tensor *memory, int64_t sets,
                                  int64_t rows, int64_t channels) {
    planes->row_stride = dpt_round_up(channels, DPT_LINE_FLOATS);
    planes->plane_stride = rows * planes->row_stride + DPT_LINE_FLOATS;
    DPT_TRY(dpt_cpu_scratch(memory, sets * PLANES * planes->plane_stride));
    planes->data = dpt_tensor_data(memory);
    return DPT_OK;
}

static dpt_planes from_row(dpt_planes planes, int64_t row) {
    planes.data += row * planes.row_stride;
    return planes;
}

static float *plane_of(const dpt_planes *planes, int64_t plane) {
    return planes->data + plane * planes->plane_stride;
}

static dpt_planes from_set(dpt_planes planes, int64_t set) {
    planes.data = planes.data ? plane_of(&planes, set * PLANES) : NULL;
    return planes;
}

static int64_t block_tiles(const winograd_task *task) {
    return (task->block.end - task->block.begin) * task->tiles_across;
}

/* The block's `index`th row of tiles in a tensor shaped as the input, or as the output. */
static dpt_tile_row tile_row(const winograd_task *task, int64_t index, const float *tensor,
                             bool is_input) {
    const dpt_window *window = &task->conv->window;
    const int64_t row = task->block.begin + index;
    dpt_tile_row tiles = {
        .height = is_input ? window->height.input : window->height.output,
        .width = is_input ? window->width.input : window->width.output,
        .channels = is_input ? window->channels : window->filters,
        .top = row % task->tiles_down * TILE - (is_input ? window->height.pad_before : 0),
        .left = is_input ? -window->width.pad_before : 0,
        .count = task->tiles_across,
        .planes = from_row(is_input ? task->v : task->m, index * task->tiles_across),
    };
    if (!is_input && task->conv->is_pooled) {
        tiles.is_pooled = true;
        tiles.height /= DPT_POOLED_SIDE;
        tiles.width /= DPT_POOLED_SIDE;
        tiles.top /= DPT_POOLED_SIDE;
    }
    const int64_t start = row / task->tiles_down * tiles.height * tiles.width * tiles.channels;
    tiles.image = (float *)tensor + start;
    tiles.winners = tiles.is_pooled && task->conv->winners ? task->conv->winners + start : NULL;
    return tiles;
}

typedef struct weights_task {
    const dpt_simd *simd;
    const float *values;
    int64_t width;
    const dpt_planes *u;
} weights_task;

static void weights_job(const void *shared, dpt_job job) {
    const weights_task *task = shared;
    for (int64_t row = job.range.begin; row < job.range.end; row++) {
        task->simd->filter_to_planes(task->values + row * TAPS * task->width, task->width,
                                     from_row(*task->u, row));
    }
}

static void weight_gradients_job(const void *shared, dpt_job job) {
    const winograd_task *task = shared;
    const int64_t channels = task->conv->window.channels;
    for (int64_t set = 0; set < dpt_max(task->parts, 1); set++) {
        for (int64_t filter = job.range.begin; filter < job.range.end; filter++) {
            task->simd->planes_add_to_filter(task->conv->dweight + filter * TAPS * channels,
                                             channels, from_row(from_set(task->du, set), filter));
        }
    }
}

static void input_job(const void *shared, dpt_job job) {
    const winograd_task *task = shared;
    const dpt_conv *conv = task->conv;
    for (int64_t index = job.range.begin; index < job.range.end; index++) {
        if (conv->y || conv->dweight) {
            task->simd->input_to_planes(tile_row(task, index, conv->x, true));
        }
        if (conv->dy) {
            task->simd->gradient_to_planes(tile_row(task, index, conv->dy, false));
        }
    }
}

static void output_job(const void *shared, dpt_job job) {
    const winograd_task *task = shared;
    for (int64_t index = job.range.begin; index < job.range.end; index++) {
        task->simd->planes_to_output(tile_row(task, index, task->conv->y, false), task->conv->bias);
    }
}

/* Neighbouring rows of tiles overlap, so even and odd ones take turns. */
static void input_gradient_job(const void *shared, dpt_job job) {
    const winograd_task *task = shared;
    for (int64_t index = job.range.begin; index < job.range.end; index++) {
        if (index % 2 == task->parity) {
            task->simd->planes_add_to_input(tile_row(task, index, task->conv->dx, true));
        }
    }
}

static void forward_plane(const winograd_task *task, int64_t plane) {
    dpt_gemm_run(&(dpt_gemm){
        .rows = block_tiles(task),
        .columns = task->conv->window.filters,
        .depth = task->conv->window.channels,
        .a = {plane_of(&task->v, plane), task->v.row_stride, false},
        .b = {plane_of(&task->u, plane), task->u.row_stride, !task->is_u_turned},
        .c = plane_of(&task->m, plane),
        .c_stride = task->m.row_stride,
    });
}

/* dV replaces V, which is still in cache. */
static void backward_plane(const winograd_task *task, int64_t plane) {
    const dpt_window *window = &task->conv->window;
    if (task->conv->dweight) {
        dpt_gemm_run(&(dpt_gemm){
            .rows = window->filters,
            .columns = window->channels,
            .depth = block_tiles(task),
            .a = {plane_of(&task->m, plane), task->m.row_stride, true},
            .b = {plane_of(&task->v, plane), task->v.row_stride, false},
            .c = plane_of(&task->du, plane),
            .c_stride = task->du.row_stride,
            .accumulate = task->block.begin > task->rows.begin,
        });
    }
    if (task->conv->dx) {
        dpt_gemm_run(&(dpt_gemm){
            .rows = block_tiles(task),
            .columns = window->channels,
            .depth = window->filters,
            .a = {plane_of(&task->m, plane), task->m.row_stride, false},
            .b = {plane_of(&task->u, plane), task->u.row_stride, false},
            .c = plane_of(&task->v, plane),
            .c_stride = task->v.row_stride,
        });
    }
}

static void planes_job(const void *shared, dpt_job job) {
    const winograd_task *task = shared;
    for (int64_t plane = job.range.begin; plane < job.range.end; plane++) {
        (task->conv->y ? forward_plane : backward_plane)(task, plane);
    }
}

static void run_stage(dpt_job_function *function, const winograd_task *task, int64_t total,
                      int64_t grain) {
    if (task->parts > 0) {
        function(task, (dpt_job){.range = {0, total}});
    } else {
        dpt_threads_run(function, task, total, grain);
    }
}

static void run_rows(dpt_job_function *function, const winograd_task *task) {
    const int64_t row_elements = task->tiles_across * PLANES * task->v.row_stride;
    run_stage(function, task, task->block.end - task->block.begin, dpt_rows_per_job(row_elements));
}

static void run_block(winograd_task *task, dpt_eraser *eraser) {
    const dpt_window *window = &task->conv->window;
    run_rows(input_job, task);
    run_stage(planes_job, task, PLANES, 1);
    if (task->conv->y) {
        run_rows(output_job, task);
        return;
    }
    const int64_t last = task->block.end - 1;
    const int64_t top = last % task->tiles_down * TILE - window->height.pad_before;
    dpt_erase_to(eraser, window, last / task->tiles_down, top + DPT_WINOGRAD_SIDE);
    for (task->parity = 0; task->conv->dx && task->parity < 2; task->parity++) {
        run_rows(input_gradient_job, task);
    }
}

static void run_images(winograd_task task, dpt_range images, dpt_eraser eraser) {
    task.rows = (dpt_range){images.begin * task.tiles_down, images.end * task.tiles_down};
    for (int64_t row = task.rows.begin; row < task.rows.end; row += task.block_rows) {
        task.block = (dpt_range){row, dpt_min(row + task.block_rows, task.rows.end)};
        run_block(&task, &eraser);
    }
}

static void part_job(const void *shared, dpt_job job) {
    winograd_task task = *(const winograd_task *)shared;
    task.v = from_set(task.v, job.index);
    task.m = from_set(task.m, job.index);
    task.du = from_set(task.du, job.index);
    const dpt_range images = dpt_range_split(task.conv->window.batch, task.parts, job.index);
    run_images(task, images, dpt_conv_eraser(task.conv, images.begin));
}

static void erase_job(const void *shared, dpt_job job) {
    const dpt_conv *conv = shared;
    dpt_eraser eraser = dpt_conv_eraser(conv, job.range.begin);
    dpt_erase_to(&eraser, &conv->window, job.range.end, 0);
}

static winograd_task plan(const dpt_conv *conv) {
    const dpt_window *window = &conv->window;
    winograd_task task = {.conv = conv,
                          .simd = dpt_simd_chosen(),
                          .tiles_across = dpt_ceil_div(window->width.output, TILE),
                          .tiles_down = dpt_ceil_div(window->height.output, TILE)};
    const int64_t threads = dpt_threads_count();
    int64_t tiles = SHARED_TILES;
    if (window->channels * window->filters <= MOST_OWN_PAIRS && window->batch >= threads) {
        task.parts = threads;
        task.is_u_turned = conv->y != NULL;
        tiles = OWN_FLOATS / (PLANES * (window->channels + window->filters));
        tiles = dpt_max(tiles, FEWEST_OWN_TILES);
    }
    const int64_t all_rows = window->batch * task.tiles_down;
    task.block_rows = dpt_ceil_div(all_rows, dpt_ceil_div(all_rows * task.tiles_across, tiles));
    return task;
}

static double scratch_floats(const dpt_window *window, bool is_backward) {
    const winograd_task task = plan(&(dpt_conv){.window = *window});
    const double sets = (double)dpt_max(task.parts, 1);
    const double tiles = (double)(task.block_rows * task.tiles_across);
    const double pairs = (double)(window->channels * window->filters);
    return PLANES * (sets * tiles * (double)(window->channels + window->filters) +
                     (is_backward ? 1 + sets : 1) * pairs);
}

static dpt_status transform_weights(winograd_task *task, dpt_tensor *memory) {
    const dpt_window *window = &task->conv->window;
    int64_t rows = window->filters;
    weights_task weights = {task->simd, task->conv->weight, window->channels, &task->u};
    DPT_SCOPED turned = {0};
    if (task->is_u_turned) {
        DPT_TRY(dpt_cpu_scratch(&turned, window->channels * TAPS * window->filters));
        dpt_conv_turn_weights(task->conv, true, dpt_tensor_data(&turned));
        rows = window->channels;
        weights.values = dpt_tensor_data(&turned);
        weights.width = window->filters;
    }
    DPT_TRY(allocate_planes(&task->u, memory, 1, rows, weights.width));
    dpt_threads_run(weights_job, &weights, rows, FILTERS_PER_JOB);
    return DPT_OK;
}

/* Forward when there is a y, else backward. */
static dpt_status run(const dpt_conv *conv) {
    const dpt_window *window = &conv->window;
    winograd_task task = plan(conv);
    const int64_t sets = dpt_max(task.parts, 1);
    const int64_t tiles = task.block_rows * task.tiles_across;
    DPT_SCOPED u = {0};
    DPT_SCOPED du = {0};
    DPT_SCOPED v = {0};
    DPT_SCOPED m = {0};
    DPT_TRY(allocate_planes(&task.v, &v, sets, tiles, window->channels));
    DPT_TRY(allocate_planes(&task.m, &m, sets, tiles, window->filters));
    if (conv->dweight) {
        DPT_TRY(allocate_planes(&task.du, &du, sets, window->filters, window->channels));
    }
    if (conv->y || conv->dx) {
        DPT_TRY(transform_weights(&task, &u));
    }
    if (task.parts > 0) {
        dpt_threads_run(part_job, &task, task.parts, 1);
    } else {
        dpt_threads_run(erase_job, conv, conv->dx ? window->batch : 0, 1);
        run_images(task, (dpt_range){0, window->batch}, (dpt_eraser){0});
    }
    if (conv->dweight) {
        dpt_threads_run(weight_gradients_job, &task, window->filters, FILTERS_PER_JOB);
    }
    return DPT_OK;
}

const dpt_conv_algorithm dpt_conv_winograd = {suits, run, run, scratch_floats};
