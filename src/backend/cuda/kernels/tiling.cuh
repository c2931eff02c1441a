/* How threads divide a tensor of outer x rows x columns, to work down its columns.
 *
 * A thread keeps to N neighbouring columns, so what belongs to a column stays in its registers. In
 * a block, threads run along the columns first, then down the rows, then through the outer
 * dimension. Those that share columns are a team. When there are too few columns to fill the card,
 * several blocks, called parts, take turns with the rows. */
#ifndef DPT_BACKEND_CUDA_KERNELS_TILING_CUH
#define DPT_BACKEND_CUDA_KERNELS_TILING_CUH

#include "backend/cuda/kernels/lanes.cuh"

namespace dpt {

struct tiling {
    int64_t outer, rows, columns;
    int column_bits, team_bits; /* log2 of a block's threads along the columns, and down the rows */
    int64_t column_blocks, blocks, parts;
    bool is_folded; /* the axis had one column, and has been cut into rows of one vector */

    launch_shape shape(size_t shared_bytes = 0) const {
        return {blocks, parts, shared_bytes};
    }
};

struct tiling_limits {
    int column_threads;
    int span_threads;    /* from a team's first thread to its last, with the teams between */
    int rows_per_thread; /* enough to be worth a thread's start and end */
    bool has_parts;
};

/* Vectors need only half a warp for long runs of memory, and narrow blocks leave fewer parts. */
template <int N>
constexpr tiling_limits STREAMING = {N > 1 ? WARP_THREADS / 2 : WARP_THREADS, BLOCK_THREADS, 8,
                                     true};

/* The row that must be whole vectors, for a kernel that folds. */
inline int64_t contiguous_row(const dpt_axis &axis) {
    return axis.inner == 1 ? axis.length : axis.inner;
}

/* log2 of the first power of two that reaches `wanted` or `limit`. */
inline int bits_for(int64_t wanted, int limit) {
    int bits = 0;
    while (1 << bits < dpt_min(wanted, limit)) {
        bits++;
    }
    return bits;
}

inline tiling plan_tiling(const dpt_axis &axis, int lanes, tiling_limits limits) {
    /* Whole rounds, whether registers let a multiprocessor hold 2, 3 or 6 blocks. */
    constexpr int BLOCKS_PER_MULTIPROCESSOR = 6;
    tiling plan = {};
    plan.is_folded = axis.inner == 1 && lanes > 1;
    plan.outer = axis.outer;
    plan.rows = plan.is_folded ? axis.length / lanes : axis.length;
    plan.columns = plan.is_folded ? lanes : axis.inner;

    const int64_t vectors = plan.columns / lanes;
    const int64_t sharers = dpt_ceil_div(plan.rows, limits.rows_per_thread);
    plan.column_bits = bits_for(vectors, limits.column_threads);
    plan.team_bits = bits_for(sharers, limits.span_threads >> plan.column_bits);
    /* Threads that neither the rows nor the outer dimension can use go along the columns. */
    const int outer_bits =
        bits_for(plan.outer, BLOCK_THREADS >> (plan.column_bits + plan.team_bits));
    if (limits.span_threads == BLOCK_THREADS || plan.team_bits == 0) {
        plan.column_bits = bits_for(vectors, BLOCK_THREADS >> (plan.team_bits + outer_bits));
    }

    plan.column_blocks = dpt_ceil_div(vectors, 1 << plan.column_bits);
    plan.blocks = plan.column_blocks *
                  dpt_ceil_div(plan.outer, BLOCK_THREADS >> (plan.column_bits + plan.team_bits));
    const int64_t room =
        (int64_t)dpt_cuda_multiprocessors() * BLOCKS_PER_MULTIPROCESSOR / dpt_max(plan.blocks, 1);
    const int64_t useful = dpt_ceil_div(sharers, 1 << plan.team_bits);
    plan.parts = limits.has_parts ? dpt_max(dpt_min(room, useful), 1) : 1;
    return plan;
}

/* One thread's share. A thread beyond the tensor has no rows, but must still join its team. */
struct place {
    bool is_inside;
    uint32_t member; /* within the team */
    int64_t outer, column;
    uint32_t row, row_step;   /* the first, and the distance to the next */
    int64_t begin, end, step; /* the same rows, as offsets in elements */
};

template <int N> DPT_DEVICE place place_in(const tiling &plan) {
    const uint32_t outer_block = blockIdx.x / (uint32_t)plan.column_blocks;
    const uint32_t column_block = blockIdx.x - outer_block * (uint32_t)plan.column_blocks;
    const int span_bits = plan.column_bits + plan.team_bits;
    const uint32_t column_thread = threadIdx.x & ((1U << plan.column_bits) - 1);

    place own;
    own.member = (threadIdx.x & ((1U << span_bits) - 1)) >> plan.column_bits;
    own.outer = (int64_t)outer_block * (BLOCK_THREADS >> span_bits) + (threadIdx.x >> span_bits);
    own.column = (((int64_t)column_block << plan.column_bits) + column_thread) * N;
    own.is_inside = own.outer < plan.outer && own.column < plan.columns;
    own.row = (blockIdx.y << plan.team_bits) + own.member;
    own.row_step = gridDim.y << plan.team_bits;
    own.begin = (own.outer * plan.rows + own.row) * plan.columns + own.column;
    own.end = own.is_inside ? (own.outer + 1) * plan.rows * plan.columns : 0;
    own.step = own.row_step * plan.columns;
    return own;
}

/* The thread's channels of one row of a small tensor. */
template <int N>
DPT_DEVICE lanes<float, N> own_channels(const tiling &plan, const place &own, const float *rows,
                                        int row) {
    return own.is_inside ? load<N>(rows + row * plan.columns + own.column) : repeated<N>(0.0F);
}

/* As in_batches, over the offsets of the thread's rows. */
template <int BATCH, typename Fetch, typename Use>
DPT_DEVICE void for_own_rows(const place &own, Fetch fetch, Use use) {
    in_batches<BATCH>(own.begin, own.end, own.step, fetch, use);
}

/* The same over one tensor, whose elements `use` is given unpacked. */
template <int N, typename T, typename Use>
DPT_DEVICE void for_own_values(const place &own, const T *x, Use use) {
    constexpr int BATCH = 4;
    for_own_rows<BATCH>(
        own, [&](int64_t offset) { return fetch<N>(x + offset); },
        [&](const packed<T, N> &fetched, int64_t offset) { use(unpack(fetched), offset); });
}

} // namespace dpt

#endif
