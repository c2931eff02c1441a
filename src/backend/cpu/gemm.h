/* Row-major matrix products: by our own tiles with AVX2 and AVX-512, and else by OpenBLAS. */
#ifndef DPT_BACKEND_CPU_GEMM_H
#define DPT_BACKEND_CPU_GEMM_H

#include "core/base.h"

typedef struct dpt_operand {
    const float *data;
    int64_t stride; /* between rows as stored */
    bool transposed;
} dpt_operand;

/* c[rows, columns] = a[rows, depth] b[depth, columns], plus `bias` or, if `accumulate`, plus c. */
typedef struct dpt_gemm {
    int64_t rows, columns, depth;
    dpt_operand a, b;
    float *c;
    int64_t c_stride;
    bool accumulate;
    const float *bias; /* one value a column, or NULL */
} dpt_gemm;

/* The part that gives `count` of the result's rows, or columns, from `first` on. */
static inline dpt_gemm dpt_gemm_rows(const dpt_gemm *whole, int64_t first, int64_t count) {
    dpt_gemm part = *whole;
    part.rows = count;
    part.a.data += first * (part.a.transposed ? 1 : part.a.stride);
    part.c += first * part.c_stride;
    return part;
}

static inline dpt_gemm dpt_gemm_columns(const dpt_gemm *whole, int64_t first, int64_t count) {
    dpt_gemm part = *whole;
    part.columns = count;
    part.b.data += first * (part.b.transposed ? part.b.stride : 1);
    part.c += first;
    part.bias = part.bias ? part.bias + first : NULL;
    return part;
}

/* Where a thread packs operands. B's block takes half of a small second-level cache. */
enum { DPT_GEMM_ROWS = 1536, DPT_GEMM_COLUMNS = 256, DPT_GEMM_DEPTH = 256 };
typedef struct dpt_gemm_room {
    _Alignas(64) float b[DPT_GEMM_DEPTH * DPT_GEMM_COLUMNS];
    float a[DPT_GEMM_DEPTH * DPT_GEMM_ROWS * 4 / 3]; /* rows are padded from 6 to 8 */
} dpt_gemm_room;

/* On the calling thread, which must be running a job. */
void dpt_gemm_run(const dpt_gemm *gemm);

/* On all threads. */
void dpt_gemm_spread(const dpt_gemm *gemm);

#endif
