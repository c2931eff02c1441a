#include "backend/cpu/gemm.h"

#include <cblas.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cpu/simd/simd.h"

enum {
    PRODUCTS_PER_JOB = 1 << 18,
    CUT_MULTIPLE = 16,  /* keeps threads off each other's cache lines */
    MAX_JOB_SIDE = 4096 /* keeps sizes within BLAS's int, and results in cache for the bias */
};

static void start_rows(const dpt_gemm *gemm) {
    for (int64_t row = 0; row < gemm->rows; row++) {
        float *c = gemm->c + row * gemm->c_stride;
        if (gemm->bias) {
            memcpy(c, gemm->bias, gemm->columns * sizeof *c);
        } else {
            memset(c, 0, gemm->columns * sizeof *c);
        }
    }
}

static CBLAS_TRANSPOSE layout(const dpt_operand *operand) {
    return operand->transposed ? CblasTrans : CblasNoTrans;
}

static pthread_key_t room_key;
static bool has_room_key;

static void create_room_key(void) {
    has_room_key = pthread_key_create(&room_key, free) == 0;
}

/* The calling thread's, or NULL if there is no memory for it. */
static dpt_gemm_room *own_room(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_room_key);
    dpt_gemm_room *room = has_room_key ? pthread_getspecific(room_key) : NULL;
    if (has_room_key && !room) {
        room = aligned_alloc(_Alignof(dpt_gemm_room), sizeof *room);
        if (pthread_setspecific(room_key, room) != 0) {
            free(room);
            return NULL;
        }
    }
    return room;
}

void dpt_gemm_run(const dpt_gemm *gemm) {
    const bool is_empty = gemm->rows == 0 || gemm->columns == 0 || gemm->depth == 0;
    const dpt_simd *simd = dpt_simd_chosen();
    dpt_gemm_room *room = simd->multiply && !is_empty ? own_room() : NULL;
    if (room) {
        simd->multiply(gemm, room);
        return;
    }
    if (gemm->bias || (gemm->depth == 0 && !gemm->accumulate)) {
        start_rows(gemm);
    }
    if (is_empty) {
        return;
    }
    const float keep = gemm->accumulate || gemm->bias ? 1 : 0;
    cblas_sgemm(CblasRowMajor, layout(&gemm->a), layout(&gemm->b), (int)gemm->rows,
                (int)gemm->columns, (int)gemm->depth, 1, gemm->a.data, (int)gemm->a.stride,
                gemm->b.data, (int)gemm->b.stride, keep, gemm->c, (int)gemm->c_stride);
}

static void rows_job(const void *shared, dpt_job job) {
    const dpt_gemm part = dpt_gemm_rows(shared, job.range.begin, job.range.end - job.range.begin);
    dpt_gemm_run(&part);
}

static void columns_job(const void *shared, dpt_job job) {
    const dpt_gemm part =
        dpt_gemm_columns(shared, job.range.begin, job.range.end - job.range.begin);
    dpt_gemm_run(&part);
}

/* Each job packs the whole of one operand again, so cut the longer side, and into few pieces. */
void dpt_gemm_spread(const dpt_gemm *gemm) {
    const bool by_rows = gemm->rows >= gemm->columns;
    const int64_t side = by_rows ? gemm->rows : gemm->columns;
    const int64_t products = dpt_max((by_rows ? gemm->columns : gemm->rows) * gemm->depth, 1);
    const int64_t threads = dpt_threads_count();
    const int64_t jobs = dpt_round_up(dpt_max(dpt_ceil_div(side, MAX_JOB_SIDE), 1), threads);
    const int64_t grain = dpt_max(dpt_ceil_div(side, jobs), PRODUCTS_PER_JOB / products + 1);
    dpt_threads_run(by_rows ? rows_job : columns_job, gemm, side,
                    dpt_round_up(grain, CUT_MULTIPLE));
}

static dpt_gemm batch_member(dpt_gemm gemm, int64_t index) {
    gemm.a.data += index * gemm.rows * gemm.depth;
    gemm.b.data += index * gemm.depth * gemm.columns;
    gemm.c += index * gemm.rows * gemm.columns;
    return gemm;
}

static void batch_job(const void *shared, dpt_job job) {
    for (int64_t index = job.range.begin; index < job.range.end; index++) {
        const dpt_gemm member = batch_member(*(const dpt_gemm *)shared, index);
        dpt_gemm_run(&member);
    }
}

dpt_status dpt_cpu_matmul(const dpt_product *product, const dpt_tensor *a, const dpt_tensor *b,
                          const dpt_tensor *bias, const dpt_target *c) {
    if (dpt_tensor_count(&c->tensor) == 0) {
        return DPT_OK;
    }
    const dpt_gemm gemm = {
        .rows = product->rows,
        .columns = product->columns,
        .depth = product->depth,
        .a = {dpt_tensor_data(a), product->transpose_a ? product->rows : product->depth,
              product->transpose_a},
        .b = {dpt_tensor_data(b), product->transpose_b ? product->depth : product->columns,
              product->transpose_b},
        .c = dpt_tensor_data(&c->tensor),
        .c_stride = product->columns,
        .accumulate = c->accumulate,
        .bias = dpt_tensor_data(bias),
    };
    if (product->batch >= dpt_threads_count()) {
        dpt_threads_run(batch_job, &gemm, product->batch,
                        dpt_rows_per_job(gemm.rows * gemm.columns));
        return DPT_OK;
    }
    for (int64_t index = 0; index < product->batch; index++) {
        const dpt_gemm member = batch_member(gemm, index);
        dpt_gemm_spread(&member);
    }
    return DPT_OK;
}
