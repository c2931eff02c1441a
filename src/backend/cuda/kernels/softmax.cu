/* Softmax, with a team for each run along the axis. */
#include "backend/cuda/kernels/families.cuh"
#include "backend/cuda/kernels/team.cuh"

namespace dpt {
namespace {

/* A thread's lanes must all belong to one softmax, so only the last dimension gets vectors. */
template <typename Run>
dpt_status with_teams(const dpt_axis &axis, dpt_dtype dtype, bool is_aligned, Run run) {
    return with_float_lanes(
        dtype, axis.length, is_aligned && axis.inner == 1,
        [&](auto type, auto width) { return run(type, width, plan_teams(axis, width)); });
}

/* softmax(x) = exp(x - highest) / sum. A NaN is passed over by `highest`, but reaches `sum`. */
struct normaliser {
    float highest, sum;
};

template <int N, typename T>
DPT_DEVICE normaliser find_normaliser(const tiling &plan, const place &own, const T *x) {
    const float highest = team_highest<N>(plan, own, x);
    auto sums = repeated<N>(0.0F);
    for_own_values<N>(own, x, [&](const lanes<float, N> &values, int64_t) {
        DPT_EACH_LANE(lane, N) {
            sums[lane] += expf(values[lane] - highest);
        }
    });
    return {highest, team_sum(plan, sums)};
}

template <typename T> struct softmax_task {
    tiling plan;
    const T *input, *dy;
    T *result;
};

template <typename T, int N>
__global__ void __launch_bounds__(BLOCK_THREADS) softmax_kernel(const softmax_task<T> task) {
    const place own = place_in<N>(task.plan);
    const normaliser row = find_normaliser<N>(task.plan, own, task.input);
    const float scale = 1 / row.sum;
    for_own_values<N>(own, task.input, [&](lanes<float, N> values, int64_t offset) {
        DPT_EACH_LANE(lane, N) {
            values[lane] = expf(values[lane] - row.highest) * scale;
        }
        store(task.result + offset, values);
    });
}

dpt_status softmax(const dpt_axis *axis, const dpt_tensor *x, const dpt_tensor *y) {
    return with_teams(*axis, x->dtype, are_aligned(x, y), [&](auto type, auto width, tiling plan) {
        using T = decltype(type);
        return launch("softmax", softmax_kernel<T, decltype(width)::value>, plan.shape(),
                      softmax_task<T>{plan, data_of<T>(x), nullptr, data_of<T>(y)});
    });
}

template <typename T, int N>
__global__ void __launch_bounds__(BLOCK_THREADS)
    softmax_backward_kernel(const softmax_task<T> task) {
    constexpr int BATCH = 2;
    struct operands {
        packed<T, N> y, dy;
    };
    const auto fetch_both = [&](int64_t offset) {
        return operands{fetch<N>(task.input + offset), fetch<N>(task.dy + offset)};
    };
    const place own = place_in<N>(task.plan);
    auto sums = repeated<N>(0.0F);
    for_own_rows<BATCH>(own, fetch_both, [&](const operands &fetched, int64_t) {
        const auto y = unpack(fetched.y);
        const auto dy = unpack(fetched.dy);
        DPT_EACH_LANE(lane, N) {
            sums[lane] += y[lane] * dy[lane];
        }
    });
    const float weighted = team_sum(task.plan, sums);
    for_own_rows<BATCH>(own, fetch_both, [&](const operands &fetched, int64_t offset) {
        auto dx = unpack(fetched.y);
        const auto dy = unpack(fetched.dy);
        DPT_EACH_LANE(lane, N) {
            dx[lane] *= dy[lane] - weighted;
        }
        store(task.result + offset, dx);
    });
}

dpt_status softmax_backward(const dpt_axis *axis, const dpt_tensor *y, const dpt_tensor *dy,
                            const dpt_tensor *dx) {
    return with_teams(
        *axis, y->dtype, are_aligned(y, dy, dx), [&](auto type, auto width, tiling plan) {
            using T = decltype(type);
            return launch("softmax_backward", softmax_backward_kernel<T, decltype(width)::value>,
                          plan.shape(),
                          softmax_task<T>{plan, data_of<T>(y), data_of<T>(dy), data_of<T>(dx)});
        });
}

} // namespace

void add_softmax_kernels(dpt_kernels *table) {
    table->softmax = softmax;
    table->softmax_backward = softmax_backward;
}

} // namespace dpt
