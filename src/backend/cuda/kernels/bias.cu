/* Adds the bias after a convolution or a product whose library did not. */
#include "backend/cuda/kernels/families.cuh"
#include "backend/cuda/kernels/tiling.cuh"

namespace dpt {
namespace {

template <typename T> struct bias_task {
    tiling plan;
    const float *bias;
    T *y;
};

template <typename T, int N>
__global__ void __launch_bounds__(BLOCK_THREADS) bias_kernel(const bias_task<T> task) {
    const place own = place_in<N>(task.plan);
    const auto bias = own_channels<N>(task.plan, own, task.bias, 0);
    for_own_values<N>(own, task.y, [&](lanes<float, N> values, int64_t offset) {
        DPT_EACH_LANE(lane, N) {
            values[lane] += bias[lane];
        }
        store(task.y + offset, values);
    });
}

dpt_status add_bias(const dpt_tensor *bias, const dpt_tensor *y) {
    const int64_t channels = dpt_tensor_count(bias);
    const dpt_axis axis = {1, dpt_tensor_count(y) / dpt_max(channels, 1), channels};
    return with_float_lanes(y->dtype, channels, are_aligned(bias, y), [&](auto type, auto width) {
        using T = decltype(type);
        constexpr int N = decltype(width)::value;
        const tiling plan = plan_tiling(axis, N, STREAMING<N>);
        return launch("add_bias", bias_kernel<T, N>, plan.shape(),
                      bias_task<T>{plan, data_of<float>(bias), data_of<T>(y)});
    });
}

} // namespace
} // namespace dpt

dpt_status dpt_cuda_add_bias(const dpt_tensor *bias, const dpt_tensor *y) {
    return dpt::add_bias(bias, y);
}
