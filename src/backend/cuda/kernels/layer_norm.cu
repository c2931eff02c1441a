/* Layer normalisation, with a team for each row. The gradients of the scale and the shift are sums
 * down the columns, and so a pass of their own. */
#include "backend/cuda/kernels/families.cuh"
#include "backend/cuda/kernels/team.cuh"

namespace dpt {
namespace {

template <typename T> struct norm_input {
    int64_t width;
    const T *x, *dy;
    const float *scale;
    float *statistics;
};

template <typename T> norm_input<T> input_of(const dpt_layer_norm *norm, const T *dy) {
    return {dpt_tensor_count(&norm->scale), data_of<T>(&norm->x), dy, data_of<float>(&norm->scale),
            data_of<float>(&norm->statistics)};
}

int64_t rows_of(const dpt_layer_norm *norm) {
    return norm->statistics.shape.dims[0];
}

struct row_statistics {
    float mean, inverse_deviation;

    DPT_DEVICE float normalised(float x) const {
        return (x - mean) * inverse_deviation;
    }
};

DPT_DEVICE row_statistics statistics_at(const float *statistics, int64_t row) {
    const float *own = statistics + row * DPT_ROW_STATISTICS;
    return {own[DPT_ROW_MEAN], own[DPT_ROW_INVERSE_DEVIATION]};
}

/* The squares are about the mean, in a second pass, so that a large mean does not swamp them. */
template <int N, typename T>
DPT_DEVICE row_statistics measure_row(const tiling &plan, const place &own,
                                      const norm_input<T> &input, float epsilon) {
    auto sums = repeated<N>(0.0F);
    for_own_values<N>(own, input.x, [&](const lanes<float, N> &values, int64_t) {
        DPT_EACH_LANE(lane, N) {
            sums[lane] += values[lane];
        }
    });
    const float mean = team_sum(plan, sums) / (float)input.width;
    auto squares = repeated<N>(0.0F);
    for_own_values<N>(own, input.x, [&](const lanes<float, N> &values, int64_t) {
        DPT_EACH_LANE(lane, N) {
            squares[lane] += (values[lane] - mean) * (values[lane] - mean);
        }
    });
    return {mean, 1 / sqrtf(team_sum(plan, squares) / (float)input.width + epsilon)};
}

template <typename T> struct forward_task {
    tiling plan;
    norm_input<T> input;
    const float *shift;
    float epsilon;
    T *y;
};

template <typename T, int N>
__global__ void __launch_bounds__(BLOCK_THREADS, 3) forward_kernel(const forward_task<T> task) {
    const norm_input<T> &input = task.input;
    const place own = place_in<N>(task.plan);
    const row_statistics row = measure_row<N>(task.plan, own, input, task.epsilon);
    const int64_t start = own.outer * input.width;
    for_own_values<N>(own, input.x, [&](lanes<float, N> values, int64_t offset) {
        const auto scale = load<N>(input.scale + (offset - start));
        const auto shift = load<N>(task.shift + (offset - start));
        DPT_EACH_LANE(lane, N) {
            values[lane] = row.normalised(values[lane]) * scale[lane] + shift[lane];
        }
        store(task.y + offset, values);
    });
    if (own.is_inside && own.member == 0) {
        float *kept = input.statistics + own.outer * DPT_ROW_STATISTICS;
        kept[DPT_ROW_MEAN] = row.mean;
        kept[DPT_ROW_INVERSE_DEVIATION] = row.inverse_deviation;
    }
}

dpt_status layer_norm(const dpt_layer_norm *norm, const dpt_tensor *shift, const dpt_tensor *y) {
    const dpt_axis axis = {rows_of(norm), dpt_tensor_count(shift), 1};
    const bool is_aligned = are_aligned(&norm->x, &norm->scale, shift, y);
    return with_float_lanes(y->dtype, axis.length, is_aligned, [&](auto type, auto width) {
        using T = decltype(type);
        constexpr int N = decltype(width)::value;
        const tiling plan = plan_teams(axis, N);
        return launch("layer_norm", forward_kernel<T, N>, plan.shape(),
                      forward_task<T>{plan, input_of<T>(norm, nullptr), data_of<float>(shift),
                                      norm->epsilon, data_of<T>(y)});
    });
}

struct parameters_fold {
    struct alignas(2 * sizeof(float)) state {
        float scale, shift;
    };
    float_sum dscale, dshift;

