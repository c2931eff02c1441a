/* Matrix products. A block of B is packed to lie in the second-level cache, and tiles of C are
 * summed in registers while it streams past. Operands are read where they lie if that is as quick,
 * and the bias goes in with the first store, so neither costs a pass of its own.
 *
 * An element's terms are added in an order that depends on the depth alone. */
#ifndef DPT_BACKEND_CPU_SIMD_GEMM_TILES_H
#define DPT_BACKEND_CPU_SIMD_GEMM_TILES_H

#include "backend/cpu/simd/vector.h"

enum {
    TILE_ROWS = 6,
    TILE_VECTORS = LANES == 16 ? 4 : 2, /* three quarters of the registers hold the tile */
    PANEL = TILE_VECTORS * LANES,
    PACKED_ROWS = 8, /* a tile's rows of a packed A, padded so that one move copies them */
    /* Rows this close together neither collide in the cache nor outrun the prefetcher. */
    NARROW = 64,
};

#define ZIP_TWO(n) (n), (n) + DPT_SIMD_LANES, (n) + 1, (n) + 1 + DPT_SIMD_LANES
#if DPT_SIMD_LANES == 16
#define ZIP_FROM(n) ZIP_TWO(n), ZIP_TWO((n) + 2), ZIP_TWO((n) + 4), ZIP_TWO((n) + 6)
#else
#define ZIP_FROM(n) ZIP_TWO(n), ZIP_TWO((n) + 2)
#endif
#ifdef __clang__
#define ZIP(a, b, n) __builtin_shufflevector(a, b, ZIP_FROM(n))
#else
#define ZIP(a, b, n) __builtin_shuffle(a, b, (integer_vector){ZIP_FROM(n)})
#endif

/* Each round rotates the bits of an element's position by one. */
DPT_ALWAYS_INLINE void transpose(vector square[LANES]) {
    FULLY_UNROLLED for (int round = 1; round < LANES; round *= 2) {
        vector next[LANES];
        FULLY_UNROLLED for (int64_t row = 0; row < LANES / 2; row++) {
            next[2 * row] = ZIP(square[row], square[row + LANES / 2], 0);
            next[2 * row + 1] = ZIP(square[row], square[row + LANES / 2], LANES / 2);
        }
        FULLY_UNROLLED for (int row = 0; row < LANES; row++) {
            square[row] = next[row];
        }
    }
}

/* Part of an operand: `across` its rows of A or columns of B, by `depth`. */
typedef struct part {
    const float *data;
    int64_t stride, across, depth;
} part;

/* Packed B is panels of PANEL columns, each a row for every step of depth. This gives the place of
 * a vector's first step. */
DPT_ALWAYS_INLINE float *packed_column(float *packed, int64_t column, int64_t depth) {
    return packed + column / PANEL * PANEL * depth + column % PANEL;
}

static void pack_b(part b, float *packed) {
    const int64_t whole = b.across / LANES * LANES;
    for (int64_t step = 0; step < b.depth; step++) {
        const float *from = b.data + step * b.stride;
        for (int64_t column = 0; column < whole; column += LANES) {
            __builtin_prefetch(from + 4 * b.stride + column);
            store(packed_column(packed, column, b.depth) + step * PANEL, load(from + column, LANES),
                  LANES);
        }
        if (whole < b.across) {
            store(packed_column(packed, whole, b.depth) + step * PANEL,
                  load(from + whole, b.across - whole), LANES);
        }
    }
}

DPT_ALWAYS_INLINE void pack_square(const float *from, int64_t stride, int64_t columns,
                                   int64_t steps, float *to) {
    vector square[LANES];
    FULLY_UNROLLED for (int row = 0; row < LANES; row++) {
        __builtin_prefetch(from + (row + LANES) * stride);
        square[row] = row < columns ? load(from + row * stride, steps) : (vector){0};
    }
    transpose(square);
    FULLY_UNROLLED for (int64_t row = 0; row < LANES; row++) {
        if (row < steps) {
            store(to + row * PANEL, square[row], LANES);
        }
    }
}

