/* Reductions down the columns of a tiling. Threads are joined in a tree, and parts by a second
 * kernel, always in the same order: there are no atomics, so the bits repeat.
 *
 * A fold says how. It has a type `state`, and
 *     state none() const;                            what joins without effect
 *     state join(state a, state b) const;
 *     void finish(int64_t result, state all) const;  `result` counts through outer x columns */
#ifndef DPT_BACKEND_CUDA_KERNELS_FOLD_CUH
#define DPT_BACKEND_CUDA_KERNELS_FOLD_CUH

#include "backend/cuda/kernels/ordering.cuh"
#include "backend/cuda/kernels/tiling.cuh"

namespace dpt {

template <typename Fold> struct reduction {
    Fold fold;
    tiling plan;
    typename Fold::state *partials; /* outer x parts x columns, if there are several parts */
};

/* Leaves each team's states with its first member. The whole block must call it. */
template <int N, typename Fold>
DPT_DEVICE void join_team(const Fold &fold, const tiling &plan, const place &own,
                          lanes<typename Fold::state, N> &states) {
    /* A member writes once, to a slot of its own, so each round needs only one barrier. */
    auto *slot = static_cast<typename Fold::state *>(dpt_block_memory()) + threadIdx.x;
    for (uint32_t half = (1U << plan.team_bits) / 2; half > 0; half /= 2) {
        if (own.member >= half && own.member < 2 * half) {
            DPT_EACH_LANE(lane, N) {
                slot[lane * BLOCK_THREADS] = states[lane];
            }
        }
        __syncthreads();
        if (own.member < half) {
            const auto *partner = slot + (half << plan.column_bits);
            DPT_EACH_LANE(lane, N) {
                states[lane] = fold.join(states[lane], partner[lane * BLOCK_THREADS]);
            }
        }
    }
}

template <typename Fold>
DPT_DEVICE void deliver(const reduction<Fold> &job, int64_t outer, int64_t columns, int64_t column,
                        const typename Fold::state &state) {
    if (job.partials) {
        job.partials[(outer * gridDim.y + blockIdx.y) * columns + column] = state;
    } else {
        job.fold.finish(outer * columns + column, state);
    }
}

/* Ends a reduction's kernel, given what the thread found in its rows. The whole block calls it. */
template <int N, typename Fold>
DPT_DEVICE void conclude(const reduction<Fold> &job, const place &own,
                         lanes<typename Fold::state, N> states) {
    join_team(job.fold, job.plan, own, states);
    if (!own.is_inside || own.member != 0) {
        return;
    }
    if (job.plan.is_folded) {
        DPT_EACH_LANE(lane, N - 1) {
            states[0] = job.fold.join(states[0], states[lane + 1]);
        }
        deliver(job, own.outer, 1, 0, states[0]);
        return;
    }
    DPT_EACH_LANE(lane, N) {
        deliver(job, own.outer, job.plan.columns, own.column + lane, states[lane]);
    }
}

template <typename Fold, typename Input> struct reduction_task {
    reduction<Fold> job;
    Input input;
};

template <typename Fold> using parts_task = reduction_task<Fold, const typename Fold::state *>;

template <typename Fold>
__global__ void __launch_bounds__(BLOCK_THREADS) join_parts_kernel(const parts_task<Fold> task) {
    using state = typename Fold::state;
    constexpr int BATCH = 4;
    const place own = place_in<1>(task.job.plan);
    state all = task.job.fold.none();
    for_own_rows<BATCH>(
        own, [&](int64_t offset) { return task.input[offset]; },
        [&](const state &part, int64_t) { all = task.job.fold.join(all, part); });
    conclude<1>(task.job, own, {{all}});
}

/* Runs a kernel that ends in `conclude`, and then joins its parts. */
template <int N, typename Fold, typename Input>
dpt_status run_reduction(const char *name, void (*kernel)(reduction_task<Fold, Input>),
                         const dpt_axis &axis, const Fold &fold, const Input &input) {
    using state = typename Fold::state;
    constexpr size_t LANE_BYTES = BLOCK_THREADS * sizeof(state);
    const tiling plan = plan_tiling(axis, N, STREAMING<N>);
    const bool has_parts = plan.parts > 1 && plan.blocks > 0;
    DPT_SCOPED scratch = {};
    if (has_parts) {
        DPT_TRY(dpt_cuda_scratch(&scratch, axis.outer * plan.parts * axis.inner * sizeof(state)));
    }
    state *partials = data_of<state>(&scratch);
    DPT_TRY(launch(name, kernel, plan.shape(N * LANE_BYTES),
                   reduction_task<Fold, Input>{{fold, plan, partials}, input}));
    if (!has_parts) {
        return DPT_OK;
    }
    /* There is little to read, and latency is all: so narrow blocks with large teams. */
    const tiling joining =
        plan_tiling({axis.outer, plan.parts, axis.inner}, 1, {4, BLOCK_THREADS, 4, false});
    return launch(name, join_parts_kernel<Fold>, joining.shape(LANE_BYTES),
                  parts_task<Fold>{{fold, joining, nullptr}, partials});
}

struct float_sum {
    using state = float;
    any_tensor y; /* one that is not wanted has no data */
    float divisor;
    bool accumulate;

    DPT_DEVICE state none() const {
        return 0;
    }
    DPT_DEVICE state join(state a, state b) const {
        return a + b;
    }
    DPT_DEVICE void finish(int64_t result, state sum) const {
        if (y.data) {
            const float before = accumulate ? load_floats<1>(y, result)[0] : 0;
            store_floats<1>(y, result, {{before + sum / divisor}});
        }
    }
};

inline float_sum sum_into(const dpt_target *target) {
    return {any_of(&target->tensor), 1, target->accumulate};
}

/* The highest or lowest value so far, and where it first was. */
template <typename Value> struct extreme {
    Value value;
    uint32_t position;
};

template <typename Value>
DPT_DEVICE extreme<Value> join_extremes(dpt_reduction reduction, extreme<Value> a,
                                        extreme<Value> b) {
    const bool b_wins = b.position < a.position ? !outranks(reduction, a.value, b.value)
                                                : outranks(reduction, b.value, a.value);
    return b_wins ? b : a;
}

/* For each lane, over the thread's rows. No value loses to `worst`. */
template <int N, typename T>
DPT_DEVICE lanes<extreme<value_of<T>>, N> find_extremes(dpt_reduction reduction, const tiling &plan,
                                                        const place &own, const T *x,
                                                        value_of<T> worst) {
    /* A thread without rows keeps a position past the end, and so loses every tie. */
    lanes<extreme<value_of<T>>, N> best = repeated<N>(extreme<value_of<T>>{worst, own.row});
    uint32_t row = own.row;
    for_own_values<N>(own, x, [&](const lanes<value_of<T>, N> &values, int64_t) {
        DPT_EACH_LANE(lane, N) {
            if (outranks(reduction, values[lane], best[lane].value)) {
                best[lane] = {values[lane], row};
            }
        }
        row += own.row_step;
    });
    if (plan.is_folded) {
        DPT_EACH_LANE(lane, N) {
            best[lane].position = best[lane].position * N + lane;
        }
    }
    return best;
}

} // namespace dpt

#endif