    DPT_DEVICE state none() const {
        return {};
    }
    DPT_DEVICE state join(state a, state b) const {
        return {a.scale + b.scale, a.shift + b.shift};
    }
    DPT_DEVICE void finish(int64_t column, state all) const {
        dscale.finish(column, all.scale);
        dshift.finish(column, all.shift);
    }
};

template <typename T, int N>
__global__ void __launch_bounds__(BLOCK_THREADS, 2)
    parameters_kernel(const reduction_task<parameters_fold, norm_input<T>> task) {
    constexpr int BATCH = 4;
    struct operands {
        packed<T, N> x, dy;
        row_statistics row;
    };
    const norm_input<T> &input = task.input;
    const place own = place_in<N>(task.job.plan);
    int64_t next_row = own.row;
    const auto fetch_all = [&](int64_t offset) {
        const row_statistics row = statistics_at(input.statistics, next_row);
        next_row += own.row_step;
        return operands{fetch<N>(input.x + offset), fetch<N>(input.dy + offset), row};
    };
    auto sums = repeated<N>(task.job.fold.none());
    for_own_rows<BATCH>(own, fetch_all, [&](const operands &fetched, int64_t) {
        const auto x = unpack(fetched.x);
        const auto dy = unpack(fetched.dy);
        DPT_EACH_LANE(lane, N) {
            sums[lane].scale += dy[lane] * fetched.row.normalised(x[lane]);
            sums[lane].shift += dy[lane];
        }
    });
    conclude(task.job, own, sums);
}

dpt_status layer_norm_backward_sums(const dpt_layer_norm *norm, const dpt_tensor *dy,
                                    const dpt_target *dscale, const dpt_target *dshift) {
    const dpt_axis axis = {1, rows_of(norm), dpt_tensor_count(&norm->scale)};
    return with_float_lanes(
        dy->dtype, axis.inner, are_aligned(&norm->x, dy), [&](auto type, auto width) {
            using T = decltype(type);
            constexpr int N = decltype(width)::value;
            return run_reduction<N>("layer_norm_backward_sums", parameters_kernel<T, N>, axis,
                                    parameters_fold{sum_into(dscale), sum_into(dshift)},
                                    input_of<T>(norm, data_of<T>(dy)));
        });
}

/* Calls use(dy times the scale, normalised x, offset) for the thread's share of its row. */
template <int N, typename T, typename Use>
DPT_DEVICE void for_own_gradients(const place &own, const norm_input<T> &input, row_statistics row,
                                  Use use) {
    constexpr int BATCH = 2;
    struct operands {
        packed<T, N> x, dy;
        packed<float, N> scale;
    };
    const int64_t start = own.outer * input.width;
    const auto fetch_all = [&](int64_t offset) {
        return operands{fetch<N>(input.x + offset), fetch<N>(input.dy + offset),
                        fetch<N>(input.scale + (offset - start))};
    };
    for_own_rows<BATCH>(own, fetch_all, [&](const operands &fetched, int64_t offset) {
        auto x = unpack(fetched.x);
        auto dy = unpack(fetched.dy);
        const auto scale = unpack(fetched.scale);
        DPT_EACH_LANE(lane, N) {
            dy[lane] *= scale[lane];
            x[lane] = row.normalised(x[lane]);
        }
        use(dy, x, offset);
    });
}

template <typename T> struct backward_task {
    tiling plan;
    norm_input<T> input;
    T *dx;
    bool accumulate;
};

template <typename T, int N>
__global__ void __launch_bounds__(BLOCK_THREADS, 2) backward_kernel(const backward_task<T> task) {
    const norm_input<T> &input = task.input;
    const place own = place_in<N>(task.plan);
    const row_statistics row =
        own.is_inside ? statistics_at(input.statistics, own.outer) : row_statistics{};
    auto plain = repeated<N>(0.0F);
    auto weighted = repeated<N>(0.0F);
    for_own_gradients<N>(own, input, row,
                         [&](const lanes<float, N> &dy, const lanes<float, N> &unit, int64_t) {
                             DPT_EACH_LANE(lane, N) {
                                 plain[lane] += dy[lane];
                                 weighted[lane] += dy[lane] * unit[lane];
                             }
                         });
    const float base = team_sum(task.plan, plain) / (float)input.width;
    const float slope = team_sum(task.plan, weighted) / (float)input.width;
    const auto write = [&](lanes<float, N> dy, const lanes<float, N> &unit, int64_t offset) {
        const auto before = task.accumulate ? load<N>(task.dx + offset) : repeated<N>(0.0F);
        DPT_EACH_LANE(lane, N) {
            dy[lane] =
                before[lane] + (dy[lane] - base - unit[lane] * slope) * row.inverse_deviation;
        }
        store(task.dx + offset, dy);
    };
    for_own_gradients<N>(own, input, row, write);
}

dpt_status layer_norm_backward(const dpt_layer_norm *norm, const dpt_tensor *dy,
                               const dpt_target *dx) {
    const dpt_axis axis = {rows_of(norm), dpt_tensor_count(&norm->scale), 1};
    const bool is_aligned = are_aligned(&norm->x, &norm->scale, dy, &dx->tensor);
    return with_float_lanes(dy->dtype, axis.length, is_aligned, [&](auto type, auto width) {
        using T = decltype(type);
        constexpr int N = decltype(width)::value;
        const tiling plan = plan_teams(axis, N);
        return launch("layer_norm_backward", backward_kernel<T, N>, plan.shape(),
                      backward_task<T>{plan, input_of<T>(norm, data_of<T>(dy)),
                                       data_of<T>(&dx->tensor), dx->accumulate});
    });
}

} // namespace

void add_layer_norm_kernels(dpt_kernels *table) {
    table->layer_norm = layer_norm;
    table->layer_norm_backward_sums = layer_norm_backward_sums;
    table->layer_norm_backward = layer_norm_backward;
}

} // namespace dpt