static void pack_transposed_b(part b, float *packed) {
    for (int64_t column = 0; column < b.across; column += LANES) {
        const float *from = b.data + column * b.stride;
        float *to = packed_column(packed, column, b.depth);
        int64_t step = 0;
        for (; step + LANES <= b.depth; step += LANES) {
            pack_square(from + step, b.stride, b.across - column, LANES, to + step * PANEL);
        }
        if (step < b.depth) {
            pack_square(from + step, b.stride, b.across - column, b.depth - step,
                        to + step * PANEL);
        }
    }
}

/* Read in place, each step of a tile would be another cache line, and often of the same set. */
static void pack_transposed_a(part a, float *packed) {
    enum { STEPS_AT_ONCE = 8 };
    for (int64_t first = 0; first < a.depth; first += STEPS_AT_ONCE) {
        const int64_t last = dpt_min(first + STEPS_AT_ONCE, a.depth);
        for (int64_t row = 0; row < a.across; row += TILE_ROWS) {
            float *to = packed + row / TILE_ROWS * PACKED_ROWS * a.depth;
            for (int64_t step = first; step < last; step++) {
                const float *from = a.data + step * a.stride + row;
                __builtin_prefetch(from + STEPS_AT_ONCE * a.stride);
                if (row + PACKED_ROWS <= a.across) {
                    memcpy(to + step * PACKED_ROWS, from, PACKED_ROWS * sizeof *to);
                } else {
                    memcpy(to + step * PACKED_ROWS, from, (a.across - row) * sizeof *to);
                }
            }
        }
    }
}

typedef struct tile {
    const float *a, *b;
    float *c;
    const float *start; /* what the sums are added to: c, the bias or NULL */
    int64_t a_stride, a_step, b_step, c_stride, start_stride;
    int64_t rows, columns, depth;
} tile;

DPT_ALWAYS_INLINE void store_tile(const tile *at, vector sums[TILE_ROWS][TILE_VECTORS], int vectors,
                                  int64_t last_lanes) {
    UNROLLED for (int row = 0; row < TILE_ROWS; row++) {
        UNROLLED for (int64_t index = 0; index < vectors; index++) {
            if (row < at->rows) {
                const int64_t lanes = index == vectors - 1 ? last_lanes : LANES;
                vector sum = sums[row][index];
                if (at->start) {
                    sum += load(at->start + row * at->start_stride + index * LANES, lanes);
                }
                store(at->c + row * at->c_stride + index * LANES, sum, lanes);
            }
        }
    }
}

DPT_ALWAYS_INLINE void multiply_tile(const tile *at, int vectors, int64_t a_step) {
    vector sums[TILE_ROWS][TILE_VECTORS];
    const float *a[TILE_ROWS]; /* rows beyond `rows` repeat the last, and are not stored */
    UNROLLED for (int row = 0; row < TILE_ROWS; row++) {
        a[row] = row == 0 ? at->a : a[row - 1] + (row < at->rows ? at->a_stride : 0);
        UNROLLED for (int64_t index = 0; index < vectors; index++) {
            sums[row][index] = (vector){0};
            __builtin_prefetch(at->c + row * at->c_stride + index * LANES, 1, 2);
        }
    }
    const float *b = at->b;
    const int64_t depth = at->depth;
    const int64_t b_step = at->b_step;
    _Pragma("GCC unroll 2") for (int64_t step = 0; step < depth; step++) {
        vector columns[TILE_VECTORS];
        UNROLLED for (int64_t index = 0; index < vectors; index++) {
            columns[index] = load(b + step * b_step + index * LANES, LANES);
        }
        UNROLLED for (int row = 0; row < TILE_ROWS; row++) {
            const float factor = a[row][step * a_step];
            UNROLLED for (int index = 0; index < vectors; index++) {
                sums[row][index] += factor * columns[index];
            }
        }
    }
    if (at->columns == (int64_t)vectors * LANES) {
        store_tile(at, sums, vectors, LANES);
    } else {
        store_tile(at, sums, vectors, at->columns - (int64_t)(vectors - 1) * LANES);
    }
}

DPT_ALWAYS_INLINE void multiply_any_tile(const tile *at, int64_t a_step) {
    const int64_t vectors = dpt_ceil_div(at->columns, LANES);
    if (vectors == TILE_VECTORS) {
        multiply_tile(at, TILE_VECTORS, a_step);
    } else if (vectors == 1) {
        multiply_tile(at, 1, a_step);
    } else if (TILE_VECTORS > 2 && vectors == 2) {
        multiply_tile(at, 2, a_step);
    } else {
        multiply_tile(at, TILE_VECTORS - 1, a_step);
    }
}

