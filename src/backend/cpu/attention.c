/* Attention, a block of one head's queries at a time. A block's scores stay in the cache of the
 * thread that made them, and the products read and write the packed tensors where they lie. */
#include "backend/cpu/gemm.h"
#include "backend/cpu/simd/simd.h"

/* Backward has two blocks at once, beside a head's keys, values and their gradients. */
enum { BLOCK_SCORES = 1 << 15, MIN_BLOCK_ROWS = 16 };

typedef struct attention_task {
    int64_t tokens, heads, size, width;
    int64_t blocks; /* in each head */
    int64_t score_stride, block_room;
    float scale;
    const float *qkv, *dy;
    float *y, *log_sums, *dqkv, *scratch;
} attention_task;

/* Some queries of one sample's head, as offsets. */
typedef struct block {
    int64_t rows;
    int64_t queries, keys, values; /* in qkv and its gradient */
    int64_t outputs;               /* in y and dy */
    int64_t log_sums;
} block;

static block block_at(const attention_task *task, int64_t head, int64_t index) {
    const dpt_range rows = dpt_range_split(task->tokens, task->blocks, index);
    const int64_t first_token = head / task->heads * task->tokens;
    const int64_t column = head % task->heads * task->size;
    const int64_t start = first_token * DPT_QKV_SECTIONS * task->width + column;
    return (block){.rows = rows.end - rows.begin,
                   .queries = start + rows.begin * DPT_QKV_SECTIONS * task->width,
                   .keys = start + DPT_KEY * task->width,
                   .values = start + DPT_VALUE * task->width,
                   .outputs = (first_token + rows.begin) * task->width + column,
                   .log_sums = head * task->tokens + rows.begin};
}

static dpt_operand packed(const attention_task *task, int64_t offset) {
    return (dpt_operand){task->qkv + offset, DPT_QKV_SECTIONS * task->width, false};
}

/* The dot product of each of `left`'s rows with each token's keys or values. */
static void compare(const attention_task *task, int64_t rows, dpt_operand left, int64_t part,
                    float *scores) {
    dpt_gemm gemm = {rows, task->tokens,       task->size,
                     left, packed(task, part), .c_stride = task->score_stride};
    gemm.b.transposed = true;
    gemm.c = scores;
    dpt_gemm_run(&gemm);
}

/* For each row of weights, the weighted sum of the tokens' keys or values. */
static void gather(const attention_task *task, int64_t rows, const float *weights, int64_t part,
                   float *result, int64_t stride) {
    dpt_gemm gemm = {rows,
                     task->size,
                     task->tokens,
                     {weights, task->score_stride, false},
                     packed(task, part),
                     .c_stride = stride};
    gemm.c = result;
    dpt_gemm_run(&gemm);
}

/* Its adjoint, into the gradient of the keys or values. */
static void scatter(const attention_task *task, int64_t rows, const float *weights,
                    dpt_operand from, int64_t part, bool accumulate) {
    dpt_gemm_run(&(dpt_gemm){task->tokens,
                             task->size,
                             rows,
                             {weights, task->score_stride, true},
                             from,
                             task->dqkv + part,
                             DPT_QKV_SECTIONS * task->width,
                             accumulate,
                             NULL});
}

static dpt_query_scores row_at(const attention_task *task, float *scores, int64_t row) {
    return (dpt_query_scores){scores + row * task->score_stride, task->tokens, task->scale};
}

static void forward_job(const void *shared, dpt_job job) {
    const attention_task *task = shared;
    const dpt_simd *simd = dpt_simd_chosen();
    float *scores = task->scratch + job.thread * task->block_room;
    for (int64_t index = job.range.begin; index < job.range.end; index++) {
        const block at = block_at(task, index / task->blocks, index % task->blocks);
        compare(task, at.rows, packed(task, at.queries), at.keys, scores);
        for (int64_t row = 0; row < at.rows; row++) {
            task->log_sums[at.log_sums + row] = simd->weigh_scores(row_at(task, scores, row));
        }
        gather(task, at.rows, scores, at.values, task->y + at.outputs, task->width);
    }
}

