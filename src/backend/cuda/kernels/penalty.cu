/* The sums over weights that penalties and clipping need. */
#include "backend/cuda/kernels/families.cuh"
#include "backend/cuda/kernels/fold.cuh"
#include "backend/cuda/kernels/map.cuh"

namespace dpt {
namespace {

struct penalty_input {
    dpt_penalty penalty;
    const float *x;
};

template <int N>
__global__ void __launch_bounds__(BLOCK_THREADS)
    penalty_kernel(const reduction_task<float_sum, penalty_input> task) {
    const place own = place_in<N>(task.job.plan);
    auto sums = repeated<N>(0.0F);
    for_own_values<N>(own, task.input.x, [&](const lanes<float, N> &values, int64_t) {
        DPT_EACH_LANE(lane, N) {
            sums[lane] += dpt_penalty_value(task.input.penalty, values[lane]);
        }
    });
    conclude(task.job, own, sums);
}

dpt_status penalty(const dpt_penalty *penalty, const dpt_tensor *x, const dpt_target *y) {
    const int64_t count = dpt_tensor_count(x);
    return with_width<float>(count, are_aligned(x), [&](auto, auto width) {
        constexpr int N = decltype(width)::value;
        return run_reduction<N>("penalty", penalty_kernel<N>, {1, count, 1}, sum_into(y),
                                penalty_input{*penalty, data_of<float>(x)});
    });
}

struct penalty_backward_operation {
    dpt_penalty penalty;
    const float *x, *dy;
    float *dx;
    bool accumulate;

    template <int N> DPT_DEVICE void at(int64_t index) const {
        const auto values = load<N>(x + index);
        auto gradients = accumulate ? load<N>(dx + index) : repeated<N>(0.0F);
        const float upstream = *dy;
        DPT_EACH_LANE(lane, N) {
            gradients[lane] += upstream * dpt_penalty_slope(penalty, values[lane]);
        }
        store(dx + index, gradients);
    }
};

dpt_status penalty_backward(const dpt_penalty *penalty, const dpt_tensor *x, const dpt_tensor *dy,
                            const dpt_target *dx) {
    return map<WIDE<float>>(
        "penalty_backward", dpt_tensor_count(x), are_aligned(x, &dx->tensor),
        penalty_backward_operation{*penalty, data_of<float>(x), data_of<float>(dy),
                                   data_of<float>(&dx->tensor), dx->accumulate});
}

} // namespace

void add_penalty_kernels(dpt_kernels *table) {
    table->penalty = penalty;
    table->penalty_backward = penalty_backward;
}

} // namespace dpt