__attribute__((noinline)) static void multiply_tile_by_rows(const tile *at) {
    multiply_any_tile(at, 1);
}

__attribute__((noinline)) static void multiply_tile_by_columns(const tile *at) {
    multiply_any_tile(at, at->a_step);
}

static bool packs_a(const dpt_gemm *gemm) {
    return gemm->a.transposed && gemm->a.stride > NARROW;
}

/* Tiles load whole vectors. */
static bool packs_b(const dpt_gemm *gemm) {
    return gemm->b.transposed || gemm->b.stride > NARROW || gemm->columns % LANES != 0;
}

/* `block` is no larger than the room, and its operands are in there if they needed packing. */
static void multiply_block(const dpt_gemm *block, const dpt_gemm_room *room) {
    const bool is_packed = packs_a(block);
    const bool is_b_packed = packs_b(block);
    tile at = {.depth = block->depth,
               .a_stride = block->a.transposed ? 1 : block->a.stride,
               .a_step = is_packed ? PACKED_ROWS : block->a.stride,
               .b_step = is_b_packed ? PANEL : block->b.stride,
               .c_stride = block->c_stride,
               .start_stride = block->accumulate ? block->c_stride : 0};
    for (int64_t first = 0; first < block->rows; first += TILE_ROWS) {
        at.a = is_packed ? room->a + first / TILE_ROWS * PACKED_ROWS * block->depth
                         : block->a.data + first * at.a_stride;
        at.rows = dpt_min(TILE_ROWS, block->rows - first);
        for (int64_t column = 0; column < block->columns; column += PANEL) {
            at.columns = dpt_min(PANEL, block->columns - column);
            at.b = is_b_packed ? room->b + column * block->depth : block->b.data + column;
            at.c = block->c + first * block->c_stride + column;
            at.start = block->bias ? block->bias + column : NULL;
            at.start = block->accumulate ? at.c : at.start;
            (block->a.transposed ? multiply_tile_by_columns : multiply_tile_by_rows)(&at);
        }
    }
}

/* The size of the nearly equal runs, each a `multiple` and at most `most`, that cover `total`. */
DPT_ALWAYS_INLINE int64_t even_run(int64_t total, int64_t most, int64_t multiple) {
    return total <= most ? total
                         : dpt_round_up(dpt_ceil_div(total, dpt_ceil_div(total, most)), multiple);
}

/* For rows and a depth that the room can hold. */
static void multiply_slab(const dpt_gemm *slab, dpt_gemm_room *room) {
    if (packs_a(slab)) {
        pack_transposed_a((part){slab->a.data, slab->a.stride, slab->rows, slab->depth}, room->a);
    }
    const int64_t run = even_run(slab->columns, DPT_GEMM_COLUMNS, PANEL);
    for (int64_t column = 0; column < slab->columns; column += run) {
        const dpt_gemm block = dpt_gemm_columns(slab, column, dpt_min(run, slab->columns - column));
        const part b = {block.b.data, block.b.stride, block.columns, block.depth};
        if (packs_b(&block)) {
            (block.b.transposed ? pack_transposed_b : pack_b)(b, room->b);
        }
        multiply_block(&block, room);
    }
}

static void multiply_matrices(const dpt_gemm *gemm, dpt_gemm_room *room) {
    const int64_t rows = even_run(gemm->rows, DPT_GEMM_ROWS, TILE_ROWS);
    const int64_t depth = even_run(gemm->depth, DPT_GEMM_DEPTH, DPT_LINE_FLOATS);
    for (int64_t row = 0; row < gemm->rows; row += rows) {
        for (int64_t step = 0; step < gemm->depth; step += depth) {
            dpt_gemm slab = dpt_gemm_rows(gemm, row, dpt_min(rows, gemm->rows - row));
            slab.depth = dpt_min(depth, gemm->depth - step);
            slab.a.data += step * (slab.a.transposed ? slab.a.stride : 1);
            slab.b.data += step * (slab.b.transposed ? 1 : slab.b.stride);
            slab.accumulate |= step > 0;
            multiply_slab(&slab, room);
        }
    }
}

#endif