static float dot(const float *a, const float *b, int64_t count) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++) {
        sum += a[i] * b[i];
    }
    return sum;
}

static void backward_block(const attention_task *task, block at, bool accumulate, float *scores) {
    const dpt_simd *simd = dpt_simd_chosen();
    float *gradients = scores + task->block_room;
    const dpt_operand dy = {task->dy + at.outputs, task->width, false};
    compare(task, at.rows, packed(task, at.queries), at.keys, scores);
    compare(task, at.rows, dy, at.values, gradients);
    for (int64_t row = 0; row < at.rows; row++) {
        const int64_t output = at.outputs + row * task->width;
        simd->weigh_scores_backward(row_at(task, scores, row), task->log_sums[at.log_sums + row],
                                    dot(task->dy + output, task->y + output, task->size),
                                    gradients + row * task->score_stride);
    }
    gather(task, at.rows, gradients, at.keys, task->dqkv + at.queries,
           DPT_QKV_SECTIONS * task->width);
    scatter(task, at.rows, gradients, packed(task, at.queries), at.keys, accumulate);
    scatter(task, at.rows, scores, dy, at.values, accumulate);
}

/* A head's blocks all add to its keys and values, so one thread takes them in turn. */
static void backward_job(const void *shared, dpt_job job) {
    const attention_task *task = shared;
    float *scores = task->scratch + 2 * task->block_room * job.thread;
    for (int64_t head = job.range.begin; head < job.range.end; head++) {
        for (int64_t index = 0; index < task->blocks; index++) {
            backward_block(task, block_at(task, head, index), index > 0, scores);
        }
    }
}

static attention_task task_of(const dpt_attention *attention) {
    const int64_t stride = dpt_round_up(attention->tokens, DPT_WIDEST_VECTOR);
    const int64_t most_rows = dpt_max(BLOCK_SCORES / stride, MIN_BLOCK_ROWS);
    const int64_t blocks = dpt_ceil_div(attention->tokens, most_rows);
    return (attention_task){.tokens = attention->tokens,
                            .heads = attention->heads,
                            .size = attention->head_size,
                            .width = attention->heads * attention->head_size,
                            .blocks = blocks,
                            .score_stride = stride,
                            .block_room = dpt_ceil_div(attention->tokens, blocks) * stride,
                            .scale = dpt_attention_scale(attention),
                            .qkv = dpt_tensor_data(&attention->qkv),
                            .y = dpt_tensor_data(&attention->y),
                            .log_sums = dpt_tensor_data(&attention->log_sums)};
}

dpt_status dpt_cpu_attend(const dpt_attention *attention) {
    attention_task task = task_of(attention);
    DPT_SCOPED scratch = {0};
    DPT_TRY(dpt_cpu_scratch(&scratch, task.block_room * dpt_threads_count()));
    task.scratch = dpt_tensor_data(&scratch);
    dpt_threads_run(forward_job, &task, attention->batch * task.heads * task.blocks,
                    dpt_rows_per_job(task.block_room));
    return DPT_OK;
}

dpt_status dpt_cpu_attend_backward(const dpt_attention *attention, const dpt_tensor *dy,
                                   const dpt_tensor *dqkv) {
    attention_task task = task_of(attention);
    DPT_SCOPED scratch = {0};
    DPT_TRY(dpt_cpu_scratch(&scratch, 2 * task.block_room * dpt_threads_count()));
    task.scratch = dpt_tensor_data(&scratch);
    task.dy = dpt_tensor_data(dy);
    task.dqkv = dpt_tensor_data(dqkv);
    dpt_threads_run(backward_job, &task, attention->batch * task.heads,
                    dpt_rows_per_job(task.block_room));
    return DPT_OK;
}
